"""`[mqtt]`: each event on its topic, what the broker missed from the log, and commands."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable

import msgspec
import structlog
from msgspec.structs import replace

from edge_agent.core.events import Alarm, Estimate, Event, Forecast, Reading, SignalState
from edge_agent.core.health import Health
from edge_agent.mqtt.dialling import check_credentials
from edge_agent.outputs.commands import answer
from edge_agent.outputs.live import LiveState
from edge_agent.outputs.mqtt.backlog import BacklogSender
from edge_agent.outputs.mqtt.events import EventSender
from edge_agent.outputs.mqtt.leftovers import clear_leftovers
from edge_agent.outputs.output import Output, OutputContext
from edge_agent.store.formats.ledger import MQTT
from edge_agent.store.owed import OwedReadings, Receipt

STOP_S = 1
STATES_KNOWN_AT_BEAT = 3  # the pipeline tells each signal's state as it starts

log = structlog.get_logger()
_encode = msgspec.json.Encoder().encode


class MqttOutput(Output):
    def __init__(self, live: LiveState) -> None:
        check_credentials(live.config)
        self._live, self._config, self._qos = live, live.config, live.config.mqtt.qos
        self._states: set[str] = set()
        self._states_swept = False

    def describe(self) -> list[str]:
        return []

    async def start(self, context: OutputContext) -> None:
        check_credentials(self._config, in_service=True)
        uplink = context.uplink
        self._connection, self._topics, self._retained = uplink.connection, uplink.topics, uplink.retained
        self._carry_out, self._cursor = context.carry_out, context.store.cursor(MQTT)
        self._events = EventSender(self._cursor, self._connection, self._topics.events)
        self._backlog = BacklogSender(self._cursor, self._connection, self._topics)
        for alarm in context.store.alarms.values():
            self._retain_alarm(alarm)
        self._subscriptions = [
            self._connection.listen((), lambda *_: None, self._catch_up),
            self._retained.sweep(self._topics.alarm("+", "+")),
        ]
        self._tasks = [asyncio.create_task(_supervised(sender.run)) for sender in (self._events, self._backlog)]
        self._tasks.append(asyncio.create_task(clear_leftovers(self._config, uplink)))
        uplink.on_command, uplink.on_undelivered = self._on_command, self._miss
        self._cursor.in_flight, self._cursor.attached = self._in_flight, True

    def handle(self, event: Event) -> None:
        if isinstance(event, Reading):
            receipt, topic = self._cursor.receipt(event), self._topics.readings + event.device
            if not self._connection.publish(topic, _encode(event), self._qos, False, receipt):
                self._miss(receipt)
        elif isinstance(event, Forecast):
            self._connection.publish(self._topics.forecast + event.signal, _encode(event), self._qos)
        elif isinstance(event, Estimate):
            self._connection.publish(self._topics.estimate + event.signal, _encode(event), self._qos)
        elif isinstance(event, Alarm):
            self._retain_alarm(event)
            self._events.notify()
        elif isinstance(event, SignalState):
            self._states.add(topic := self._topics.state + event.signal)
            self._retained.set(topic, _encode(event))
        else:
            self._publish_health(event)

    def beat(self) -> None:
        if self._live.beats >= STATES_KNOWN_AT_BEAT and not self._states_swept:
            self._states_swept = True
            self._retained.keep_only(self._topics.state, self._states)
            self._subscriptions.append(self._retained.sweep(self._topics.state + "+"))

    async def stop(self) -> None:
        self._cursor.attached = False
        if not self._events.idle.is_set():
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._events.idle.wait(), STOP_S)
        for task in self._tasks:
            task.cancel()
        for undo in self._subscriptions:
            undo()

    def _publish_health(self, health: Health) -> None:
        """It grows with the devices and models, whose figures are left out if the broker would not take it."""
        topic, payload = self._topics.health, _encode(health)
        if self._connection.connected and len(payload) > self._connection.largest_payload(topic):
            buses = {name: replace(bus, devices={}) for name, bus in health.buses.items()}
            payload = _encode(replace(health, buses=buses, models=[]))
        self._connection.publish(topic, payload, 1, retain=True)

    def _retain_alarm(self, alarm: Alarm) -> None:
        payload = b"" if alarm.change == "removed" else _encode(alarm)
        self._retained.set(self._topics.alarm(alarm.signal, alarm.kind), payload)

    def _catch_up(self) -> None:
        self._events.notify()
        self._backlog.wake.set()

    def _miss(self, receipt: Receipt) -> None:
        self._cursor.miss(receipt)
        if self._connection.connected:
            self._backlog.wake.set()

    def _in_flight(self) -> OwedReadings:
        debts = OwedReadings()
        for receipt in self._connection.receipts():
            debts.miss(receipt)
        return debts

    def _on_command(self, topic: str, payload: bytes, retained: bool) -> None:
        if retained:
            log.warning("ignored a retained command", topic=topic)
            return
        reply = answer(topic.rpartition("/")[2], payload, self._config.mqtt.commands, self._carry_out)
        self._connection.publish(self._topics.reply, _encode(reply), 1)


async def _supervised(run: Callable[[], Awaitable[None]]) -> None:
    while True:
        try:
            await run()
        except Exception:
            log.exception("sending failed, and starts again")
            await asyncio.sleep(STOP_S)
