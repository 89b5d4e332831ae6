"""The `sensor` alarm: prompt on a clear fault, patient with a lost frame, and slower to clear each time it returns."""

import math
from datetime import datetime

from msgspec import Struct

from edge_agent.core import faults
from edge_agent.core.alarm_kinds import SENSOR
from edge_agent.pipeline.alarms.book import AlarmBook

LOST_POLLS = 3
SHORTEST_HOLD_S, LONGEST_HOLD_S = 5.0, 600.0
RELAPSE_S = 1800
PROBE_CURE = ". Check the probe and its cable; if the signal really acts so, set probe_checks = false"


class SensorAlarm(Struct):
    source: str
    lost: float = 0  # lost polls, less a part of the good ones between them
    good_since: float | None = None
    hold_s: float = SHORTEST_HOLD_S
    cleared_at: float = -math.inf
    spiked_at: float = -math.inf

    def spike(self, book: AlarmBook, at: float, time: datetime, quiet: bool) -> None:
        """One false reading that was caught has done no harm. A probe that repeats it needs a look."""
        again, self.spiked_at = at - self.spiked_at < RELAPSE_S, at
        self.good_since = None
        if again and not quiet:
            self.bad(faults.SPIKE, book, at, time)

    def bad(self, reason: str, book: AlarmBook, at: float, time: datetime) -> None:
        self.good_since = None
        if reason.startswith((faults.BUS_DOWN, faults.NO_READING)):
            self.lost = 0
            return
        self.lost = min(self.lost + (1 if reason in faults.PASSING else LOST_POLLS), LOST_POLLS)
        if self.lost >= LOST_POLLS and not book.holds(self.source, SENSOR):
            relapse = at - self.cleared_at < RELAPSE_S
            self.hold_s = min(4 * self.hold_s, LONGEST_HOLD_S) if relapse else SHORTEST_HOLD_S
            cure = PROBE_CURE if reason in (faults.SPIKE, faults.FROZEN, faults.COLLAPSED) else ""
            book.raise_(self.source, SENSOR, f"{self.source} cannot be trusted: {reason}{cure}", time)

    def good(self, book: AlarmBook, at: float, time: datetime) -> bool:
        """Whether the fault is behind it, so that further good readings need not be reported."""
        self.lost = max(self.lost - 0.5, 0)
        if self.good_since is None:
            self.good_since = at
        if book.holds(self.source, SENSOR):
            if at - self.good_since < self.hold_s:
                return False
            self.cleared_at, self.lost = at, 0
            book.clear(self.source, SENSOR, f"{self.source} reads normally again", time)
        if not self.lost:
            self.good_since = None
        return not self.lost
