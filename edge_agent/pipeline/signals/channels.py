"""Conditioned values, where forecasters and alarms look them up."""

import math
from collections.abc import Callable

from edge_agent.config.sections.limits import Limits
from edge_agent.core import faults

NO_LIMITS = Limits()


class SampleAccumulator:
    """One consumer's summary of the good samples since it last asked."""

    __slots__ = ("count", "highest", "last", "leap", "lowest", "total")

    def __init__(self) -> None:
        self.total, self.count, self.last = 0.0, 0, math.nan
        self.highest, self.lowest, self.leap = -math.inf, math.inf, 0.0  # the leap is the largest between two samples

    def take(self) -> float:
        """The mean; NaN if there was none."""
        mean = self.total / self.count if self.count else math.nan
        self.total, self.count, self.highest, self.lowest, self.leap = 0.0, 0, -math.inf, math.inf, 0.0
        return mean


class Channel:
    """The latest word on one signal. `value` is NaN, and `fault` says why, while it cannot be trusted."""

    __slots__ = (
        "_sampled",
        "at",
        "fault",
        "limits",
        "listeners",
        "name",
        "off",
        "recipe",
        "sampled_at",
        "taps",
        "value",
    )

    def __init__(self, name: str) -> None:
        self.name = name
        self.value = math.nan
        self.fault: str | None = faults.NO_READING
        self.at = -math.inf  # when the last good value arrived
        self.sampled_at: float | None = None  # when it was sampled, on the same clock, if it says so itself
        self._sampled: float | None = None
        self.limits = NO_LIMITS  # those now in force; another object after a change
        self.recipe: str | None = None  # the recipe that the signal follows now
        self.off = False  # its machine is switched off
        self.taps: list[SampleAccumulator] = []
        self.listeners: list[Callable[[Channel], None]] = []  # called after each good value: counters, lab values

    def tap(self) -> SampleAccumulator:
        self.taps.append(SampleAccumulator())
        return self.taps[-1]

    def put(self, value: float, at: float) -> None:
        self.value, self.fault, self.at = value, None, at
        for tap in self.taps:
            tap.total += value
            tap.count += 1
            if value > tap.highest:
                tap.highest = value
            if value < tap.lowest:
                tap.lowest = value
            if (leap := abs(value - tap.last)) > tap.leap:
                tap.leap = leap
            tap.last = value
        for listener in self.listeners:
            listener(self)

    def put_all(self, values: list[float], at: float) -> None:
        """As `put` for each of them, on a channel that has no listener."""
        if len(values) == 1:
            return self.put(values[0], at)
        self.value, self.fault, self.at = values[-1], None, at
        for tap in self.taps:
            total, highest, lowest, leap, last = tap.total, tap.highest, tap.lowest, tap.leap, tap.last
            for value in values:  # on a few values, this is twice as fast as the built-in functions
                total += value
                if value > highest:
                    highest = value
                if value < lowest:
                    lowest = value
                if value - last > leap or last - value > leap:
                    leap = abs(value - last)
                last = value
            tap.total, tap.highest, tap.lowest, tap.leap, tap.last = total, highest, lowest, leap, last
            tap.count += len(values)
        return None

    def stamp(self, sampled: float | None, clock_offset: float) -> None:
        """Date the next value. The same Unix time keeps the same `sampled_at`, so a repeat can be recognised."""
        if sampled != self._sampled:
            self._sampled, self.sampled_at = sampled, None if sampled is None else sampled + clock_offset

    def fail(self, reason: str) -> None:
        self.value, self.fault = math.nan, reason


class Channels(dict[str, Channel]):
    """By full signal name. A channel is made when first asked for, so a signal that nothing watches costs nothing."""

    def __missing__(self, name: str) -> Channel:
        self[name] = Channel(name)
        return self[name]
