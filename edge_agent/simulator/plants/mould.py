"""A low-pressure die for aluminium wheels. A row is one shot, taken as the casting is ejected.

Each shot's melt gives its heat to the die's face, which passes it to the water channels and to the die's bulk.
"""

import math
from collections.abc import Sequence

import numpy as np

from edge_agent.core.arrays import Floats
from edge_agent.simulator.plants.disturbances import DAY_S, PlantFault, damage, setting, wander
from edge_agent.simulator.recording import Instrument, Recording, measure

LIMIT = 470
FAULTS = ("channel",)  # scale blocks up to five of the water channels
INSTRUMENTS = (
    Instrument("die", "shot", None, 1),
    Instrument("die", "mould", "°C", 0.1, noise=0.6, high=LIMIT),
    Instrument("die", "water_flow", "L/min", 0.1, noise=0.4),
    Instrument("die", "water_temp", "°C", 0.1, noise=0.1),
    Instrument("die", "cooling_time", "s", 1),
    Instrument("die", "pipe_distance", "mm", 0.1),
    Instrument("die", "pipe_count", None, 1),
    Instrument("die", "melt_pressure", "kPa", 0.1, noise=0.2),
    Instrument("die", "extrusion_speed", "mm/s", 0.1, noise=0.2),
)

_STEPS = 24  # of the integration, while the die is shut
_FILL_MM, _OPEN_S = 1200, 45
_LIQUIDUS, _SOLIDUS, _LATENT_K = 615, 555, 390  # A356; its latent heat is worth 390 K of sensible heat
_CASTING, _FACE, _BULK = 14e3, 90e3, 350e3  # J/K


def record(seed: int, hours: float, faults: Sequence[PlantFault] = ()) -> Recording:
    """About 14 shots an hour, from a preheated die."""
    random = np.random.default_rng(seed)
    most = math.ceil(hours * 20) + 1
    cooling_time = setting(most, 135, 175, 25, random).round()
    speed = setting(most, 22, 34, 40, random) + random.normal(0, 0.4, most)
    stops = (random.uniform(size=most) < 0.015) * random.uniform(120, 1500, most)  # to clean or recoat the die
    open_s = _OPEN_S + random.exponential(4, most) + stops
    cycles = (open_s + _FILL_MM / speed + cooling_time).round()
    seconds = np.cumsum(cycles) - cycles[0]

    blocked = damage(faults, "channel", seconds) * 5
    pipes = setting(most, 11, 13, 900, random).round()
    flow_per_pipe = (setting(most, 55, 70, 80, random) + wander(seconds, 1, 3600, random)) / pipes
    truth = {
        "shot": np.arange(1.0, most + 1) % 2**15,
        "water_flow": flow_per_pipe * (pipes - 0.5 * blocked),  # the pump pushes more through the open ones
        "water_temp": 30 + 4 * np.sin(2 * np.pi * seconds / DAY_S) + wander(seconds, 2.5, 4 * 3600, random),
        "cooling_time": cooling_time,
        "pipe_distance": setting(most, 19, 21, 900, random),
        "pipe_count": pipes,
        "melt_pressure": setting(most, 70, 95, 30, random) + random.normal(0, 0.8, most),
        "extrusion_speed": speed,
    }
    # Steel in series with the water's film (Dittus-Boelter). Pressure closes the gap between casting and die.
    per_pipe = 1 / (truth["pipe_distance"] / 160 + 0.11 * flow_per_pipe**-0.8)
    contact = 215 * (truth["melt_pressure"] / 80) ** 0.4 * (1 + wander(seconds, 0.012, 8 * 3600, random))
    melt = 700 + wander(seconds, 3, 2 * 3600, random)
    shots = (open_s, _FILL_MM / speed, cooling_time, melt, contact, per_pipe * (pipes - blocked), truth["water_temp"])
    truth["mould"] = _cast(np.column_stack(shots))
    within = seconds < hours * 3600
    return measure(INSTRUMENTS, seconds[within], {name: values[within] for name, values in truth.items()}, random)


def _cast(shots: Floats) -> Floats:
    face = bulk = 350.0
    at_ejection = []
    for open_s, fill_s, cooling_s, melt, contact, to_water, water in shots.tolist():
        for _ in range(parts := math.ceil(open_s / 20)):
            soak = 260 * (face - bulk)
            face -= open_s / parts * (soak + 14 * (face - 30)) / _FACE
            bulk += open_s / parts * (soak - 12 * (bulk - 30)) / _BULK
        enthalpy = melt + _LATENT_K
        for step_s, channels in [(fill_s / 4, 0)] * 4 + [(cooling_s / (_STEPS - 4), to_water)] * (_STEPS - 4):
            liquid = min(max((enthalpy - _SOLIDUS) / (_LIQUIDUS - _SOLIDUS + _LATENT_K), 0), 1)
            given = contact * (enthalpy - liquid * _LATENT_K - face)
            soak = 260 * (face - bulk)
            enthalpy -= step_s * given / _CASTING
            face += step_s * (given - soak - channels * (face - water)) / _FACE
            bulk += step_s * (soak - 12 * (bulk - 30)) / _BULK
        at_ejection.append(face)
    return np.array(at_ejection)
