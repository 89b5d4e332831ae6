"""What waits for the database, packed. While the disk fails, it is kept within a limit."""

from collections.abc import Iterable

import msgspec

from edge_agent.core.events import Alarm
from edge_agent.store.formats.database import KINDS, Batch, Database, RecordKind

MOST_UNWRITTEN_BYTES = 8_000_000
BATCH_OVERHEAD = 200
SHED_ORDER: tuple[RecordKind, ...] = "predictions", "readings", "states", "lab_values", "events"


class WriteBuffer:
    """Alarms and state are remembered once written too, since a new file needs them again."""

    def __init__(self) -> None:
        self.batches: dict[RecordKind, list[Batch]] = {kind: [] for kind in KINDS}
        self._alarms: dict[tuple[str, str], bytes] = {}
        self._changed_alarms: set[tuple[str, str]] = set()
        self._state: bytes | None = None
        self._state_changed = False

    def set_alarms(self, alarms: Iterable[Alarm], overrule: bool = True) -> None:
        for alarm in alarms:
            if overrule or (alarm.signal, alarm.kind) not in self._alarms:
                self._alarms[alarm.signal, alarm.kind] = msgspec.json.encode(alarm)
                self._changed_alarms.add((alarm.signal, alarm.kind))

    def set_state(self, state: bytes | None) -> None:
        if state is not None:
            self._state, self._state_changed = state, True

    def write_all_again(self) -> None:
        self._changed_alarms, self._state_changed = set(self._alarms), self._state is not None

    def put_into(self, database: Database) -> None:
        """Within a transaction. Call `written` once that is committed."""
        for kind, batches in self.batches.items():
            for batch in batches:
                database.put(kind, batch)
        changed = ((*key, self._alarms[key]) for key in self._changed_alarms)
        database.sql.executemany("REPLACE INTO alarms VALUES (?, ?, ?)", changed)
        if self._state_changed:
            database.sql.execute("REPLACE INTO model_state VALUES (1, ?)", (self._state,))

    def written(self) -> None:
        self.batches = {kind: [] for kind in KINDS}
        self._changed_alarms, self._state_changed = set(), False

    def shed(self) -> list[tuple[RecordKind, Batch]]:
        """Give up what is over the limit, the least valuable first."""
        excess = sum(len(batch.data) + BATCH_OVERHEAD for kind in KINDS for batch in self.batches[kind])
        excess, dropped = excess - MOST_UNWRITTEN_BYTES, []
        for kind in SHED_ORDER:
            while excess > 0 and self.batches[kind]:
                dropped.append((kind, batch := self.batches[kind].pop(0)))
                excess -= len(batch.data) + BATCH_OVERHEAD
        return dropped
