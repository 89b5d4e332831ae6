"""Samples in, paths and risks out, for signals that share a timing and a number of drivers."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from edge_agent.core.arrays import Floats, Mask
from edge_agent.pipeline.predictors.builtin.baseline import Baseline
from edge_agent.pipeline.predictors.builtin.features.features import Features
from edge_agent.pipeline.predictors.builtin.features.trends import STEPS
from edge_agent.pipeline.predictors.builtin.network import AHEAD, WITHIN, Network
from edge_agent.pipeline.predictors.builtin.sampling import LONGEST_GAP, Timing
from edge_agent.pipeline.predictors.scorecard import Scorecard

POINT = int(AHEAD[0])  # steps between the points of a path
BAND_RATE = 0.05
JUMP = 15  # scales


class SignalView(NamedTuple):
    """One view of a signal. Its risk is the highest of any of its rows."""

    signal: int
    sign: float  # -1 turns it over, so that the network only ever meets high limits
    blind: bool  # to its drivers, so that naming them can never delay a warning
    is_temperature: list[bool]  # of each driver
    sensitivity: float
    seasons: float  # how far the weather may move it without a driver telling


class BuiltinModel:
    def __init__(self, timing: Timing, rows: list[SignalView]) -> None:
        """The first rows are the signals themselves, in order."""
        self.signals, self.signs, self._blind, is_temperature, sensitivity, seasons = map(
            np.array, zip(*rows, strict=True)
        )
        self._turned = self.signs < 0
        # Where each row finds its latest, mean and peak. The peak of one that is turned over is the signal's lowest.
        kinds = np.where(self._turned, [[0], [1], [3]], [[0], [1], [2]])
        self._sources = kinds * (self.signals.max() + 1) + self.signals
        lag_unit = timing.lag_unit_s / timing.step_s
        facts = np.column_stack([self.signs, np.full(len(rows), timing.step_s / timing.poll_s)])
        self.features = Features(is_temperature.astype(bool), facts, lag_unit)
        self.baseline = self.features.heat and Baseline(self.features.heat, sensitivity, seasons, lag_unit / POINT)
        self.scores = Scorecard(len(rows), (AHEAD // POINT).tolist(), rate=BAND_RATE)
        self.missing = np.full(len(rows), np.inf)  # steps since each row's last sample
        self.samples = np.zeros((3, len(rows)))  # the latest, mean and peak of the last step
        self._jumped_at = np.full(len(rows), -np.inf)  # the step of each row's last jump
        self._none = np.zeros(len(rows), bool)
        self._network: Network | None = None
        self._steps, self._on_point = 0, False
        reach = timing.horizon_s / timing.step_s
        self._to_horizon = _interpolation(AHEAD * reach / STEPS, AHEAD)
        self._risk_at_horizon = _interpolation(np.array([reach]), WITHIN)[:, 0]

    def advance(self, signals: Floats, drivers: Floats, steps: int, ceilings: Floats) -> None:
        """`signals` and `drivers` are as `Sampler.take` gives them."""
        features, samples = self.features, signals.take(self._sources) * self.signs
        if features.heat:
            drivers = drivers.reshape(signals.shape[1], -1)[self.signals]
            drivers[self._blind] = np.nan
        if steps > LONGEST_GAP:
            self.missing[:] = np.inf
            self.scores.advance(np.full(len(self.signs), np.nan), len(AHEAD))
            steps = 1
        reading, leap = samples[0].copy(), signals[4].take(self.signals)
        lost, restart, returned = np.isnan(reading), self._none, list[tuple[int, int]]()
        if np.count_nonzero(lost) or np.count_nonzero(self.missing):
            restart, returned = self._count_missing(lost, steps)
            samples[:, lost], leap[restart] = self.samples[1, lost], 0
        self._absorb_jumps(samples, leap, self._steps + steps)
        features.measure(reading)
        for row, missed in returned:
            self.samples[:, row] = features.trends.bridge(row, missed, samples[1, row], steps)
        for step in range(steps - 1, -1, -1):
            between = samples + (self.samples - samples) * ~restart * (step / steps) if step else samples
            latest, mean, peak = between[0], between[1], between[2]
            features.step(latest, mean, peak, drivers, restart)
            self._steps += 1
            self._on_point = self._steps % POINT == 0
            if self._on_point:
                self.scores.advance(np.where(lost, np.nan, latest))
                if self.baseline:
                    self.baseline.review(np.where(lost | self._turned, np.nan, mean), ceilings)
        self.samples[:] = samples

    def _count_missing(self, lost: Mask, steps: int) -> tuple[Mask, list[tuple[int, int]]]:
        """The rows that must start afresh; and those back from a short gap, each with the steps that it missed."""
        missed = self.missing.copy()
        self.missing[:] = np.minimum(missed + steps, 1e9) * lost
        restart = np.maximum(missed, self.missing) > LONGEST_GAP
        return restart, [(row, int(missed[row])) for row in np.flatnonzero(~(lost | restart) & (missed > 0)).tolist()]

    def _absorb_jumps(self, samples: Floats, leap: Floats, step: int) -> None:
        """One leap between level polls is no trend, so the past is moved with it. A second, soon after, is one."""
        for row in (leap > JUMP * self.features.scale).nonzero()[0].tolist():
            moved = samples[0, row] - self.samples[0, row]
            if abs(abs(moved) - leap[row]) < leap[row] / 4:
                if step - self._jumped_at[row] > STEPS:
                    self.features.shift(row, moved)
                    samples[:, row] = self.samples[:, row] = samples[0, row]
                self._jumped_at[row] = step

    def predict(self, ceilings: Floats) -> tuple[Floats, Floats, Floats]:
        """Each row's path (value, low and high), its risk, and the steps left if the limit is reached."""
        features = self.features
        network = self._network = self._network or Network(len(ceilings))
        network.signal[:] = features.describe()
        network.limit[:] = features.describe_limit(ceilings)
        network.run()
        now = np.where(self.missing, np.nan, features.latest)
        changes = np.multiply(network.change.swapaxes(0, 1), features.scale[:, None], order="C")
        change, band = changes[0], changes[1:]
        band -= change
        if self._on_point:
            self._on_point = False
            self.scores.record(now, now[:, None] + change, np.abs(band))
        band *= self.scores.edges
        band += change
        lines = now[:, None] + changes @ self._to_horizon
        return lines.swapaxes(0, 1), network.risk.dot(self._risk_at_horizon), network.steps_left[:, 0]

    @cached_property
    def arrays(self) -> dict[str, dict[str, Floats]]:
        """All that outlives a restart, by part and name. Each is a live view, with a row for each row."""
        present, learned = self.features.arrays()
        return {
            "present": present | {"missing": self.missing, "samples": self.samples.T},
            "learned": learned | {"scores": self.scores.by_series},
            "baseline": self.baseline.arrays() if self.baseline else {},
        }

    def solve(self) -> None:
        """Call it after changing any of the arrays."""
        self.features.solve()
        if self.baseline:
            self.baseline.solve()


def _interpolation(wanted: Floats, known: NDArray[np.integer]) -> Floats:
    """The matrix that reads a line, which starts at zero, at other points."""
    return np.array([np.interp(wanted, [0, *known], [0, *unit]) for unit in np.eye(len(known))])
