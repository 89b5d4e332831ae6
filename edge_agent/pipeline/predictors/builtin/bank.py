"""One thermal model, kept in step with the clock and the channels of its signals."""

import math
from typing import Any

import numpy as np

from edge_agent.config.fieldbus import Signal
from edge_agent.config.settings import Config
from edge_agent.core import faults
from edge_agent.core.events import Condition
from edge_agent.core.health import ModelHealth
from edge_agent.core.units import same_units
from edge_agent.pipeline.predictors.builtin.thermal import Plan, Setting, Thermal
from edge_agent.pipeline.predictors.outlook import sensitivity_of, warning_limits
from edge_agent.pipeline.predictors.prediction import Floats, NoPath
from edge_agent.pipeline.predictors.prospect import Line, Prospect, compact
from edge_agent.pipeline.signals.channels import Channel, Channels

BUILTIN, HOTTER = "builtin", "hotter-than-load"
PUBLISH_S = 9  # the longest between two forecasts
FIRST_READINGS_S = 5  # how long the first step waits to hear from every signal
SLACK = 0.4  # of a step that is one poll long: how early or late its sample may come
SEASONS_K = 7  # the allowance for the weather where no driver is a temperature
LONGEST_DOWNTIME_S = 30 * 86400
LARGEST_VALUE, LARGEST_DRIVER = 1e15, 1e8  # the state holds squares of the first, and fourth powers of the second


class _Means:
    """Of some channels, over each step."""

    def __init__(self, channels: list[Channel], largest: float) -> None:
        self.channels, self.taps, self._largest = channels, [channel.tap() for channel in channels], largest

    def take(self, after_gap: bool) -> tuple[Floats, Floats]:
        """The means and the latest values; NaN for none. A channel that is slower than the step holds its value."""
        both = np.array([[tap.take() for tap in self.taps], [channel.value for channel in self.channels]])
        both[np.abs(both) > self._largest] = np.nan
        return both[1] if after_gap else np.where(np.isnan(both[0]), both[1], both[0]), both[1]


