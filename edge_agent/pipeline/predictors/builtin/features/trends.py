"""A signal's recent shape, its extremes and how much it usually moves."""

import itertools

import numpy as np

from edge_agent.pipeline.predictors.prediction import Floats, Mask

STEPS = 24  # in a horizon
LESSON = 8  # steps between the moments that are learned from
DEPTH = 3 * STEPS
LAGS = (1, 2, 3, 5, 7, 10, 14, 19, 25, 33, 44, 57, DEPTH)  # the edges of the stretches that the present is held against
FITS = (6, 12, 24, 48)  # steps that a parabola is fitted to
BLOCKS = np.array([1, 2, 4, 8, 16])  # steps: three such stretches give a first-order curve
SMOOTHING = np.array([1, 4, 16, 64])  # time constants, in horizons; the last two outlast a gap
FADING = np.array([2, 8, 32, 256])  # of the highest and lowest values
AVERAGING = np.array([[1], [4], [48]])  # of the sizes of change


def _filters() -> Floats:
    """Columns that turn the last steps into the rise since each stretch, and each parabola's rise and bend."""
    steps = np.arange(DEPTH)
    columns = [(steps == 0) - ((steps >= a) & (steps < b)) / (b - a) for a, b in itertools.pairwise(LAGS)]
    for span in FITS:
        bend, slope, level = np.pad(np.linalg.pinv(np.vander(-steps[:span] / span, 3)), ((0, 0), (0, DEPTH - span)))
        columns += [level - (steps == 0), slope * np.sqrt(STEPS / span), 2 * bend]
    return np.column_stack(columns)


def _paces() -> Floats:
    """Columns that turn `Trends.shape` into rises a horizon: each parabola's slope now, and over its whole span."""
    paces = np.zeros((len(FITS), 3, len(FITS), 2))
    for index, span in enumerate(FITS):
        paces[index, 1:, index] = [[np.sqrt(STEPS / span)] * 2, [0, -STEPS / span / 2]]
    return np.pad(paces.reshape(3 * len(FITS), -1), ((len(SMOOTHING) + len(LAGS) - 1, 0), (0, 0)))


def _differences() -> Floats:
    """Columns that give the rise from the second block to the newest, and then from the third to the second."""
    block = np.arange(DEPTH)[:, None] // BLOCKS
    return np.hstack([(1.0 * (block == newer) - (block == newer + 1)) / BLOCKS for newer in (0, 1)])


FILTERS, PACES, DIFFERENCES = _filters(), _paces(), _differences()
# The same of `Trends.crests`, over half a horizon to two.
CLIMBS = np.array([[8, -8, 0, 0, 0, 0], [4, 0, -4, 0, 0, 0], [2, 2, -2, -2, 0, 0], [1, 1, 0, 0, -1, -1]]).T / 4


class Trends:
    def __init__(self, rows: int) -> None:
        self.recent = np.zeros((rows, 2, DEPTH))  # each step's mean and peak, newest first
        self.means, self.peaks = self.recent[:, 0], self.recent[:, 1]
        self.smoothed = np.zeros((rows, len(SMOOTHING)))
        self.extremes = np.full((rows, 2, len(FADING)), -1e30)  # the highest, and minus the lowest
        self.sizes = np.zeros((rows, len(AVERAGING), 4))
        self.age = np.zeros(rows)  # steps since the last gap
        self.lessons = np.zeros(rows)

    def push(self, mean: Floats, peak: Floats, restart: Mask) -> None:
        self.recent[:, :, 1:] = self.recent[:, :, :-1]
        self.means[:, 0], self.peaks[:, 0] = mean, peak
        self.age += 1
        edges = np.array((peak, -mean)).T[:, :, None]
        if restart.any():
            self.recent[restart] = self.recent[restart, :, :1]
            self.smoothed[restart, :2], self.age[restart] = mean[restart, None], 0
            new = restart & (self.lessons == 0)
            self.smoothed[new], self.extremes[new] = mean[new, None], edges[new]
        running = ~restart[:, None]
        self.smoothed += (mean[:, None] - self.smoothed) * (running / (SMOOTHING * STEPS))
        self.extremes += (edges - self.extremes) * (running[:, None] / (FADING * STEPS))
        np.maximum(self.extremes, edges, out=self.extremes)

    def bridge(self, row: int, missed: int, value: float, steps: int) -> float:
        """Draw a line through a row's last `missed` steps, which were held, to a value `steps` ahead. Gives its end."""
        held = self.means[row, 0]
        line = held + (value - held) * np.arange(missed, 0, -1) / (missed + steps)
        self.recent[row, :, :missed] = line
        return float(line[0])

    def learn(self) -> None:
        """Note the sizes of change: over a horizon, the roughness at two scales, and the swing within a step."""
        means, known = self.means, self.age >= LESSON
        sizes = np.abs(
            (
                means[:, :LESSON] - means[:, STEPS : STEPS + LESSON],
                means[:, :LESSON] - 2 * means[:, 1 : LESSON + 1] + means[:, 2 : LESSON + 2],
                means[:, :LESSON] - 2 * means[:, 4 : LESSON + 4] + means[:, 8 : LESSON + 8],
                self.peaks[:, :LESSON] - means[:, :LESSON],
            )
        ).mean(axis=2)
        self.lessons += known
        rate = known[:, None, None] / np.minimum(np.maximum(self.lessons, 1)[:, None, None], AVERAGING * STEPS / LESSON)
        self.sizes += rate * (sizes.T[:, None] - self.sizes)

    @property
    def usual_change(self) -> Floats:
        return self.sizes[:, -1, 0]

    def shape(self) -> Floats:
        """The rise since each stretch and above each smoothed level, then the parabolas."""
        now = self.means[:, :1]
        return np.concatenate([now - self.smoothed, (self.means - now) @ FILTERS], axis=1)

    def settling(self) -> tuple[Floats, Floats]:
        """For each size of block: the rise in a horizon if it goes on slowing as it has, and how little it slows."""
        rises = (self.means - self.means[:, :1]) @ DIFFERENCES
        newer, older = rises[:, : len(BLOCKS)], rises[:, len(BLOCKS) :]
        ratio = np.divide(newer, older, out=np.full_like(newer, 2), where=newer * older > 0).clip(0.01, 2) * (
            newer != 0
        )
        kept = np.minimum(ratio, 0.999)
        return newer * kept ** (1.5 - 0.5 / BLOCKS) * (1 - kept ** (STEPS / BLOCKS)) / (1 - kept), ratio

    def crests(self) -> Floats:
        """The peak of each of the last half horizons, newest first."""
        return self.peaks.reshape(len(self.peaks), -1, STEPS // 2).max(axis=2)
