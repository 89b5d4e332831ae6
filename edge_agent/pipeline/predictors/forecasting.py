"""Runs every predictor, keeps a fault in one from the others, and gives each signal one forecast."""

import math
from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import Any

import structlog

from edge_agent.config.settings import Config
from edge_agent.core.alarm_kinds import MODEL
from edge_agent.core.commands import CommandRefused, LabValue, ResetBaseline
from edge_agent.core.errors import suggest
from edge_agent.core.events import Condition, Estimate, Forecast
from edge_agent.core.health import ModelHealth
from edge_agent.pipeline.predictors.arbitration import Arbiter
from edge_agent.pipeline.predictors.builtin.forecaster import BuiltinForecaster
from edge_agent.pipeline.predictors.prediction import Predictor, Result, no_forecast
from edge_agent.pipeline.signals.channels import Channels

RETRY_S = 10

log = structlog.get_logger()


def load_predictors(config: Config, channels: Channels) -> list[Predictor]:
    predictors: list[Predictor] = [BuiltinForecaster(config, channels)]
    if config.model:
        from edge_agent.pipeline.predictors.trained.load import load_models

        predictors += load_models(config, channels)
    return predictors


class Forecasting:
    def __init__(self, config: Config, channels: Channels) -> None:
        self._predictors = load_predictors(config, channels)
        self.forecasts: dict[str, str] = {}
        self.estimates: dict[str, str | None] = {}
        self.inputs: dict[str, tuple[str, ...]] = {}
        self.overruled: list[Forecast] = []  # those of the last step that were not published
        self._arbiters: dict[str, Arbiter] = {}
        for predictor in self._predictors:
            self._arbiters |= {name: Arbiter(channels[name]) for name in predictor.forecasts if name in self.forecasts}
            self.forecasts |= predictor.forecasts
            self.estimates |= predictor.estimates
            self.inputs |= predictor.inputs
        self._retry_at = [-math.inf] * len(self._predictors)
        self._working: list[bool | None] = [None] * len(self._predictors)

    @property
    def due(self) -> float:
        """Asked after every reading, so it builds no list."""
        due = math.inf
        for index, predictor in enumerate(self._predictors):
            if predictor.due < due:
                due = min(due, max(predictor.due, self._retry_at[index]))
        return due

    def step(self, at: float, time: datetime) -> list[Result]:
        results: list[Result] = []
        self.overruled.clear()
        for index, predictor in enumerate(self._predictors):
            if at < predictor.due or at < self._retry_at[index]:
                continue
            try:
                found = predictor.step(at, time)
                results += self._arbitrate(found, at)
            except Exception as error:
                self._retry_at[index] = at + RETRY_S
                if self._working[index] is not False:
                    log.exception("predictor failed")
                results += self._arbitrate(_withdraw(predictor, f"the model has failed: {error}", time), at)
                self._working[index] = False
            else:
                if found and not self._working[index]:
                    results += (Condition(name, MODEL, False, f"{name} works again") for name in _models(predictor))
                    self._working[index] = True
        return results

    def explain(self, forecast: Forecast) -> None:
        for predictor in self._predictors:
            predictor.explain(forecast)

    def command(self, command: LabValue | ResetBaseline, at: float, time: datetime) -> str:
        for predictor in self._predictors:
            if (reply := predictor.command(command, at, time)) is not None:
                return reply
        raise CommandRefused(f'There is no estimate "{command.signal}". {suggest(command.signal, self.estimates)}')

    def health(self) -> list[ModelHealth]:
        return [figures for predictor in reversed(self._predictors) for figures in predictor.health()]

    def snapshot(self, at: float) -> dict[str, Any]:
        state: dict[str, Any] = {}
        for predictor in self._predictors:
            state.setdefault(predictor.section, {}).update(predictor.snapshot(at))
        return state

    def restore(self, state: dict[str, Any], at: float, downtime_s: float) -> None:
        for predictor in self._predictors:
            predictor.restore(state.get(predictor.section, {}), at, downtime_s)

    def _arbitrate(self, results: Iterable[Result], at: float) -> Iterable[Result]:
        if not self._arbiters:
            return results
        kept: list[Result] = []
        for each in results:
            if (
                isinstance(each, Forecast)
                and (arbiter := self._arbiters.get(each.signal))
                and not arbiter.speaks(each, at)
            ):
                self.overruled.append(each)
            else:
                kept.append(each)
        return kept


def _withdraw(predictor: Predictor, reason: str, time: datetime) -> Iterator[Result]:
    """Leave no number of a failed predictor standing."""
    yield from (no_forecast(name, model, reason, time) for name, model in predictor.forecasts.items())
    for name in predictor.estimates:
        model, _, target = name.partition(".")
        yield Estimate(time=time, model=model, target=target, value=None, low=None, high=None, reason=reason)
    yield from (Condition(name, MODEL, True, f"{name}: {reason}") for name in _models(predictor))


def _models(predictor: Predictor) -> list[str]:
    return sorted({*predictor.forecasts.values(), *(name.partition(".")[0] for name in predictor.estimates)})
