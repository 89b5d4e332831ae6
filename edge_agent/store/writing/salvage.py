"""Replaces a corrupt database by a new one with every row that can still be read."""

import contextlib
import sqlite3
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec

from edge_agent.core.events import Alarm
from edge_agent.store.folder import set_aside
from edge_agent.store.formats.batches import payloads_of, seq_ranges
from edge_agent.store.formats.database import FILE, LATEST, Batch, RecordKind, adopt_draft, drafting, is_full
from edge_agent.store.formats.ledger import MQTT, CursorPosition, Ledger, decode_ledger
from edge_agent.store.owed import OwedReadings

RESENT_S = 86_400  # of running time, when the account of what is owed is itself lost
ROWS_A_COMMIT = 200
_BY_WORTH: tuple[RecordKind, ...] = "events", "lab_values", "states", "readings", "predictions"
_UNREADABLE = sqlite3.DatabaseError, msgspec.DecodeError, UnicodeError, TypeError


def salvage(folder: Path) -> tuple[Path, int]:
    """Returns where the corrupt file was put, and how many readings were saved."""
    with contextlib.closing(sqlite3.connect(folder / FILE)) as old, drafting(folder) as new:
        old.execute("PRAGMA writable_schema = ON")  # which also opens a file that is cut short
        try:
            _copy(old, new)
        except sqlite3.Error as error:
            if not is_full(error):  # else what fitted is kept, and the most valuable came first
                raise
            new.rollback()
        [(count,)] = new.execute("SELECT coalesce(sum(size), 0) FROM readings")
    aside = set_aside(folder)
    adopt_draft(folder)
    return aside, count


def _copy(old: sqlite3.Connection, new: sqlite3.Connection) -> None:
    new.executemany("INSERT INTO model_state VALUES (1, ?)", _rows(old, "SELECT data FROM model_state LIMIT 1"))
    ledger_saved = False
    with contextlib.suppress(*_UNREADABLE):
        for (data,) in _rows(old, "SELECT data FROM ledger LIMIT 1"):
            decode_ledger(data)
            new.execute("INSERT INTO ledger VALUES (1, ?)", (data,))
            ledger_saved = True
    for kind in _BY_WORTH:
        for count, batch in enumerate(readable_batches(old, kind, newest_first=True), 1):
            new.execute(f"REPLACE INTO {kind} VALUES (?, ?, ?, ?, ?, ?)", batch)
            if count % ROWS_A_COMMIT == 0:
                new.commit()
        if kind == "events":
            _copy_alarms(old, new)
        new.commit()
    if not ledger_saved:
        new.execute("INSERT INTO ledger VALUES (1, ?)", (msgspec.msgpack.encode(_ledger_for(new)),))
        new.commit()


def _rows(sql: sqlite3.Connection, query: str, *values: object) -> Iterator[Any]:
    """Up to the first that is damaged."""
    with contextlib.suppress(*_UNREADABLE):
        yield from sql.execute(query, values)


def readable_batches(sql: sqlite3.Connection, kind: RecordKind, newest_first: bool = False) -> Iterator[Batch]:
    """The table, from either end, and its index each know rows that the other has lost."""
    ways = f"INDEXED BY {kind}_by_time ORDER BY end", "NOT INDEXED ORDER BY serial"
    queries = [f"SELECT serial FROM {kind} {way} {order}" for way in ways for order in ("ASC", "DESC")]
    for serial in sorted({serial for query in queries for (serial,) in _rows(sql, query)}, reverse=newest_first):
        for row in _rows(sql, f"SELECT * FROM {kind} WHERE serial = ?", serial):
            if [*map(type, row)] == [int, int, float, int, int, bytes] and 0 < row[1] < LATEST - serial:
                yield Batch(*row)


def _copy_alarms(old: sqlite3.Connection, new: sqlite3.Connection) -> None:
    """The events hold each alarm's state too, unless they have been trimmed."""
    events = [Batch(*row) for row in new.execute("SELECT * FROM events ORDER BY serial")]
    payloads = [payload for batch in events for payload in payloads_of(batch)]
    for payload in payloads + [payload for (payload,) in _rows(old, "SELECT payload FROM alarms")]:
        with contextlib.suppress(msgspec.DecodeError, UnicodeError, TypeError):
            alarm = msgspec.json.decode(payload, type=Alarm)
            new.execute("REPLACE INTO alarms VALUES (?, ?, ?)", (alarm.signal, alarm.kind, payload))


def _ledger_for(sql: sqlite3.Connection) -> Ledger:
    """Better to send the last day twice than to leave an outage unsent."""
    latest = "SELECT coalesce(max(serial + size), 0), coalesce(max(uptime), 0) FROM readings"
    [(ceiling, uptime)], debts = sql.execute(latest), OwedReadings()
    for row in sql.execute("SELECT * FROM readings WHERE uptime >= ?", (uptime - RESENT_S,)):
        for device, first, end in seq_ranges(batch := Batch(*row)):
            debts.owe(device, batch.serial, [(first, end)])
    query = "SELECT coalesce(min(serial), ?) FROM events WHERE uptime >= ?"
    [(events_from,)] = sql.execute(query, (ceiling, uptime - RESENT_S))
    return Ledger(0, ceiling, uptime, {MQTT: CursorPosition(debts, events_from)})
