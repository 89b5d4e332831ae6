"""The far side of the pipeline: each event goes into the log, and from there to the outputs."""

import time
from collections.abc import Callable

import structlog

from edge_agent.config.settings import Config
from edge_agent.core.commands import Command, LabValue
from edge_agent.core.events import Alarm, Condition, Event
from edge_agent.core.health import OutboxHealth
from edge_agent.core.signal_catalog import SignalCatalog
from edge_agent.mqtt.uplink import Uplink
from edge_agent.outputs.hub import OutputHub
from edge_agent.outputs.output import OutputContext
from edge_agent.store.formats.ledger import MQTT
from edge_agent.store.store import Store

log = structlog.get_logger()


class Delivery:
    def __init__(
        self,
        config: Config,
        on_command: Callable[[Command], str],
        on_condition: Callable[[Condition], None],
        on_found: Callable[[list[Alarm], bytes | None], object],
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self.store = Store(config, on_condition, clock, self._announce, on_found)
        self.uplink = Uplink(config)
        self._on_command = on_command
        self._context = OutputContext(self.store, self.uplink, self._carry_out, on_condition)
        self._outputs: OutputHub | None = None
        self.uplink.start()

    async def start_outputs(self, config: Config, catalog: SignalCatalog) -> None:
        self.store.reconfigure(config)
        self.uplink.reconfigure(config)
        self._outputs = OutputHub(config, catalog, self._context)
        await self._outputs.start()

    async def stop_outputs(self) -> None:
        """Until others start, their cursors owe what is published."""
        if self._outputs:
            await self._outputs.stop()
        self._outputs = None

    async def stop(self) -> None:
        await self.store.alarms_announced()
        await self.stop_outputs()
        await self.uplink.stop()
        await self.store.close()

    def publish(self, event: Event) -> None:
        self.store.append(event)
        if self._outputs and not isinstance(event, Alarm):  # those come back once they are safe
            self._outputs.handle(event)

    def beat(self) -> None:
        if self._outputs:
            self._outputs.beat()

    def health(self) -> OutboxHealth:
        store, connection = self.store, self.uplink.connection
        return OutboxHealth(
            connected=connection.connected,
            pending=store.cursor(MQTT).pending,
            dropped=store.cursor(MQTT).dropped + store.dropped,
            refused=connection.refused,
            store_bytes=store.size,
            store_problem=store.problem,
        )

    def _announce(self, alarm: Alarm) -> None:
        write = log.warning if alarm.change == "raised" else log.info
        write(alarm.message, alarm=alarm.kind, change=alarm.change, signal=alarm.signal, id=alarm.id)
        if self._outputs:
            self._outputs.handle(alarm)

    def _carry_out(self, command: Command) -> str:
        reply = self._on_command(command)
        if isinstance(command, LabValue):
            self.store.append(command)
        return reply
