"""Each request's outcome: a reply that can be trusted, or the reason why there is none."""

import math
from dataclasses import dataclass, field

import structlog

from edge_agent.config.fieldbus import Bus
from edge_agent.core import faults
from edge_agent.core.durations import format_duration
from edge_agent.core.health import DeviceHealth
from edge_agent.modbus.framing import Frame
from edge_agent.modbus.line import Request, line_for
from edge_agent.modbus.pdu import EXCEPTION, NO_PATH, NO_TARGET, NOT_FINAL, could_answer
from edge_agent.modbus.trust import Ledger

OFFLINE_AFTER = 3  # unanswered requests in a row
SLOWEST_PROBE = 10.0
UNSEEN_REQUESTS = 2  # that an earlier process, or another master, may have left with a slave
MOST_UNSEEN = 16
STALE = 1.0  # how long past its deadline a reply may have lain unread, if this process was held up

Outcome = bytes | str  # a reply's PDU, data or exception; or a reason from `faults`
log = structlog.get_logger()


@dataclass(slots=True, eq=False)
class Unit:
    """What is known of one slave, however many devices of the config it stands for."""

    ledger: Ledger
    health: DeviceHealth = field(default_factory=DeviceHealth)
    misses: int = 0
    why_missed: str = faults.NO_REPLY
    silent_since: float = 0.0
    probe_at: float = -math.inf  # it is left alone until then
    retry_at: float = -math.inf  # its silence earns no retry until then
    latency: float | None = None
    worst_latency: float = 0.0
    said_late: bool = False

    def missed(self, why: str, asked_at: float, at: float) -> None:
        if not self.misses:
            self.silent_since = asked_at
        self.misses, self.why_missed = self.misses + 1, why
        if self.misses >= OFFLINE_AFTER:
            self.health.online = False
            self.probe_at = at + min(at - self.silent_since, SLOWEST_PROBE)

    def heard(self) -> None:
        self.misses, self.probe_at, self.health.online = 0, -math.inf, True


class Transactions:
    def __init__(self, bus: Bus, units: dict[int, Unit]) -> None:
        self.line, self.units = line_for(bus), units
        self.heard_at = -math.inf  # the last reply from anyone
        self.unanswered = 0  # requests since then
        self.busy_s = 0.0
        self._name, self._numbered = bus.name, bus.frames == "tcp"
        self.sent_at, self._first_try = 0.0, math.inf

    def send(self, request: Request, timeout: float, first_try: float, at: float) -> bytes:
        """`first_try` is when this poll first sent the same request; infinite if it has not."""
        self.units[request.read.unit].health.requests += 1
        self.sent_at, self._first_try = at, first_try
        return self.line.send(request, timeout, at)

    def receive(self, data: bytes, at: float) -> Outcome | None:
        """The awaited request's outcome, if `data` decides it."""
        outcome = None
        for reply in self.line.receive(data, at):
            if not self.line.intruder:
                self.heard_at, self.unanswered = at, 0
                outcome = self._judge(reply, at) or outcome
        return outcome

    def expire(self, request: Request, at: float) -> str:
        """The deadline has passed."""
        unit = self.units[request.read.unit]
        self.abandon(request, at)
        if self.line.intruder:
            return faults.UNCONFIRMED
        if self.line.damaged:
            unit.health.crc_errors += 1
            return faults.DAMAGED
        unit.health.timeouts += 1
        unit.missed(faults.NO_REPLY, self.sent_at, at)
        self.unanswered += 1
        return faults.NO_REPLY

    def abandon(self, request: Request, at: float) -> None:
        """Stop waiting, but remember that the reply may yet come."""
        self.units[request.read.unit].ledger.owe(request.read, self.sent_at)
        self.line.finish(False)
        self.busy_s += at - self.sent_at

    def _judge(self, reply: Frame, at: float) -> Outcome | None:
        _, address, pdu, number = reply
        request, unit = self.line.request, self.units.get(address)
        if unit is None:
            return None
        if request and (
            address != request.read.unit or number != self.line.number or not could_answer(pdu, request.shape)
        ):
            request = None
        if pdu[0] & EXCEPTION and pdu[1] in NOT_FINAL:
            return self._put_off(request, unit, pdu[1], at) if request else None
        if unit.misses or not unit.health.online:
            unit.heard()
        ledger = unit.ledger
        if request is None:
            self._stray(unit, reply, at)
            return None
        if at > self.line.deadline + STALE:
            self.abandon(request, at)
            return faults.UNCONFIRMED
        if ledger.owed:
            if debt := ledger.settle(pdu):
                # A marker is known to be a good read, so it is not what is being refused.
                refused = pdu[0] & EXCEPTION and ledger.only_markers(debt)
                retried = debt.repeats(request.read, self._first_try) and not ledger.lapsed
                self.abandon(request, at)
                return pdu if refused or retried else faults.UNCONFIRMED
            ledger.owed.clear()
        if ledger.lapsed or (not self._numbered and ledger.is_twin(request.read, pdu)):
            self.abandon(request, at)
            if ledger.lapsed:
                ledger.vet(at)
            elif pdu[0] & EXCEPTION:  # at worst a null, and the debt guards the next read
                return pdu
            return faults.UNCONFIRMED
        self.line.finish(True)
        self.busy_s += at - self.sent_at
        latency = at - self.sent_at - request.wire_s
        unit.latency = latency if unit.latency is None else unit.latency + 0.1 * (latency - unit.latency)
        if latency > unit.worst_latency:
            unit.worst_latency = latency
        return pdu

    def _put_off(self, request: Request, unit: Unit, code: int, at: float) -> str:
        self.abandon(request, at)
        unit.health.exceptions += 1
        if code not in (NO_PATH, NO_TARGET):
            return faults.BUSY
        unit.missed(faults.GATEWAY_NO_REPLY, self.sent_at, at)
        return faults.GATEWAY_NO_REPLY

    def _stray(self, unit: Unit, reply: Frame, at: float) -> None:
        unit.health.strays += 1
        debt = unit.ledger.settle(reply.pdu)
        if debt is None or debt.read is None:
            if reply.number == self.line.number:  # we have lost count, and where there was one there may be more
                unit.ledger.suspect(min(unit.ledger.unseen + UNSEEN_REQUESTS, MOST_UNSEEN), at)
        else:
            unit.worst_latency = max(unit.worst_latency, at - debt.at)
            if not unit.said_late:
                unit.said_late = True
                after, cure = format_duration(at - debt.at), "if that is usual for this device, raise its timeout"
                log.warning(
                    "a reply came late and was not used", bus=self._name, unit=reply.unit, after=after, cure=cure
                )
