"""Where a signal is heading, from the first-order curves that fit its recent past.

Each candidate is one time constant fitted to one stretch of history. All are averaged by how well they fit, and a
longer stretch counts for more. The fits are fixed linear filters, so nothing can wind up however long it runs.
"""

from typing import NamedTuple

import numpy as np

from edge_agent.pipeline.predictors.prediction import Floats

MEMORY = 4  # horizons
BLOCK_GROWTH = 1.3  # older samples are averaged in ever larger blocks
FEWEST_BLOCKS = 3
STRAIGHT = 1e4
# In horizons. A negative one fits a runaway, which is then continued as a straight line.
TIME_CONSTANTS = np.append(np.geomspace(0.07, 3, 14), [6, STRAIGHT, -4, -1.3])
BLOCK_REWARD = 1.0  # the log evidence for each block that a curve explains
MISFIT = 0.03  # no plant is exactly first order: the error allowed, as a share of the stretch's own spread
HABIT_RATE = 0.15  # a horizon: how fast the signal's usual time constants are learned
HABIT_FLOOR = 0.2  # the share of belief kept for any other


class Fit(NamedTuple):
    level: Floats  # the signal now, without its noise
    age: Floats  # how long it has kept to its present curve
    rise: Floats  # from `level`, at each time ahead
    doubt: Floats  # the standard deviation of `rise` over the candidates


class Curves:
    """Vectorised over signals. Time is counted in steps."""

    def __init__(self, signals: int, horizon: float, ahead: Floats) -> None:
        self.depth = round(MEMORY * horizon)
        count = round(np.log(self.depth) / np.log(BLOCK_GROWTH)) + 1
        edges = np.unique(np.geomspace(1, self.depth, count).round().astype(int))
        ages = np.arange(self.depth)
        member = np.searchsorted(edges, ages, side="right")[:, None] == np.arange(len(edges))
        self._to_blocks = member / member.sum(axis=0)

        taus = TIME_CONSTANTS[:, None] * horizon
        lengths = np.arange(FEWEST_BLOCKS, len(edges) + 1)
        inside = np.arange(len(edges))[:, None] < lengths  # block x stretch
        past = (-taus * np.expm1(ages / taus) @ self._to_blocks).T  # block x tau; each has a slope of one now
        centres = past.T @ inside / lengths  # tau x stretch
        centred = (past[:, :, None] - centres) * inside[:, None]
        norms = np.linalg.norm(centred, axis=0)
        self._filters = (centred / norms).reshape(len(edges), -1).astype(np.float32)
        self._means, self._lengths = inside / lengths, lengths.astype(float)
        self._rewards, self._ages = BLOCK_REWARD * self._lengths, edges[lengths - 1].astype(float)

        # Sums over the candidates, as matrices: a candidate's slope now is its filter's output over its norm.
        onward = np.where(taus > 0, taus, STRAIGHT * horizon)
        future = (-onward * np.expm1(-ahead / onward))[:, None] / norms[:, :, None]
        by_output = np.dstack([future, -centres / norms]).reshape(norms.size, -1)
        self._by_output, self._by_square = by_output.astype(np.float32), np.square(by_output[:, :-1], dtype=np.float32)
        tau_of, stretch_of = np.indices(norms.shape).reshape(2, -1)
        margins = np.hstack([np.eye(len(taus))[tau_of], np.eye(len(lengths))[stretch_of]])
        self._margins = margins.astype(np.float32)
        self._spread = self._margins.T.copy()

        self._rate = HABIT_RATE / horizon
        self.habit = np.full((signals, len(taus)), 1 / len(taus))

    def fit(self, history: Floats, error: Floats) -> Fit:
        """`history` is newest first, and `error` is the standard deviation of one of its samples."""
        taus = self.habit.shape[1]
        blocks = (history - history[:, :1]) @ self._to_blocks
        scale = (np.abs(blocks).max(axis=1) + error)[:, None]
        blocks /= scale
        means = blocks @ self._means
        variances = np.square(blocks) @ self._means - np.square(means)
        precision = 0.5 / (np.square(error[:, None] / scale) + MISFIT**2 * variances + 1e-10)
        outputs = blocks.astype(np.float32) @ self._filters

        # A candidate's log weight is its prior, less its squared residuals: what its filter leaves of the variance.
        squares = np.square(outputs)
        weights = squares * (precision.astype(np.float32) @ self._spread[taus:])
        prior = np.log(self.habit + HABIT_FLOOR / taus), self._rewards - precision * variances * self._lengths
        weights += np.concatenate(prior, axis=1, dtype=np.float32) @ self._spread
        weights -= weights.max(axis=1, keepdims=True)
        np.exp(np.maximum(weights, -30, out=weights), out=weights)
        weights /= weights.sum(axis=1, keepdims=True)

        margins = weights @ self._margins
        self.habit += self._rate * (margins[:, :taus] - self.habit)
        sums = (weights * outputs) @ self._by_output
        rise, offset = sums[:, :-1], sums[:, -1] + np.vecdot(margins[:, taus:], means)
        doubt = np.sqrt(np.abs((weights * squares) @ self._by_square - np.square(rise)))
        return Fit(history[:, 0] + scale[:, 0] * offset, margins[:, taus:] @ self._ages, rise * scale, doubt * scale)
