"""Messages into readings. Like the pipeline, it is handed the time."""

import heapq
import itertools
import math
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime

from edge_agent.config.sections.device import Device, Signal
from edge_agent.config.sections.warnings import WarningKeys
from edge_agent.core import faults
from edge_agent.core.jump_confirmation import patience
from edge_agent.sources.source import Faults, Sampled, SourceContext, Values
from edge_agent.sources.topics.inputs import TopicInput
from edge_agent.sources.topics.payloads import FieldIndex, decode
from edge_agent.sources.topics.times import CLOCK_SLACK_S

LARGEST_PAYLOAD = 256 * 1024
FAULT_DELAY_S = 1  # the longest that a fault waits to be published, whatever `poll` is
BRIEF_OUTAGE = 0.01  # of `max_age`: too short to have hidden a message, in all likelihood
SUBSCRIPTION_REFUSED = "the broker refused the subscription"


@dataclass(eq=False)
class _DeviceState:
    """The next reading, as the pipeline has judged it."""

    name: str
    poll: float
    values: Values
    faults: Faults
    sampled: Sampled = field(default_factory=dict)
    published_at: float = -math.inf
    publish_at: float = math.inf


@dataclass
class _Topic:
    index: FieldIndex[TopicInput] = field(default_factory=FieldIndex)
    inputs: list[TopicInput] = field(default_factory=list)
    unheard: list[TopicInput] = field(default_factory=list)  # a message that lacks them is the likely reason


