"""What a notification says. It is worded as it is sent, so one that waited out an outage is still true."""

from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime

import msgspec

from edge_agent.core.alarm_kinds import ALARM_KINDS
from edge_agent.core.events import Alarm
from edge_agent.core.text.durations import format_duration
from edge_agent.outputs.live import LiveState

MOST_LISTED = 10


class Notification(msgspec.Struct):
    title: str
    body: str
    level: str  # Apprise's notification type


def compose(live: LiveState, alarms: Sequence[Alarm], after: float) -> Notification | None:
    """`alarms` come most urgent first. Several are folded into one message."""
    if not alarms:
        return None
    first, gateway = alarms[0], live.config.gateway.name
    title = f"{gateway}: {first.kind} on {first.signal}"
    lines = list(_details(live, first))
    if after:
        title += f", unacknowledged after {format_duration(after)}"
    if others := alarms[1:]:
        title += f", and {len(others)} more"
        lines += ["", "Also:", *(_summary(live, alarm) for alarm in others[:MOST_LISTED])]
    if unlisted := Counter(alarm.kind for alarm in others[MOST_LISTED:]):
        lines.append("And " + ", ".join(f"{count} {kind}" for kind, count in unlisted.items()))
    return Notification(
        title, "\n".join(lines), "failure" if ALARM_KINDS[first.kind].severity == "alarm" else "warning"
    )


def stands(live: LiveState, alarm: Alarm) -> bool:
    latest = live.alarms.get(alarm.signal, {}).get(alarm.kind)
    return latest is not None and latest.active and latest.occurrence == alarm.occurrence


def _summary(live: LiveState, alarm: Alarm) -> str:
    return f"- {alarm.kind}, {_when(alarm.time)}: {alarm.message}" + ("" if stands(live, alarm) else " (since ended)")


def _details(live: LiveState, alarm: Alarm) -> Iterator[str]:
    name, kind, at = alarm.signal, ALARM_KINDS[alarm.kind], live.clock()
    yield alarm.message
    yield f"Raised: {_when(alarm.time)}" + ("" if stands(live, alarm) else ". It has since ended.")
    if point := live.points.get(name):
        value, units = live.value(name, at), f" {point.units}" if point.units else ""
        yield f"Now: no value ({value.reason})" if value.value is None else f"Now: {value.value:g}{units}"
        forecast, _ = live.path(name, at) or (None, 0)
        limit = live.limits(name).get(kind.limit or "high")
        if forecast and forecast.limit is not None and not kind.limit:
            limit = forecast.limit
        if limit is not None:
            yield f"Limit: {limit:g}{units}" + (f" (recipe {recipe})" if (recipe := live.recipe(name)) else "")
        if forecast and forecast.outlook == "reaching-limit" and stands(live, alarm):
            if left := live.forecast(name, at).time_to_limit_s:
                yield f"Time left: {format_duration(max(round(left), 1))}"
            if forecast.cause:
                yield f"Cause: {forecast.cause}"
            if forecast.advice:
                yield f"Advice: {live.advice_in_words(forecast.advice)}"
    if stands(live, alarm):
        yield f"What to do: {kind.action}"


def _when(time: datetime) -> str:
    local = time.astimezone()
    return local.strftime("%H:%M:%S %Z" if local.date() == datetime.now(UTC).astimezone().date() else "%F %H:%M %Z")
