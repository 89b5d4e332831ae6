"""Limit alarms on one signal or estimate: deadband, delays and suppression."""

import math
from dataclasses import dataclass
from datetime import datetime

from edge_agent.config.limits import Limits
from edge_agent.core.alarm_kinds import LIMIT_KINDS, RISE
from edge_agent.pipeline.alarms.book import AlarmBook
from edge_agent.pipeline.alarms.machine_state import MachineState
from edge_agent.pipeline.signals.channels import Channel, Channels

DEGREES = 1.5  # wider than a whole-degree probe's flicker
SHARE_OF_LIMIT = 0.03
NOISE_WIDTHS = 10  # mean reversals; about six standard deviations
NOISE_FADE = 31 / 32  # a sample
SETTLED_S = 300


@dataclass(slots=True)
class _Level:
    kind: str
    limit: float
    sign: int  # 1 alarms above the limit, -1 below
    over: Channel | None = None
    changing_since: float | None = None
    touched_at: float = math.inf  # when the value last reached the limit, or was first seen


class LimitWatch:
    """Sees good values only, so a failed sensor never clears an alarm."""

    def __init__(self, source: str, limits: Limits, channels: Channels, book: AlarmBook) -> None:
        self._source, self._limits, self._book = source, limits, book
        self._levels = [
            _Level(LIMIT_KINDS[key], limit, 1 if "high" in key else -1) for key, limit in limits.levels.items()
        ]
        if limits.rise:
            self._levels.append(_Level(RISE, limits.rise.high, 1, channels[limits.rise.over]))
        rule = limits.suppress_when
        self._state = MachineState(rule, channels[rule.signal], book) if rule else None
        self._floor = max((level.limit for level in self._levels if level.sign < 0), default=-math.inf)
        self._ceiling = min((level.limit for level in self._levels if level.sign > 0), default=math.inf)
        self._widest = math.inf if limits.low is None or limits.high is None else (limits.high - limits.low) / 4
        self._is_temperature = limits.is_temperature
        self._calm = False  # nothing stands or is about to, so a value between the limits needs no further look
        self._value = self._step = math.nan
        self._noise = 0.0  # the mean size of a reversal, which neither a ramp nor a step has

    @property
    def kinds(self) -> tuple[str, ...]:
        return tuple(level.kind for level in self._levels)

    def amount(self, value: float) -> str:
        return f"{value:.6g} {self._limits.units or ''}".rstrip()

    def suppression(self) -> str | None:
        """Why this signal's alarms are quiet, if they are."""
        return self._state.suppression() if self._state else None

    def check(self, value: float, at: float, time: datetime) -> None:
        step, before = value - self._value, self._step
        self._value, self._step = value, step
        self._noise *= NOISE_FADE
        if step * before < 0.0:
            self._noise += abs(step if step * step < before * before else before) * (1.0 - NOISE_FADE)
        if not (self._calm and self._floor < value < self._ceiling):
            self._review(value, at, time, may_clear=True)

    def check_doubtful(self, value: float, at: float, time: datetime) -> None:
        """A value that may be a spike can raise an alarm, but not clear one."""
        self._review(value, at, time, may_clear=False)

    def _review(self, value: float, at: float, time: datetime, may_clear: bool) -> None:
        if self._state and self._state.awaited(at):
            return
        suppression = self.suppression()
        self._calm = self._limits.rise is None
        for level in self._levels:
            if suppression:
                level.changing_since = None
                self._book.clear(self._source, level.kind, suppression, time, "suppressed")
            elif may_clear or not self._book.holds(self._source, level.kind):
                self._judge(level, value - level.over.value if level.over else value, at, time)
            if level.changing_since is not None or self._book.holds(self._source, level.kind):
                self._calm = False

    def _deadband(self, level: _Level, at: float) -> float:
        """A default that is only a guess lapses, or an alarm on 50.5 Hz would stand for ever at 50 Hz."""
        if self._limits.deadband is not None:
            return self._limits.deadband
        lasting, guess = (DEGREES, 0.0) if self._is_temperature else (0.0, SHARE_OF_LIMIT * abs(level.limit))
        settled = at - level.touched_at >= SETTLED_S
        return min(lasting if settled else max(lasting, guess, NOISE_WIDTHS * self._noise), self._widest)

    def _judge(self, level: _Level, value: float, at: float, time: datetime) -> None:
        if math.isnan(value):
            return
        stands = self._book.holds(self._source, level.kind)
        excess = (value - level.limit) * level.sign
        if excess >= 0 or at < level.touched_at:
            level.touched_at = at
        if (excess >= (-self._deadband(level, at) if stands else 0)) == stands:
            level.changing_since = None
            return
        if level.changing_since is None:
            level.changing_since = at
        if at - level.changing_since < (self._limits.off_delay if stands else self._limits.on_delay):
            return
        level.changing_since = None
        now = f"{self._source} is {self.amount(value)}" + (f" above {level.over.name}" if level.over else "")
        if stands:
            self._book.clear(self._source, level.kind, f"{now}, back inside its limit", time)
        else:
            self._book.raise_(self._source, level.kind, f"{now}; its limit is {self.amount(level.limit)}", time)
