"""What must be known after a restart, beside the records themselves. It is saved with every write."""

import msgspec
from msgspec import Struct

from edge_agent.store.owed import OwedRanges

MQTT = "mqtt"  # the one cursor that every store has


class CursorPosition(Struct):
    """What one cursor owes."""

    debts: dict[str, OwedRanges] = {}
    events_from: int = 0


class Ledger(Struct, tag_field="version", tag=2):
    number: int = 0  # the later of two ledgers has the higher
    ceiling: int = 0  # above every seq and serial number given out
    uptime: float = 0  # seconds that the gateway has run in its life
    cursors: dict[str, CursorPosition] = {}


class LedgerV1(Struct):
    """As 0.1.0 wrote it, with no version."""

    ceiling: int
    uptime: float
    debts: dict[str, OwedRanges]
    events_owed_from: int

    def upgraded(self, number: int = 0) -> Ledger:
        return Ledger(number, self.ceiling, self.uptime, {MQTT: CursorPosition(self.debts, self.events_owed_from)})


def decode_ledger(data: bytes) -> Ledger:
    fields = msgspec.msgpack.decode(data, type=dict)
    return msgspec.convert(fields, Ledger) if "version" in fields else msgspec.convert(fields, LedgerV1).upgraded()
