"""The alarm lifecycle: raised, acknowledged, cleared, shelved, suppressed."""

import itertools
import math
from collections.abc import Callable, Iterable
from datetime import datetime, timedelta
from typing import Any

from msgspec.structs import replace

from edge_agent.core.alarm_kinds import ALARM_KINDS
from edge_agent.core.commands import Acknowledge, CommandRefused, Shelve
from edge_agent.core.events import Alarm, Change

Key = tuple[str, str]  # source, kind


class AlarmBook:
    """Every alarm's state. Transitions collect in `pending` until they are taken."""

    def __init__(self, run_id: str) -> None:
        self.pending: list[Alarm] = []
        self.due = math.inf  # when the next shelving ends
        self._ids = (f"{run_id}-{number}" for number in itertools.count(1))
        self._latest: dict[Key, Alarm] = {}
        self._causes: dict[Key, str] = {}  # the conditions that hold, shelved or not, with their messages
        self._shelved: dict[Key, float] = {}

    def standing(self) -> list[Alarm]:
        return list(self._latest.values())

    def holds(self, source: str, kind: str) -> bool:
        return (source, kind) in self._causes

    def cause(self, source: str, kind: str) -> str:
        """The message of a condition that holds, or else nothing."""
        return self._causes.get((source, kind), "")

    def take_over(self, other: AlarmBook) -> None:
        """Carry on from the book of the run or config before."""
        self.pending, self._ids, self.due = other.pending, other._ids, other.due
        self._latest, self._causes, self._shelved = other._latest, other._causes, other._shelved

    def take(self) -> list[Alarm]:
        taken, self.pending = self.pending, []
        return taken

    def restore(self, alarms: Iterable[Alarm], at: float, time: datetime) -> None:
        for alarm in alarms:
            key = alarm.signal, alarm.kind
            if alarm.change == "removed":
                continue
            self._latest[key] = alarm
            if alarm.active:
                self._causes[key] = alarm.message
            if alarm.shelved_until:
                # A box that boots in the past must not stretch the shelving beyond its length.
                self._shelved[key] = at + (alarm.shelved_until - max(time, alarm.time)).total_seconds()
        self._plan()

    def keep_only(self, possible: Callable[[str, str], bool], time: datetime) -> None:
        for key in [key for key in {*self._latest, *self._causes} if not possible(*key)]:
            if key in self._latest:
                self._change(key, "removed", time, active=False, shelved_until=None, message="No longer configured")
            for table in (self._latest, self._causes, self._shelved):
                table.pop(key, None)

    def raise_(self, source: str, kind: str, message: str, time: datetime) -> None:
        if kind not in ALARM_KINDS:
            raise KeyError(f"{kind} has no row in the alarm catalogue")
        key = source, kind
        if key not in self._causes and key not in self._shelved:
            self._change(key, "raised", time, active=True, acknowledged=False, message=message)
        self._causes[key] = message

    def clear(self, source: str, kind: str, message: str, time: datetime, change: Change = "cleared") -> None:
        key = source, kind
        if self._causes.pop(key, None) is not None and key not in self._shelved:
            self._change(key, change, time, active=False, message=message)

    def acknowledge(self, command: Acknowledge, time: datetime) -> str:
        key = command.signal, command.kind
        alarm = self._latest.get(key)
        if alarm is None or alarm.occurrence != command.occurrence:
            cause = "has never been raised" if alarm is None else f'is at occurrence "{alarm.occurrence}"'
            raise CommandRefused(f"{key[0]} {key[1]} {cause}. Copy signal, kind and occurrence from the alarm")
        if not alarm.acknowledged:
            self._change(key, "acknowledged", time, command.by, command.note, acknowledged=True)
        return "Acknowledged"

    def shelve(self, command: Shelve, at: float, time: datetime) -> None:
        key, until = (command.signal, command.kind), time + timedelta(seconds=command.duration_s)
        self._shelved[key] = at + command.duration_s
        self._change(key, "shelved", time, command.by, command.note, active=False, shelved_until=until)
        self._plan()

    def unshelve(self, key: Key, time: datetime, by: str | None = None, note: str | None = None) -> None:
        if self._shelved.pop(key, None) is None:
            return
        self._change(key, "unshelved", time, by, note, shelved_until=None)
        if (message := self._causes.pop(key, None)) is not None:
            self.raise_(*key, message, time)
        self._plan()

    def tick(self, at: float, time: datetime) -> None:
        for key in [key for key, until in self._shelved.items() if until <= at]:
            self.unshelve(key, time)
        self._plan()

    def _plan(self) -> None:
        self.due = min(self._shelved.values(), default=math.inf)

    def _change(
        self, key: Key, change: Change, time: datetime, by: str | None = None, note: str | None = None, **fields: Any
    ) -> None:
        id_ = next(self._ids)
        before = self._latest.get(key) or Alarm(
            id=id_,
            time=time,
            signal=key[0],
            kind=key[1],
            change=change,
            occurrence=id_,
            active=False,
            acknowledged=True,
            message="Not raised so far",
        )
        occurrence = id_ if change == "raised" else before.occurrence
        self._latest[key] = replace(
            before, id=id_, time=time, change=change, occurrence=occurrence, by=by, note=note, **fields
        )
        self.pending.append(self._latest[key])
