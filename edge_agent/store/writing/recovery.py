"""What the last run left: the database, brought up to date by the journal."""

import itertools
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass

import msgspec

from edge_agent.core.events import Alarm
from edge_agent.store.formats.batches import payloads_of, plain_batch
from edge_agent.store.formats.database import LATEST, Batch, Database, RecordKind
from edge_agent.store.formats.journal import JournalEntry
from edge_agent.store.formats.ledger import Ledger, decode_ledger
from edge_agent.store.log import MOST_HELD_EVENTS, Records


@dataclass
class RecoveredState:
    ledger: Ledger
    alarms: list[Alarm]  # the last transition of each
    state: bytes | None


@dataclass
class RecoveredStore:
    """A store that this run had not seen before."""

    saved: RecoveredState
    events: deque[tuple[int, bytes]]  # the latest of those that some cursor owes
    events_owed: dict[str, int]  # by cursor


def recover(database: Database | None, entries: Sequence[JournalEntry]) -> RecoveredState:
    def column(query: str) -> list[bytes]:
        return [data for (data,) in database.sql.execute(query)] if database else []

    ledgers = [*map(decode_ledger, column("SELECT data FROM ledger")), *(entry.ledger for entry in entries)]
    later = [payload for batch in uncommitted(database, entries, "events") for payload in payloads_of(batch)]
    alarms = (msgspec.json.decode(payload, type=Alarm) for payload in column("SELECT payload FROM alarms") + later)
    return RecoveredState(
        max(ledgers, key=lambda ledger: (ledger.number, ledger.uptime), default=Ledger()),
        list({(alarm.signal, alarm.kind): alarm for alarm in alarms}.values()),
        next(iter(column("SELECT data FROM model_state")), None),
    )


def with_owed_events(saved: RecoveredState, database: Database | None, recent: list[Batch]) -> RecoveredStore:
    starts = {name: position.events_from for name, position in saved.ledger.cursors.items()}
    found = RecoveredStore(saved, deque(maxlen=MOST_HELD_EVENTS), dict.fromkeys(starts, 0))
    first = min(starts.values(), default=LATEST)
    for batch in itertools.chain(database.onward("events", first) if database else (), recent):
        for payload in payloads_of(batch) if batch.serial >= first else ():
            found.events.append((batch.serial, payload))
            for name, start in starts.items():
                found.events_owed[name] += batch.serial >= start
    return found


def uncommitted(database: Database | None, entries: Sequence[JournalEntry], kind: RecordKind) -> list[Batch]:
    """The journal's records that the database lacks, in order."""
    runs: list[tuple[Records, float]] = []
    own = sorted((entry.records[kind], entry.ledger.uptime) for entry in entries if kind in entry.records)
    for (serial, payloads), uptime in own:
        if not payloads or (database and database.holds(kind, serial)):
            continue
        if kind == "events":
            runs += [(Records(serial + index, [payload]), uptime) for index, payload in enumerate(payloads)]
        elif runs and runs[-1][0].serial + len(runs[-1][0].payloads) == serial:
            runs[-1][0].payloads.extend(payloads)
        else:
            runs.append((Records(serial, list(payloads)), uptime))
    return [plain_batch(records.serial, uptime, records.payloads) for records, uptime in runs]
