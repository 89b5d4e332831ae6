"""Limit alarms on one signal or estimate: deadband, delays and suppression."""

import math
from dataclasses import dataclass
from datetime import datetime

from edge_agent.config.limits import Limits
from edge_agent.pipeline.alarms import AlarmBook
from edge_agent.pipeline.channels import Channel, Channels

KINDS = {"low_low": "low-low", "low": "low", "high": "overheat", "high_high": "high-high"}
RISE = "rise"


def default_deadband(limits: Limits, limit: float) -> float:
    """Wide enough for a whole-degree probe's flicker, and never so wide that the normal range cannot clear it."""
    deadband = 1.5 if limits.is_temperature else 0.03 * abs(limit)
    if limits.low is not None and limits.high is not None:
        return min(deadband, (limits.high - limits.low) / 4)
    return deadband


@dataclass(slots=True)
class _Level:
    kind: str
    limit: float
    sign: int  # 1 alarms above the limit, -1 below
    deadband: float
    over: Channel | None = None
    changing_since: float | None = None


class LimitWatch:
    """Sees good values only, so a failed sensor never clears an alarm."""

    def __init__(self, source: str, limits: Limits, channels: Channels, book: AlarmBook) -> None:
        def level(kind: str, limit: float, sign: int, over: Channel | None = None) -> _Level:
            deadband = default_deadband(limits, limit) if limits.deadband is None else limits.deadband
            return _Level(kind, limit, sign, deadband, over)

        self._source, self._limits, self._book = source, limits, book
        self._levels = [level(KINDS[key], limit, 1 if "high" in key else -1) for key, limit in limits.levels.items()]
        if limits.rise:
            self._levels.append(level(RISE, limits.rise.high, 1, channels[limits.rise.over]))
        self._state = channels[limits.suppress_when.signal] if limits.suppress_when else None
        self._floor = max((level.limit for level in self._levels if level.sign < 0), default=-math.inf)
        self._ceiling = min((level.limit for level in self._levels if level.sign > 0), default=math.inf)
        self._calm = False  # nothing stands or is about to, so a value between the limits needs no further look

    @property
    def kinds(self) -> tuple[str, ...]:
        return tuple(level.kind for level in self._levels)

    def amount(self, value: float) -> str:
        return f"{value:.6g} {self._limits.units or ''}".rstrip()

    def suppression(self) -> str | None:
        """Why this signal's alarms are quiet, if they are. An unknown machine state (NaN) suppresses nothing."""
        rule, state = self._limits.suppress_when, self._state
        if rule is None or state is None:
            return None
        below = rule.below is not None and state.value < rule.below
        above = rule.above is not None and state.value > rule.above
        quiet = below or above or state.value == rule.equals
        return f"Suppressed while {state.name} is {state.value:g}" if quiet else None

    def check(self, value: float, at: float, time: datetime) -> None:
        if self._calm and self._floor < value < self._ceiling:
            return
        suppression = self.suppression()
        self._calm = self._limits.rise is None
        for level in self._levels:
            if suppression:
                level.changing_since = None
                self._book.clear(self._source, level.kind, suppression, time, "suppressed")
            else:
                self._judge(level, value - level.over.value if level.over else value, at, time)
            if level.changing_since is not None or self._book.holds(self._source, level.kind):
                self._calm = False

    def _judge(self, level: _Level, value: float, at: float, time: datetime) -> None:
        if math.isnan(value):
            return
        stands = self._book.holds(self._source, level.kind)
        excess = (value - level.limit) * level.sign
        if (excess >= (-level.deadband if stands else 0)) == stands:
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
