"""One built-in model, kept in step with the clock and the channels of its signals."""

import math
from datetime import datetime
from typing import Any

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from edge_agent.config.sections.limits import Limits
from edge_agent.config.settings import Config
from edge_agent.core.alarm_kinds import HOTTER
from edge_agent.core.arrays import Floats
from edge_agent.core.events import Condition, Forecast
from edge_agent.core.health import ModelHealth
from edge_agent.core.text.units import same_units
from edge_agent.pipeline.predictors.builtin.model import BuiltinModel, SignalView
from edge_agent.pipeline.predictors.builtin.network import AHEAD
from edge_agent.pipeline.predictors.builtin.sampling import LARGEST_VALUE, LONGEST_GAP, StepSampler, Timing
from edge_agent.pipeline.predictors.builtin.state import SignalMemory
from edge_agent.pipeline.predictors.prediction import (
    BUILTIN,
    OFF,
    Result,
    mark_unlimited,
    nearest_limits,
    no_forecast,
    rounded,
)
from edge_agent.pipeline.signals.channels import Channel, Channels

PUBLISH_S = 9  # the longest between two forecasts
NEARER = 0.1  # the share of the way to its limit that a signal may move before its risk is worked out again
SEASONS_K = 7  # the allowance for the weather where no driver is a temperature


