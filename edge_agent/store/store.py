"""The store as the event loop sees it. Recording is a list append; packing and writing happen on one other thread."""

import asyncio
import contextlib
import itertools
import math
import os
import time
from collections import deque
from collections.abc import Callable, Iterable, Sequence

import msgspec
import structlog

from edge_agent.config.settings import Config
from edge_agent.core.commands import LabValue
from edge_agent.core.events import Alarm, Condition, Forecast
from edge_agent.core.threads import Worker
from edge_agent.store.batching import Round, collect, packed_batch, payloads_of, plain_batch
from edge_agent.store.codec import to_blocks
from edge_agent.store.database import Kind
from edge_agent.store.disk import Disk, Ledger, Report, Saved
from edge_agent.store.folder import FLUSH_REQUEST
from edge_agent.store.outbox import Outbox, Receipt

TICK_S = 1.0  # how often unacknowledged readings are synced
PACK_EVERY_S = 120  # how often the others are
PACK_BYTES = 1_000_000
LONG_OUTAGE_S = 3600  # after which each second's readings go to the journal, to spare the SD card
MOST_HELD_BYTES = 8_000_000  # while a write hangs
SHED_AT_ONCE = 200
MOST_HELD_EVENTS = 2000
RETRY_S = 5
HUNG_S = 30
NOTICE_S = 600
CLOSE_S = 10
QUIET_FORECAST_S, URGENT_FORECAST_S = 60, 10

# Numbers start from the clock, so that they rise even if the store is lost, and from the saved ceiling, so that they
# rise even if the clock is wrong.
NUMBERS_A_SECOND = 100_000
HEADROOM = 1_000_000

log = structlog.get_logger()


