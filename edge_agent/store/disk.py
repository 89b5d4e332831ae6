"""Keeps the database open, whole and within its limits. What it cannot write waits in memory, packed."""

import contextlib
import itertools
import os
import sqlite3
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

import msgspec
from msgspec import Struct

from edge_agent.config.delivery import History
from edge_agent.core.errors import UserError
from edge_agent.core.events import Alarm
from edge_agent.store import folder as state_folder
from edge_agent.store.codec import Damaged, unpack
from edge_agent.store.database import (
    FILE,
    KINDS,
    LATEST,
    Batch,
    Database,
    Kind,
    is_corrupt,
    is_full,
    room,
    size_on_disk,
)
from edge_agent.store.journal import Journal
from edge_agent.store.outbox import Debt

MOST_UNWRITTEN_BYTES = 8_000_000
BATCH_OVERHEAD = 200
MOST_TRIMMED = 500  # batches in one write, so that a lowered limit does not hold up an alarm
LOCK_S = 2
FAILURES = (OSError, sqlite3.Error, UserError, msgspec.DecodeError, UnicodeError)


class Ledger(Struct):
    """What must be known after a restart, saved with every write."""

    ceiling: int = 0  # above every seq and serial number given out
    uptime: float = 0
    debts: dict[str, Debt] = {}
    events_owed_from: int = 0


class _Entry(Struct, array_like=True):
    """Of the journal. It counts only beside the very commit that it follows, and not beside a restored database."""

    follows: tuple[int, float]  # that commit's ceiling and uptime
    ledger: Ledger
    readings: list[Batch]


@dataclass
class Saved:
    ledger: Ledger = field(default_factory=Ledger)
    alarms: list[Alarm] = field(default_factory=list)
    state: bytes | None = None
    events_owed: int = 0


@dataclass
class Report:
    """What happened on the disk since the last report."""

    problem: str | None = None
    notice: str | None = None  # something that is over, but must be told
    size: int = 0
    still_too_large: bool = False  # and another write would shrink it further
    unsaved: int = 0  # records thrown away before they reached the disk
    gone: list[tuple[str, int, int]] = field(default_factory=list)  # device and seq range that can no longer be sent
    found: Saved | None = None


