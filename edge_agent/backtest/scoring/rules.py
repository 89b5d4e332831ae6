"""The two rules that an engineer would otherwise write into a PLC, at every setting worth trying."""

from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

import numpy as np

from edge_agent.backtest.scoring.spans import merge, runs_of, spans_where
from edge_agent.backtest.scoring.warnings import Overheats, WarningScore, longest_gap_s
from edge_agent.core.arrays import Floats, Mask
from edge_agent.core.text.durations import format_duration

THRESHOLD, SLOPE = "Lowered threshold", "Slope rule"
MARGINS = np.geomspace(0.005, 0.6, 24)  # of the distance from cold to the limit
WINDOWS = (0.05, 0.2, 0.5, 1)  # horizons over which the slope is taken
REACHES = (0.1, 0.2, 0.35, 0.5, 0.75, 1)  # horizons for which it is extended
OFF_DELAYS = (0, 0.3, 1)  # horizons


class TunedRule(NamedTuple):
    setting: str
    score: WarningScore


def _rank(score: WarningScore) -> tuple[bool, float, int, float]:
    """A rule that warns most of the time is no rule, however few its warnings."""
    return score.warned_inside_s <= score.inside_s / 2, score.merit, -score.false_count, -score.warned_inside_s


class PlainRules:
    def __init__(self, at: Floats, distance: Floats, horizon_s: float, units: str | None = None) -> None:
        """`distance` is how far each good reading lies inside its limit."""
        self._at, self._distance, self._horizon_s, self._units = at, distance, horizon_s, units or ""
        self._from_cold = abs(float(np.percentile(distance, 99)))
        self._period_s = float(np.median(np.diff(at))) if len(at) > 1 else 0
        starts = runs_of(at, longest_gap_s(at, horizon_s))[:, 0]
        self._run_start = starts[np.searchsorted(starts, at, side="right") - 1]
        self._approaches: dict[float, Floats] = {}

    def tuned(self, overheats: Overheats) -> dict[str, TunedRule]:
        """Each rule at its best setting for these very overheats, which favours it."""
        return {
            rule: max(
                (TunedRule(setting, overheats.score(warnings)) for setting, warnings in sweep),
                key=lambda each: _rank(each.score),
            )
            for rule, sweep in ((THRESHOLD, self.threshold_sweep()), (SLOPE, self.slope_sweep()))
        }

    def threshold(self, margin: float) -> Floats:
        return spans_where(self._at, self._distance <= margin)

    def threshold_rule(self, share: float, off_delay: float) -> Floats:
        """Warns within a share of the distance from cold to the limit. `off_delay` is in horizons."""
        return self._held(self._distance <= self._margin(share), off_delay)

    def slope_rule(self, window: float, reach: float, off_delay: float) -> Floats:
        """Extends the slope of the last `window` for `reach`. All are in horizons."""
        at, distance = self._at, self._distance
        if window not in self._approaches:
            back = np.searchsorted(at, np.maximum(at - self._window_s(window), self._run_start))
            gained, took = distance[back] - distance, at - at[back]
            self._approaches[window] = gained.clip(0) / took.clip(1e-9)
        return self._held(distance <= self._approaches[window] * reach * self._horizon_s, off_delay)

    def threshold_sweep(self) -> Iterator[tuple[str, Floats]]:
        """Each setting, in words, with its warnings."""
        for share, off_delay in product(MARGINS, OFF_DELAYS):
            setting = f"{self._margin(share):g} {self._units}".rstrip() + " inside the limit"
            yield setting + self._off_delay(off_delay), self.threshold_rule(share, off_delay)

    def slope_sweep(self) -> Iterator[tuple[str, Floats]]:
        for window, reach, off_delay in product(WINDOWS, REACHES, OFF_DELAYS):
            window_s, reach_s = self._window_s(window), reach * self._horizon_s
            setting = f"the last {format_duration(window_s)}, extended by {format_duration(reach_s)}"
            yield setting + self._off_delay(off_delay), self.slope_rule(window, reach, off_delay)

    def _margin(self, share: float) -> float:
        return float(f"{share * self._from_cold:.2g}")

    def _window_s(self, window: float) -> float:
        return max(window * self._horizon_s, self._period_s)

    def _off_delay(self, horizons: float) -> str:
        return f", off-delay {format_duration(horizons * self._horizon_s)}" if horizons else ""

    def _held(self, warns: Mask, off_delay: float) -> Floats:
        spans = spans_where(self._at, warns)
        last_warning = self._at[np.searchsorted(self._at, spans[:, 1]) - 1]
        ends = np.append(self._at, np.inf)[np.searchsorted(self._at, last_warning + off_delay * self._horizon_s)]
        ends = np.maximum(ends, spans[:, 1])
        return merge(np.column_stack([spans[:, 0], ends]))
