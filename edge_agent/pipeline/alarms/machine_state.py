"""The signals that tell a machine's state: whether it is off, which recipe it runs, whether alarms are suppressed."""

import math
from collections.abc import Callable
from datetime import datetime

from edge_agent.core import faults
from edge_agent.pipeline.alarms.sensors import LOST_POLLS

FIRST_READING_S = 10


class MachineState:
    """One such signal. `value` is NaN once it cannot be read, but a lost frame or a reload does not make it so."""

    def __init__(self, lifetime_s: float, polled: bool) -> None:
        self.value = math.nan
        self.awaited = True  # its first reading is about to come, and is worth waiting for
        self.expires = math.inf
        self.followers: list[Callable[[float, datetime], None]] = []
        self._lifetime_s, self._lost_polls = lifetime_s, 0
        # A sender may have told of a change while nobody listened, and may never tell of it again.
        self._restored_s = lifetime_s if polled else min(lifetime_s, FIRST_READING_S)

    def good(self, value: float, at: float, time: datetime) -> None:
        self.expires, self._lost_polls = at + self._lifetime_s, 0
        if value != self.value:
            self._become(value, at, time)

    def bad(self, reason: str, at: float, time: datetime) -> None:
        self._lost_polls += reason in faults.PASSING
        if self._lost_polls >= LOST_POLLS or not (reason in faults.PASSING or reason == faults.NO_READING):
            self._lose(at, time)

    def _lose(self, at: float, time: datetime) -> None:
        self.expires = math.inf
        if self.awaited or not math.isnan(self.value):
            self._become(math.nan, at, time)

    def recheck(self, at: float, time: datetime) -> bool:
        if at >= self.expires:
            self._lose(at, time)
        return True

    def start(self, at: float) -> None:
        if self.awaited:
            self.expires = at + FIRST_READING_S

    def restore(self, value: float, left_s: float, at: float) -> None:
        if left_s > 0 and not math.isnan(value):
            self.value, self.awaited, self.expires = value, False, at + min(left_s, self._restored_s)

    def _become(self, value: float, at: float, time: datetime) -> None:
        self.value, self.awaited = value, False
        for follower in self.followers:
            follower(at, time)
