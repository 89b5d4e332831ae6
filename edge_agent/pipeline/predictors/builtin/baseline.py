"""What a healthy machine's load explains, learned once and then left alone."""

import numpy as np
from numpy.typing import NDArray

from edge_agent.pipeline.predictors.builtin.load import Heat, ridged
from edge_agent.pipeline.predictors.prediction import Floats

LEARNING = 48  # horizons of work
RIDGE = 0.01
ALIKE = 10  # neighbouring samples that err alike, and so count as one
ERRORS = 5  # the excess that warns, in standard errors
LEAST_ERROR = 0.02  # of the headroom: the distance from the healthy mean to the limit
CONFIRM, QUIET = 0.2, 6  # horizons of excess before it warns, and of work without it before it clears


class Baseline:
    """Vectorised over signals. Call `review` at each point."""

    def __init__(self, heat: Heat, high: Floats, sensitivity: Floats, seasons: Floats, points: float) -> None:
        """`seasons` is how far the weather may move each signal unseen. `points` make a horizon."""
        signals, terms = heat.terms.shape
        self._heat, self._high, self._points = heat, high, points
        self._strictness = 2 ** (1 - 2 * sensitivity)
        self._seasons = seasons
        self.means = np.zeros((signals, terms + 1))  # of the terms and the signal
        self.moments = np.zeros((signals, terms + 1, terms + 1))  # about the means
        self.state = np.zeros((signals, 4))
        self._count, self.progress, self.hot, self._against = self.state.T  # `_against`: points that dispute `hot`
        self.excess = np.full(signals, np.nan)
        self.solve()

    def reset(self, signal: int) -> None:
        self.means[signal] = self.moments[signal] = self.state[signal] = 0
        self.excess[signal] = np.nan

    def review(self, value: Floats) -> None:
        """`value` is NaN where the signal cannot be trusted."""
        usable = np.isfinite(value) & self._heat.settled
        sample = np.where(usable[:, None], np.column_stack([self._heat.terms, value]) - self.means, 0)
        fixed = self.progress >= 1
        self._judge(sample, usable & fixed)
        if (learning := usable & ~fixed & (value < self._high)).any():
            self._count += learning
            worked = (learning & self._heat.working) / (LEARNING * self._points)
            np.minimum(self.progress + worked, 1, out=self.progress)
            share = learning / np.maximum(self._count, 1)
            self.means += share[:, None] * sample
            self.moments += (learning - share)[:, None, None] * sample[:, :, None] * sample[:, None]
            if (learning & (self.progress >= 1)).any():
                self.solve()

    def solve(self) -> None:
        count = np.maximum(self._count, 1)
        moments, with_signal = self.moments[:, :-1, :-1], self.moments[:, :-1, -1]
        sizes = np.diagonal(moments, axis1=1, axis2=2) / count[:, None] + np.square(self.means[:, :-1])
        self._inverse = np.linalg.inv(ridged(moments, sizes, RIDGE))
        self._weights = np.vecdot(self._inverse, with_signal[:, None])
        unexplained = np.abs(self.moments[:, -1, -1] - np.vecdot(self._weights, with_signal)) / count
        headroom = np.abs(np.nan_to_num(self._high, posinf=0) - self.means[:, -1])
        self._error = np.maximum(np.sqrt(unexplained), LEAST_ERROR * headroom)

    def _judge(self, sample: Floats, judged: NDArray[np.bool_]) -> None:
        terms = sample[:, :-1]
        self.excess = np.where(judged, sample[:, -1] - np.vecdot(self._weights, terms), np.nan)
        novelty = np.abs(np.vecdot(np.vecdot(self._inverse, terms[:, None]), terms))  # of this load, to the baseline
        allowed = np.hypot(ERRORS * self._error * np.sqrt(1 + ALIKE * novelty), self._seasons)
        allowed *= self._strictness
        hot = self.hot > 0
        disputed = np.where(hot, self.excess < allowed / 2, self.excess > allowed)
        # A machine at rest is cool whatever ails it, so only work can show that it is well again.
        np.copyto(self._against, disputed * (self._against + (self._heat.working | ~hot)), where=judged)
        turned = self._against >= np.where(hot, QUIET * self._points, max(CONFIRM * self._points, 2))
        self.hot[turned], self._against[turned] = ~hot[turned], 0
