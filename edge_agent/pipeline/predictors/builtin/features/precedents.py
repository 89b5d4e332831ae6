"""What followed the moments of the signal's past that were most like this one: a nearest-neighbour forecast."""

import numpy as np

from edge_agent.pipeline.predictors.prediction import Floats, Mask

KEPT = 384  # lessons
# Three meanings of "alike", as weights on the level, three rises from brief to long, and the drivers' push.
LIKENESS = np.array([[1, 0.5, 0.1, 0, 0], [0.3, 4, 1, 0.3, 1], [0, 6, 2, 0.5, 1]], np.float32)
NEAR = 0.05  # nearer than this squared distance, one precedent is as good as another
PLACES = np.arange(KEPT)


class Precedents:
    def __init__(self, rows: int) -> None:
        self.keys = np.zeros((rows, LIKENESS.shape[1], KEPT), np.float32)
        self.outcomes = np.zeros((rows, 3, KEPT), np.float32)  # the change, its size, and the rise to the peak
        self.count = np.zeros(rows)
        self._filled = np.zeros((rows, 1, KEPT), np.float32)
        self._squares = np.empty_like(self.keys)
        self._weights = np.zeros((rows, len(LIKENESS), KEPT), np.float32)

    def learn(self, key: Floats, change: Floats, rise: Floats, known: Mask) -> None:
        rows, places = known.nonzero()[0], self.count[known].astype(int) % KEPT
        self.keys[rows, :, places] = key[known]
        self.outcomes[rows, :, places] = np.array((change, np.abs(change), rise)).T[known]
        self.count += known

    def recall(self, key: Floats, scale: Floats) -> tuple[Floats, Floats]:
        """The mean outcomes under each likeness, and how much like the present the precedents are."""
        squares, weights = self._squares, self._weights
        np.less(PLACES, self.count[:, None], out=self._filled[:, 0])
        np.subtract(self.keys, key.astype(np.float32)[:, :, None], out=squares)
        squares *= (1 / scale).astype(np.float32)[:, None, None]
        np.clip(squares, -1e6, 1e6, out=squares)
        np.square(squares, out=squares)
        np.matmul(LIKENESS, squares, out=weights)
        weights += NEAR
        np.divide(self._filled, weights, out=weights)
        np.square(weights, out=weights)
        total = weights.sum(axis=2, keepdims=True) + 0.01
        weights /= total
        return weights @ self.outcomes.swapaxes(1, 2), np.log(total[:, :, 0]) / 4

    def reached(self, limit: Floats, gap: Floats) -> Floats:
        """Of the precedents last recalled: the shares that rose by the gap, and that reached the limit; then of all."""
        rise = self.outcomes[:, 2:]
        rose, hot = (
            rise >= gap.astype(np.float32)[:, None, None],
            rise + self.keys[:, :1] >= limit.astype(np.float32)[:, None, None],
        )
        events = np.concatenate([rose, hot], axis=1) * self._filled
        among_all = events.sum(axis=2) / (np.minimum(self.count, KEPT) + 1)[:, None]
        return np.concatenate([(events @ self._weights.swapaxes(1, 2)).reshape(len(gap), -1), among_all], axis=1)
