"""Each signal's recent samples on an even grid, with their gaps bridged and their precision measured."""

import numpy as np
from numpy.typing import NDArray

from edge_agent.pipeline.predictors.prediction import Floats

LONGEST_GAP = 0.5  # horizons; after a longer one the past says little of the present
FEWEST_GAP_STEPS = 2
STAIR_ERROR = 0.4  # of the sensor's resolution
NOISE_RATE = 0.03
JUMP = 8  # times the changes on either side
_CHANGES = np.array(
    [
        [1, -1, 0, 0, 0, 0, 0],
        [0, 1, 0, -1, 0, 0, 0],  # two steps, since a mean may still catch part of a small jump
        [0, 0, 0, 1, -1, 0, 0],
        np.array([0, 0, 0, 1, -3, 3, -1]) / 3.57,  # blind to slope and curvature; its mean size is the noise
    ]
).T


class History:
    """Vectorised over signals. Time is counted in steps."""

    def __init__(self, coarsest: Floats, horizon: float, depth: int) -> None:
        """`coarsest` bounds each sensor's resolution, or a signal that has only ever jumped would seem to have none."""
        signals, self._coarsest = len(coarsest), coarsest
        self.longest_gap = max(LONGEST_GAP * horizon, FEWEST_GAP_STEPS)
        self.values = np.zeros((signals, depth))  # newest first
        self.missing = np.full(signals, np.inf)  # steps since the last sample
        self.precision = np.zeros((signals, 2))
        self._noise, self.resolution = self.precision.T
        self.error: Floats = np.zeros(signals)  # the standard deviation of one sample
        self.tolerance: Floats = np.zeros(signals)  # how far one may be from the truth
        self._horizon = horizon
        self._jump, self._since_jump, self._flight = np.zeros((3, signals))  # the last; and its size, if one of several
        self._raw = self._change = np.full(signals, np.nan)

    def push(self, value: Floats, raw: Floats, steps: int) -> list[int]:
        """Add each step's mean (NaN for none) and last raw value. Returns the signals that start afresh."""
        values, known = self.values, np.isfinite(value)
        last = values[:, 0].copy()
        # The mean of a step in which the signal jumped is a value that it never had.
        value = np.where(np.abs(raw - value) > JUMP * (np.abs(last - values[:, 1]) + self.tolerance), raw, value)
        values[:, steps:] = values[:, :-steps]
        values[:, :steps] = np.where(known, value, last)[:, None]
        self.missing += steps
        afresh = []
        for signal in (known & (self.missing > 1)).nonzero()[0].tolist():
            if (gap := self.missing[signal] - 1) > self.longest_gap:
                values[signal] = value[signal]
                afresh.append(signal)
            else:
                values[signal, : int(gap) + 2] = np.linspace(value[signal], last[signal], int(gap) + 2)
        self.missing[known] = 0
        self._since_jump += steps
        self._inspect(known)
        self._resolve(raw)
        stair = np.maximum(self.resolution, self._flight * (self._since_jump < self._horizon))
        self.error = np.hypot(self._noise, STAIR_ERROR * stair) + 1e-9
        self.tolerance = stair / 2 + 3 * self._noise
        return afresh

    def _inspect(self, known: NDArray[np.bool_]) -> None:
        after, jump, before, rough = np.abs(self.values[:, :7] @ _CHANGES).T
        usual = after + before + STAIR_ERROR * self.resolution + self._noise / 2 + 1e-9
        for signal in (jump > JUMP * usual).nonzero()[0].tolist():
            self._take_jump(signal)
        capped = np.minimum(rough, 3 * self._noise + 0.3 * rough)  # so that a change of load is not taken for noise
        self._noise += NOISE_RATE * known * (capped + 1e-12 - self._noise)

    def _resolve(self, raw: Floats) -> None:
        """Each change is a whole number of the sensor's steps, and so is the difference of two changes."""
        change = np.abs(raw - self._raw)
        other = np.abs(change - self._change)
        least = np.where(other > 1e-3 * change, np.minimum(change, other), change)
        finest = np.where(self.resolution > 0, np.minimum(least, 1.05 * self.resolution), least)
        np.copyto(self.resolution, np.minimum(finest, self._coarsest), where=change > 0)
        self._raw, self._change = raw, change

    def _take_jump(self, signal: int) -> None:
        """One jump says nothing of what comes next, so the past is moved to meet it. A flight of them is a trend."""
        values = self.values[signal]
        size = float(values[1] - values[3])
        again = size * self._jump[signal] > 0 and self._since_jump[signal] < self._horizon
        self._jump[signal], self._since_jump[signal], self._flight[signal] = size, 0, abs(size) * again
        if not again:
            values[3:] += size
            values[2] = values[1]
