"""Keeps the database within `[history]`'s retention and size."""

from edge_agent.config.sections.history import History
from edge_agent.store.formats.batches import seq_ranges
from edge_agent.store.formats.database import KINDS, LATEST, Database, room
from edge_agent.store.formats.ledger import Ledger

MOST_TRIMMED = 500  # batches in one write, so that a lowered limit does not hold up an alarm


def trim(database: Database, ledger: Ledger, limits: History) -> list[tuple[str, int, int]]:
    """Delete what is too old, unless it is owed, and then the oldest until the rest fits.

    Returns the device and seq range of deleted readings that may have been owed.
    """
    positions = ledger.cursors.values()
    owed_from = {
        "readings": min((debt.start for position in positions for debt in position.debts.values()), default=LATEST),
        "events": min((position.events_from for position in positions), default=LATEST),
    }
    gone = []
    for _ in range(MOST_TRIMMED):
        oldest = {kind: batch for kind in KINDS if (batch := next(database.onward(kind, 0), None))}
        owed = {kind for kind, batch in oldest.items() if batch.serial + batch.size > owed_from.get(kind, LATEST)}
        due = [kind for kind in oldest.keys() - owed if ledger.uptime - oldest[kind].uptime > limits.retention]
        if not due and oldest and database.used_bytes > room(limits.max_size):
            # What has been delivered goes first, and owed events last. Lab values and states stay with their readings.
            rank = dict.fromkeys(("readings", "lab_values", "states"), int("readings" in owed))
            rank["events"] = 2 * ("events" in owed)
            due = [min(oldest, key=lambda kind: (rank.get(kind, 0), oldest[kind].uptime))]
        if not due:
            break
        for kind in due:
            database.delete(kind, oldest[kind])
            if kind in owed and kind == "readings":
                gone += seq_ranges(oldest[kind])
    return gone
