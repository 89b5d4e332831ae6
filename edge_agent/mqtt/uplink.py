"""Everything that passes between the gateway and its broker. What is published is stored too."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable

import msgspec
import structlog

from edge_agent.config.settings import Config
from edge_agent.core.commands import Command, LabValue
from edge_agent.core.events import Alarm, Estimate, Event, Forecast, Reading, SignalState
from edge_agent.core.health import OutboxHealth
from edge_agent.mqtt.alarms import AlarmSender
from edge_agent.mqtt.backlog import BacklogSender
from edge_agent.mqtt.commands import answer
from edge_agent.mqtt.connection import Connection
from edge_agent.mqtt.topics import Topics
from edge_agent.store.outbox import Receipt
from edge_agent.store.store import Store

ONLINE, OFFLINE = b"online", b"offline"
STOP_S = 1

log = structlog.get_logger()
_encode = msgspec.json.Encoder().encode


class Uplink:
    def __init__(
        self,
        config: Config,
        store: Store,
        on_command: Callable[[Command], str],
        on_alarm: Callable[[Alarm], None],
    ) -> None:
        self._config, self._store, self._on_command = config, store, on_command
        self._topics, self._qos = Topics(config.gateway.name), config.mqtt.qos
        self.connection = Connection(
            config, lambda: (self._topics.status, OFFLINE), retain_will=True, on_undelivered=self._miss
        )
        store.in_flight, store.on_found = self.connection.receipts, self._on_found
        self._alarms = AlarmSender(store, self.connection, self._topics, on_alarm)
        self._backlog = BacklogSender(store, self.connection, self._topics)
        self._subscriptions: list[Callable[[], None]] = []
        self._online: asyncio.Future[str | None] = asyncio.Future()
        self._tasks: list[asyncio.Task[None]] = []

    def start(self) -> None:
        self.connection.listen((), lambda *_: None, self._on_connect)
        self._subscribe()
        self.connection.start()
        self._tasks = [asyncio.create_task(_supervised(sender.run)) for sender in (self._alarms, self._backlog)]

    def publish(self, event: Event) -> None:
        if isinstance(event, Reading):
            payload = _encode(event)
            receipt = event.device, event.seq, self._store.add_reading(payload)
            if not self.connection.publish(self._topics.readings + event.device, payload, self._qos, False, receipt):
                self._miss(receipt)
        elif isinstance(event, Forecast):
            self._store.add_forecast(event, payload := _encode(event))
            self.connection.publish(self._topics.forecast + event.signal, payload, self._qos)
        elif isinstance(event, Estimate):
            self._store.add_estimate(payload := _encode(event))
            self.connection.publish(self._topics.estimate + event.signal, payload, self._qos)
        elif isinstance(event, Alarm):
            self._alarms.add(event)
        elif isinstance(event, SignalState):
            self.connection.publish(self._topics.state + event.signal, _encode(event), 1, retain=True)
        else:
            self.connection.publish(self._topics.health, _encode(event), 1, retain=True)
            if self._online.done() and self._online.result():  # it was refused, and the will's "offline" still stands
                self._online = self.connection.deliver(self._topics.status, ONLINE, retain=True)

    def health(self) -> OutboxHealth:
        store = self._store
        return OutboxHealth(
            connected=self.connection.connected,
            pending=store.outbox.count + store.events_owed,
            dropped=store.dropped,
            refused=self.connection.refused,
            store_bytes=store.size,
            store_problem=store.problem,
        )

    def reconfigure(self, config: Config) -> None:
        old, self._config, self._qos = self._config, config, config.mqtt.qos
        self.connection.config = config
        self.connection.refusals.clear()
        renamed = config.gateway.name != old.gateway.name
        if renamed:  # nothing may stay retained under the old name
            self._alarms.clear_retained()
            for topic in (self._topics.health, self._topics.status):
                self.connection.deliver(topic, b"", retain=True)
            self._topics.rename(config.gateway.name)
        if renamed or msgspec.structs.replace(config.mqtt, commands=old.mqtt.commands) != old.mqtt:
            if not renamed:
                self.connection.deliver(self._topics.status, OFFLINE, retain=True)
            self.connection.restart()
        self._subscribe()

    async def stop(self) -> None:
        self._unsubscribe()
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self._alarms.idle.wait(), STOP_S)
        for task in self._tasks:
            task.cancel()
        self.connection.deliver(self._topics.status, OFFLINE, retain=True)
        await self.connection.stop()

    def _subscribe(self) -> None:
        """The new subscriptions are made before the old are undone, so that no message falls between."""
        subscriptions = [
            self.connection.listen([self._topics.command + "+"], self._on_command_message, keep_retain=True),
            self._alarms.sweep(),
        ]
        self._unsubscribe()
        self._subscriptions = subscriptions

    def _unsubscribe(self) -> None:
        for undo in self._subscriptions:
            undo()

    def _on_connect(self) -> None:
        self._online = self.connection.deliver(self._topics.status, ONLINE, retain=True)
        self._catch_up()

    def _on_found(self, alarms: list[Alarm]) -> None:
        self._alarms.withdraw(alarms)
        self._catch_up()

    def _catch_up(self) -> None:
        self._alarms.catch_up()
        self._backlog.wake.set()

    def _miss(self, receipt: Receipt) -> None:
        self._store.outbox.miss(receipt)
        if self.connection.connected:
            self._backlog.wake.set()

    def _on_command_message(self, topic: str, payload: bytes, retained: bool) -> None:
        if retained:
            log.warning("ignored a retained command", topic=topic)
            return
        reply = answer(topic.rpartition("/")[2], payload, self._config.mqtt.commands, self.carry_out)
        self.connection.publish(self._topics.reply, _encode(reply), 1)

    def carry_out(self, command: Command) -> str:
        reply = self._on_command(command)
        if isinstance(command, LabValue):
            self._store.add_lab_value(command)
        return reply


async def _supervised(run: Callable[[], Awaitable[None]]) -> None:
    while True:
        try:
            await run()
        except Exception:
            log.exception("sending failed, and starts again")
            await asyncio.sleep(STOP_S)
