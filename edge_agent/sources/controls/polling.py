"""What MTConnect and OPC UA share: polling on time, retrying for ever, and one alarm for a dead control.

Every poll asks for every value, and none is kept from one poll to the next. So none can go stale here.
"""

import asyncio
import math
import os
from abc import abstractmethod
from collections.abc import Sequence
from time import monotonic
from typing import NamedTuple

import structlog

from edge_agent.config.conversion import Conversion
from edge_agent.config.sections.controls import ControlBus
from edge_agent.config.sections.device import Device, Signal
from edge_agent.core import faults
from edge_agent.core.alarm_kinds import BUS
from edge_agent.core.errors import UserError
from edge_agent.core.events import Condition
from edge_agent.core.health import BusHealth, DeviceHealth
from edge_agent.core.text.durations import format_duration
from edge_agent.core.text.states import to_number
from edge_agent.sources.source import Faults, Source, SourceContext, Values

RETRY_S, RETRY_REFUSAL_S = 1.0, 5.0
CONFIRM_JUMP_S = 1.0  # not at once: a control would only repeat the sample that it holds
FORGIVEN_AFTER_POLLS = 10  # two failures closer than this are an outage
RECOVERED_AFTER_POLLS = 3

log = structlog.get_logger()


class FaultReason(str):
    """The reason why there is no value, as opposed to a value that is text."""


class ControlReply(NamedTuple):
    raws: Sequence[object]  # for each of a device's signals
    outage: str | None = None  # the server answers, but says that it has lost the machine


class LastingRefusal(UserError):
    """Trouble that lasts until somebody acts, so that trying again soon would only burden the server."""


def link_error(url: str, error: OSError, timeout: float) -> UserError:
    if isinstance(error, TimeoutError):
        return UserError(url, f"no reply in {format_duration(timeout)}", "Check the network, or raise timeout")
    why = os.strerror(error.errno) if isinstance(error, ConnectionError) and error.errno else error.strerror or error
    return UserError(url, f"no connection ({why})", "Check the address, and that the control and its server are on")


class _PolledDevice:
    def __init__(self, device: Device, at: float) -> None:
        self.device, self.due, self.extra_poll_at = device, at, math.inf
        self.health = DeviceHealth()
        self.problem: str | None = None  # while it counts as down
        self.good_polls = FORGIVEN_AFTER_POLLS  # in a row
        self._signals = [(signal, Conversion(signal)) for signal in device.signal]

    @property
    def next_at(self) -> float:
        return min(self.due, self.extra_poll_at)

    def advance(self, at: float) -> None:
        self.extra_poll_at = math.inf
        if self.due <= at:
            missed = int((at - self.due) / self.device.poll)
            self.due += (missed + 1) * self.device.poll
            self.health.missed_polls += missed

    def fail(self, problem: str, certain: bool) -> None:
        if certain or not self.health.online or self.good_polls < FORGIVEN_AFTER_POLLS:
            self.problem = problem
        self.good_polls, self.health.online = 0, False

    def succeed(self) -> None:
        self.good_polls += 1
        self.health.online = True
        if self.good_polls >= RECOVERED_AFTER_POLLS:
            self.problem = None

    def decode(self, reply: ControlReply) -> tuple[Values, Faults]:
        values: Values = {}
        reasons: Faults = {}
        for (signal, conversion), raw in zip(self._signals, reply.raws, strict=True):
            value = _value(raw, signal, conversion)
            if isinstance(value, str):
                values[signal.name] = None
                reasons[signal.name] = f"{faults.BUS_DOWN}: {value}" if reply.outage else str(value)
            else:
                values[signal.name] = value
        return values, reasons


def _value(raw: object, signal: Signal, conversion: Conversion) -> float | str:
    if isinstance(raw, FaultReason):
        return raw
    if signal.index is not None:
        elements = raw.split() if isinstance(raw, str) else raw
        if not isinstance(elements, list) or signal.index >= len(elements):
            return f"it has no element {signal.index}"
        raw = elements[signal.index]
    number = raw if type(raw) is int and not signal.states else to_number(raw, signal.states)  # 64 bits stay whole
    if isinstance(number, str) or not conversion.needed:
        return number
    return conversion.convert(int(number) if number % 1 == 0 else number)


