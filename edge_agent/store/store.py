"""The store as the event loop sees it: one log, the outputs' cursors in it, alarm states and learned state.

Appending is a list append. `schedule.py` says when it is written, and `writer.py` does that, off the loop.
"""

import asyncio
import contextlib
import math
import time
from collections import deque
from collections.abc import Callable
from functools import partial

import msgspec
import structlog

from edge_agent.config.settings import Config
from edge_agent.core.alarm_kinds import DISK, GATEWAY
from edge_agent.core.commands import LabValue
from edge_agent.core.events import Alarm, Condition, Estimate, Event, Forecast, Reading, SignalState
from edge_agent.store.cursor import Cursor
from edge_agent.store.formats.codec import to_blocks
from edge_agent.store.formats.journal import JournalEntry
from edge_agent.store.formats.ledger import MQTT, CursorPosition, Ledger
from edge_agent.store.log import Log
from edge_agent.store.writing.buffer import SHED_ORDER
from edge_agent.store.writing.disk import DiskReport
from edge_agent.store.writing.recovery import RecoveredStore
from edge_agent.store.writing.schedule import WriteSchedule
from edge_agent.store.writing.writer import Writer

TICK_S = 1.0  # how often the journal is written: what a kill may cost
ALARM_WAITS_S = 0.2  # for its sync, before it is announced
OPEN_S, RETRY_S, HUNG_S, NOTICE_S, CLOSE_S = 3, 5, 30, 600, 10
MOST_HELD_BYTES, SHED_AT_ONCE = 8_000_000, 200  # while a write hangs
HEADROOM = 1_000_000  # numbers that may be given out before the next ledger is saved

log = structlog.get_logger()