class Disk:
    """Blocking, and for one thread at a time."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._lock: int | None = None
        self._database: Database | None = None
        self._journal, self._committed = Journal(folder), (0, 0.0)
        self._report = Report()
        self._unwritten: dict[Kind, list[Batch]] = {kind: [] for kind in KINDS}
        self._alarms: dict[tuple[str, str], Alarm] = {}
        self._changed_alarms: set[tuple[str, str]] = set()
        self._state: bytes | None = None
        self._state_changed = self._loaded = False

    def open(self) -> Saved:
        """Raises only `UserError`: the folder is in use, or its format is newer."""
        try:
            self._despite_corruption(lambda: self._open(LOCK_S))
        except UserError:
            self.close()
            raise
        except FAILURES:
            pass  # the first write reports it
        found, self._report.found = self._report.found, None
        return found or Saved()

    def close(self) -> None:
        self._disconnect()
        if self._lock is not None:
            os.close(self._lock)
        self._lock = None

    def add(self, kind: Kind, batch: Batch) -> None:
        waiting = self._unwritten[kind]
        while waiting and waiting[-1].serial >= batch.serial:
            waiting.pop()
        waiting.append(batch)

    def set_alarm(self, alarm: Alarm) -> None:
        self._alarms[alarm.signal, alarm.kind] = alarm
        self._changed_alarms.add((alarm.signal, alarm.kind))

    def set_state(self, state: bytes) -> None:
        self._state, self._state_changed = state, True

    def write(self, ledger: Ledger, limits: History, attempt: bool = True) -> Report:
        """One synced transaction for everything that waits. Without `attempt`, the last problem is taken to last."""
        if attempt:
            self._report.problem = None
            try:
                self._despite_corruption(lambda: self._write(ledger, limits))
            except FAILURES as error:
                self._report.problem = f"{self._folder} cannot be written: {getattr(error, 'strerror', None) or error}"
                if self._database and not is_full(error):
                    self._database.writable = False  # it is opened afresh next time, and can be read until then
        self._shed()
        with contextlib.suppress(OSError):
            self._report.size = size_on_disk(self._folder)
        report, self._report = self._report, Report(self._report.problem)
        return report

    def jot(self, ledger: Ledger, readings: list[Batch], limits: History) -> Report:
        """A cheap `write` of readings just added, into the journal. They go on waiting for the next real one."""
        try:
            self._journal.append(_Entry(self._committed, ledger, readings), ledger.uptime)
        except OSError:
            return self.write(ledger, limits)
        return self.write(ledger, limits, attempt=False)

    def batches(self, kind: Kind, serial: int) -> Iterator[Batch]:
        """From the one that holds `serial` to the newest, written or not."""
        waiting = self._unwritten[kind]
        written_end = waiting[0].serial if waiting else LATEST
        try:
            if self._database and serial < written_end:
                written = self._database.onward(kind, serial)
                yield from itertools.takewhile(lambda batch: batch.serial < written_end, written)
            elif serial < written_end and self._loaded and (self._folder / FILE).exists():
                raise OSError(f"{self._folder / FILE} cannot be opened")  # which does not mean that its data is lost
        except FAILURES as error:
            if not self._discard_if_corrupt(error):
                raise
        yield from (batch for batch in waiting if batch.serial + batch.size > serial)

    def _open(self, patience_s: float) -> Database:
        if self._lock is not None and not os.fstat(self._lock).st_nlink:  # the folder was deleted
            self.close()
        if self._lock is None:
            self._lock = state_folder.lock(self._folder, patience_s)
        try:
            database = self._connect(writable=True)
        except FAILURES as error:
            if not _is_damage(error):
                with contextlib.suppress(*FAILURES):  # a read-only disk still knows its alarms, and what is owed
                    self._connect(writable=False)
            raise
        self._changed_alarms, self._state_changed = set(self._alarms), self._state is not None
        return database

    def _connect(self, writable: bool) -> Database:
        self._disconnect()  # first, or the new connection would share the old one's read-only side file
        database = self._database = Database(self._folder, writable)
        if not self._loaded:
            self._report.found, self._loaded = self._with_journal(load(database)), True
        return database

    def _with_journal(self, saved: Saved) -> Saved:
        commit, jotted = (saved.ledger.ceiling, saved.ledger.uptime), []
        for data in self._journal.entries():
            if (entry := msgspec.msgpack.decode(data, type=_Entry)).follows == commit:
                saved.ledger = entry.ledger
                jotted += entry.readings
        self._unwritten["readings"][:0] = jotted
        return saved

    def _disconnect(self) -> None:
        if self._database:
            self._database.sql.close()
        self._database = None

    def _despite_corruption(self, job: Callable[[], object]) -> None:
        try:
            job()
        except FAILURES as error:
            if not self._discard_if_corrupt(error):
                raise
            job()

    def _discard_if_corrupt(self, error: Exception) -> bool:
        if not _is_damage(error):
            return False
        self._disconnect()
        aside = state_folder.set_aside(self._folder)
        self._report.notice = f"The history was corrupt ({error}). It was set aside as {aside}, and a new one begun"
        return True

    def _write(self, ledger: Ledger, limits: History) -> None:
        database = self._database
        if not (database and database.writable and database.in_place and self._loaded):
            database = self._open(0)
        if found := self._report.found:  # the disk has appeared only now: what it was owed must not be forgotten
            ledger.ceiling = max(ledger.ceiling, found.ledger.ceiling)
            ledger.debts = found.ledger.debts | ledger.debts
        with database.sql:
            for kind, batches in self._unwritten.items():
                for batch in batches:
                    database.put(kind, batch)
            for key in self._changed_alarms:
                payload = msgspec.json.encode(self._alarms[key])
                database.sql.execute("REPLACE INTO alarms VALUES (?, ?, ?)", (*key, payload))
            if self._state_changed:
                database.sql.execute("REPLACE INTO model_state VALUES (1, ?)", (self._state,))
            database.sql.execute("REPLACE INTO ledger VALUES (1, ?)", (msgspec.msgpack.encode(ledger),))
            gone = _trim(database, ledger, limits)
        self._report.gone += gone
        self._unwritten = {kind: [] for kind in KINDS}
        self._changed_alarms, self._state_changed = set(), False
        self._committed = ledger.ceiling, ledger.uptime
        self._journal.clear()
        self._report.still_too_large = database.fit(limits.max_size)

    def _shed(self) -> None:
        """Forecasts go first, then the oldest readings, and events last."""
        excess = sum(len(batch.data) + BATCH_OVERHEAD for kind in KINDS for batch in self._unwritten[kind])
        excess -= MOST_UNWRITTEN_BYTES
        for kind in ("predictions", "readings", "lab_values", "events"):
            while excess > 0 and self._unwritten[kind]:
                batch = self._unwritten[kind].pop(0)
                excess -= len(batch.data) + BATCH_OVERHEAD
                self._report.unsaved += batch.size
                if kind == "readings":
                    self._report.gone += _contents(batch)


def _is_damage(error: Exception) -> bool:
    return is_corrupt(error) or isinstance(error, msgspec.DecodeError | UnicodeError)


def load(database: Database) -> Saved:
    sql = database.sql
    row = sql.execute("SELECT data FROM ledger").fetchone()
    ledger = msgspec.msgpack.decode(row[0], type=Ledger) if row else Ledger()
    alarms = [msgspec.json.decode(payload, type=Alarm) for (payload,) in sql.execute("SELECT payload FROM alarms")]
    (state,) = sql.execute("SELECT data FROM model_state").fetchone() or (None,)
    (owed,) = sql.execute("SELECT count(*) FROM events WHERE serial >= ?", (ledger.events_owed_from,)).fetchone()
    return Saved(ledger, [alarm for alarm in alarms if owed or alarm.change != "removed"], state, owed)


def _trim(database: Database, ledger: Ledger, limits: History) -> list[tuple[str, int, int]]:
    """Delete what is too old, unless it is owed, and then the oldest until the rest fits. Returns owed losses."""
    readings_owed_from = min((debt.start for debt in ledger.debts.values()), default=LATEST)
    owed_from = {"readings": readings_owed_from, "events": ledger.events_owed_from}
    gone = []
    for _ in range(MOST_TRIMMED):
        oldest = {kind: batch for kind in KINDS if (batch := next(database.onward(kind, 0), None))}
        owed = {kind for kind, batch in oldest.items() if batch.serial + batch.size > owed_from.get(kind, LATEST)}
        due = [kind for kind in oldest.keys() - owed if ledger.uptime - oldest[kind].uptime > limits.retention]
        if not due and oldest and database.used_bytes > room(limits.max_size):
            # What has been delivered goes first, and owed events last. Lab values stay as long as their readings.
            rank = {"readings": "readings" in owed, "lab_values": "readings" in owed, "events": 2 * ("events" in owed)}
            due = [min(oldest, key=lambda kind: (rank.get(kind, 0), oldest[kind].uptime))]
        if not due:
            break
        for kind in due:
            database.delete(kind, oldest[kind].serial, oldest[kind].serial + 1)
            if kind in owed and kind == "readings":
                gone += _contents(oldest[kind])
    return gone


def _contents(batch: Batch) -> list[tuple[str, int, int]]:
    try:
        return [(block.device, block.seq, block.seq + block.count) for block in unpack(batch.data)]
    except Damaged:
        return []
