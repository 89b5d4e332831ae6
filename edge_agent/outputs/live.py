"""The present state that every output reads: values, forecasts and alarms, and when they are too old to show."""

import math
import time
from collections.abc import Callable
from functools import cached_property
from typing import Literal, NamedTuple

from edge_agent.config.sections.limits import Limits
from edge_agent.config.settings import Config
from edge_agent.config.staleness import SHORTEST_LIFETIME_S, lifetime_s
from edge_agent.core import faults
from edge_agent.core.alarm_kinds import GATEWAY, MODEL, RANKS
from edge_agent.core.errors import UserError
from edge_agent.core.events import Advice, Alarm, Estimate, Event, Forecast, HeldLabValue, Outlook, Reading, SignalState
from edge_agent.core.health import Health
from edge_agent.core.signal_catalog import SignalCatalog

STALE_S = SHORTEST_LIFETIME_S  # without a beat
STALLED, FORECASTING_FAILED = "gateway stalled", "forecasting failed"
SILENCE = faults.PASSING | {faults.BUS_DOWN, faults.EXPIRED, faults.NO_READING}

Quality = Literal["good", "uncertain", "fault", "stale", "waiting"]


class Point(NamedTuple):
    """A signal or an estimate."""

    owner: str  # its device or model
    label: str  # its name there
    limits: Limits  # as configured; `LiveState.limits` has those in force
    units: str | None
    estimated: bool
    has_recipes: bool


class LiveValue(NamedTuple):
    """`reason` says why the quality is not good. Only an estimate has a band, or a value though it is uncertain."""

    quality: Quality
    value: float | None = None
    reason: str | None = None
    age_s: float | None = None
    low: float | None = None
    high: float | None = None


class LiveForecast(NamedTuple):
    """A forecast as it stands now: the time to the limit counts down, and the values are those at the horizon."""

    outlook: Outlook = "unknown"
    time_to_limit_s: float | None = None
    value: float | None = None
    low: float | None = None
    high: float | None = None
    advice: Advice | None = None


