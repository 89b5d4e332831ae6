"""Limit alarms on one signal or estimate: deadband, delays and suppression."""

import math
from datetime import datetime

from msgspec import Struct
from msgspec.structs import astuple

from edge_agent.core.alarm_kinds import LIMIT_KINDS, RISE
from edge_agent.pipeline.alarms.book import AlarmBook
from edge_agent.pipeline.alarms.modes import OperatingMode
from edge_agent.pipeline.rechecks import Rechecks
from edge_agent.pipeline.signals.channels import Channel, Channels

DEGREES = 1.5  # wider than a whole-degree probe's flicker
SHARE_OF_LIMIT = 0.03
NOISE_WIDTHS = 10  # mean reversals; about six standard deviations
NOISE_FADE = 31 / 32  # a sample
MEAN_SHARE = 1 / 8
SETTLED_S = 300  # a value that has kept inside its limit for so long is back to normal, however close
RETURNS = 2  # to a limit, each within `SETTLED_S`, before the value counts as swinging
SWINGS = 3  # its alarm then clears only after so many of its longest swings inside the limit
SHORTEST_ALARM_S = 0.5  # a flood of messages around a limit is no flood of alarms


class LimitTimers(Struct):
    """Of one limit. Each is a moment, or None."""

    beyond_since: float | None = None  # the on-delay is running
    back_since: float | None = None  # the off-delay is running
    touched_at: float | None = None  # when the value last reached the limit, or was first seen
    raised_at: float | None = None


class Swings(Struct):
    """A die passes its limit with every shot. That is one alarm until the swings stop."""

    returns: int = 0
    longest_s: float = 0.0  # between two touches of the limit

    def touch(self, gap_s: float, anew: bool) -> None:
        if gap_s >= SETTLED_S:
            self.returns, self.longest_s = 0, 0.0
        elif anew or self.returns:
            self.returns, self.longest_s = self.returns + anew, max(self.longest_s, gap_s)

    def go_on(self, inside_s: float) -> bool:
        return self.returns >= RETURNS and inside_s < SWINGS * self.longest_s


class SavedLimits(Struct):
    value: float
    mean: float
    noise: float
    timers: dict[str, LimitTimers]  # by kind
    swings: dict[str, Swings] = {}


class _Level(Struct):
    kind: str
    limit: float
    sign: int  # 1 alarms above the limit, -1 below
    timers: LimitTimers
    over: Channel | None = None


