"""Readings and the time in, events out. The daemon, `predict` and `replay` all drive this."""

import math
from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime
from typing import Any

from msgspec.structs import replace

from edge_agent.config.sections.limits import Limits
from edge_agent.config.settings import Config
from edge_agent.core.alarm_kinds import EARLY_WARNING, GATEWAY, HOTTER, MODEL, SENSOR, TEST, kinds_of
from edge_agent.core.commands import (
    Acknowledge,
    Command,
    CommandRefused,
    LabValue,
    RaiseTestAlarm,
    ResetBaseline,
    Shelve,
)
from edge_agent.core.errors import UserError, suggest
from edge_agent.core.events import Alarm, Condition, Estimate, Event, Forecast, Reading
from edge_agent.core.health import ModelHealth
from edge_agent.core.signal_catalog import SignalCatalog
from edge_agent.core.text.durations import format_duration
from edge_agent.pipeline.alarms.book import AlarmBook
from edge_agent.pipeline.alarms.early_warning import EarlyWarnings
from edge_agent.pipeline.monitor import Monitor
from edge_agent.pipeline.predictors.forecasting import Forecasting
from edge_agent.pipeline.predictors.prediction import BUILTIN
from edge_agent.pipeline.signals.channels import Channels
from edge_agent.pipeline.signals.formulas import Formulas
from edge_agent.pipeline.signals.shortcut import QuietStretches

RETRY_S = 10


