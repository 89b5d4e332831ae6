"""Checks across buses and devices."""

import os

from edge_agent.config.protocols import PROTOCOLS, protocol_of
from edge_agent.config.sections.bus import BaseBus
from edge_agent.config.sections.controls import ControlBus, MtConnectBus
from edge_agent.config.sections.device import Device
from edge_agent.config.sections.modbus import ModbusBus
from edge_agent.config.settings import Config
from edge_agent.config.values import refuse_keys
from edge_agent.core.errors import UserError


def check_wiring(config: Config) -> None:
    """Raise `UserError` where buses and devices contradict one another."""
    buses = {bus.name: bus for bus in config.bus}
    for device in config.device:
        _check_protocol(config, device, buses)
        _check_device_keys(config, device, buses.get(device.bus or ""))
    _check_modbus_lines(config)


def _check_protocol(config: Config, device: Device, buses: dict[str, BaseBus]) -> None:
    """Each signal says in one way where its value is, and that is the way of its device."""
    for signal in device.signal:
        place = f'{config.file}: device "{device.name}", signal "{signal.name}"'
        ways = [protocol for protocol in PROTOCOLS if protocol.reads(signal)]
        if len(ways) != 1:
            keys = ", ".join(key for protocol in PROTOCOLS for key in protocol.signal_keys)
            raise UserError(place, "a signal has one source", f"Give one of: {keys}")
        key = next(key for key in ways[0].signal_keys if getattr(signal, key) is not None)
        if device.bus is None and ways[0].bus:
            raise UserError(place, f"it has {key}, but the device has no bus", 'Add bus = "NAME"')
        if ways[0] != protocol_of(device, buses):
            link = " or ".join(ways[0].bus_keys)
            where = f"whose bus has {link}" if link else f"that has no bus, and only signals with {key}"
            raise UserError(place, f"{key} does not suit this device", f"Move the signal to a device {where}")


def _check_device_keys(config: Config, device: Device, bus: BaseBus | None) -> None:
    try:
        if not isinstance(bus, MtConnectBus):
            refuse_keys(device, ("machine",), "unless the bus is MTConnect")
        if isinstance(bus, ControlBus):
            refuse_keys(device, ("unit", "timeout", "pause", "max_registers", "max_gap"), "for a device on a control")
    except ValueError as error:
        cause, _, cure = str(error).rpartition(". ")
        raise UserError(f'{config.file}: device "{device.name}"', cause, cure) from None


def _check_modbus_lines(config: Config) -> None:
    owners: dict[str, str] = {}
    for bus in config.bus:
        if not isinstance(bus, ModbusBus) or bus.frames == "tcp":  # a Modbus TCP server keeps its connections apart
            continue
        port = os.path.realpath(bus.serial) if bus.serial else str(bus.tcp)
        if (owner := owners.setdefault(port, bus.name)) != bus.name:
            place = f'{config.file}: bus "{owner}" and bus "{bus.name}"'
            raise UserError(place, f"both use {port}, and a line has one master", "Put their devices on one bus")
        for device in config.devices_on(bus):
            if device.unit == 0:
                place = f'{config.file}: device "{device.name}", unit'
                raise UserError(
                    place, "0 is the broadcast address, which no slave answers", "Find its id with `edge-agent scan`"
                )
