"""How much of each proposed correction has come true."""

from collections.abc import Sequence

import numpy as np

from edge_agent.pipeline.predictors.prediction import Floats

MEMORY = 30  # horizons
SMOOTHING = 0.1
CAUTION = 0.1  # the weight of the first belief, as a share of the errors that a correction could have removed


class Gains:
    """One gain from 0 to 1 for each signal, correction and time ahead. Call `score`, then `record`, at each point."""

    def __init__(self, signals: int, points: int, beliefs: Sequence[float]) -> None:
        self._beliefs = np.array(beliefs)[:, None]
        self.sums = np.zeros((signals, 2, len(beliefs), points))
        self.gain = np.zeros((signals, len(beliefs), points)) + self._beliefs
        self._pages = np.full((points, 2, signals, len(beliefs), points), np.nan)  # by the point at which each is due
        self._points, self._page = np.arange(points), 0
        self._rate = 1 / (MEMORY * points)

    def score(self, truth: Floats, points: int) -> None:
        """Move on by `points`, and hold what was proposed for now against each signal's `truth` (NaN for none)."""
        for _ in range(min(points - 1, len(self._pages))):
            self._turn().fill(np.nan)
        base, correction = page = self._turn()
        error = truth[:, None, None] - base
        caution = CAUTION * np.square(error) + 1e-20
        latest = np.stack([correction * error + self._beliefs * caution, np.square(correction) + caution], axis=1)
        # Weighted so that the gain makes the absolute error least, not its square: one wild hour must not rule.
        latest /= (np.abs(error - self.gain * correction) + SMOOTHING * np.sqrt(latest[:, 1]))[:, None]
        np.add(self.sums, self._rate * (latest - self.sums), out=self.sums, where=np.isfinite(latest))
        np.divide(self.sums[:, 0], self.sums[:, 1], out=self.gain, where=self.sums[:, 1] > 0)
        self.gain.clip(0, 1, out=self.gain)
        page.fill(np.nan)

    def record(self, bases: Sequence[Floats], corrections: Sequence[Floats]) -> None:
        due = (self._page + 1 + self._points) % len(self._pages)
        self._pages[due, ..., self._points] = np.array([bases, corrections]).transpose(3, 0, 2, 1)

    def _turn(self) -> Floats:
        self._page = (self._page + 1) % len(self._pages)
        return self._pages[self._page]
