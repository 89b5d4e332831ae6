"""The two rules that an engineer would otherwise write, at every setting worth trying."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from edge_agent.backtest.replay.scoring import merge
from edge_agent.core.durations import format_duration
from edge_agent.tables.table import Floats

THRESHOLD, SLOPE = "Lowered threshold", "Slope rule"
SMOOTHING = 70  # samples a horizon, each the mean of its rows
MARGINS = np.append(0, np.geomspace(0.005, 1, 48))  # of the usual distance from the limit
WINDOWS = (0.025, 0.05, 0.1, 0.2, 0.5)  # horizons over which the slope is taken
REACHES = np.geomspace(0.01, 2, 40)  # horizons for which it is extended


class Rivals:
    """Both see the distance to the limit, smoothed, and stand through any lull shorter than a horizon."""

    def __init__(self, clock: Floats, distance: Floats, horizon_s: float) -> None:
        known = np.isfinite(distance)
        clock, distance = clock[known], distance[known]
        firsts = np.flatnonzero(np.diff(clock // (horizon_s / SMOOTHING), prepend=-1))
        counts = np.diff(firsts, append=len(clock))
        self._at, self._horizon_s = clock[firsts + counts - 1], horizon_s
        self._edges = np.append(self._at, np.inf)
        self._distance = np.add.reduceat(distance, firsts) / counts
        self._spacing_s = float(np.median(np.diff(self._at))) if len(self._at) > 1 else horizon_s

    def threshold(self, margin: float) -> Floats:
        return self._spans(self._distance <= margin)

    def threshold_sweep(self, units: str) -> Iterator[tuple[str, Floats]]:
        """Each setting, in words, with its warnings."""
        usual = abs(float(np.median(self._distance))) if len(self._distance) else 0
        for margin in dict.fromkeys(float(f"{share * usual:.2g}") for share in MARGINS):
            yield f"{margin:g} {units}".rstrip() + " inside the limit", self.threshold(margin)

    def slope_sweep(self) -> Iterator[tuple[str, Floats]]:
        for window_s in dict.fromkeys(max(share * self._horizon_s, self._spacing_s) for share in WINDOWS):
            approach = np.maximum(self._approach(window_s), 0)
            for reach_s in (REACHES * self._horizon_s).tolist():
                reach = f"{reach_s:.3g} s" if reach_s < 900 else format_duration(reach_s)
                setting = f"the last {format_duration(window_s)}, extended by {reach}"
                yield setting, self._spans(self._distance <= approach * reach_s)

    def _approach(self, window_s: float) -> Floats:
        """How fast the distance shrinks; zero across a gap."""
        before = np.maximum(np.searchsorted(self._at, self._at - window_s, side="right") - 1, 0)
        elapsed = self._at - self._at[before]
        usable = (elapsed > 0) & (elapsed <= window_s + 3 * self._spacing_s)
        return np.divide(self._distance[before] - self._distance, elapsed, out=np.zeros(len(before)), where=usable)

    def _spans(self, on: NDArray[np.bool_]) -> Floats:
        edges = np.flatnonzero(np.diff(on, prepend=False, append=False)).reshape(-1, 2)
        return merge(self._edges[edges], self._horizon_s)
