"""The SQLite file: tables of batches with one layout, and what must survive a restart."""

import contextlib
import itertools
import sqlite3
from collections.abc import Iterator
from pathlib import Path
from typing import Literal, NamedTuple, get_args

from edge_agent.core.errors import UserError

FORMAT = 1  # of the layout. A table that older versions can ignore does not change it
FILE, DRAFT = "history.db", "history.db.new"
PAGE = 1024  # each commit rewrites a few whole pages, so small ones spare the SD card
SIDE_FILES = ("-wal", "-shm")
ALL_FILES = (FILE, *(FILE + end for end in SIDE_FILES))  # made once: pathlib interns names, and churn grows that table
EARLIEST, LATEST = -(2**62), 2**62

RecordKind = Literal["readings", "predictions", "lab_values", "events", "states"]
KINDS: tuple[RecordKind, ...] = get_args(RecordKind)

_SCHEMA = (
    "CREATE TABLE IF NOT EXISTS ledger (id INTEGER PRIMARY KEY, data BLOB);"
    "CREATE TABLE IF NOT EXISTS model_state (id INTEGER PRIMARY KEY, data BLOB);"
    "CREATE TABLE IF NOT EXISTS alarms (signal TEXT, kind TEXT, payload BLOB, PRIMARY KEY (signal, kind))"
    " WITHOUT ROWID;"
) + "".join(
    f"CREATE TABLE IF NOT EXISTS {kind}"
    " (serial INTEGER PRIMARY KEY, size INT, uptime REAL, start INT, end INT, data BLOB);"
    f"CREATE INDEX IF NOT EXISTS {kind}_by_time ON {kind} (end, start);"
    for kind in KINDS
)


class EmptiedDatabase(sqlite3.DatabaseError):
    """The file has lost its content, since a new one gets its name only once it is whole."""


class Batch(NamedTuple):
    serial: int  # of its first record. Serial numbers give the order, whatever the clock did
    size: int  # records
    uptime: float  # seconds that the gateway had run in its life, by which batches age
    start: int  # the earliest and latest time in it, in microseconds since 1970
    end: int
    data: bytes


