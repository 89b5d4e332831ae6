"""The `sensor` alarm: prompt on a clear fault, patient with a lost frame, and slower to clear each time it returns."""

import math
from dataclasses import dataclass
from datetime import datetime

from edge_agent.core import faults
from edge_agent.core.alarm_kinds import SENSOR
from edge_agent.core.events import Reading
from edge_agent.pipeline.alarms.book import AlarmBook

LOST_POLLS = 3
SHORTEST_HOLD_S, LONGEST_HOLD_S = 5, 600
RELAPSE_S = 1800
PROBE_CURE = ". Check the probe and its cable; if the signal really acts so, set probe_checks = false"


@dataclass(slots=True)
class _Record:
    lost: float = 0  # lost polls, less a part of the good ones between them
    good_since: float | None = None
    hold_s: float = SHORTEST_HOLD_S
    cleared_at: float = -math.inf


class SensorAlarms:
    """For one device. While `unsettled` is empty, only readings with faults need a look."""

    def __init__(self, device: str, signals: list[str], book: AlarmBook) -> None:
        self._device, self._book = device, book
        self._records: dict[str, _Record] = {}
        self.unsettled = {name for name in signals if book.holds(f"{device}.{name}", SENSOR)}

    def review(self, reading: Reading, at: float) -> None:
        for name, reason in reading.faults.items():
            self.bad(name, reason, at, reading.time)
        for name in sorted(self.unsettled):
            if reading.values.get(name) is not None:
                self._good(name, at, reading.time)

    def bad(self, name: str, reason: str, at: float, time: datetime) -> None:
        record = self._records.setdefault(name, _Record())
        record.good_since = None
        if reason in (faults.BUS_DOWN, faults.NO_READING):
            record.lost = 0
            return
        self.unsettled.add(name)
        record.lost = min(record.lost + (1 if reason in faults.PASSING else LOST_POLLS), LOST_POLLS)
        source = f"{self._device}.{name}"
        if record.lost >= LOST_POLLS and not self._book.holds(source, SENSOR):
            relapse = at - record.cleared_at < RELAPSE_S
            record.hold_s = min(4 * record.hold_s, LONGEST_HOLD_S) if relapse else SHORTEST_HOLD_S
            cure = PROBE_CURE if reason in (faults.SPIKE, faults.FROZEN) else ""
            self._book.raise_(source, SENSOR, f"{source} cannot be trusted: {reason}{cure}", time)

    def _good(self, name: str, at: float, time: datetime) -> None:
        record, source = self._records.setdefault(name, _Record()), f"{self._device}.{name}"
        record.lost = max(record.lost - 0.5, 0)
        if record.good_since is None:
            record.good_since = at
        if self._book.holds(source, SENSOR):
            if at - record.good_since < record.hold_s:
                return
            record.cleared_at, record.lost = at, 0
            self._book.clear(source, SENSOR, f"{source} reads normally again", time)
        if not record.lost:
            self.unsettled.discard(name)
