"""The first tank of a strip pickling line: a stirred bath in which scale turns acid into iron chloride.

Stronger acid cascades in from the next tank. Three sensors see the bath all the time; the lab titrates it now and then.
"""

import math
from collections.abc import Sequence

import numpy as np

from edge_agent.core.arrays import Floats
from edge_agent.simulator.plants.disturbances import DAY_S, PlantFault, damage, setting, wander
from edge_agent.simulator.recording import Instrument, Recording, measure

FAULTS = ("dosing",)  # the acid pump delivers as little as half of what is asked
LAB_EVERY = 240  # rows
INSTRUMENTS = (
    Instrument("bath", "temperature", "°C", 0.1, noise=0.1),
    Instrument("bath", "density", "kg/m³", 0.1, noise=0.6),
    Instrument("bath", "conductivity", "mS/cm", 0.1, noise=1.5),
    Instrument("lab", "hcl", "g/L", 0.1, noise=1, lab_delay_s=1800),
    Instrument("lab", "iron", "g/L", 0.1, noise=1.2, lab_delay_s=1800),
)

_STEP_S = 60
_LITRES = 30000
_ACID_PER_IRON = 2 * 36.46 / 55.85  # FeO + 2 HCl -> FeCl2 + H2O


def record(seed: int, hours: float, faults: Sequence[PlantFault] = ()) -> Recording:
    """A row a minute. `hcl` and `iron` are NaN but in every 240th row; `truth` has them throughout."""
    random = np.random.default_rng(seed)
    rows = math.ceil(hours * 3600 / _STEP_S)
    seconds = np.arange(rows, dtype=np.float64) * _STEP_S
    running = setting(rows, 0, 1, 90, random) > 0.08
    scale = running * setting(rows, 55, 125, 180, random)  # g/s of iron that the strip brings as oxide
    flow = running * setting(rows, 1.1, 1.6, 480, random) * (1 - 0.5 * damage(faults, "dosing", seconds))  # L/s
    temperature = setting(rows, 76, 86, 1440, random) + wander(seconds, 1.2, 3600, random)
    feed_acid = 130 + wander(seconds, 9, 2 * DAY_S, random)
    feed_iron = 55 + wander(seconds, 7, 2 * DAY_S, random)
    hcl, iron = _react(np.column_stack([scale, flow, temperature, feed_acid, feed_iron])).T

    fouling = 1 - 0.025 * ((seconds / (7 * DAY_S) + random.uniform()) % 1)  # the cell is cleaned once a week
    crowding = np.exp(-hcl / 260 - iron / 130)  # ions move less freely in strong liquor
    truth = {
        "temperature": temperature,
        "density": 998 + 0.48 * hcl + 1.95 * iron - 0.5 * (temperature - 20) + wander(seconds, 1.5, DAY_S, random),
        "conductivity": (10.8 * hcl + 3.6 * iron) * crowding * (1 + 0.014 * (temperature - 25)) * fouling,
        "hcl": hcl,
        "iron": iron,
    }
    recording = measure(INSTRUMENTS, seconds, truth, random)
    recording.values[np.arange(rows) % LAB_EVERY > 0, -2:] = np.nan
    return recording


def _react(inputs: Floats) -> Floats:
    hcl, iron = 50.0, 115.0
    states = []
    for scale, flow, temperature, feed_acid, feed_iron in inputs.tolist():
        states.append((hcl, iron))
        # What the strip does not lose here, to weak or cool acid, it carries on to the next tank.
        dissolved = scale * (1 - math.exp(-hcl / 22 * math.exp(0.04 * (temperature - 80))))
        hcl += _STEP_S * (flow * (feed_acid - hcl) - _ACID_PER_IRON * dissolved) / _LITRES
        iron += _STEP_S * (flow * (feed_iron - iron) + dissolved) / _LITRES
    return np.array(states)
