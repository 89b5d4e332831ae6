"""Keeps the database open and whole."""

import contextlib
import itertools
import os
import sqlite3
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

import msgspec

from edge_agent.config.sections.history import History
from edge_agent.core.errors import UserError
from edge_agent.store import folder as state_folder
from edge_agent.store.formats.batches import seq_ranges
from edge_agent.store.formats.database import (
    FILE,
    KINDS,
    LATEST,
    Batch,
    Database,
    RecordKind,
    adopt_draft,
    drafting,
    identity,
    is_corrupt,
    is_full,
    size_on_disk,
)
from edge_agent.store.formats.journal import Journal
from edge_agent.store.formats.ledger import Ledger
from edge_agent.store.writing.buffer import WriteBuffer
from edge_agent.store.writing.late_mount import StoreUnderMount, is_covered
from edge_agent.store.writing.recovery import RecoveredStore, recover, uncommitted, with_owed_events
from edge_agent.store.writing.retention import trim
from edge_agent.store.writing.salvage import salvage

LOCK_S = 2
FAILURES = (OSError, sqlite3.Error, UserError, msgspec.DecodeError, UnicodeError)


@dataclass
class DiskReport:
    """What happened on the disk since the last report."""

    problem: str | None = None
    notice: str | None = None  # something that is over, but must be told
    size: int = 0
    again: bool = False  # another write is needed, as to shrink the file further
    unsaved: int = 0  # records thrown away before they reached the disk
    gone: list[tuple[str, int, int]] = field(default_factory=list)  # device and seq range that can no longer be sent
    found: RecoveredStore | None = None