class Store:
    def __init__(
        self, config: Config, on_condition: Callable[[Condition], object], clock: Callable[[], float] = time.monotonic
    ) -> None:
        """Raises `UserError` if another daemon has the folder or the format is newer, and never for a bad disk."""
        self.folder, self._limits = config.gateway.state_dir, config.history
        self.outbox = Outbox()
        self.in_flight: Callable[[], Sequence[Receipt]] = tuple  # sent, and not yet acknowledged
        # A disk that appears late may bring debts with it, and alarms that this run knows nothing of.
        self.on_found: Callable[[list[Alarm]], None] = lambda _: None
        self.dropped = self.size = self.events_owed = 0
        self.problem: str | None = None
        self.alarms: dict[tuple[str, str], Alarm] = {}  # the last transition of each, "removed" included
        self._on_condition, self._clock = on_condition, clock
        self._disk = Disk(self.folder)
        saved = self._disk.open()
        self._state: bytes | None = None
        self._new_state = self._jotted = False
        self._born = clock() - saved.ledger.uptime
        self._serial = max(saved.ledger.ceiling, int(time.time() * NUMBERS_A_SECOND))
        self._event_serial = self._other_serial = self._events_owed_from = self._ticked_serial = self._serial
        self._readings: list[bytes] = []  # since the last packing; the first `_synced` of them are on the disk
        self._predictions: list[bytes] = []
        self._events: deque[tuple[int, bytes]] = deque(maxlen=MOST_HELD_EVENTS)  # the latest that are owed
        self._new_alarms: list[tuple[int, Alarm]] = []
        self._lab_values: deque[bytes] = deque(maxlen=MOST_HELD_EVENTS)
        self._forecasts: dict[str, tuple[float, str]] = {}
        self._held_bytes = self._synced = self._found_ceiling = 0
        self._packed_at = self._tried_at = self._clear_at = clock()
        self._busy_since = math.inf
        self._notice, self._notice_until = "", -math.inf
        self._verdict: Condition | None = None
        self._due = False  # a write, though no reading needs one
        self._take_over(saved)
        self._apply(self._disk.write(self._ledger(HEADROOM), self._limits))
        self._worker, self._turn = Worker("store"), asyncio.Lock()
        self._keeper = asyncio.create_task(self._keep())

    def reconfigure(self, config: Config) -> None:
        self._limits, self._verdict = config.history, None
        self._forecasts.clear()

    def standing_alarms(self) -> list[Alarm]:
        return [alarm for alarm in self.alarms.values() if alarm.change != "removed"]

    def load_state(self) -> bytes | None:
        return self._state

    def save_state(self, state: bytes) -> None:
        self._state, self._new_state = state, True

    def first_seq(self, device: str) -> int:
        """No device's seq rises faster than the count of all readings, so one number serves them all."""
        return self._serial

    def add_reading(self, payload: bytes) -> int:
        """Returns its serial number."""
        self._readings.append(payload)
        self._held_bytes += len(payload)
        self._serial += 1
        return self._serial - 1

    def add_estimate(self, payload: bytes) -> None:
        self._predictions.append(payload)
        self._held_bytes += len(payload)

    def add_forecast(self, forecast: Forecast, payload: bytes) -> None:
        """Forecasts outweigh readings and mostly repeat the one before, so only some are kept."""
        at, (kept_at, outlook) = self._clock(), self._forecasts.get(forecast.signal, (-math.inf, ""))
        gap = URGENT_FORECAST_S if outlook == "reaching-limit" else QUIET_FORECAST_S
        if forecast.outlook != outlook or at - kept_at >= gap - 0.5:
            self._forecasts[forecast.signal] = at, forecast.outlook
            self.add_estimate(payload)

    def add_lab_value(self, lab: LabValue) -> None:
        self._lab_values.append(msgspec.json.encode(lab))
        self._due = True

    def add_alarm(self, alarm: Alarm) -> int:
        """Returns its serial number. It is on the disk after the next `flush`."""
        self.alarms[alarm.signal, alarm.kind] = alarm
        self._new_alarms.append((self._event_serial, alarm))
        self._events.append((self._event_serial, msgspec.json.encode(alarm)))
        self._event_serial += 1
        self.events_owed += 1
        return self._event_serial - 1

    async def owed_events(self, limit: int) -> list[tuple[int, bytes]]:
        """The oldest, with their serial numbers. Recent ones need no disk."""
        first, held_from = self._events_owed_from, self._events[0][0] if self._events else self._event_serial
        if first < held_from:

            def read() -> list[tuple[int, bytes]]:
                older = itertools.takewhile(lambda batch: batch.serial < held_from, self._disk.batches("events", first))
                events = ((batch.serial, payload) for batch in older for payload in payloads_of(batch))
                return list(itertools.islice(events, limit))

            if events := await self._worker.run(read):
                return events
            self._events_owed_from = held_from
        lost = max(self.events_owed - (self._event_serial - held_from), 0)  # to the size cap
        self.events_owed -= lost
        self.dropped += lost
        return list(itertools.islice(self._events, limit))

    def settle_event(self, serial: int) -> None:
        self._events_owed_from, self._due = serial + 1, True
        self.events_owed = max(self.events_owed - 1, 0)
        if self._events and self._events[0][0] == serial:
            self._events.popleft()

    async def owed_readings(self, devices: Iterable[str]) -> Round:
        """The oldest that these devices owe. Settle each in the outbox once acknowledged, then end the round."""
        async with self._turn:
            debts = self.outbox.begin_round(device for device in devices if device in self.outbox.debts)
            if self._synced < len(self._readings) and self._owes_unsynced():
                await self._write()
            start = min((debt.start for debt in debts.values()), default=self._serial)
            found = await self._worker.run(lambda: collect(self._disk.batches("readings", start), debts))
        if lost := sum(self.outbox.settle(device, ranges) for device, ranges in found.missing.items()):
            self.dropped += lost
            log.warning("unsent readings are no longer in the store", count=lost)
        return found

    async def flush(self) -> None:
        """Sync all alarms and readings, so that `store.history` finds them."""
        async with self._turn:
            if self._new_alarms or self._jotted or self._synced < len(self._readings):
                await self._write()

    async def tick(self) -> None:
        """Write what is due. With the broker up that is little and seldom, which spares the SD card."""
        async with self._turn:
            at, request = self._clock(), self.folder / FLUSH_REQUEST
            stuck = any(serial < self._ticked_serial for *_, serial in self.in_flight())
            self._ticked_serial, self._busy_since = self._serial, at
            asked = await self._worker.run(lambda: os.access(request, os.F_OK))
            self._busy_since = math.inf
            pack = asked or self._held_bytes >= PACK_BYTES or at - self._packed_at >= PACK_EVERY_S
            if not self.outbox.debts:
                self._clear_at = at
            if pack or self._due or self._new_state or self._new_alarms or self.problem:
                await self._write(pack)
            elif self.outbox.changed or (stuck and self._synced < len(self._readings)):
                await self._write(jot=at - self._clear_at >= LONG_OUTAGE_S)
            if asked:
                with contextlib.suppress(OSError):
                    await self._worker.run(request.unlink)
            self._judge()

    async def close(self) -> None:
        self._keeper.cancel()
        try:
            async with asyncio.timeout(CLOSE_S), self._turn:
                self._tried_at = -math.inf
                await self._write(pack=True, headroom=0)
                await self._worker.run(self._disk.close)
        except TimeoutError:
            log.error("the disk does not answer; stopping without it")
        self._worker.close()

    async def _keep(self) -> None:
        ticking: asyncio.Task[None] | None = None
        while True:
            await asyncio.sleep(TICK_S)
            if ticking is None or ticking.done():
                if ticking and (error := ticking.exception()):
                    log.error("the store failed to write", exc_info=error)
                ticking = asyncio.create_task(self.tick())
            else:
                self._shed()
            self._judge()

    def _owes_unsynced(self) -> bool:
        return self.outbox.latest >= self._serial - len(self._readings) + self._synced

    async def _write(self, pack: bool = False, jot: bool = False, headroom: int = HEADROOM) -> None:
        at, disk, limits = self._clock(), self._disk, self._limits
        readings = self._readings[0 if pack else self._synced :]
        first, first_other = self._serial - len(readings), self._other_serial
        others: dict[Kind, list[bytes]] = {"lab_values": list(self._lab_values)}
        self._lab_values.clear()
        if pack:
            others["predictions"], self._predictions, self._readings = self._predictions, [], []
            self._held_bytes, self._packed_at = 0, at
        self._synced, self._jotted = len(self._readings), jot
        self._other_serial += sum(map(len, others.values()))
        ledger, alarms, self._new_alarms = self._ledger(headroom), self._new_alarms, []
        state, self._new_state = self._state if self._new_state else None, False
        if attempt := not self.problem or at - self._tried_at >= RETRY_S:
            self._tried_at = at

        def write() -> Report:
            batches = [(packed_batch if pack else plain_batch)(first, ledger.uptime, readings)] if readings else []
            for batch in batches:
                disk.add("readings", batch)
            for kind, payloads in others.items():
                if payloads:
                    disk.add(kind, plain_batch(first_other, ledger.uptime, payloads))
            for serial, alarm in alarms:
                disk.add("events", plain_batch(serial, ledger.uptime, [msgspec.json.encode(alarm)]))
                disk.set_alarm(alarm)
            if state is not None:
                disk.set_state(state)
            return disk.jot(ledger, batches, limits) if jot else disk.write(ledger, limits, attempt)

        self._busy_since = at
        try:
            report = await asyncio.shield(self._worker.run(write))
        finally:
            self._busy_since = math.inf
        self._apply(report)

    def _ledger(self, headroom: int) -> Ledger:
        self._due = False
        ceiling = max(max(self._serial, self._event_serial, self._other_serial) + headroom, self._found_ceiling)
        return Ledger(
            ceiling, self._clock() - self._born, self.outbox.snapshot(self.in_flight()), self._events_owed_from
        )

    def _take_over(self, saved: Saved) -> None:
        self.alarms = {(alarm.signal, alarm.kind): alarm for alarm in saved.alarms} | self.alarms
        self._state, self._found_ceiling = self._state or saved.state, saved.ledger.ceiling
        for device, debt in saved.ledger.debts.items():
            self.outbox.merge(device, debt)
        if saved.events_owed:
            self._events_owed_from = min(self._events_owed_from, saved.ledger.events_owed_from)
            self.events_owed += saved.events_owed
        self._born = min(self._born, self._clock() - saved.ledger.uptime)

    def _apply(self, report: Report) -> None:
        if report.found:
            unknown = [alarm for alarm in report.found.alarms if (alarm.signal, alarm.kind) not in self.alarms]
            self._take_over(report.found)
            self.on_found(unknown)
        self.problem, self.size = report.problem, report.size
        self._due |= report.still_too_large
        unsent = sum(self.outbox.settle(device, [(a, b)]) for device, a, b in report.gone)
        self.dropped += report.unsaved or unsent
        full = "The outbox is full, so the oldest unsent data is being dropped. Restore the broker, or raise max_size"
        if notice := report.notice or (full if unsent and not report.unsaved else None):
            self._notice, self._notice_until = notice, self._clock() + NOTICE_S
        self._judge()

    def _shed(self) -> None:
        """A write hangs, and memory must not grow meanwhile."""
        while self._held_bytes > MOST_HELD_BYTES:
            readings, predictions = self._readings[:SHED_AT_ONCE], self._predictions[:SHED_AT_ONCE]
            del self._readings[:SHED_AT_ONCE], self._predictions[:SHED_AT_ONCE]
            for block in to_blocks(readings[self._synced :]):
                self.outbox.settle(block.device, [(block.seq, block.seq + block.count)])
            self.dropped += len(readings[self._synced :]) + len(predictions)
            self._held_bytes -= sum(map(len, readings + predictions))
            self._synced = max(self._synced - len(readings), 0)
        if len(self._new_alarms) > MOST_HELD_EVENTS:
            latest = {(alarm.signal, alarm.kind): (serial, alarm) for serial, alarm in self._new_alarms}
            self.dropped += len(self._new_alarms) - len(latest)
            self._new_alarms = sorted(latest.values(), key=lambda pair: pair[0])

    def _judge(self) -> None:
        at = self._clock()
        if at - self._busy_since > HUNG_S:
            self.problem = f"{self.folder} does not answer"
        trouble = self.problem or (self._notice if at < self._notice_until else "")
        verdict = Condition("gateway", "disk", bool(trouble), trouble or "The disk is being written")
        if verdict != self._verdict:
            self._verdict = verdict
            self._on_condition(verdict)
