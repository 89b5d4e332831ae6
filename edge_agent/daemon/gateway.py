"""Sources, pipeline and delivery, joined on one event loop."""

import asyncio
import math
import os
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from time import monotonic

import structlog
from msgspec import UNSET

from edge_agent.core.alarm_kinds import CONFIG, GATEWAY, OUTPUT
from edge_agent.core.commands import Command
from edge_agent.core.events import Alarm, Condition, Event, Reading, SignalState
from edge_agent.core.health import Health
from edge_agent.daemon.clock import clock_synced
from edge_agent.daemon.delivery import Delivery
from edge_agent.daemon.prepared_config import PreparedConfig
from edge_agent.daemon.process_health import ProcessMeter
from edge_agent.daemon.saved_state import dump_state, restore_state
from edge_agent.pipeline.alarms.book import AlarmBook
from edge_agent.pipeline.pipeline import Pipeline
from edge_agent.sources.running import Sources
from edge_agent.sources.source import Faults, Sampled, Values

HEALTH_EVERY_S = 10
SAVE_EVERY_S = 600
MOST_SAVED_A_SECOND = 10_000  # bytes; a very large state is saved less often, to spare the card
LEAST_SAVE_GAP_S, SAVED_BYTES_A_SECOND = 20, 1000  # so that an alarm that chatters does not wear out the card
DELAY_SAVED_EVERY_S = 25  # or each kill would start a long on-delay again, and put off its alarm
SPARE_SAVES = 3  # that need not wait for their turn, as one alarm soon follows another

log = structlog.get_logger()


