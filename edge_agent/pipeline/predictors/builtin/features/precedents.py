"""What followed the moments of the signal's past that were most like this one: a nearest-neighbour forecast."""

import numpy as np

from edge_agent.core.arrays import Floats, Mask

KEPT = 384  # lessons
# Three meanings of "alike", as weights on the level, three rises from brief to long, and the drivers' push.
LIKENESS = np.array([[1, 0.5, 0.1, 0, 0], [0.3, 4, 1, 0.3, 1], [0, 6, 2, 0.5, 1]], np.float32)
MEANINGS, KEY = LIKENESS.shape
NEAR = 0.05  # nearer than this squared distance, one precedent is as good as another
LARGEST = 1e18  # of a key, so that its square is still a float32


class Precedents:
    """Here alone the rows come second to last, before the lessons kept."""

    def __init__(self, rows: int) -> None:
        self.keys = np.zeros((KEY, rows, KEPT), np.float32)
        self.count = np.zeros(rows)
        # A 1 for each lesson lies between the weights and the outcomes, so that one product also gives their totals.
        table = np.zeros((MEANINGS + 4, rows, KEPT), np.float32)
        self._weights, self._filled, self.outcomes = table[:MEANINGS], table[MEANINGS], table[MEANINGS + 1 :]
        self._weights_and_one, self._one_and_outcomes = table[: MEANINGS + 1], table[MEANINGS:]
        self._squares = np.empty_like(self.keys)
        self._totals = np.ones((MEANINGS + 1, rows), np.float32)  # of the weights under each likeness, then of all

    def learn(self, key: Floats, change: Floats, rise: Floats, known: Mask) -> None:
        """The outcomes are the change, its size, and the rise to the peak."""
        rows, places = known.nonzero()[0], self.count[known].astype(int) % KEPT
        self.keys[:, rows, places] = key[:, rows]
        self.outcomes[:, rows, places] = np.array((change, np.abs(change), rise))[:, rows]
        self._filled[rows, places] = 1
        self.count += known
        self._totals[-1] = np.minimum(self.count, KEPT) + 1

    def recount(self) -> None:
        """Call it after changing `count`."""
        self._filled[:] = np.arange(KEPT) < self.count[:, None]
        self._totals[-1] = np.minimum(self.count, KEPT) + 1

    @np.errstate(over="ignore")  # a precedent that is infinitely far has no weight
    def recall(self, key: Floats, scale: Floats) -> tuple[Floats, Floats]:
        """The mean outcomes under each likeness, and how much like the present the precedents are."""
        squares, weights, totals = self._squares, self._weights, self._totals[:MEANINGS]
        np.subtract(self.keys, key.astype(np.float32)[:, :, None], out=squares)
        np.square(squares, out=squares)
        likeness = np.multiply((scale**-2)[:, None, None], LIKENESS, dtype=np.float32)
        np.matmul(likeness, squares.swapaxes(0, 1), out=weights.swapaxes(0, 1))
        weights += NEAR
        np.divide(self._filled, weights, out=weights)
        np.square(weights, out=weights)
        sums = np.vecdot(weights[:, None], self._one_and_outcomes)
        np.add(sums[:, 0], 0.01, out=totals)
        return sums[:, 1:] / totals[:, None], np.log(totals) / 4

    def reached(self, limit: Floats, gap: Floats) -> Floats:
        """Of the precedents last recalled: the shares that rose by the gap, and that reached the limit; then of all."""
        events = self._squares[:2]
        events[0] = rise = self.outcomes[-1]
        np.add(rise, self.keys[0], out=events[1])
        events[:] = events >= np.array((gap, limit), np.float32)[:, :, None]
        shares = np.vecdot(events[:, None], self._weights_and_one) / self._totals
        return np.concatenate([shares[0, :MEANINGS], shares[1, :MEANINGS], shares[:, MEANINGS]])
