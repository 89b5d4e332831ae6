"""A pressure die-casting cell that changes between two moulds, each of which runs at a temperature of its own.

The moulds are inserts in one holder block, so the die is still hot from the last when the next begins.
"""

import itertools
import math
from collections.abc import Sequence

import numpy as np

from edge_agent.simulator.plants.disturbances import PlantFault, damage, wander
from edge_agent.simulator.recording import Instrument, Recording, measure

FAULTS = ("water",)  # a clogged filter takes up to two thirds of the cooling water
INSTRUMENTS = (
    Instrument("press", "mould", None, 1),
    Instrument("press", "die", "°C", 0.1, noise=0.2, high=280),
    Instrument("press", "water_flow", "L/min", 0.1, noise=0.3),
)

_MOULDS, _WATTS = np.array([9001, 8412]), np.array([44e3, 32e3])  # a thick housing, then a thin cover
_ORDER_S = 3600
_DIE = 80e3  # J/K
_TO_AIR, _TO_WATER = 90, 110  # W/K
_FLOW, _AROUND = 40, 30  # L/min; °C of both the air and the water


def record(seed: int, hours: float, faults: Sequence[PlantFault] = ()) -> Recording:
    """A row a second, from a preheated die. The heat of the shots is spread evenly over their cycles."""
    random = np.random.default_rng(seed)
    seconds = np.arange(float(math.ceil(hours * 3600)))
    order = (seconds // _ORDER_S).astype(int) % len(_MOULDS)
    watts = _WATTS[order] * (1 + wander(seconds, 0.01, 1800, random))
    flow = _FLOW * (1 - 2 / 3 * damage(faults, "water", seconds))
    cooling = _TO_AIR + _TO_WATER * (flow / _FLOW) ** 0.8  # turbulent transfer goes as flow^0.8
    rises = itertools.accumulate(
        zip(watts[:-1].tolist(), cooling[:-1].tolist(), strict=True),
        lambda rise, now: rise + (now[0] - now[1] * rise) / _DIE,
        initial=float(watts[0] / cooling[0]),
    )
    truth = {"mould": _MOULDS[order].astype(float), "die": _AROUND + np.array(list(rises)), "water_flow": flow}
    return measure(INSTRUMENTS, seconds, truth, random)
