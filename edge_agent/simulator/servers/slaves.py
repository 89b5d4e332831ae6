"""Simulated Modbus slaves, handed bytes and time. `slaves_io` puts them on a pseudo-terminal or a TCP port."""

import heapq
import itertools
import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from edge_agent.modbus import pdu
from edge_agent.modbus.framing import FRAMINGS, Frame, NoFrame, silence
from edge_agent.simulator.servers.slave_faults import SlaveFaults

# A map of address -> word, the same in all four tables, or a function that answers a read. A bit is a word's lowest.
Registers = Mapping[int, int] | Callable[[pdu.Read], Sequence[int] | None]

TURNAROUND = 0.001
PIECE_BYTES, PIECE_DELAY = 8, 0.016
_HEALTHY = SlaveFaults()


class Slaves:
    """The units on one line. Their registers and `faults` may be changed at any time, from any thread.

    With `baud`, frames take their time on the wire and those that overlap destroy each other.
    """

    def __init__(self, units: Mapping[int, Registers], framing: str = "rtu", baud: int | None = None) -> None:
        self.units, self.framing, self.baud = units, framing, baud
        self.faults: dict[int, SlaveFaults] = {}
        self.requests: Counter[int] = Counter()
        self.short_gaps = 0  # requests that came before the standard's silence had passed

    def suffering(self, unit: int) -> SlaveFaults:
        """Count a request, and say what goes wrong with it."""
        self.requests[unit] += 1
        faults = self.faults.get(unit, _HEALTHY)
        return faults if self.requests[unit] % faults.every == 0 else _HEALTHY

    def answer(self, unit: int, request: bytes, faults: SlaveFaults) -> bytes:
        def fetch(function: int, address: int, quantity: int) -> list[int] | None:
            registers, span = self.units[unit], range(address, address + quantity)
            # One call of map() cannot be interleaved with another thread's update(), so no value is torn.
            found = (
                registers(pdu.Read(unit, function, address, quantity))
                if callable(registers)
                else list(map(registers.get, span))
            )
            words = [word & 0xFFFF for word in found or () if word is not None]
            if len(words) < quantity or not faults.holes.isdisjoint(span):
                return None
            return [word & 1 for word in words] if function < 3 else words

        if faults.exception or int.from_bytes(request[3:5]) > faults.largest:
            return pdu.refusal(request[0], faults.exception or pdu.ExcCodes.ILLEGAL_VALUE)
        return pdu.answer(request, (1, 2, 3, 4), fetch)


@dataclass
class _Burst:
    start: float
    end: float
    damaged: bool = False


class Wire:
    """One master's connection to the slaves: `receive` what it sends, and hand it `transmit` when `due`."""

    def __init__(self, slaves: Slaves) -> None:
        self._slaves, self._framing = slaves, FRAMINGS[slaves.framing]()
        self._serial = slaves.framing != "tcp"
        self._character = 10 / slaves.baud if slaves.baud else 0.0
        self._gap = silence(slaves.baud, self._character) if slaves.baud else 0.0
        self._buffer = b""
        self._bursts: list[_Burst] = []
        self._busy_until: dict[int, float] = {}
        self._replied_at: dict[int, float] = {}
        self._outgoing: list[tuple[float, int, bytes, _Burst | None]] = []
        self._order = itertools.count()

    @property
    def due(self) -> float:
        return self._outgoing[0][0] if self._outgoing else math.inf

    def receive(self, data: bytes, at: float) -> None:
        data, start, keep = self._buffer + data, 0, None
        while start < len(data):
            found = self._framing.frame_at(data, start, pdu.request_size)
            if isinstance(found, Frame):
                self._serve(found, data[start : found.end], at)
                start, keep = found.end, None
            else:
                keep = start if keep is None and found is NoFrame.PARTIAL else keep
                start += 1
        self._buffer = b"" if keep is None else data[keep:]

    def transmit(self, at: float) -> bytes:
        sent = bytearray()
        while self.due <= at:
            *_, piece, burst = heapq.heappop(self._outgoing)
            sent += piece
            if burst and burst.damaged:
                sent[-min(5, len(piece)) if self._slaves.framing == "ascii" else -min(3, len(piece))] ^= 1
        return bytes(sent)

    def _serve(self, request: Frame, raw: bytes, at: float) -> None:
        slaves, unit = self._slaves, request.unit
        if not self._serial and unit in pdu.SERVER_UNITS and unit not in slaves.units:
            unit = min(slaves.units, default=unit)
        self._bursts = [burst for burst in self._bursts if burst.end + self._gap > at]
        slaves.short_gaps += any(burst.end <= at for burst in self._bursts)
        asked, faults = self._occupy(at, len(raw)), slaves.suffering(unit)
        heard = self._deliver(raw, asked, faults) if faults.echo and self._serial else asked.end
        busy_until = self._busy_until.get(unit, 0.0) if self._serial else 0.0
        deaf = at < busy_until and not slaves.faults.get(unit, _HEALTHY).queued
        if unit not in slaves.units or faults.dead or asked.damaged or deaf:
            return
        if at < self._replied_at.get(unit, -math.inf) + faults.busy:
            answer = pdu.refusal(request.pdu[0], pdu.ExcCodes.DEVICE_BUSY)
        else:
            answer, self._replied_at[unit] = slaves.answer(unit, request.pdu, faults), at
        frame = self._framing.wrap(request.unit, answer, request.transaction_id)
        frame = b"\0" * faults.garbage + (frame[:-3] if faults.truncate else frame)
        end = max(heard, busy_until) + faults.late
        for _ in range(1 + faults.duplicate):
            reply = self._occupy(end + self._gap + (TURNAROUND if slaves.baud else 0), len(frame))
            reply.damaged |= faults.bad_crc and self._serial
            end = self._busy_until[unit] = self._deliver(frame, reply, faults)

    def _occupy(self, start: float, size: int) -> _Burst:
        burst = _Burst(start, start + size * self._character)
        for other in self._bursts:
            if other.start < burst.end and burst.start < other.end:
                other.damaged = burst.damaged = True
        self._bursts.append(burst)
        return burst

    def _deliver(self, frame: bytes, burst: _Burst, faults: SlaveFaults) -> float:
        """Queue a frame for when its last byte leaves the wire; return when its last piece arrives."""
        size = min(PIECE_BYTES, len(frame) // 2 + 1) if faults.split else len(frame)
        for index, start in enumerate(range(0, len(frame), size)):
            when, last = burst.end + index * PIECE_DELAY, start + size >= len(frame)
            heapq.heappush(
                self._outgoing, (when, next(self._order), frame[start : start + size], burst if last else None)
            )
        return when
