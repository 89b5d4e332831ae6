"""One device's poll: the reads that remain, and the values so far."""

import math
from typing import Any, NamedTuple

from edge_agent.config.fieldbus import Bus, Device
from edge_agent.core import faults
from edge_agent.modbus import pdu
from edge_agent.modbus.decode import Decoder
from edge_agent.modbus.line import Line, Request
from edge_agent.modbus.plan import Block, fields_of, plan
from edge_agent.modbus.transactions import Unit

ASK_AGAIN = 10.0  # how soon a refused register is tried again
_DEVICE_BUSY = 6

Result = tuple[str, dict[str, float | None], dict[str, str]]


class Step(NamedTuple):
    block: Block
    request: Request


class Poll:
    def __init__(self, device: Device, bus: Bus, line: Line, unit: Unit) -> None:
        self.device, self.unit = device, unit
        self.period, self.pause = float(device.poll), float(device.pause)
        self.timeout = float(device.timeout or bus.timeout)
        self.due = 0.0
        self.missed = 0
        self.doubts = 0  # untrusted replies in this poll
        self.failures, self.first_try = 0, math.inf  # of the next step
        self._line = line
        self._blank: dict[str, Any] = dict.fromkeys(field.key for field in fields_of(device))
        self._decoders = [decoder for decoder in map(Decoder, device.signal) if decoder.needed]
        self._refused: dict[tuple[str, int, int], tuple[str, float]] = {}  # span -> why, and when to ask again
        self.steps = self._prepare(plan(device))
        self.todo = self.steps[::-1]  # the next is last
        self._values, self._reasons = self._blank.copy(), dict[str, str]()
        self.replanned = False

    def accept(self, reply: bytes, at: float) -> None:
        """A trusted reply to the next step."""
        step = self.todo.pop()
        self.failures, self.first_try = 0, math.inf
        if reply[0] & pdu.EXCEPTION:
            self._refuse(step, reply[1], at)
        else:
            step.block.decode(reply, self._values)
            if self._refused and step.block.fields[0].span in self._refused:
                del self._refused[step.block.fields[0].span]
                self._replace(self._prepare(plan(self.device, self._refused)))

    def give_up(self, reason: str) -> None:
        for step in self.todo:
            self._fail(step, reason)
        self.todo, self.failures, self.first_try = [], 0, math.inf

    def demote(self) -> None:
        """Ask for the next step last in future, so that a read which is never answered starves no other."""
        self.steps.sort(key=lambda step: step is self.todo[-1])

    def finish(self, at: float) -> Result:
        """Hand over the values, and make ready for the next poll."""
        values, reasons = self._values, self._reasons
        for decoder in self._decoders:
            decoder.apply(values, reasons)
        self._values, self._reasons, self.todo = self._blank.copy(), {}, self.steps[::-1]
        self.doubts = 0
        self.due += self.period
        if at - self.due >= self.period:
            skipped = int((at - self.due) / self.period)
            self.missed += skipped
            self.due += skipped * self.period
        if self._refused:
            self._leave_out_refused()
        return self.device.name, values, reasons

    def _leave_out_refused(self) -> None:
        for step in self.steps:
            reason, again = self._refused.get(step.block.fields[0].span, ("", -math.inf))
            if self.due < again and len(self.todo) > 1:  # one read remains, to tell a live device from a dead one
                self.todo.remove(step)
                self._fail(step, reason)

    def _refuse(self, step: Step, code: int, at: float) -> None:
        self.unit.health.exceptions += 1
        reason = faults.BUSY if code == _DEVICE_BUSY else pdu.describe_exception(code)
        if code in (pdu.ILLEGAL_ADDRESS, pdu.ILLEGAL_VALUE):
            if halves := self._prepare(step.block.halves()):
                self.todo += reversed(halves)
                self._replace([part for old in self.steps for part in (halves if old is step else [old])])
                return
            field = step.block.fields[0]
            reason += f" ({field.table} address {field.address})"
            known = field.span in self._refused
            self._refused[field.span] = reason, at + ASK_AGAIN
            if not known:
                self._replace(self._prepare(plan(self.device, self._refused)))
        self._fail(step, reason)

    def _fail(self, step: Step, reason: str) -> None:
        for field in step.block.fields:
            self._reasons[field.key] = reason

    def _prepare(self, blocks: list[Block]) -> list[Step]:
        return [Step(block, self._line.prepare(block.read)) for block in blocks]

    def _replace(self, steps: list[Step]) -> None:
        self.steps, self.replanned = steps, True
