"""A hot strip mill's first finishing stand: Misaka's flow stress, Ford and Alexander's force. A row is one coil."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from edge_agent.core.arrays import Floats
from edge_agent.simulator.plants.coils import PLANE_STRAIN, campaigns, coil_times, force_kn
from edge_agent.simulator.plants.disturbances import DAY_S, PlantFault, damage, period_numbers, wander
from edge_agent.simulator.recording import Instrument, Recording, measure

FAULTS = ("leak",)  # roll-cooling water chills the bar by up to 40 K, after the pyrometer
INSTRUMENTS = (
    Instrument("stand", "coil", None, 1),
    Instrument("stand", "force", "kN", 10, noise=60),
    Instrument("stand", "entry_thickness", "mm", 0.01, noise=0.05),
    Instrument("stand", "exit_width", "mm", 1, noise=1),
    Instrument("stand", "temperature", "°C", 1, noise=3, jumps=True),
    Instrument("stand", "speed", "m/s", 0.01),
    Instrument("stand", "slab_width", "mm", 1),
    Instrument("stand", "carbon", "%", 0.001, noise=0.002),
    Instrument("stand", "silicon", "%", 0.001, noise=0.002),
    Instrument("stand", "manganese", "%", 0.001, noise=0.005),
    Instrument("stand", "sulphur", "%", 0.001),
    Instrument("stand", "phosphorus", "%", 0.001),
)


def record(seed: int, hours: float, faults: Sequence[PlantFault] = ()) -> Recording:
    """About 24 coils an hour. The mill's schedule sets the draft from the bar's thickness; it is not recorded."""
    random = np.random.default_rng(seed)
    seconds = coil_times(hours, 150, random)
    coils = len(seconds)
    order, heat = period_numbers(coils, 7, random), period_numbers(coils, 6, random)

    def per(period: NDArray[np.int64], least: float, most: float) -> Floats:
        return random.uniform(least, most, coils)[period]

    entry = per(order, 32, 44) + random.normal(0, 0.15, coils)
    width = per(order, 950, 1350)
    temperature = per(order, 990, 1050) + wander(seconds, 8, 7200, random) + random.normal(0, 6, coils)
    speed = per(order, 1.0, 1.7) * random.normal(1, 0.02, coils)
    carbon, silicon, manganese = per(heat, 0.04, 0.2), per(heat, 0.02, 0.3), per(heat, 0.25, 1.3)
    phosphorus = per(heat, 0.008, 0.025)
    radius, wear = campaigns(coils, 90, (385, 400), random)

    reduction = 0.46 - 0.004 * (entry - 32) + random.normal(0, 0.003, coils)
    draft = entry * reduction
    strain = -np.log(1 - reduction)
    rate = strain * speed * 1000 / np.sqrt(radius * draft)
    kelvin = temperature + 273 - 40 * damage(faults, "leak", seconds) + wander(seconds, 3, DAY_S, random)
    exponent = 0.126 - 1.75 * carbon + 0.594 * carbon**2 + (2851 + 2968 * carbon - 1120 * carbon**2) / kelvin
    alloying = 0.93 + 0.09 * manganese + 0.12 * silicon + 0.5 * phosphorus
    resistance = PLANE_STRAIN * 9.81 * np.exp(exponent) * strain**0.21 * rate**0.13 * alloying * (1 + 0.02 * wear)

    def pressure(flattened: Floats) -> Floats:
        return resistance * (np.pi + np.sqrt(flattened * draft) / (entry - draft / 2)) / 4

    truth = {
        "coil": np.arange(1.0, coils + 1) % 2**15,
        "force": force_kn(width, radius, draft, pressure),
        "entry_thickness": entry,
        "exit_width": width,
        "temperature": temperature,
        "speed": speed,
        "slab_width": np.ceil(width / 50) * 50,  # slabs are cast in steps of 50 mm, and edged down
        "carbon": carbon,
        "silicon": silicon,
        "manganese": manganese,
        "sulphur": per(heat, 0.003, 0.02),
        "phosphorus": phosphorus,
    }
    return measure(INSTRUMENTS, seconds, truth, random)
