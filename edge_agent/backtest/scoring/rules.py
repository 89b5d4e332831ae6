"""The two rules that an engineer would otherwise write into a PLC, at every setting worth trying."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from edge_agent.backtest.scoring.spans import Flags, merge, runs_of, spans_where
from edge_agent.backtest.scoring.warnings import Overheats, WarningScore, longest_gap_s
from edge_agent.core.durations import format_duration
from edge_agent.tables.table import Floats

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

    def threshold_sweep(self) -> Iterator[tuple[str, Floats]]:
        """Each setting, in words, with its warnings."""
        from_cold = abs(float(np.percentile(self._distance, 99)))
        for margin in dict.fromkeys(float(f"{share * from_cold:.2g}") for share in MARGINS):
            setting = f"{margin:g} {self._units}".rstrip() + " inside the limit"
            yield from self._with_off_delays(setting, self._distance <= margin)

    def slope_sweep(self) -> Iterator[tuple[str, Floats]]:
        at, distance = self._at, self._distance
        starts = runs_of(at, longest_gap_s(at, self._horizon_s))[:, 0]
        run_start = starts[np.searchsorted(starts, at, side="right") - 1]
        period_s = float(np.median(np.diff(at))) if len(at) > 1 else 0
        for window_s in dict.fromkeys(max(share * self._horizon_s, period_s) for share in WINDOWS):
            back = np.searchsorted(at, np.maximum(at - window_s, run_start))
            approach = np.maximum(distance[back] - distance, 0) / np.maximum(at - at[back], 1e-9)
            for reach_s in (share * self._horizon_s for share in REACHES):
                setting = f"the last {format_duration(window_s)}, extended by {format_duration(reach_s)}"
                yield from self._with_off_delays(setting, distance <= approach * reach_s)

    def _with_off_delays(self, setting: str, warns: Flags) -> Iterator[tuple[str, Floats]]:
        spans = spans_where(self._at, warns)
        last_warning = self._at[np.searchsorted(self._at, spans[:, 1]) - 1]
        for delay_s in (share * self._horizon_s for share in OFF_DELAYS):
            ends = np.append(self._at, np.inf)[np.searchsorted(self._at, last_warning + delay_s)]
            held = merge(np.column_stack([spans[:, 0], np.maximum(ends, spans[:, 1])]))
            yield setting + f", off-delay {format_duration(delay_s)}" * bool(delay_s), held
