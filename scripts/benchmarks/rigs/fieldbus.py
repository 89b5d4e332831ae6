"""Emulated Modbus devices: an RS485 line on a pty, and a loopback TCP server.

Only the standard library is used, so the rig shares no code with the master under test.
A frame is delivered whole, at the moment its last byte would have left the wire.
"""

import contextlib
import heapq
import itertools
import os
import select
import socket
import struct
import threading
import time
import tty
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Self

Values = Callable[[int, int, int], int]
"""Maps (unit, address, per-unit read counter) to a register value; bits use the lowest bit."""

SPLIT_BYTES, SPLIT_DELAY = 8, 0.016


def traceable(unit: int, address: int, seq: int) -> int:
    """Even registers name their unit and address; odd ones carry the counter, offset by both."""
    if address % 2 == 0:
        return unit << 8 | address & 0xFF
    return (seq + 4099 * unit + 257 * address) & 0xFFFF


def trace(unit: int, address: int, value: int) -> int:
    """Recover the read counter, modulo 65536, from an odd register made by `traceable`."""
    return (value - traceable(unit, address, 0)) & 0xFFFF


def crc16(data: bytes) -> bytes:
    """Return the Modbus CRC of `data` in wire order."""
    crc = 0xFFFF
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ 0xA001 if crc & 1 else crc >> 1
    return crc.to_bytes(2, "little")


@dataclass(frozen=True)
class Faults:
    """Misbehaviour of one slave. Assign to `bus.faults[unit]` at any time."""

    dead: bool = False
    late: float = 0.0  # extra seconds before replying; an RTU slave is deaf meanwhile
    queued: bool = False  # RTU only: a late slave keeps listening, and answers in order
    bad_crc: bool = False  # RTU only: one data bit is flipped after the CRC is computed
    truncate: bool = False  # the last three bytes are never sent
    garbage: bool = False  # a zero byte precedes the reply
    echo: bool = False  # RTU only: the master hears its own request
    split: bool = False  # the reply arrives in chunks, as through a USB latency timer
    holes: frozenset[int] = frozenset()  # addresses answered with exception 2
    every: int = 1  # all but `queued` apply to every n-th request only


@dataclass(frozen=True)
class Reply:
    """A data reply, stamped with `time.monotonic()` just before its last byte is written."""

    unit: int
    address: int
    count: int
    seq: int
    at: float