class Store:
    def __init__(
        self,
        config: Config,
        on_condition: Callable[[Condition], object],
        clock: Callable[[], float] = time.monotonic,
        on_alarm: Callable[[Alarm], object] = lambda _: None,
        on_found: Callable[[list[Alarm], bytes | None], object] = lambda *_: None,
    ) -> None:
        """Raises `UserError` if another daemon has the folder or the format is newer, and never for a bad disk.

        `on_alarm` gets each transition once it is safe. If the disk answers only later, `on_found` gets the alarms on
        it that this run knows nothing of, and the state that was saved there.
        """
        self.folder, self._clock = config.gateway.state_dir, clock
        self.dropped = self.size = 0
        self.problem: str | None = None
        self.alarms: dict[tuple[str, str], Alarm] = {}  # the last transition of each, "removed" included
        self.state: bytes | None = None  # as found at the start
        self._on_condition, self._on_alarm, self._on_found = on_condition, on_alarm, on_found
        self._cursors: dict[str, Cursor] = {}
        self._unannounced: deque[tuple[int, Alarm]] = deque()
        self._changed_alarms: dict[tuple[str, str], Alarm] = {}
        self._new_state: bytes | None = None
        self._positions: dict[str, CursorPosition] = {}  # as last journalled
        self._ledgers = 0
        self._born = self._tried_at = clock()
        self._schedule, self._due = WriteSchedule(clock()), True
        self._notice, self._notice_until = "", -math.inf
        self._journalling: asyncio.Future[bool] | None = None
        self._securing: asyncio.Task[None] | None = None
        self._turn, self._writer = asyncio.Lock(), Writer(self.folder, clock)
        opening, report = self._writer.open(), None
        with contextlib.suppress(TimeoutError):
            report = opening.result(OPEN_S)
        self._log = Log(report.found.saved.ledger.ceiling if report and report.found else 0)
        self.reconfigure(config)
        if report:
            self._apply(report, late=False)
            self._journal(always=True)
        self._opening = None if report else asyncio.wrap_future(opening)
        self._keeper = asyncio.create_task(self._keep())

    def reconfigure(self, config: Config) -> None:
        self._config = config
        self._verdict: Condition | None = None
        self.cursor(MQTT)
        for name in [name for name in self._cursors if not getattr(config, name, True)]:
            del self._cursors[name]

    def cursor(self, name: str) -> Cursor:
        """A new one owes nothing of the past. One that is named after a table of the config goes with that table."""
        if name not in self._cursors:
            self._cursors[name] = Cursor(self._log, self._writer.scan, self._log.ends["events"])
        return self._cursors[name]

    @property
    def began(self) -> int:
        """Every seq of an earlier run lies below this."""
        return self._log.began

    def standing_alarms(self) -> list[Alarm]:
        return [alarm for alarm in self.alarms.values() if alarm.change != "removed"]

    def save_state(self, state: bytes) -> None:
        self._new_state = state

    def next_seq(self, device: str) -> int:
        return self._log.next_seq(device)

    def append(self, record: Event | LabValue) -> None:
        if isinstance(record, Reading):
            serial = self._log.append("readings", record)
            for cursor in self._cursors.values():
                if not cursor.attached:
                    cursor.miss((record.device, record.seq, serial))
        elif isinstance(record, Forecast):
            self._log.append_forecast(record, self._clock())
        elif isinstance(record, Estimate):
            self._log.append("predictions", record)
        elif isinstance(record, SignalState):
            self._log.append("states", record)
        elif isinstance(record, LabValue):
            self._log.append("lab_values", record)
            self._schedule.hurry_sync()
        elif isinstance(record, Alarm):
            self._changed_alarms[record.signal, record.kind] = record
            self._unannounced.append((serial := self._log.append("events", record), record))
            asyncio.get_running_loop().call_later(ALARM_WAITS_S, self._announce, serial)
            if self._securing is None or self._securing.done():
                self._securing = asyncio.create_task(self._secure_alarms())

    async def alarms_announced(self) -> None:
        while self._unannounced:
            await asyncio.sleep(0.005)

    async def flush(self) -> None:
        """Have `HistoryReader` find all that has been appended. It does not wait long for a bad disk."""
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self._journal(), TICK_S)

    async def tick(self) -> None:
        """Write what is due."""
        async with self._turn:
            if self._opening:
                opening, self._opening = self._opening, None
                self._apply(await asyncio.shield(opening))
            at, asked = self._clock(), await self._journal()
            self._schedule.note(at, any(cursor.debts for cursor in self._cursors.values()))
            if self._schedule.take_sync(at):
                asked |= not await self._writer.sync_journal()
            pack = self._schedule.pack_due(at, self._log.held_bytes, disk_works=not self.problem)
            if self.problem:
                if pack or at - self._tried_at >= RETRY_S:
                    await self._commit(pack)
                    if not self.problem:  # the journal may have missed what is still held
                        await self._commit(pack=True)
            elif pack or asked or self._due or self._new_state is not None:
                await self._commit(pack or asked)
            self._judge()

    async def close(self) -> None:
        self._keeper.cancel()
        journalled = self._journal()  # in case the database hangs
        try:
            async with asyncio.timeout(CLOSE_S), self._turn:
                await journalled
                await self._commit(pack=True, headroom=0)
                if self._due:
                    await self._commit(pack=True, headroom=0)
                await self._writer.close()
        except TimeoutError:
            log.error("the disk does not answer; stopping without it")

    async def _keep(self) -> None:
        ticking: asyncio.Task[None] | None = None
        while True:
            if ticking is None or ticking.done():
                if ticking and (error := ticking.exception()):
                    log.error("the store failed to write", exc_info=error)
                ticking = asyncio.create_task(self.tick())
            else:
                if self._journalling is None or self._journalling.done():
                    self._journal()
                self._shed()
                self._judge()
            await asyncio.sleep(TICK_S)

    async def _secure_alarms(self) -> None:
        """The sync is not waited for here, so that the next alarm reaches the journal however slow it is."""
        serial = -1
        while self._unannounced and self._unannounced[-1][0] > serial:
            serial = self._unannounced[-1][0]
            self._due |= await self._journal()
            if self._writer.waited_s < RETRY_S:  # else they would pile up behind a hung one
                self._writer.sync_journal().add_done_callback(partial(self._announce, serial))

    def _announce(self, last: int, _synced: object = None) -> None:
        while self._unannounced and self._unannounced[0][0] <= last:
            serial, alarm = self._unannounced.popleft()
            self.alarms[alarm.signal, alarm.kind] = alarm
            self._log.events.append((serial, msgspec.json.encode(alarm)))
            for cursor in self._cursors.values():
                cursor.events_owed += 1
            self._on_alarm(alarm)

    def _ledger(self, headroom: int = HEADROOM) -> Ledger:
        self._ledgers += 1
        positions = {name: cursor.position() for name, cursor in self._cursors.items()}
        return Ledger(self._ledgers, self._log.ceiling + headroom, self._clock() - self._born, positions)

    def _journal(self, always: bool = False) -> asyncio.Future[bool]:
        entry = JournalEntry(self._ledger(), self._log.news())
        new = always or bool(entry.records) or entry.ledger.cursors != self._positions
        self._positions = entry.ledger.cursors
        self._schedule.unsynced |= new
        self._journalling = self._writer.journal(entry if new else None)
        return self._journalling

    async def _commit(self, pack: bool, headroom: int = HEADROOM) -> None:
        self._tried_at, self._due, records, alarms = self._clock(), False, None, []
        if pack:
            self._journal()
            records, alarms = self._log.take(), list(self._changed_alarms.values())
            self._schedule.packed_at, self._changed_alarms = self._tried_at, {}
        state, self._new_state = self._new_state, None
        self._apply(await self._writer.commit(self._ledger(headroom), self._config.history, records, alarms, state))

    def _apply(self, report: DiskReport, late: bool = True) -> None:
        if report.found:
            self._take_over(report.found, late)
        self.problem, self.size = report.problem, report.size
        self._due |= report.again
        self.dropped += report.unsaved
        unsent = 0
        for cursor in self._cursors.values():
            lost = sum(cursor.debts.settle(device, [(first, end)]) for device, first, end in report.gone)
            cursor.dropped += 0 if report.unsaved else lost
            unsent += lost
        full = "The outbox is full, so the oldest unsent data is being dropped. Restore the broker, or raise max_size"
        if notice := report.notice or (full if unsent and not report.unsaved else None):
            self._notice, self._notice_until = notice, self._clock() + NOTICE_S
        if late:
            self._judge()

    def _take_over(self, found: RecoveredStore, late: bool) -> None:
        ledger, own = found.saved.ledger, self.alarms.keys() | self._changed_alarms.keys()
        unknown = [alarm for alarm in found.saved.alarms if (alarm.signal, alarm.kind) not in own]
        owes_events = any(found.events_owed.values())  # else no output has a removal left to tell
        self.alarms |= {(one.signal, one.kind): one for one in unknown if owes_events or one.change != "removed"}
        self._ledgers, self._born = max(self._ledgers, ledger.number), min(self._born, self._clock() - ledger.uptime)
        self._log.floor = max(self._log.floor, ledger.ceiling)
        events = sorted({*found.events, *self._log.events})
        self._log.events.clear()
        self._log.events.extend(events)
        for name, position in ledger.cursors.items():
            cursor = self.cursor(name)
            cursor.miss_all(position.debts)
            if owed := found.events_owed[name]:
                cursor.events_from = min(cursor.events_from, position.events_from)
                cursor.events_owed += owed
        self.reconfigure(self._config)
        if late:
            self._new_state = None  # learned in the minutes without the disk, and worth less than what is on it
            self._on_found(unknown, found.saved.state)
        else:
            self.state = found.saved.state

    def _shed(self) -> None:
        """A write hangs, and memory must not grow meanwhile."""
        for kind in SHED_ORDER:
            while self._log.held_bytes > MOST_HELD_BYTES and (payloads := self._log.shed(kind, SHED_AT_ONCE)):
                self.dropped += len(payloads)
                for block in to_blocks(payloads) if kind == "readings" else ():
                    for cursor in self._cursors.values():
                        cursor.debts.settle(block.device, [(block.seq, block.seq + block.count)])

    def _judge(self) -> None:
        if self._writer.waited_s > HUNG_S:
            self.problem = f"{self.folder} does not answer"
        trouble = self.problem or (self._notice if self._clock() < self._notice_until else "")
        verdict = Condition(GATEWAY, DISK, bool(trouble), trouble or "The disk is being written")
        if verdict != self._verdict:
            self._verdict = verdict
            self._on_condition(verdict)
