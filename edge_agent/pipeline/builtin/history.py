"""Each signal's recent samples on an even grid, with their gaps bridged and their precision measured."""

import numpy as np
from numpy.typing import NDArray

from edge_agent.pipeline.prediction import Floats

LONGEST_GAP = 0.5  # horizons; after a longer one the past says little of the present
FEWEST_GAP_STEPS = 2
STAIR_ERROR = 0.4  # of the sensor's resolution
NOISE_RATE = 0.03
_ROUGHNESS = np.array([1, -3, 3, -1]) / 3.57  # blind to slope and curvature; its mean size is the noise's deviation


class History:
    """Vectorised over signals. Time is counted in steps."""

    def __init__(self, signals: int, horizon: float, depth: int) -> None:
        self.longest_gap = max(LONGEST_GAP * horizon, FEWEST_GAP_STEPS)
        self.values = np.zeros((signals, depth))  # newest first
        self.missing = np.full(signals, np.inf)  # steps since the last sample
        self.precision = np.zeros((signals, 2))
        self._noise, self.resolution = self.precision.T
        self._raw = self._change = np.full(signals, np.nan)

    def push(self, value: Floats, raw: Floats, steps: int) -> NDArray[np.intp]:
        """Add each step's mean (NaN for none) and last raw value. Returns the signals that start afresh."""
        values, known = self.values, np.isfinite(value)
        last = values[:, 0].copy()
        values[:, steps:] = values[:, :-steps]
        values[:, :steps] = np.where(known, value, last)[:, None]
        self.missing += steps
        back = (known & (self.missing > 1)).nonzero()[0]
        gaps = self.missing[back] - 1
        for signal, gap in zip(back.tolist(), gaps.tolist(), strict=True):
            if gap > self.longest_gap:
                values[signal] = value[signal]
            else:
                values[signal, : int(gap) + 2] = np.linspace(value[signal], last[signal], int(gap) + 2)
        self.missing[known] = 0

        rough = np.abs(values[:, :4] @ _ROUGHNESS)
        capped = np.minimum(rough, 3 * self._noise + 0.3 * rough)  # so that a real jump is not taken for noise
        self._noise += NOISE_RATE * known * (capped + 1e-12 - self._noise)
        # Each change is a whole number of the sensor's steps, and so is the difference of two changes.
        change = np.abs(raw - self._raw)
        other = np.abs(change - self._change)
        least = np.where(other > 1e-3 * change, np.minimum(change, other), change)
        finest = np.where(self.resolution > 0, np.minimum(least, 1.05 * self.resolution), least)
        np.copyto(self.resolution, finest, where=change > 0)
        self._raw, self._change = raw, change
        return back[gaps > self.longest_gap]

    @property
    def error(self) -> Floats:
        """The standard deviation of one sample."""
        return np.hypot(self._noise, STAIR_ERROR * self.resolution) + 1e-9
