"""What a healthy machine's load explains, learned once and then left alone."""

import numpy as np

from edge_agent.core.arrays import Floats, Mask
from edge_agent.pipeline.predictors.builtin.drivers import HeatInputs, ridged

LEARNING = 48  # horizons of work
RIDGE = 0.01
ALIKE = 10  # neighbouring samples that err alike, and so count as one
ERRORS = 5  # the excess that warns, in standard errors
LEAST_ERROR = 0.02  # of the headroom: the distance from the healthy mean to the limit
CONFIRM, QUIET = 0.2, 6  # horizons of excess before it warns, and of work without it before it clears


class Baseline:
    """Vectorised over signals. Call `review` at each point."""

    def __init__(self, heat: HeatInputs, sensitivity: Floats, seasons: Floats, points: float) -> None:
        """`seasons` is how far the weather may move each signal unseen. `points` make a horizon."""
        signals, terms = heat.terms.shape
        self._heat, self._points = heat, points
        self._strictness = 2 ** (1 - 2 * sensitivity)
        self._seasons = seasons
        self.means = np.zeros((signals, terms + 1))  # of the terms and the signal
        self.moments = np.zeros((signals, terms + 1, terms + 1))  # about the means
        self.state = np.zeros((signals, 4))
        self._count, self.progress, self.hot, self._against = self.state.T  # `_against`: points that dispute `hot`
        self.work = np.zeros((signals, heat.drivers))  # each driver's mean over what was taken for work
        self.excess = np.full(signals, np.nan)
        self.solve()

    def arrays(self) -> dict[str, Floats]:
        named = {"count": self._count, "progress": self.progress, "hot": self.hot, "against": self._against}
        return named | {"means": self.means, "moments": self.moments, "work": self.work, "range": self._heat.range}

    def reset(self, signal: int | Mask) -> None:
        self.means[signal] = self.moments[signal] = self.state[signal] = self.work[signal] = 0
        self.excess[signal] = np.nan

    def review(self, value: Floats, high: Floats) -> None:
        """`value` is NaN where the signal cannot be trusted."""
        self.reset(self._took_rest_for_work(value))
        usable = np.isfinite(value) & self._heat.settled
        sample = np.where(usable[:, None], np.column_stack([self._heat.terms, value]) - self.means, 0)
        fixed = self.progress >= 1
        self._judge(sample, usable & fixed, high)
        if (learning := usable & ~fixed & (value < high)).any():
            self._count += learning
            worked = (learning & self._heat.working) / (LEARNING * self._points)
            np.minimum(self.progress + worked, 1, out=self.progress)
            self.work += (self._heat.loads - self.work) * (worked / np.maximum(self.progress, 1e-9))[:, None]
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
        self._error = np.sqrt(unexplained)

    def _took_rest_for_work(self, value: Floats) -> Mask:
        """Until a machine has run, nothing shows that its load was an idle one. Then load and heat both leave it."""
        is_load = ~self._heat.is_temperature
        idle = ((self.work < self._heat.rest_below) & is_load).sum(axis=1) > is_load.sum(axis=1) / 2
        spread = np.sqrt(self.moments[:, -1, -1] / np.maximum(self._count, 1))
        return idle & (self.progress > 0) & self._heat.working & (value > self.means[:, -1] + 3 * spread)

    def _judge(self, sample: Floats, judged: Mask, high: Floats) -> None:
        terms = sample[:, :-1]
        self.excess = np.where(judged, sample[:, -1] - np.vecdot(self._weights, terms), np.nan)
        solved = np.vecdot(self._inverse, terms[:, None])
        novelty = np.abs(np.vecdot(solved, terms))  # of this load, to the baseline
        headroom = np.abs(np.where(np.isfinite(high), high, 0) - self.means[:, -1])
        error = np.maximum(self._error, LEAST_ERROR * headroom)
        allowed = np.hypot(ERRORS * error * np.sqrt(1 + ALIKE * novelty), self._seasons)
        allowed *= self._strictness
        hot = self.hot > 0
        disputed = np.where(hot, self.excess < allowed / 2, self.excess > allowed)
        # A machine at rest is cool whatever ails it, so only work can show that it is well again.
        np.copyto(self._against, disputed * (self._against + (self._heat.working | ~hot)), where=judged)
        turned = self._against >= np.where(hot, QUIET * self._points, max(CONFIRM * self._points, 2))
        self.hot[turned], self._against[turned] = ~hot[turned], 0


def release_baseline(saved: list[bytes], drivers: int) -> dict[str, bytes]:
    """The arrays of a baseline that version 0.1.0 saved. It kept no range of the drivers, so that is worked out."""
    means, moments, state = (np.frombuffer(each, np.float32) for each in saved)
    variances = moments[:: len(means) + 1][:drivers] / max(float(state[0]), 1)
    work, spread = np.abs(means[:drivers]), np.sqrt(variances)
    least = np.maximum(work - 2 * spread, 0)
    held = np.array([least, work + 2 * spread]) if state[0] else np.full((2, drivers), np.nan)
    arrays: dict[str, object] = dict(zip(("count", "progress", "hot", "against"), state, strict=True))
    arrays |= {"means": means, "moments": moments, "work": work, "range": held}
    return {name: np.asarray(array, np.float32).tobytes() for name, array in arrays.items()}
