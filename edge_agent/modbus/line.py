"""One request at a time on a link: when it may be sent, how long it may take, and which bytes are replies.

Everything here is handed bytes and the time, and owns no port or clock.
"""

import math
from collections import deque
from typing import NamedTuple

from edge_agent.config.fieldbus import Bus
from edge_agent.modbus.framing import FRAMINGS, Frame, Miss, Tcp, silence
from edge_agent.modbus.pdu import Read, reply_size, request_size

STRAGGLE = 0.05  # the longest pause within a frame; USB adapters commonly hold bytes for 16 ms
GIVE_WAY = 3.0  # the least silence after another master has been heard
SLOWEST_RIVAL = 60.0  # the longest period by which another master is recognised when it returns
JAMMED = 2.0  # bytes for this long with no gap, beyond the longest frame, are no Modbus
BABBLE = 24  # bytes of noise while listening that count as somebody's traffic

OTHER_MASTER = "another master is talking on this line"
FOREIGN_TRAFFIC = "the line carries traffic that makes no sense at this baud and parity"


class Request(NamedTuple):
    """A read with all that can be worked out ahead."""

    read: Read
    shape: bytes
    frame: bytes  # on TCP, without the transaction id
    head: bytes  # how the reply starts; likewise
    reply_bytes: int
    sending_s: float
    wire_s: float  # request, silence and reply


class Line:
    """Frames with a checksum and no transaction id: RTU and ASCII, on a serial port or through a converter."""

    def __init__(self, bus: Bus) -> None:
        self.gap = silence(bus.baud, bus.character_s)
        self.request: Request | None = None  # the one awaited
        self.number = 0
        self.deadline = math.inf
        self.free_at = self.listening_until = -math.inf
        self.intruder: str | None = None  # why we are listening, if not just as a precaution
        self.damaged = False  # the awaited reply seems to have come, but failed its check
        self.echo = False
        self.noise_bytes = 0
        self._framing = FRAMINGS[bus.frames]()
        self._character, self._listen = bus.character_s, bus.listen
        self._head_bytes = {"rtu": 3, "ascii": 7, "tcp": 9}[bus.frames]
        self._buffer = b""
        self._unechoed: deque[bytes] = deque(maxlen=4)
        self._busy_since = self._sent_until = self._cutoff = -math.inf
        self._noise_before = 0
        self._rival_at, self._patience = -math.inf, GIVE_WAY

    @property
    def disturbed(self) -> bool:
        """Whether more than a stray byte or two of noise has come since the last request."""
        return self.noise_bytes + len(self._buffer) - self._noise_before > 2

    def prepare(self, read: Read) -> Request:
        frame = self._framing.wrap(read.unit, read.pdu)
        reply = self._framing.wrap(read.unit, read.shape + bytes(read.shape[1]))
        sending = len(frame) * self._character
        wire = sending + self.gap + len(reply) * self._character
        return Request(read, read.shape, frame, reply[: self._head_bytes], len(reply), sending, wire)

    def open(self, at: float, listen: bool = True) -> None:
        self._buffer, self.intruder, self._noise_before = b"", None, self.noise_bytes
        self.listening_until = at + self._listen if listen else -math.inf

    def send(self, request: Request, timeout: float, at: float) -> bytes:
        """The timeout is the slave's own: both frames' time on the wire is added to it."""
        self.noise_bytes += len(self._buffer)
        self.request, self.damaged, self._buffer, self._noise_before = request, False, b"", self.noise_bytes
        self.deadline = at + request.wire_s + timeout
        self._cutoff = self.deadline + request.reply_bytes * STRAGGLE
        self._busy_since = self._sent_until = at + request.sending_s
        self._unechoed.append(request.frame)
        return request.frame

    def finish(self, answered: bool) -> None:
        """The transaction is over. Unless surely `answered`, our request may still be on the wire."""
        self.request = None
        if answered:
            self._unechoed.clear()
        else:
            self.free_at = max(self.free_at, self._sent_until + self.gap)

    def receive(self, data: bytes, at: float) -> list[Frame]:
        """The replies, from any unit, that `data` completes."""
        if at > self.free_at + STRAGGLE:
            self._busy_since = at
        replies = self._scan(self._buffer + data, at)
        self.free_at = at + (max(self.gap, STRAGGLE) if len(self._buffer) >= 3 else self.gap)
        babbling = at < self.listening_until and self.noise_bytes - self._noise_before >= BABBLE
        if babbling or at - self._busy_since > JAMMED + 513 * self._character:
            self._give_way(self.intruder or FOREIGN_TRAFFIC, at)
        return replies

    def _scan(self, data: bytes, at: float) -> list[Frame]:
        replies: list[Frame] = []
        start = used = 0
        keep = None  # where a frame may have begun; a whole frame further on shows that it had not
        while start < len(data):
            # Echo comes first, since an echo, or an echo and a stray zero, can pass for a reply.
            if echo := next((frame for frame in self._unechoed if data.startswith(frame, start)), None):
                self._unechoed.remove(echo)
                self.echo, end = True, start + len(echo)
            elif any(frame.startswith(data[start:]) for frame in self._unechoed):
                keep = start if keep is None else keep
                break
            else:
                awaited = self.request is not None and data.startswith(self.request.head, start)
                reply = self._framing.frame_at(data, start, reply_size)
                if isinstance(reply, Frame):
                    replies.append(reply)
                    end = reply.end
                elif awaited and reply is Miss.PARTIAL:
                    self.deadline = min(max(self.deadline, at + STRAGGLE), self._cutoff)
                    keep = start if keep is None else keep
                    break
                elif isinstance(request := self._framing.frame_at(data, start, request_size), Frame) and not awaited:
                    self._give_way(OTHER_MASTER, at)
                    end = request.end
                else:
                    if awaited:
                        self.damaged, self.deadline = True, min(self.deadline, at + STRAGGLE)
                    if keep is None and Miss.PARTIAL in (reply, request):
                        keep = start
                    start += 1
                    continue
            used, start, keep = used + end - start, end, None
        self._buffer = b"" if keep is None else data[keep:]
        self.noise_bytes += len(data) - used - len(self._buffer)
        return replies

    def _give_way(self, intruder: str, at: float) -> None:
        self.intruder, self._noise_before = intruder, self.noise_bytes
        away = at - self._rival_at
        if away > SLOWEST_RIVAL:
            self._patience = GIVE_WAY
        elif intruder == OTHER_MASTER:  # or we would talk between its rounds, and the bus alarm would chatter
            self._patience = max(self._patience, 1.5 * away)
        if intruder == OTHER_MASTER:
            self._rival_at = at
        self.listening_until = at + max(self._listen, self._patience)
        self.deadline = at


