"""One device's poll: the reads that remain, and the values so far."""

import math
from typing import Any, NamedTuple

from pymodbus import ExcCodes

from edge_agent.config.sections.device import Device
from edge_agent.config.sections.modbus import ModbusBus
from edge_agent.core import faults
from edge_agent.modbus import pdu
from edge_agent.modbus.decode import Decoder
from edge_agent.modbus.line import Line, Request
from edge_agent.modbus.plan import ReadBlock, fields_of, plan
from edge_agent.modbus.transactions import OFFLINE_AFTER, Unit

ASK_AGAIN = 10.0  # how soon a refused register is tried again
SPLIT_AFTER = 3  # polls in a row in which a live device ignored one read
SHORTEST_BUSY_WAIT, LONGEST_BUSY_WAIT = 0.025, 0.8

PollResult = tuple[str, dict[str, float | None], dict[str, str]]


class BlockRequest(NamedTuple):
    block: ReadBlock
    request: Request


class Poll:
    def __init__(self, device: Device, bus: ModbusBus, line: Line, unit: Unit) -> None:
        self.device, self.unit = device, unit
        self.period, self.pause = float(device.poll), float(device.pause)
        self.timeout = float(device.timeout or bus.timeout)
        self.due = 0.0
        self.missed = 0
        self.untrusted = 0  # untrusted replies in this poll
        self.failures, self.first_try = 0, math.inf  # of the next block
        self.busy_wait = 0.0  # before a read that the device was too busy for is sent again
        self.rereads = 0  # extra polls since the last scheduled one
        self.extra = False  # this is one of them
        self._waits_from = 0.0
        self._ignored: dict[pdu.Read, tuple[int, int]] = {}  # polls in a row, and the unit's strays at the last
        self._line = line
        self._blank: dict[str, Any] = dict.fromkeys(field.key for field in fields_of(device))
        self._decoders = [decoder for decoder in map(Decoder, device.signal) if decoder.needed]
        self._refused: dict[tuple[str, int, int], tuple[str, float]] = {}  # span -> why, and when to ask again
        self.blocks = self._prepare(plan(device))
        self.todo = self.blocks[::-1]  # the next is last
        self._values, self._reasons = self._blank.copy(), dict[str, str]()
        self.replanned = False

    def waits_out(self, reply: bytes, at: float) -> bool:
        """Whether `reply` says "busy", and the read is worth sending again after `busy_wait`, which doubles each time.

        A device that stays busy is not waited for again until it has given data, or for a while.
        """
        if self.busy_wait >= LONGEST_BUSY_WAIT:
            self.busy_wait, self._waits_from = 0.0, at + ASK_AGAIN
        if reply[1] != ExcCodes.DEVICE_BUSY or at < self._waits_from:
            return False
        self.unit.health.exceptions += 1
        self.unit.pending.expect_repeat()
        self.busy_wait = max(2 * self.busy_wait, SHORTEST_BUSY_WAIT)
        return True

    def accept(self, reply: bytes, at: float) -> None:
        """A trusted reply to the next block."""
        entry = self.todo.pop()
        self.failures, self.first_try = 0, math.inf
        if self._ignored:
            self._ignored.pop(entry.request.read, None)
        if reply[0] & pdu.EXCEPTION:
            self._refuse(entry, reply[1], at)
        else:
            entry.block.decode(reply, self._values)
            self.busy_wait = self._waits_from = 0.0
            if self._refused and entry.block.fields[0].span in self._refused:
                del self._refused[entry.block.fields[0].span]
                self._replace(self._prepare(plan(self.device, self._refused)))

    def give_up(self, reason: str) -> None:
        for entry in self.todo:
            self._fail(entry, reason)
        self.todo, self.failures, self.first_try, self.busy_wait = [], 0, math.inf, 0.0

    def demote(self, reason: str) -> None:
        """Ask for the next block last in future, so that a read which is never answered starves no other.

        Some devices ignore a read that is too long or crosses a missing register, where they should refuse it.
        """
        entry, unit = self.todo[-1], self.unit
        self.blocks.sort(key=lambda other: other is entry)
        polls, strays = self._ignored.pop(entry.request.read, (0, unit.health.strays))
        if reason == faults.NO_REPLY and unit.misses < OFFLINE_AFTER and strays == unit.health.strays:
            self._ignored[entry.request.read] = polls + 1, strays
            if polls + 1 >= SPLIT_AFTER:
                self._split(entry)

    def finish(self, at: float) -> PollResult:
        """Hand over the values, and make ready for the next poll."""
        values, reasons = self._values, self._reasons
        for decoder in self._decoders:
            decoder.apply(values, reasons)
        self._values, self._reasons, self.todo = self._blank.copy(), {}, self.blocks[::-1]
        self.untrusted = 0
        if self.extra:
            self.extra = False
        else:
            self.due, self.rereads = self.due + self.period, 0
        if at - self.due >= self.period:
            skipped = int((at - self.due) / self.period)
            self.missed += skipped
            self.due += skipped * self.period
        if self._refused:
            self._leave_out_refused()
        return self.device.name, values, reasons

    def _leave_out_refused(self) -> None:
        for entry in self.blocks:
            reason, again = self._refused.get(entry.block.fields[0].span, ("", -math.inf))
            if self.due < again and len(self.todo) > 1:  # one read remains, to tell a live device from a dead one
                self.todo.remove(entry)
                self._fail(entry, reason)

    def _refuse(self, entry: BlockRequest, code: int, at: float) -> None:
        self.unit.health.exceptions += 1
        reason = faults.BUSY if code == ExcCodes.DEVICE_BUSY else pdu.describe_exception(code)
        if code in pdu.BAD_RANGE:
            if halves := self._split(entry):
                self.todo += reversed(halves)
                return
            field = entry.block.fields[0]
            reason += f" ({field.table} address {field.address})"
            known = field.span in self._refused
            self._refused[field.span] = reason, at + ASK_AGAIN
            if not known:
                self._replace(self._prepare(plan(self.device, self._refused)))
        self._fail(entry, reason)

    def _split(self, entry: BlockRequest) -> list[BlockRequest]:
        if halves := self._prepare(entry.block.halves()):
            self._replace([part for old in self.blocks for part in (halves if old is entry else [old])])
        return halves

    def _fail(self, entry: BlockRequest, reason: str) -> None:
        for field in entry.block.fields:
            self._reasons[field.key] = reason

    def _prepare(self, blocks: list[ReadBlock]) -> list[BlockRequest]:
        return [BlockRequest(block, self._line.prepare(block.read)) for block in blocks]

    def _replace(self, blocks: list[BlockRequest]) -> None:
        self.blocks, self.replanned = blocks, True
