"""Alarm transitions: synced to disk, then announced, retained by topic, and sent on `events` in order."""

import asyncio
from collections import deque
from collections.abc import Callable
from datetime import UTC, datetime

import msgspec
import structlog

from edge_agent.core.events import Alarm
from edge_agent.mqtt.connection import Connection
from edge_agent.mqtt.topics import Topics
from edge_agent.store.disk import FAILURES
from edge_agent.store.store import Store

SYNC_S = 0.2
RETRY_S = 5
WINDOW = 50
FOUND_LATE = "Its state was on a disk that could not be read at the start. It is raised afresh if it still holds"

log = structlog.get_logger()


class AlarmSender:
    def __init__(self, store: Store, connection: Connection, topics: Topics, on_alarm: Callable[[Alarm], None]) -> None:
        self._store, self._connection, self._topics, self._on_alarm = store, connection, topics, on_alarm
        self._latest = dict(store.alarms)  # as announced
        self._stale: set[tuple[str, str]] = set()  # those whose retained message the broker may lack
        self._held: deque[tuple[int, Alarm]] = deque()  # waiting for the disk
        self._syncing: asyncio.Task[None] | None = None
        self._wake = asyncio.Event()
        self._retry: asyncio.TimerHandle | None = None
        self.idle = asyncio.Event()
        self.idle.set()

    def add(self, alarm: Alarm) -> None:
        serial = self._store.add_alarm(alarm)
        self._held.append((serial, alarm))
        self.idle.clear()
        asyncio.get_running_loop().call_later(SYNC_S, self._release, serial)
        if self._syncing is None or self._syncing.done():
            self._syncing = asyncio.create_task(self._sync())

    def catch_up(self) -> None:
        """The broker may have lost its retained messages."""
        self._stale.update(self._latest)
        self._send_retained()
        self._wake.set()

    def withdraw(self, found: list[Alarm]) -> None:
        """The pipeline began without these, so it would never clear them, nor take their acknowledgement."""
        ended = {"change": "removed", "active": False, "shelved_until": None, "message": FOUND_LATE}
        for alarm in found:
            if alarm.change == "removed":
                self._latest[alarm.signal, alarm.kind] = alarm
            else:
                self.add(msgspec.structs.replace(alarm, id=f"{alarm.id}-removed", time=datetime.now(UTC), **ended))

    def sweep(self) -> Callable[[], None]:
        """At each connect, clear what the broker has retained of a store that is lost. Returns the way to stop."""
        return self._connection.listen([self._topics.alarm("+", "+")], self._clear_if_unknown)

    def clear_retained(self) -> None:
        for key in self._latest:
            self._connection.deliver(self._topics.alarm(*key), b"", retain=True)

    async def run(self) -> None:
        while True:
            await self._wake.wait()
            self._wake.clear()
            self._send_retained()
            try:
                failed = await self._send_events()
            except FAILURES as error:
                log.warning("unsent events cannot be read", reason=str(error))
                failed = True
            if not self._held and not self._wake.is_set():
                self.idle.set()
            if failed:
                self._retry_later()

    async def _sync(self) -> None:
        while self._held:
            serial = self._held[-1][0]
            await self._store.flush()
            self._release(serial)

    def _release(self, last: int) -> None:
        while self._held and self._held[0][0] <= last:
            _, alarm = self._held.popleft()
            self._latest[alarm.signal, alarm.kind] = alarm
            self._stale.add((alarm.signal, alarm.kind))
            self._send_retained()
            self._wake.set()
            self._on_alarm(alarm)

    def _send_retained(self) -> None:
        if self._connection.connected:
            stale, self._stale = self._stale, set()
            for key in stale:
                self._retain(key)

    def _retain(self, key: tuple[str, str]) -> None:
        def check(receipt: asyncio.Future[str | None]) -> None:
            if receipt.result():
                self._stale.add(key)
                self._retry_later()

        alarm = self._latest[key]
        payload = b"" if alarm.change == "removed" else msgspec.json.encode(alarm)
        self._connection.deliver(self._topics.alarm(*key), payload, retain=True).add_done_callback(check)

    def _retry_later(self) -> None:
        self._retry = self._retry or asyncio.get_running_loop().call_later(RETRY_S, self._try_again)

    def _try_again(self) -> None:
        self._retry = None
        self._wake.set()

    async def _send_events(self) -> bool:
        """True if one was not acknowledged."""
        while self._connection.connected:
            events = await self._store.owed_events(WINDOW)
            released = [event for event in events if not self._held or event[0] < self._held[0][0]]
            if not released:
                break
            receipts = [(serial, self._connection.deliver(self._topics.events, data)) for serial, data in released]
            for serial, receipt in receipts:
                if await receipt:
                    return True
                self._store.settle_event(serial)
        return False

    def _clear_if_unknown(self, topic: str, payload: bytes, retained: bool) -> None:
        if retained and payload and tuple(topic.split("/")[-2:]) not in self._store.alarms:
            self._connection.deliver(topic, b"", retain=True)
