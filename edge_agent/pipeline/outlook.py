"""A path held against its signal's limits: will it reach one, and when?"""

import math
from dataclasses import dataclass
from datetime import datetime

import numpy as np

from edge_agent.config.limits import Limits
from edge_agent.config.settings import Config
from edge_agent.config.warnings import Watched
from edge_agent.core.events import Forecast, Outlook
from edge_agent.pipeline.channels import Channels
from edge_agent.pipeline.prediction import Floats, NoPath, Path

RELEASE = 0.05  # how far the risk must fall below the level that warns
HOLD = 0.2  # horizons for which it must stay there; a whole one if the warning had only just cleared before
DIGITS = 5


@dataclass(slots=True, kw_only=True)
class Trend(Path):
    """A path from a model that can tell its own doubt from what a change of load may bring.

    Its band allows for both. Were warnings drawn from that, a machine that sits just under its limit would never rest.
    """

    course: Floats  # if all goes on as it is
    least: Floats
    most: Floats


def horizon_of(signal: Watched, config: Config) -> float:
    return float(signal.horizon or config.warnings.horizon)


def sensitivity_of(signal: Watched, config: Config) -> float:
    return config.warnings.sensitivity if signal.sensitivity is None else signal.sensitivity


def warning_limits(limits: Limits) -> tuple[float, float]:
    """The first limit that a falling signal meets, and the first that a rising one does; infinite for none."""
    lows = [limit for limit in (limits.low, limits.low_low) if limit is not None]
    highs = [limit for limit in (limits.high, limits.high_high) if limit is not None]
    return max(lows, default=-math.inf), min(highs, default=math.inf)


class Latch:
    """A warning that comes at once and goes slowly, so that it cannot chatter."""

    __slots__ = ("_cleared_at", "_hold", "_worried_at", "standing")

    def __init__(self) -> None:
        self.standing = False
        self._hold, self._worried_at, self._cleared_at = HOLD, math.inf, -math.inf

    def update(self, at: float, horizon_s: float, warn: bool, calm: bool) -> bool:
        if warn and not self.standing:
            self.standing, self._hold = True, 1 if at - self._cleared_at < horizon_s else HOLD
        if warn or not calm or at < self._worried_at:
            self._worried_at = at
        elif self.standing and at - self._worried_at > self._hold * horizon_s:
            self.standing, self._cleared_at = False, at
        return self.standing


def judge_risk(risk: float, sensitivity: float) -> tuple[bool, bool]:
    """Whether to warn, and whether a standing warning may go."""
    return risk > 1 - sensitivity or risk == 1, risk <= max(1 - sensitivity - RELEASE, 0)


class Lookout:
    """Turns one signal's paths into forecasts."""

    def __init__(self, signal: str, config: Config, channels: Channels) -> None:
        settings = config.signals[signal]
        self._sensitivity, self._limits = sensitivity_of(settings, config), warning_limits(settings)
        self._rise = settings.rise and (channels[settings.rise.over], settings.rise.high)
        self.latch = Latch()
        self._sign = 1 if self._limits[1] < math.inf or self._rise else -1  # of the limit that is being approached

    def review(self, path: Path | NoPath, at: float, time: datetime) -> Forecast:
        floor, ceiling = self._limits
        if self._rise and (over := self._rise[0].value + self._rise[1]) < ceiling:
            ceiling = round(over, 6)
        if isinstance(path, NoPath):
            return self._blank(path.signal, path.model, time, path.reason)
        band = np.array((path.value, path.low, path.high), float)
        size = float(np.abs(band).max())
        if not size < 1e300:
            return self._blank(path.signal, path.model, time, "the forecast is not a number")
        digits = DIGITS - 1 - math.floor(math.log10(max(size, 1e-30)))
        value, low, high = band.round(max(digits, 0)).tolist()

        horizon_s = path.horizon_s.round(2).tolist()
        rising, falling = _risk(path, ceiling, 1), _risk(path, floor, -1)
        if rising != falling:
            self._sign = 1 if rising > falling else -1
        risk, limit = max(rising, falling), ceiling if self._sign > 0 else floor
        warn, calm = judge_risk(risk, self._sensitivity)
        outlook: Outlook = "safe"
        left = reason = None
        if self.latch.update(at, horizon_s[-1], warn, calm):
            outlook = "reaching-limit"
            left = _time_to(path, limit, self._sign, risk)
        elif self._rise and self._rise[0].fault and math.isinf(ceiling):
            outlook, reason = "unknown", f"{self._rise[0].name}: {self._rise[0].fault}"
        limited = math.isfinite(limit)
        return Forecast(
            signal=path.signal,
            time=time,
            model=path.model,
            horizon_s=horizon_s,
            value=value,
            low=low,
            high=high,
            outlook=outlook,
            time_to_limit_s=left,
            risk=risk if limited else None,
            limit=limit if limited else None,
            reason=reason,
            out_of_range=path.out_of_range,
        )

    def _blank(self, signal: str, model: str, time: datetime, reason: str) -> Forecast:
        limit = self._limits[self._sign > 0]
        return Forecast(
            signal=signal,
            time=time,
            model=model,
            horizon_s=[],
            value=[],
            low=[],
            high=[],
            outlook="unknown",
            time_to_limit_s=None,
            limit=limit if math.isfinite(limit) else None,
            reason=reason,
        )


def _edges(path: Path, sign: int) -> tuple[Floats, Floats]:
    """The edge of the doubt that is further from a limit, and the one that is nearer."""
    low, high = (path.least, path.most) if isinstance(path, Trend) else (path.low, path.high)
    return (low, high) if sign > 0 else (high, low)


def _risk(path: Path, limit: float, sign: int) -> float:
    """0 until the near edge touches the limit, a half when the path does, and 1 when the far edge does."""
    if math.isinf(limit):
        return 0.0
    if sign * (path.now - limit) >= 0:
        return 1.0
    far, near = _edges(path, sign)
    if (max(near.tolist()) < limit) if sign > 0 else (min(near.tolist()) > limit):
        return 0.0
    gap = sign * (limit - path.value)
    lean = float((gap / (np.abs(np.where(gap > 0, near, far) - path.value) + 1e-12)).min())
    if isinstance(path, Trend) and lean > 0:
        lean = math.sqrt(lean)  # its near edge lets a duty cycle run on, which only a high sensitivity should fear
    return round(min(max((1 - lean) / 2, 0), 1), 3)


def _time_to(path: Path, limit: float, sign: int, risk: float) -> float:
    """When the likeliest line that reaches the limit does so; the horizon's end if none does."""
    if sign * (path.now - limit) >= 0:
        return 0.0
    lines = [path.value, path.value + (_edges(path, sign)[1] - path.value) * min(1.1 - 2 * risk, 1)]
    for line in [path.course, *lines] if isinstance(path, Trend) else lines:
        before_s, before = 0.0, sign * (limit - path.now)
        for ahead_s, gap in zip(path.horizon_s.tolist(), (sign * (limit - line)).tolist(), strict=True):
            if gap <= 0:
                return max(round(before_s + (ahead_s - before_s) * before / (before - gap), 1), 0.1)
            before_s, before = ahead_s, gap
    return round(float(path.horizon_s[-1]), 1)
