"""A connection to the broker that keeps coming back."""

import asyncio
import contextlib
import random
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from time import monotonic
from typing import Any

import structlog
from paho.mqtt.client import topic_matches_sub

from edge_agent.config.settings import Config
from edge_agent.core.errors import UserError
from edge_agent.mqtt.dialling import explain
from edge_agent.mqtt.handshake import Handshake, Will
from edge_agent.mqtt.refusals import Refusals, SizeLimit
from edge_agent.mqtt.session import LOST, TOO_LARGE, Message, MqttSession, packet_size

RETRY_S = 1.0
REPEAT_LOG_S = 600
MOST_WAITING = 1000

log = structlog.get_logger()


@dataclass(frozen=True, eq=False)
class _Listener:
    filters: dict[str, None]  # an ordered set
    wildcards: list[str]
    on_message: Callable[[str, bytes, bool], None]
    on_connect: Callable[[], None] | None
    keep_retain: bool
    qos: int


class Connection:
    """Every session is clean. `will` is called for each CONNECT and gives a topic and payload, sent at QoS 1.

    `on_undelivered` gets the receipt of each message that `publish` took and the broker did not acknowledge.
    With `probe`, a quiet link is tested, so that its loss is noticed sooner than pings would tell.
    """

    def __init__(
        self,
        config: Config,
        will: Will | None = None,
        *,
        retain_will: bool = False,
        will_at_goodbye: bool = False,
        suffix: str = "",
        probe: bool = False,
        on_disconnect: Callable[[], None] = lambda: None,
        on_undelivered: Callable[[Any], None] = lambda _: None,
        on_refused_topic: Callable[[str], None] = lambda _: None,
    ) -> None:
        self.config = config  # a new one takes effect at the next connect
        self.refused = 0
        self._will, self._retain_will, self._suffix = will, retain_will, suffix
        self._will_at_goodbye, self._probe, self._on_refused_topic = will_at_goodbye, probe, on_refused_topic
        self._on_disconnect, self._on_undelivered = on_disconnect, on_undelivered
        self._listeners: list[_Listener] = []
        self._session: MqttSession | None = None
        self._early: list[Message] | None = []  # what is published during the very first attempt waits for it
        self._task: asyncio.Task[None] | None = None
        self._leave = asyncio.Event()
        self.refusals = Refusals()
        self._size_limit = SizeLimit()
        self._most_waiting = MOST_WAITING
        self._logged_at: dict[object, float] = {}

    @property
    def connected(self) -> bool:
        return self._session is not None and self._session.open

    @property
    def stopped(self) -> bool:
        return self._task is None

    @property
    def keepalive(self) -> int:
        return round(self.config.mqtt.keepalive)

    @property
    def longest_silence_s(self) -> float:
        """How long a dead link can go unnoticed: the time to the next ping, and the wait for its answer."""
        return 2 * max(self.keepalive, self._session.keepalive if self._session else 0)

    @property
    def unwritten(self) -> int:
        """Packets that the socket has not taken yet."""
        return self._session.unwritten if self._session else 0

    def largest_payload(self, topic: str) -> int:
        return self._session.largest - packet_size(topic, b"") if self._session else 0

    def receipts(self) -> list[Any]:
        messages = self._session.unsettled() if self._session else self._early or ()
        return [receipt for *_, receipt in messages if receipt and not asyncio.isfuture(receipt)]

    def start(self) -> None:
        self._task = asyncio.create_task(self._run())

    def restart(self) -> None:
        """Send what is queued, disconnect, and connect again."""
        self._size_limit = SizeLimit()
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
        if self.refused and self.refusals.resting(topic, monotonic()):
            return False
        session, message = self._session, (topic, payload, qos, retain, receipt)
        if session is None or not session.open:
            if self._early is None or not qos or len(self._early) >= MOST_WAITING:
                return False
            self._early.append(message)
            return True
        if len(session.waiting) >= (self._most_waiting if receipt else 10 * MOST_WAITING):  # those come again later
            return False
        if not qos and packet_size(topic, payload) > session.largest:
            return False
        session.send(message)
        return True

    def discard_waiting(self) -> bool:
        """Drop what `publish` has not yet handed to the link. True if there was any."""
        if self._session is None or not self._session.waiting:
            return False
        self._session.waiting.clear()
        return True

    def deliver(self, topic: str, payload: bytes, retain: bool = False) -> asyncio.Future[str | None]:
        """Publish ahead of what is waiting. The result is None once acknowledged, or else the reason why not."""
        receipt: asyncio.Future[str | None] = asyncio.Future()
        if self.refusals.resting(topic, monotonic()):
            receipt.set_result("refused a moment ago")
        elif self._session and self._session.open:
            self._session.send((topic, payload, 1, retain, receipt), urgent=True)
        else:
            receipt.set_result(LOST)
        return receipt

    def listen(
        self,
        filters: Iterable[str],
        on_message: Callable[[str, bytes, bool], None],
        on_connect: Callable[[], None] | None = None,
        keep_retain: bool = False,
        qos: int = 1,
    ) -> Callable[[], None]:
        """Subscribe, then call `on_connect`: now if connected, and after each connect. Returns the way to undo it.

        `on_message` gets topic, payload and whether it was retained. With `keep_retain`, version 5 also says so
        of a message that was published after the subscription.
        """
        wanted = dict.fromkeys(filters)
        wildcards = [pattern for pattern in wanted if "+" in pattern or "#" in pattern]
        listener = _Listener(wanted, wildcards, on_message, on_connect, keep_retain, qos)
        self._listeners.append(listener)
        self._subscribe(listener)
        if on_connect and self.connected:
            on_connect()

        def undo() -> None:
            if listener in self._listeners:
                self._listeners.remove(listener)
                unused = set(listener.filters).difference(*(other.filters for other in self._listeners))
                if self._session and self.connected:
                    self._session.unsubscribe(list(unused))

        return undo

    async def _run(self) -> None:
        with contextlib.closing(Handshake(self._will, self._retain_will)) as handshake:
            while self._task:
                self._leave.clear()
                try:
                    await self._serve(await handshake.connect(self.config.mqtt, self._names["client"]))
                except Exception as error:
                    expected = isinstance(error, OSError | UserError | UnicodeError)
                    self._warn("cannot connect to the broker", reason=explain(error), exc_info=not expected)
                    self._fail_early()
                if self._task and not self._leave.is_set():
                    await asyncio.sleep(RETRY_S * random.uniform(0.5, 1.5))  # a fleet does not return in step

    async def _serve(self, session: MqttSession) -> None:
        if self._leave.is_set():  # the settings changed during the handshake
            session.abort()
            return
        self._adopt(session)
        early, self._early, began = self._early or (), None, monotonic()
        ends = [asyncio.create_task(event.wait()) for event in (session.closed, self._leave)]
        try:
            for listener in self._listeners:
                self._subscribe(listener)
            for listener in list(self._listeners):
                self._guarded(listener.on_connect)
            for message in early:
                session.send(message)
            check_s = min(1, session.keepalive / 4 or 1)  # a broker waits only half as long again for a ping
            while session.open and not self._leave.is_set():
                await asyncio.wait(ends, timeout=check_s, return_when=asyncio.FIRST_COMPLETED)
                session.check(self.keepalive / 2, self._probe)
            if session.open:
                await session.say_goodbye(self._will_at_goodbye)
            else:
                self._note_loss(session, monotonic() - began)
        finally:
            for end in ends:
                end.cancel()
            session.abort()
            self._session = None
            for message in session.unsettled():
                self._on_failure(message, LOST)
            self._guarded(self._on_disconnect)

    def _adopt(self, session: MqttSession) -> None:
        self._session, rate = session, self.config.mqtt.rate_limit
        session.on_message, session.on_failure = self._dispatch, self._on_failure
        session.on_accepted, session.on_refused_topic = self.refusals.accepted, self._on_refused_subscription
        session.largest = min(session.largest, self._size_limit.get(monotonic()) or session.largest)
        session.gap_s = 1 / rate if rate else 0
        self._most_waiting = min(round(rate or MOST_WAITING), MOST_WAITING)
        log.info("connected to the broker", **self._names, version="5" if session.v5 else "3.1.1")
        if self._will and not session.retain:
            self._warn("the broker retains no messages, so a new subscriber sees alarms and status only as they change")
        if self._will and not session.qos:
            self._warn("the broker allows only QoS 0, so it cannot say when it refuses a message")

    def _note_loss(self, session: MqttSession, lasted_s: float) -> None:
        self._logged_at.clear()
        in_flight = () if isinstance(session.error, TimeoutError) else session.flying.values()
        unanswered = max((len(message[1]) for message in in_flight), default=0)
        reason = explain(session.error or ConnectionError("the broker closed the connection"))
        if self._size_limit.session_ended(session.largest_acknowledged, unanswered, monotonic()):
            reason += f". It seems to take no message of {unanswered} bytes. Raise its size limit"
        elif lasted_s < 3 and not self.refusals:
            reason += ". If this repeats, look for a second gateway of the same name"
        self._warn("lost the broker", reason=reason)

    def _subscribe(self, listener: _Listener) -> None:
        if self._session and self.connected:
            self._session.subscribe(list(listener.filters), listener.qos, listener.keep_retain)

    def _on_refused_subscription(self, topic: str, reason: str) -> None:
        self._warn("the broker refused a subscription", topic=topic, reason=reason)
        self._guarded(self._on_refused_topic, topic)

    def _dispatch(self, topic: str, payload: bytes, retained: bool) -> None:
        for listener in list(self._listeners):
            if topic in listener.filters or any(topic_matches_sub(pattern, topic) for pattern in listener.wildcards):
                self._guarded(listener.on_message, topic, payload, retained)

    def _on_failure(self, message: Message, reason: str) -> None:
        topic, *_, receipt = message
        if reason != LOST:
            self.refused += 1
            self._warn("the broker refused a message", topic=topic, reason=reason)
            if reason != TOO_LARGE:  # the next may be smaller
                self.refusals.note(topic, monotonic())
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
