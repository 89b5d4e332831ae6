"""Retained messages that the broker is made to hold, whatever happens to it or to the link."""

import asyncio
from collections.abc import Callable, Collection
from functools import partial

from edge_agent.mqtt.connection import Connection

RETRY_S = 5


class Retained:
    """Each is sent when it changes, after each connect, and again if it is refused. An empty payload removes it."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._payloads: dict[str, bytes] = {}
        self._stale: dict[str, None] = {}  # an ordered set: those that the broker may lack
        self._paused = False
        self._retry: asyncio.TimerHandle | None = None
        connection.listen((), lambda *_: None, self._on_connect)

    def set(self, topic: str, payload: bytes) -> None:
        if self._payloads.get(topic) != payload:
            self._payloads[topic], self._stale[topic] = payload, None
            self._send()

    def keep_only(self, prefix: str, topics: Collection[str]) -> None:
        for topic in [topic for topic in self._payloads if topic.startswith(prefix) and topic not in topics]:
            self.set(topic, b"")

    def sweep(self, pattern: str) -> Callable[[], None]:
        """Remove what the broker holds there from an earlier run. Returns the way to stop."""

        def remove_if_unknown(topic: str, payload: bytes, retained: bool) -> None:
            if retained and payload and topic not in self._payloads:
                self.set(topic, b"")

        return self._connection.listen([pattern], remove_if_unknown)

    def withdraw(self) -> None:
        """Remove them all, if the broker is there, and forget them."""
        payloads, self._payloads = self._payloads, {}
        for topic in payloads:
            self._connection.deliver(topic, b"", retain=True)

    def pause(self) -> None:
        """Until the next connect, which may be to another broker or under another login."""
        self._paused = True

    def _on_connect(self) -> None:
        self._stale, self._paused = dict.fromkeys(self._payloads), False
        self._send()

    def _send(self) -> None:
        if self._connection.connected and not self._paused:
            stale, self._stale = self._stale, {}
            for topic in filter(self._payloads.__contains__, stale):
                receipt = self._connection.deliver(topic, payload := self._payloads[topic], retain=True)
                receipt.add_done_callback(partial(self._check, topic, payload))

    def _check(self, topic: str, payload: bytes, receipt: asyncio.Future[str | None]) -> None:
        if receipt.result():
            self._stale[topic] = None
            self._retry = self._retry or asyncio.get_running_loop().call_later(RETRY_S, self._try_again)
        elif payload == self._payloads.get(topic) == b"":
            del self._payloads[topic]

    def _try_again(self) -> None:
        self._retry = None
        self._send()
