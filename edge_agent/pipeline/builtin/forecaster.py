"""Forecasts for every signal that has a limit."""

import math
from datetime import datetime
from typing import Any

import numpy as np

from edge_agent.config.settings import Config
from edge_agent.core.commands import Refused
from edge_agent.core.events import Condition, Estimate
from edge_agent.core.health import ModelHealth
from edge_agent.pipeline.channels import Channels
from edge_agent.pipeline.prediction import NoPath, Path

BUILTIN = "builtin"


class Builtin:
    def __init__(self, config: Config, channels: Channels) -> None:
        self._channels = [channels[name] for name, signal in config.signals.items() if signal.levels]
        self.forecasts = {channel.name: BUILTIN for channel in self._channels}
        self.estimates: dict[str, str | None] = {}
        self.due = -math.inf if self._channels else math.inf
        self._horizon_s = config.warnings.horizon * np.arange(1, 11) / 10
        self._lagged = np.full(len(self._channels), np.nan)

    def step(self, at: float, time: datetime) -> list[Path | NoPath | Estimate | Condition]:
        self.due = at + 5
        now = np.array([channel.value for channel in self._channels])
        self._lagged = np.where(np.isnan(self._lagged), now, self._lagged + 0.08 * (now - self._lagged))
        rise = (now - self._lagged)[:, None] * 5 * (1 - np.exp(-self._horizon_s / 300))
        return [
            NoPath(each.name, BUILTIN, each.fault)
            if each.fault
            else Path(each.name, BUILTIN, x, self._horizon_s, x + up, x + up - abs(up), x + up + abs(up))
            for each, x, up in zip(self._channels, now.tolist(), rise, strict=True)
        ]

    def reset_baseline(self, signal: str) -> str:
        raise Refused(f'"{signal}" has no baseline')

    def health(self) -> list[ModelHealth]:
        return [ModelHealth(model=BUILTIN, signal=signal) for signal in self.forecasts]

    def snapshot(self, at: float) -> dict[str, Any]:
        return {}

    def restore(self, state: dict[str, Any], at: float, downtime_s: float) -> None:
        pass
