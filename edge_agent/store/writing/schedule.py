"""When the journal is synced, and when it is packed into the database. Like the pipeline, it is handed the time."""

import math

PACK_EVERY_S, PACK_BYTES = 120, 1_000_000
# Unsent readings exist nowhere else, so no more than this share of an outage is left out of the database itself.
UNPACKED_SHARE, LEAST_PACK_GAP_S = 0.1, 1.5
# What a power cut may cost. Each sync wears the card, so what has been delivered waits longest.
SYNC_OWED_S, SYNC_LONG_OWED_S, SYNC_DELIVERED_S = 0, 10, 30
LONG_OUTAGE_S = 3600


class WriteSchedule:
    def __init__(self, at: float) -> None:
        self.unsynced = False
        self.packed_at = self._synced_at = self._clear_at = at
        self._owing = False

    def note(self, at: float, owing: bool) -> None:
        """Whether some cursor owes readings."""
        self._owing, self._clear_at = owing, self._clear_at if owing else at

    def hurry_sync(self) -> None:
        self._synced_at = -math.inf

    def take_sync(self, at: float) -> bool:
        """True if a sync is due, which is then taken as done."""
        owed_gap_s = SYNC_OWED_S if at - self._clear_at < LONG_OUTAGE_S else SYNC_LONG_OWED_S
        if due := self.unsynced and at - self._synced_at >= (owed_gap_s if self._owing else SYNC_DELIVERED_S):
            self._synced_at, self.unsynced = at, False
        return due

    def pack_due(self, at: float, held_bytes: int, disk_works: bool) -> bool:
        gap_s: float = PACK_EVERY_S
        if self._owing and disk_works:
            gap_s = min(max((at - self._clear_at) * UNPACKED_SHARE, LEAST_PACK_GAP_S), gap_s)
        return held_bytes >= PACK_BYTES or at - self.packed_at >= gap_s
