"""Plants run through the daemon's own features, and what then happened to them."""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from edge_agent.core.arrays import Floats, Mask
from edge_agent.pipeline.predictors.builtin.features.features import GAIN, Features
from edge_agent.pipeline.predictors.builtin.features.trends import LESSON, STEPS
from edge_agent.pipeline.predictors.builtin.network import AHEAD, WITHIN
from edge_agent.training.pretraining.plants import LIFE, RandomPlant, draw_plant

PLANTS = 128  # that are run together
FAULT_SAMPLING = 3  # a moment in a fault is so much likelier to be kept: the risk errs towards a rise going on


class Examples(NamedTuple):
    signal: Floats
    limit: Floats
    change: Floats  # at each point of the path, squashed as the features are; NaN beyond a gap
    size: Floats  # the scale, over the plant's mean change
    crossing: Floats  # steps until the limit is reached, or until the future is unknown
    crossed: Floats
    faulty: Floats


def simulate(seed: list[int], drivers: int, watched: int) -> Examples:
    """Of the first `watched` steps of each plant, and a few more."""
    random = np.random.default_rng(seed)
    each_plant = [draw_plant(random, drivers, watched) for _ in range(PLANTS)]
    plants = RandomPlant(*(np.stack(series, axis=1) for series in zip(*each_plant, strict=True)))
    features = Features(np.zeros((PLANTS, drivers), bool), plants.facts.T)
    run, latest = np.cumsum(plants.restart, axis=0), plants.latest
    usual = (np.abs(latest[STEPS:] - latest[:-STEPS]) * (run[STEPS:] == run[:-STEPS])).mean(axis=0) + 1e-9
    every, share = (LESSON, 0.6) if watched == LIFE else (3, 0.22)
    found = []
    for step in range(min(watched + 4 * STEPS, LIFE - int(WITHIN[-1]))):
        features.measure(plants.reading[step])
        features.step(latest[step], plants.mean[step], plants.peak[step], plants.drivers[step], plants.restart[step])
        if (step + 1) % every:
            continue
        signal, size = features.describe(), np.minimum(features.scale / usual, 100)
        limit, nearness = _pick_limit(random, plants.limits, latest[step], features.scale + 0.3 * usual)
        interest = np.minimum(0.03 + nearness / 6 + 0.5 * (features.trends.age < STEPS) + size / 10, 1)
        keep = plants.fresh[step] & (random.random(PLANTS) < share * interest * FAULT_SAMPLING ** plants.faulty[step])
        known = run[step + 1 : step + 1 + WITHIN[-1]] == run[step]
        change = np.arcsinh(GAIN * (latest[step + AHEAD] - latest[step]) / features.scale)
        future = np.where(known[AHEAD - 1], change, np.nan).T, size, *_crossing(plants, step, limit, known)
        parts = signal, features.describe_limit(limit), *future, plants.faulty[step]
        found.append([part[keep].astype(np.float16) for part in parts])
    return Examples(*map(np.concatenate, zip(*found, strict=True)))


def _pick_limit(random: Generator, limits: Floats, now: Floats, scale: Floats) -> tuple[Floats, Floats]:
    """One of each plant's limits, the nearer the likelier, and how near they are in all."""
    gaps = (limits - now) / scale
    nearness = (gaps > 0) / (1 + (gaps / 3) ** 2) + 1e-9
    return limits[(nearness / random.exponential(size=gaps.shape)).argmax(axis=0), np.arange(len(now))], nearness.sum(
        axis=0
    )


def _crossing(plants: RandomPlant, step: int, limit: Floats, known: Mask) -> tuple[Floats, Mask]:
    future, under = slice(step + 1, step + 1 + len(known)), plants.latest[step] < limit
    hot = known & plants.fresh[future] & (plants.peak[future] >= limit)
    crossed = hot.any(axis=0) & under
    return np.where(crossed, hot.argmax(axis=0) + 1, known.sum(axis=0) * under), crossed
