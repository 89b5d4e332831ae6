"""An output's place in the log: what it still owes. It outlives reloads, restarts and kills."""

import bisect
import itertools
import math
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping
from typing import Any

from edge_agent.core.events import Reading
from edge_agent.store.formats.batches import BacklogChunk, collect, payloads_of, plain_batch
from edge_agent.store.formats.database import Batch, RecordKind
from edge_agent.store.formats.ledger import CursorPosition
from edge_agent.store.log import Log
from edge_agent.store.owed import OwedRanges, OwedReadings, Receipt

# Hands the stored batches of a kind, from a serial number on, to a job that runs off the event loop.
Scan = Callable[[RecordKind, int, Callable[[Iterator[Batch]], Any]], Awaitable[Any]]


class Cursor:
    """Every alarm event is owed until it is settled. A reading is owed if it was missed.

    While no output is attached, every reading is missed. An attached one says which it misses.
    Reading what is owed may raise one of `disk.FAILURES`: try again later.
    """

    def __init__(self, log: Log, scan: Scan, events_from: int) -> None:
        self.attached = False
        self.in_flight: Callable[[], Mapping[str, OwedRanges]] = dict  # sent, but owed again if the process died now
        self.debts = OwedReadings()
        self.events_from, self.events_owed = events_from, 0
        self.dropped = 0  # owed, and then lost to the size limit or to damage
        self._log, self._scan = log, scan
        self._missed_from: dict[str, int] = {}  # during this round

    @property
    def pending(self) -> int:
        return self.debts.count + self.events_owed

    @property
    def events_end(self) -> int:
        """The serial number after the last event that has been announced."""
        return max(self._log.events[-1][0] + 1 if self._log.events else 0, self.events_from)

    def position(self) -> CursorPosition:
        return CursorPosition(dict(OwedReadings().merge(self.debts).merge(self.in_flight())), self.events_from)

    def receipt(self, reading: Reading) -> Receipt:
        """Of the reading that is being handled."""
        return reading.device, reading.seq, self._log.ends["readings"] - 1

    def miss(self, receipt: Receipt) -> None:
        self.debts.miss(receipt)
        self._note_miss(receipt[0], receipt[2])

    def miss_all(self, debts: Mapping[str, OwedRanges]) -> None:
        self.debts.merge(debts)
        for device, debt in debts.items():
            self._note_miss(device, debt.start)

    async def readings(self, devices: Iterable[str]) -> BacklogChunk:
        """The oldest that these devices owe. Settle each in `debts` once it is delivered, then `end_round`."""
        self._missed_from.clear()
        debts = OwedReadings().merge({device: self.debts[device] for device in devices if device in self.debts})
        start = min((debt.start for debt in debts.values()), default=self._log.ends["readings"])
        found: BacklogChunk = await self._read("readings", start, lambda batches: collect(batches, debts))
        self.dropped += sum(self.debts.settle(device, ranges) for device, ranges in found.missing.items())
        return found

    def end_round(self, device: str, found: BacklogChunk) -> None:
        """All of the device's readings in that round have been settled."""
        if debt := self.debts.get(device):
            debt.start = max(debt.start, int(min(found.end, self._missed_from.get(device, math.inf))))

    async def events(self, limit: int, first: int = 0) -> list[tuple[int, bytes]]:
        """The oldest that are owed, from `first` on, with their serial numbers. Recent ones need no disk."""
        held, start = self._log.events, max(first, self.events_from)
        if len(held) == held.maxlen and start < (held_from := held[0][0]):

            def read(batches: Iterator[Batch]) -> list[tuple[int, bytes]]:
                events = (one for batch in batches for one in enumerate(payloads_of(batch), batch.serial))
                return list(itertools.islice(itertools.takewhile(lambda one: one[0] < held_from, events), limit))

            if older := await self._read("events", start, read):
                return older
        recent = [event for event in held if event[0] >= start]
        if start == self.events_from:  # so these are all that is left of what is owed
            self.dropped += max(self.events_owed - len(recent), 0)
            self.events_owed = len(recent)
        return recent[:limit]

    def settle_events(self, last: int) -> None:
        """All events up to that serial number have been delivered."""
        if last >= self.events_from:
            held = self._log.events
            self.events_from, later = last + 1, len(held) - bisect.bisect_left(held, (last + 1,))
            self.events_owed = max(self.events_owed - 1, later) if later == held.maxlen else later

    def _note_miss(self, device: str, serial: int) -> None:
        self._missed_from[device] = min(self._missed_from.get(device, serial), serial)

    def _read(self, kind: RecordKind, start: int, job: Callable[[Iterator[Batch]], Any]) -> Awaitable[Any]:
        held = self._log.since(kind, start)

        def onward(stored: Iterator[Batch]) -> Iterator[Batch]:
            yield from stored
            if held.payloads:
                yield plain_batch(held.serial, 0, held.payloads)

        return self._scan(kind, start, lambda stored: job(onward(stored)))
