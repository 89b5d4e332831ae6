"""A signal's recent shape, its extremes and how much it usually moves."""

import itertools
from collections.abc import Sequence

import numpy as np

from edge_agent.core.arrays import Floats, Mask

STEPS = 24  # in a horizon
LESSON = 8  # steps between the moments that are learned from
DEPTH = 3 * STEPS
LAGS = (1, 2, 3, 5, 7, 10, 14, 19, 25, 33, 44, 57, DEPTH)  # the edges of the stretches that the present is held against
FITS = (6, 12, 24, 48)  # steps that a parabola is fitted to
BLOCKS = np.array([[1], [2], [4], [8], [16]])  # steps: three such stretches give a first-order curve
SMOOTHING = np.array([1, 4, 16, 64])  # time constants, in horizons; the last two outlast a gap
FADING = np.array([2, 8, 32, 256])  # of the highest and lowest values
AVERAGING = np.array([1, 4, 48])[:, None, None] * STEPS / LESSON  # of the sizes of change, in lessons
RATES = 1 / (STEPS * np.array([SMOOTHING, FADING, FADING])[:, :, None])
SHAPE = len(SMOOTHING) + len(LAGS) - 1 + 3 * len(FITS)
SKIPPED, BLOCKS_AHEAD = 1.5 - 0.5 / BLOCKS, STEPS / BLOCKS  # from the newest block's middle to the next; in a horizon
# From `crests` to the rise a horizon, over half a horizon to two.
CLIMBS = np.array([[8, -8, 0, 0, 0, 0], [4, 0, -4, 0, 0, 0], [2, 2, -2, -2, 0, 0], [1, 1, 0, 0, -1, -1]]) / 4


def _filters() -> Floats:
    """Weights on the last steps, in the order in which `Trends.shape` hands out their results."""
    steps = np.arange(DEPTH)
    shape = [(steps == 0) - ((steps >= a) & (steps < b)) / (b - a) for a, b in itertools.pairwise(LAGS)]
    paces = []
    for span in FITS:
        bend, slope, level = np.pad(np.linalg.pinv(np.vander(-steps[:span] / span, 3)), ((0, 0), (0, DEPTH - span)))
        shape += [level - (steps == 0), slope * np.sqrt(STEPS / span), 2 * bend]
        paces += [slope * STEPS / span, (slope - bend) * STEPS / span]
    block = steps // BLOCKS
    rises = [(1.0 * (block == newer) - (block == newer + 1)) / BLOCKS for newer in (0, 1)]
    return np.vstack([*shape, *paces, *rises])


FILTERS = _filters()


class Trends:
    def __init__(self, rows: int) -> None:
        self.recent = np.zeros((2, DEPTH, rows))  # each step's mean and peak, newest first
        self.means, self.peaks = self.recent
        self.mean, self.peak = self.recent[:, 0]
        self._levels = np.zeros((3, len(SMOOTHING), rows))
        self.smoothed, self.highest, self.lowest = self._levels
        self.highest[:], self.lowest[:] = -1e30, 1e30
        self.sizes = np.zeros((len(AVERAGING), 4, rows))
        self.usual_change = self.sizes[-1, 0]
        self.age = np.zeros(rows)  # steps since the last gap
        self.lessons = np.zeros(rows)
        self._filtered = np.zeros((len(SMOOTHING) + len(FILTERS), rows))
        self._parts = np.split(self._filtered, np.cumsum([SHAPE, 2 * len(FITS), len(BLOCKS)]))

    def push(self, mean: Floats, peak: Floats, restart: Mask) -> None:
        self.recent[:, 1:] = self.recent[:, :-1]
        self.mean[:], self.peak[:] = mean, peak
        self.age += 1
        targets, rates = np.array((mean, peak, mean))[:, None], RATES
        if np.count_nonzero(restart):
            np.copyto(self.recent, self.recent[:, :1], where=restart)
            np.copyto(self.smoothed[:2], mean, where=restart)
            np.copyto(self._levels, targets, where=restart & (self.lessons == 0))
            self.age[restart], rates = 0, RATES * ~restart
        self._levels += (targets - self._levels) * rates
        np.maximum(self.highest, peak, out=self.highest)
        np.minimum(self.lowest, mean, out=self.lowest)

    def bridge(self, row: int, missed: int, value: float, steps: int) -> float:
        """Draw a line through a row's last `missed` steps, which were held, to a value `steps` ahead. Gives its end."""
        held = self.mean[row]
        line = held + (value - held) * np.arange(missed, 0, -1) / (missed + steps)
        self.recent[:, :missed, row] = line
        return float(line[0])

    def learn(self) -> None:
        """Note the sizes of change: over a horizon, the roughness at two scales, and the swing within a step."""
        means, last, known = self.means, self.means[:LESSON], self.age >= LESSON
        changes = (
            last - means[STEPS : STEPS + LESSON],
            last - 2 * means[1 : LESSON + 1] + means[2 : LESSON + 2],
            last - 2 * means[4 : LESSON + 4] + means[8 : LESSON + 8],
            self.peaks[:LESSON] - last,
        )
        self.lessons += known
        rate = known / np.minimum(np.maximum(self.lessons, 1), AVERAGING)
        self.sizes += rate * (np.abs(changes).sum(axis=1) / LESSON - self.sizes)

    def shape(self) -> Sequence[Floats]:
        """The shape: the rise above each smoothed level and since each stretch, then each parabola's level, slope
        and bend. Their paces, now and over their spans. For each size of block, the last rise and the one before."""
        np.subtract(self.mean, self.smoothed, out=self._filtered[: len(SMOOTHING)])
        FILTERS.dot(self.means - self.mean, out=self._filtered[len(SMOOTHING) :])
        return self._parts

    def crests(self) -> Floats:
        """The peak of each of the last half horizons, newest first."""
        return np.maximum.reduce(self.peaks.reshape(2 * DEPTH // STEPS, STEPS // 2, -1), axis=1)

    def crest(self) -> Floats:
        return np.maximum.reduce(self.peaks[: STEPS // 2])

    def swing(self, crests: Floats) -> Floats:
        """From the lowest mean to the highest peak of the last horizon."""
        highest = np.maximum(np.maximum(crests[0], crests[1]), self.peaks[STEPS])
        return highest - np.minimum.reduce(self.means[: STEPS + 1])


def settle(newer: Floats, older: Floats) -> tuple[Floats, Floats]:
    """From two rises in a row: the rise in a horizon if it goes on slowing as it has, and how little it slows."""
    ratio = np.divide(newer, older, out=2.0 * (newer != 0), where=(alike := newer * older > 0))
    ratio = np.minimum(np.maximum(ratio, 0.01 * alike), 2.0)
    kept = np.minimum(ratio, 0.999)
    return newer * kept**SKIPPED * (1.0 - kept**BLOCKS_AHEAD) / (1.0 - kept), ratio
