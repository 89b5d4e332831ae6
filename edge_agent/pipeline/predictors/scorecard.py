"""Scores predictions when their truth arrives, and keeps their 90% band honest. Vectorised over series.

NaN means "none" throughout: a series with no prediction or no truth at a step is left as it was.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from edge_agent.core.health import ModelHealth
from edge_agent.pipeline.predictors.prediction import Floats

TAIL = 0.05  # the share of truths that should fall beyond each edge of the band
NARROWEST, WIDEST = 0.1, 30.0  # so that neither an idle weekend nor a wild hour is remembered for long


class Tally:
    """Running errors, and an adaptive conformal band: a miss widens that edge, a hit narrows it a little.

    The arrays have one row a series and one column a horizon.
    """

    def __init__(self, series: int, rate: Floats, memory: float) -> None:
        self._grow, self._shrink = np.exp(rate * (1 - TAIL)), np.exp(-rate * TAIL)
        self._memory = memory
        self._state = np.zeros((7, series, len(rate)))
        self.edges = self._state[:2]  # how many spreads the band reaches below and above the value
        self.edges[:] = 1
        self.by_series = self._state.swapaxes(0, 1)
        self._count = self._state[2]
        self._means = self._state[3:]  # of the error's size, that of "no change", hits, and the signed error
        self._latest = np.empty_like(self._means)

    def score(self, truth: Floats, value: Floats, low: Floats, high: Floats, held: Floats) -> None:
        size, no_change, hit, signed = self._latest
        np.subtract(truth, value, out=signed)
        np.abs(signed, out=size)
        np.abs(truth - held, out=no_change)
        known = np.isfinite(size + no_change)
        missed = np.array((truth < low, truth > high))
        np.logical_not(missed[0] | missed[1], out=hit)
        np.multiply(self.edges, np.where(missed, self._grow, self._shrink), out=self.edges, where=known)
        np.minimum(np.maximum(self.edges, NARROWEST), WIDEST, out=self.edges)
        self._count += known
        self._latest -= self._means
        self._latest /= np.minimum(np.maximum(self._count, 1), self._memory)
        np.add(self._means, self._latest, out=self._means, where=known)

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


class Scorecard(Tally):
    """A tally of forecast paths. At each step call `advance`, then `record`."""

    def __init__(self, series: int, ahead: Sequence[int], memory: float = 500, rate: float = 0.15) -> None:
        """`ahead` gives each horizon in steps, rising from 1 or more. Errors are averaged over `memory` steps."""
        steps = np.asarray(ahead)
        # Far horizons hear of a miss late and many times over, so they learn less from each.
        super().__init__(series, rate / np.sqrt(steps), memory)
        depth = int(steps[-1])
        self._pages = np.full((depth, len(steps), 4, series), np.nan, np.float32)  # by the step at which each is due
        self._due = (np.arange(depth)[:, None] + steps) % depth
        self._horizons = np.arange(len(steps))
        self._entry = np.empty((4, series, len(steps)))
        self._page = 0

    def advance(self, truth: Floats, steps: int = 1) -> None:
        """Move on by `steps`, and score what was forecast for now against each series' `truth`."""
        for _ in range(min(steps - 1, len(self._pages))):
            self._turn().fill(np.nan)
        page = self._turn()
        self.score(truth[:, None], *page.transpose(1, 2, 0))
        page.fill(np.nan)

    def record(self, now: Floats, value: Floats, spread: Floats) -> tuple[Floats, Floats]:
        """Note each series' path, and return its band in buffers that the next call overwrites.

        `spread` is a first guess at the band's half width, which the scores then correct.
        """
        entry = self._entry
        np.multiply(self.edges, spread, out=entry[1:3])
        np.subtract(value, entry[1], out=entry[1])
        entry[2] += value
        entry[0], entry[3] = value, now[:, None]
        self._pages[self._due[self._page], self._horizons] = entry.transpose(2, 0, 1)
        return entry[1], entry[2]

    def _turn(self) -> Floats:
        self._page = (self._page + 1) % len(self._pages)
        return self._pages[self._page]
