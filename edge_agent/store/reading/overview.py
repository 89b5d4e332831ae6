"""`overview.db`: the history's extremes in steps of five minutes, so that a month is drawn without reading it all.

It is made from the history alone. It can be deleted at any time, and is made again.
"""

import contextlib
import copy
import itertools
import sqlite3
import zlib
from collections.abc import Collection, Iterator

import numpy as np

from edge_agent.core.errors import UserError
from edge_agent.store.formats.database import Database, RecordKind, is_corrupt
from edge_agent.store.reading.extremes import Extremes, Ranges, kinds_with_values, ranges_in
from edge_agent.store.reading.history import HistoryReader

FORMAT = 1
FILE = "overview.db"
STEP, DAY = 300_000_000, 86_400_000_000  # microseconds
BATCHES_AT_ONCE = 200

_SCHEMA = f"""
BEGIN;
DROP TABLE IF EXISTS days;
DROP TABLE IF EXISTS cursors;
CREATE TABLE days (day INT, signal TEXT, data BLOB, PRIMARY KEY (day, signal));
CREATE TABLE cursors (kind TEXT PRIMARY KEY, serial INT, time INT);
PRAGMA user_version = {FORMAT};
COMMIT;
"""


def update_overview(history: HistoryReader, estimates: bool) -> bool:
    """Take in some of what is new. True if there is more."""
    more = False
    with history.database() as database:
        if database is None:
            return False
        with _open(history, database) as sql:
            for kind in kinds_with_values(estimates):
                more |= _take_in(sql, database, kind)
            if not more:
                [(earliest,)] = database.sql.execute("SELECT coalesce(min(start), 0) FROM readings")
                sql.execute("DELETE FROM days WHERE day < ?", (earliest // DAY,))
    return more


def read_overview(history: HistoryReader, names: Collection[str], steps: int, estimates: bool) -> tuple[Extremes, bool]:
    """The history's span in at most about `steps` steps, and whether that holds all that is stored."""
    step = STEP * -((history.start - history.end) // (steps * STEP))
    start = history.start // STEP * STEP
    extremes, whole = Extremes(start, step, (history.end - start) // step + 1), True
    taken_until: dict[RecordKind, int] = dict.fromkeys(kinds_with_values(estimates), 0)
    with history.database() as database:
        if database:
            with _open(history, database) as sql:
                taken_until = {kind: _cursor(sql, kind)[1] for kind in taken_until}
                query = "SELECT day, signal, data FROM days WHERE day BETWEEN ? AND ?"
                for day, name, data in sql.execute(query, (start // DAY, history.end // DAY)):
                    if name in names:
                        extremes.add(_day(day, name, data))
    for kind, time in taken_until.items():
        rest = copy.copy(history)
        rest.start = max(start, time)
        newer = rest.batches(kind)
        for batch in itertools.islice(newer, BATCHES_AT_ONCE):
            for ranges in ranges_in(kind, batch, names):
                extremes.add(ranges)
        whole &= next(newer, None) is None
    return extremes, whole


@contextlib.contextmanager
def _open(history: HistoryReader, database: Database) -> Iterator[sqlite3.Connection]:
    file = history.folder / FILE
    try:
        with contextlib.closing(sqlite3.connect(file)) as sql, sql:
            if sql.execute("PRAGMA user_version").fetchone()[0] != FORMAT or not _belongs_to(sql, database):
                sql.executescript(_SCHEMA)
            yield sql
    except (sqlite3.Error, zlib.error) as error:
        if isinstance(error, zlib.error) or is_corrupt(error):
            file.unlink(missing_ok=True)
        raise UserError(file, f"cannot be used: {error}", "Try again in a minute, or choose under 24 hours") from None


def _cursor(sql: sqlite3.Connection, kind: RecordKind) -> tuple[int, int]:
    """The serial number of the next record to take in, and the time of the one before."""
    return sql.execute("SELECT serial, time FROM cursors WHERE kind = ?", (kind,)).fetchone() or (0, 0)


def _belongs_to(sql: sqlite3.Connection, database: Database) -> bool:
    """False after a restore, or when the history has started afresh."""
    serial, time = _cursor(sql, "readings")
    batch = next(database.onward("readings", serial - 1), None)
    return not serial or (batch is not None and batch.serial < serial and batch.start <= time <= batch.end)


def _take_in(sql: sqlite3.Connection, database: Database, kind: RecordKind) -> bool:
    days: dict[int, Extremes] = {}
    batch, newer = None, database.onward(kind, _cursor(sql, kind)[0])
    for batch in itertools.islice(newer, BATCHES_AT_ONCE):
        for ranges in ranges_in(kind, batch):
            for day in np.unique(ranges.times // DAY).tolist():
                days.setdefault(day, Extremes(day * DAY, STEP, DAY // STEP)).add(ranges)
    for day, extremes in days.items():
        for name, data in sql.execute("SELECT signal, data FROM days WHERE day = ?", (day,)):
            extremes.add(_day(day, name, data))
        rows = [(day, name, zlib.compress(np.array(both, "<f8").data, 1)) for name, both in extremes.by_name().items()]
        sql.executemany("REPLACE INTO days VALUES (?, ?, ?)", rows)
    if batch:
        sql.execute("REPLACE INTO cursors VALUES (?, ?, ?)", (kind, batch.serial + batch.size, batch.end))
    return next(newer, None) is not None


def _day(day: int, name: str, data: bytes) -> Ranges:
    low, high = np.frombuffer(zlib.decompress(data), "<f8").reshape(2, -1, 1)
    return Ranges((name,), np.arange(day * DAY, (day + 1) * DAY, STEP), low, high)