class Bank:
    def __init__(self, plan: Plan, names: list[str], config: Config, channels: Channels) -> None:
        self.names, self._plan = names, plan
        self._settings = settings = [config.signals[name] for name in names]
        drivers = [driver for signal in settings for driver in signal.drivers]
        self._signals = _Means([channels[name] for name in names], LARGEST_VALUE)
        self._drivers = _Means([channels[name] for name in drivers], LARGEST_DRIVER)
        self._thermal = Thermal(plan, [_setting(signal, config) for signal in settings])
        self.resolution = self._thermal.resolution
        self._horizon_s: list[float] = (plan.ahead * plan.step_s).round(2).tolist()
        self._slack = SLACK * plan.step_s * any(config.device_of(name).poll >= plan.step_s for name in names)
        self._publish_s = PUBLISH_S if plan.step_s < PUBLISH_S else plan.step_s / math.ceil(plan.step_s / PUBLISH_S)
        self.due = self._publish_at = -math.inf
        self._next = self._start_by = self._stepped_at = math.nan
        self._paths: list[list[Line] | None] = []
        self._were_hot = names

    def step(self, at: float) -> list[Prospect | NoPath | Condition]:
        step_s, signals = self._plan.step_s, self._signals
        if not self._paths:
            if self._awaits_first_readings(at):
                self.due = at + 0.2
                return []
            self._advance(at, 1 if math.isnan(self._stepped_at) else max(1, round((at - self._stepped_at) / step_s)))
            self._next = at + step_s
        elif at >= self._next + self._slack or (
            at >= self._next - self._slack
            and all(tap.count or channel.fault for tap, channel in zip(signals.taps, signals.channels, strict=True))
        ):
            steps = int((at - self._next + self._slack) / step_s) + 1
            self._advance(at, steps)
            self._next += steps * step_s
        results: list[Prospect | NoPath | Condition] = []
        if at >= self._publish_at:
            self._publish_at = at + self._publish_s
            results = [*self._forecasts(at), *self._verdicts()]
        earliest = self._next - self._slack
        self.due = min(self._publish_at, earliest if at < earliest else self._next + self._slack)
        return results

    def reset_baseline(self, name: str) -> None:
        assert self._thermal.baseline
        self._thermal.baseline.reset(self.names.index(name))

    def health(self) -> list[ModelHealth]:
        found = [self._thermal.scorecard.health(index, BUILTIN, name) for index, name in enumerate(self.names)]
        if baseline := self._thermal.baseline:
            for figures, progress, excess in zip(found, baseline.progress, baseline.excess.tolist(), strict=True):
                figures.baseline_learned = math.floor(100 * progress) / 100
                figures.above_baseline = float(f"{excess:.3g}") if math.isfinite(excess) else None
        return found

    def snapshot(self, at: float) -> dict[str, Any]:
        age_s = at - self._stepped_at if self._stepped_at <= at else math.inf
        return {
            name: {"age_s": age_s, "fits": self._fits(index), **self._thermal.snapshot(index)}
            for index, name in enumerate(self.names)
        }

    def restore(self, state: dict[str, Any], at: float, downtime_s: float) -> None:
        for index, name in enumerate(self.names):
            if saved := state.get(name):
                fits = self._fits(index)
                self._thermal.restore(index, {part: saved[part] for part in fits if fits[part] == saved["fits"][part]})
                self._stepped_at = at - min(saved["age_s"] + downtime_s, LONGEST_DOWNTIME_S)
        self._thermal.solve()

    def _fits(self, index: int) -> dict[str, list[Any]]:
        """The settings under which each part of a snapshot holds. A new poll rate must not cost the baseline."""
        lasting = [self._plan.lag_unit_s, *self._settings[index].drivers]
        return {"baseline": lasting, "forecast": [*lasting, self._plan.horizon_s, self._plan.step_s]}

    def _awaits_first_readings(self, at: float) -> bool:
        if math.isnan(self._start_by):
            self._start_by = at + FIRST_READINGS_S
        return at < self._start_by and any(channel.fault == faults.NO_READING for channel in self._signals.channels)

    def _advance(self, at: float, steps: int) -> None:
        value, raw = self._signals.take(steps > 1)
        drivers = self._drivers.take(steps > 1)[0].reshape(len(value), -1) if self._plan.drivers else None
        self._paths = compact(self._thermal.step(value, raw, drivers, steps))
        self._stepped_at = self._publish_at = at

    def _forecasts(self, at: float) -> list[Prospect | NoPath]:
        age_s = at - self._stepped_at
        horizon_s = [round(max(ahead_s - age_s, 0.0), 2) for ahead_s in self._horizon_s] if age_s else self._horizon_s
        found: list[Prospect | NoPath] = []
        resolutions = self.resolution.tolist()
        for channel, lines, resolution in zip(self._signals.channels, self._paths, resolutions, strict=True):
            if lines is None or channel.fault:
                found.append(NoPath(channel.name, BUILTIN, _reason(channel)))
                continue
            value, low, high, least, most, course = lines
            found.append(
                Prospect(
                    channel.name, BUILTIN, channel.value, horizon_s, value, low, high, least, most, course, resolution
                )
            )
        return found

    def _verdicts(self) -> list[Condition]:
        """Repeated while it holds, in case it was suppressed; and once at the start, for an alarm left from before."""
        baseline, hot = self._thermal.baseline, {}
        if baseline:
            hot = {self.names[index]: index for index in baseline.hot.nonzero()[0].tolist()}
        well = [name for name in self._were_hot if name not in hot]
        conditions = [Condition(name, HOTTER, False, f"{name} is no hotter than its load explains") for name in well]
        for name, index in hot.items():
            assert baseline
            excess, units = float(baseline.excess[index]), self._settings[index].units
            amount = " ".join(filter(None, (f"{excess:.3g}", units))) + " " if excess > 0 else ""
            conditions.append(Condition(name, HOTTER, True, f"{name} runs {amount}hotter than its load explains"))
        self._were_hot = list(hot)
        return conditions


def _setting(signal: Signal, config: Config) -> Setting:
    is_temperature = [config.signals[name].is_temperature for name in signal.drivers]
    degrees = 1.8 if same_units(signal.units or "", "°F") else float(signal.is_temperature or signal.units is None)
    seasons = 0 if any(is_temperature) else SEASONS_K * degrees
    return Setting(warning_limits(signal), sensitivity_of(signal, config), seasons, is_temperature)


def _reason(channel: Channel) -> str:
    return channel.fault or ("too large to forecast" if abs(channel.value) > LARGEST_VALUE else "just back from a gap")
