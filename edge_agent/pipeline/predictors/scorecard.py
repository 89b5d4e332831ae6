"""Scores predictions when their truth arrives, and keeps their 90% band honest. Vectorised over series.

NaN means "none" throughout: a series with no prediction or no truth at a step is left as it was.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from edge_agent.core.arrays import Floats
from edge_agent.core.health import ModelHealth

TAIL = 0.05  # the share of truths that should fall beyond each edge of the band
NARROWEST, WIDEST = 0.1, 30.0  # so that neither an idle weekend nor a wild hour is remembered for long


class RunningScores:
    """Running errors, and an adaptive conformal band: a miss widens that edge, a hit narrows it a little.

    The arrays have one row a series and one column a horizon.
    """

    def __init__(self, series: int, rate: Floats, memory: float) -> None:
        self._rate, self._memory = rate, memory
        self._state = np.zeros((7, series, len(rate)))
        self.edges = self._state[:2]  # how many spreads the band reaches below and above the value
        self.edges[:] = 1
        self.by_series = self._state.swapaxes(0, 1)
        self._count = self._state[2]
        self._means = self._state[3:]  # of the error's size, that of "no change", hits, and the signed error

    def score(self, truth: Floats, value: Floats, low: Floats, high: Floats, held: Floats) -> None:
        """The arrays may have a further, first axis, to score several steps at once."""
        signed, below, above = truth - value, truth < low, truth > high
        size, no_change = np.abs(signed), np.abs(truth - held)
        known = np.isfinite(size + no_change)
        figures = np.where(known, (size, no_change, ~(below | above), signed, below, above, known), 0)
        sums = figures.reshape(len(figures), -1, *self._count.shape).sum(axis=1)
        misses, count = sums[4:6], sums[6]
        self.edges *= np.exp(self._rate * (misses - TAIL * count))
        np.minimum(np.maximum(self.edges, NARROWEST), WIDEST, out=self.edges)
        self._count += count
        self._means += (sums[:4] - count * self._means) / np.minimum(np.maximum(self._count, 1), self._memory)

    def errors(self) -> tuple[Floats, Floats, Floats]:
        """For each series: how many truths its last horizon has met, its mean error, and that of "no change"."""
        error, no_change = self._means[:2].sum(axis=2) / self._means.shape[2]
        return self._count[:, -1], error, no_change

    def health(self, series: int, model: str, signal: str, benched: bool = False) -> ModelHealth:
        """Drift is the mean signed error over the mean error: 0 when unbiased, 1 when always too low."""
        counts = self._count[series]
        if not counts.any():
            return ModelHealth(model=model, signal=signal, benched=benched)
        error, no_change, coverage, signed = self._means[:, series, counts > 0].mean(axis=1).tolist()
        return ModelHealth(
            model=model,
            signal=signal,
            scored=int(counts.max()),
            error=float(f"{error:.4g}"),
            no_change_error=float(f"{no_change:.4g}"),
            coverage=round(coverage, 3),
            drift=round(signed / error, 3) if error else 0.0,
            benched=benched,
        )

    def snapshot(self, series: int) -> bytes:
        return self._state[:, series].astype(np.float32).tobytes()

    def restore(self, series: int, saved: Any) -> None:
        state = self._state[:, series]
        if len(saved) == 4 * state.size:
            state[:] = np.frombuffer(saved, np.float32).reshape(state.shape)


class Scorecard(RunningScores):
    """The running scores of forecast paths. At each step call `advance`, then `record`."""

    def __init__(
        self, series: int, ahead: Sequence[int], memory: float = 500, rate: float = 0.15, batch: int = 1
    ) -> None:
        """`ahead` gives each horizon in steps, rising from 1 or more. Errors are averaged over `memory` steps.

        Scoring `batch` steps at once costs little more than scoring one.
        """
        steps = np.asarray(ahead)
        # Far horizons hear of a miss late and many times over, so they learn less from each.
        super().__init__(series, rate / np.sqrt(steps), memory)
        depth = int(steps[-1]) + batch
        self._paths = np.full((depth, 4, series, len(steps)), np.nan, np.float32)  # a ring, by the step that made each
        self._truths = np.empty((batch, series, 1))  # of the steps that are still to be scored
        self._ages, self._horizons = np.arange(batch)[::-1, None] + steps, np.arange(len(steps))
        self._entry = np.empty((4, series, len(steps)))
        self._value, self._low, self._high, self._now = self._entry
        self._band = self._entry[1:3]
        self._step = 0

    def advance(self, truth: Floats, steps: int = 1) -> bool:
        """Move on by `steps` to now, when each series has its `truth`. True if the scores have changed."""
        scored = False
        for _ in range(min(steps - 1, len(self._paths))):
            scored |= self._turn(np.nan)
        return self._turn(truth) or scored

    def record(self, now: Floats, value: Floats, spread: Floats) -> Floats:
        """Note each series' path. Gives the paths and both edges of their band, which the next call overwrites.

        `spread` is a first guess at the band's half width, which the scores then correct.
        """
        np.multiply(self.edges, spread, out=self._band)
        np.subtract(value, self._low, out=self._low)
        self._high += value
        self._value[:], self._now.T[:] = value, now
        self._paths[self._step % len(self._paths)] = self._entry
        return self._entry[:3]

    def restore(self, series: int, saved: Any) -> None:
        super().restore(series, saved)
        self._truths[:, series] = np.nan

    def _turn(self, truth: Floats | float) -> bool:
        self._truths[self._step % len(self._truths), :, 0] = truth
        self._step += 1
        if full := self._step % len(self._truths) == 0:
            due = self._paths[(self._step - self._ages) % len(self._paths), :, :, self._horizons]
            self.score(self._truths, *due.transpose(2, 0, 3, 1).astype(float, order="C"))
        self._paths[self._step % len(self._paths)].fill(np.nan)
        return full
