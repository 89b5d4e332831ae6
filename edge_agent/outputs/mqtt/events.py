"""Alarm transitions on `events`: every one, in order, however long the broker was away."""

import asyncio

import structlog

from edge_agent.mqtt.connection import Connection
from edge_agent.store.cursor import Cursor
from edge_agent.store.writing.disk import FAILURES

RETRY_S = 5
WINDOW = 50

log = structlog.get_logger()


class EventSender:
    def __init__(self, cursor: Cursor, connection: Connection, topic: str) -> None:
        self._cursor, self._connection, self._topic = cursor, connection, topic
        self.wake, self.idle = asyncio.Event(), asyncio.Event()
        self.idle.set()

    def notify(self) -> None:
        self.idle.clear()
        self.wake.set()

    async def run(self) -> None:
        while True:
            await self.wake.wait()
            self.wake.clear()
            try:
                failed = await self._send()
            except FAILURES as error:
                log.warning("unsent events cannot be read", reason=str(error))
                failed = True
            if not self.wake.is_set():
                self.idle.set()
            if failed:
                asyncio.get_running_loop().call_later(RETRY_S, self.wake.set)

    async def _send(self) -> bool:
        """True if one was not acknowledged."""
        while self._connection.connected and (events := await self._cursor.events(WINDOW)):
            receipts = [(serial, self._connection.deliver(self._topic, payload)) for serial, payload in events]
            for serial, receipt in receipts:
                if await asyncio.shield(receipt):
                    return True
                self._cursor.settle_events(serial)
        return False
