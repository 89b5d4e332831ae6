"""Frames with a checksum and no transaction id: RTU and ASCII, on a serial port or through a converter."""

import math
from collections import deque

from edge_agent.config.sections.modbus import ModbusBus
from edge_agent.modbus.framing import Frame, NoFrame
from edge_agent.modbus.line import FRAME_PAUSE, LONGEST_FRAME, Line, Request
from edge_agent.modbus.pdu import reply_size, request_size
from edge_agent.modbus.quirks import OddReply, examine_serial

GIVE_WAY = 3.0  # the least silence after another master has been heard
SLOWEST_MASTER = 60.0  # the longest period by which another master is recognised when it returns
JAMMED = 2.0  # bytes for this long with no gap, beyond the longest frame, are no Modbus
TRAFFIC_BYTES = 24  # this much noise while listening counts as somebody's traffic

OTHER_MASTER = "another master is talking on this line"
FOREIGN_TRAFFIC = "the line carries traffic that makes no sense at this baud and parity"


class SerialLine(Line):
    def __init__(self, bus: ModbusBus) -> None:
        super().__init__(bus)
        self._listen = bus.listen
        self._unechoed: deque[bytes] = deque(maxlen=4)
        self._busy_since = self._sent_until = self._cutoff = -math.inf
        self._other_master_at, self._give_way_s = -math.inf, GIVE_WAY
        self._lookalike = False  # since our request, a frame came that is either an odd reply or another's request

    def open(self, at: float, listen: bool = True) -> None:
        self._buffer, self.other_traffic, self._noise_before = b"", None, self.noise_bytes
        self.listening_until = at + self._listen if listen else -math.inf

    def send(self, request: Request, timeout: float, at: float, alive: bool = True) -> bytes:
        self.noise_bytes += len(self._buffer)
        self.request, self._noise_before = request, self.noise_bytes
        self._buffer = self._received = b""
        self.damaged = self._lookalike = False
        self.deadline = at + request.wire_s + timeout
        self._cutoff = self.deadline + request.reply_bytes * FRAME_PAUSE
        self._busy_since = self._sent_until = at + request.sending_s
        self._unechoed.append(request.frame)
        return request.frame

    def finish(self, answered: bool) -> None:
        self.request = None
        if answered:
            self._unechoed.clear()
        else:  # our request may still be on the wire
            self.free_at = max(self.free_at, self._sent_until + self.gap)

    def receive(self, data: bytes, at: float) -> list[Frame]:
        if at > self.free_at + FRAME_PAUSE:
            self._busy_since = at
        replies = self._reply_with_known_quirk(data) or self._find_replies(self._buffer + data, at)
        self.free_at = at + (max(self.gap, FRAME_PAUSE) if len(self._buffer) >= 3 else self.gap)
        traffic = at < self.listening_until and self.noise_bytes - self._noise_before >= TRAFFIC_BYTES
        if traffic or at - self._busy_since > JAMMED + LONGEST_FRAME * self._character:
            self._give_way(self.other_traffic or FOREIGN_TRAFFIC, at)
        return replies

    def odd_reply(self) -> OddReply | None:
        if self.request is None:
            return None
        read, echo = self.request.read, self.request.frame
        data = self._received.lstrip(b"\0").removeprefix(echo).lstrip(b"\0")
        frame = self._framing.unwrap(data)
        if frame is None or data == echo or (frame.unit != read.unit and frame.unit in self._units):
            return None
        if isinstance(standard := self._framing.frame_at(data, 0, reply_size), Frame):
            frame = standard  # stray zeros after a frame pass its CRC too
        return examine_serial(read, frame, len(self._units) == 1)

    def _find_replies(self, data: bytes, at: float) -> list[Frame]:
        replies: list[Frame] = []
        start = used = 0
        keep = None  # where a frame may have begun; a whole frame further on shows that it had not
        while start < len(data):
            # Echo comes first, since an echo, or an echo and a stray zero, can pass for a reply.
            if echo := self._echo_at(data, start):
                if len(echo) > len(data) - start:
                    keep = start if keep is None else keep
                    break
                self._unechoed.remove(echo)
                self.echo, end = True, start + len(echo)
            else:
                awaited = self.request is not None and data.startswith(self.request.head, start)
                reply = self._framing.frame_at(data, start, reply_size)
                if isinstance(reply, Frame):
                    if self._lookalike:  # it has been answered, so it was a request
                        self._give_way(OTHER_MASTER, at)
                    replies.append(reply)
                    end = reply.end
                elif awaited and reply is NoFrame.PARTIAL:
                    self.deadline = min(max(self.deadline, at + FRAME_PAUSE), self._cutoff)
                    keep = start if keep is None else keep
                    break
                elif isinstance(request := self._framing.frame_at(data, start, request_size), Frame) and not awaited:
                    self._hear_request(request, at)
                    end = request.end
                else:
                    if awaited:
                        self.damaged, self.deadline = True, min(self.deadline, at + FRAME_PAUSE)
                    if keep is None and NoFrame.PARTIAL in (reply, request):
                        keep = start
                    start += 1
                    continue
            used, start, keep = used + end - start, end, None
        self._buffer = b"" if keep is None else data[keep:]
        self.noise_bytes += len(data) - used - len(self._buffer)
        return replies

    def _echo_at(self, data: bytes, start: int) -> bytes | None:
        """The request of ours that starts there, though `data` may end within it."""
        for frame in self._unechoed:
            if frame.startswith(data[start : start + len(frame)]):
                return frame
        return None

    def _hear_request(self, frame: Frame, at: float) -> None:
        """Some drives' replies are as long as a request, and nothing in them tells the two apart."""
        asked = self.request and (self.request.read.unit, self.request.read.function) == (frame.unit, frame.pdu[0])
        late = frame.unit in self.quirks and frame.pdu[1:3] == b"\0\2"  # one register, with a two-byte count
        if asked and not self._lookalike:
            self._lookalike = True
        elif not late:
            self._give_way(OTHER_MASTER, at)

    def _give_way(self, traffic: str, at: float) -> None:
        self.other_traffic, self._noise_before, self._lookalike = traffic, self.noise_bytes, False
        away = at - self._other_master_at
        if away > SLOWEST_MASTER:
            self._give_way_s = GIVE_WAY
        elif traffic == OTHER_MASTER:  # or we would talk between its rounds, and the bus alarm would chatter
            self._give_way_s = max(self._give_way_s, 1.5 * away)
        if traffic == OTHER_MASTER:
            self._other_master_at = at
        self.listening_until = at + max(self._listen, self._give_way_s)
        self.deadline = at
