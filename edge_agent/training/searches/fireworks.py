"""The fireworks algorithm: a good point throws many sparks close by, and a bad one throws a few far away."""

import numpy as np
from scipy.spatial.distance import cdist

from edge_agent.pipeline.predictors.prediction import Floats
from edge_agent.training.searches.objective import Objective

FIREWORKS, SPARKS, AMPLITUDE, GENERATIONS = 5, 50, 40, 100
FEWEST, MOST = 0.04, 0.8  # of the sparks, for one firework
GAUSSIAN_SPARKS = 5
_TINY = 1e-12


def fireworks(objective: Objective, seed: int) -> None:
    random, low, high = np.random.default_rng(seed), objective.low, objective.high
    points = random.uniform(low, high, (FIREWORKS, len(low)))
    for _ in range(GENERATIONS):
        counts, amplitudes = explosions(objective(points))
        if objective.spent >= 1:
            return
        parents = np.repeat(np.arange(FIREWORKS), counts)
        shifts = amplitudes[parents, None] * random.uniform(-1, 1, (len(parents), 1))
        mutants = points[random.integers(FIREWORKS, size=GAUSSIAN_SPARKS)]
        before = np.vstack((points[parents], mutants))
        after = np.vstack((points[parents] + shifts, mutants * random.normal(1, 1, (GAUSSIAN_SPARKS, 1))))
        moved = random.permuted(np.arange(len(low)) <= random.integers(len(low), size=(len(before), 1)), axis=1)
        sparks = np.where(moved, after, before)
        sparks = np.where((sparks < low) | (sparks > high), low + np.abs(sparks) % (high - low), sparks)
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