class Database:
    def __init__(self, folder: Path, writable: bool = False) -> None:
        self.path, self.writable = folder / FILE, writable
        try:
            self._connect("rw" if writable else "ro")
        except sqlite3.OperationalError:
            log = Path(f"{self.path}-wal")
            if writable or (log.exists() and log.stat().st_size):
                raise
            self._connect("ro&immutable=1")  # closed cleanly, on a disk too full or read-only for SQLite's side files

    def _connect(self, mode: str) -> None:
        self.sql = sqlite3.connect(f"{self.path.as_uri()}?mode={mode}", uri=True, timeout=2, check_same_thread=False)
        try:
            self._prepare()
            self._identity = identity(self.path)
        except BaseException:
            self.sql.close()
            raise

    def _prepare(self) -> None:
        self.sql.execute("PRAGMA cache_size = -256")
        version = self._pragma("user_version")
        if version > FORMAT:
            cause = f"it has format {version}, and this edge-agent reads format {FORMAT}"
            raise UserError(self.path, cause, "Upgrade edge-agent, or move the file away")
        if version == 0:
            raise EmptiedDatabase("the file is empty")
        if self.writable:
            self.sql.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA secure_delete = OFF")
            self.sql.executescript(f"BEGIN; {_SCHEMA} COMMIT")
        self._tables = {name for (name,) in self.sql.execute("SELECT name FROM sqlite_schema")}

    def _pragma(self, name: str) -> int:
        return self.sql.execute(f"PRAGMA {name}").fetchone()[0]

    @property
    def in_place(self) -> bool:
        """SQLite would go on writing to a file that has been deleted."""
        return identity(self.path) == self._identity

    @property
    def used_bytes(self) -> int:
        return (self._pragma("page_count") - self._pragma("freelist_count")) * PAGE

    def fit(self, max_size: int) -> bool:
        """Keep the log within its share of `max_size`. True if the file had to shrink, and did."""
        log_bytes = (max_size - room(max_size)) // 2
        self.sql.execute(f"PRAGMA wal_autocheckpoint = {log_bytes // PAGE}")
        self.sql.execute(f"PRAGMA journal_size_limit = {log_bytes}")
        pages = self._pragma("page_count")
        if pages * PAGE > room(max_size) + log_bytes // 2:
            self.sql.executescript("PRAGMA incremental_vacuum(8192); PRAGMA wal_checkpoint(PASSIVE)")
        return self._pragma("page_count") < pages

    def put(self, kind: RecordKind, batch: Batch) -> None:
        self.sql.execute(f"REPLACE INTO {kind} VALUES (?, ?, ?, ?, ?, ?)", batch)

    def delete(self, kind: RecordKind, batch: Batch) -> None:
        self.sql.execute(f"DELETE FROM {kind} WHERE serial = ?", (batch.serial,))

    def onward(self, kind: RecordKind, serial: int) -> Iterator[Batch]:
        """In the order recorded, from the batch that holds `serial` or else the next.

        No transaction stays open between batches, so a slow reader does not make the daemon's log grow.
        """
        floor = f"SELECT coalesce(max(serial), 0) FROM {kind} WHERE serial <= ?1"
        query = f"SELECT * FROM {kind} WHERE serial >= ({floor}) AND serial + size > ?1 ORDER BY serial LIMIT 1"
        while kind in self._tables and (rows := self.sql.execute(query, (serial,)).fetchall()):
            yield (batch := Batch(*rows[0]))
            serial = batch.serial + batch.size

    def holds(self, kind: RecordKind, serial: int) -> bool:
        batch = next(self.onward(kind, serial), None)
        return batch is not None and batch.serial <= serial

    def between(self, kind: RecordKind, start: int, end: int) -> Iterator[Batch]:
        query = f"SELECT min(serial), max(serial) FROM {kind} INDEXED BY {kind}_by_time WHERE end >= ? AND start <= ?"
        [(first, last)] = self.sql.execute(query, (start, end)).fetchall() if kind in self._tables else [(None, 0)]
        if first is not None:
            batches = itertools.takewhile(lambda batch: batch.serial <= last, self.onward(kind, first))
            yield from (batch for batch in batches if batch.end >= start and batch.start <= end)


@contextlib.contextmanager
def drafting(folder: Path) -> Iterator[sqlite3.Connection]:
    """An empty database, to be filled and then given its name by `adopt_draft`."""
    for end in ("", "-journal", *SIDE_FILES):
        (folder / f"{DRAFT}{end}").unlink(missing_ok=True)
    with contextlib.closing(sqlite3.connect(folder / DRAFT)) as sql:
        sql.executescript(f"PRAGMA page_size = {PAGE}; PRAGMA auto_vacuum = INCREMENTAL")
        sql.executescript(f"BEGIN; {_SCHEMA} PRAGMA user_version = {FORMAT}; COMMIT")
        yield sql


def adopt_draft(folder: Path) -> None:
    for end in SIDE_FILES:  # another file's log would corrupt it
        (folder / f"{FILE}{end}").unlink(missing_ok=True)
    (folder / DRAFT).rename(folder / FILE)


def identity(path: Path) -> tuple[int, int] | None:
    """It changes when the file or folder is replaced, or a disk is mounted over it."""
    try:
        found = path.stat()
    except OSError:
        return None
    return found.st_dev, found.st_ino


def room(max_size: int) -> int:
    """What is left for data beside SQLite's log."""
    return max_size - min(max_size // 4, 4_000_000)


def size_on_disk(folder: Path) -> int:
    return sum(path.stat().st_size for name in ALL_FILES if (path := folder / name).exists())


def is_corrupt(error: Exception) -> bool:
    """SQLITE_ERROR is among them because the statements are fixed: it means that a table is not what it should be."""
    codes = sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR
    return isinstance(error, EmptiedDatabase) or _code(error) & 0xFF in codes


def is_full(error: Exception) -> bool:
    return _code(error) in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR_WRITE)


def _code(error: Exception) -> int:
    return getattr(error, "sqlite_errorcode", None) or 0
