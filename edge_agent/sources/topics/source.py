"""Devices whose signals arrive on the broker's topics."""

import asyncio
import math
from collections.abc import Callable
from datetime import UTC, datetime
from time import monotonic

import msgspec

from edge_agent.config.sections.device import Device
from edge_agent.config.settings import Config
from edge_agent.mqtt.connection import Connection
from edge_agent.sources.source import Source, SourceContext
from edge_agent.sources.topics.signals import SUBSCRIPTION_REFUSED, TopicSignals


class TopicSource(Source[None]):
    """It has a connection of its own, so that alarms going out never queue behind a flood coming in."""

    def start(self, context: SourceContext) -> None:
        self._loop, self._signals = asyncio.get_running_loop(), TopicSignals(context)
        self._timer: asyncio.TimerHandle | None = None
        self._timer_due = math.inf
        self._unsubscribe: Callable[[], None] = lambda: None
        self._connection = Connection(
            self.config, suffix="-topics", probe=True, on_disconnect=self._on_loss, on_refused_topic=self._on_refusal
        )
        self.reconfigure(self.config, self.devices)
        self._connection.start()

    async def stop(self) -> None:
        self._unsubscribe()
        await self._connection.stop()
        if self._timer:
            self._timer.cancel()

    def accepts(self, config: Config, bus: None, devices: tuple[Device, ...]) -> bool:
        same_broker = msgspec.structs.replace(config.mqtt, commands=self.config.mqtt.commands) == self.config.mqtt
        return same_broker and config.gateway.name == self.config.gateway.name

    def reconfigure(self, config: Config, devices: tuple[Device, ...]) -> None:
        """The new subscriptions are made before the old are undone, so that no message falls between."""
        super().reconfigure(config, devices)
        self._signals.configure(devices, monotonic())
        undo_old = self._unsubscribe
        # In a clean session QoS 1 would save no message, and cost an acknowledgement for each.
        self._unsubscribe = self._connection.listen(self._signals.topics, self._on_message, self._on_connect, qos=0)
        undo_old()
        self._set_timer()

    def _on_message(self, topic: str, payload: bytes, retained: bool) -> None:
        self._signals.receive(topic, payload, retained, monotonic(), datetime.now(UTC))
        self._set_timer()

    def _on_connect(self) -> None:
        self._signals.regain(monotonic())
        self._set_timer()

    def _on_loss(self) -> None:
        if not self._connection.stopped:
            self._signals.lose(monotonic())
            self._set_timer()

    def _on_refusal(self, topic: str) -> None:
        if topic in self._signals.topics:
            self._signals.fail(topic, SUBSCRIPTION_REFUSED, monotonic())
            self._set_timer()

    def _set_timer(self) -> None:
        if (due := self._signals.due) < self._timer_due:
            if self._timer:
                self._timer.cancel()
            self._timer_due = due
            self._timer = self._loop.call_later(due - monotonic() + 0.001, self._tick)

    def _tick(self) -> None:
        self._timer_due = math.inf
        self._signals.tick(monotonic())
        self._set_timer()
