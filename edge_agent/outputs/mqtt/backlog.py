"""Sends the readings that the broker missed: oldest first, and one message at a time, so that live data never waits."""

import asyncio
import math
from collections import deque
from time import monotonic

import structlog

from edge_agent.mqtt.connection import Connection
from edge_agent.mqtt.session import LOST, TOO_LARGE
from edge_agent.mqtt.topics import Topics
from edge_agent.store.cursor import Cursor
from edge_agent.store.formats.codec import json_array
from edge_agent.store.owed import runs
from edge_agent.store.writing.disk import FAILURES

LARGEST_MESSAGE, FIRST_MESSAGE, SMALLEST_MESSAGE = 32_000, 1000, 250
LONGEST_DELAY_S = 0.2  # that a message may cause to live data behind it
PAUSE_S = 1.0
RETRY_S = 5.0

log = structlog.get_logger()


class BatchSize:
    """The size of the next message: what the link carries in a moment, and the broker accepts."""

    def __init__(self) -> None:
        self.size, self._ceiling, self._proven = FIRST_MESSAGE, LARGEST_MESSAGE, 0
        self._round_trip_s = math.inf

    def acknowledged(self, size: int, took_s: float) -> None:
        self._proven, self._round_trip_s = max(self._proven, size), min(self._round_trip_s, took_s)
        if took_s - self._round_trip_s > LONGEST_DELAY_S:
            self.size = max(self.size // 2, SMALLEST_MESSAGE)
        elif took_s - self._round_trip_s < LONGEST_DELAY_S / 2:
            self.size = min(max(self.size, 2 * size), self._ceiling)

    def failed(self, size: int) -> None:
        """Under 3.1.1 a broker just hangs up on a message that is too large, so a new record size is suspect."""
        if size > self._proven:
            self.size = self._ceiling = max(self._proven, size // 2, SMALLEST_MESSAGE)


class BacklogSender:
    def __init__(self, cursor: Cursor, connection: Connection, topics: Topics) -> None:
        self._cursor, self._connection, self._topics = cursor, connection, topics
        self._pace = BatchSize()
        self._refused_until: dict[str, float] = {}
        self.wake = asyncio.Event()

    async def run(self) -> None:
        while True:
            await self.wake.wait()
            self.wake.clear()
            while self._connection.connected and self._cursor.debts:
                try:
                    more = await self._send_round()
                except FAILURES as error:
                    log.warning("the backlog cannot be read", reason=str(error))
                    await asyncio.sleep(RETRY_S)
                else:
                    await asyncio.sleep(0 if more else PAUSE_S)
            if not self._cursor.debts:
                self._pace = BatchSize()

    async def _send_round(self) -> bool:
        """False if there is no hurry for the next."""
        cursor, at = self._cursor, monotonic()
        devices = [device for device in cursor.debts if self._refused_until.get(device, 0) <= at]
        if not devices:
            return False
        dropped, found = cursor.dropped, await cursor.readings(devices)
        if cursor.dropped > dropped:
            log.warning("unsent readings are no longer in the store", count=cursor.dropped - dropped)
        for device in devices:
            if await self._send(device, deque(found.readings.pop(device, ()))):
                cursor.end_round(device, found)
        return found.more

    async def _send(self, device: str, readings: deque[tuple[int, bytes]]) -> bool:
        topic = self._topics.backlog + device
        while readings:
            if not self._connection.connected:
                return False
            message = _take(readings, min(self._pace.size, self._connection.largest_payload(topic)))
            payload, sent_at = json_array(payload for _, payload in message), monotonic()
            failure = await self._connection.deliver(topic, payload)
            if failure is None:
                self._pace.acknowledged(len(payload), monotonic() - sent_at)
                self._cursor.debts.settle(device, runs(seq for seq, _ in message))
                continue
            if failure in (LOST, TOO_LARGE) and len(message) > 1:
                self._pace.failed(len(payload))
            elif failure != LOST:
                self._refused_until[device] = monotonic() + RETRY_S
            return False
        return True


def _take(readings: deque[tuple[int, bytes]], limit: int) -> list[tuple[int, bytes]]:
    """At least one, and as many as make a JSON array of at most `limit` bytes."""
    taken = [readings.popleft()]
    size = len(taken[0][1]) + 2
    while readings and (size := size + len(readings[0][1]) + 1) <= limit:
        taken.append(readings.popleft())
    return taken
