"""Sends the readings that the broker missed: oldest first, and one message at a time, so that live data never waits."""

import asyncio
from collections.abc import Iterator
from time import monotonic

import structlog

from edge_agent.mqtt.connection import Connection
from edge_agent.mqtt.session import LOST, TOO_LARGE
from edge_agent.mqtt.topics import Topics
from edge_agent.store.codec import json_array
from edge_agent.store.disk import FAILURES
from edge_agent.store.outbox import runs
from edge_agent.store.store import Store

LARGEST_MESSAGE, SMALLEST_MESSAGE = 32_000, 250
PAUSE_S = 1.0
RETRY_S = 5.0

log = structlog.get_logger()


class BacklogSender:
    def __init__(self, store: Store, connection: Connection, topics: Topics) -> None:
        self._store, self._connection, self._topics = store, connection, topics
        self._size = LARGEST_MESSAGE
        self._proven = False  # the link has carried a message of about this size
        self._refused_until: dict[str, float] = {}
        self.wake = asyncio.Event()

    async def run(self) -> None:
        while True:
            await self.wake.wait()
            self.wake.clear()
            while self._connection.connected and self._store.outbox.debts:
                try:
                    more = await self._send_round()
                except FAILURES as error:
                    log.warning("the backlog cannot be read", reason=str(error))
                    await asyncio.sleep(RETRY_S)
                else:
                    await asyncio.sleep(0 if more else PAUSE_S)
            if not self._store.outbox.debts:
                self._size, self._proven = LARGEST_MESSAGE, False

    async def _send_round(self) -> bool:
        """False if there is no hurry for the next."""
        outbox, at = self._store.outbox, monotonic()
        devices = [device for device in outbox.debts if self._refused_until.get(device, 0) <= at]
        if not devices:
            return False
        found = await self._store.owed_readings(devices)
        for device in devices:
            if await self._send(device, found.readings.get(device, [])):
                outbox.end_round(device, found.end)
        return found.more

    async def _send(self, device: str, readings: list[tuple[int, bytes]]) -> bool:
        topic = self._topics.backlog + device
        for message in _split(readings, min(self._size, self._connection.largest_packet - len(topic.encode()) - 12)):
            if not self._connection.connected:
                return False
            payload = json_array(payload for _, payload in message)
            failure = await self._connection.deliver(topic, payload)
            if failure is None:
                self._proven |= len(payload) > self._size // 2
                self._store.outbox.settle(device, runs(seq for seq, _ in message))
                continue
            # Under 3.1.1 a broker hangs up on a message that is too large, and so does a very slow link.
            if len(message) > 1 and (failure == TOO_LARGE or (failure == LOST and not self._proven)):
                self._size = max(len(payload) // 2, SMALLEST_MESSAGE)
            elif failure != LOST:
                self._refused_until[device] = monotonic() + RETRY_S
            return False
        return True


def _split(readings: list[tuple[int, bytes]], limit: int) -> Iterator[list[tuple[int, bytes]]]:
    first = size = 0
    for index, (_, payload) in enumerate(readings):
        size += len(payload) + 1
        if size > limit and index > first:
            yield readings[first:index]
            first, size = index, len(payload) + 1
    if readings:
        yield readings[first:]
