"""A particle swarm that breeds when it has huddled together too early."""

import numpy as np

from edge_agent.training.searches.objective import Objective

PARTICLES, ITERATIONS, PULL = 30, 200, 2.0
FIRST_INERTIA, LAST_INERTIA = 0.9, 0.3
LEAST_ACTIVITY = 0.1  # of the box's diagonal, at the start
TOP_SPEED = 0.2  # of the box's side


def swarm(objective: Objective, seed: int, least_activity: float = LEAST_ACTIVITY) -> None:
    """Inertia and the threshold of activity fall with the iterations or the budget, whichever is running out first."""
    random, low, high = np.random.default_rng(seed), objective.low, objective.high
    shape, top = (PARTICLES, len(low)), TOP_SPEED * (high - low)
    points, velocities = random.uniform(low, high, shape), random.uniform(-top, top, shape)
    bests, least = points.copy(), np.full(PARTICLES, np.inf)
    for iteration in range(ITERATIONS):
        costs = objective(points)
        left = (1 - max(iteration / ITERATIONS, objective.spent)) ** 2
        if not left:
            return
        stuck = np.zeros(PARTICLES, bool)
        if np.linalg.norm(points - points.mean(axis=0), axis=1).mean() < (
            least_activity * np.linalg.norm(high - low) * left
        ):
            mates = points[(np.arange(PARTICLES) + random.integers(1, PARTICLES, PARTICLES)) % PARTICLES]
            children = points + random.random((PARTICLES, 1)) * (mates - points)
            theirs = objective(children)
            stuck = theirs >= costs
            points, costs = np.where(stuck[:, None], points, children), np.minimum(costs, theirs)
        bests, least = np.where((costs < least)[:, None], points, bests), np.minimum(costs, least)
        pulls = random.random(shape) * (bests - points) + random.random(shape) * (bests[least.argmin()] - points)
        velocities = (LAST_INERTIA + (FIRST_INERTIA - LAST_INERTIA) * left) * velocities + PULL * pulls
        velocities = np.where(stuck[:, None], np.copysign(top, velocities), np.clip(velocities, -top, top))
        points = np.clip(points + velocities, low, high)
