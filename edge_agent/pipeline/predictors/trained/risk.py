"""A trained model's path and band, held against the signal's limits."""

import math
from typing import NamedTuple

from edge_agent.core.events import Forecast
from edge_agent.pipeline.predictors.prediction import is_limited, mark_unlimited, nearest_limits
from edge_agent.pipeline.signals.channels import Channel, Channels

# A plant's errors are mostly small with a few large ones, as in Laplace's distribution.
BAND_EDGE = math.log(10)  # its scales from the path to each edge of a 90% band


class Unrounded(NamedTuple):
    """A path before it was rounded to the readings that its sensor can give, which are `resolution` apart."""

    path: list[float]
    resolution: float


def assess(
    forecast: Forecast, now: float, channel: Channel, channels: Channels, unrounded: Unrounded | None = None
) -> None:
    """Fill in the risk, the limit that it is of, and when that is expected."""
    floor, ceiling = nearest_limits(channel, channels)
    if not is_limited(floor, ceiling):
        return mark_unlimited(forecast, channel, channels)
    sides = [
        (*_approach(forecast, now, each, sign, unrounded), each)
        for each, sign in ((ceiling, 1), (floor, -1))
        if math.isfinite(each)
    ]
    forecast.risk, forecast.time_to_limit_s, forecast.limit = max(sides, key=lambda side: side[0])
    if max(forecast.high) >= ceiling or min(forecast.low) <= floor:
        forecast.outlook = "watch"
    return None


def _approach(
    forecast: Forecast, now: float, limit: float, sign: int, unrounded: Unrounded | None
) -> tuple[float, float]:
    """The chance of reaching the limit, and when the path gets there or is nearest."""
    before_s, room = 0.0, sign * (limit - now)
    if room <= 0:
        return 1.0, 0.0
    path, resolution = unrounded or (forecast.value, 0.0)
    if resolution:
        # A sensor that goes from 64.9 to 65.9 passes 65 when the truth passes 65.4.
        room = (max(math.ceil(room / resolution - 1e-3), 1) - 0.5) * resolution
    before, nearest, nearest_s, crossing_s = room, math.inf, 0.0, None
    far, near = (forecast.low, forecast.high)[::sign]
    for ahead_s, exact, value, near_edge, far_edge in zip(
        forecast.horizon_s, path, forecast.value, near, far, strict=True
    ):
        gap = room - sign * (exact - now)
        widths = gap / (abs((near_edge if gap > 0 else far_edge) - value) + 1e-12)
        if widths <= nearest:
            nearest, nearest_s = widths, ahead_s
        if gap <= 0 and crossing_s is None:
            crossing_s = before_s + (ahead_s - before_s) * before / (before - gap)
        before_s, before = ahead_s, gap
    tail = math.exp(-BAND_EDGE * abs(nearest)) / 2
    return min(round(tail if nearest > 0 else 1 - tail, 3), 0.999), max(round(crossing_s or nearest_s, 1), 0.1)