class LimitAlarms:
    """Only a good value clears an alarm, so a failed sensor never does."""

    def __init__(
        self,
        source: str,
        channels: Channels,
        book: AlarmBook,
        rechecks: Rechecks,
        mode: OperatingMode | None,
        polled: bool,
    ) -> None:
        """Unless the signal is `polled`, its value holds until the next one, which may never come."""
        self._source, self._channel, self._book, self._rechecks = source, channels[source], book, rechecks
        self._mode, self._polled = mode, polled
        choices = list(mode.choices.values()) if mode else [self._channel.limits]
        self.references = {each.rise.over: channels[each.rise.over] for each in choices if each.rise}
        keys = [key for each in choices for key in (*each.levels, *["rise"] * bool(each.rise))]
        self._timers = {LIMIT_KINDS[key]: LimitTimers() for key in keys}
        self._swings = {kind: Swings() for kind in self._timers}
        self._value = self._step = self._mean = math.nan
        self._noise = 0.0  # the mean size of a reversal, which neither a ramp nor a step has
        self._blind = False  # the sensor has failed since `_value`
        self._take_limits()

    @property
    def kinds(self) -> tuple[str, ...]:
        return tuple(self._timers)

    @property
    def standing_limit(self) -> float | None:
        """The high limit, if its alarm stands."""
        return next((each.limit for each in self._levels if each.limit == self._ceiling and self._stands(each)), None)

    @property
    def ceiling(self) -> float:
        return self._ceiling

    @property
    def delaying(self) -> bool:
        """An on-delay is running."""
        return any(timers.beyond_since is not None for timers in self._timers.values())

    def amount(self, value: float) -> str:
        return f"{value:.6g} {self._limits.units or ''}".rstrip()

    def suppression(self, changeover: bool = True) -> str | None:
        """Why this signal's warnings are quiet, if they are. Only some are so for a `changeover`."""
        if self._mode and self._mode.suppression:
            return self._mode.suppression
        if self._mode and self._mode.awaited:
            return "The machine's state has not been read yet"
        if self._channel.off:
            return "The machine is off"
        return "A changeover is under way" if changeover and self._changing else None

    def would_raise(self, value: float) -> bool:
        return any(self._excess(level, value) >= 0 and not self._stands(level) for level in self._levels)

    def check(self, value: float, at: float, time: datetime) -> None:
        step, before = value - self._value, self._step
        self._value, self._step = value, step
        self._mean += (value - self._mean) * MEAN_SHARE
        self._noise *= NOISE_FADE
        if step * before < 0.0:
            self._noise += abs(step if step * step < before * before else before) * (1.0 - NOISE_FADE)
        if not self._calm_above < value < self._calm_below:
            self._blind = False
            if not math.isfinite(self._mean):
                self._mean = value
            self._review(value, at, time)

    def is_calm(self, lowest: float, highest: float) -> bool:
        """Whether values in this range would change nothing."""
        return self._calm_above < lowest <= highest < self._calm_below

    def check_unconfirmed(self, value: float, at: float, time: datetime) -> None:
        """An unconfirmed value that nothing has refuted raises alarms, but clears none."""
        if self.would_raise(value):
            self._value, self._blind = value, True
            self._review(value, at, time)

    def check_off_scale(self, sign: int, at: float, time: datetime) -> None:
        """A value that leaves the sensor's range is past its limits if it was heading that way, or all but there."""
        limit = self._ceiling if sign > 0 else self._floor
        margin = self._default_deadband(limit if math.isfinite(limit) else self._value)
        if (self._value - self._mean) * sign > margin or (limit - self._value) * sign < margin:
            self._blind = True
            self._review(sign * math.inf, at, time)

    def lose_sight(self, at: float) -> None:
        """The sensor has failed. That is no return inside the limit, so an on-delay runs on and an off-delay stops."""
        self._blind = True
        self.rouse()
        for timers in self._timers.values():
            timers.back_since = None
            if timers.beyond_since is not None:
                self._rechecks.add(self._recheck, at)

    def follow_mode(self, at: float, time: datetime) -> None:
        self._take_limits()
        quiet = self._mode and self._mode.suppression
        for kind in self._timers if quiet else self._timers.keys() - {level.kind for level in self._levels}:
            self._timers[kind].beyond_since = self._timers[kind].back_since = None
            why = self.suppression()
            self._book.clear(self._source, kind, why or "No such limit now", time, "suppressed" if why else "cleared")
        if not self._polled:
            self._rechecks.add(self._recheck, at)

    def snapshot(self) -> SavedLimits:
        return SavedLimits(self._value, self._mean, self._noise, self._timers, self._swings)

    def restore(self, saved: SavedLimits, shift_s: float) -> None:
        self._value, self._mean, self._noise, self._blind = saved.value, saved.mean, saved.noise, True
        for kind in self._timers.keys() & saved.timers.keys():
            moments = astuple(saved.timers[kind])
            self._timers[kind] = LimitTimers(*(None if moment is None else moment + shift_s for moment in moments))
            self._swings[kind] = saved.swings.get(kind, Swings())
        self._take_limits()

    @property
    def _changing(self) -> bool:
        return self._mode is not None and self._mode.changeover is not None

    def _take_limits(self) -> None:
        self._limits = limits = self._channel.limits
        self._levels = [
            _Level(LIMIT_KINDS[key], limit, 1 if "high" in key else -1, self._timers[LIMIT_KINDS[key]])
            for key, limit in limits.levels.items()
        ]
        if rise := limits.rise:
            self._levels.append(_Level(RISE, rise.high, 1, self._timers[RISE], self.references[rise.over]))
        self._floor, self._ceiling, self._is_temperature = limits.floor, limits.ceiling, limits.is_temperature
        self.rouse()

    def rouse(self) -> None:
        """Have the next value looked at. While nothing stands or is about to, one between the limits is not."""
        self._calm_above, self._calm_below = math.inf, -math.inf

    def _recheck(self, at: float, time: datetime) -> bool:
        if not self._blind:
            if not (self._polled or math.isnan(self._value)):
                self._review(self._value, at, time)
            return not self._polled and self._calm_above > self._calm_below
        waiting = [level for level in self._levels if level.timers.beyond_since is not None]
        for level in waiting:
            self._judge(level, level.sign * math.inf, at, time)
        return bool(waiting)

    def _review(self, value: float, at: float, time: datetime) -> None:
        self.rouse()
        if mode := self._mode:
            if mode.changeover and not mode.awaited:
                mode.follow(value, self._default_deadband(self._value), at, time)
            if mode.awaited or mode.suppression:
                return
        calm = not (self._limits.rise or self._changing or self._blind)
        for level in self._levels:
            self._judge(level, value, at, time)
            calm = calm and level.timers.beyond_since is None and not self._stands(level)
        if calm:
            self._calm_above, self._calm_below = self._floor, self._ceiling
        elif self._blind or not self._polled:
            self._rechecks.add(self._recheck, at)

    def _stands(self, level: _Level) -> bool:
        return self._book.holds(self._source, level.kind)

    @staticmethod
    def _excess(level: _Level, value: float) -> float:
        return ((value - level.over.value if level.over else value) - level.limit) * level.sign

    def _default_deadband(self, limit: float) -> float:
        least = DEGREES if self._is_temperature else SHARE_OF_LIMIT * abs(limit)
        return min(max(least, NOISE_WIDTHS * self._noise), (self._ceiling - self._floor) / 4)

    def _judge(self, level: _Level, value: float, at: float, time: datetime) -> None:
        excess, timers = self._excess(level, value), level.timers
        if math.isnan(excess):
            return
        if excess >= 0 and timers.raised_at is not None and timers.touched_at is not None:
            anew = not self._stands(level) and timers.beyond_since is None
            self._swings[level.kind].touch(at - timers.touched_at, anew)
        if excess >= 0 or timers.touched_at is None:
            timers.touched_at = at
        if not self._stands(level):
            timers.back_since = None
            timers.beyond_since = None if excess < 0 else at if timers.beyond_since is None else timers.beyond_since
            if timers.beyond_since is not None and at - timers.beyond_since >= self._limits.on_delay:
                timers.beyond_since, timers.raised_at = None, at
                message = f"{self._describe(level, value)}; its limit is {self.amount(level.limit)}"
                self._book.raise_(self._source, level.kind, message, time)
            return
        if (deadband := self._limits.deadband) is None:
            inside_s = at - timers.touched_at
            swinging = self._swings[level.kind].go_on(inside_s)
            deadband = 0 if inside_s >= SETTLED_S else math.inf if swinging else self._default_deadband(level.limit)
        back = excess < -deadband and not self._blind
        timers.beyond_since = None
        timers.back_since = None if not back else at if timers.back_since is None else timers.back_since
        fresh = timers.raised_at is not None and at - timers.raised_at < SHORTEST_ALARM_S
        if timers.back_since is not None and at - timers.back_since >= self._limits.off_delay and not fresh:
            timers.back_since = None
            self._book.clear(self._source, level.kind, f"{self._describe(level, value)}, back inside its limit", time)

    def _describe(self, level: _Level, value: float) -> str:
        if math.isinf(value):
            last = "" if math.isnan(self._value) else f" after {self.amount(self._value)}"
            return f"{self._source} went beyond what its sensor can tell{last}"
        if level.over:
            return f"{self._source} is {self.amount(value - level.over.value)} above {level.over.name}"
        return f"{self._source} is {self.amount(value)}"
