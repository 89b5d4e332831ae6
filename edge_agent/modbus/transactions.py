"""Each request's outcome: a reply that can be trusted, or the reason why there is none."""

import math
from collections import deque
from dataclasses import dataclass, field

import structlog

from edge_agent.config.sections.modbus import ModbusBus
from edge_agent.core import faults
from edge_agent.core.health import DeviceHealth
from edge_agent.core.text.durations import format_duration
from edge_agent.modbus.framing import Frame
from edge_agent.modbus.line import Line, Request
from edge_agent.modbus.pdu import EXCEPTION, FROM_GATEWAY, NOT_FINAL, Read, could_answer
from edge_agent.modbus.pending import PendingRequests
from edge_agent.modbus.quirks import OddReply
from edge_agent.modbus.serial_line import SerialLine
from edge_agent.modbus.tcp_line import GATEWAY_WAIT, TcpLine

OFFLINE_AFTER = 3  # unanswered requests in a row
QUIRK_AFTER = 3  # odd replies in a row
PROBE_EVERY, SLOWEST_PROBE = 10.0, 60.0  # an offline unit; more slowly only to keep within PROBE_SHARE
PROBE_SHARE = 0.1  # of the bus's time, that all offline units may take from the others
UNSEEN_REQUESTS = 2  # that an earlier process, or another master, may have left with a slave
MOST_UNSEEN = 16
LONGEST_SHARED_EXTRA = 0.5  # added to a slow unit's timeout, where others wait meanwhile
STALE = 1.0  # how long past its deadline a reply may have lain unread, if this process was held up

Outcome = bytes | str  # a reply's PDU, data or exception; or the reason why there is none
log = structlog.get_logger()


def line_for(bus: ModbusBus) -> Line:
    return TcpLine(bus) if bus.frames == "tcp" else SerialLine(bus)


@dataclass(slots=True, eq=False)
class Unit:
    """What is known of one slave, however many devices of the config it stands for."""

    pending: PendingRequests
    health: DeviceHealth = field(default_factory=DeviceHealth)
    misses: int = 0
    why_missed: str = faults.NO_REPLY
    silent_since: float = 0.0
    probe_at: float = -math.inf  # it is left alone until then
    retry_at: float = -math.inf  # its silence earns no retry until then
    latency: float | None = None
    worst_latency: float = 0.0
    said_late: bool = False
    late_reads: set[Read] = field(default_factory=set)  # whose last reply came after the timeout
    extra_timeout: float = 0.0
    quirks: deque[str] = field(default_factory=lambda: deque(maxlen=QUIRK_AFTER))  # since its last standard reply

    def heard(self) -> None:
        self.misses, self.probe_at, self.health.online = 0, -math.inf, True