class RunningGateway:
    """It is also the `SourceContext` of every source."""

    def __init__(self, prepared: PreparedConfig) -> None:
        self.config, self._pipeline, self._problems = prepared.config, prepared.pipeline, prepared.problems
        self.found: tuple[list[Alarm], bytes | None] | None = None  # on a disk that came late, until `take_over`
        self._timer: asyncio.TimerHandle | None = None
        self._timer_due = math.inf
        self._synced = clock_synced()
        self._meter = ProcessMeter()
        self._health_due, self._save_due = monotonic() + 1, monotonic() + SAVE_EVERY_S
        self._may_save_at = self._saved_at = -math.inf
        self._recipes: dict[str, str | None] = {}
        self._faulted = False
        self._conditions: dict[tuple[str, str], Condition] = {}  # the last verdict on each
        self._loop = asyncio.get_running_loop()
        self._delivery = Delivery(self.config, self._on_command, self._report_soon, self._on_found)
        self._store, self._sources = self._delivery.store, Sources(self)

    async def start(self) -> None:
        alarms = AlarmBook(os.urandom(6).hex())
        alarms.restore(self._store.standing_alarms(), monotonic(), datetime.now(UTC))
        await self._resume(alarms, self._store.state)
        self._store.state = None
        self._report_config()

    async def reload(self, prepared: PreparedConfig) -> None:
        """Buses whose settings are unchanged keep polling throughout."""
        await self._sources.retire(prepared.config)
        await self._delivery.stop_outputs()
        alarms, state = self._pipeline.alarms, dump_state(self._pipeline)
        self.config, self._pipeline, self._problems = prepared.config, prepared.pipeline, prepared.problems
        await self._resume(alarms, state)
        self._report_config()
        self._health_due = min(self._health_due, monotonic())

    async def take_over(self, pipeline: Pipeline | None) -> None:
        """Go on with the alarms and the learning that were `found`, in a fresh pipeline if one could be built."""
        await self._delivery.stop_outputs()
        (found, state), self.found = self.found or ([], None), None
        alarms, state = self._pipeline.alarms, state or dump_state(self._pipeline)
        own = {(alarm.signal, alarm.kind) for alarm in alarms.standing()}
        alarms.restore([one for one in found if (one.signal, one.kind) not in own], monotonic(), datetime.now(UTC))
        self._pipeline, conditions = pipeline or self._pipeline, list(self._conditions.values())
        await self._resume(alarms, state)
        for condition in conditions:  # a bus that was down in the run before may be up in this one
            self.report(condition)
        self._save_soon()

    async def stop(self) -> None:
        await self._sources.stop()
        self._timer_due = -math.inf
        if self._timer:
            self._timer.cancel()
        self._save()
        await self._delivery.stop()

    async def beat(self) -> bool:
        """The once-a-second chores. False unless every part has made progress without a fault since the last."""
        at, self._synced = monotonic(), clock_synced()
        healthy, self._faulted = not self._faulted, False
        healthy &= await self._sources.supervise(at)
        self._advance(at)
        if at >= self._health_due:
            self._health_due = at + HEALTH_EVERY_S
            self._emit([self._health()])
            if at - self._saved_at >= DELAY_SAVED_EVERY_S and self._pipeline.delaying:
                self._save_soon()
        if at >= self._save_due:
            self._save()
        if healthy:
            self._delivery.beat()
        return healthy

    def report(self, condition: Condition) -> None:
        self._conditions[source := condition.source, kind := condition.kind] = condition
        former = self._pipeline.alarms.cause(source, kind) if kind in (CONFIG, OUTPUT) else ""
        if condition.active and former not in ("", condition.message):  # or it would hide behind the old message
            self._pipeline.alarms.clear(source, kind, "The cause has changed", datetime.now(UTC))
        self._emit(self._pipeline.report(condition, monotonic(), datetime.now(UTC)))

    def emit(self, device: str, values: Values, faults: Faults, sampled: Sampled | None = None) -> None:
        """The hot path: once for every poll."""
        self._take(Reading(device, datetime.now(UTC), self._synced, 0, values, faults, sampled or UNSET), publish=True)

    def check(self, device: str, values: Values, faults: Faults, sampled: Sampled | None = None) -> bool:
        reading = Reading(device, datetime.now(UTC), self._synced, 0, values, faults, sampled or UNSET)
        return any(isinstance(event, Alarm) for event in self._take(reading, publish=False))

    def publish(self, device: str, values: Values, faults: Faults, sampled: Sampled | None = None) -> None:
        self._emit([Reading(device, datetime.now(UTC), self._synced, 0, values, faults, sampled or UNSET)])

    async def _resume(self, alarms: AlarmBook, state: bytes | None) -> None:
        if state:
            restore_state(self._pipeline, state)
        self._conditions = {key: one for key, one in self._conditions.items() if self._can_raise(*key)}
        self._emit(self._pipeline.resume(alarms, datetime.now(UTC)))
        await self._delivery.start_outputs(self.config, self._pipeline.catalog)
        self._sources.configure(self.config)

    def _can_raise(self, source: str, kind: str) -> bool:
        return kind in self._pipeline.catalog.alarms.get(source, ())

    def _report_config(self) -> None:
        left_out = " ".join(f"Running without a part: {problem}" for problem in self._problems)
        self.report(Condition(GATEWAY, CONFIG, bool(left_out), left_out or "The config is in force"))

    def _report_soon(self, condition: Condition) -> None:
        """The store and the outputs may speak up while they are handling an event."""
        self._loop.call_soon(self.report, condition)

    def _on_found(self, alarms: list[Alarm], state: bytes | None) -> None:
        self.found = alarms, state

    def _take(self, reading: Reading, publish: bool) -> Sequence[Event]:
        try:
            events = self._pipeline.feed(reading, at := monotonic())
            self._emit((reading, *events) if publish else events)
            if self._pipeline.due < self._timer_due:
                self._set_timer(at)
            return events
        except Exception:
            if not self._faulted:
                log.exception("a reading could not be handled", device=reading.device)
            self._faulted = True
            return ()

    def _on_command(self, command: Command) -> str:
        reply, events = self._pipeline.command(command, monotonic(), datetime.now(UTC))
        self._emit(events)
        self._save_due = min(self._save_due, monotonic() + 5)  # a lab value or a new baseline is worth keeping
        return reply

    def _emit(self, events: Iterable[Event]) -> None:
        for event in events:
            if isinstance(event, Reading):
                event.seq, event.clock_synced = self._store.next_seq(event.device), self._synced
            elif isinstance(event, Alarm):
                self._save_soon()  # its timers are in the saved state
            elif isinstance(event, SignalState) and self._recipes.get(event.signal) != event.recipe:
                self._recipes[event.signal] = event.recipe
                self._save_soon()  # its signal may not be heard again after a kill
            self._delivery.publish(event)

    def _advance(self, at: float) -> None:
        if at >= self._pipeline.due:
            self._emit(self._pipeline.tick(at, datetime.now(UTC)))
        if self._pipeline.due < self._timer_due:
            self._set_timer(at)

    def _set_timer(self, at: float) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer_due = self._pipeline.due
        # The loop's timers have millisecond steps and may fire just early.
        self._timer = self._loop.call_later(max(self._timer_due - at + 0.001, 0), self._on_timer)

    def _on_timer(self) -> None:
        self._timer_due = math.inf
        self._advance(monotonic())

    def _save_soon(self) -> None:
        self._save_due = min(self._save_due, max(monotonic(), self._may_save_at))

    def _save(self) -> None:
        if self.found:  # what is on the disk is worth more
            return
        self._saved_at, self._save_due = monotonic(), monotonic() + SAVE_EVERY_S
        try:
            self._store.save_state(state := dump_state(self._pipeline))
            self._save_due = monotonic() + max(len(state) / MOST_SAVED_A_SECOND, SAVE_EVERY_S)
            gap_s = max(len(state) / SAVED_BYTES_A_SECOND, LEAST_SAVE_GAP_S)
            self._may_save_at = max(self._may_save_at, monotonic() - SPARE_SAVES * gap_s) + gap_s
        except Exception:
            log.exception("model state could not be saved")

    def _health(self) -> Health:
        return Health(
            time=datetime.now(UTC),
            clock_synced=self._synced,
            buses=self._sources.health(),
            outbox=self._delivery.health(),
            models=self._pipeline.health(),
            process=self._meter.health(),
        )
