"""Reads what is stored, in the order recorded, from any thread or process and while the daemon runs.

The daemon holds up to two minutes in memory: call `Store.flush` first, or `folder.request_flush` from outside.
"""

import bisect
import contextlib
import sqlite3
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path

import msgspec
import structlog

from edge_agent.core.commands import LabValue
from edge_agent.core.errors import UserError
from edge_agent.core.events import Alarm, Reading
from edge_agent.store.batching import payloads_of
from edge_agent.store.codec import Block, Damaged, microseconds, unpack
from edge_agent.store.database import EARLIEST, FILE, LATEST, Batch, Database, Kind
from edge_agent.store.disk import load


class History:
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

    def by_seq(self, device: str, first: int, last: int) -> Iterator[Reading]:
        """One device's readings from `first` to `last`, whatever the clock did and whatever the time range."""
        with self.database() as database:
            for batch in database.onward("readings", _search(database, device, first)) if database else ():
                for block in _own(batch, device):
                    if block.seq + block.count > first:
                        yield from (one for one in block.readings() if first <= one.seq <= last)
                    if block.seq + block.count > last:
                        return

    def blocks(self) -> Iterator[list[Block]]:
        """The fast way: a batch at a time, as arrays. The first and last may reach beyond the time range."""
        for batch in self._batches("readings"):
            try:
                yield unpack(batch.data)
            except Damaged:
                structlog.get_logger().warning("skipped a damaged batch of history", readings=batch.size)

    def payloads(self, kind: Kind) -> Iterator[bytes]:
        """Anything but readings, as JSON. The first and last few may lie beyond the time range."""
        for batch in self._batches(kind):
            yield from payloads_of(batch)

    def lab_values(self) -> Iterator[LabValue]:
        """Those given by command, by their sampling time."""
        labs = (msgspec.json.decode(payload, type=LabValue) for payload in self.payloads("lab_values"))
        return (lab for lab in labs if self.start <= microseconds(lab.time) <= self.end)

    def standing_alarms(self) -> list[Alarm]:
        """The last transition of each alarm, whatever the time range."""
        with self.database() as database:
            return [alarm for alarm in load(database).alarms if alarm.change != "removed"] if database else []

    def _batches(self, kind: Kind) -> Iterator[Batch]:
        with self.database() as database:
            if database:
                yield from database.between(kind, self.start, self.end)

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


def _own(batch: Batch, device: str) -> list[Block]:
    try:
        return [block for block in unpack(batch.data) if block.device == device]
    except Damaged:
        return []


def _search(database: Database, device: str, seq: int) -> int:
    """The serial number from which on all of the device's blocks reach `seq`."""

    def reached(serial: int) -> bool:
        blocks = next(filter(None, (_own(batch, device) for batch in database.onward("readings", serial))), None)
        return blocks is None or blocks[-1].seq + blocks[-1].count > seq

    return bisect.bisect_left(range(LATEST), True, key=reached)