class TopicSignals:
    """Every message meets the limits. A device's reading is published at most once a `poll`, or with an alarm."""

    def __init__(self, context: SourceContext) -> None:
        self._context = context
        self._devices: dict[str, _DeviceState] = {}
        self._inputs: dict[tuple[str, str], TopicInput] = {}
        self.topics: dict[str, _Topic] = {}
        self._jumps: dict[TopicInput, float] = {}  # when each is believed, unless a message refutes it
        self._timers: list[tuple[float, int, TopicInput | _DeviceState]] = []  # a heap
        self._armed: dict[TopicInput | _DeviceState, float] = {}
        self._serial = itertools.count()
        self._lost_at = -math.inf

    @property
    def due(self) -> float:
        return self._timers[0][0] if self._timers else math.inf

    def configure(self, devices: Iterable[Device], at: float) -> None:
        """A signal that is read as before keeps its value, which meets the new limits."""
        old, self._inputs, self._devices, self.topics = self._inputs, {}, {}, {}
        self._timers, self._armed = [], {}
        for device in devices:
            names = [signal.name for signal in device.signal]
            values, reasons = dict.fromkeys(names), dict.fromkeys(names, faults.NO_READING)
            self._devices[device.name] = _DeviceState(device.name, device.poll, values, reasons)
            for signal in device.signal:
                one = old.get((device.name, signal.name))
                if one is None or _how_read(one.signal) != _how_read(signal):
                    one = TopicInput(device.name, signal, at)
                self._inputs[device.name, signal.name] = one
                topic = self.topics.setdefault(signal.topic or "", _Topic())
                topic.index.add(signal, one)
                topic.inputs.append(one)
                topic.unheard.append(one)
                self._arm(one, min(one.expires, self._jumps.get(one, math.inf)))
        kept = [one for one in self._inputs.values() if one.value != faults.NO_READING and one not in self._jumps]
        self._jumps = {one: self._jumps[one] for one in self._inputs.values() if one in self._jumps}
        self._check(kept, at)

    def receive(self, name: str, payload: bytes, retained: bool, at: float, now: datetime) -> None:
        if not payload:  # somebody cleared a retained message
            return
        if len(payload) > LARGEST_PAYLOAD:
            self.fail(name, "message too large", at)
            return
        topic, changed = self.topics[name], dict[TopicInput, None]()
        for one, fields in topic.index.find(decode(payload)):
            if one in changed:  # a list with several samples of one tag
                self._check(changed, at)
                changed.clear()
            if one.take(fields, retained, at, now):
                changed[one] = None
        while topic.unheard:
            one = topic.unheard.pop()
            if one not in changed and not one.signal.where and one.value == faults.NO_READING:
                one.fail(f'no field "{one.signal.field or "value"}" in the message')
                changed[one] = None
        self._check(changed, at)

    def fail(self, topic: str, reason: str, at: float) -> None:
        self._check([one for one in self.topics[topic].inputs if one.fail(reason)], at)

    def lose(self, at: float) -> None:
        """With the broker gone, nobody would tell us of a change."""
        self._lost_at = at
        self._check([one for one in self._inputs.values() if one in self._jumps], at)  # nothing can refute them now
        self._check([one for one in self._inputs.values() if one.lose()], at)

    def regain(self, at: float) -> None:
        slow = [one for one in self._inputs.values() if at - self._lost_at < BRIEF_OUTAGE * one.signal.max_age]
        self._check([one for one in slow if one.restore()], at)

    def tick(self, at: float) -> None:
        changed, devices = [], []
        while self.due <= at:
            due, _, owner = heapq.heappop(self._timers)
            if self._armed.get(owner) != due:
                continue
            del self._armed[owner]
            if isinstance(owner, _DeviceState):
                devices.append(owner)
            elif self._jumps.get(owner, math.inf) <= at:
                self._check([owner], at)
            elif owner.expires > at:
                self._arm(owner, min(owner.expires, self._jumps.get(owner, math.inf)))
            elif owner.expire():
                changed.append(owner)
        self._check(changed, at)
        for device in devices:
            self._publish_by(device, device.publish_at, at)

    def _check(self, inputs: Iterable[TopicInput], at: float) -> None:
        by_device = defaultdict(list)
        for one in inputs:
            by_device[one.device].append(one)
        for device, own in by_device.items():
            self._check_device(self._devices[device], own, at)

    def _check_device(self, device: _DeviceState, inputs: list[TopicInput], at: float) -> None:
        values: Values = {}
        reasons: Faults = {}
        sampled: Sampled = {}
        for one in inputs:
            name = one.signal.name
            if isinstance(one.value, str):
                values[name], reasons[name] = None, one.value
                continue
            values[name] = one.value
            if one.sampled:
                sampled[name] = one.sampled
                waiting = device.publish_at < math.inf and device.sampled.get(name)
                if waiting and abs(one.sampled - waiting).total_seconds() > CLOCK_SLACK_S:
                    self._publish_by(device, at, at)  # lab results sent in one go are separate samples
        all_faults = len(reasons) == len(values)
        alarmed = self._context.check(device.name, values, reasons, sampled)
        for one in inputs:
            name = one.signal.name
            device.faults.pop(name, None)
            device.sampled.pop(name, None)
            self._jumps.pop(one, None)
            if reasons.get(name) == faults.JUMP:
                self._jumps[one] = at + patience(one.gap_s)
            self._arm(one, min(one.expires, self._jumps.get(one, math.inf)))
        device.values |= values
        device.faults |= reasons
        device.sampled |= sampled
        wait_s = min(device.poll, FAULT_DELAY_S) if all_faults else 0 if alarmed else device.poll
        self._publish_by(device, min(device.published_at + wait_s, device.publish_at), at)

    def _publish_by(self, device: _DeviceState, due: float, at: float) -> None:
        if due > at:
            device.publish_at = due
            self._arm(device, due)
        else:
            device.published_at, device.publish_at = at, math.inf
            self._context.publish(device.name, dict(device.values), dict(device.faults), dict(device.sampled))

    def _arm(self, owner: TopicInput | _DeviceState, due: float) -> None:
        """A timer that is set for earlier is left alone: it finds the new time when it fires."""
        if due < self._armed.get(owner, math.inf):
            self._armed[owner] = due
            heapq.heappush(self._timers, (due, next(self._serial), owner))


def _how_read(signal: Signal) -> list[object]:
    return [getattr(signal, key) for key in Signal.__struct_fields__ if key not in WarningKeys.__struct_fields__]
