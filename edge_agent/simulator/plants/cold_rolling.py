"""The third stand of a five-stand, 1200 mm cold mill, by Hill's form of the Bland-Ford theory. A row is one coil."""

from collections.abc import Sequence

import numpy as np

from edge_agent.core.arrays import Floats
from edge_agent.simulator.plants.coils import PLANE_STRAIN, campaigns, coil_times, force_kn
from edge_agent.simulator.plants.disturbances import DAY_S, PlantFault, damage, period_numbers, wander
from edge_agent.simulator.recording import Instrument, Recording, measure

FAULTS = ("emulsion",)  # the lubricant thins, and friction rises by up to a half
INSTRUMENTS = (
    Instrument("stand", "coil", None, 1),
    Instrument("stand", "force", "kN", 1, noise=25),
    Instrument("stand", "width", "mm", 1),
    Instrument("stand", "raw_thickness", "mm", 0.001, noise=0.005),
    Instrument("stand", "entry_thickness", "mm", 0.001, noise=0.001),
    Instrument("stand", "exit_thickness", "mm", 0.001, noise=0.001),
    Instrument("stand", "front_tension", "MPa", 0.1, noise=1),
    Instrument("stand", "back_tension", "MPa", 0.1, noise=1),
    Instrument("stand", "roll_radius", "mm", 0.1),
    Instrument("stand", "speed", "m/min", 1, noise=2),
)


def record(seed: int, hours: float, faults: Sequence[PlantFault] = ()) -> Recording:
    """About 15 coils an hour. Neither the steel's hardness nor the friction is measured, and both drift."""
    random = np.random.default_rng(seed)
    seconds = coil_times(hours, 240, random)
    coils = len(seconds)
    order = period_numbers(coils, 8, random)

    def ordered(least: float, most: float, scatter: float) -> Floats:
        return random.uniform(least, most, coils)[order] * random.normal(1, scatter, coils)

    width, raw = ordered(850, 1100, 0.001), ordered(2.2, 3.2, 0.005)
    entry = raw * ordered(0.40, 0.48, 0.003)
    reduction = ordered(0.24, 0.33, 0.008)
    front, back, speed = ordered(130, 170, 0.02), ordered(115, 155, 0.02), ordered(350, 700, 0.06)
    radius, wear = campaigns(coils, 120, (200, 215), random)

    mean_thickness = entry * (1 - 2 / 3 * reduction)
    mean_strain = PLANE_STRAIN * np.log(raw / mean_thickness)
    hardness = 590 * ordered(0.99, 1.01, 0.004) * (1 + wander(seconds, 0.012, DAY_S, random))
    resistance = PLANE_STRAIN * hardness * (0.01 + mean_strain) ** 0.21 - (0.7 * back + 0.3 * front)
    # Speed draws more oil into the bite, and worn rolls are smoother.
    friction = (
        (0.028 + 0.03 * np.exp(-speed / 300)) * (1 - 0.15 * wear) * (1 + 0.5 * damage(faults, "emulsion", seconds))
    )

    def pressure(flattened: Floats) -> Floats:
        return resistance * (1.08 + 1.79 * friction * reduction * np.sqrt(flattened / entry) - 1.02 * reduction)

    truth = {
        "coil": np.arange(1.0, coils + 1) % 2**15,
        "force": force_kn(width, radius, entry * reduction, pressure),
        "width": width,
        "raw_thickness": raw,
        "entry_thickness": entry,
        "exit_thickness": entry * (1 - reduction),
        "front_tension": front,
        "back_tension": back,
        "roll_radius": radius,
        "speed": speed,
    }
    return measure(INSTRUMENTS, seconds, truth, random)