class Pipeline:
    def __init__(self, config: Config, run_id: str = "0") -> None:
        """Loads the models, so it is slow and may raise `UserError`. `run_id` makes alarm ids unique across runs."""
        self._config, channels = config, Channels()
        self.alarms = AlarmBook(run_id)
        for name, limits in config.limited.items():
            channels[name].limits = limits
        self._forecasting = Forecasting(config, channels)
        estimate_limits = _estimate_limits(config, self._forecasting.estimates)
        for name, limits in estimate_limits.items():
            channels[name].limits = limits
        self._monitor = Monitor(config, config.limited | estimate_limits, channels, self.alarms)
        self._limits, self._conditioners = self._monitor.limits, self._monitor.conditioners
        inputs = self._monitor.inputs
        self._formulas = Formulas(config, self._conditioners, inputs, self.alarms) if config.formulas else None
        self._early_warnings = EarlyWarnings(config, self._limits, self.alarms, self._forecasting.explain)
        self.overruled = self._forecasting.overruled
        self._started = False
        self._retry_at = self._test_ends = -math.inf
        self.catalog = self._catalog()

    def resume(self, alarms: AlarmBook, time: datetime) -> list[Alarm]:
        """Carry on with the alarms of the run or config before, dropping those that this config cannot raise."""
        self.alarms.take_over(alarms)
        self.alarms.keep_only(self._possible, time)
        self._monitor.rouse()
        self._started = False
        return self.alarms.take()

    @property
    def due(self) -> float:
        """Asked after every reading."""
        if not self._started:
            return -math.inf
        due = min(max(self._forecasting.due, self._retry_at), self.alarms.due, self._monitor.rechecks.due)
        return min(due, self._formulas.due) if self._formulas else due

    @property
    def delaying(self) -> bool:
        return any(watch.delaying for watch in self._limits.values())

    def feed(self, reading: Reading, at: float) -> Sequence[Event]:
        """Nulls, in `reading` itself, what cannot be trusted. It may hold only some of its device's signals."""
        if not self._started:
            self._start(at, reading.time)
        if self._formulas:
            self._formulas.make_way(reading, at)
        self._conditioners[reading.device].feed(reading, at)
        if self._formulas:
            self._formulas.hear(reading, at)
        return self._news(reading.time) if self.alarms.pending or self._monitor.changed else ()

    def tick(self, at: float, time: datetime) -> Sequence[Event]:
        if not self._started:
            self._start(at, time)
        events: list[Event] = []
        if self._formulas and at >= self._formulas.due:
            events += self._formulas.step(at, time)
        if at >= self._monitor.rechecks.due:
            self._monitor.rechecks.run(at, time)
        if at >= self.alarms.due:
            self.alarms.tick(at, time)
        if at >= max(self._forecasting.due, self._retry_at):
            for result in self._predict(at, time):
                if isinstance(result, Condition):
                    self._apply(result, time)
                    continue
                events.append(result)
                if isinstance(result, Forecast):
                    self._early_warnings.review(result, at)
                elif result.value is not None and result.signal in self._limits:
                    self._limits[result.signal].check(result.value, at, time)
        if self.alarms.pending or self._monitor.changed:
            events += self._news(time)
        return events

    def shortcut(self) -> QuietStretches:
        """For a caller that knows the readings to come."""
        return self._monitor.shortcut(self._config)

    def report(self, condition: Condition, at: float, time: datetime) -> Sequence[Event]:
        self._apply(condition, time)
        return self.alarms.take()

    def command(self, command: Command, at: float, time: datetime) -> tuple[str, Sequence[Event]]:
        """The reply and what followed from it. Raises `CommandRefused`."""
        match command:
            case Acknowledge():
                reply = self.alarms.acknowledge(command, time)
            case Shelve():
                reply = self._shelve(command, at, time)
            case RaiseTestAlarm():
                self._test_ends = at + command.duration_s
                self._monitor.rechecks.add(self._recheck_test, at)
                self.alarms.raise_(GATEWAY, TEST, "This is a test alarm", time)
                reply = f"The test alarm stands for {format_duration(command.duration_s)}"
            case LabValue() | ResetBaseline():
                reply = self._forecasting.command(command, at, time)
        return reply, self.alarms.take()

    def health(self) -> list[ModelHealth]:
        return self._forecasting.health()

    def snapshot(self, at: float) -> dict[str, Any]:
        own = {"alarms": self._monitor.snapshot(at), "test_alarm_s": self._test_ends - at}
        own["early_warnings"] = self._early_warnings.snapshot(at)
        return self._forecasting.snapshot(at) | own | {"scales": _scales(self._config)}

    def restore(self, state: dict[str, Any], at: float, downtime_s: float) -> None:
        """What has been seen since the start is newer than any saved timer, and stays."""
        scales = _scales(self._config)
        rescaled = {name for name, scale in state.get("scales", {}).items() if scales.get(name, scale) != scale}
        if "alarms" in state and not self._started:
            self._monitor.restore(state["alarms"], at, downtime_s, rescaled)
            self._test_ends = at + state["test_alarm_s"] - downtime_s
            self._early_warnings.restore(state.get("early_warnings", {}), at - downtime_s)
        signals = self._config.signals.items()
        void = rescaled | {name for name, signal in signals if not rescaled.isdisjoint(signal.drivers)}
        learned = {name: saved for name, saved in state.get(BUILTIN, {}).items() if name not in void}
        self._forecasting.restore(state | {BUILTIN: learned}, at, downtime_s)

    def _start(self, at: float, time: datetime) -> None:
        self._started = True
        self._monitor.start(at, time)
        if self._recheck_test(at, time):
            self._monitor.rechecks.add(self._recheck_test, at)

    def _recheck_test(self, at: float, time: datetime) -> bool:
        if at >= self._test_ends:
            self.alarms.clear(GATEWAY, TEST, "The test alarm has ended", time)
        return at < self._test_ends

    def _news(self, time: datetime) -> Sequence[Event]:
        return [*self._monitor.take_states(time), *self.alarms.take()]

    def _predict(self, at: float, time: datetime) -> Sequence[Forecast | Estimate | Condition]:
        for conditioner in self._conditioners.values():
            conditioner.expire(at)
        try:
            results = self._forecasting.step(at, time)
        except Exception as error:  # the measured limits must outlive any fault in forecasting
            self._retry_at = at + RETRY_S
            return [Condition(GATEWAY, MODEL, True, f"Forecasting has failed: {error!r}")]
        self.alarms.clear(GATEWAY, MODEL, "Forecasting works again", time)
        return results

    def _apply(self, condition: Condition, time: datetime) -> None:
        source, kind = condition.source, condition.kind
        if not condition.active:
            self.alarms.clear(source, kind, condition.message, time)
        elif (
            kind == HOTTER
            and source in self._limits
            and (suppression := self._limits[source].suppression(changeover=False))
        ):
            self.alarms.clear(source, kind, suppression, time, "suppressed")
        else:
            self.alarms.raise_(source, kind, condition.message, time)

    def _shelve(self, command: Shelve, at: float, time: datetime) -> str:
        key = command.signal, command.kind
        if not self._possible(*key):
            raise CommandRefused(f'There is no "{command.kind}" alarm on "{command.signal}". Copy both from the alarm')
        if not command.duration_s:
            self.alarms.unshelve(key, time, command.by, command.note)
            return "Not shelved any more"
        self.alarms.shelve(command, at, time)
        return f"Shelved for {format_duration(command.duration_s)}"

    def _catalog(self) -> SignalCatalog:
        forecasts, estimates, signals = self._forecasting.forecasts, self._forecasting.estimates, self._config.signals
        alarms: dict[str, tuple[str, ...]] = defaultdict(tuple, {GATEWAY: kinds_of("gateway")})
        if self._config.notify:
            alarms[GATEWAY] += kinds_of("notify")
        for bus in self._config.bus:
            alarms[bus.name] += kinds_of("bus")
        for source in dict.fromkeys([*signals, *self._limits]):
            kinds = self._limits[source].kinds if source in self._limits else ()
            if kinds and source in forecasts:
                kinds += (EARLY_WARNING,)
            if source in forecasts and signals[source].drivers:
                kinds += (HOTTER,)
            alarms[source] = (*kinds, SENSOR) if source in signals else kinds
        trained = [signal for signal, model in forecasts.items() if model != "builtin"]
        models = [*forecasts.values(), *(name.partition(".")[0] for name in estimates)]
        for source in [*trained, *estimates, *models]:
            alarms[source] = tuple(dict.fromkeys(alarms[source] + kinds_of("model")))
        return SignalCatalog(forecasts, estimates, dict(alarms), self._forecasting.inputs)

    def _possible(self, source: str, kind: str) -> bool:
        return kind in self.catalog.alarms.get(source, ())


def _scales(config: Config) -> dict[str, str]:
    """What each signal's numbers mean. Nothing that was learned under another scale holds."""
    return {
        name: repr((float(each.scale), float(each.offset), each.raw_range, each.range, each.fahrenheit))
        for name, each in config.signals.items()
    }


def _estimate_limits(config: Config, estimates: dict[str, str | None]) -> dict[str, Limits]:
    if clash := min(estimates.keys() & config.signals.keys(), default=None):
        raise UserError(config.file, f'"{clash}" is both a signal and an estimate', 'Give the [[model]] another "name"')
    found = {}
    for model in config.model:
        targets = [name.partition(".")[2] for name in estimates if name.partition(".")[0] == model.name]
        for target, limits in model.limits.items():
            place, name = f'{config.file}: model "{model.name}", limits', f"{model.name}.{target}"
            if target not in targets:
                cure = suggest(target, targets) if targets else "Put a forecast's limit on its signal"
                raise UserError(place, f'the model estimates no "{target}"', cure)
            found[name] = replace(limits, units=limits.units or estimates[name])
    return found
