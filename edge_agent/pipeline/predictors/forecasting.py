"""Trained and built-in predictors, joined so that each signal has one forecast."""

import math
from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import TYPE_CHECKING, Any

import structlog

from edge_agent.config.settings import Config
from edge_agent.core.commands import LabValue, Refused, ResetBaseline
from edge_agent.core.errors import suggest
from edge_agent.core.events import Condition, Estimate, Forecast
from edge_agent.core.health import ModelHealth
from edge_agent.pipeline.predictors.builtin.bank import BUILTIN
from edge_agent.pipeline.predictors.builtin.forecaster import Builtin
from edge_agent.pipeline.predictors.outlook import Lookout
from edge_agent.pipeline.predictors.prediction import NoPath, Path
from edge_agent.pipeline.predictors.prospect import Prospect
from edge_agent.pipeline.signals.channels import Channels

if TYPE_CHECKING:
    from edge_agent.pipeline.predictors.trained.model import TrainedModel

RETRY_S = 10
BRIEF_S = 60  # a warning outlives a restart this short, whatever the first new path says
SILENCE = 1.5  # horizons after its last path at which a trained model gives way; a one-step path must bridge a step
FIRST_PATH_S = 10  # how long a trained model has for its first path before the built-in one stands in

log = structlog.get_logger()
Finding = Path | Prospect | NoPath | Estimate | Condition
Result = Forecast | Estimate | Condition


class Forecasting:
    def __init__(self, config: Config, channels: Channels) -> None:
        self._trained: list[TrainedModel] = []
        if config.model:
            from edge_agent.pipeline.predictors.trained.load import load_models

            self._trained = load_models(config, channels)
        self._builtin = Builtin(config, channels)
        self._predictors: list[TrainedModel | Builtin] = [*self._trained, self._builtin]
        trained = {signal: model for each in self._trained for signal, model in each.forecasts.items()}
        self.forecasts: dict[str, str] = self._builtin.forecasts | trained
        self.estimates: dict[str, str | None] = {k: v for each in self._trained for k, v in each.estimates.items()}
        self.inputs = {
            name: tuple(stream.signals) for each in self._trained for stream in each.streams for name in stream.outputs
        }
        self._lookouts = {signal: Lookout(signal, config, channels) for signal in self.forecasts}
        self._served_until: dict[str, float] = dict.fromkeys(trained, math.nan)  # by a trained model's latest path
        self._readings = {signal: channels[signal] for signal in trained}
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
        for index, predictor in enumerate(self._predictors):
            if at < predictor.due or at < self._retry_at[index]:
                continue
            try:
                results += self._publish(predictor.step(at, time), at, time)
            except Exception as error:
                self._retry_at[index] = at + RETRY_S
                if self._working[index] is not False:
                    log.exception("predictor failed")
                    results += self._withdraw(predictor, f"the model has failed: {error!r}", at, time)
                self._working[index] = False
            else:
                if not self._working[index]:
                    results += (Condition(name, "model", False, f"{name} works again") for name in _names(predictor))
                self._working[index] = True
        return results

    def command(self, command: LabValue | ResetBaseline, at: float, time: datetime) -> str:
        if isinstance(command, ResetBaseline):
            return self._builtin.reset_baseline(command.signal)
        for predictor in self._trained:
            if command.signal in predictor.estimates:
                return predictor.lab_value(command, at, time)
        raise Refused(f'There is no estimate "{command.signal}". {suggest(command.signal, self.estimates)}')

    def health(self) -> list[ModelHealth]:
        return [figures for predictor in self._predictors for figures in predictor.health()]

    def snapshot(self, at: float) -> dict[str, Any]:
        return {
            "trained": {key: saved for each in self._trained for key, saved in each.snapshot(at).items()},
            BUILTIN: self._builtin.snapshot(at),
            "warned": [signal for signal, lookout in self._lookouts.items() if lookout.latch.standing],
        }

    def restore(self, state: dict[str, Any], at: float, downtime_s: float) -> None:
        for signal in self._lookouts.keys() & state["warned"]:
            self._lookouts[signal].latch.standing = downtime_s < BRIEF_S
        self._builtin.restore(state[BUILTIN], at, downtime_s)
        for predictor in self._trained:
            predictor.restore(state["trained"], at, downtime_s)

    def _publish(self, found: Iterable[Finding], at: float, time: datetime) -> list[Result]:
        results: list[Result] = []
        for item in found:
            if isinstance(item, Path):
                prospect = Prospect.of(item, self._readings[item.signal].value, self._builtin.resolution(item.signal))
                item = prospect or NoPath(item.signal, item.model, "the forecast is not a number")
            if not isinstance(item, (Prospect, NoPath)):
                results.append(item)
            elif item.signal not in self._served_until or self._speaks(item, at):
                results.append(self._lookouts[item.signal].review(item, at, time))
        return results

    def _speaks(self, path: Prospect | NoPath, at: float) -> bool:
        """Whether this is the signal's forecast: its trained model's while that has one, else the built-in one."""
        signal = path.signal
        if path.model != self.forecasts[signal]:
            if math.isnan(self._served_until[signal]):
                self._served_until[signal] = at + FIRST_PATH_S
            # A model that never saw a fault may sleep through one, so the built-in one keeps watch beside it.
            alarmed = isinstance(path, Prospect) and self._lookouts[signal].overrules(path)
            return alarmed or at > self._served_until[signal]
        self._served_until[signal] = -math.inf if isinstance(path, NoPath) else at + SILENCE * path.horizon_s[-1]
        return isinstance(path, Prospect) or signal not in self._builtin.forecasts

    def _withdraw(
        self, predictor: "TrainedModel | Builtin", reason: str, at: float, time: datetime
    ) -> Iterator[Result]:
        """Leave no number of a failed predictor standing."""
        yield from self._publish([NoPath(name, by, reason) for name, by in predictor.forecasts.items()], at, time)
        for name in predictor.estimates:
            model, _, target = name.partition(".")
            yield Estimate(time=time, model=model, target=target, value=None, low=None, high=None, reason=reason)
        yield from (Condition(name, "model", True, f"{name}: {reason}") for name in _names(predictor))


def _names(predictor: "TrainedModel | Builtin") -> list[str]:
    return sorted({*predictor.forecasts.values(), *(name.partition(".")[0] for name in predictor.estimates)})
