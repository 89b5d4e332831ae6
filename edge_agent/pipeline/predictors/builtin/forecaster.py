"""The predictor `builtin`: forecasts for every signal that has a limit."""

import math
from datetime import datetime
from typing import Any

from edge_agent.config.settings import Config
from edge_agent.core.commands import CommandRefused, LabValue, ResetBaseline
from edge_agent.core.errors import suggest
from edge_agent.core.events import Forecast
from edge_agent.core.health import ModelHealth
from edge_agent.core.text.durations import format_duration
from edge_agent.pipeline.predictors.builtin.advice import advise, find_cause
from edge_agent.pipeline.predictors.builtin.baseline import LEARNING
from edge_agent.pipeline.predictors.builtin.group import SignalGroup
from edge_agent.pipeline.predictors.builtin.sampling import Timing
from edge_agent.pipeline.predictors.prediction import BUILTIN, Result
from edge_agent.pipeline.signals.channels import Channels


class BuiltinForecaster:
    section = BUILTIN

    def __init__(self, config: Config, channels: Channels) -> None:
        alike: dict[tuple[Timing, int], list[str]] = {}
        for name, signal in config.signals.items():
            if name in config.limited:
                timing = Timing(config.horizon_of(name), float(config.device_of(name).poll))
                alike.setdefault((timing, len(signal.drivers)), []).append(name)
        self._config = config
        self._groups = [SignalGroup(timing, names, config, channels) for (timing, _), names in alike.items()]
        places = {name: (group, row) for group in self._groups for row, name in enumerate(group.names)}
        self._driven = {name: place for name, place in places.items() if config.signals[name].drivers}
        self.forecasts = dict.fromkeys(places, BUILTIN)
        self.estimates: dict[str, str | None] = {}
        self.inputs: dict[str, tuple[str, ...]] = {}
        self.due = -math.inf if places else math.inf

    def step(self, at: float, time: datetime) -> list[Result]:
        results: list[Result] = []
        for group in self._groups:
            if at >= group.due:
                results += group.step(at, time)
        self.due = min(group.due for group in self._groups)
        return results

    def command(self, command: LabValue | ResetBaseline, at: float, time: datetime) -> str | None:
        if not isinstance(command, ResetBaseline):
            return None
        group, row = self._driven.get(command.signal, (None, 0))
        if not (group and group.model.baseline):
            cure = suggest(command.signal, self._driven) if self._driven else "Only a signal with drivers has one"
            raise CommandRefused(f'"{command.signal}" has no baseline. {cure}')
        group.model.baseline.reset(row)
        return f"The next {format_duration(LEARNING * group.timing.lag_unit_s)} of work will be taken as healthy"

    def explain(self, forecast: Forecast) -> None:
        group, row = self._driven.get(forecast.signal, (None, 0))
        if group and forecast.limit is not None and forecast.limit != self._config.limited[forecast.signal].floor:
            signal, features = self._config.signals[forecast.signal], group.model.features
            forecast.cause = find_cause(
                features, row, {name: self._config.signals[name].units for name in signal.drivers}
            )
            if signal.advise:
                forecast.advice = advise(features, row, signal.drivers, signal.advise, forecast.limit)

    def health(self) -> list[ModelHealth]:
        return [figures for group in self._groups for figures in group.health()]

    def snapshot(self, at: float) -> dict[str, Any]:
        return {name: saved for group in self._groups for name, saved in group.snapshot(at).items()}

    def restore(self, state: dict[str, Any], at: float, downtime_s: float) -> None:
        for group in self._groups:
            group.restore(state, at, downtime_s)