class LiveState:
    def __init__(self, config: Config, catalog: SignalCatalog, clock: Callable[[], float] = time.monotonic) -> None:
        self.config, self.catalog, self.clock = config, catalog, clock
        self.alarms: dict[str, dict[str, Alarm]] = {}  # by source and kind
        self.health: Health | None = None
        self.beats = 0
        self._beat_at = clock()
        self._readings: dict[str, tuple[Reading, float]] = {}
        self._heard_at: dict[str, float] = {}
        self.lifetimes = {name: lifetime_s(config.device_of(name), signal) for name, signal in config.signals.items()}
        self._silence_s = {
            device.name: max(STALE_S, *(lifetime_s(device, signal) for signal in device.signal))
            for device in config.device
        }
        self._forecasts: dict[str, tuple[Forecast, float]] = {}
        self._estimates: dict[str, tuple[Estimate, float]] = {}
        self._states: dict[str, SignalState] = {}

    @cached_property
    def points(self) -> dict[str, Point]:
        units = {name: signal.units for name, signal in self.config.signals.items()} | self.catalog.estimates
        in_recipes = {name for recipe in self.config.recipe for name in recipe.limits}
        points = {}
        for name in units:
            (owner, _, label), limits = name.partition("."), self.config.own_limits.get(name, Limits())
            points[name] = Point(owner, label, limits, units[name], name in self.catalog.estimates, name in in_recipes)
        return points

    def refuse_over(self, most: int, table: str) -> None:
        if len(self.points) > most:
            cause = f"there are {len(self.points)} signals and estimates, and this output takes {most}"
            raise UserError(f"{self.config.file}: [{table}]", cause, "Spread them over several gateways")

    def update(self, event: Event) -> None:
        if isinstance(event, Reading):
            at = self.clock()
            self._readings[event.device] = event, at
            if len(event.faults) < len(event.values) or not all(map(_is_silence, event.faults.values())):
                self._heard_at[event.device] = at
        elif isinstance(event, Forecast):
            self._forecasts[event.signal] = event, self.clock()
        elif isinstance(event, Estimate):
            self._estimates[event.signal] = event, self.clock()
        elif isinstance(event, SignalState):
            self._states[event.signal] = event
        elif isinstance(event, Health):
            self.health = event
        elif event.change == "removed":
            self.alarms.get(event.signal, {}).pop(event.kind, None)
        else:
            self.alarms.setdefault(event.signal, {})[event.kind] = event

    def beat(self) -> None:
        self.beats += 1
        self._beat_at = self.clock()

    def alive(self, at: float) -> bool:
        return at - self._beat_at <= STALE_S

    def value(self, name: str, at: float) -> LiveValue:
        point = self.points[name]
        if not self.alive(at):
            return LiveValue("stale", reason=STALLED)
        if point.estimated and MODEL in self.active(GATEWAY):
            return LiveValue("stale", reason=FORECASTING_FAILED)
        if point.estimated and name in self._estimates:
            estimate, since = self._estimates[name]
            if estimate.value is None:
                return LiveValue("fault", None, estimate.reason, at - since)
            if lost := self._lost_input(name, at):
                return lost
            return LiveValue(
                estimate.quality, estimate.value, estimate.caution, at - since, estimate.low, estimate.high
            )
        if point.estimated or point.owner not in self._readings:
            return LiveValue("waiting", reason=faults.NO_READING)
        reading, since = self._readings[point.owner]
        if (value := reading.values.get(point.label)) is None:
            return LiveValue("fault", None, reading.faults.get(point.label, faults.NO_READING), at - since)
        if at - since > self.lifetimes[name]:
            return LiveValue("stale", None, faults.EXPIRED, at - since)
        return LiveValue("good", value, None, at - since)

    def _lost_input(self, estimate: str, at: float) -> LiveValue | None:
        """A model may not step for minutes, and its estimate must not outlive its inputs. One lost frame is no loss."""
        for name in self.catalog.inputs.get(estimate, ()):
            now = self.value(name, at)
            brief = now.reason == faults.JUMP or now.reason in faults.PASSING
            if now.value is None and not (brief and self.online(self.points[name].owner, at)):
                return LiveValue(now.quality, reason=f"{name}: {now.reason}")
        return None

    def held_lab_value(self, name: str) -> HeldLabValue | None:
        return self._estimates[name][0].held_lab_value if name in self._estimates else None

    def online(self, device: str, at: float) -> bool:
        """Whether the device has answered lately, be it only to say that its probes have failed."""
        return self.alive(at) and at - self._heard_at.get(device, -math.inf) <= self._silence_s[device]

    def path(self, name: str, at: float) -> tuple[Forecast, float] | None:
        """The latest forecast and its age, unless its path has run out or the signal has since failed."""
        if name not in self._forecasts or self.value(name, at).value is None or MODEL in self.active(GATEWAY):
            return None
        forecast, since = self._forecasts[name]
        return None if forecast.horizon_s and at - since > forecast.horizon_s[-1] + STALE_S else (forecast, at - since)

    def forecast(self, name: str, at: float) -> LiveForecast:
        forecast, age = self.path(name, at) or (None, 0)
        if forecast is None or not forecast.value:
            return LiveForecast()
        left = None if forecast.time_to_limit_s is None else round(max(forecast.time_to_limit_s - age, 0.0), 1)
        return LiveForecast(
            forecast.outlook, left, forecast.value[-1], forecast.low[-1], forecast.high[-1], forecast.advice
        )

    def advice_in_words(self, advice: Advice) -> str:
        amount = f"{advice.value:g} {self.points[advice.driver].units or ''}".strip()
        return f"Hold {advice.driver} at {amount} or less"

    def limits(self, name: str) -> dict[str, float]:
        """Those in force, by setting, such as "high"."""
        return self._states[name].limits if name in self._states else self.points[name].limits.levels

    def recipe(self, name: str) -> str | None:
        return self._states[name].recipe if name in self._states else None

    def off(self, name: str) -> bool:
        return name in self._states and self._states[name].off

    def suppressed(self, name: str) -> bool:
        return name in self._states and self._states[name].suppressed

    def beyond(self, name: str, at: float) -> str | None:
        """The setting of the furthest limit that the value is past, even if its alarm is shelved or not yet raised."""
        if (value := self.value(name, at).value) is None:
            return None
        limits = self.limits(name)
        rise = None if self.recipe(name) or self.suppressed(name) else self.points[name].limits.rise
        passed = [key for key in ("high_high", "high") if value >= limits.get(key, math.inf)]
        passed += [key for key in ("low_low", "low") if value <= limits.get(key, -math.inf)]
        if rise and (reference := self.value(rise.over, at).value) is not None and value - reference >= rise.high:
            passed.append("rise")
        return passed[0] if passed else None

    def standing(self) -> list[Alarm]:
        """The active alarms, most urgent first: by kind, then by the time that is left, then the newest."""
        at = self.clock()

        def urgency(alarm: Alarm) -> tuple[int, float, float]:
            left = self.forecast(alarm.signal, at).time_to_limit_s
            return RANKS[alarm.kind], math.inf if left is None else left, -alarm.time.timestamp()

        return sorted((alarm for own in self.alarms.values() for alarm in own.values() if alarm.active), key=urgency)

    def active(self, source: str) -> dict[str, Alarm]:
        """The alarms that stand on a source, by kind."""
        return {kind: alarm for kind, alarm in self.alarms.get(source, {}).items() if alarm.active}


def _is_silence(reason: str) -> bool:
    return reason in SILENCE or reason.startswith(faults.BUS_DOWN)
