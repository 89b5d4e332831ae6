"""What a search minimises: a cost over a box, with a budget, a memory and every core."""

import math
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from threadpoolctl import ThreadpoolController

from edge_agent.core.arrays import Floats

Coordinates = tuple[float, ...]


class Objective:
    """Points are rounded to multiples of `grain`. One that was tried before costs nothing."""

    def __init__(
        self,
        cost: Callable[[Coordinates], float],
        bounds: Sequence[tuple[float, float]],
        grain: float,
        budget: int,
        progress: Callable[[float], None] = lambda share: None,
    ) -> None:
        self.low, self.high = np.array(bounds, float).T
        self.tried: dict[Coordinates, float] = {}
        self.budget, self._cost, self._grain, self._progress = budget, cost, grain, progress
        self._libraries = ThreadpoolController()

    def __call__(self, points: Floats) -> Floats:
        """The cost of each row: infinite if it is not a number, or if the budget ran out before its turn."""
        rounded = np.clip(np.round(points / self._grain) * self._grain, self.low, self.high)
        keys = [tuple(point) for point in rounded.tolist()]
        fresh = [key for key in dict.fromkeys(keys) if key not in self.tried][: self.budget - len(self.tried)]
        # NumPy and JAX let go of the interpreter while they work, so threads fill the cores and share the data.
        with self._libraries.limit(limits=1), ThreadPoolExecutor(_cores()) as pool:
            for key, cost in zip(fresh, pool.map(self._cost, fresh), strict=True):
                self.tried[key] = cost if math.isfinite(cost) else math.inf
                self._progress(self.spent)
        return np.array([self.tried.get(key, math.inf) for key in keys])

    @property
    def spent(self) -> float:
        """The share of the budget."""
        return len(self.tried) / self.budget

    @property
    def best(self) -> Coordinates:
        return min(self.tried, key=self.tried.__getitem__)

    @property
    def curve(self) -> list[float]:
        """The least cost after each evaluation."""
        return np.minimum.accumulate(list(self.tried.values())).tolist()


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
