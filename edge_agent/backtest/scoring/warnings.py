"""Which overheats were warned of, and which warnings were false. Times are `at`; constants are in horizons."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from msgspec import Struct

from edge_agent.backtest.scoring.spans import overlap_s, runs_of, without
from edge_agent.core.arrays import Floats, Mask

SHORTEST_LEAD, EARLY_LEAD, LONGEST_LEAD = 0.1, 0.5, 2
RUN_IN = 0.5  # of readings before an overheat can be foreseen; a longer gap starts a new run
RECOVERY = 1  # after an overheat, before the next counts as a crossing of its own


def longest_gap_s(at: Floats, horizon_s: float) -> float:
    """What still counts as one run. Rows that are slow beside the horizon are no gaps."""
    return max(RUN_IN * horizon_s, 1.5 * float(np.median(np.diff(at))) if len(at) > 1 else 0)


@dataclass(frozen=True, eq=False)
class WarningScore:
    """Each warning is true, false, or undecided because the readings stop too soon after it."""

    horizon_s: float
    warnings: Floats
    true: Mask
    false: Mask
    stood_s: Floats  # for each warning, without the gaps in the readings
    leads_s: Floats  # for each crossing, that of the warning which still stood; zero if none did
    watched_s: float
    inside_s: float  # the part of that with no overheat
    warned_inside_s: float

    @property
    def in_time(self) -> Mask:
        """For each crossing, whether it was caught. A warning that stands for hours does not say when to act."""
        leads = (self.leads_s / self.horizon_s).round(6)
        return (leads >= SHORTEST_LEAD) & (leads <= LONGEST_LEAD)

    @property
    def crossings(self) -> int:
        return len(self.leads_s)

    @property
    def caught(self) -> int:
        return int(self.in_time.sum())

    @property
    def caught_early(self) -> int:
        return int((self.in_time & ((self.leads_s / self.horizon_s).round(6) >= EARLY_LEAD)).sum())

    @property
    def false_count(self) -> int:
        return int(self.false.sum())

    @property
    def median_lead_s(self) -> float | None:
        """Of the crossings that were caught."""
        return WarningTotals.of([self]).median_lead_s

    @property
    def f1(self) -> float:
        return self._f1(self.caught)

    @property
    def early_f1(self) -> float:
        return self._f1(self.caught_early)

    @property
    def merit(self) -> float:
        """What settings are chosen by: an early catch counts twice."""
        return (self.f1 + self.early_f1) / 2

    def _f1(self, hits: int) -> float:
        return 2 * hits / (hits + self.crossings + self.false_count) if hits else 0.0


class WarningTotals(Struct):
    """Of one signal's score, or of several."""

    warnings: int
    true_warnings: int
    false_warnings: int
    crossings: int
    warned: int
    warned_early: int
    median_lead_s: float | None
    false_a_day: float | None  # for each signal, of the time that it was watched
    in_warning: float | None  # a share of the time inside the limit

    @classmethod
    def of(cls, scores: Sequence[WarningScore]) -> WarningTotals:
        leads = [lead for score in scores for lead in score.leads_s[score.in_time].tolist()]
        false = sum(score.false_count for score in scores)
        watched_s, inside_s = sum(score.watched_s for score in scores), sum(score.inside_s for score in scores)
        return cls(
            warnings=sum(len(score.warnings) for score in scores),
            true_warnings=sum(int(score.true.sum()) for score in scores),
            false_warnings=false,
            crossings=sum(score.crossings for score in scores),
            warned=len(leads),
            warned_early=sum(score.caught_early for score in scores),
            median_lead_s=round(float(np.median(leads)), 1) if leads else None,
            false_a_day=round(false * 86400 / watched_s, 2) if watched_s else None,
            in_warning=round(sum(score.warned_inside_s for score in scores) / inside_s, 3) if inside_s else None,
        )


class Overheats:
    """When one signal was beyond its limit, and when it was watched at all."""

    def __init__(self, spans: Floats, at: Floats, horizon_s: float) -> None:
        """`at` holds the times of the good readings, without those of a machine that was off."""
        self.spans, self.horizon_s = spans, horizon_s
        self.runs = runs_of(at, longest_gap_s(at, horizon_s))
        self._inside = without(self.runs, spans)
        starts = spans[:, 0]
        self._last_hot = np.maximum(np.append(-np.inf, at)[np.searchsorted(at, spans[:, 1])], starts)
        run_start = self._run_of(starts)[:, 0]
        run_in = ((starts - run_start) / horizon_s).round(6) >= RUN_IN
        recovered = ((starts - np.append(-np.inf, self._last_hot)[:-1]) / horizon_s).round(6) >= RECOVERY
        self.is_crossing = run_in & recovered
        self.crossings, self._run_starts = starts[self.is_crossing], run_start[self.is_crossing]

    def score(self, warnings: Floats) -> WarningScore:
        raised, cleared = warnings.T
        standing = np.append(raised, np.inf)[np.searchsorted(cleared, self.crossings)]
        leads_s = np.maximum(self.crossings - np.maximum(standing, self._run_starts), 0)

        run_start, run_end = self._run_of(raised).T
        due = np.maximum(raised, run_start) + LONGEST_LEAD * self.horizon_s
        following = np.append(self.spans[:, 0], np.nan)[np.searchsorted(self._last_hot, raised)]
        true = following <= np.maximum(np.minimum(due, run_end) + 1e-6, cleared)
        false = ~true & (due <= run_end)
        times = (
            float(each.sum()) for each in (np.diff(self.runs), np.diff(self._inside), overlap_s(warnings, self._inside))
        )
        return WarningScore(self.horizon_s, warnings, true, false, overlap_s(warnings, self.runs), leads_s, *times)

    def _run_of(self, moments: Floats) -> Floats:
        """The run that holds each moment, or else the next. NaN after the last."""
        return np.vstack([self.runs, [np.nan, np.nan]])[np.searchsorted(self.runs[:, 1], moments)]
