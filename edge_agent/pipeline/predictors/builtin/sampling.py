"""Polls, which come at any rate and with gaps, become the network's even steps."""

import math
from dataclasses import dataclass

import numpy as np

from edge_agent.core import faults
from edge_agent.core.arrays import Floats
from edge_agent.pipeline.predictors.builtin.features.trends import STEPS
from edge_agent.pipeline.signals.channels import Channel

FEWEST_POLLS, SHORTEST_STEP_S = 4, 0.1
LONGEST_GAP = STEPS // 2  # that is bridged, in steps
FIRST_READINGS_S = 5  # how long the first step waits to hear from every signal
SLACK = 0.4  # of a poll that is slower than a step: how early or late its reading may come
LARGEST_VALUE, LARGEST_DRIVER = 1e15, 1e8  # the state holds squares of the first, and fourth powers of the second
NOTHING = (math.nan,) * 5


@dataclass(frozen=True)
class Timing:
    horizon_s: float
    poll_s: float

    @property
    def step_s(self) -> float:
        """Where polls are too few for the horizon, the network looks further, and the rest is cut off."""
        return max(self.horizon_s / STEPS, FEWEST_POLLS * self.poll_s / STEPS, SHORTEST_STEP_S)

    @property
    def lag_unit_s(self) -> float:
        """What the drivers' lags are counted in. Saved baselines depend on it."""
        return max(self.horizon_s, 10 * self.poll_s, 1.0)


class StepSampler:
    """Says when steps are due and how many, and takes what the channels have heard since the last."""

    def __init__(self, timing: Timing, signals: list[Channel], drivers: list[Channel]) -> None:
        self._signals, self._drivers = signals, drivers
        self._taps, self._driver_taps = [each.tap() for each in signals], [each.tap() for each in drivers]
        self._step_s, self._interval_s = timing.step_s, max(timing.step_s, timing.poll_s)
        self._slack = SLACK * timing.poll_s if timing.poll_s >= timing.step_s else 1e-6
        self.stepped_at = self.due = -math.inf
        self._next = self._start_by = math.nan
        self._owed = 0.0  # the part of a step that is carried over

    def steps_due(self, at: float) -> int:
        """More than `LONGEST_GAP` means that there has been a gap."""
        if math.isnan(self._next):
            if math.isnan(self._start_by):
                self._start_by = at + FIRST_READINGS_S
            if at < self._start_by and any(channel.fault == faults.NO_READING for channel in self._signals):
                self.due = at + 0.2
                return 0
            self._next, self._owed = at, max(min(at - self.stepped_at, 1e9) - self._interval_s, 0) / self._step_s
        elif at < self._next + self._slack and (at < self._next - self._slack or not self._heard_all()):
            self.due = self._next + (self._slack if at >= self._next - self._slack else -self._slack)
            return 0
        intervals = int((at - self._next + self._slack) / self._interval_s) + 1
        self._owed += intervals * self._interval_s / self._step_s
        steps = max(round(self._owed), 1)
        self._owed = 0 if steps > LONGEST_GAP else self._owed - steps
        self._next = at + self._interval_s if steps > LONGEST_GAP else self._next + intervals * self._interval_s
        self.stepped_at, self.due = at, self._next - self._slack
        return steps

    def resume(self, stepped_at: float) -> None:
        """Carry on from a saved state. One that comes after the first step counts as a gap."""
        if math.isnan(self._next):
            self.stepped_at = stepped_at
        else:
            self._owed = STEPS

    def take(self, after_gap: bool) -> tuple[Floats, Floats]:
        """Each signal's latest, mean, highest, lowest and largest leap, and each driver's mean. NaN for none."""
        signals = np.array(self._summaries(after_gap), float).reshape(-1, 5).T
        drivers = []
        for tap, channel in zip(self._driver_taps, self._drivers, strict=True):
            mean = tap.take()
            mean = channel.value if after_gap or math.isnan(mean) else mean
            drivers.append(mean if abs(mean) <= LARGEST_DRIVER else math.nan)
        return signals, np.array(drivers, float)

    def _summaries(self, after_gap: bool) -> list[float]:
        found: list[float] = []
        for tap, channel in zip(self._taps, self._signals, strict=True):
            highest, lowest, leap, heard = tap.highest, tap.lowest, tap.leap if tap.count > 2 else 0.0, tap.count
            mean, value = tap.take(), math.nan if channel.off else channel.value
            if not heard or after_gap or channel.off:  # a channel that is slower than the step holds its value
                mean, highest, lowest, leap = value, value, value, 0.0
            elif channel.fault:
                value = mean
            sound = lowest >= -LARGEST_VALUE and highest <= LARGEST_VALUE and leap <= LARGEST_VALUE
            found += (value, mean, highest, lowest, leap) if sound else NOTHING
        return found

    def _heard_all(self) -> bool:
        return all(tap.count or channel.fault for tap, channel in zip(self._taps, self._signals, strict=True))
