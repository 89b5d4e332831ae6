"""A bus's master, handed bytes and time: which device is read next, and whether the bus as a whole is down."""

import heapq
import math
from collections.abc import Callable, Sequence

from msgspec import structs

from edge_agent.config.sections.device import Device
from edge_agent.config.sections.modbus import ModbusBus
from edge_agent.core import faults
from edge_agent.core.health import BusHealth, DeviceHealth
from edge_agent.modbus.hangups import HangUps
from edge_agent.modbus.line import Request
from edge_agent.modbus.pdu import EXCEPTION
from edge_agent.modbus.pending import PendingRequests
from edge_agent.modbus.plan import sync_reads
from edge_agent.modbus.poll import Poll, PollResult
from edge_agent.modbus.transactions import OFFLINE_AFTER, UNSEEN_REQUESTS, Outcome, Transactions, Unit

QUIET = 3.0  # the least time for which a late reply is waited out, where no sync read can flush it
RETRIES = 2  # of a read that noise has spoilt
RETRY_SHARE = 0.05  # of the bus's time, that one unit's retries may take from the others
MOST_UNTRUSTED = 24  # untrusted replies in one poll
REOPEN_AFTER = 10.0
MOST_REREADS = 2  # between two scheduled polls, so that a noisy probe cannot crowd out the other devices
LINK_HOLDS_AFTER = 3.0  # a server with no room may accept a connection, and close it a moment later
SILENT = "no device answers; check power, wiring, baud and parity"

OnProblem = Callable[[str | None], None]  # why the bus is down, or None once it works


