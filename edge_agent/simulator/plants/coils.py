"""What the cold and the hot stand share: a stream of coils, and rolls that wear and flatten."""

import math
from collections.abc import Callable

import numpy as np

from edge_agent.core.arrays import Floats

PLANE_STRAIN = 2 / math.sqrt(3)


def coil_times(hours: float, usual_s: float, random: np.random.Generator) -> Floats:
    """When each coil is rolled."""
    gaps = (usual_s * random.uniform(0.8, 1.2, math.ceil(hours * 3600 / usual_s / 0.8))).round()
    seconds = np.cumsum(gaps) - gaps[0]
    return seconds[seconds < hours * 3600]


def campaigns(
    coils: int, length: int, radii: tuple[float, float], random: np.random.Generator
) -> tuple[Floats, Floats]:
    """The work rolls' radius and their wear, 0 to 1, when they are changed every `length` coils."""
    campaign, age = np.divmod(np.arange(coils) + random.integers(length), length)
    return random.uniform(*radii, campaign[-1] + 1)[campaign], age / length


def force_kn(width: Floats, radius: Floats, draft: Floats, pressure: Callable[[Floats], Floats]) -> Floats:
    """The force at which the rolls' flattening (Hitchcock) agrees with the mean `pressure(radius)`. In mm and MPa."""
    flattened = radius
    for _ in range(20):
        per_mm = pressure(flattened) * np.sqrt(flattened * draft)
        flattened = radius * (1 + 2.2e-5 * per_mm / draft)
    return per_mm * width / 1000
