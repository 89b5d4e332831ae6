"""One MQTT session, from CONNECT to the closed socket, driven by the event loop."""

import asyncio
import contextlib
import os
import socket
from collections import deque
from collections.abc import Callable
from time import monotonic
from typing import Any

from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.reasoncodes import ReasonCode

from edge_agent.mqtt.client import Client

WINDOW = 200  # unacknowledged messages on the wire, unless the broker allows fewer
LAZY_READ_S = 0.1
GOODBYE_S = 2.0
TOO_LARGE = "Packet too large"
LOST = "connection lost"

Message = tuple[bytes, bytes, bool, Any]  # topic, payload, retain, receipt


class Session:
    """Sends QoS 1 messages within the broker's limits. `on_failure` gets each that was refused or may be lost.

    A receipt that is a future is also told of success. Acknowledgements that nobody waits for are read ten times a
    second, in bulk, because waking up for each costs more than sending the message did.
    """

    def __init__(
        self,
        link: socket.socket,
        client_id: str,
        v5: bool,
        on_message: Callable[[str, bytes, bool], None],
        on_failure: Callable[[Message, str], None],
    ) -> None:
        self._loop = asyncio.get_running_loop()
        self.answer: asyncio.Future[ReasonCode | None] = self._loop.create_future()  # None: closed with no CONNACK
        self.closed = asyncio.Event()
        self.open = True
        self.flying: dict[int, Message] = {}
        self.urgent: deque[Message] = deque()
        self.waiting: deque[Message] = deque()
        self.largest = 2**28
        self._window = WINDOW
        self._fd, self._on_message, self._on_failure = link.fileno(), on_message, on_failure
        self._arrived: deque[Any] = deque()
        self._lazy: asyncio.TimerHandle | None = None
        self._eager_until = self._flying_since = 0.0
        self._writing = self._receiving = False
        self.client = Client(link, client_id, v5, self._on_ack)
        self.client.on_connect = self._on_connack
        self.client.on_disconnect = self._on_disconnect
        self.client.on_socket_close = self._on_close
        self.client.on_message = lambda _client, _data, message: self._arrived.append(message)
        self._loop.add_reader(self._fd, self._receive)

    def send(self, message: Message, urgent: bool = False) -> None:
        if len(self.flying) >= self._window and self._lazy and not self._receiving:
            self._receive()
        if self.urgent or self.waiting or len(self.flying) >= self._window or not self.open:
            (self.urgent if urgent else self.waiting).append(message)
            self._read_eagerly()
            return
        self._write(message)
        if type(message[3]) is asyncio.Future:
            self._read_eagerly()
        elif self._lazy is None and self.open and monotonic() > self._eager_until:
            self._loop.remove_reader(self._fd)
            self._lazy = self._loop.call_later(LAZY_READ_S, self._read_lazily)

    def watch_writes(self) -> None:
        """Call after anything that may have left bytes unwritten."""
        if self.open and self._writing != self.client.want_write():
            self._writing = not self._writing
            if self._writing:
                self._loop.add_writer(self._fd, self._on_writable)
            else:
                self._loop.remove_writer(self._fd)

    def check(self, patience_s: float) -> None:
        """Ping when idle, and give up on a link that has gone silent without closing."""
        self._receive()
        if self.flying and monotonic() - max(self.client.heard_at, self._flying_since) > patience_s:
            self.client.abort(TimeoutError(f"the broker acknowledged nothing for {patience_s:g} s"))
        self.client.loop_misc()
        self.watch_writes()

    async def say_goodbye(self, with_will: bool = False) -> None:
        """Wait for what is queued to be acknowledged, then disconnect. Only version 5 can ask for the will."""
        reason = ReasonCode(PacketTypes.DISCONNECT, "Disconnect with will message") if with_will else None
        with contextlib.suppress(OSError):  # a timeout is one too
            async with asyncio.timeout(GOODBYE_S):
                while self.open and (self.unsettled() or self.client.unwritten):
                    self._read_eagerly(GOODBYE_S)
                    await asyncio.sleep(0.005)
                if self.open:
                    # Closing on unread bytes resets the link. The broker could then miss DISCONNECT and send the will.
                    with socket.socket(fileno=os.dup(self._fd)) as last_words:
                        last_words.setblocking(False)
                        self.client.disconnect(reason)
                        last_words.shutdown(socket.SHUT_WR)
                        while await self._loop.sock_recv(last_words, 4096):
                            pass

    def unsettled(self) -> list[Message]:
        return [*self.flying.values(), *self.urgent, *self.waiting]

    def _write(self, message: Message) -> None:
        topic, payload, retain, _ = message
        if len(topic) + len(payload) + 10 > self.largest:
            self._on_failure(message, TOO_LARGE)
            return
        if not self.flying:
            self._flying_since = monotonic()
        self.flying[self.client.send(topic, payload, 1, retain)] = message
        if self.client.unwritten:
            self.watch_writes()

    def _receive(self) -> None:
        if not self.open:
            return
        self._receiving = True
        try:
            self.client.receive()
        finally:
            self._receiving = False
        while (queue := self.urgent or self.waiting) and self.open and len(self.flying) < self._window:
            self._write(queue.popleft())
        if self._arrived:
            self._read_eagerly()
            self._loop.call_soon(self._hand_over)  # never from inside somebody's publish
        if self.client.unwritten:
            self._on_writable()

    def _hand_over(self) -> None:
        while self._arrived:
            message = self._arrived.popleft()
            self._on_message(message.topic, bytes(message.payload), bool(message.retain))

    def _read_lazily(self) -> None:
        heard_at = self.client.heard_at
        self._lazy = self._loop.call_later(LAZY_READ_S, self._read_lazily)
        self._receive()
        if self.client.heard_at == heard_at:
            self._read_eagerly(0)

    def _read_eagerly(self, for_s: float = LAZY_READ_S) -> None:
        self._eager_until = monotonic() + for_s
        if self._lazy and self.open:
            self._lazy.cancel()
            self._lazy = None
            self._loop.add_reader(self._fd, self._receive)

    def _on_writable(self) -> None:
        self.client.loop_write()
        self.watch_writes()

    def _on_ack(self, mid: int, code: int) -> None:
        if (message := self.flying.get(mid)) is None:
            return
        if code >= 0x80:
            self._on_failure(message, _reason(code))
        elif type(receipt := message[3]) is asyncio.Future and not receipt.done():
            receipt.set_result(None)
        del self.flying[mid]

    def _on_connack(self, _client: object, _data: object, _flags: object, reason: ReasonCode, properties: Any) -> None:
        self._window = min(getattr(properties, "ReceiveMaximum", WINDOW), WINDOW)
        self.largest = getattr(properties, "MaximumPacketSize", self.largest)
        if not self.answer.done():
            self.answer.set_result(reason)

    def _on_disconnect(self, _client: object, _data: object, _flags: object, reason: ReasonCode, _: object) -> None:
        self.client.error = self.client.error or ConnectionError(str(reason))

    def _on_close(self, *_: object) -> None:
        self.open = False
        self._loop.remove_reader(self._fd)
        self._loop.remove_writer(self._fd)
        if self._lazy:
            self._lazy.cancel()
        if not self.answer.done():
            self.answer.set_result(None)
        self.closed.set()


def _reason(code: int) -> str:
    if code == 0x95:  # Mosquitto sends it for message_size_limit, though the standard has it in no PUBACK
        return TOO_LARGE
    try:
        return str(ReasonCode(PacketTypes.PUBACK, identifier=code))
    except (KeyError, ValueError):
        return f"reason code {code:#x}"
