"""The latest of everything, and the one place that decides when it is too old to show."""

import time
from collections.abc import Callable
from functools import cached_property
from typing import Literal, NamedTuple

from edge_agent.config.limits import Limits
from edge_agent.config.settings import Config
from edge_agent.core import faults
from edge_agent.core.catalog import Catalog
from edge_agent.core.events import Alarm, Estimate, Event, Forecast, Outlook, Reading
from edge_agent.core.health import Health

STALE_S = 5.0  # without a beat; also the least that a reading is given
POLLS_TO_EXPIRE = 3
STALLED = "gateway stalled"

Quality = Literal["good", "fault", "stale", "waiting"]


class Point(NamedTuple):
    """A signal or an estimate."""

    owner: str  # its device or model
    label: str  # its name there
    limits: Limits
    units: str | None
    estimated: bool


class Sample(NamedTuple):
    """`value` is None, and `reason` says why, unless the quality is good. Only an estimate has a band."""

    quality: Quality
    value: float | None = None
    reason: str | None = None
    age_s: float | None = None
    low: float | None = None
    high: float | None = None


class Prospect(NamedTuple):
    """A forecast as it stands now: the time to the limit counts down, and the values are those at the horizon."""

    outlook: Outlook = "unknown"
    time_to_limit_s: float | None = None
    value: float | None = None
    low: float | None = None
    high: float | None = None


class Board:
    def __init__(self, config: Config, catalog: Catalog, clock: Callable[[], float] = time.monotonic) -> None:
        self.config, self.catalog, self.clock = config, catalog, clock
        self.alarms: dict[str, dict[str, Alarm]] = {}  # by source and kind
        self.health: Health | None = None
        self.beats = 0
        self._beat_at = clock()
        self._readings: dict[str, tuple[Reading, float]] = {}
        self._forecasts: dict[str, tuple[Forecast, float]] = {}
        self._estimates: dict[str, tuple[Estimate, float]] = {}

    @cached_property
    def points(self) -> dict[str, Point]:
        points = {}
        for name, signal in self.config.signals.items():
            points[name] = Point(name.partition(".")[0], signal.name, signal, signal.units, estimated=False)
        limits = {model.name: model.limits for model in self.config.model}
        for name, units in self.catalog.estimates.items():
            model, _, target = name.partition(".")
            points[name] = Point(model, target, limits.get(model, {}).get(target, Limits()), units, estimated=True)
        return points

    def post(self, event: Event) -> None:
        if isinstance(event, Reading):
            self._readings[event.device] = event, self.clock()
        elif isinstance(event, Forecast):
            self._forecasts[event.signal] = event, self.clock()
        elif isinstance(event, Estimate):
            self._estimates[event.signal] = event, self.clock()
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

    def sample(self, name: str, at: float) -> Sample:
        point = self.points[name]
        if not self.alive(at):
            return Sample("stale", reason=STALLED)
        if point.estimated and name in self._estimates:
            estimate, since = self._estimates[name]
            if estimate.value is None:
                return Sample("fault", None, estimate.reason, at - since)
            return Sample("good", estimate.value, None, at - since, estimate.low, estimate.high)
        if point.estimated or point.owner not in self._readings:
            return Sample("waiting", reason=faults.NO_READING)
        reading, since = self._readings[point.owner]
        if (value := reading.values.get(point.label)) is None:
            return Sample("fault", None, reading.faults.get(point.label, faults.NO_READING), at - since)
        if at - since > self._lifetime(name, point.owner):
            return Sample("stale", None, faults.EXPIRED, at - since)
        return Sample("good", value, None, at - since)

    def _lifetime(self, name: str, owner: str) -> float:
        device = self.config.devices[owner]
        return max(POLLS_TO_EXPIRE * device.poll, STALE_S) if device.bus else self.config.signals[name].max_age

    def online(self, device: str, at: float) -> bool:
        """Whether the device is answering, be it only to say that its probes have failed."""
        samples = (self.sample(f"{device}.{signal.name}", at) for signal in self.config.devices[device].signal)
        silent = (faults.BUS_DOWN, faults.NO_REPLY, faults.UNCONFIRMED, faults.EXPIRED, faults.NO_READING, STALLED)
        return any(sample.reason not in silent for sample in samples)

    def forecast(self, name: str, at: float) -> tuple[Forecast, float] | None:
        """The latest forecast and its age, unless its path has run out or the signal has since failed."""
        if name not in self._forecasts or self.sample(name, at).value is None:
            return None
        forecast, since = self._forecasts[name]
        return None if forecast.horizon_s and at - since > forecast.horizon_s[-1] + STALE_S else (forecast, at - since)

    def prospect(self, name: str, at: float) -> Prospect:
        forecast, age = self.forecast(name, at) or (None, 0)
        if forecast is None or not forecast.value:
            return Prospect()
        left = None if forecast.time_to_limit_s is None else round(max(forecast.time_to_limit_s - age, 0.0), 1)
        return Prospect(forecast.outlook, left, forecast.value[-1], forecast.low[-1], forecast.high[-1])

    @cached_property
    def alarm_kinds(self) -> dict[str, tuple[str, ...]]:
        """Every alarm that this config can raise, by source."""
        kinds: dict[str, tuple[str, ...]] = {"gateway": ("disk", "test")}
        for kind, sources in (("bus", self.config.bus), ("model", self.config.model)):
            for source in sources:
                kinds[source.name] = (*kinds.get(source.name, ()), kind)
        return kinds | self.catalog.alarms

    def active(self, source: str) -> list[str]:
        """The kinds of alarm that stand on a source."""
        return [kind for kind, alarm in self.alarms.get(source, {}).items() if alarm.active]
