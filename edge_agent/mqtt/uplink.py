"""The gateway's own connection to its broker, and its `status`. Outputs share it, and it outlives their reloads."""

import asyncio
import contextlib
from collections.abc import Callable, Collection
from typing import Any

from msgspec.structs import replace

from edge_agent.config.settings import Config
from edge_agent.mqtt.connection import Connection
from edge_agent.mqtt.retained import Retained
from edge_agent.mqtt.topics import Topics

ONLINE, OFFLINE = b"online", b"offline"


class Uplink:
    def __init__(self, config: Config) -> None:
        self.topics = Topics(config.gateway.name)
        self.on_undelivered: Callable[[Any], None] = lambda _: None
        self.on_command: Callable[[str, bytes, bool], None] = lambda *_: None  # topic, payload, retained
        self.connection = Connection(
            config,
            lambda: (self.topics.status, OFFLINE),
            retain_will=True,
            on_undelivered=lambda receipt: self.on_undelivered(receipt),
        )
        self._former_names: set[str] = set()  # in this run
        self._unsubscribe = self._subscribe()
        self.retained = Retained(self.connection)
        self.retained.set(self.topics.status, ONLINE)

    def start(self) -> None:
        self.connection.start()

    def reconfigure(self, config: Config) -> None:
        old, self.connection.config = self.connection.config, config
        self.connection.refusals.clear()
        renamed = config.gateway.name != old.gateway.name
        self._former_names.add(old.gateway.name)
        if renamed or config.mqtt.address != old.mqtt.address:  # nobody would ever clear what is left behind
            self.retained.withdraw()
            self.connection.deliver(self.topics.health, b"", retain=True)
            self._unsubscribe()
            self.topics = Topics(config.gateway.name)
            self._unsubscribe = self._subscribe()
        if renamed or replace(config.mqtt, commands=old.mqtt.commands) != old.mqtt:
            if not renamed:
                self.connection.deliver(self.topics.status, OFFLINE, retain=True)
            self.retained.pause()
            self.retained.set(self.topics.status, ONLINE)
            self.connection.restart()

    async def clear(self, name: str, filters: Collection[str]) -> None:
        """Remove what is retained under `filters`, and all of a former `name`, unless another gateway now has it."""
        former, connected, offline = Topics(name), asyncio.Event(), asyncio.Event()
        status, patience_s = b"", 2 * self.connection.keepalive  # after a power cut, the will takes its time

        def on_status(_topic: str, payload: bytes, _retained: bool) -> None:
            nonlocal status
            if (status := payload) == OFFLINE:
                offline.set()

        with contextlib.ExitStack() as listening:
            renamed = former.status != self.topics.status
            listening.callback(self.connection.listen([former.status] if renamed else (), on_status, connected.set))
            await connected.wait()
            if renamed and name not in self._former_names:
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(offline.wait(), patience_s)
                if status == ONLINE:
                    return
            if renamed:
                filters = [*filters, former.alarm("+", "+"), former.state + "+", former.health]
                self.retained.set(former.status, b"")
            for pattern in filters:
                listening.callback(self.retained.sweep(pattern))
            await asyncio.sleep(patience_s)

    async def stop(self) -> None:
        self._unsubscribe()
        self.connection.deliver(self.topics.status, OFFLINE, retain=True)
        await self.connection.stop()

    def _subscribe(self) -> Callable[[], None]:
        """Here and not in an output, so that no command falls into a reload."""
        filters = [self.topics.command + "+"]
        return self.connection.listen(filters, lambda *message: self.on_command(*message), keep_retain=True)
