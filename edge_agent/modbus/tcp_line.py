"""Modbus TCP. Frames have a transaction id but no checksum, so one that is cut short swallows what follows.

The server may be a gateway to a serial line, and nothing says so. A gateway serves one request at a time, and waits
for a dead slave far longer than we do. So a request that follows an unanswered one is given time for that wait.
"""

from collections import deque

from edge_agent.config.sections.modbus import ModbusBus
from edge_agent.modbus.framing import Frame, NoFrame, Tcp
from edge_agent.modbus.line import FRAME_PAUSE, Line, Request
from edge_agent.modbus.pdu import Read, reply_size
from edge_agent.modbus.quirks import OddReply, examine_tcp

GATEWAY_WAIT = 3.0  # for one request to a dead slave; mbusd as shipped takes four tries of 0.5 s
MOST_QUEUED = 2  # requests whose waits are allowed for, so that a server that hangs is soon noticed
GATEWAY_BAUD = 9600  # assumed of the line behind it, unless the bus's `baud` is lower
FIRST_ID = 0x1040  # far from the ids that careless servers put in every reply


class TcpLine(Line):
    def __init__(self, bus: ModbusBus) -> None:
        super().__init__(bus)
        self.transaction_id = FIRST_ID
        self._gateway_character = 11 / min(bus.baud, GATEWAY_BAUD)
        self._head = b""
        self._unanswered: deque[bytes] = deque(maxlen=32)  # how the frames that may yet come would start
        self._queue: dict[int, int] = {}  # transaction id -> unit, of requests that a gateway may still be serving
        self._queue_since = self._sent_at = self._timeout = 0.0
        self._alive = True
        self._served = False  # a frame with the awaited id has come, trusted or not

    def prepare(self, read: Read) -> Request:
        request = super().prepare(read)
        return request._replace(frame=request.frame[2:], head=request.head[2:])

    def open(self, at: float, listen: bool = True) -> None:
        self._buffer = b""
        self._unanswered.clear()

    def send(self, request: Request, timeout: float, at: float, alive: bool = True) -> bytes:
        if self._buffer:
            self.noise_bytes += len(self._buffer)
        self.transaction_id = self.transaction_id % 0xFFFF + 1
        number = self.transaction_id.to_bytes(2)
        self.request, self._head, self._noise_before = request, number + request.head, self.noise_bytes
        self._buffer = self._received = b""
        self.damaged = self.queued = self._served = False
        self._sent_at, self._alive = at, alive
        self._timeout = timeout + (request.reply_bytes + 8) * self._gateway_character
        self.deadline = at + self._timeout
        if self._queue:
            self._allow_for_queue(request, at)
        return number + request.frame

    def finish(self, answered: bool) -> None:
        request, self.request = self.request, None
        if not answered:
            self._unanswered.append(self._head[:5])
        if request and not answered and not self._served:
            if not self._queue:
                self._queue_since = max(self._queue_since, self._sent_at)
            self._queue[self.transaction_id] = request.read.unit
        elif self._queue:
            self._queue.clear()

    def receive(self, data: bytes, at: float) -> list[Frame]:
        request = self.request
        if request and len(data) == request.reply_bytes and data.startswith(self._head) and not self._buffer:
            self._served = True
            return [Frame(0, data[6], data[7:], self.transaction_id)]
        replies = self._reply_with_known_quirk(data) or self._find_replies(self._buffer + data)
        self.free_at = at + FRAME_PAUSE if self._buffer else at
        for reply in replies:
            if reply.transaction_id in self._queue:
                self._leave_queue(reply.transaction_id, at)
            elif reply.transaction_id == self.transaction_id:
                self._served = True
        return replies

    def odd_reply(self) -> OddReply | None:
        if self.request is None or not self._framing.unwrap(self._received):
            return None
        read = self.request.read
        known = self.quirks.get(read.unit, "")
        odd = examine_tcp(read, self.transaction_id, self._received, len(self._units) == 1, known)
        late = self._received[:5] in self._unanswered
        return odd if odd and (odd.quirk == known or not late) else None

    def _allow_for_queue(self, request: Request, at: float) -> None:
        """A unit that is silent itself is not waited for. If it has revived, its late reply will show that."""
        if at > self._queue_since + GATEWAY_WAIT * len(self._queue):
            self._queue.clear()
        elif self._alive and any(unit != request.read.unit for unit in self._queue.values()):
            served_at = self._queue_since + GATEWAY_WAIT * min(len(self._queue), MOST_QUEUED)
            self.queued, self.deadline = True, max(at, served_at) + self._timeout

    def _leave_queue(self, transaction_id: int, at: float) -> None:
        """The gateway has finished with that request and all before it, and starts on the next."""
        ids = list(self._queue)
        self._queue = {each: self._queue[each] for each in ids[ids.index(transaction_id) + 1 :]}
        self._queue_since = at
        if self.request:
            self.queued, self.deadline = True, at + self._timeout
            self._allow_for_queue(self.request, at)

    def _find_replies(self, data: bytes) -> list[Frame]:
        start, replies = 0, []
        while (found := self._framing.frame_at(data, start, reply_size)) is not NoFrame.PARTIAL:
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
        return replies

    def _swallowed(self, data: bytes, start: int, end: int) -> bool:
        """Whether another reply starts inside this frame, or the bytes after it start none."""
        inside = data[start + Tcp.HEADER.size : end + 4]
        if any(head in inside for head in (self._head[:5], *self._unanswered) if head):
            return True
        return self._framing.frame_at(data, end, reply_size) is NoFrame.NOISE
