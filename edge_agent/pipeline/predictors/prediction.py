"""What every predictor, trained or built in, has in common."""

import math
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any, Protocol

import numpy as np

from edge_agent.core.arrays import Floats
from edge_agent.core.commands import LabValue, ResetBaseline
from edge_agent.core.events import Condition, Estimate, Forecast
from edge_agent.core.health import ModelHealth
from edge_agent.pipeline.signals.channels import Channel, Channels

BUILTIN = "builtin"
OFF = "machine off"
MOST_RECIPES = 32  # for each signal; what was learned under the one longest unused is forgotten
DIGITS = 5
_SIZES = 10.0 ** np.arange(-14, DIGITS)
_UNITS = 10.0 ** np.arange(DIGITS + 14, -1, -1)[:, None, None]  # for a signal below each size, and above the last

Result = Forecast | Estimate | Condition


class Predictor(Protocol):
    """Reads its signals from their channels. Its forecasts give a risk; `EarlyWarnings` decides whether to warn."""

    section: str  # of the saved state
    forecasts: dict[str, str]  # signal -> model
    estimates: dict[str, str | None]  # estimate -> units
    inputs: dict[str, tuple[str, ...]]  # what each of those cannot do without

    @property
    def due(self) -> float: ...

    def step(self, at: float, time: datetime) -> Sequence[Result]: ...

    def command(self, command: LabValue | ResetBaseline, at: float, time: datetime) -> str | None:
        """The reply, or None if the command is for another predictor. Raises `CommandRefused`."""

    def explain(self, forecast: Forecast) -> None:
        """Add what it knows of a warning's cause and cure."""

    def health(self) -> list[ModelHealth]: ...

    def snapshot(self, at: float) -> dict[str, Any]: ...

    def restore(self, state: dict[str, Any], at: float, downtime_s: float) -> None: ...


def no_forecast(signal: str, model: str, reason: str, time: datetime) -> Forecast:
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
        reason=reason,
    )


def rounded(lines: Floats) -> list[list[list[float]] | None]:
    """Signals x lines x points, each signal rounded to its own size; None for one that is not all numbers."""
    size = np.maximum.reduce(np.abs(lines), (1, 2))
    unit = _UNITS.take(_SIZES.searchsorted(size, "right"), 0)
    short: list[list[list[float]] | None] = (np.rint(lines * unit) / unit).tolist()
    for signal, largest in enumerate(size.tolist()):
        if not largest < 1e200:
            short[signal] = None
    return short


def nearest_limits(channel: Channel, channels: Mapping[str, Channel]) -> tuple[float, float]:
    """The first limit that a falling signal meets, and the first that a rising one does; infinite for none."""
    limits = channel.limits
    if (rise := limits.rise) and (over := channels[rise.over].value + rise.high) < limits.ceiling:
        return limits.floor, round(over, 6)
    return limits.floor, limits.ceiling


def mark_unlimited(forecast: Forecast, channel: Channel, channels: Channels) -> None:
    """For a signal with no limit at present. That is no all-clear if its limit rests on a signal that has failed."""
    if rise := channel.limits.rise:
        forecast.outlook, forecast.reason = "unknown", f"{rise.over}: {channels[rise.over].fault}"
    forecast.risk = forecast.limit = forecast.time_to_limit_s = None


def is_limited(floor: float, ceiling: float) -> bool:
    return floor > -math.inf or ceiling < math.inf
