"""The newest end of the log, in memory: records get their serial numbers here, and wait for the disk."""

import itertools
import math
import time
from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

import msgspec

from edge_agent.core.events import Forecast
from edge_agent.store.formats.database import KINDS, RecordKind

MOST_HELD_EVENTS = 2000
QUIET_FORECAST_S, URGENT_FORECAST_S = 60, 10

# Numbers start from the clock, so that they rise even if the store is lost, and from the saved ceiling, so that they
# rise even if the clock is wrong.
NUMBERS_A_SECOND = 100_000

_encode = msgspec.json.Encoder().encode


class Records(NamedTuple):
    serial: int  # of the first
    payloads: list[bytes]


class Log:
    """Each kind of record is numbered on its own, without holes."""

    def __init__(self, floor: int) -> None:
        self.began = max(floor, int(time.time() * NUMBERS_A_SECOND))
        self.floor = self.began  # when the disk appears late, numbers go on from its ceiling
        self.ends = dict.fromkeys(KINDS, self.began)  # the next serial number of each kind
        self.held_bytes = 0
        self.events: deque[tuple[int, bytes]] = deque(maxlen=MOST_HELD_EVENTS)  # the latest that were announced
        self._held: dict[RecordKind, list[bytes]] = {kind: [] for kind in KINDS}
        self._journalled = dict(self.ends)
        self._seqs: dict[str, Iterator[int]] = {}
        self._forecasts: dict[str, tuple[float, str]] = {}

    @property
    def ceiling(self) -> int:
        return max(self.floor, *self.ends.values())

    def next_seq(self, device: str) -> int:
        """No device's seq rises faster than the count of all readings, so that count is a safe start for each."""
        if device not in self._seqs:
            self._seqs[device] = itertools.count(self.ends["readings"])
        return next(self._seqs[device])

    def append(self, kind: RecordKind, record: object) -> int:
        """Returns its serial number."""
        self._held[kind].append(payload := _encode(record))
        self.held_bytes += len(payload)
        self.ends[kind] += 1
        return self.ends[kind] - 1

    def append_forecast(self, forecast: Forecast, at: float) -> None:
        """Forecasts outweigh readings and mostly repeat the one before, so only some are kept."""
        kept_at, outlook = self._forecasts.get(forecast.signal, (-math.inf, ""))
        gap = URGENT_FORECAST_S if outlook == "reaching-limit" else QUIET_FORECAST_S
        if forecast.outlook != outlook or at - kept_at >= gap - 0.5:
            self._forecasts[forecast.signal] = at, forecast.outlook
            self.append("predictions", forecast)

    def since(self, kind: RecordKind, serial: int) -> Records:
        """What is still held, from that number on."""
        held = self._held[kind]
        payloads = held[max(serial - (self.ends[kind] - len(held)), 0) :]
        return Records(self.ends[kind] - len(payloads), payloads)

    def news(self) -> dict[RecordKind, Records]:
        """For the journal: what was appended since the last call."""
        found = {kind: self.since(kind, serial) for kind, serial in self._journalled.items()}
        self._journalled = dict(self.ends)
        return {kind: records for kind, records in found.items() if records.payloads}

    def take(self) -> dict[RecordKind, Records]:
        """For the database: all that is held."""
        taken = {kind: Records(self.ends[kind] - len(held), held) for kind, held in self._held.items() if held}
        self._held, self.held_bytes = {kind: [] for kind in KINDS}, 0
        if self.floor > self.ends["readings"]:
            self._seqs.clear()
        self.ends = {kind: max(end, self.floor) for kind, end in self.ends.items()}
        return taken

    def shed(self, kind: RecordKind, count: int) -> list[bytes]:
        """Give up the oldest."""
        dropped, self._held[kind] = self._held[kind][:count], self._held[kind][count:]
        self.held_bytes -= sum(map(len, dropped))
        return dropped
