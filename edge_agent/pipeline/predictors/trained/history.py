"""An estimator's recent steps, kept so that a late lab value can be held against the moment it was sampled."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from edge_agent.pipeline.predictors.trained.state import Columns

RECENT, OLDER, OLDER_SPACING_S = 1024, 2880, 60.0
SAVED = 480  # eight hours or more, so that a restart does not orphan a sample that is still in the lab

StepRecords = NDArray[np.void]


def step_fields(embedding_size: int, directions: int) -> list[tuple[Any, ...]]:
    return [
        ("at", "f8"),
        *((name, "f4") for name in ("network", "spread", "estimate", "low", "high", "last_lab")),
        ("cold_error", "f4"),  # what a start with no history may still cost, in spreads
        ("excess", "f4", (directions,)),  # the same for inputs outside those of training, in each direction
        ("embedding", "f4", (embedding_size,)),
    ]


def to_columns(records: StepRecords) -> Columns:
    return {name: records[name].tobytes() for name in records.dtype.names or ()}


def from_columns(columns: Columns, dtype: np.dtype[np.void]) -> StepRecords:
    """A field that was not saved is zero."""
    records = np.zeros(len(columns["at"]) // dtype["at"].itemsize, dtype)
    for name, content in columns.items():
        records[name] = np.frombuffer(content, dtype[name].base).reshape(records[name].shape)
    return records


class _Ring:
    def __init__(self, size: int, dtype: np.dtype[np.void]) -> None:
        self.steps, self.newest = np.zeros(size, dtype), 0
        self.at = np.full(size, -math.inf)  # apart, so that the pages of unused steps are never touched

    def add(self, step: Any) -> None:
        self.newest = (self.newest + 1) % len(self.at)
        self.steps[self.newest], self.at[self.newest] = step, step[0]


class EstimateHistory:
    """Each of the latest steps, and at most one a minute for two days or more.

    A per-row model's rows are never thinned: one coil's lab value says nothing about the coil before.
    """

    def __init__(self, dtype: np.dtype[np.void], per_row: bool) -> None:
        self.dtype, self._per_row = dtype, per_row
        self._recent, self._older = _Ring(RECENT, dtype), _Ring(OLDER, dtype)

    @property
    def newest_at(self) -> float:
        return float(self._recent.at[self._recent.newest])

    def add(self, step: Any) -> None:
        """`step` has the `step_fields`, in their order."""
        self._recent.add(step)
        if self._per_row or step[0] >= self._older.at[self._older.newest] + OLDER_SPACING_S:
            self._older.add(step)

    def find(self, at: float, within_s: float) -> np.void | None:
        """The step nearest to `at`; of rows, the last one that is not after it."""
        found = []
        for ring in (self._recent, self._older):
            apart = np.abs(ring.at - at)
            if self._per_row:
                apart[ring.at > at] = math.inf
            index = int(apart.argmin())
            found.append((float(apart[index]), ring.steps[index]))
        apart_s, step = min(found, key=lambda pair: pair[0])
        return step if apart_s <= max(within_s, OLDER_SPACING_S) else None

    def latest(self) -> StepRecords:
        """A copy of the steps that are worth saving, oldest first."""
        ring = self._older
        order = (ring.newest + np.arange(1 - SAVED, 1)) % OLDER
        return ring.steps[order[np.isfinite(ring.at[order])]]