class Disk:
    """Blocking, and for one thread at a time."""

    def __init__(self, folder: Path, journal: Journal) -> None:
        self._folder, self._journal = folder, journal
        self._lock: int | None = None
        self._place: tuple[int, int] | None = None  # the identity of the folder that is locked
        self._database: Database | None = None
        self._report = DiskReport()
        self.unwritten = WriteBuffer()
        self._loaded = self._begun_here = False
        self._covered: StoreUnderMount | None = None

    def open(self) -> DiskReport:
        """It only reads, so a disk whose writes hang cannot hold it up. Raises `UserError`: in use, or too new."""
        try:
            self._despite_corruption(lambda: self._load(LOCK_S))
        except UserError:
            self.close()
            raise
        except FAILURES:
            pass  # the first write reports it
        return self._take_report()

    def close(self) -> None:
        self._disconnect()
        if self._lock is not None:
            os.close(self._lock)
        self._lock = None

    def moved(self) -> bool:
        """The folder was deleted, or a disk was mounted over it. Any thread may ask."""
        return self._lock is not None and identity(self._folder) != self._place

    def write(self, ledger: Ledger, limits: History, journal_part: int) -> DiskReport:
        """One synced transaction for all that waits, which includes the journal before that part."""
        try:
            self._despite_corruption(lambda: self._write(ledger, limits, journal_part))
        except FAILURES as error:
            self._report.problem = f"{self._folder} cannot be written: {getattr(error, 'strerror', None) or error}"
            if self._database and not is_full(error):
                self._database.writable = False  # it is opened afresh next time, and can be read until then
        for kind, batch in self.unwritten.shed():
            self._report.unsaved += batch.size
            self._report.gone += seq_ranges(batch) if kind == "readings" else ()
        return self._take_report()

    def batches(self, kind: RecordKind, serial: int) -> Iterator[Batch]:
        """From the one that holds `serial` to the newest, written or not."""
        waiting = self.unwritten.batches[kind]
        written_end = waiting[0].serial if waiting else LATEST
        try:
            if self._database and serial < written_end:
                written = self._database.onward(kind, serial)
                yield from itertools.takewhile(lambda batch: batch.serial < written_end, written)
            elif serial < written_end and self._loaded and (self._folder / FILE).exists():
                raise OSError(f"{self._folder / FILE} cannot be opened")  # which does not mean that its data is lost
        except FAILURES as error:
            if self._mend_if_corrupt(error):
                self._connect(writable=False)
            raise  # the caller tries again
        yield from (batch for batch in waiting if batch.serial + batch.size > serial)

    def _take_report(self) -> DiskReport:
        with contextlib.suppress(OSError):
            self._report.size = size_on_disk(self._folder)
        report, self._report = self._report, DiskReport()
        return report

    def _load(self, patience_s: float) -> None:
        if self._covered and self._lock is None and identity(self._folder) == self._place:  # it is back in sight
            (self._database, self._lock), self._covered, self._loaded = self._covered, None, True
        if self._lock is None:
            self._lock = state_folder.lock(self._folder, patience_s)
            self._place = identity(self._folder)
        if self._loaded:
            return
        entries = self._journal.left_by_others()
        database = self._connect(writable=False) if (self._folder / FILE).exists() else None
        if database or entries:
            saved = recover(database, entries)
            recent = {kind: uncommitted(database, entries, kind) for kind in KINDS}
            self._report.found = with_owed_events(saved, database, recent["events"])
            for kind, batches in recent.items():
                self.unwritten.batches[kind][:0] = batches
            self.unwritten.set_alarms(saved.alarms, overrule=False)
            self.unwritten.set_state(saved.state)
        self._loaded, self._begun_here = True, database is None

    def _leave(self) -> None:
        """The folder's name now leads elsewhere."""
        assert self._lock is not None
        if self._database and self._begun_here and not self._covered and is_covered(self._lock, self._folder):
            self._covered, self._database, self._lock = StoreUnderMount(self._database, self._lock), None, None
        self.close()
        self._loaded = False

    def _connect(self, writable: bool) -> Database:
        self._disconnect()  # first, or the new connection would share the old one's read-only side file
        self._database = Database(self._folder, writable)
        return self._database

    def _connect_to_write(self) -> Database:
        if not (self._folder / FILE).exists():
            self._disconnect()
            with drafting(self._folder):
                pass
            adopt_draft(self._folder)
        try:
            database = self._connect(writable=True)
        except FAILURES as error:
            if not _is_damage(error):
                with contextlib.suppress(*FAILURES):  # what is owed can still be sent from a read-only disk
                    self._connect(writable=False)
            raise
        self.unwritten.write_all_again()
        return database

    def _disconnect(self) -> None:
        if self._database:
            self._database.sql.close()
        self._database = None

    def _despite_corruption(self, job: Callable[[], object]) -> None:
        try:
            job()
        except FAILURES as error:
            if not self._mend_if_corrupt(error):
                raise
            job()

    def _mend_if_corrupt(self, error: Exception) -> bool:
        if not _is_damage(error):
            return False
        self._disconnect()
        aside, readings = salvage(self._folder)
        self._report.notice = (
            f"The history was corrupt ({error}). It was set aside as {aside}, "
            f"and a new one begun with the {readings} readings that could be saved. Check the card"
        )
        return True

    def _write(self, ledger: Ledger, limits: History, journal_part: int) -> None:
        if self.moved():
            self._leave()
        self._load(0)
        if self._report.found:  # this ledger knows nothing of it, and must not replace its own
            self._report.again = True
            return
        database = self._database
        if not (database and database.writable and database.in_place):
            database = self._connect_to_write()
        if self._covered:
            covered, self._covered = self._covered, None
            covered.move_into(database)
        with database.sql:
            self.unwritten.put_into(database)
            database.sql.execute("REPLACE INTO ledger VALUES (1, ?)", (msgspec.msgpack.encode(ledger),))
            gone = trim(database, ledger, limits)
        self._report.gone += gone
        self.unwritten.written()
        self._journal.discard(journal_part)
        self._report.again = database.fit(limits.max_size)


def _is_damage(error: Exception) -> bool:
    return is_corrupt(error) or isinstance(error, msgspec.DecodeError | UnicodeError)
