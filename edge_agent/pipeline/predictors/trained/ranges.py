"""Holds a stream's samples against the ranges that the model was trained on."""

from collections.abc import Sequence

import numpy as np

from edge_agent.core.arrays import Floats, Singles
from edge_agent.core.manifest import Column, Manifest
from edge_agent.pipeline.predictors.trained.sampler import Sample

FAR_OUT = 0.5  # an input this many training ranges beyond its range is flagged
ROUNDING = 1e-4  # of a column's size: a smaller difference never counts
GARBAGE = 1000  # times a column's size, or 1 if that is more: such a number would spoil the scores for days
UNFAMILIAR = 0.1  # of a range: an estimate from inputs this far outside is uncertain
FADES = 0.9  # an excursion goes on moving the answer, less by this factor at each step


def span_of(column: Column) -> float:
    return max(column.high - column.low, ROUNDING * max(abs(column.low), abs(column.high))) or 1


class TrainingRanges:
    def __init__(self, columns: Sequence[Column], signals: Sequence[str]) -> None:
        self._signals = signals
        self._familiar: list[tuple[float, float]] = []
        self._largest: list[float] = []
        for column in columns:
            size = max(abs(column.low), abs(column.high))
            margin = max(FAR_OUT * (column.high - column.low), ROUNDING * size)
            self._familiar.append((column.low - margin, column.high + margin))
            self._largest.append(GARBAGE * max(size, 1))
        self._wary = True  # the window may hold something far out, as a restored one can

    def admit(self, sample: Sample) -> Sample:
        """The sample, or why no model should see it."""
        if isinstance(sample, str):
            return sample
        for signal, value, (low, high), largest in zip(
            self._signals, sample, self._familiar, self._largest, strict=True
        ):
            if not low <= value <= high:
                if abs(value) > largest:
                    return f"{signal}: {value:.4g} is over {GARBAGE} times anything in training"
                self._wary = True
        return sample

    def far_out(self, window: Singles) -> tuple[str, ...]:
        """A sample goes on moving the answer for as long as it is in the window, so it stays flagged that long."""
        if not self._wary:
            return ()
        spans = zip(self._signals, window[:-1].min(axis=1), window[:-1].max(axis=1), self._familiar, strict=True)
        flagged = tuple(signal for signal, least, most, (low, high) in spans if least < low or most > high)
        self._wary = bool(flagged)
        return flagged


class Extrapolation:
    """How far an estimator's inputs are outside those of training, in ranges: each alone, then in each direction."""

    def __init__(self, manifest: Manifest, signals: Sequence[str]) -> None:
        self._signals = signals
        spans = np.array([span_of(column) for column in manifest.inputs])
        self._weights = np.vstack((np.diag(1 / spans), *(each.weights for each in manifest.directions)))
        alone = np.array([(column.low, column.high) for column in manifest.inputs]) / spans[:, None]
        self._low, self._high = np.vstack((alone, *((each.low, each.high) for each in manifest.directions))).T
        self.size = len(self._weights)
        self.excess: Floats | None = None  # None while they are inside
        self.caution: str | None = None

    def update(self, sample: Singles) -> None:
        place = self._weights @ sample
        excess = place - np.minimum(np.maximum(place, self._low), self._high)
        if self.excess is not None:
            excess = np.where(np.abs(excess) >= FADES * np.abs(self.excess), excess, FADES * self.excess)
        sizes = np.abs(excess)
        largest = sizes.max()
        self.excess, self.caution = excess.clip(-1, 1) if largest > UNFAMILIAR / 100 else None, None
        if largest > UNFAMILIAR:
            outside = [signal for signal, size in zip(self._signals, sizes, strict=False) if size > UNFAMILIAR]
            self.caution = f"{', '.join(outside) or 'this mix of inputs'}: outside what the model was trained on"
