"""Gathers one sample a step for each stream of a model: by the clock, or when a counter moves."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence

from edge_agent.core import faults
from edge_agent.core.manifest import Manifest
from edge_agent.core.text.durations import format_duration
from edge_agent.pipeline.predictors.trained.step_clock import StepClock
from edge_agent.pipeline.signals.channels import Channel

PATIENT_POLLS = 3  # a row waits so long for its readings: a jump takes a second one to confirm
PUSH_DELAY_S = 2.0

Sample = list[float] | str  # a value for each column, or why there is none


class StreamSampler(ABC):
    """A step waits for a reading from each input that is due to give one, so that its sample is of one moment."""

    def __init__(self, streams: Sequence[Sequence[Channel]], polls: dict[str, float]) -> None:
        self.due = -math.inf
        self.moment = -math.inf  # what the last samples stand for: a row's is when its counter moved
        self.count = math.nan  # the counter at the last row, if there is one
        self._streams = streams
        channels = {channel.name: channel for stream in streams for channel in stream}
        self._polled = [channel for name, channel in channels.items() if polls[name]]
        self._pushed = [channel for name, channel in channels.items() if not polls[name]]
        self._poll_s = max(polls.values())
        self._awaited: set[str] = set()
        self._deadline = math.inf
        for channel in channels.values():
            channel.listeners.append(self._hear)

    @abstractmethod
    def take(self, at: float) -> list[Sample] | None:
        """None if there is nothing to say yet."""

    def resume(self, count: float, at: float) -> None:
        """Carry on from the `count` of the run before."""
        self.count = count

    def _hear(self, channel: Channel) -> None:
        if channel.name in self._awaited:
            self._awaited.remove(channel.name)
            if not self._awaited:
                self.due = -math.inf

    def _unread(self, since: float) -> set[str]:
        """The polled inputs that are alive, and have had no reading since then."""
        return {
            channel.name
            for channel in self._polled
            if channel.fault == faults.NO_READING or (channel.at < since and channel.fault is None)
        }

    def _must_wait(self, awaited: set[str], at: float, patience_s: float) -> bool:
        if awaited and at < self._deadline:
            self._awaited = awaited
            self.due = self._deadline = min(self._deadline, at + patience_s)
            return True
        self._awaited, self._deadline = set(), math.inf
        return False

    @staticmethod
    def _sample(channels: Sequence[Channel], values: list[float]) -> Sample:
        if not math.isnan(sum(values)):
            return values
        return "; ".join(
            f"{channel.name}: {channel.fault}"
            for channel, value in zip(channels, values, strict=True)
            if math.isnan(value)
        )

    def _latest(self) -> list[Sample]:
        return [self._sample(stream, [channel.value for channel in stream]) for stream in self._streams]


class TimedSampler(StreamSampler):
    """A sample is the mean of each input's good readings over the step."""

    def __init__(self, streams: Sequence[Sequence[Channel]], polls: dict[str, float], manifest: Manifest) -> None:
        super().__init__(streams, polls)
        self._step_s = manifest.step_s
        self._step_clock = StepClock(manifest.step_s, self._poll_s)
        self._taps = [[(channel.tap(), channel) for channel in stream] for stream in streams]
        self._stalled_until = -math.inf  # while no stream has a sample, the step is taken as soon as one has

    def take(self, at: float) -> list[Sample] | None:
        if at < self._step_clock.opens or self._must_wait(self._unread(self._step_clock.opens), at, 1.5 * self._poll_s):
            return None
        self.moment = at
        means = [
            [channel.value if math.isnan(mean := tap.take()) else mean for tap, channel in taps] for taps in self._taps
        ]
        afresh = self._stalled_until > -math.inf or self._step_clock.is_late(at)
        samples = self._latest() if afresh else list(map(self._sample, self._streams, means, strict=True))
        if list in map(type, samples):
            self._step_clock.complete(at, afresh)
            self.due, self._stalled_until = self._step_clock.opens, -math.inf
            return samples
        repeated = at < self._stalled_until
        self.due = self._stalled_until = self._stalled_until if repeated else at + self._step_s
        return None if repeated else samples

    def _hear(self, channel: Channel) -> None:
        if self._awaited:
            super()._hear(channel)
        elif self._stalled_until > -math.inf:
            self.due = -math.inf


class TriggeredSampler(StreamSampler):
    """A sample is the inputs' first readings once the counter has changed. An older one is of the row before."""

    def __init__(
        self, streams: Sequence[Sequence[Channel]], polls: dict[str, float], manifest: Manifest, counter: Channel
    ) -> None:
        super().__init__(streams, polls)
        self.due = math.inf
        self._last_count = math.nan
        self._counter = counter
        self._step_s, self._patience_s = manifest.step_s, max(manifest.steps, 5) * manifest.step_s
        self._moved_at, self._pending = -math.inf, False
        self._taken_at = -math.inf
        counter.listeners.append(self._count)

    def take(self, at: float) -> list[Sample] | None:
        if self._pending:
            return self._take_row(at)
        if at < self.due:
            return None
        self.moment, self.due = at, at + self._step_s
        if self._counter.fault:
            return [f"{self._counter.name}: {self._counter.fault}"] * len(self._streams)
        if at - self._moved_at > self._patience_s:
            reason = f"{self._counter.name} has not moved for {format_duration(at - self._moved_at)}"
            return [reason] * len(self._streams)
        return None

    def resume(self, count: float, at: float) -> None:
        """A restart is no row: the inputs are then in mid-cycle, unlike any that the model was trained on."""
        super().resume(count, at)
        self._last_count, self._moved_at, self.due = count, at, at + self._step_s

    def _take_row(self, at: float) -> list[Sample] | None:
        unread = self._unread(self._moved_at)
        awaited = unread | {each.name for each in (*self._polled, *self._pushed) if each.fault == faults.JUMP}
        patience_s = max(PATIENT_POLLS * self._poll_s, PUSH_DELAY_S)
        if not awaited:
            # A message may follow the counter's. If none does, the value has not changed.
            awaited = {channel.name for channel in self._pushed if channel.at <= self._taken_at}
            patience_s = self._moved_at + min(PUSH_DELAY_S, self._step_s / 4) - at
            self._deadline = math.inf
        if self._must_wait(awaited if patience_s > 0 else set(), at, patience_s):
            return None
        self._pending, self.moment, self.due = False, self._moved_at, at + self._step_s
        self.count, self._taken_at = self._last_count, at
        samples = self._latest()
        for index, stream in enumerate(self._streams):
            if late := [
                f"{each.name}: not read for this row" for each in stream if each.name in unread and not each.fault
            ]:
                samples[index] = "; ".join(late)
        return samples

    def _count(self, counter: Channel) -> None:
        if counter.value != self._last_count:
            self._last_count, self._moved_at, self._pending, self.due = counter.value, counter.at, True, -math.inf
            self._deadline = math.inf
