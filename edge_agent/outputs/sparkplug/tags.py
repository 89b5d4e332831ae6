"""Which metrics there are, and which of them have changed.

A device has its signals. Forecasts, estimates and alarms belong to the node, so that a device's death does not take
its sensor alarm with it.
"""

from collections.abc import Iterable, Iterator
from datetime import datetime

from edge_agent.core.events import Reading
from edge_agent.outputs.live import LiveState
from edge_agent.outputs.sparkplug.payloads import BOOLEAN, DOUBLE, QUALITY_BAD, QUALITY_GOOD, STRING, Metric, now_ms

Tag = tuple[str, int, float | str | None, str | None]  # name, type, value, units


def to_ms(time: datetime) -> int:
    return round(time.timestamp() * 1000)


def alarm_name(source: str, kind: str) -> str:
    return f"Alarms/{source.replace('.', '/', 1)}/{kind}"


def node_tags(live: LiveState, source: str, at: float) -> Iterator[Tag]:
    path = source.replace(".", "/", 1)
    if source in live.catalog.forecasts:
        forecast, units = live.forecast(source, at), live.points[source].units
        yield f"Forecasts/{path}/Outlook", STRING, forecast.outlook, None
        yield f"Forecasts/{path}/Time to limit", DOUBLE, forecast.time_to_limit_s, "s"
        yield f"Forecasts/{path}/Value", DOUBLE, forecast.value, units
        yield f"Forecasts/{path}/Low", DOUBLE, forecast.low, units
        yield f"Forecasts/{path}/High", DOUBLE, forecast.high, units
    if source in live.catalog.estimates:
        sample, units = live.value(source, at), live.points[source].units
        yield f"Estimates/{path}/Value", DOUBLE, sample.value, units
        yield f"Estimates/{path}/Low", DOUBLE, sample.low, units
        yield f"Estimates/{path}/High", DOUBLE, sample.high, units
        yield f"Estimates/{path}/Quality", STRING, sample.quality, None
    if (point := live.points.get(source)) and point.has_recipes:
        yield f"States/{path}/Recipe", STRING, live.recipe(source) or "", None
    if point and point.limits.off_when:
        yield f"States/{path}/Off", BOOLEAN, live.off(source), None
    active = live.active(source)
    for kind in live.catalog.alarms.get(source, ()):
        yield alarm_name(source, kind), BOOLEAN, kind in active, None


def device_tags(live: LiveState, device: str, at: float) -> Iterator[Tag]:
    for signal in live.config.devices[device].signal:
        yield signal.name, DOUBLE, live.value(f"{device}.{signal.name}", at).value, signal.units


class ReportedMetrics:
    """What the host was last told of a node or device, so that only changes are sent."""

    def __init__(self) -> None:
        self._values: dict[str, object] = {}

    def __contains__(self, name: str) -> bool:
        return name in self._values

    def birth(self, tags: Iterable[Tag]) -> list[Metric]:
        time_ms = now_ms()
        return [self._tell(name, datatype, value, time_ms, units) for name, datatype, value, units in tags]

    def changes(self, tags: Iterable[Tag]) -> list[Metric]:
        time_ms, told = now_ms(), self._values
        return [self._tell(name, datatype, value, time_ms) for name, datatype, value, _ in tags if told[name] != value]

    def changes_in(self, reading: Reading) -> list[Metric]:
        told = self._values
        if reading.values == told:
            return []
        time_ms = to_ms(reading.time)
        changed = [(name, value) for name, value in reading.values.items() if told.get(name, ...) != value]
        return [self._tell(name, DOUBLE, value, time_ms) for name, value in changed]

    def _tell(self, name: str, kind: int, value: float | str | None, time_ms: int, units: str | None = None) -> Metric:
        was_null, self._values[name] = self._values.get(name) is None, value
        quality = QUALITY_BAD if value is None else QUALITY_GOOD if was_null else None
        return Metric(name, kind, value, time_ms, quality, units)
