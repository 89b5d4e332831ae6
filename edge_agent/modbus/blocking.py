"""A blocking master for `scan` and `read`, on the same line logic as the daemon's."""

import os
import select
from collections.abc import Iterator
from dataclasses import dataclass, field
from time import monotonic
from typing import Self

from edge_agent.config.sections.modbus import ModbusBus
from edge_agent.core.errors import UserError
from edge_agent.modbus.framing import Frame
from edge_agent.modbus.pdu import Read, could_answer
from edge_agent.modbus.port import close_port, open_port
from edge_agent.modbus.transactions import line_for


@dataclass
class Exchange:
    sent: bytes = b""
    received: bytes = b""
    reply: bytes | None = None  # the PDU
    quirk: str | None = None  # how the reply broke the standard; `reply` is then its data, if that is certain
    seconds: float = 0.0
    strays: list[Frame] = field(default_factory=list)


class BlockingMaster:
    """Holds the port for a `with` block. Raises UserError rather than talk over another master."""

    def __init__(self, bus: ModbusBus) -> None:
        self.line, self._bus = line_for(bus), bus
        self._place = bus.serial or bus.tcp

    def __enter__(self) -> Self:
        self._port = open_port(self._bus)
        self.line.open(monotonic())
        return self

    def __exit__(self, *_: object) -> None:
        close_port(self._port)

    def ask(self, read: Read) -> Exchange:
        """Raises ConnectionError if the link is lost."""
        line, exchange = self.line, Exchange()
        while monotonic() < (free_at := max(line.free_at, line.listening_until)):
            self._receive(free_at, exchange)
        started = monotonic()
        exchange.sent, exchange.received = line.send(line.prepare(read), self._bus.timeout, started), b""
        try:
            os.write(self._port.fileno(), exchange.sent)
        except OSError:
            raise ConnectionError from None
        while exchange.reply is None and self._receive(line.deadline, exchange):
            pass
        exchange.seconds = monotonic() - started
        if exchange.reply is None and (odd := line.odd_reply()):
            exchange.quirk, exchange.reply = odd
        line.finish(bool(exchange.reply or exchange.quirk))
        return exchange

    def linger(self, seconds: float) -> Iterator[Frame]:
        """The replies that still come in that time, as they come."""
        exchange, until = Exchange(), monotonic() + seconds
        while self._receive(until, exchange):
            yield from exchange.strays
            exchange.strays.clear()

    def _receive(self, until: float, exchange: Exchange) -> bool:
        """Whether there is reason to go on waiting."""
        line = self.line
        if not select.select([self._port], [], [], max(until - monotonic(), 0))[0]:
            return False
        try:
            data = os.read(self._port.fileno(), 4096)
        except OSError:
            data = b""
        if not data and line.odd_reply():
            return False
        if not data:
            raise ConnectionError
        exchange.received += data
        for frame in line.receive(data, monotonic()):
            asked = line.request.read if line.request else None
            if (
                asked
                and (frame.unit, frame.transaction_id) == (asked.unit, line.transaction_id)
                and could_answer(frame.pdu, asked.shape)
            ):
                exchange.reply = frame.pdu
            else:
                exchange.strays.append(frame)
        if line.other_traffic:
            cure = "A line has one master: stop the other, or use its data. If it is only noise, add --listen 0s"
            raise UserError(self._place, f"{line.other_traffic}, so nothing more is sent", cure)
        return monotonic() < until or (line.request is not None and monotonic() < line.deadline)
