"""Buses, pipeline, store, broker and outputs, joined on one event loop."""

import asyncio
import itertools
import math
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime
from time import monotonic

import structlog
from msgspec import UNSET

from edge_agent.core.alarm_kinds import GATEWAY
from edge_agent.core.commands import Command
from edge_agent.core.events import Alarm, Condition, Event, Reading
from edge_agent.core.health import Health
from edge_agent.daemon.clock import clock_synced
from edge_agent.daemon.plan import Plan
from edge_agent.daemon.process import ProcessMeter
from edge_agent.daemon.saved_state import dump_state, restore_state
from edge_agent.mqtt.uplink import Uplink
from edge_agent.outputs.hub import Outputs
from edge_agent.pipeline.alarms.book import AlarmBook
from edge_agent.sources.running import Sources
from edge_agent.sources.source import Faults, Sampled, Values
from edge_agent.store.store import Store

HEALTH_EVERY_S = 10
SAVE_EVERY_S = 600
CONFIG = "config"

log = structlog.get_logger()


class Gateway:
    def __init__(self, plan: Plan) -> None:
        self.config, self._pipeline, self._problems = plan.config, plan.pipeline, plan.problems
        self._loop = asyncio.get_running_loop()
        self._seqs: dict[str, Iterator[int]] = defaultdict(lambda: itertools.count(self._store.first_seq("")))
        self._outputs: Outputs | None = None
        self._timer: asyncio.TimerHandle | None = None
        self._timer_due = math.inf
        self._synced = clock_synced()
        self._meter = ProcessMeter()
        self._health_due, self._save_due = monotonic() + 1, monotonic() + SAVE_EVERY_S
        self._faulted = False
        self._store = Store(self.config, lambda condition: self._loop.call_soon(self.report, condition))
        self._uplink = Uplink(self.config, self._store, self._on_command, self._on_alarm)
        self._sources = Sources(self)

    async def start(self) -> None:
        alarms = AlarmBook(os.urandom(6).hex())
        alarms.restore(self._store.standing_alarms(), monotonic(), datetime.now(UTC))
        if saved := self._store.load_state():
            restore_state(self._pipeline, saved)
        removed = self._pipeline.resume(alarms, datetime.now(UTC))
        self._uplink.start()
        self._emit(removed)
        await self._start_parts()

    async def reload(self, plan: Plan) -> None:
        """Buses whose settings are unchanged keep polling throughout."""
        await self._stop_outputs()
        await self._sources.retire(plan.config)
        restore_state(plan.pipeline, dump_state(self._pipeline))
        removed = plan.pipeline.resume(self._pipeline.alarms, datetime.now(UTC))
        self.config, self._pipeline, self._problems = plan.config, plan.pipeline, plan.problems
        self._store.reconfigure(self.config)
        self._uplink.reconfigure(self.config)
        self._emit(removed)
        await self._start_parts()

    async def stop(self) -> None:
        await self._sources.stop()
        self._timer_due = -math.inf
        if self._timer:
            self._timer.cancel()
        self._save()
        await self._stop_outputs()
        await self._uplink.stop()
        await self._store.close()

    async def beat(self) -> bool:
        """The once-a-second chores. False unless every part has made progress without a fault since the last."""
        at, self._synced = monotonic(), clock_synced()
        healthy, self._faulted = not self._faulted, False
        healthy &= await self._sources.supervise(at)
        self._advance(at)
        if at >= self._health_due:
            self._health_due = at + HEALTH_EVERY_S
            self._emit([self._health()])
        if at >= self._save_due:
            self._save_due = at + SAVE_EVERY_S
            self._save()
        if healthy and self._outputs:
            self._outputs.beat()
        return healthy

    def report(self, condition: Condition) -> None:
        self._emit(self._pipeline.report(condition, monotonic(), datetime.now(UTC)))

    async def _start_parts(self) -> None:
        self._sources.configure(self.config)
        left_out = " ".join(f"Running without a part: {problem}" for problem in self._problems)
        self.report(Condition(GATEWAY, CONFIG, bool(left_out), left_out or "The config is in force"))
        if outputs := Outputs(self.config, self._pipeline.catalog, self._uplink, self._store):
            await outputs.start()
            self._outputs = outputs
            self._health_due = min(self._health_due, monotonic())
            for alarm in self._pipeline.alarms.standing():
                outputs.handle(alarm)

    async def _stop_outputs(self) -> None:
        outputs, self._outputs = self._outputs, None
        if outputs:
            await outputs.stop()

    def emit(self, device: str, values: Values, faults: Faults, sampled: Sampled | None = None) -> None:
        """The hot path: once for every poll."""
        self._take(Reading(device, datetime.now(UTC), self._synced, 0, values, faults, sampled or UNSET), publish=True)

    def check(self, device: str, values: Values, faults: Faults, sampled: Sampled | None = None) -> bool:
        reading = Reading(device, datetime.now(UTC), self._synced, 0, values, faults, sampled or UNSET)
        return any(isinstance(event, Alarm) for event in self._take(reading, publish=False))

    def publish(self, device: str, values: Values, faults: Faults, sampled: Sampled | None = None) -> None:
        self._emit([Reading(device, datetime.now(UTC), self._synced, 0, values, faults, sampled or UNSET)])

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

    def _on_alarm(self, alarm: Alarm) -> None:
        write = log.warning if alarm.change == "raised" else log.info
        write(alarm.message, alarm=alarm.kind, change=alarm.change, signal=alarm.signal, id=alarm.id)
        if self._outputs:
            self._outputs.handle(alarm)

    def _emit(self, events: Iterable[Event]) -> None:
        for event in events:
            if isinstance(event, Reading):
                event.seq, event.clock_synced = next(self._seqs[event.device]), self._synced
            self._uplink.publish(event)
            if self._outputs and not isinstance(event, Alarm):  # alarms come back through `_on_alarm` once stored
                self._outputs.handle(event)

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

    def _save(self) -> None:
        try:
            self._store.save_state(dump_state(self._pipeline))
        except Exception:
            log.exception("model state could not be saved")

    def _health(self) -> Health:
        return Health(
            time=datetime.now(UTC),
            clock_synced=self._synced,
            buses=self._sources.health(),
            outbox=self._uplink.health(),
            models=self._pipeline.health(),
            process=self._meter.health(),
        )
