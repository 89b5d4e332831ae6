"""A path held against its signal's limit."""

import math
from datetime import datetime

import numpy as np

from edge_agent.config.settings import Config
from edge_agent.core.events import Forecast, Outlook
from edge_agent.pipeline.prediction import NoPath, Path


class Lookout:
    def __init__(self, signal: str, config: Config) -> None:
        settings = config.signals[signal]
        self._limit = settings.high
        self._lean = 2 * (config.warnings.sensitivity if settings.sensitivity is None else settings.sensitivity) - 1
        self._warning = False

    def review(self, path: Path | NoPath, at: float, time: datetime) -> Forecast:
        if isinstance(path, Path) and not math.isfinite(path.low.sum() + path.value.sum() + path.high.sum()):
            path = NoPath(path.signal, path.model, "the forecast is not a number")
        if isinstance(path, NoPath):
            return Forecast(
                signal=path.signal, time=time, model=path.model, horizon_s=[], value=[], low=[], high=[],
                outlook="unknown", time_to_limit_s=None, limit=self._limit, reason=path.reason,
            )  # fmt: skip
        left = None
        if self._limit is not None:
            over = path.value + (self._lean + 0.3 * self._warning) * (path.high - path.value) >= self._limit
            left = 0.0 if path.now >= self._limit else float(path.horizon_s[over.argmax()]) if over.any() else None
        self._warning = left is not None
        outlook: Outlook = "reaching-limit" if self._warning else "safe"
        horizon_s, value, low, high = (
            np.array([path.horizon_s, path.value, path.low, path.high], float).round(4).tolist()
        )
        return Forecast(
            signal=path.signal, time=time, model=path.model, horizon_s=horizon_s, value=value, low=low, high=high,
            outlook=outlook, time_to_limit_s=left, limit=self._limit, out_of_range=path.out_of_range,
        )  # fmt: skip