class Bus:
    """Slaves served from a background thread for the duration of a `with` block."""

    def __init__(self, units: Iterable[int], values: Values = traceable) -> None:
        self.faults = dict.fromkeys(units, Faults())
        self.values = values
        self.replies: list[Reply] = []
        self.requests: Counter[int] = Counter()  # per unit
        self.stats: Counter[str] = Counter()
        self._reads: Counter[int] = Counter()
        self._readers: dict[int, Callable[[], None]] = {}
        self._timers: list[tuple[float, int, Callable[[], None]]] = []
        self._order = itertools.count()
        self._resources = contextlib.ExitStack()
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._run, daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stop.set()
        self._thread.join()
        self._resources.close()

    def _run(self) -> None:
        while not self._stop.is_set():
            wait = self._timers[0][0] - time.monotonic() if self._timers else 0.05
            for fd in select.select(list(self._readers), [], [], min(max(wait, 0), 0.05))[0]:
                self._readers[fd]()
            while self._timers and self._timers[0][0] <= time.monotonic():
                heapq.heappop(self._timers)[2]()

    def _at(self, when: float, action: Callable[[], None]) -> None:
        heapq.heappush(self._timers, (when, next(self._order), action))

    def _faults_for(self, unit: int) -> Faults:
        self.requests[unit] += 1
        faults = self.faults.get(unit, Faults(dead=True))
        return faults if self.requests[unit] % faults.every == 0 else Faults()

    def _answer(self, unit: int, pdu: bytes, faults: Faults) -> tuple[bytes, tuple[int, ...]]:
        """Return the reply PDU and, unless it is an exception, (unit, address, count, seq)."""
        self.stats["transactions"] += 1
        code = pdu[0]
        if code not in (1, 2, 3, 4) or len(pdu) != 5:
            return bytes([code | 0x80, 1]), ()
        address, count = struct.unpack(">HH", pdu[1:])
        span = range(address, address + count)
        if not 1 <= count <= (2000 if code < 3 else 125):
            return bytes([code | 0x80, 3]), ()
        if span.stop > 0x10000 or not faults.holes.isdisjoint(span):
            return bytes([code | 0x80, 2]), ()
        self._reads[unit] += 1
        seq = self._reads[unit]
        words = [self.values(unit, a, seq) & 0xFFFF for a in span]
        if code < 3:
            bits = sum((word & 1) << i for i, word in enumerate(words))
            data = bits.to_bytes((count + 7) // 8, "little")
        else:
            data = struct.pack(f">{count}H", *words)
        return bytes([code, len(data)]) + data, (unit, address, count, seq)

    def _deliver(self, write: Callable[[bytes], object], frame: bytes, split: bool, read: tuple[int, ...]) -> None:
        size = SPLIT_BYTES if split else len(frame)
        now, rest = time.monotonic(), frame[size:]
        try:
            write(frame[:size])
        except OSError:
            self.stats["undeliverable"] += 1
            return
        if rest:
            self._at(now + SPLIT_DELAY, lambda: self._deliver(write, rest, split, read))
        elif read:
            unit, address, count, seq = read
            self.replies.append(Reply(unit, address, count, seq, now))


def _mangle(frame: bytes, faults: Faults) -> bytes:
    return b"\0" * faults.garbage + (frame[:-3] if faults.truncate else frame)


@dataclass
class _Burst:
    start: float
    end: float
    collided: bool = False


class RtuLine(Bus):
    """A half-duplex 8N1 line; the master opens `path`.

    Overlapping frames destroy each other. A request that comes before the standard's silence
    has passed is counted in `stats["short_gaps"]` and held back, not rejected.
    """

    def __init__(
        self,
        units: Iterable[int],
        baud: int = 19200,
        turnaround: float = 0.001,
        values: Values = traceable,
    ) -> None:
        super().__init__(units, values)
        self.char, self.turnaround = 10 / baud, turnaround
        self.gap = 3.5 * self.char if baud <= 19200 else 0.00175
        self._fd, device = os.openpty()  # the device end stays open so masters can reconnect
        self._resources.callback(os.close, self._fd)
        self._resources.callback(os.close, device)
        tty.setraw(device)
        os.set_blocking(self._fd, False)
        self.path = os.ttyname(device)
        self._buffer = b""
        self._bursts: list[_Burst] = []
        self._busy_until: dict[int, float] = {}
        self._readers[self._fd] = self._receive

    def wire_time(self, registers: int) -> float:
        """Return the shortest possible period of one register read, in seconds."""
        return (8 + 5 + 2 * registers) * self.char + 2 * self.gap + self.turnaround

    def _write(self, data: bytes) -> None:
        os.write(self._fd, data)

    def _occupy(self, start: float, size: int) -> _Burst:
        burst = _Burst(start, start + size * self.char)
        for other in self._bursts:
            if other.start < burst.end and burst.start < other.end:
                other.collided = burst.collided = True
        self.stats["collisions"] += burst.collided
        self._bursts.append(burst)
        return burst

    def _receive(self) -> None:
        self._buffer += os.read(self._fd, 4096)
        while len(self._buffer) >= 8:
            if crc16(self._buffer[:6]) == self._buffer[6:8]:
                self._request(self._buffer[:8])
                self._buffer = self._buffer[8:]
            else:
                self.stats["stray_bytes"] += 1
                self._buffer = self._buffer[1:]

    def _request(self, request: bytes) -> None:
        now, unit = time.monotonic(), request[0]
        self._bursts = [b for b in self._bursts if b.end + self.gap > now]
        start = max((b.end + self.gap for b in self._bursts if b.end <= now), default=now)
        self.stats["short_gaps"] += start > now
        asked, faults = self._occupy(start, len(request)), self._faults_for(unit)
        if faults.echo:
            self._at(asked.end, lambda: self._deliver(self._write, request, False, ()))
        busy_until = self._busy_until.get(unit, 0)
        if faults.dead or asked.collided or (start < busy_until and not self.faults[unit].queued):
            return
        pdu, read = self._answer(unit, request[1:6], faults)
        body = bytes([unit]) + pdu
        frame = _mangle(body + crc16(body), faults)
        ready = max(asked.end, busy_until) + self.gap + self.turnaround + faults.late
        sent = self._occupy(ready, len(frame))
        self._busy_until[unit] = sent.end

        def finish() -> None:
            data = bytearray(frame)
            if faults.bad_crc or sent.collided:
                data[max(len(data) - 3, 0)] ^= 1
            self._deliver(self._write, bytes(data), faults.split, read)

        self._at(sent.end, finish)


class TcpServer(Bus):
    """A Modbus TCP server on 127.0.0.1; `port` is picked by the system unless given."""

    def __init__(self, units: Iterable[int], port: int = 0, values: Values = traceable) -> None:
        super().__init__(units, values)
        self._listener = self._resources.enter_context(socket.create_server(("127.0.0.1", port)))
        self.port: int = self._listener.getsockname()[1]
        self._readers[self._listener.fileno()] = self._accept

    def _accept(self) -> None:
        client, buffer = self._resources.enter_context(self._listener.accept()[0]), bytearray()
        client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        client.setblocking(False)
        self.stats["connections"] += 1
        self._readers[client.fileno()] = lambda: self._receive(client, buffer)

    def _receive(self, client: socket.socket, buffer: bytearray) -> None:
        data = b""
        with contextlib.suppress(OSError):
            data = client.recv(4096)
        if not data:
            del self._readers[client.fileno()]
            client.close()
        buffer += data
        while len(buffer) >= 8 and len(buffer) >= (size := 6 + int.from_bytes(buffer[4:6])):
            if size >= 8:
                self._request(client, bytes(buffer[:size]))
            del buffer[:size]

    def _request(self, client: socket.socket, request: bytes) -> None:
        unit = request[6]
        faults = self._faults_for(unit)
        if not faults.dead:
            pdu, read = self._answer(unit, request[7:], faults)
            frame = _mangle(request[:4] + struct.pack(">HB", len(pdu) + 1, unit) + pdu, faults)
            due = time.monotonic() + faults.late
            self._at(due, lambda: self._deliver(client.sendall, frame, faults.split, read))
