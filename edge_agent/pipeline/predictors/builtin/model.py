"""Samples in, paths and risks out, for signals that share a timing and a number of drivers."""

from typing import NamedTuple

import numpy as np

from edge_agent.pipeline.predictors.builtin.baseline import Baseline
from edge_agent.pipeline.predictors.builtin.features.features import Features
from edge_agent.pipeline.predictors.builtin.features.trends import STEPS
from edge_agent.pipeline.predictors.builtin.network import AHEAD, WITHIN, Network
from edge_agent.pipeline.predictors.builtin.sampling import LONGEST_GAP, Timing
from edge_agent.pipeline.predictors.prediction import Floats
from edge_agent.pipeline.predictors.scorecard import Scorecard

POINT = int(AHEAD[0])  # steps between the points of a path
BAND_RATE = 0.05
JUMP = 15  # scales


class Row(NamedTuple):
    """One view of a signal. Its risk is the highest of any of its rows."""

    signal: int
    sign: int  # -1 turns it over, so that the network only ever meets high limits
    blind: bool  # to its drivers, so that naming them can never delay a warning
    is_temperature: list[bool]  # of each driver
    sensitivity: float
    seasons: float  # how far the weather may move it without a driver telling


class BuiltinModel:
    def __init__(self, timing: Timing, rows: list[Row]) -> None:
        """The first rows are the signals themselves, in order."""
        self.signals, self.signs, self._blind, is_temperature, sensitivity, seasons = map(
            np.array, zip(*rows, strict=True)
        )
        self._turned = self.signs < 0
        lag_unit = timing.lag_unit_s / timing.step_s
        facts = np.column_stack([self.signs, np.full(len(rows), timing.step_s / timing.poll_s)])
        self.features = Features(is_temperature.astype(bool), facts, lag_unit)
        self.baseline = self.features.heat and Baseline(self.features.heat, sensitivity, seasons, lag_unit / POINT)
        self.scores = Scorecard(len(rows), (AHEAD // POINT).tolist(), rate=BAND_RATE)
        self.missing = np.full(len(rows), np.inf)  # steps since each row's last sample
        self.samples = np.zeros((len(rows), 3))  # the latest, mean and peak of the last step
        self._since_jump = np.full(len(rows), np.inf)
        self._network: Network | None = None
        self._steps, self._on_point = 0, False
        reach = timing.horizon_s / timing.step_s
        self._to_horizon = _interpolation(AHEAD * reach / STEPS, AHEAD)
        self._risk_at_horizon = _interpolation(np.array([reach]), WITHIN)[:, 0]

    def advance(self, signals: Floats, drivers: Floats, steps: int, ceilings: Floats) -> None:
        """`signals` and `drivers` are as `Sampler.take` gives them."""
        features, samples = self.features, signals[:3, self.signals].T
        samples[self._turned] = -signals[[0, 1, 3]][:, self.signals[self._turned]].T
        drivers = drivers.reshape(signals.shape[1], -1)[self.signals]
        drivers[self._blind] = np.nan
        if steps > LONGEST_GAP:
            self.missing[:] = np.inf
            self.scores.advance(np.full(len(samples), np.nan), len(AHEAD))
            steps = 1
        lost = np.isnan(samples[:, 0])
        missed = self.missing.copy()
        self.missing[:] = np.minimum(missed + steps, 1e9) * lost
        restart = np.maximum(missed, self.missing) > LONGEST_GAP
        samples[lost] = self.samples[lost, 1:2]
        self._absorb_jumps(samples, signals[4, self.signals] * ~restart, steps)
        features.measure(np.where(lost, np.nan, samples[:, 0]))
        before = np.where(restart[:, None], samples, self.samples)
        for row in (~(lost | restart) & (missed > 0)).nonzero()[0]:
            before[row] = features.trends.bridge(row, int(missed[row]), samples[row, 1], steps)
        for step in range(steps - 1, -1, -1):
            latest, mean, peak = (samples + (before - samples) * (step / steps) if step else samples).T
            features.step(latest, mean, peak, drivers, restart)
            self._steps += 1
            self._on_point = self._steps % POINT == 0
            if self._on_point:
                self.scores.advance(np.where(lost, np.nan, latest))
                if self.baseline:
                    self.baseline.review(np.where(lost | self._turned, np.nan, mean), ceilings)
        self.samples[:] = samples

    def _absorb_jumps(self, samples: Floats, leap: Floats, steps: int) -> None:
        """One leap between level polls is no trend, so the past is moved with it. A second, soon after, is one."""
        self._since_jump += steps
        moved = samples[:, 0] - self.samples[:, 0]
        jumped = (leap > JUMP * self.features.scale) & (np.abs(np.abs(moved) - leap) < leap / 4)
        for row in jumped.nonzero()[0]:
            if self._since_jump[row] > STEPS:
                self.features.shift(row, moved[row])
                samples[row] = self.samples[row] = samples[row, 0]
            self._since_jump[row] = 0

    def predict(self, ceilings: Floats) -> tuple[Floats, Floats, Floats]:
        """Each row's path (value, low and high), its risk, and the steps left if the limit is reached."""
        features = self.features
        network = self._network = self._network or Network(len(ceilings))
        network.signal[:] = features.describe()
        network.limit[:] = features.describe_limit(ceilings)
        network.run()
        now = np.where(self.missing > 0, np.nan, features.latest)
        lines = now[:, None, None] + network.change * features.scale[:, None, None]
        value = lines[:, 0]
        spread = np.array((value - lines[:, 1], lines[:, 2] - value))
        if self._on_point:
            self._on_point = False
            self.scores.record(now, value, spread)
        spread *= self.scores.edges
        lines[:, 1], lines[:, 2] = value - spread[0], value + spread[1]
        lines = now[:, None, None] + (lines - now[:, None, None]) @ self._to_horizon
        return lines, network.risk @ self._risk_at_horizon, network.steps_left[:, 0]

    def arrays(self) -> dict[str, dict[str, Floats]]:
        """All that outlives a restart, by part and name. Each array has a row for each row."""
        present, learned = self.features.arrays()
        return {
            "present": present | {"missing": self.missing, "samples": self.samples},
            "learned": learned | {"scores": self.scores.by_series},
            "baseline": self.baseline.arrays() if self.baseline else {},
        }

    def solve(self) -> None:
        """Call it after changing any of the arrays."""
        self.features.solve()
        if self.baseline:
            self.baseline.solve()


def _interpolation(wanted: Floats, known: Floats) -> Floats:
    """The matrix that reads a line, which starts at zero, at other points."""
    return np.array([np.interp(wanted, [0, *known], [0, *unit]) for unit in np.eye(len(known))])
