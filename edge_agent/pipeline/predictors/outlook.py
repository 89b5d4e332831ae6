"""A path held against its signal's limits: will it reach one, and when?"""

import math
from datetime import datetime

from edge_agent.config.limits import Limits
from edge_agent.config.settings import Config
from edge_agent.config.warnings import Watched
from edge_agent.core.events import Forecast
from edge_agent.pipeline.predictors.prediction import NoPath
from edge_agent.pipeline.predictors.prospect import Prospect
from edge_agent.pipeline.signals.channels import Channels

RELEASE = 0.05  # how far the risk must fall below the level that warns
FURTHER = 1.5  # times a trained model's horizon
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


def warns(risk: float, sensitivity: float) -> bool:
    return risk > 1 - sensitivity or risk == 1


class Latch:
    """A warning that comes at once and goes slowly, so that it cannot chatter."""

    __slots__ = ("_cleared_at", "_hold", "_stands_until", "standing")

    def __init__(self) -> None:
        self.standing = False
        self._hold, self._stands_until, self._cleared_at = HOLD, -math.inf, -math.inf

    def update(self, at: float, horizon_s: float, risk: float, sensitivity: float) -> bool:
        warn, calm = warns(risk, sensitivity), risk <= max(1 - sensitivity - RELEASE, 0)
        if warn and not self.standing:
            self.standing, self._hold = True, 1 if at - self._cleared_at < horizon_s / 2 else HOLD
        if self.standing and (warn or not calm or self._stands_until == -math.inf):  # or has just been restored
            self._stands_until = max(self._stands_until, at + self._hold * horizon_s)
        elif self.standing and at > self._stands_until:
            self.standing, self._cleared_at = False, at
        return self.standing


class Lookout:
    """Turns one signal's paths, from whichever model, into forecasts."""

    def __init__(self, signal: str, config: Config, channels: Channels) -> None:
        settings = config.signals[signal]
        self._sensitivity, (self._floor, self._high) = sensitivity_of(settings, config), warning_limits(settings)
        self._rise = settings.rise and (channels[settings.rise.over], settings.rise.high)
        self.latch = Latch()
        self._sign = 1 if self._high < math.inf or self._rise else -1  # of the limit that is being approached
        self._trained: Prospect | None = None  # the latest
        self._trained_risk, self._surprised, self._expected_at = 0.0, False, -math.inf

    def overrules(self, path: Prospect) -> bool:
        """Whether this path warns where the trained model does not, and that one is surprised or sees less far."""
        risk, trained = max(path.risk(self._ceiling(), 1), path.risk(self._floor, -1)), self._trained
        if trained is None or not warns(risk, self._sensitivity) or warns(self._trained_risk, self._sensitivity):
            return False
        sees_less = path.horizon_s[-1] > FURTHER * trained.horizon_s[-1]
        return sees_less or self._surprised or self._beyond_band(path.now)

    def _beyond_band(self, now: float) -> bool:
        last = self._trained
        return last is not None and (now > last.high[0] if self._sign > 0 else now < last.low[0])

    def review(self, path: Prospect | NoPath, at: float, time: datetime) -> Forecast:
        ceiling = self._ceiling()
        horizon_s, value, low, high = (
            ([], [], [], []) if isinstance(path, NoPath) else (path.horizon_s, path.value, path.low, path.high)
        )
        forecast = Forecast(
            signal=path.signal,
            time=time,
            model=path.model,
            horizon_s=horizon_s,
            value=value,
            low=low,
            high=high,
            outlook="safe",
            time_to_limit_s=None,
        )
        if isinstance(path, NoPath):
            forecast.outlook, forecast.reason = "unknown", path.reason
        else:
            forecast.out_of_range = path.out_of_range
            if ceiling < math.inf or self._floor > -math.inf:
                self._judge(forecast, path, ceiling, at)
            elif self._rise:
                forecast.outlook, forecast.reason = "unknown", f"{self._rise[0].name}: {self._rise[0].fault}"
        if math.isfinite(limit := ceiling if self._sign > 0 else self._floor):
            forecast.limit = limit
        return forecast

    def _ceiling(self) -> float:
        if self._rise and (over := self._rise[0].value + self._rise[1]) < self._high:
            return round(over, 6)
        return self._high

    def _judge(self, forecast: Forecast, path: Prospect, ceiling: float, at: float) -> None:
        rising, falling = path.risk(ceiling, 1), path.risk(self._floor, -1) if self._floor > -math.inf else 0.0
        if rising != falling:
            self._sign = 1 if rising > falling else -1
        forecast.risk = risk = rising if rising > falling else falling
        if path.trained:
            self._surprised = self._beyond_band(path.now)
            self._trained, self._trained_risk = path, risk
        if not self.latch.standing and not self._floor < path.now < ceiling:
            forecast.outlook, forecast.time_to_limit_s = "reaching-limit", 0.0  # too late to warn, so none lingers
        elif (risk or self.latch.standing) and self.latch.update(at, path.horizon_s[-1], risk, self._sensitivity):
            left = path.time_to(ceiling if self._sign > 0 else self._floor, self._sign)
            if left is not None:
                self._expected_at = at + left
            else:  # the warning only stands on: count down what was last said, and then promise nothing sooner
                left = round(self._expected_at - at, 1) if self._expected_at > at + 1 else path.horizon_s[-1]
            forecast.outlook, forecast.time_to_limit_s = "reaching-limit", left
