"""A connection to the broker that keeps coming back."""

import asyncio
import contextlib
import random
import socket
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from time import monotonic
from typing import Any

import structlog
from paho.mqtt.client import topic_matches_sub
from paho.mqtt.subscribeoptions import SubscribeOptions

from edge_agent.config.settings import Config
from edge_agent.core.errors import UserError
from edge_agent.mqtt.dialling import explain
from edge_agent.mqtt.handshake import Handshake
from edge_agent.mqtt.refusals import Refusals
from edge_agent.mqtt.session import LOST, TOO_LARGE, Message, Session

RETRY_S = 1.0
REPEAT_LOG_S = 600
MOST_WAITING = 1000

log = structlog.get_logger()


@dataclass(frozen=True, eq=False)
class _Listener:
    filters: tuple[str, ...]
    on_message: Callable[[str, bytes, bool], None]
    on_connect: Callable[[], None] | None
    keep_retain: bool


class Connection:
    """Every session is clean. `will` is called for each CONNECT and gives a topic and payload, sent at QoS 1.

    `on_undelivered` gets the receipt of each message that `publish` took and the broker did not acknowledge.
    """

    def __init__(
        self,
        config: Config,
        will: Callable[[], tuple[str, bytes]],
        *,
        retain_will: bool = False,
        will_at_goodbye: bool = False,
        suffix: str = "",
        on_disconnect: Callable[[], None] = lambda: None,
        on_undelivered: Callable[[Any], None] = lambda _: None,
    ) -> None:
        self.config = config  # a new one takes effect at the next connect
        self.refused = 0
        self._will, self._retain_will, self._suffix = will, retain_will, suffix
        self._will_at_goodbye = will_at_goodbye
        self._on_disconnect, self._on_undelivered = on_disconnect, on_undelivered
        self._listeners: list[_Listener] = []
        self._session: Session | None = None
        self._early: list[Message] | None = []  # what is published during the very first attempt waits for it
        self._task: asyncio.Task[None] | None = None
        self._leave = asyncio.Event()
        self.refusals = Refusals()
        self._logged_at: dict[object, float] = {}

    @property
    def connected(self) -> bool:
        return self._session is not None and self._session.open

    @property
    def keepalive(self) -> int:
        return round(self.config.mqtt.keepalive)

    @property
    def unwritten(self) -> int:
        """Packets that the socket has not taken yet."""
        return self._session.client.unwritten + len(self._session.waiting) if self._session else 0

    @property
    def largest_packet(self) -> int:
        return self._session.largest if self._session else 0

    def receipts(self) -> list[Any]:
        messages = self._session.unsettled() if self._session else self._early or ()
        return [receipt for *_, receipt in messages if receipt and not asyncio.isfuture(receipt)]

    def start(self) -> None:
        self._task = asyncio.create_task(self._run())

    def restart(self) -> None:
        """Send what is queued, disconnect, and connect again."""
        self._leave.set()

    async def stop(self) -> None:
        """Send what is queued, then disconnect."""
        if self._task:
            task, self._task = self._task, None
            self._leave.set()
            if not self.connected:
                task.cancel()
            await asyncio.wait([task])
        self._fail_early()

    def publish(self, topic: str, payload: bytes, qos: int = 0, retain: bool = False, receipt: Any = None) -> bool:
        """False, with nothing kept, if the broker is away or too far behind, or has just refused this topic."""
        if self.refusals and self.refusals.resting(topic, monotonic()):
            return False
        session = self._session
        if session is None or not session.open:
            if self._early is None or not qos or len(self._early) >= MOST_WAITING:
                return False
            self._early.append((topic.encode(), payload, retain, receipt))
        elif qos:
            if len(session.waiting) >= MOST_WAITING:
                return False
            session.send((topic.encode(), payload, retain, receipt))
        elif session.client.unwritten >= 10 * MOST_WAITING or len(topic) + len(payload) + 10 > session.largest:
            return False
        else:
            session.client.send(topic.encode(), payload, 0, retain)
            session.watch_writes()
        return True

    def deliver(self, topic: str, payload: bytes, retain: bool = False) -> asyncio.Future[str | None]:
        """Publish ahead of what is waiting. The result is None once acknowledged, or else the reason why not."""
        receipt: asyncio.Future[str | None] = asyncio.Future()
        if self.refusals.resting(topic, monotonic()):
            receipt.set_result("refused a moment ago")
        elif self._session and self._session.open:
            self._session.send((topic.encode(), payload, retain, receipt), urgent=True)
        else:
            receipt.set_result(LOST)
        return receipt

    def listen(
        self,
        filters: Iterable[str],
        on_message: Callable[[str, bytes, bool], None],
        on_connect: Callable[[], None] | None = None,
        keep_retain: bool = False,
    ) -> Callable[[], None]:
        """Subscribe, then call `on_connect`: now if connected, and after each connect. Returns the way to undo it.

        `on_message` gets topic, payload and whether it was retained. With `keep_retain`, version 5 also says so
        of a message that was published after the subscription.
        """
        listener = _Listener(tuple(filters), on_message, on_connect, keep_retain)
        self._listeners.append(listener)
        self._subscribe(listener)
        if on_connect and self.connected:
            on_connect()

        def undo() -> None:
            if listener in self._listeners:
                self._listeners.remove(listener)
                unused = set(listener.filters).difference(*(other.filters for other in self._listeners))
                if unused and self._session:
                    self._session.client.unsubscribe(list(unused))
                    self._session.watch_writes()

        return undo

    async def _run(self) -> None:
        with contextlib.closing(Handshake(self._prepare)) as handshake:
            while self._task:
                self._leave.clear()
                try:
                    await self._serve(await handshake.connect(self.config.mqtt))
                except Exception as error:
                    expected = isinstance(error, OSError | UserError | UnicodeError)
                    self._warn("cannot connect to the broker", reason=explain(error), exc_info=not expected)
                    self._fail_early()
                if self._task and not self._leave.is_set():
                    await asyncio.sleep(RETRY_S * random.uniform(0.5, 1.5))  # a fleet does not return in step

    def _prepare(self, link: socket.socket, v5: bool) -> Session:
        topic, payload = self._will()
        session = Session(link, self._names["client"], v5, self._dispatch, self._on_failure)
        session.client.will_set(topic, payload, qos=1, retain=self._retain_will)
        session.client.on_subscribe = self._on_suback
        return session

    async def _serve(self, session: Session) -> None:
        if self._leave.is_set():  # the settings changed during the handshake
            session.client.abort(ConnectionError())
            return
        self._session, began = session, monotonic()
        early, self._early = self._early or (), None
        ends = [asyncio.create_task(event.wait()) for event in (session.closed, self._leave)]
        try:
            for listener in self._listeners:
                self._subscribe(listener)
            for listener in list(self._listeners):
                self._guarded(listener.on_connect)
            for message in early:
                session.send(message)
            log.info("connected to the broker", **self._names, version="5" if session.client.v5 else "3.1.1")
            while session.open and not self._leave.is_set():
                await asyncio.wait(ends, timeout=1, return_when=asyncio.FIRST_COMPLETED)
                session.check(self.keepalive / 2)
            if session.open:
                await session.say_goodbye(self._will_at_goodbye)
            else:
                self._logged_at.clear()
                brief = monotonic() - began < 3 and not self.refusals
                hint = ". If this repeats, look for a second gateway of the same name" if brief else ""
                self._warn("lost the broker", reason=explain(session.client.error or ConnectionError(LOST)) + hint)
        finally:
            for end in ends:
                end.cancel()
            session.client.abort(ConnectionError())
            self._session = None
            for message in session.unsettled():
                self._on_failure(message, LOST)
            self._guarded(self._on_disconnect)

    def _subscribe(self, listener: _Listener) -> None:
        if self._session and listener.filters:
            options = SubscribeOptions(1, retainAsPublished=listener.keep_retain) if self._session.client.v5 else 1
            wanted: list[Any] = [(topic, options) for topic in listener.filters]
            self._session.client.subscribe(wanted)
            self._session.watch_writes()

    def _on_suback(self, _client: object, _data: object, _mid: int, reasons: list[Any], _: object) -> None:
        for reason in reasons:
            if reason.is_failure:
                self._warn("the broker refused a subscription", reason=str(reason))

    def _dispatch(self, topic: str, payload: bytes, retained: bool) -> None:
        for listener in list(self._listeners):
            if topic in listener.filters or any(
                topic_matches_sub(pattern, topic) for pattern in listener.filters if "+" in pattern or "#" in pattern
            ):
                self._guarded(listener.on_message, topic, payload, retained)

    def _on_failure(self, message: Message, reason: str) -> None:
        topic, _, _, receipt = message
        if reason != LOST:
            self.refused += 1
            self._warn("the broker refused a message", topic=topic.decode(), reason=reason)
            if reason != TOO_LARGE or not asyncio.isfuture(receipt):  # whoever waits may try a smaller one
                self.refusals.note(topic.decode(), monotonic())
        if asyncio.isfuture(receipt):
            if not receipt.done():
                receipt.set_result(reason)
        elif receipt:
            self._on_undelivered(receipt)

    def _fail_early(self) -> None:
        early, self._early = self._early or (), None
        for message in early:
            self._on_failure(message, LOST)

    def _guarded(self, callback: Callable[..., None] | None, *arguments: object) -> None:
        try:
            if callback:
                callback(*arguments)
        except Exception as error:
            self._warn("an MQTT handler failed", reason=type(error).__name__, exc_info=True)

    def _warn(self, what: str, **details: object) -> None:
        key, at = (what, *details.values()), monotonic()
        if at - self._logged_at.get(key, -REPEAT_LOG_S) >= REPEAT_LOG_S:
            self._logged_at[key] = at
            log.warning(what, **self._names, **details)

    @property
    def _names(self) -> dict[str, str]:
        client = (self.config.mqtt.client_id or f"edge-agent-{self.config.gateway.name}") + self._suffix
        return {"broker": "{}:{}".format(*self.config.mqtt.address), "client": client}
