"""The fireworks algorithm: a good point throws many sparks close by, and a bad one throws a few far away."""

import math

import numpy as np
from scipy.spatial.distance import cdist

from edge_agent.core.arrays import Floats
from edge_agent.training.searches.objective import Objective

FIREWORKS, SPARKS, AMPLITUDE, GENERATIONS = 5, 50, 40, 100
FEWEST, MOST = 0.04, 0.8  # of the sparks, for one firework
GAUSSIAN_SPARKS = 5
LEAST_GENERATIONS, LEAST_AMPLITUDES = 10, (0.4, 0.08)  # of each range, at the start and at the end
_TINY = 1e-12


def fireworks(objective: Objective, seed: int, published: bool = False) -> None:
    """As published, the best firework's amplitude is zero, and a small budget ends after two or three generations.

    So by default the sparks are cut to give `LEAST_GENERATIONS`, amplitudes are in proportion to each range and have a
    floor that shrinks as the budget is spent, and each coordinate gets a shift of its own.
    """
    random, low, high = np.random.default_rng(seed), objective.low, objective.high
    share = 1 if published else min(objective.budget / LEAST_GENERATIONS / (SPARKS + GAUSSIAN_SPARKS), 1)
    points = random.uniform(low, high, (FIREWORKS, len(low)))
    for _ in range(GENERATIONS):
        counts, amplitudes = explosions(objective(points))
        if objective.spent >= 1:
            return
        parents = np.repeat(np.arange(FIREWORKS), np.ceil(share * np.array(counts)).astype(int))
        mutants = points[random.integers(FIREWORKS, size=math.ceil(share * GAUSSIAN_SPARKS))]
        if published:
            shifts = amplitudes[parents, None] * random.uniform(-1, 1, (len(parents), 1))
        else:
            floor = np.interp(objective.spent, (0, 1), LEAST_AMPLITUDES)
            reach = np.maximum(amplitudes[parents, None] / AMPLITUDE, floor) * (high - low)
            shifts = reach * random.uniform(-1, 1, reach.shape)
        before = np.vstack((points[parents], mutants))
        after = np.vstack((points[parents] + shifts, mutants * random.normal(1, 1, (len(mutants), 1))))
        moved = random.permuted(np.arange(len(low)) <= random.integers(len(low), size=(len(before), 1)), axis=1)
        sparks = np.where(moved, after, before)
        inside = low + np.abs(sparks) % (high - low) if published else sparks.clip(low, high)
        sparks = np.where((sparks < low) | (sparks > high), inside, sparks)
        # Shuffled, so that a budget which ends within a generation slights no firework.
        pool = np.vstack((points, random.permutation(sparks)))
        points = pool[_survivors(pool, objective(pool), random)]


def explosions(costs: Floats) -> tuple[list[int], Floats]:
    """How many sparks each firework throws, and how far."""
    costs = np.minimum(costs, costs.max(where=np.isfinite(costs), initial=costs.min(initial=1)))
    better, worse = costs.max() - costs, costs - costs.min()
    shares = np.clip((better + _TINY) / (better.sum() + _TINY), FEWEST, MOST)
    return np.round(SPARKS * shares).astype(int).tolist(), AMPLITUDE * (worse + _TINY) / (worse.sum() + _TINY)


def _survivors(pool: Floats, costs: Floats, random: np.random.Generator) -> list[int]:
    """The best, and others drawn in proportion to their distance from all the rest."""
    best, loneliness = int(costs.argmin()), cdist(pool, pool).sum(axis=1) + _TINY
    loneliness[best] = 0
    return [best, *random.choice(len(pool), FIREWORKS - 1, replace=False, p=loneliness / loneliness.sum())]
