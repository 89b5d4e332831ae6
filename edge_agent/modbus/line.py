"""One request at a time on a link: when it may be sent, how long it may take, and which bytes are replies.

A line is handed bytes and the time, and owns no port or clock.
"""

import math
from abc import ABC, abstractmethod
from typing import NamedTuple

from edge_agent.config.sections.modbus import ModbusBus
from edge_agent.modbus.framing import FRAMINGS, Frame, silence
from edge_agent.modbus.pdu import Read
from edge_agent.modbus.quirks import OddReply

FRAME_PAUSE = 0.05  # the longest pause within a frame; USB adapters commonly hold bytes for 16 ms
LONGEST_FRAME = 513  # bytes, in ASCII


class Request(NamedTuple):
    """A read with all that can be worked out ahead."""

    read: Read
    shape: bytes
    frame: bytes  # on TCP, without the transaction id
    head: bytes  # how the reply starts; likewise
    reply_bytes: int
    sending_s: float
    wire_s: float  # request, silence and reply


class Line(ABC):
    def __init__(self, bus: ModbusBus) -> None:
        self.gap = 0.0 if bus.frames == "tcp" else silence(bus.baud, bus.character_s)
        self.request: Request | None = None  # the one awaited
        self.transaction_id = 0
        self.deadline = math.inf
        self.free_at = self.listening_until = -math.inf
        self.other_traffic: str | None = None  # why we are listening, if not just as a precaution
        self.damaged = False  # the awaited reply seems to have come, but failed its check
        self.queued = False  # the awaited request may be waiting in a gateway, behind another
        self.echo = False
        self.noise_bytes = 0
        self.quirks: dict[int, str] = {}  # by unit: replies with just this quirk are taken as standard ones
        self._framing = FRAMINGS[bus.frames]()
        self._character = bus.character_s
        self._head_bytes = {"rtu": 3, "ascii": 7, "tcp": 9}[bus.frames]
        self._units: set[int] = set()
        self._buffer = b""  # what may be the start of a frame
        self._received = b""  # all that has come since the request
        self._noise_before = 0

    @property
    def disturbed(self) -> bool:
        """Whether more than a stray byte or two of noise has come since the last request."""
        return self.noise_bytes + len(self._buffer) - self._noise_before > 2

    def prepare(self, read: Read) -> Request:
        self._units.add(read.unit)
        frame = self._framing.wrap(read.unit, read.pdu)
        reply = self._framing.wrap(read.unit, read.shape + bytes(read.shape[1]))
        sending = len(frame) * self._character
        wire = sending + self.gap + len(reply) * self._character
        return Request(read, read.shape, frame, reply[: self._head_bytes], len(reply), sending, wire)

    @abstractmethod
    def open(self, at: float, listen: bool = True) -> None: ...

    @abstractmethod
    def send(self, request: Request, timeout: float, at: float, alive: bool = True) -> bytes:
        """The bytes to transmit. `timeout` is the slave's own, and `alive` is False if it has been silent."""

    @abstractmethod
    def receive(self, data: bytes, at: float) -> list[Frame]:
        """The replies, from any unit, that `data` completes."""

    @abstractmethod
    def odd_reply(self) -> OddReply | None:
        """What has come since the awaited request, if that is one reply that breaks the standard."""

    @abstractmethod
    def finish(self, answered: bool) -> None:
        """The transaction is over. Unless surely `answered`, its reply may yet come."""

    def _reply_with_known_quirk(self, data: bytes) -> list[Frame]:
        """Add `data` to what has come, and give the awaited reply if that completes it."""
        if self.request is None or len(self._received) > 2 * LONGEST_FRAME:
            return []
        self._received += data
        unit = self.request.read.unit
        if unit in self.quirks and (odd := self.odd_reply()) and odd.pdu and odd.quirk == self.quirks[unit]:
            self._buffer, self.noise_bytes = b"", self._noise_before
            return [Frame(0, unit, odd.pdu, self.transaction_id)]
        return []
