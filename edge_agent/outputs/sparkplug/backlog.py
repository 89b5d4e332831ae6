"""What the host missed, as a cursor in the log.

Sparkplug data is QoS 0, so nothing says what arrived. What was sent stays in flight until the link has outlived it for
a while. If the session is lost before, it is owed again: the host may get a value twice, but misses none.
"""

import asyncio
import itertools
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import msgspec

from edge_agent.core.events import Alarm, Reading
from edge_agent.outputs.sparkplug.payloads import BOOLEAN, Metric
from edge_agent.outputs.sparkplug.session import NodeSession
from edge_agent.outputs.sparkplug.tags import ReportedMetrics, alarm_name, to_ms
from edge_agent.store.cursor import Cursor
from edge_agent.store.formats.database import LATEST
from edge_agent.store.owed import OwedRanges, OwedReadings, Receipt, runs

VALUES_PER_MESSAGE, PAUSE_S = 500, 0.05
STRETCHES = 4  # into which the time in flight is divided

_read_reading = msgspec.json.Decoder(Reading).decode


class BacklogV1(msgspec.Struct):
    """What 0.1.0 owed, from its `sparkplug.json`."""

    gaps: dict[str, list[tuple[int, int]]] = {}  # device -> the first and last missed seq of each
    missing_from: dict[str, int] = {}  # gaps that had not ended

    def debts(self, end: int) -> OwedReadings:
        """A reading's serial number is never below its seq, so the seq can stand in for it."""
        debts, open_gaps = OwedReadings(), [(device, [(first, end - 1)]) for device, first in self.missing_from.items()]
        for device, gaps in (*self.gaps.items(), *open_gaps):
            for first, last in gaps:
                if first <= last:
                    debts.owe(device, first, [(first, last + 1)])
        return debts


@dataclass
class _Stretch:
    """What was sent in a stretch of time."""

    began: float
    readings: OwedReadings = field(default_factory=OwedReadings)
    last_event: int | None = None


class Backlog:
    def __init__(self, cursor: Cursor) -> None:
        self.cursor = cursor
        self._stretches: deque[_Stretch] = deque()  # none between sessions
        self._paused_at_event: int | None = None
        self._latest: dict[str, Receipt] = {}
        self._missed_events = range(0)  # by serial number: those before this session that are still to be sent
        cursor.in_flight = self._in_flight

    def note(self, reading: Reading) -> None:
        receipt = self._latest[reading.device] = self.cursor.receipt(reading)
        sent = self._stretches and self._paused_at_event is None
        (self._stretches[-1].readings if sent else self.cursor).miss(receipt)

    def pause(self) -> None:
        """Nothing is sent until the next birth, but the link lives, and what is in flight stays so."""
        self._paused_at_event = self._missed_events.start if self._missed_events else self.cursor.events_end

    def session_began(self, at: float) -> None:
        first_event = self.cursor.events_from if self._paused_at_event is None else self._paused_at_event
        self._missed_events, self._paused_at_event = range(first_event, self.cursor.events_end), None
        self._stretches.append(_Stretch(at))
        for device, seq, serial in self._latest.values():  # the birth carries the latest reading itself
            self._sent(device, serial, [(seq, seq + 1)])

    def checkpoint(self, at: float, unconfirmed_s: float) -> None:
        """What was sent more than `unconfirmed_s` ago has arrived."""
        if not self._missed_events:
            self._stretches[-1].last_event = self.cursor.events_end - 1
        if at - self._stretches[-1].began >= unconfirmed_s / STRETCHES:
            self._stretches.append(_Stretch(at))
        while len(self._stretches) > 1 and at - self._stretches[1].began > unconfirmed_s:
            if (last_event := self._stretches.popleft().last_event) is not None:
                self.cursor.settle_events(last_event)

    def session_ended(self, cleanly: bool) -> None:
        if not cleanly or self._paused_at_event is not None:
            self.cursor.miss_all(self._in_flight())
        elif not self._missed_events:
            self.cursor.settle_events(self.cursor.events_end - 1)
        self._stretches.clear()
        self._paused_at_event = None

    def owes(self, session: NodeSession) -> bool:
        return bool(self._missed_events) or not self.cursor.debts.keys().isdisjoint(session.devices)

    async def send(
        self, session: NodeSession, known: Callable[[Alarm], bool], clear_to_send: Callable[[], bool]
    ) -> None:
        """Alarms, then readings, oldest first. A dead device's wait for its next birth."""
        while missed := self._missed_events:
            events = [one for one in await self.cursor.events(VALUES_PER_MESSAGE, missed.start) if one[0] in missed]
            alarms = filter(known, (msgspec.json.decode(payload, type=Alarm) for _, payload in events))
            metrics = [Metric(alarm_name(one.signal, one.kind), BOOLEAN, one.active, to_ms(one.time)) for one in alarms]
            if metrics:
                session.send("NDATA", None, metrics, historical=True)
            self._missed_events = range(events[-1][0] + 1 if events else LATEST, missed.stop)
            await _pause(len(metrics), clear_to_send)
        while devices := [device for device in self.cursor.debts if device in session.devices]:
            found = await self.cursor.readings(devices)
            for device in devices:
                debt = self.cursor.debts.get(device, OwedRanges(0, []))
                for seqs, metrics in _messages(found.readings.pop(device, []), session.devices.get(device)):
                    await _pause(len(metrics), clear_to_send)
                    if device not in session.devices:
                        return
                    if metrics:
                        session.send("DDATA", device, metrics, historical=True)
                    self._sent(device, debt.start, runs(seqs))
                if device in session.devices:
                    self.cursor.end_round(device, found)
            if not found.more:
                return

    def _sent(self, device: str, start: int, ranges: list[tuple[int, int]]) -> None:
        if self.cursor.debts.settle(device, ranges):
            self._stretches[-1].readings.owe(device, start, ranges)

    def _in_flight(self) -> OwedReadings:
        debts = OwedReadings()
        for stretch in self._stretches:
            debts.merge(stretch.readings)
        return debts


async def _pause(values: int, clear_to_send: Callable[[], bool]) -> None:
    await asyncio.sleep(PAUSE_S * values / VALUES_PER_MESSAGE)
    while not clear_to_send():
        await asyncio.sleep(PAUSE_S)


def _messages(
    payloads: list[tuple[int, bytes]], born: ReportedMetrics | None
) -> Iterator[tuple[list[int], list[Metric]]]:
    """The changes in a run of readings, with their seqs. Signals no longer configured are left out."""
    told, readings = ReportedMetrics(), (_read_reading(payload) for _, payload in payloads)
    for first in readings if born is not None else ():
        rows = [first, *itertools.islice(readings, VALUES_PER_MESSAGE // max(len(first.values), 1))]
        changes = (metric for row in rows for metric in told.changes_in(row))
        yield [row.seq for row in rows], [metric for metric in changes if born is not None and metric.name in born]
