"""Checks across buses and devices."""

import os

from edge_agent.config.settings import Config
from edge_agent.core.errors import UserError


def check_wiring(config: Config) -> None:
    """Raise `UserError` where buses and devices contradict one another."""
    owners: dict[str, str] = {}
    for bus in config.bus:
        if bus.frames == "tcp":  # a Modbus TCP server keeps its connections apart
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
