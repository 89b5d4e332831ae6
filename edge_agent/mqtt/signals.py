"""Signals that arrive on MQTT topics, gathered into readings. Like the pipeline, it is handed the time."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

import msgspec

from edge_agent.config.fieldbus import Device, Signal
from edge_agent.core import faults

LARGEST_PAYLOAD = 256 * 1024
CLOCK_SLACK_S = 60  # how far ahead of ours a sender's clock may be
UNDATED = "retained, with no time"
MILLISECONDS_FROM = 1e11  # as Unix seconds this is the year 5138; as milliseconds, 1973
CLOCK_SET_FROM = datetime(2000, 1, 1, tzinfo=UTC)  # anything earlier is a counter, or a clock that was never set

OnValues = Callable[[str, dict[str, float | None], dict[str, str], dict[str, datetime]], None]


class _Unusable(Exception):
    """Its text is the signal's fault."""


@dataclass
class _Input:
    signal: Signal
    expires: float
    value: float | None = None
    fault: str | None = faults.NO_READING
    sampled: datetime | None = None
    unreported: bool = False


@dataclass
class _Source:
    device: Device
    inputs: list[_Input]
    reported_at: float = -math.inf

    @property
    def due(self) -> float:
        news = any(one.unreported for one in self.inputs)
        return min(self.reported_at + self.device.poll if news else math.inf, *(one.expires for one in self.inputs))


class TopicSignals:
    """A device gives a reading when a value arrives, but at most one each `poll`, and when a value expires."""

    def __init__(self, on_values: OnValues) -> None:
        self._on_values = on_values
        self._sources: dict[str, _Source] = {}
        self.topics: dict[str, list[tuple[_Source, _Input]]] = {}

    def configure(self, devices: Iterable[Device], at: float) -> None:
        """A device that has not changed keeps its values, and reports them again for the new pipeline."""
        old, self._sources = self._sources, {}
        for device in devices:
            if device.name in old and old[device.name].device == device:
                self._sources[device.name] = old[device.name]
                for one in old[device.name].inputs:
                    one.unreported |= one.fault is None
            elif device.bus is None and device.signal:
                self._sources[device.name] = _Source(device, [_Input(one, at + one.max_age) for one in device.signal])
        self.topics = {}
        for source in self._sources.values():
            for one in source.inputs:
                self.topics.setdefault(one.signal.topic or "", []).append((source, one))

    @property
    def due(self) -> float:
        return min((source.due for source in self._sources.values()), default=math.inf)

    def receive(self, topic: str, payload: bytes, retained: bool, at: float, time: datetime) -> None:
        if not payload:  # somebody cleared a retained message
            return
        document = _decode(payload)
        for source, one in self.topics.get(topic, ()):
            try:
                self._take(source, one, document, retained, at, time)
            except _Unusable as fault:
                if not (retained and one.fault is None):  # an old message says nothing against a value still fresh
                    one.value, one.fault, one.sampled, one.unreported = None, str(fault), None, True
        self.tick(at)

    def tick(self, at: float) -> None:
        for source in self._sources.values():
            if at >= source.due:
                self._report(source, at)

    def _take(self, source: _Source, one: _Input, document: Any, retained: bool, at: float, time: datetime) -> None:
        signal = one.signal
        if isinstance(document, _Unusable):
            raise document
        raw = _find(document, signal.field or "value") if signal.field or isinstance(document, dict) else document
        if raw is msgspec.UNSET:
            if one.fault is None:  # senders that publish only the fields that changed
                return
            raise _Unusable(f'no field "{signal.field or "value"}" in the message')
        value, sampled = _number(raw, signal), _time(_find(document, signal.time_field))
        if sampled and sampled < CLOCK_SET_FROM:
            sampled = None
        age = (time - sampled).total_seconds() if sampled else 0
        if retained:
            if sampled is None:
                raise _Unusable(UNDATED)
            superseded = sampled <= one.sampled if one.sampled else at + signal.max_age - age <= one.expires
            if not -CLOCK_SLACK_S <= age < signal.max_age or (superseded and one.fault is None):
                raise _Unusable(faults.EXPIRED)
        if one.unreported and sampled and one.sampled and abs(sampled - one.sampled).total_seconds() > CLOCK_SLACK_S:
            self._report(source, at)  # lab results sent in one go are separate samples, and none may be lost
        one.value, one.fault, one.sampled, one.unreported = value, None, sampled, True
        one.expires = at + signal.max_age - (max(age, 0) if retained else 0)

    def _report(self, source: _Source, at: float) -> None:
        for one in source.inputs:
            if at >= one.expires:
                one.value, one.fault, one.sampled, one.expires = None, faults.EXPIRED, None, math.inf
            one.unreported = False
        source.reported_at = at
        self._on_values(
            source.device.name,
            {one.signal.name: one.value for one in source.inputs},
            {one.signal.name: one.fault for one in source.inputs if one.fault},
            {one.signal.name: one.sampled for one in source.inputs if one.sampled},
        )


def _decode(payload: bytes) -> Any:
    if len(payload) > LARGEST_PAYLOAD:
        return _Unusable("message too large")
    try:
        return msgspec.json.decode(payload)
    except (ValueError, msgspec.DecodeError, RecursionError):
        return payload.decode(errors="replace")  # "+5" and "007" are numbers, though not JSON


def _find(document: Any, path: str) -> Any:
    """A key, or keys and array positions joined by dots."""
    if isinstance(document, dict) and path in document:
        return document[path]
    for step in path.split("."):
        if isinstance(document, list) and step.isdecimal() and int(step) < len(document):
            document = document[int(step)]
        elif isinstance(document, dict) and step in document:
            document = document[step]
        else:
            return msgspec.UNSET
    return document


def _number(raw: Any, signal: Signal) -> float:
    try:
        value = float(raw)
    except (TypeError, ValueError, OverflowError):
        raise _Unusable(faults.NOT_A_NUMBER) from None
    if signal.scale != 1 or signal.offset:
        value = float(f"{value * signal.scale + signal.offset:.12g}")
    if not math.isfinite(value):
        raise _Unusable(faults.NOT_A_NUMBER)
    return value


def _time(raw: Any) -> datetime | None:
    if raw is msgspec.UNSET or raw is None:
        return None
    try:
        if not isinstance(raw, str):
            return datetime.fromtimestamp(raw / 1000 if raw > MILLISECONDS_FROM else raw, UTC)
        if (time := datetime.fromisoformat(raw)).tzinfo:
            return time.astimezone(UTC)
    except (TypeError, ValueError, OverflowError, OSError):
        pass
    raise _Unusable("its time is neither RFC 3339 with a zone nor Unix time; time_field = '' ignores it")
