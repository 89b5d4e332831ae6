"""A path in plain numbers, rounded for publishing: how near it comes to a limit, and when it gets there."""

import math
from dataclasses import dataclass

import numpy as np

from edge_agent.pipeline.predictors.prediction import Floats, Path

DIGITS = 5
# A median clings to the present reading of a coarse sensor, so a path that leaves it by 0.3 of a step means the next.
EARLY_STAIR = 0.7
Line = list[float]
_SIZES = 10.0 ** np.arange(-14, DIGITS)
_UNITS = 10.0 ** np.arange(DIGITS + 14, -1, -1)  # for a signal below each size, and above the last


def compact(lines: Floats) -> list[list[Line] | None]:
    """Signals x lines x points, each signal rounded to its own size; None for one that is not all numbers."""
    size = np.abs(lines).max(axis=(1, 2))
    sound = size < 1e200
    unit = _UNITS[_SIZES.searchsorted(size, "right"), None, None]
    rounded = np.rint(lines * unit) / unit
    return [rows if usable else None for rows, usable in zip(rounded.tolist(), sound.tolist(), strict=True)]


@dataclass(slots=True)
class Prospect:
    signal: str
    model: str
    now: float
    horizon_s: Line
    value: Line
    low: Line
    high: Line
    # The doubt that warnings are drawn from. The band may be wider, since it also allows for loads not yet begun:
    # were warnings drawn from that, a machine that sits just under its limit would never rest.
    least: Line
    most: Line
    course: Line  # if all goes on as it is
    resolution: float  # of the sensor; zero if unknown
    trained: bool = False  # its doubt is then its band
    out_of_range: tuple[str, ...] = ()

    @staticmethod
    def of(path: Path, reading: float, resolution: float) -> "Prospect | None":
        """`reading` is the sensor's latest, or NaN; the path may start from a mean of several."""
        lines = compact(np.array([(path.value, path.low, path.high)], float))[0]
        now = reading if math.isfinite(reading) else float(path.now)
        if lines is None or not math.isfinite(now):
            return None
        value, low, high = lines
        start = path.signal, path.model, now, path.horizon_s.astype(float).round(3).tolist()
        return Prospect(*start, value, low, high, low, high, value, resolution, True, path.out_of_range)

    def risk(self, limit: float, sign: int) -> float:
        """0 until the near edge of the doubt touches the limit, a half when the path does, 1 when the far edge does.

        `sign` is 1 for a high limit and -1 for a low one.
        """
        if sign * (self.now - limit) >= 0:
            return 1.0
        if self.trained:
            limit = self._stair(limit, sign, EARLY_STAIR)
        if max(self.most) < limit if sign > 0 else min(self.least) > limit:
            return 0.0
        far, near = (self.least, self.most)[::sign]
        lean = min(
            (gap := sign * (limit - value)) / (abs((near_edge if gap > 0 else far_edge) - value) + 1e-12)
            for value, near_edge, far_edge in zip(self.value, near, far, strict=True)
        )
        if lean > 0 and not self.trained:
            lean = math.sqrt(lean)  # this edge lets a duty cycle run on, which only a high sensitivity should fear
        return round(min(max((1 - lean) / 2, 0), 1), 3)

    def time_to(self, limit: float, sign: int) -> float | None:
        """When the course, or else the path, reaches the limit, if either does."""
        if sign * (self.now - limit) >= 0:
            return 0.0
        distance = sign * (self._stair(limit, sign, 0.5) - self.now)  # in whole degrees, 69.5 already reads as 70
        for line in (self.course, self.value):
            before_s, before = 0.0, distance
            for ahead_s, value in zip(self.horizon_s, line, strict=True):
                if (left := distance - sign * (value - self.now)) <= 0:
                    return max(round(before_s + (ahead_s - before_s) * before / (before - left), 1), 0.1)
                before_s, before = ahead_s, left
        return None

    def _stair(self, limit: float, sign: int, early: float) -> float:
        """The first value at or beyond the limit that the sensor can read, less a share of one of its steps."""
        if not self.resolution or math.isinf(limit):
            return limit
        stairs = max(math.ceil(sign * (limit - self.now) / self.resolution - 0.01), 1)
        return self.now + sign * self.resolution * (stairs - early)
