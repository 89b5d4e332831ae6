"""Random patterns of work, a value for each step."""

from collections.abc import Callable

import numpy as np
from numpy.random import Generator
from scipy.signal import lfilter

from edge_agent.core.arrays import Floats
from edge_agent.pipeline.predictors.builtin.features.trends import STEPS


def chance(random: Generator, probability: float) -> bool:
    return random.random() < probability


def spread(random: Generator, low: float, high: float) -> float:
    """A number whose logarithm is uniform."""
    return float(low * (high / low) ** random.random())


def lag(values: Floats, horizons: float, start: float = 0.0) -> Floats:
    keep = np.exp(-1 / (horizons * STEPS))
    return lfilter([1 - keep], [1, -keep], values - start) + start


def drift(random: Generator, steps: int, horizons: float) -> Floats:
    """Noise of unit size that forgets over so many horizons."""
    return lag(random.normal(size=steps) * np.sqrt(2 * horizons * STEPS), horizons, random.normal())


def hunting(random: Generator, steps: int, horizons: float) -> Floats:
    """A wave of about this period, as a controller makes: from a sine to a sawtooth, and more or less regular."""
    pace = np.exp(spread(random, 0.01, 0.5) * drift(random, steps, horizons * spread(random, 0.3, 5)))
    phase, crest = (random.random() + np.cumsum(pace) / (horizons * STEPS)) % 1, random.uniform(0.1, 0.9)
    wave = np.interp(phase, [0, crest, 1], [-1, 1, -1])
    return np.sin(wave * np.pi / 2) if chance(random, 0.5) else wave


def _held(levels: Floats, horizons: Floats, steps: int) -> Floats:
    ends = np.cumsum(horizons * STEPS)
    return levels[np.searchsorted(ends, np.arange(steps) % ends[-1])]


def steady(random: Generator, steps: int) -> Floats:
    return np.ones(steps)


def duty_cycle(random: Generator, steps: int) -> Floats:
    lengths = spread(random, 0.1, 6) * np.resize([1, spread(random, 0.2, 4)], 800)
    levels = np.resize([1, random.uniform(0, 0.5)], 800) * random.lognormal(0, spread(random, 0.005, 0.2), 800)
    return _held(levels, lengths * random.lognormal(0, spread(random, 0.005, 0.4), 800), steps)


def jobs(random: Generator, steps: int) -> Floats:
    levels = random.lognormal(0, random.uniform(0.1, 0.7), 600) * (random.random(600) > random.uniform(-0.2, 0.5))
    return _held(levels, spread(random, 0.2, 20) * random.lognormal(0, random.uniform(0.3, 1.2), 600), steps)


def bursts(random: Generator, steps: int) -> Floats:
    levels = np.resize([1, 0], 400) * random.lognormal(0, random.uniform(0.1, 0.7), 400) + random.uniform(0, 0.1)
    lengths = spread(random, 0.2, 3) * np.resize([1, spread(random, 2, 20)], 400)
    return _held(levels, lengths * random.lognormal(0, random.uniform(0.3, 1), 400), steps)


def program(random: Generator, steps: int) -> Floats:
    """The same few operations, part after part."""
    count = int(random.integers(3, 12))
    levels, shares = random.random(count) ** spread(random, 0.7, 3), random.dirichlet(np.ones(count))
    lengths = np.resize(shares, 2000) * spread(random, 0.7, 20) * random.lognormal(0, spread(random, 0.005, 0.3), 2000)
    return _held(np.resize(levels / levels.max(), 2000), lengths, steps)


def wandering(random: Generator, steps: int) -> Floats:
    return np.maximum(1 + spread(random, 0.1, 0.7) * drift(random, steps, spread(random, 0.1, 10)), 0)


def wave(random: Generator, steps: int) -> Floats:
    """Day and night, tides of demand, or a test cycle."""
    phase = 2 * np.pi * (np.arange(steps) / (spread(random, 2, 50) * STEPS) + random.random())
    shade = 1 + random.uniform(0, 0.7) ** 2 * drift(random, steps, spread(random, 0.1, 20))
    return np.maximum(np.sin(phase) + random.uniform(-0.2, 1.3), 0) * np.clip(shade, 0, random.uniform(1, 1.6))


PATTERNS: list[Callable[[Generator, int], Floats]] = [steady, duty_cycle, jobs, jobs, bursts, program, wandering, wave]


def draw_load(random: Generator, steps: int) -> Floats:
    """One pattern, or one whose strength follows another."""
    load = PATTERNS[random.integers(len(PATTERNS))](random, steps)
    if chance(random, 0.35):
        load = load * (random.random() + PATTERNS[random.integers(len(PATTERNS))](random, steps))
    return load / (np.quantile(load, 0.9) + 0.1 * load.max() + 1e-9)
