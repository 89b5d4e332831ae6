"""The protocols that readings can come by. A new one is a `Source`, its settings and a line here."""

from collections.abc import Mapping
from typing import NamedTuple

from edge_agent.config.sections.bus import BaseBus
from edge_agent.config.sections.controls import MtConnectBus, OpcUaBus
from edge_agent.config.sections.device import Device, Signal
from edge_agent.config.sections.modbus import ModbusBus


class Protocol(NamedTuple):
    source: str | None  # "module:class", imported only once a device needs it. None: the pipeline makes the readings
    signal_keys: tuple[str, ...]  # each of its signals has one of these, which says where the value is
    bus: type[BaseBus] | None = None  # the settings of its [[bus]]. None: its devices have no bus
    bus_keys: tuple[str, ...] = ()  # a [[bus]] with one of these is of this protocol

    def reads(self, signal: Signal) -> bool:
        return any(getattr(signal, key) is not None for key in self.signal_keys)


PROTOCOLS = [
    Protocol("edge_agent.sources.modbus:ModbusSource", ("address", "reference"), ModbusBus, ("serial", "tcp")),
    Protocol("edge_agent.sources.topics.source:TopicSource", ("topic",)),
    Protocol("edge_agent.sources.controls.mtconnect.source:MtConnectSource", ("item",), MtConnectBus, ("mtconnect",)),
    Protocol("edge_agent.sources.controls.opcua.source:OpcUaSource", ("node",), OpcUaBus, ("opcua",)),
    Protocol(None, ("formula",)),
]


def bus_type(table: object) -> type[BaseBus]:
    """The settings that a [[bus]] is read into. If it names no link, Modbus's say what is missing."""
    keys = table.keys() if isinstance(table, dict) else set()
    return next((protocol.bus for protocol in PROTOCOLS if protocol.bus and keys & set(protocol.bus_keys)), ModbusBus)


def protocol_of(device: Device, buses: Mapping[str, BaseBus]) -> Protocol:
    """Of a device whose wiring has been checked."""
    if device.bus is None:
        return next(protocol for protocol in PROTOCOLS if not protocol.bus and protocol.reads(device.signal[0]))
    return next(protocol for protocol in PROTOCOLS if protocol.bus is type(buses[device.bus]))
