"""An agent's machines and data items."""

import contextlib

from edge_agent.cli.scan.control_config import ControlConfig, FoundSignal
from edge_agent.config.sections.controls import MtConnectBus
from edge_agent.core.text.states import to_number
from edge_agent.sources.controls.mtconnect.client import AgentClient
from edge_agent.sources.controls.mtconnect.documents import UNAVAILABLE, DataItem, Machine, read_current, read_probe

UNITS = {
    "AMPERE": "A",
    "CELSIUS": "°C",
    "DEGREE": "°",
    "LITER/SECOND": "l/s",
    "MILLIMETER": "mm",
    "MILLIMETER/SECOND": "mm/s",
    "NEWTON_METER": "Nm",
    "PASCAL": "Pa",
    "PERCENT": "%",
    "REVOLUTION/MINUTE": "rpm",
    "SECOND": "s",
    "VOLT": "V",
    "WATT": "W",
}
STATES = {  # by category or type
    "CONDITION": {"NORMAL": 0, "WARNING": 1, "FAULT": 2},
    "EXECUTION": {"ACTIVE": 1, "*": 0},
    "EMERGENCY_STOP": {"ARMED": 0, "TRIGGERED": 1},
    "AVAILABILITY": {"AVAILABLE": 1, UNAVAILABLE: 0},
}


def scan(bus: MtConnectBus) -> ControlConfig:
    with contextlib.closing(AgentClient(bus)) as client:
        described = client.get("probe", read_probe)
        machines = [machine for machine in client.get("current", read_current) if machine.name in described]
    notes = [f"Found by MTConnect: {', '.join(machine.name for machine in machines) or 'no machine'}."]
    notes += [f"{machine.name} is off, or the agent has lost it." for machine in machines if machine.lost]
    draft = ControlConfig({"mtconnect": bus.mtconnect, "ca_file": bus.ca_file and str(bus.ca_file)}, notes)
    for machine in machines:
        signals = [_signal(item, machine) for item in described[machine.name] if item.id in machine.values]
        draft.devices.append(({"name": machine.name, "machine": machine.name}, signals))
    return draft


def _signal(item: DataItem, machine: Machine) -> FoundSignal:
    text, states = machine.values[item.id], STATES.get(item.category) or STATES.get(item.type)
    name = item.name if item.name and machine.find(item.name) == [item.id] else item.id
    if text == UNAVAILABLE:  # of a machine that is off, those that will probably have a number
        numeric = (item.category == "SAMPLE" or item.units) and not (item.units or "").endswith("3D")
        usable = machine.lost and bool(states or numeric)
    else:
        usable = not isinstance(to_number(text, states or {}), str)
    keys: dict[str, object] = {"item": name, "units": UNITS.get(item.units or "", item.units), "states": states}
    return FoundSignal(
        item.name or item.id, keys, f"{item.type}: {text}", None if text == UNAVAILABLE else text, usable
    )
