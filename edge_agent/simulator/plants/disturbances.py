"""What acts on a plant from outside: faults, the weather, orders, operators and slow wander."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from edge_agent.core.arrays import Floats

DAY_S = 86400


@dataclass(frozen=True)
class PlantFault:
    """Something that worsens steadily from `onset_s`, and stays at `severity` (0 to 1) until it is repaired."""

    kind: str
    onset_s: float
    ramp_s: float
    severity: float
    repaired_s: float = math.inf


def draw_fault(kind: str, seed: int, hours: float) -> PlantFault:
    """A fault that starts in the middle part of a recording, takes 10 s to an hour to develop, and is mild to total."""
    random = np.random.default_rng([seed, *kind.encode()])
    onset_s = random.uniform(0.2, 0.6) * hours * 3600
    return PlantFault(kind, onset_s, 10 * 360 ** random.uniform(), 1 - 0.4 * random.uniform() ** 2)


def damage(faults: Sequence[PlantFault], kind: str, seconds: Floats) -> Floats:
    """How far the faults of one kind have gone at each time, from 0 to 1."""
    worst = np.zeros(len(seconds))
    for fault in faults:
        if fault.kind == kind:
            progress = np.clip((seconds - fault.onset_s) / max(fault.ramp_s, 1e-9), 0, 1)
            worst = np.maximum(worst, fault.severity * progress * (seconds < fault.repaired_s))
    return worst


def wander(seconds: Floats, deviation: float, memory_s: float, random: np.random.Generator) -> Floats:
    """A random drift about zero that forgets its past in `memory_s` (an Ornstein-Uhlenbeck process)."""
    knots = np.arange(0, seconds[-1] + memory_s / 4, memory_s / 8)
    keep = math.exp(-1 / 8)
    kicks = random.normal(0, deviation * math.sqrt(1 - keep**2), len(knots) - 1).tolist()
    path = itertools.accumulate(kicks, lambda level, kick: keep * level + kick, initial=random.normal(0, deviation))
    return np.interp(seconds, knots, list(path))


def hall_temperature(seconds: Floats, random: np.random.Generator) -> Floats:
    """A workshop from six in the morning: its season, the day's swing, and doors and draughts."""
    daily = random.uniform(1, 3.5) * np.sin(2 * np.pi * (seconds / DAY_S - 1 / 8))
    return random.uniform(18, 28) + daily + wander(seconds, 0.4, 1800, random)


def period_numbers(rows: int, mean_length: float, random: np.random.Generator) -> NDArray[np.int64]:
    """Each row's period (an order, a die, an operator's setting), counted from 0; always less than `rows`."""
    starts = random.uniform(size=rows) < 1 / mean_length
    starts[0] = False
    return np.cumsum(starts)


def setting(rows: int, least: float, most: float, mean_length: float, random: np.random.Generator) -> Floats:
    """A value that is chosen, held for a period, and chosen again."""
    return random.uniform(least, most, rows)[period_numbers(rows, mean_length, random)]