class SignalGroup:
    def __init__(self, timing: Timing, names: list[str], config: Config, channels: Channels) -> None:
        self.names, self.timing, self._config, self._channels = names, timing, config, channels
        self._signals = [channels[name] for name in names]
        views = [_views(index, name, config) for index, name in enumerate(names)]
        rows = [each[0] for each in views] + [row for each in views for row in each[1:]]
        self.model = BuiltinModel(timing, rows)
        drivers = [config.signals[name].drivers for name in names]
        self._sampler = StepSampler(timing, self._signals, [channels[name] for each in drivers for name in each])
        sides: list[list[int]] = [[] for _ in names]
        for place, row in enumerate(rows):
            sides[row.signal].append(place)
        self._memories = [SignalMemory(self.model, timing, *each) for each in zip(sides, drivers, strict=True)]
        self._untaught = max(zip(map(len, sides), self._memories, strict=True), key=lambda each: each[0])[1].learned()
        self._horizon_s: list[float] = (AHEAD / AHEAD[-1] * timing.horizon_s).round(2).tolist()
        interval_s = max(timing.step_s, timing.poll_s)
        self._publish_s = interval_s / math.ceil(interval_s / PUBLISH_S) if interval_s > PUBLISH_S else PUBLISH_S
        self.due = self._publish_at = self._predicted_at = -math.inf
        self._made: list[Forecast | None] = []  # at the last step
        self._bounds: list[tuple[float, float]] = []
        self._ceilings = np.zeros(len(rows))  # the bound that each row looks at
        self._limits: list[Limits] = []
        self._near: list[tuple[float, float]] = []  # for each signal, the values within which its last risk holds
        self._were_hot = names

    def step(self, at: float, time: datetime) -> list[Result]:
        steps, results = self._sampler.steps_due(at), list[Result]()
        if steps or (self._made and at >= self._publish_at and self._outdated()):
            self._predict(steps, at, time)
            self._publish_at = at
        if self._made and at >= self._publish_at:
            self._publish_at = at + self._publish_s
            results += self._forecasts(at, time)
            results += self._verdicts()
        self.due = min(self._publish_at, self._sampler.due) if self._made else self._sampler.due
        return results

    def health(self) -> list[ModelHealth]:
        found = [self.model.scores.health(index, BUILTIN, name) for index, name in enumerate(self.names)]
        if baseline := self.model.baseline:
            for figures, progress, excess in zip(found, baseline.progress, baseline.excess.tolist(), strict=False):
                figures.baseline_learned = math.floor(100 * progress) / 100
                figures.above_baseline = float(f"{excess:.3g}") if math.isfinite(excess) else None
        return found

    def snapshot(self, at: float) -> dict[str, Any]:
        age_s = at - self._sampler.stepped_at
        return {name: memory.snapshot(age_s) for name, memory in zip(self.names, self._memories, strict=True)}

    def restore(self, state: dict[str, Any], at: float, downtime_s: float) -> None:
        for name, memory in zip(self.names, self._memories, strict=True):
            if name in state and (age_s := memory.restore(state[name])) is not None:
                self._sampler.resume(at - age_s - downtime_s)
        self.model.solve()

    def _outdated(self) -> bool:
        for channel, (low, high), limits in zip(self._signals, self._near, self._limits, strict=True):
            if channel.value < low or channel.value > high or channel.limits is not limits:
                return True
        return False

    def _predict(self, steps: int, at: float, time: datetime) -> None:
        self._made, model = [], self.model  # nothing old outlives a failure
        self._follow_recipes()
        self._follow_limits()
        if steps:
            model.advance(*self._sampler.take(steps > LONGEST_GAP), steps, self._ceilings)
        values, self._predicted_at = [channel.value for channel in self._signals], at
        self._near = [
            (value + NEARER * (floor - value), value + NEARER * (ceiling - value))
            for value, (floor, ceiling) in zip(values, self._bounds, strict=True)
        ]
        # Between steps the trend stands as it was, and a climb past the last peak brings the limit so much nearer.
        now = np.minimum(model.signs * np.array(values, float).take(model.signals), LARGEST_VALUE)
        lines, risk, steps_left = model.predict(self._ceilings - np.fmax(now - model.features.trends.crest(), 0.0))
        risk = np.minimum(np.rint(1000.0 * risk), 999.0) / 1000.0
        left_s = np.minimum(np.multiply(steps_left, self.timing.step_s, dtype=float), self.timing.horizon_s)
        risks = np.array((risk, left_s, model.signs * self._ceilings))
        if len(risk) > len(values):
            risks = risks[:, self._worst_rows(risk)]
        self._made = [
            path
            and Forecast(
                signal=name,
                time=time,
                model=BUILTIN,
                horizon_s=self._horizon_s,
                value=path[0],
                low=path[1],
                high=path[2],
                outlook="watch" if max(path[2]) >= ceiling or min(path[1]) <= floor else "safe",
                time_to_limit_s=left,
                risk=risk,
                limit=limit,
            )
            for name, path, (floor, ceiling), risk, left, limit in zip(
                self.names, rounded(lines[: len(values)]), self._bounds, *risks.tolist(), strict=True
            )
        ]

    def _worst_rows(self, risk: Floats) -> NDArray[np.intp]:
        """For each signal, the row with a limit that has the highest risk; among equals, the nearest to its limit."""
        signals, gaps = self.model.signals, self._ceilings - self.model.features.latest
        order = np.lexsort((gaps, np.where(self._ceilings < np.inf, -risk, 1), signals))
        return order[signals[order].searchsorted(np.arange(len(self.names)))]

    def _follow_limits(self) -> None:
        limits = [channel.limits for channel in self._signals]
        if limits != self._limits or any(each.rise for each in limits):
            self._bounds = [nearest_limits(channel, self._channels) for channel in self._signals]
            (floors, tops), model = np.array(self._bounds, float).T, self.model
            self._ceilings = np.where(model.signs > 0, tops[model.signals], -floors[model.signals])
        self._limits = limits

    def _follow_recipes(self) -> None:
        changed = [each for each in zip(self._memories, self._signals, strict=True) if each[0].recipe != each[1].recipe]
        for memory, channel in changed:
            memory.switch(channel.recipe, self._untaught)
        if changed:
            self.model.solve()

    def _forecasts(self, at: float, time: datetime) -> list[Forecast]:
        """Between steps the last forecast is said again, with the time that has passed taken off."""
        age_s, risk_age_s = at - self._sampler.stepped_at, at - self._predicted_at
        horizon_s = _sooner(self._horizon_s, age_s) if age_s else self._horizon_s
        forecasts = []
        for channel, made, (floor, ceiling) in zip(self._signals, self._made, self._bounds, strict=True):
            if made is None or channel.fault or channel.off:
                forecast = no_forecast(channel.name, BUILTIN, _reason(channel), time)
                forecast.limit = ceiling if ceiling < math.inf else floor if floor > -math.inf else None
            else:
                forecast = replace(made, time=time, horizon_s=horizon_s)
                if not floor < channel.value < ceiling:
                    forecast.risk, forecast.time_to_limit_s = 1.0, 0.0
                    forecast.limit = ceiling if channel.value >= ceiling else floor
                elif math.isinf(made.limit or 0):
                    mark_unlimited(forecast, channel, self._channels)
                elif forecast.risk and forecast.time_to_limit_s:
                    tenths = (10 * (forecast.time_to_limit_s - risk_age_s) + 0.5) // 1  # far quicker than `round`
                    forecast.time_to_limit_s = tenths / 10 if tenths > 0 else 0.1
            forecasts.append(forecast)
        return forecasts

    def _verdicts(self) -> list[Condition]:
        """Repeated while it holds, in case it was suppressed; and once at the start, for an alarm left from before."""
        baseline, conditions = self.model.baseline, []
        hot = {self.names[row]: baseline.excess[row] for row in baseline.hot.nonzero()[0]} if baseline else {}
        for name in self._were_hot:
            if name not in hot:
                conditions.append(Condition(name, HOTTER, False, f"{name} is no hotter than its load explains"))
        for name, excess in hot.items():
            amount = f"{excess:.3g} {self._config.signals[name].units or ''}".rstrip() + " " if excess > 0 else ""
            conditions.append(Condition(name, HOTTER, True, f"{name} runs {amount}hotter than its load explains"))
        self._were_hot = list(hot)
        return conditions


def _views(index: int, name: str, config: Config) -> list[SignalView]:
    """The first is the signal as it is."""
    signal, sensitivity = config.signals[name], config.sensitivity_of(name)
    is_temperature = [config.signals[driver].is_temperature for driver in signal.drivers]
    degrees = 1.8 if same_units(signal.units or "", "°F") else float(signal.is_temperature or signal.units is None)
    seasons = 0 if any(is_temperature) else SEASONS_K * degrees
    return [
        SignalView(index, sign, blind, is_temperature, sensitivity, seasons)
        for blind in ((False, True) if signal.drivers else (False,))
        for sign in ((1.0, -1.0) if config.has_low_limit(name) else (1.0,))
    ]


def _sooner(times_s: list[float], by_s: float) -> list[float]:
    return [(100 * (each - by_s) + 0.5) // 1 / 100 if each > by_s else 0.0 for each in times_s]


def _reason(channel: Channel) -> str:
    if channel.off:
        return OFF
    return channel.fault or ("too large to forecast" if abs(channel.value) > LARGEST_VALUE else "just back from a gap")