class NumberedLine(Line):
    """Modbus TCP. Frames have a transaction id but no checksum, so one that is cut short swallows what follows."""

    def __init__(self, bus: Bus) -> None:
        super().__init__(bus)
        self.gap = 0.0
        self._head = b""
        self._unanswered: deque[bytes] = deque(maxlen=32)  # how the frames that may yet come would start

    def prepare(self, read: Read) -> Request:
        request = super().prepare(read)
        return request._replace(frame=request.frame[2:], head=request.head[2:], wire_s=0.0)

    def open(self, at: float, listen: bool = True) -> None:
        self._buffer = b""
        self._unanswered.clear()

    def send(self, request: Request, timeout: float, at: float) -> bytes:
        if self._buffer:
            self.noise_bytes += len(self._buffer)
            self._buffer = b""
        self.number = self.number % 0xFFFF + 1
        number = self.number.to_bytes(2)
        self.request, self.damaged, self._head = request, False, number + request.head
        self.deadline, self._noise_before = at + timeout, self.noise_bytes
        return number + request.frame

    def finish(self, answered: bool) -> None:
        self.request = None
        if not answered:
            self._unanswered.append(self._head[:5])

    def receive(self, data: bytes, at: float) -> list[Frame]:
        request = self.request
        if request and len(data) == request.reply_bytes and data.startswith(self._head) and not self._buffer:
            return [Frame(0, data[6], data[7:], self.number)]
        data, start, replies = self._buffer + data, 0, []
        while (found := self._framing.frame_at(data, start, reply_size)) is not Miss.PARTIAL:
            if not isinstance(found, Frame):
                start += 1
                self.noise_bytes += 1
            elif self._swallowed(data, start, found.end):
                self.noise_bytes += len(data) - start
                self.damaged, start = True, len(data)
            else:
                replies.append(found)
                start = found.end
        self._buffer = data[start:]
        self.free_at = at + STRAGGLE if self._buffer else at
        return replies

    def _swallowed(self, data: bytes, start: int, end: int) -> bool:
        """Whether another reply starts inside this frame, or the bytes after it start none."""
        inside = data[start + Tcp.HEADER.size : end + 4]
        heads = (self._head[:5], *self._unanswered)
        return (
            any(head in inside for head in heads if head) or self._framing.frame_at(data, end, reply_size) is Miss.NOISE
        )


def line_for(bus: Bus) -> Line:
    return NumberedLine(bus) if bus.frames == "tcp" else Line(bus)
