"""`[home_assistant]`: announces the entities, sends their states, and removes those that the config no longer has."""

import asyncio
from collections.abc import Callable
from functools import partial

import structlog

from edge_agent.core.events import Alarm, Event
from edge_agent.outputs.home_assistant.entities import Inventory, retained_filters
from edge_agent.outputs.live import LiveState
from edge_agent.outputs.output import Output, OutputContext

MOST_POINTS = 2000
MOST_QUEUED = 50_000
MOST_UNWRITTEN = 50  # the connection is shared with readings and alarms, which come first
PER_TURN, PAUSE_S = 10, 0.01

log = structlog.get_logger()


class HomeAssistantOutput(Output):
    def __init__(self, live: LiveState) -> None:
        assert live.config.home_assistant
        live.refuse_over(MOST_POINTS, "home_assistant")
        self._live, self._settings, self._inventory = live, live.config.home_assistant, Inventory(live)
        inventory = self._inventory
        self._configs = {
            inventory.config_topic(id_, entity): partial(inventory.config, owner, id_)
            for owner, group in inventory.groups.items()
            for id_, entity in group.entities.items()
        }
        self._devices = {f"{inventory.groups[name].topic}/available": name for name in live.config.devices}
        self._online: dict[str, bool] = {}  # as last sent
        # A topic waits here once, and its payload is made as it leaves, so it is never an old one.
        self._states: dict[str, Callable[[], bytes]] = {}
        self._retained: dict[str, Callable[[], bytes]] = {}
        self._wake = asyncio.Event()
        self._states_due = 0.0

    def describe(self) -> list[str]:
        where = f"{self._settings.prefix}/+/{self._inventory.node}/"
        return [
            f"Home Assistant: {len(self._configs)} entities of {len(self._inventory.groups)} devices, under {where}"
        ]

    async def start(self, context: OutputContext) -> None:
        self._connection = context.uplink.connection
        prefix = self._settings.prefix
        filters = f"{prefix}/status", *retained_filters(self._live.config.gateway.name, prefix)
        self._unlisten = self._connection.listen(filters, self._on_message, self._announce)
        self._sending = asyncio.create_task(self._send())

    def handle(self, event: Event) -> None:
        if isinstance(event, Alarm):
            self._queue_state(self._inventory.owner_of(event.signal))
            self._queue_state("")

    def beat(self) -> None:
        at = self._live.clock()
        for topic, device in self._devices.items():
            if self._online.get(device) != self._live.online(device, at):
                self._queue_state(device)  # first, or the value from before an outage would show again
                self._retained[topic] = partial(self._availability, device)
        if at + 0.5 >= self._states_due:
            self._states_due = at + self._settings.interval
            for owner in self._inventory.groups:
                self._queue_state(owner)

    async def stop(self) -> None:
        self._unlisten()
        self._sending.cancel()

    def _announce(self) -> None:
        self._retained |= self._configs
        self._online.clear()
        self._wake.set()

    def _on_message(self, topic: str, payload: bytes, retained: bool) -> None:
        if topic == f"{self._settings.prefix}/status":
            if payload == b"online" and not retained:
                self._announce()
        elif (
            retained and topic not in self._configs and topic not in self._devices and len(self._retained) < MOST_QUEUED
        ):
            self._retained[topic] = bytes  # left by an earlier config; an empty payload removes it
            self._wake.set()

    def _queue_state(self, owner: str) -> None:
        group = self._inventory.groups[owner]
        self._states[f"{group.topic}/state"] = lambda: group.state(self._live.clock())
        self._wake.set()

    def _availability(self, device: str) -> bytes:
        self._online[device] = self._live.online(device, self._live.clock())
        return b"online" if self._online[device] else b"offline"

    async def _send(self) -> None:
        while True:
            await self._wake.wait()
            try:
                self._send_some()
            except Exception:
                log.exception("a message for Home Assistant could not be made")
            await asyncio.sleep(PAUSE_S)

    def _send_some(self) -> None:
        for _ in range(PER_TURN):
            queue = self._states or self._retained
            if not queue or not self._connection.connected:
                self._wake.clear()
                return
            if self._connection.unwritten < MOST_UNWRITTEN:
                topic = next(iter(queue))
                self._connection.publish(topic, queue.pop(topic)(), retain=queue is self._retained)
