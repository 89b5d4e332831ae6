"""Reads what is stored, in the order recorded, from any thread or process and while the daemon runs.

The journal is read too, so at most the last second is missing.
"""

import contextlib
import sqlite3
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path

import msgspec
import structlog

from edge_agent.core.commands import LabValue
from edge_agent.core.errors import UserError
from edge_agent.core.events import Alarm, Forecast, Reading, SignalState
from edge_agent.store.formats.batches import payloads_of
from edge_agent.store.formats.codec import DamagedBatch, ReadingBlock, microseconds, unpack
from edge_agent.store.formats.database import EARLIEST, FILE, LATEST, Batch, Database, RecordKind, is_corrupt
from edge_agent.store.formats.journal import read_journal
from edge_agent.store.writing.recovery import recover, uncommitted
from edge_agent.store.writing.salvage import readable_batches


class HistoryReader:
    """Each method gives a lazy iterator, and raises `UserError` if the file cannot be read."""

    def __init__(self, state_dir: Path, since: datetime | None = None, until: datetime | None = None) -> None:
        self.folder = state_dir
        self.start = microseconds(since) if since else EARLIEST
        self.end = microseconds(until) if until else LATEST

    def readings(self, device: str | None = None) -> Iterator[Reading]:
        """Each device's are in order. Both ends of the time range are included."""
        for blocks in self.blocks():
            for block in blocks:
                if device in (None, block.device):
                    yield from (one for one in block.readings() if self.start <= microseconds(one.time) <= self.end)

    def blocks(self) -> Iterator[list[ReadingBlock]]:
        """The fast way: a batch at a time, as arrays. The first and last may reach beyond the time range."""
        for batch in self.batches("readings"):
            try:
                yield unpack(batch.data)
            except DamagedBatch:
                structlog.get_logger().warning("skipped a damaged batch of history", readings=batch.size)

    def payloads(self, kind: RecordKind) -> Iterator[bytes]:
        """Anything but readings, as JSON. The first and last few may lie beyond the time range."""
        for batch in self.batches(kind):
            yield from payloads_of(batch)

    def lab_values(self) -> Iterator[LabValue]:
        """Those given by command, by their sampling time."""
        labs = (msgspec.json.decode(payload, type=LabValue) for payload in self.payloads("lab_values"))
        return (lab for lab in labs if self.start <= microseconds(lab.time) <= self.end)

    def alarms(self) -> Iterator[Alarm]:
        """Their transitions. The first and last few may lie beyond the time range."""
        return map(msgspec.json.Decoder(Alarm).decode, self.payloads("events"))

    def forecasts(self, signal: str) -> Iterator[Forecast]:
        """Those that were kept. The first and last few may lie beyond the time range."""
        own = b'"signal":%b,' % msgspec.json.encode(signal)  # most are another signal's, and need no decoding
        return (msgspec.json.decode(one, type=Forecast) for one in self.payloads("predictions") if own in one)

    def states(self) -> Iterator[SignalState]:
        """Each change of a signal's recipe, limits or being off. The first and last few may lie beyond the range."""
        return (msgspec.json.decode(payload, type=SignalState) for payload in self.payloads("states"))

    def standing_alarms(self) -> list[Alarm]:
        """The last transition of each alarm, whatever the time range."""
        entries = read_journal(self.folder)
        with self.database() as database:
            return [alarm for alarm in recover(database, entries).alarms if alarm.change != "removed"]

    def saved_state(self) -> bytes | None:
        """What the pipeline had learned when the daemon last saved it."""
        with self.database() as database:
            return recover(database, read_journal(self.folder)).state

    def batches(self, kind: RecordKind) -> Iterator[Batch]:
        entries, end = read_journal(self.folder), 0  # first, since the daemon may move them into the database
        with self.database() as database:
            recent = uncommitted(database, entries, kind)
            for batch in self._committed(database, kind) if database else ():
                end = batch.serial + batch.size
                yield batch
        yield from (one for one in recent if one.serial >= end and self._overlaps(one))

    def _committed(self, database: Database, kind: RecordKind) -> Iterator[Batch]:
        last = -1
        try:
            for batch in database.between(kind, self.start, self.end):
                last = batch.serial
                yield batch
        except sqlite3.Error as error:
            if not is_corrupt(error):
                raise
            structlog.get_logger().warning("the history is damaged; what cannot be read is skipped")
            yield from (
                one for one in readable_batches(database.sql, kind) if one.serial > last and self._overlaps(one)
            )

    def _overlaps(self, batch: Batch) -> bool:
        return batch.end >= self.start and batch.start <= self.end

    @contextlib.contextmanager
    def database(self) -> Iterator[Database | None]:
        try:
            database = None
            with contextlib.suppress(FileNotFoundError):
                (self.folder / FILE).stat()
                database = Database(self.folder)
            with contextlib.closing(database.sql) if database else contextlib.nullcontext():
                yield database
        except (sqlite3.Error, PermissionError, NotADirectoryError) as error:
            cure = "Run this as the daemon's user or as root; if the file is corrupt, restore a backup"
            raise UserError(self.folder / FILE, f"cannot be read: {error}", cure) from None
