"""One MQTT session, from CONNECT to the closed socket: paho, driven by the event loop."""

import asyncio
import contextlib
import math
import os
import socket
import ssl
from collections import deque
from collections.abc import Callable, Sequence
from time import monotonic
from typing import Any, cast

from paho.mqtt.client import Client, MQTTMessage, MQTTv5
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.reasoncodes import ReasonCode
from paho.mqtt.subscribeoptions import SubscribeOptions

WINDOW = 200  # unacknowledged messages on the wire, unless the broker allows fewer
TOPICS_PER_PACKET = 8  # AWS IoT hangs up on more
MESSAGES_PER_TURN = 100  # then the rest of the event loop runs, so that a flood delays no poll
LAZY_READ_S = 0.1
GOODBYE_S = 2.0
OVERDUE_S = 60
PROBE_TOPIC = "edge/probe"
TOO_LARGE = "Packet too large"
LOST = "connection lost"

Message = tuple[str, bytes, int, bool, Any]  # topic, payload, QoS, retain, receipt


def packet_size(topic: str, payload: bytes) -> int:
    return len(topic.encode()) + len(payload) + 10


class MqttSession:
    """Sends within the broker's limits, which paho does not: it is handed only what may go out at once.

    A receipt that is a future is told of success. Acknowledgements that nobody waits for are read in bulk, because
    waking up for each costs more than sending the message did.
    """

    def __init__(self, client: Client, retain: bool, qos: int) -> None:
        """`client` has sent its CONNECT. `retain` and `qos` are the most that the broker is thought to allow."""
        self._loop = asyncio.get_running_loop()
        self._client, self._socket = client, cast(socket.socket, client.socket())
        self._fd = self._socket.fileno()
        self.v5, self.retain, self.qos = client.protocol == MQTTv5, retain, qos
        self.on_message: Callable[[str, bytes, bool], None] = lambda *_: None
        self.on_failure: Callable[[Message, str], None] = lambda *_: None
        self.on_accepted: Callable[[str], None] = lambda _: None
        self.on_refused_topic: Callable[[str, str], None] = lambda *_: None
        self.answer: asyncio.Future[ReasonCode | None] = self._loop.create_future()  # None: closed with no CONNACK
        self.closed = asyncio.Event()
        self.open = True
        self.error: Exception | None = None
        self.flying: dict[int, Message] = {}
        self.urgent: deque[Message] = deque()
        self.waiting: deque[Message] = deque()
        self.largest, self.largest_acknowledged = 2**28, 0
        self.gap_s = 0.0  # between messages, for a broker that limits their rate
        self._window = WINDOW
        self._arrived: deque[MQTTMessage] = deque()
        self._accepted: set[str] = set()  # topics that the broker has taken
        self._awaited: set[int] = set()  # messages whose acknowledgement is read as soon as it comes
        self._subscribing: dict[int | None, Sequence[str]] = {}
        self._probe: tuple[int | None, list[int]] | None = None  # its packet id, and the messages sent before it
        self._lazy: asyncio.TimerHandle | None = None
        self._pause: asyncio.TimerHandle | None = None
        self._heard = self._blocked = self._reading = False
        self._heard_at = self._asked_at = self._eager_until = self._next_at = monotonic()
        self._behind_since = math.inf
        self._oldest: tuple[int | None, float] = None, 0.0
        client.on_connect, client.on_disconnect = self._on_connack, self._on_disconnect
        client.on_subscribe, client.on_unsubscribe = self._on_suback, self._on_unsuback
        client.on_publish, client.on_message = self._on_puback, self._on_publish
        client.on_socket_close = lambda *_: self._forget_socket()
        self._loop.add_reader(self._fd, self._read)
        self._watch_writes()

    @property
    def keepalive(self) -> int:
        """The broker's Server Keep Alive, if it gave one."""
        return self._client.keepalive

    @property
    def unwritten(self) -> int:
        return len(self.urgent) + len(self.waiting) + self._blocked

    def unsettled(self) -> list[Message]:
        return [*self.flying.values(), *self.urgent, *self.waiting]

    def send(self, message: Message, urgent: bool = False) -> None:
        # paho closes at a failed write without reading the broker's last words, which may say what it refused.
        if self._awaited or (self._lazy and len(self.flying) >= self._window):
            self._read()
        if self.urgent or self.waiting or not self._clear_to_send():
            (self.urgent if urgent else self.waiting).append(message)
            self._read_eagerly()
            return
        self._write(message)
        if not (self._lazy or self._awaited) and self.flying and self.open and monotonic() > self._eager_until:
            self._loop.remove_reader(self._fd)
            self._lazy = self._loop.call_later(LAZY_READ_S, self._read_lazily)

    def subscribe(self, filters: Sequence[str], qos: int, keep_retain: bool) -> None:
        qos = min(qos, self.qos)
        options = SubscribeOptions(qos, retainAsPublished=keep_retain) if self.v5 else qos
        for some in _by_packet(filters):
            wanted: list[Any] = [(topic, options) for topic in some]
            self._subscribing[self._client.subscribe(wanted)[1]] = some
        self._watch_writes()

    def unsubscribe(self, filters: Sequence[str]) -> None:
        for some in _by_packet(filters):
            self._client.unsubscribe(list(some))
        self._watch_writes()

    def check(self, patience_s: float, probe: bool) -> None:
        """Ping when idle, and give up on a link that is silent without closing. With `probe`, test a quiet one."""
        self._read()
        at, oldest = monotonic(), next(iter(self.flying), None)
        if oldest != self._oldest[0]:
            self._oldest = oldest, at
        if (self.flying or self._probe) and at - max(self._heard_at, self._asked_at) > patience_s:
            self.abort(TimeoutError(f"the broker acknowledged nothing for {patience_s:g} s"))
        elif oldest and at - self._oldest[1] > max(OVERDUE_S, patience_s):
            self.abort(TimeoutError("the broker dropped a message. If it limits their rate, set max_rate in [mqtt]"))
        elif at - self._behind_since > patience_s:  # what is read now is old, and would pass for new
            self.abort(TimeoutError("messages arrive faster than they can be read. Have the senders publish less"))
        else:
            if probe and at - self._heard_at > patience_s / 2:
                self._send_probe()
            self._client.loop_misc()
            self._watch_writes()

    async def say_goodbye(self, with_will: bool = False) -> None:
        """Wait for what is queued to be acknowledged, then disconnect. Only version 5 can ask for the will."""
        reason = ReasonCode(PacketTypes.DISCONNECT, "Disconnect with will message") if with_will else None
        with contextlib.suppress(OSError):  # a timeout is one too
            async with asyncio.timeout(GOODBYE_S):
                while self.open and (self.flying or self.unwritten):
                    self._read_eagerly(GOODBYE_S)
                    await asyncio.sleep(0.005)
                if self.open:
                    # Closing on unread bytes resets the link. The broker could then miss DISCONNECT and send the will.
                    with socket.socket(fileno=os.dup(self._fd)) as last_words:
                        last_words.setblocking(False)
                        self._client.disconnect(reason)
                        last_words.shutdown(socket.SHUT_WR)
                        while await self._loop.sock_recv(last_words, 4096):
                            pass
        self.abort()

    def abort(self, error: Exception | None = None) -> None:
        """Close with no DISCONNECT, so that the broker publishes the will."""
        if self.open:
            self.error = error
            self._forget_socket()
            self._socket.close()

    def _clear_to_send(self) -> bool:
        if self._blocked or self._reading or len(self.flying) >= self._window or not self.open:
            return False
        if self.gap_s and (early_s := self._next_at - monotonic()) > 0:
            self._pause = self._pause or self._loop.call_later(early_s + 0.001, self._resume)
            return False
        return True

    def _resume(self) -> None:
        self._pause = None
        self._send_queued()

    def _send_queued(self) -> None:
        while (queue := self.urgent or self.waiting) and self._clear_to_send():
            self._write(queue.popleft())

    def _write(self, message: Message) -> None:
        topic, payload, qos, retain, receipt = message
        if packet_size(topic, payload) > self.largest:
            self.on_failure(message, TOO_LARGE)
            return
        if self.gap_s:
            self._next_at = monotonic() + self.gap_s
        mid = self._client.publish(topic, payload, qos & self.qos, retain and self.retain).mid
        if qos:
            if not self.flying and not self._probe:
                self._asked_at = monotonic()
            self.flying[mid] = message
            if topic not in self._accepted or type(receipt) is asyncio.Future:
                self._awaited.add(mid)
                self._read_eagerly(0)
            if not self.qos:
                self._send_probe()
        if self._client.want_write():
            self._watch_writes()

    def _send_probe(self) -> None:
        """Every broker answers an UNSUBSCRIBE, and only once it has read all that came before it.

        So the answer shows that the link is alive, and stands in for the acknowledgements of a broker without QoS 1.
        """
        if self._probe is None:
            self._probe = self._client.unsubscribe(PROBE_TOPIC)[1], [] if self.qos else list(self.flying)
            self._asked_at = monotonic()

    def _watch_writes(self) -> None:
        if self.open and self._blocked != self._client.want_write():
            self._blocked = not self._blocked
            if self._blocked:
                self._loop.add_writer(self._fd, self._on_writable)
            else:
                self._loop.remove_writer(self._fd)

    def _on_writable(self) -> None:
        self._client.loop_write()
        self._watch_writes()
        self._send_queued()

    def _read(self) -> None:
        if self._reading or not self.open:
            return
        self._reading, self._heard, arrived = True, False, self._arrived
        try:
            for _ in range(MESSAGES_PER_TURN):  # a call reads one packet, or one for each message in flight
                before = len(arrived)
                self._client.loop_read()
                if len(arrived) == before:
                    self._behind_since = math.inf
                    break
            else:  # retained messages come all at once, but they end
                self._behind_since = math.inf if arrived[-1].retain else min(self._behind_since, monotonic())
        except Exception as error:
            self.abort(ConnectionError(f"what answered does not speak MQTT: {error!r}"))
        finally:
            self._reading = False
        if self._heard:
            self._heard_at = monotonic()
        if arrived:
            self._read_eagerly()
            self._loop.call_soon(self._hand_over)  # never from inside somebody's publish
        if not self.open:
            return
        if isinstance(self._socket, ssl.SSLSocket) and self._socket.pending():  # the event loop cannot see these bytes
            self._loop.call_soon(self._read)
        if self.flying and not self.qos:
            self._send_probe()
        self._watch_writes()
        self._send_queued()

    def _hand_over(self) -> None:
        while self._arrived:
            message = self._arrived.popleft()
            self.on_message(message.topic, bytes(message.payload), message.retain)

    def _read_lazily(self) -> None:
        self._lazy = self._loop.call_later(LAZY_READ_S, self._read_lazily)
        self._read()
        if monotonic() - self._heard_at > LAZY_READ_S:
            self._read_eagerly(0)

    def _read_eagerly(self, for_s: float = LAZY_READ_S) -> None:
        self._eager_until = max(self._eager_until, monotonic() + for_s)
        if self._lazy and self.open:
            self._lazy.cancel()
            self._lazy = None
            self._loop.add_reader(self._fd, self._read)

    def _settle(self, mid: int, refusal: str | None = None) -> None:
        message = self.flying[mid]
        if refusal:
            self.on_failure(message, refusal)
        elif len(message[1]) > self.largest_acknowledged:
            self.largest_acknowledged = len(message[1])
        if mid in self._awaited:
            self._awaited.remove(mid)
            if not refusal:
                self._accepted.add(message[0])
                self.on_accepted(message[0])
                if type(receipt := message[4]) is asyncio.Future and not receipt.done():
                    receipt.set_result(None)
        del self.flying[mid]

    def _on_puback(self, _client: Client, _data: object, mid: int, reason: ReasonCode, _: object) -> None:
        if self.qos and mid in self.flying:  # paho also calls this once it has written a message of QoS 0
            self._heard = True
            self._settle(mid, str(reason) if reason.is_failure else None)

    def _on_publish(self, _client: Client, _data: object, message: MQTTMessage) -> None:
        self._heard = True
        self._arrived.append(message)

    def _on_suback(self, _client: Client, _data: object, mid: int, reasons: list[ReasonCode], _: object) -> None:
        self._heard = True
        for topic, reason in zip(self._subscribing.pop(mid, ()), reasons, strict=False):
            if reason.is_failure:
                self._loop.call_soon(self.on_refused_topic, topic, str(reason))

    def _on_unsuback(self, _client: Client, _data: object, mid: int, *_: object) -> None:
        self._heard = True
        if self._probe and self._probe[0] == mid:
            sent_before, self._probe = self._probe[1], None
            for earlier in sent_before:
                self._settle(earlier)

    def _on_connack(self, _client: Client, _data: object, _flags: object, reason: ReasonCode, limits: Any) -> None:
        self._window = min(getattr(limits, "ReceiveMaximum", WINDOW), WINDOW)
        self.largest = getattr(limits, "MaximumPacketSize", self.largest)
        if self.v5:
            self.retain, self.qos = bool(getattr(limits, "RetainAvailable", 1)), getattr(limits, "MaximumQoS", 1)
        if not self.answer.done():
            self.answer.set_result(reason)

    def _on_disconnect(self, _client: Client, _data: object, flags: Any, reason: ReasonCode, _: object) -> None:
        if reason == "Keep alive timeout":
            self.error = TimeoutError("a ping went unanswered")
        elif flags.is_disconnect_packet_from_server:
            self.error = ConnectionError(str(reason))

    def _forget_socket(self) -> None:
        if self.open:
            self.open = False
            self._loop.remove_reader(self._fd)
            self._loop.remove_writer(self._fd)
            for timer in (self._lazy, self._pause):
                if timer:
                    timer.cancel()
            if not self.answer.done():
                self.answer.set_result(None)
            self.closed.set()


def _by_packet(filters: Sequence[str]) -> list[Sequence[str]]:
    return [filters[first : first + TOPICS_PER_PACKET] for first in range(0, len(filters), TOPICS_PER_PACKET)]
