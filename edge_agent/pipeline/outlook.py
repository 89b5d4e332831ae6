"""A path held against its signal's limits: will it reach one, and when?"""

import math
from datetime import datetime

from edge_agent.config.limits import Limits
from edge_agent.config.settings import Config
from edge_agent.config.warnings import Watched
from edge_agent.core.events import Forecast
from edge_agent.pipeline.channels import Channels
from edge_agent.pipeline.prediction import NoPath
from edge_agent.pipeline.prospect import Prospect

RELEASE = 0.05  # how far the risk must fall below the level that warns
HOLD = 0.2  # horizons for which it must stay there; a whole one if the warning had only just cleared before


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

    def update(self, at: float, horizon_s: float, risk: float, sensitivity: float) -> bool:
        warn, calm = risk > 1 - sensitivity or risk == 1, risk <= max(1 - sensitivity - RELEASE, 0)
        if warn and not self.standing:
            self.standing, self._hold = True, 1 if at - self._cleared_at < horizon_s / 2 else HOLD
        if warn or not calm or at < self._worried_at:
            self._worried_at = at
        elif self.standing and at - self._worried_at > self._hold * horizon_s:
            self.standing, self._cleared_at = False, at
        return self.standing


class Lookout:
    """Turns one signal's paths into forecasts."""

    def __init__(self, signal: str, config: Config, channels: Channels) -> None:
        settings = config.signals[signal]
        self._sensitivity, self._limits = sensitivity_of(settings, config), warning_limits(settings)
        self._rise = settings.rise and (channels[settings.rise.over], settings.rise.high)
        self.latch = Latch()
        self._sign = 1 if self._limits[1] < math.inf or self._rise else -1  # of the limit that is being approached

    def review(self, path: Prospect | NoPath, at: float, time: datetime) -> Forecast:
        floor, ceiling = self._limits
        if self._rise and (over := self._rise[0].value + self._rise[1]) < ceiling:
            ceiling = round(over, 6)
        if isinstance(path, NoPath):
            forecast = Forecast(
                signal=path.signal,
                time=time,
                model=path.model,
                horizon_s=[],
                value=[],
                low=[],
                high=[],
                outlook="unknown",
                time_to_limit_s=None,
                reason=path.reason,
            )
        else:
            forecast = self._judge(path, floor, ceiling, at, time)
        if math.isfinite(limit := ceiling if self._sign > 0 else floor):
            forecast.limit = limit
        return forecast

    def _judge(self, path: Prospect, floor: float, ceiling: float, at: float, time: datetime) -> Forecast:
        forecast = Forecast(
            signal=path.signal,
            time=time,
            model=path.model,
            horizon_s=path.horizon_s,
            value=path.value,
            low=path.low,
            high=path.high,
            outlook="safe",
            time_to_limit_s=None,
            out_of_range=path.out_of_range,
        )
        if ceiling == -floor == math.inf:
            if self._rise:
                forecast.outlook, forecast.reason = "unknown", f"{self._rise[0].name}: {self._rise[0].fault}"
            return forecast
        rising, falling = path.risk(ceiling, 1), path.risk(floor, -1) if floor > -math.inf else 0.0
        if rising != falling:
            self._sign = 1 if rising > falling else -1
        forecast.risk = risk = rising if rising > falling else falling
        if (risk or self.latch.standing) and self.latch.update(at, path.horizon_s[-1], risk, self._sensitivity):
            forecast.outlook = "reaching-limit"
            forecast.time_to_limit_s = path.time_to(ceiling if self._sign > 0 else floor, self._sign)
        return forecast
