"""A bus's master, handed bytes and time: which device is read next, and whether the bus as a whole is down."""

import heapq
import math
from collections.abc import Callable, Sequence

from msgspec import structs

from edge_agent.config.fieldbus import Bus, Device
from edge_agent.core import faults
from edge_agent.core.events import Condition
from edge_agent.core.health import BusHealth, DeviceHealth
from edge_agent.modbus.line import Request
from edge_agent.modbus.plan import markers
from edge_agent.modbus.polls import Poll, Result
from edge_agent.modbus.transactions import OFFLINE_AFTER, UNSEEN_REQUESTS, Outcome, Transactions, Unit
from edge_agent.modbus.trust import Ledger

QUIET = 3.0  # the least time for which a late reply is waited out, where no marker can flush it
RETRIES = 2  # of a read that noise has spoilt
RETRY_SHARE = 0.05  # of the bus's time, that one unit's retries may take from the others
MOST_DOUBTS = 24  # untrusted replies in one poll
REOPEN_AFTER = 10.0
RECONNECT_GRACE = 0.25
LINK_HOLDS_AFTER = 3.0  # a server with no room may accept a connection, and close it a moment later
SILENT = "no device answers; check power, wiring, baud and parity"


class Master:
    """Call `advance` after each `receive`, and at `wake`. Transmit what it returns, then empty `results`."""

    def __init__(
        self, bus: Bus, devices: Sequence[Device], on_condition: Callable[[Condition], None], at: float
    ) -> None:
        self.wake = math.inf
        self.results: list[Result] = []
        self.problem: str | None = None
        self.connected = False
        self.wants_reopen = False
        self._bus, self._on_condition = bus, on_condition
        quiet = max([QUIET, *(5 * (device.timeout or bus.timeout) for device in devices)])
        self._units = {device.unit: Unit(Ledger(quiet)) for device in devices}
        self._transactions = Transactions(bus, self._units)
        self._line = self._transactions.line
        self._polls = [Poll(device, bus, self._line, self._units[device.unit]) for device in devices]
        self._queue = [(at, index, poll) for index, poll in enumerate(self._polls)]  # the head is being served
        self._marking = False  # the request on the line is a marker
        self._verdict_given = self._started = False
        self._hold_until = math.inf  # with the link expected back at once, polls wait until then
        self._hung_up_on: set[Unit] = set()  # since the last reply
        self._opened_at = self._rested_at = -math.inf
        self._load, self._load_since, self._busy_before = 0.0, at, 0.0
        for unit in self._units.values():
            self._expect(unit)

    def opened(self, at: float) -> None:
        after_outage = bool(self.problem) and not self.wants_reopen
        self._line.open(at, listen=after_outage or not self._started)
        if not self._started:
            self._started = True
            for poll in self._polls:
                poll.due = max(at, self._line.listening_until)
            self._queue = [(poll.due, index, poll) for index, poll in enumerate(self._polls)]
            self._distrust(at)
        if after_outage:
            self._probe_all()
        self.connected, self.wants_reopen, self._opened_at, self._hold_until = True, False, at, -math.inf

    def closed(self, at: float, problem: str | None = None) -> None:
        """The link is gone. With no `problem`, it is expected back at once."""
        if self._line.request:
            self._transactions.abandon(self._line.request, at)
        self.connected = False
        self._hold_until = at + min(RECONNECT_GRACE, *(poll.period for poll in self._polls))
        if problem:
            self.wants_reopen, self._hold_until = False, -math.inf
            self._hung_up_on.clear()
            self._declare(problem)

    def hung_up(self, at: float) -> bool:
        """The server has closed the connection. Whether that is routine: it was idle, or one unit is to blame."""
        was_of_use = self._transactions.heard_at >= self._opened_at
        if was_of_use:
            self._hung_up_on.clear()
        if (request := self._line.request) is None:
            return was_of_use
        poll = self._queue[0][2]
        self._transactions.abandon(request, at)
        poll.unit.missed(faults.NO_REPLY, self._transactions.sent_at, at)
        self._hung_up_on.add(poll.unit)
        routine = was_of_use or len(self._hung_up_on) < len(self._units)
        if routine and poll.unit.misses > 1:
            self._give_up(poll, faults.NO_REPLY, at)
        return routine

    def receive(self, data: bytes, at: float) -> None:
        outcome = self._transactions.receive(data, at)
        if outcome is not None:
            if self.problem or not self._verdict_given:
                self._recover()
            self._conclude(outcome, at)

    def advance(self, at: float) -> bytes | None:
        line, queue = self._line, self._queue
        if line.request:
            if at < line.deadline:
                self.wake = line.deadline
                return None
            outcome = self._transactions.expire(line.request, at)
            if outcome == faults.NO_REPLY:
                self._assess_silence(at)
            elif outcome == faults.DAMAGED:
                self._declare(None)
            self._conclude(outcome, at)
        if not self.connected or at < line.listening_until:
            self._stand_by(at)
            return None
        if line.intruder:
            line.intruder = None
            self._distrust(at)
        while queue[0][0] <= at:
            poll = queue[0][2]
            if request := self._next_request(poll, at):
                free_at = max(line.free_at + poll.pause, self._rested_at)
                if at < free_at:
                    self.wake = free_at
                    return None
                frame = self._transactions.send(request, poll.timeout, poll.first_try, at)
                self.wake = line.deadline
                return frame
        self.wake = queue[0][0]
        return None

    def health(self, at: float) -> BusHealth:
        if at - self._load_since >= 1:
            busy = self._transactions.busy_s
            self._load = min(1.0, (busy - self._busy_before) / (at - self._load_since))
            self._load_since, self._busy_before = at, busy
        return BusHealth(
            connected=self.connected,
            problem=self.problem,
            load=round(self._load, 3),
            echo=self._line.echo,
            noise_bytes=self._line.noise_bytes,
            devices={poll.device.name: self._device_health(poll) for poll in self._polls},
        )

    def _device_health(self, poll: Poll) -> DeviceHealth:
        unit = poll.unit
        return structs.replace(
            unit.health,
            online=unit.health.online and not self.problem,
            missed_polls=poll.missed,
            latency_ms=None if unit.latency is None else round(1000 * max(unit.latency, 0), 1),
            worst_latency_ms=round(1000 * unit.worst_latency, 1) if unit.health.online or unit.worst_latency else None,
        )

    def _next_request(self, poll: Poll, at: float) -> Request | None:
        """What the poll at the head of the queue sends next. Given none, it has been finished or put back."""
        unit, request = poll.unit, poll.todo[-1].request
        ledger = unit.ledger
        if at < unit.probe_at:
            self._give_up(poll, unit.why_missed, at)
            return None
        debt = ledger.blocking(request.read, poll.first_try, at) if ledger.owed else None
        self._marking = debt is not None
        if debt is None:
            return request
        if marker := ledger.next_marker():
            return self._line.prepare(marker)
        if debt.read is None and not unit.health.strays:
            self._requeue(ledger.expiry(debt))  # a precaution at start, which is no fault of the device
        else:
            self._give_up(poll, unit.why_missed if unit.misses else faults.UNCONFIRMED, at)
        return None

    def _conclude(self, outcome: Outcome, at: float) -> None:
        poll = self._queue[0][2]
        unit, ledger = poll.unit, poll.unit.ledger
        self._rested_at = at + poll.pause
        if isinstance(outcome, bytes):
            if self._marking:
                return
            poll.accept(outcome, at)
            if poll.replanned:
                poll.replanned = False
                self._expect(unit)
            if not poll.todo:
                self._finish(poll, at)
            if ledger.marker is None:
                ledger.retry_markers()
        elif outcome == faults.UNCONFIRMED:
            poll.doubts += 1
            if poll.doubts > MOST_DOUBTS + 3 * len(poll.steps):
                self._give_up(poll, outcome, at)
        elif self._marking and ledger.marker is None:
            self._requeue(at)  # the device may simply ignore this marker
        else:
            if not self._marking:
                poll.first_try = min(poll.first_try, self._transactions.sent_at)
            if not self._earns_retry(poll, outcome, at):
                if not self._marking:
                    poll.demote()
                self._give_up(poll, outcome, at)

    def _earns_retry(self, poll: Poll, outcome: str, at: float) -> bool:
        """A retry follows at once. After plain silence it may cost a whole timeout, so those are rationed."""
        unit = poll.unit
        poll.failures += 1
        if outcome == faults.DAMAGED or self._line.disturbed:
            return poll.failures <= RETRIES
        rationed, unit.retry_at = at < unit.retry_at, at + poll.timeout / RETRY_SHARE
        return not rationed and unit.misses <= 1

    def _give_up(self, poll: Poll, reason: str, at: float) -> None:
        poll.give_up(faults.BUS_DOWN if self.problem else reason)
        self._finish(poll, at)

    def _finish(self, poll: Poll, at: float) -> None:
        self.results.append(poll.finish(at))
        self._requeue(poll.due)

    def _requeue(self, when: float) -> None:
        _, index, poll = self._queue[0]
        heapq.heapreplace(self._queue, (when, index, poll))

    def _stand_by(self, at: float) -> None:
        """Nothing may be sent. Once that is a fault, each poll that falls due says so."""
        if self.connected and self._line.intruder:
            self._declare(f"{self._line.intruder}, so the agent stays silent")
        resume = self._line.listening_until if self.connected else math.inf
        if at < self._hold_until:
            self.wake = min(self._hold_until, resume)
            return
        while self._queue[0][0] <= at:
            poll = self._queue[0][2]
            poll.give_up(faults.BUS_DOWN)
            self._finish(poll, at)
        self.wake = min(self._queue[0][0], resume)

    def _assess_silence(self, at: float) -> None:
        transactions, silent = self._transactions, self._queue[0][2]
        if len(self._units) == 1:
            if not self.problem or at - self._opened_at >= LINK_HOLDS_AFTER:
                self._declare(None)  # a lone device's silence is its own fault
        elif not all(unit.misses for unit in self._units.values()):
            if silent.unit.misses == 2 <= transactions.unanswered:
                self._hurry(at, at + 2 * silent.period)
        elif transactions.unanswered >= OFFLINE_AFTER:
            self._declare(SILENT)
        # A driver or a connection can stall with no error at all.
        if transactions.unanswered >= OFFLINE_AFTER and all(unit.misses for unit in self._units.values()):
            self.wants_reopen = at - max(transactions.heard_at, self._opened_at) >= REOPEN_AFTER

    def _hurry(self, at: float, later: float) -> None:
        """Bring slow polls forward, since they alone can tell a dead bus from a few dead devices."""
        queue = self._queue
        for position, (when, index, poll) in enumerate(queue):
            if when > later and not poll.unit.misses:
                queue[position], poll.due = (at, index, poll), at
        heapq.heapify(queue)

    def _recover(self) -> None:
        self._declare(None)
        self._probe_all()

    def _declare(self, problem: str | None) -> None:
        if problem != self.problem or not self._verdict_given:
            self.problem, self._verdict_given = problem, True
            self._on_condition(Condition(self._bus.name, "bus", problem is not None, problem or "the bus is working"))

    def _probe_all(self) -> None:
        for unit in self._units.values():
            unit.probe_at = -math.inf

    def _distrust(self, at: float) -> None:
        for unit in self._units.values():
            shapes = [step.request.shape for poll in self._polls if poll.unit is unit for step in poll.steps]
            # A transaction id is enough, unless a gateway could pass off one block's late reply as another's.
            count = UNSEEN_REQUESTS if self._bus.frames != "tcp" else int(len(set(shapes)) < len(shapes))
            unit.ledger.suspect(count, at)
            unit.ledger.retry_markers()

    def _expect(self, unit: Unit) -> None:
        blocks = [step.block for poll in self._polls if poll.unit is unit for step in poll.steps]
        unit.ledger.expect([block.read for block in blocks], markers(blocks))
