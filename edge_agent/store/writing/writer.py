"""Moves the log's records to the disk: into the journal each second, and into the database every two minutes.

Each has a thread, and all syncing is on the database's. A slow sync therefore never keeps a record from the journal.
"""

import asyncio
import contextlib
import math
import os
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from pathlib import Path
from typing import Any

from edge_agent.config.sections.history import History
from edge_agent.core.events import Alarm
from edge_agent.core.system.threads import Worker
from edge_agent.store.folder import FLUSH_REQUEST
from edge_agent.store.formats.batches import to_batches
from edge_agent.store.formats.database import Batch, RecordKind
from edge_agent.store.formats.journal import Journal, JournalEntry
from edge_agent.store.formats.ledger import Ledger
from edge_agent.store.log import Records
from edge_agent.store.writing.disk import Disk, DiskReport


class Writer:
    """Each method queues its work at once, in order. Cancelling the wait for it does not cancel the work."""

    def __init__(self, folder: Path, clock: Callable[[], float]) -> None:
        self._request, self._clock = folder / FLUSH_REQUEST, clock
        self._journal, self._part = Journal(folder), 0
        self._disk = Disk(folder, self._journal)
        self._journal_thread, self._disk_thread = Worker("journal"), Worker("store")
        self._waiting_since: dict[Future[Any], float] = {}

    @property
    def waited_s(self) -> float:
        """For the oldest work that is not done."""
        self._waiting_since = {job: since for job, since in self._waiting_since.items() if not job.done()}
        return self._clock() - min(self._waiting_since.values(), default=math.inf)

    def open(self) -> Future[DiskReport]:
        return self._submit(self._disk_thread, self._disk.open)

    def journal(self, entry: JournalEntry | None) -> asyncio.Future[bool]:
        """The result is True if the database should be written now: it was asked for, or the journal is of no use."""
        part = self._part

        def append() -> bool:
            try:
                if entry:
                    self._journal.append(part, entry)
            except OSError:
                return True
            return os.access(self._request, os.F_OK) or self._disk.moved()

        return self._run(self._journal_thread, append)

    def sync_journal(self) -> asyncio.Future[bool]:
        """The result is False if that failed."""

        def sync() -> bool:
            try:
                self._journal.sync()
            except OSError:
                return False
            return True

        return self._run(self._disk_thread, sync)

    def commit(
        self,
        ledger: Ledger,
        limits: History,
        records: dict[RecordKind, Records] | None,
        alarms: list[Alarm],
        state: bytes | None,
    ) -> asyncio.Future[DiskReport]:
        """`records` are all that the log held, or None if those stay in the log and the journal."""
        self._part += records is not None
        part, disk = self._part, self._disk

        def write() -> DiskReport:
            for kind, (serial, payloads) in (records or {}).items():
                disk.unwritten.batches[kind] += to_batches(kind, serial, ledger.uptime, payloads)
            disk.unwritten.set_alarms(alarms)
            disk.unwritten.set_state(state)
            report = disk.write(ledger, limits, part)
            if records is not None:
                with contextlib.suppress(OSError):
                    self._request.unlink()
            return report

        return self._run(self._disk_thread, write)

    def scan[T](self, kind: RecordKind, serial: int, job: Callable[[Iterator[Batch]], T]) -> asyncio.Future[T]:
        return self._run(self._disk_thread, lambda: job(self._disk.batches(kind, serial)))

    def close(self) -> asyncio.Future[None]:
        closed = self._run(self._disk_thread, self._disk.close)
        self._journal_thread.close()
        self._disk_thread.close()
        return closed

    def _submit[T](self, thread: Worker, job: Callable[[], T]) -> Future[T]:
        self._waiting_since[future := thread.submit(job)] = self._clock()
        return future

    def _run[T](self, thread: Worker, job: Callable[[], T]) -> asyncio.Future[T]:
        return asyncio.shield(asyncio.wrap_future(self._submit(thread, job)))