class Master:
    """Call `advance` after each `receive`, and at `wake`. Transmit what it returns, then empty `results`."""

    def __init__(self, bus: ModbusBus, devices: Sequence[Device], on_problem: OnProblem, at: float) -> None:
        self.wake = math.inf
        self.results: list[PollResult] = []
        self.problem: str | None = None
        self.connected = False
        self.wants_reopen = False
        self.hang_ups = HangUps()
        self._bus, self._on_problem = bus, on_problem
        quiet = max([QUIET, *(5 * (device.timeout or bus.timeout) for device in devices)])
        self._units = {device.unit: Unit(PendingRequests(quiet)) for device in devices}
        self._transactions = Transactions(bus, self._units)
        self._line = self._transactions.line
        self._polls = [Poll(device, bus, self._line, self._units[device.unit]) for device in devices]
        self._queue = [(at, index, poll) for index, poll in enumerate(self._polls)]  # the head is being served
        self._syncing = False  # the request on the line is a sync read
        self._verdict_given = self._started = False
        self._opening = True  # polls wait for the link, since nothing is known to be wrong with it
        self._to_reread: list[Poll] = []
        self._opened_at = self._rested_at = -math.inf
        self._load, self._load_since, self._busy_before = 0.0, at, 0.0
        for unit in self._units.values():
            self._set_plan(unit)

    def opened(self, at: float) -> None:
        after_outage = bool(self.problem) and not self.wants_reopen
        self._line.open(at, listen=after_outage or not self._started)
        if not self._started:
            self._started = True
            for poll in self._polls:
                poll.due = max(at, self._line.listening_until)
            self._queue = [(poll.due, index, poll) for index, poll in enumerate(self._polls)]
            self._assume_unseen(at)
        if after_outage:
            self._probe_all()
        self.connected, self.wants_reopen, self._opened_at, self._opening = True, False, at, False
        self.hang_ups.opened()

    def closed(self, at: float, problem: str | None = None) -> None:
        """The link is gone. With no `problem`, it is expected back at once."""
        if self._line.request:
            self._transactions.abandon(self._line.request, at)
        self.connected = False
        self._opening = not problem
        self.hang_ups.closed(at)
        if problem:
            self.wants_reopen = False
            self.hang_ups.blamed.clear()
            self._declare(problem)

    def expects_link(self, at: float) -> bool:
        """Whether a failure to reopen is no fault yet."""
        return self._opening and self.hang_ups.in_grace(at)

    def hung_up(self, at: float) -> bool:
        """The server has closed the connection. Whether that is routine: it was idle, or one unit is to blame."""
        transactions = self._transactions
        if self._line.request and self._line.odd_reply():
            self._conclude(transactions.expire(self._line.request, at), at)
        was_of_use = transactions.heard_at >= self._opened_at
        self.hang_ups.hung_up()
        if was_of_use:
            self.hang_ups.blamed.clear()
        if (request := self._line.request) is None:
            if not was_of_use and not self.problem and transactions.heard_at > -math.inf:
                self.hang_ups.reopen_at = self._queue[0][0]  # it drops idle clients sooner than we poll
            return was_of_use or at < self.hang_ups.reopen_at
        poll = self._queue[0][2]
        transactions.abandon(request, at)
        if was_of_use:  # the request may have crossed the server's goodbye, so it is sent again without blame
            if self._syncing:
                poll.unit.pending.retry_sync_reads()
            else:
                poll.first_try = min(poll.first_try, transactions.sent_at)
            return True
        transactions.miss(poll.unit, faults.NO_REPLY, at)
        self.hang_ups.blamed.add(poll.device.unit)
        routine = len(self.hang_ups.blamed) < len(self._units)
        if routine and poll.unit.misses > 1:
            self._give_up(poll, faults.NO_REPLY, at)
        return routine

    def receive(self, data: bytes, at: float) -> None:
        outcome = self._transactions.receive(data, at)
        if outcome is not None:
            if self.problem or not self._verdict_given:
                self._recover()
            self.hang_ups.replied(at, self._queue[0][2].timeout)
            self._conclude(outcome, at)

    def read_again(self, device: str, at: float) -> None:
        """Poll it once more, ahead of all others. Its schedule stays as it is."""
        poll = next(poll for poll in self._polls if poll.device.name == device)
        under_way = self._line.request and self._queue[0][2] is poll
        if not under_way and poll.rereads < MOST_REREADS and poll not in self._to_reread:
            poll.rereads += 1
            self._to_reread.append(poll)
            if not self._line.request:
                self.wake = min(self.wake, at)

    def advance(self, at: float) -> bytes | None:
        line, queue = self._line, self._queue
        if line.request:
            if at < line.deadline:
                self.wake = line.deadline
                return None
            outcome = self._transactions.expire(line.request, at)
            if outcome == faults.NO_REPLY:
                self._assess_silence(at)
            elif outcome != faults.UNCONFIRMED:
                self._declare(None)
            self._conclude(outcome, at)
        if not self.connected or at < line.listening_until:
            self._stand_by(at)
            return None
        if line.other_traffic:
            line.other_traffic = None
            self._assume_unseen(at)
        if self._to_reread:
            self._start_rereads(at)
        while queue[0][0] <= at:
            poll = queue[0][2]
            if request := self._next_request(poll, at):
                free_at = max(line.free_at + poll.pause, self._rested_at, self.hang_ups.expected_until)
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
        if poll.replanned:
            poll.replanned = False
            self._set_plan(unit)
        pending = unit.pending
        if at < unit.probe_at:
            self._give_up(poll, unit.why_missed, at)
            return None
        earlier = pending.blocking(request.read, poll.first_try, at) if pending.requests else None
        self._syncing = earlier is not None
        if earlier is None:
            return request
        if sync_read := pending.next_sync_read():
            return self._line.prepare(sync_read)
        if earlier.read is None and not unit.health.strays:
            self._requeue(pending.expiry(earlier))  # a precaution at start, which is no fault of the device
        else:
            self._give_up(poll, unit.why_missed if unit.misses else faults.UNCONFIRMED, at)
        return None

    def _conclude(self, outcome: Outcome, at: float) -> None:
        poll = self._queue[0][2]
        pending = poll.unit.pending
        self._rested_at = at + poll.pause
        if isinstance(outcome, bytes):
            if self._syncing or (outcome[0] & EXCEPTION and poll.waits_out(outcome, at)):
                self._wait_if_busy(poll, at)
                return
            poll.accept(outcome, at)
            if not poll.todo:
                self._finish(poll, at)
            if pending.sync_read is None:
                pending.retry_sync_reads()
        elif outcome == faults.UNCONFIRMED:
            poll.untrusted += 1
            if poll.untrusted > MOST_UNTRUSTED + 3 * len(poll.blocks):
                self._give_up(poll, outcome, at)
            elif self._syncing:
                self._wait_if_busy(poll, at)
        elif self._syncing and pending.sync_read is None:
            if self._line.queued and self._earns_retry(poll, outcome, at):
                pending.retry_sync_reads()
                return
            self._requeue(at)  # the device may simply ignore this sync read
        else:
            if not self._syncing:
                poll.first_try = min(poll.first_try, self._transactions.sent_at)
            if not self._earns_retry(poll, outcome, at):
                if not self._syncing:
                    poll.demote(outcome)
                self._give_up(poll, outcome, at)

    def _wait_if_busy(self, poll: Poll, at: float) -> None:
        """The others are served meanwhile. Answering a sync read makes a device busy as any other does."""
        if poll.busy_wait:
            self._requeue(at + poll.busy_wait)

    def _earns_retry(self, poll: Poll, outcome: str, at: float) -> bool:
        """A retry follows at once. After plain silence it may cost a whole timeout, so those are rationed."""
        unit = poll.unit
        poll.failures += 1
        if outcome.startswith(faults.ODD_REPLY) and not self._line.damaged:
            return False
        if self._line.damaged or self._line.disturbed:
            return poll.failures <= RETRIES
        if self._bus.frames == "tcp" and len(self._units) > 1:
            # A gateway has tried already, and would make the others wait again. But a busy one may drop a request.
            dropped = self._line.queued and unit.misses <= 1 and self._transactions.unanswered <= 2
            return dropped and poll.failures <= RETRIES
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

    def _start_rereads(self, at: float) -> None:
        queue = self._queue
        first = math.nextafter(min(at, queue[0][0]), -math.inf)
        for position, (_, index, poll) in enumerate(queue):
            if poll in self._to_reread:
                queue[position], poll.extra = (first, index, poll), True
        self._to_reread.clear()
        heapq.heapify(queue)

    def _stand_by(self, at: float) -> None:
        """Nothing may be sent. Once that is a fault, each poll that falls due says so."""
        if self.connected and self._line.other_traffic:
            self._declare(f"{self._line.other_traffic}, so the agent stays silent")
        if self._opening:
            self.wake = math.inf
            return
        resume = self._line.listening_until if self.connected else math.inf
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
                self._bring_forward(at, at + 2 * silent.period)
        elif transactions.unanswered >= OFFLINE_AFTER:
            self._declare(SILENT)
        # A driver or a connection can stall with no error at all.
        if transactions.unanswered >= OFFLINE_AFTER and all(unit.misses for unit in self._units.values()):
            self.wants_reopen = at - max(transactions.heard_at, self._opened_at) >= REOPEN_AFTER

    def _bring_forward(self, at: float, later: float) -> None:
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
            self._on_problem(problem)

    def _probe_all(self) -> None:
        for unit in self._units.values():
            unit.probe_at = -math.inf

    def _assume_unseen(self, at: float) -> None:
        for unit in self._units.values():
            shapes = [entry.request.shape for poll in self._polls if poll.unit is unit for entry in poll.blocks]
            # A transaction id is enough, unless a gateway could pass off one block's late reply as another's.
            count = UNSEEN_REQUESTS if self._bus.frames != "tcp" else int(len(set(shapes)) < len(shapes))
            unit.pending.assume_unseen(count, at)
            unit.pending.retry_sync_reads()

    def _set_plan(self, unit: Unit) -> None:
        blocks = [entry.block for poll in self._polls if poll.unit is unit for entry in poll.blocks]
        unit.pending.set_plan([block.read for block in blocks], sync_reads(blocks))