class ControlSource[C: ControlBus](Source[C]):
    @abstractmethod
    async def read(self, devices: Sequence[Device]) -> list[ControlReply]:
        """Connects if need be. Raises `UserError` if the server cannot be read."""

    @abstractmethod
    async def close(self) -> None: ...

    def start(self, context: SourceContext) -> None:
        self._context, self._running = context, True
        self._polled = [_PolledDevice(device, monotonic()) for device in self.devices]
        self._health = BusHealth(devices={each.device.name: each.health for each in self._polled})
        self._retry_at, self._busy_s, self._busy_since = -math.inf, 0.0, monotonic()
        self._announced: set[str] | None = None  # the devices that the alarm stands for
        self._task = asyncio.create_task(self._run())

    async def stop(self) -> None:
        self._running = False  # a library may swallow the cancellation
        self._task.cancel()
        await asyncio.wait([self._task], timeout=1)
        await self.close()

    def health(self) -> BusHealth:
        at = monotonic()
        self._health.load = round(min(self._busy_s / (at - self._busy_since), 1), 3)
        self._busy_s, self._busy_since = 0.0, at
        return self._health

    def stalled(self, at: float) -> bool:
        return self._task.done()

    async def _run(self) -> None:
        while self._running:
            at = monotonic()
            if due := [each for each in self._polled if each.next_at <= at]:
                for each in due:
                    each.advance(at)
                await self._poll(due, at)
            # The loop's timers have millisecond steps and may fire just early.
            await asyncio.sleep(max(min(each.next_at for each in self._polled) - monotonic(), 0) + 0.001)

    async def _poll(self, due: list[_PolledDevice], began: float) -> None:
        replies = await self._request(due, began) if began >= self._retry_at else None
        at = monotonic()
        for each, reply in zip(due, replies or (), strict=False):
            if reply.outage:
                each.fail(reply.outage, certain=True)
            else:
                each.succeed()
        self._announce()
        for index, each in enumerate(due):
            if replies:
                values, reasons = each.decode(replies[index])
            else:
                names = [signal.name for signal in each.device.signal]
                values = dict.fromkeys(names)
                reasons = dict.fromkeys(names, faults.BUS_DOWN if each.problem else faults.NO_REPLY)
            self._context.emit(each.device.name, values, reasons)
            if faults.JUMP in reasons.values():
                each.extra_poll_at = at + CONFIRM_JUMP_S
        for each in self._polled:  # however slow its poll, a failure is soon confirmed and a recovery soon seen
            if each.problem or not each.health.online:
                each.extra_poll_at = min(each.extra_poll_at, at + RETRY_REFUSAL_S)

    async def _request(self, due: list[_PolledDevice], began: float) -> list[ControlReply] | None:
        replies = None
        try:
            replies = await self.read([each.device for each in due])
        except UserError as error:
            self._fail(str(error), began, refused=isinstance(error, LastingRefusal))
        took_s = monotonic() - began
        self._busy_s += took_s
        if replies and not self._health.connected and self._retry_at > -math.inf:
            self._health.reopens += 1
        self._health.connected = replies is not None
        for health in (each.health for each in due):
            health.requests += 1
            if replies:
                health.latency_ms = round(1000 * took_s, 1)
                health.worst_latency_ms = max(health.worst_latency_ms or 0, health.latency_ms)
            else:
                health.timeouts += 1
        return replies

    def _fail(self, problem: str, began: float, refused: bool) -> None:
        for each in self._polled:
            each.fail(problem, certain=refused)
        # A little early, or a poll of the same period would miss every other turn.
        wait_s = 0.9 * (RETRY_REFUSAL_S if refused else RETRY_S)
        self._retry_at = began + wait_s if any(each.problem for each in self._polled) else began

    def _announce(self) -> None:
        """A further machine that fails raises the alarm anew, or it would hide behind the first."""
        down = {each.device.name: each.problem for each in self._polled if each.problem}
        problem = " ".join(dict.fromkeys(down.values())) or None
        if self._announced and down.keys() - self._announced:
            self._context.report(Condition(self.bus.name, BUS, False, "the alarm is replaced by a wider one"))
        elif self._announced and problem and problem != self._health.problem:
            log.warning(problem, bus=self.bus.name)
        if self._announced is None or problem != self._health.problem or down.keys() != self._announced:
            self._context.report(Condition(self.bus.name, BUS, bool(down), problem or "the bus is working"))
        self._announced, self._health.problem = set(down), problem
