"""Warnings held against what followed. Times are `at`; spans are rows of start and end."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from edge_agent.tables.table import Floats

PATIENCE = 3  # horizons within which a warning must come true
USEFUL_LEAD = 0.5  # horizons; a crossing caught this early counts in full


def merge(spans: Floats, bridge_s: float = 0) -> Floats:
    """Join spans that overlap, or lie within `bridge_s` of each other."""
    if not len(spans):
        return spans
    starts, ends = spans[np.argsort(spans[:, 0], kind="stable")].T
    ends = np.maximum.accumulate(ends)
    apart = starts[1:] > ends[:-1] + bridge_s
    return np.column_stack([starts[np.append(True, apart)], ends[np.append(apart, True)]])


@dataclass(frozen=True, eq=False)
class Score:
    warnings: Floats
    leads_s: Floats  # for each crossing; zero for a miss
    false: NDArray[np.intp]  # for each warning, how many false ones it counts as

    @property
    def caught(self) -> int:
        return int(np.count_nonzero(self.leads_s))

    @property
    def median_lead_s(self) -> float:
        """A miss counts as no lead."""
        return float(np.median(self.leads_s)) if len(self.leads_s) else 0.0

    @property
    def false_count(self) -> int:
        return int(self.false.sum())


class Truth:
    """When a signal was beyond its limit."""

    def __init__(self, beyond: Floats, starts: Floats, end: float, horizon_s: float) -> None:
        """`starts` are the first rows of the recording and after its long gaps, where nothing could have warned."""
        self.horizon_s, self._end = horizon_s, end
        self.episodes = merge(beyond, horizon_s)  # hovering at the limit is one crossing
        self.crossings = self.episodes[~np.isin(self.episodes[:, 0], starts), 0]
        # The calm time that has passed by each moment: neither shortly before an episode nor just after one.
        near = merge(np.minimum(self.episodes, end) + np.array([-PATIENCE, 1]) * horizon_s)
        edges = np.concatenate([[-(PATIENCE + 1) * horizon_s], near.ravel(), [end + 2 * horizon_s]])
        self._calm = edges, np.append(0, np.cumsum(np.diff(edges) * (np.arange(len(edges) - 1) % 2 == 0)))

    def score(self, warnings: Floats) -> Score:
        patience_s, (starts, ends) = PATIENCE * self.horizon_s, warnings.T
        over = np.append(-np.inf, self.episodes[:, 1])

        # A lead runs from the first warning that still stands, or was raised in time; but not from a past episode.
        previous = over[np.searchsorted(self.episodes[:, 0], self.crossings)]
        first = np.minimum(np.searchsorted(ends, self.crossings), np.searchsorted(starts, self.crossings - patience_s))
        first = np.maximum(first, np.searchsorted(ends, previous + self.horizon_s))
        leads_s = np.maximum(self.crossings - np.maximum(np.append(starts, np.inf)[first], previous), 0)

        # One that stands on and on counts again for each span of patience, or always warning would score well.
        ends = np.where(np.isinf(ends), np.maximum(self._end - patience_s, starts), ends)  # too soon to say, at the end
        vain_s = np.interp(ends, *self._calm) - np.interp(starts, *self._calm)
        return Score(warnings, leads_s, np.ceil(vain_s / patience_s - 1e-9).astype(np.intp))

    def merit(self, score: Score) -> float:
        """From 0 to 1: the harmonic mean of the useful lead that was given and the share of warnings that were true."""
        if not score.caught:
            return 0.0
        recall = float(np.minimum(score.leads_s / (USEFUL_LEAD * self.horizon_s), 1).mean())
        return 2 / (1 / recall + (score.caught + score.false_count) / score.caught)
