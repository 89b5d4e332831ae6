"""The plants by name."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from edge_agent.simulator.plants import cold_rolling, die_casting, hot_rolling, machine, mould, pickling
from edge_agent.simulator.plants.disturbances import PlantFault
from edge_agent.simulator.recording import Recording


class Plant(NamedTuple):
    record: Callable[[int, float, Sequence[PlantFault]], Recording]
    faults: tuple[str, ...]
    hours: float  # the usual length of a recording
    most_hours: float


PLANTS = {
    "machine": Plant(machine.record, machine.FAULTS, 24, 720),
    "mould": Plant(mould.record, mould.FAULTS, 168, 8760),
    "die-casting": Plant(die_casting.record, die_casting.FAULTS, 24, 720),
    "pickling": Plant(pickling.record, pickling.FAULTS, 2160, 8760),
    "cold-rolling": Plant(cold_rolling.record, cold_rolling.FAULTS, 168, 8760),
    "hot-rolling": Plant(hot_rolling.record, hot_rolling.FAULTS, 168, 8760),
}
