"""Devices whose signals arrive on the broker's topics."""

import asyncio
import math
from collections.abc import Callable
from datetime import UTC, datetime
from time import monotonic

from edge_agent.config.fieldbus import Device
from edge_agent.config.settings import Config
from edge_agent.mqtt.signals import TopicSignals
from edge_agent.sources.source import Source, SourceContext


class TopicSource(Source[None]):
    def start(self, context: SourceContext) -> None:
        self._broker, self._signals = context.broker, TopicSignals(context.emit)
        self._timer: asyncio.TimerHandle | None = None
        self._unsubscribe: Callable[[], None] = lambda: None
        self.reconfigure(self.config, self.devices)

    async def stop(self) -> None:
        self._unsubscribe()
        if self._timer:
            self._timer.cancel()

    def accepts(self, config: Config, bus: None, devices: tuple[Device, ...]) -> bool:
        return True

    def reconfigure(self, config: Config, devices: tuple[Device, ...]) -> None:
        """The new subscriptions are made before the old are undone, so that no message falls between."""
        super().reconfigure(config, devices)
        self._signals.configure(devices, monotonic())
        undo_old, self._unsubscribe = self._unsubscribe, self._broker.listen(self._signals.topics, self._on_message)
        undo_old()
        self._tick()

    def _on_message(self, topic: str, payload: bytes, retained: bool) -> None:
        self._signals.receive(topic, payload, retained, monotonic(), datetime.now(UTC))
        self._tick()

    def _tick(self) -> None:
        if self._timer:
            self._timer.cancel()
        self._signals.tick(at := monotonic())
        if (due := self._signals.due) < math.inf:
            self._timer = asyncio.get_running_loop().call_later(due - at + 0.001, self._tick)
