"""An estimator's recent steps, kept so that a late lab value can be held against the moment it was sampled."""

import math

import numpy as np

from edge_agent.pipeline.predictors.prediction import Floats

RECENT, OLDER, OLDER_SPACING_S = 1024, 2880, 60.0


class Ring:
    def __init__(self, size: int, width: int) -> None:
        self.at, self.rows = np.full(size, -math.inf), np.zeros((size, width), np.float32)
        self.newest = 0

    def add(self, at: float, row: Floats) -> None:
        self.newest = (self.newest + 1) % len(self.at)
        self.at[self.newest], self.rows[self.newest] = at, row


class EstimateHistory:
    """Each of the latest steps, and at most one a minute for two days or more.

    A per-row model's rows are never thinned: one coil's lab value says nothing about the coil before.
    """

    def __init__(self, width: int, per_row: bool) -> None:
        self._per_row = per_row
        self._recent, self._older = Ring(RECENT, width), Ring(OLDER, width)

    def add(self, at: float, row: Floats) -> None:
        self._recent.add(at, row)
        if self._per_row or at >= self._older.at[self._older.newest] + OLDER_SPACING_S:
            self._older.add(at, row)

    def find(self, at: float, within_s: float) -> tuple[float, Floats] | None:
        """The step nearest to `at`; of rows, the last one that is not after it."""
        found = []
        for ring in (self._recent, self._older):
            apart = np.abs(ring.at - at)
            if self._per_row:
                apart[ring.at > at] = math.inf
            index = int(apart.argmin())
            found.append((float(apart[index]), float(ring.at[index]), ring.rows[index]))
        apart_s, step_at, row = min(found, key=lambda step: step[0])
        return (step_at, row.astype(float)) if apart_s <= max(within_s, OLDER_SPACING_S) else None

    def latest(self, count: int) -> Floats:
        """The last of the steps that are kept for long, oldest first, each after its `at`."""
        ring = self._older
        order = (ring.newest + np.arange(1 - count, 1)) % OLDER
        order = order[np.isfinite(ring.at[order])]
        return np.column_stack((ring.at[order], ring.rows[order]))
