"""Devices and gateways as they are found, to put in place of a rig's wire."""

import heapq
import math
import struct

from edge_agent.modbus.framing import Rtu, Tcp
from edge_agent.simulator.servers.slave_faults import SlaveFaults


def mbap(number, unit, pdu, protocol=0, length=None):
    return struct.pack(">HHHB", number % 0x10000, protocol, len(pdu) + 1 if length is None else length, unit) + pdu


def data_only(change):
    return lambda _, unit, pdu: Rtu().wrap(unit, pdu if pdu[0] & 0x80 else change(pdu))


# Each gives the frame for a transaction id, a unit and a standard reply.
READABLE = {
    "tcp id always 0": lambda n, u, p: mbap(0, u, p),
    "tcp id always 1": lambda n, u, p: mbap(1, u, p),
    "tcp id swapped": lambda n, u, p: mbap(n >> 8 | (n & 255) << 8, u, p),
    "tcp id one ahead": lambda n, u, p: mbap(n + 1, u, p),
    "tcp id low byte": lambda n, u, p: mbap(n & 255, u, p),
    "tcp protocol 1": lambda n, u, p: mbap(n, u, p, protocol=1),
    "tcp length without unit": lambda n, u, p: mbap(n, u, p, length=len(p)),
    "tcp length of the request": lambda n, u, p: mbap(n, u, p, length=6),
    "tcp length with the header": lambda n, u, p: mbap(n, u, p, length=len(p) + 7),
    "tcp length little-endian": lambda n, u, p: mbap(n, u, p, length=len(p) + 1 << 8),
    "tcp pad byte": lambda n, u, p: mbap(n, u, p + b"\x5a"),
    "tcp checksum left on": lambda n, u, p: mbap(n, u, Rtu().wrap(u, p)[1:]),
    "tcp id 0 and pad byte": lambda n, u, p: mbap(0, u, p + b"\0"),
    "rtu two-byte count": data_only(lambda p: p[:1] + b"\0" + p[1:]),
    "rtu count of registers": data_only(lambda p: bytes((p[0], p[1] // 2)) + p[2:]),
}
UNREADABLE = {
    "tcp id one behind": (lambda n, u, p: mbap(n - 1, u, p), "id is that of the request before"),
    "tcp other unit": (lambda n, u, p: mbap(n, 0, p), "it comes from unit 0"),
    "tcp other function": (lambda n, u, p: mbap(n, u, b"\x17" + p[1:]), "it has function 23"),
    "tcp 32-bit registers": (lambda n, u, p: mbap(n, u, bytes((p[0], 2 * p[1])) + 2 * p[2:]), "bytes of data, where"),
    "rtu 32-bit registers": (data_only(lambda p: bytes((p[0], 2 * p[1])) + 2 * p[2:]), "bytes of data, where"),
    "rtu address for count": (data_only(lambda p: p[:1] + b"\x70\x02" + p[2:]), "length does not fit"),
    "rtu other unit": (lambda n, u, p: Rtu().wrap(99, p), "it comes from unit 99"),
}


def with_quirk(rig, unit, reframe):
    """The unit keeps its simulated timing and faults, but frames its replies in its own way."""
    standard = Tcp() if rig.bus.frames == "tcp" else Rtu()

    class Odd(type(standard)):
        def wrap(self, address, pdu, number=0):
            return reframe(number, address, pdu) if address == unit else standard.wrap(address, pdu, number)

    rig.wire._framing = Odd()
    return rig


class Gateway:
    """Modbus TCP to a serial line, one request at a time. mbusd as shipped has `wait` 2.1 and `pause` 0.1."""

    def __init__(self, slaves, wait, pause=0.0, baud=9600, exception=True, queues=True):
        self.slaves, self.wait, self.pause, self.baud = slaves, wait, pause, baud
        self.exception, self.queues = exception, queues
        self.dead, self._free_at, self._outgoing = set(), 0.0, []

    @property
    def due(self):
        return self._outgoing[0][0] if self._outgoing else math.inf

    def receive(self, frame, at):
        if at < self._free_at - self.pause and not self.queues:
            return
        number, unit, request = int.from_bytes(frame[:2]), frame[6], frame[7:]
        dead = unit in self.dead or unit not in self.slaves.units
        reply = bytes((request[0] | 0x80, 11)) if dead else self.slaves.answer(unit, request, SlaveFaults())
        end = max(at, self._free_at) + (self.wait if dead else (len(reply) + 18) * 10 / self.baud + 0.01)
        self._free_at = end + self.pause
        if self.exception or not dead:
            heapq.heappush(self._outgoing, (end, mbap(number, unit, reply)))

    def transmit(self, at):
        sent = b""
        while self.due <= at:
            sent += heapq.heappop(self._outgoing)[1]
        return sent