class Transactions:
    def __init__(self, bus: ModbusBus, units: dict[int, Unit]) -> None:
        self.line, self.units = line_for(bus), units
        self.heard_at = -math.inf  # the last reply from anyone
        self.unanswered = 0  # requests since then
        self.busy_s = 0.0
        self._name, self._has_ids = bus.name, bus.frames == "tcp"
        self.sent_at, self._first_try = 0.0, math.inf
        self._late_reply_at = -math.inf
        self._silent_s = 0.0  # the time spent on the `unanswered` requests
        self._probe_s = 0.0  # for how long a request to a dead unit last held up the bus

    def send(self, request: Request, timeout: float, first_try: float, at: float) -> bytes:
        """`first_try` is when this poll first sent the same request; infinite if it has not."""
        unit = self.units[request.read.unit]
        unit.health.requests += 1
        self.sent_at, self._first_try = at, first_try
        return self.line.send(request, timeout + unit.extra_timeout, at, not unit.misses)

    def receive(self, data: bytes, at: float) -> Outcome | None:
        """The awaited request's outcome, if `data` decides it."""
        outcome = None
        for reply in self.line.receive(data, at):
            if not self.line.other_traffic:
                if self.unanswered:
                    waited = at - self.sent_at if self.line.request and self.line.queued else 0.0
                    self._probe_s = (self._silent_s + waited) / self.unanswered
                self.heard_at, self.unanswered = at, 0
                outcome = self._judge(reply, at) or outcome
        return outcome

    def expire(self, request: Request, at: float) -> str:
        """The deadline has passed."""
        line, unit = self.line, self.units[request.read.unit]
        odd = None if line.other_traffic else line.odd_reply()
        # On a serial line, the late reply to another read looks odd too.
        if odd and (odd.pdu or self._has_ids or self._late_reply_at < self.sent_at):
            self.abandon(request, at, answered=self._has_ids)
            return self._note_quirk(request.read.unit, odd, at)
        self.abandon(request, at)
        if line.other_traffic:
            return faults.UNCONFIRMED
        if line.damaged:
            unit.health.crc_errors += 1
            return faults.DAMAGED
        unit.health.timeouts += 1
        self.miss(unit, faults.NO_REPLY, at)
        self._silent_s = at - self.sent_at + (self._silent_s if self.unanswered else 0.0)
        self.unanswered += 1
        return faults.NO_REPLY

    def abandon(self, request: Request, at: float, answered: bool = False) -> None:
        """Stop waiting, but remember that the reply may yet come."""
        self.units[request.read.unit].pending.add(request.read, self.sent_at)
        self.line.finish(answered)
        self.busy_s += at - self.sent_at

    def miss(self, unit: Unit, why: str, at: float) -> None:
        """The last request got nothing of use. After a few such, the unit is asked less and less often."""
        if not unit.misses:
            unit.silent_since = self.sent_at
        unit.misses, unit.why_missed = unit.misses + 1, why
        if unit.misses >= OFFLINE_AFTER:
            silent = sum(each.misses > 0 for each in self.units.values())
            fair = silent * self._probe_s / PROBE_SHARE if silent < len(self.units) else 0.0
            unit.health.online = False
            wait = min(at - unit.silent_since, max(PROBE_EVERY, fair))
            # A gateway's wait is so long that even the first probes must keep to their share.
            unit.probe_at = at + min(max(wait, fair) if self._has_ids else wait, SLOWEST_PROBE)

    def _judge(self, reply: Frame, at: float) -> Outcome | None:
        _, address, pdu, transaction_id = reply
        line = self.line
        request, unit = line.request, self.units.get(address)
        if unit is None:
            return None
        if request and (
            address != request.read.unit
            or transaction_id != line.transaction_id
            or not could_answer(pdu, request.shape)
        ):
            request = None
        if pdu[0] & EXCEPTION and pdu[1] in NOT_FINAL:
            return self._put_off(request, unit, pdu[1], at)
        if unit.misses or not unit.health.online:
            unit.heard()
        if request is None:
            self._stray(unit, reply, at)
            return None
        if (unit.quirks or unit.late_reads) and not pdu[0] & EXCEPTION:
            unit.quirks.clear()
            unit.late_reads.discard(request.read)
        if at > line.deadline + STALE:
            self.abandon(request, at)
            return faults.UNCONFIRMED
        pending = unit.pending
        if pending.requests:
            if earlier := pending.retire(pdu):
                # A sync read is known to be a good read, so it is not what is being refused.
                refused = pdu[0] & EXCEPTION and pending.only_sync_reads(earlier)
                retried = earlier.repeats(request.read, self._first_try) and not pending.lapsed
                self.abandon(request, at)
                return pdu if refused or retried else faults.UNCONFIRMED
            pending.requests.clear()
        has_id = self._has_ids and address not in line.quirks
        if pending.lapsed or (not has_id and pending.is_duplicate(request.read, pdu)):
            self.abandon(request, at)
            if pending.lapsed:
                pending.resync(at)
            elif pdu[0] & EXCEPTION:  # at worst a null, and the pending request guards the next read
                return pdu
            return faults.UNCONFIRMED
        line.finish(True)
        self.busy_s += at - self.sent_at
        if not line.queued:
            latency = at - self.sent_at - request.wire_s
            unit.latency = latency if unit.latency is None else unit.latency + 0.1 * (latency - unit.latency)
            if latency > unit.worst_latency:
                unit.worst_latency = latency
        return pdu

    def _put_off(self, request: Request | None, unit: Unit, code: int, at: float) -> str | None:
        if request:
            self.abandon(request, at)
            unit.health.exceptions += 1
        if code not in FROM_GATEWAY:
            return faults.BUSY if request else None
        if request is None:
            if unit.misses:
                unit.why_missed = faults.GATEWAY_NO_REPLY
            return None
        if not self.line.queued:
            self._probe_s = at - self.sent_at
        self.miss(unit, faults.GATEWAY_NO_REPLY, at)
        return faults.GATEWAY_NO_REPLY

    def _note_quirk(self, address: int, odd: OddReply, at: float) -> str:
        unit = self.units[address]
        self.heard_at, self.unanswered = at, 0
        unit.quirks.append(odd.quirk)
        if odd.pdu and unit.quirks.count(odd.quirk) == QUIRK_AFTER:
            log.info("reading a unit whose replies break the standard", bus=self._name, unit=address, quirk=odd.quirk)
            self.line.quirks[address] = odd.quirk
            unit.quirks.clear()
            unit.heard()
            unit.pending.assume_unseen(UNSEEN_REQUESTS, at)
            unit.pending.retry_sync_reads()
            return faults.UNCONFIRMED
        habitual = len(unit.quirks) == QUIRK_AFTER
        reason = f"{faults.ODD_REPLY}: {odd.quirk}" if habitual else faults.DAMAGED
        self.line.damaged = bool(odd.pdu) or not habitual  # which earns a retry
        if odd.pdu and not habitual:
            unit.pending.retry_sync_reads()
        elif not odd.pdu:
            self.miss(unit, reason, at)
        return reason

    def _stray(self, unit: Unit, reply: Frame, at: float) -> None:
        unit.health.strays += 1
        earlier = unit.pending.retire(reply.pdu)
        if earlier is None or earlier.read is None:
            if reply.transaction_id == self.line.transaction_id:  # we have lost count, and there may be more to come
                unit.pending.assume_unseen(min(unit.pending.unseen + UNSEEN_REQUESTS, MOST_UNSEEN), at)
            return
        if self._has_ids and self.line.odd_reply():
            return
        delay, self._late_reply_at = at - earlier.at, at
        unit.worst_latency = max(unit.worst_latency, delay)
        if self._has_ids and earlier.read in unit.late_reads:  # it is slow, and not just now and then
            longest = GATEWAY_WAIT if len(self.units) == 1 else LONGEST_SHARED_EXTRA
            unit.extra_timeout = min(max(unit.extra_timeout, delay), longest)
        unit.late_reads.add(earlier.read)
        if not unit.said_late:
            unit.said_late = True
            after, cure = format_duration(delay), "if that is usual for this device, raise its timeout"
            log.warning("a reply came late and was not used", bus=self._name, unit=reply.unit, after=after, cure=cure)
