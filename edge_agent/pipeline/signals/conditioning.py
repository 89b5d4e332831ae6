"""Each sample of a signal, checked and handed to its alarms and its channel."""

import math
from collections.abc import Container, Iterable
from datetime import datetime

from msgspec import Struct

from edge_agent.config.sections.device import Device, Signal
from edge_agent.config.staleness import lifetime_s
from edge_agent.core import faults
from edge_agent.core.alarm_kinds import SENSOR
from edge_agent.core.events import Reading
from edge_agent.core.jump_confirmation import LONGEST_WAIT_S
from edge_agent.pipeline.alarms.book import AlarmBook
from edge_agent.pipeline.alarms.limits import LimitAlarms
from edge_agent.pipeline.alarms.machine_state import MachineState
from edge_agent.pipeline.alarms.sensors import SensorAlarm
from edge_agent.pipeline.rechecks import PERIOD_S, Rechecks
from edge_agent.pipeline.signals.channels import Channel
from edge_agent.pipeline.signals.probes import COLLAPSE_BELOW_ZERO, JUMP_DEGREES, FreezeCheck, JumpCheck

SPIKING_S = 12  # how long a spike discredits its probe; longer than the wait for a forecast, so that one says so
OFF_SCALE = {faults.OVER_RANGE: 1, faults.LOOP_HIGH: 1, faults.UNDER_RANGE: -1}


class SavedInput(Struct):
    sensor: SensorAlarm
    jump: JumpCheck | None
    freeze: FreezeCheck | None
    spiking_until: float


class SignalInput:
    """One signal's checks. `limits` and `state` are set if it has limits, or tells the machine's state."""

    def __init__(self, device: Device, signal: Signal, channel: Channel, book: AlarmBook, rechecks: Rechecks) -> None:
        self.name, self.channel, self.sampled_at = signal.name, channel, signal.sampled_at
        self.limits: LimitAlarms | None = None
        self.state: MachineState | None = None
        self.lifetime_s = lifetime_s(device, signal)
        self.low, self.high = signal.valid or (-math.inf, math.inf)
        # Speed and force may jump or rest as they please; heat may not.
        heat = signal.is_temperature or signal.fahrenheit
        probed = heat and signal.probe_checks and signal.sampled_at is None and signal.formula is None
        in_register = signal.address is not None or signal.reference is not None  # other sources send changes only
        self.jump = JumpCheck() if probed else None
        self.freeze = FreezeCheck() if probed and in_register else None
        self.sensor = SensorAlarm(channel.name)
        self.settled = False  # no fault of late, so a good sample is no news for the sensor alarm
        self._book, self._rechecks, self._polled = book, rechecks, device.bus is not None
        self._first = True
        self._spiking_until = -math.inf
        self.off_scale = 0  # the side on which the last sample left the sensor's range

    def accept(self, value: float, at: float, time: datetime) -> str | None:
        """Why this sample is not to be published, if it is not."""
        if not self.low <= value <= self.high:
            self.fail(faults.OUT_OF_RANGE, at, time, 1 if value > self.high else -1)
            return faults.OUT_OF_RANGE
        if jump := self.jump:
            if not self.settled:
                if reason := self._judge_with_care(jump, value, at, time):
                    return reason
            elif jump.judge(value, at):
                return self._await_sequel(at)
        if self.freeze and self.freeze.frozen(value, at):
            self.fail(faults.FROZEN, at, time)
            if self.limits:
                self.limits.check_unconfirmed(value, at, time)
            return faults.FROZEN
        if self.limits:
            self.limits.check(value, at, time)
        if self.state:
            self.state.good(value, at, time)
        if not self.settled:
            self._recover(at, time)
        return None

    def fail(self, reason: str, at: float, time: datetime, off_scale: int = 0) -> None:
        self._distrust(reason, at, time)
        self.lose(reason, at, time, off_scale)

    def lose(self, reason: str, at: float, time: datetime, off_scale: int = 0) -> None:
        """As `fail`, but with no sensor alarm: for a formula whose input has its own."""
        self.channel.fail(reason)
        if reason == faults.JUMP:  # the input's next sample settles it
            return
        self.settled = False
        if self.state:
            self.state.bad(reason, at, time)
        was_off_scale, self.off_scale = self.off_scale, off_scale or self.off_scale
        if not self.limits:
            return
        if reason not in faults.PASSING or self._book.holds(self.channel.name, SENSOR):
            self.limits.lose_sight(at)
        unconfirmed = self.jump.unconfirmed if self.jump else None
        if off_scale and self.jump and unconfirmed is not None and (unconfirmed - self.jump.value) * off_scale > 0:
            self.jump.confirm(unconfirmed)  # by going further
            self.limits.check(unconfirmed, at, time)
            self.limits.check_off_scale(off_scale, at, time)
        elif off_scale and off_scale == was_off_scale:  # the first time, it may be a false reading
            self.limits.check_off_scale(off_scale, at, time)

    @property
    def checked(self) -> bool:
        return bool(self.limits or self.state or self.jump or self.low > -math.inf)

    @property
    def has_history(self) -> bool:
        return self.jump is not None or self.sensor != SensorAlarm(self.sensor.source)

    @property
    def spiking(self) -> bool:
        return self._spiking_until > -math.inf

    def rouse(self) -> None:
        self.settled, self._first = False, True

    def snapshot(self) -> SavedInput:
        return SavedInput(self.sensor, self.jump, self.freeze, self._spiking_until)

    def restore(self, saved: SavedInput, shift_s: float, brief: bool) -> None:
        self.sensor = sensor = saved.sensor
        sensor.cleared_at += shift_s
        sensor.spiked_at += shift_s
        sensor.good_since = sensor.good_since + shift_s if brief and sensor.good_since is not None else None
        if self.jump and saved.jump:
            self.jump = jump = saved.jump
            jump.unconfirmed_at += shift_s
            if brief:
                self._spiking_until = saved.spiking_until + shift_s
            elif jump.unconfirmed is not None and not jump.collapses(jump.unconfirmed):
                jump.unconfirmed = None
        if self.freeze and saved.freeze:
            self.freeze = saved.freeze
            self.freeze.changed_at += shift_s

    def _judge_with_care(self, jump: JumpCheck, value: float, at: float, time: datetime) -> str | None:
        """The first sample of a run, or one after a jump or a fault."""
        first, self._first = self._first, False
        if first:
            self._resume(jump, value)
        believed = jump.value
        if first and jump.unconfirmed is None and self.limits and self.limits.would_raise(value):
            if not jump.collapses(value):
                jump.value = math.nan  # a value from before the start is no witness
            jump.hold(value, at)
            return self._await_sequel(at)
        reason = jump.judge(value, at)
        if jump.spiked:
            jump.spiked, self._spiking_until = False, at + SPIKING_S
            self.channel.fail(faults.SPIKE)
            self.sensor.spike(self._book, at, time, quiet=self.channel.off)
        if reason == faults.COLLAPSED:
            self.fail(reason, at, time)
        elif reason:
            if self.limits and abs(jump.value - believed) > 0:
                self.limits.check(jump.value, at, time)  # the jump before this one has been confirmed
            self._await_sequel(at)
        return reason

    def _await_sequel(self, at: float) -> str:
        self.settled = False
        self.channel.fail(faults.JUMP)
        self._rechecks.add(self._recheck_jump, at)
        return faults.JUMP

    def _resume(self, jump: JumpCheck, value: float) -> None:
        """What was saved before a kill may be older than the alarms that stand, so these have the last word."""
        message = self._book.cause(self.channel.name, SENSOR) if self.sensor.good_since is None else ""
        limit = self.limits.standing_limit if self.limits else None
        if limit is not None and not jump.value > limit - JUMP_DEGREES:
            jump.value, jump.step, jump.unconfirmed = limit, 0.0, None
        if faults.COLLAPSED in message and value <= 0 and not jump.collapses(value):
            jump.value, jump.unconfirmed = COLLAPSE_BELOW_ZERO, value
        if faults.FROZEN in message and self.freeze and not self.freeze.stuck:
            self.freeze.value, self.freeze.stuck = value, True

    def _recheck_jump(self, at: float, time: datetime) -> bool:
        """A jump past a limit alarms unless it is shown to be false, also if no further sample comes."""
        if (
            not (self.jump and self.limits)
            or (unconfirmed := self.jump.unconfirmed) is None
            or self.jump.collapses(unconfirmed)
        ):
            return False
        if at - self.jump.unconfirmed_at < (self.lifetime_s if self._polled else LONGEST_WAIT_S + PERIOD_S):
            return True
        self.limits.check_unconfirmed(unconfirmed, at, time)
        return False

    def _distrust(self, reason: str, at: float, time: datetime) -> None:
        # The sensors of a machine that is off may be off too.
        self.sensor.bad(faults.NO_READING if self.channel.off else reason, self._book, at, time)

    def _recover(self, at: float, time: datetime) -> None:
        self.off_scale = 0
        if at >= self._spiking_until:
            self._spiking_until = -math.inf
            self.settled = self.sensor.good(self._book, at, time)
        else:
            self.channel.fail(faults.SPIKE)
        if not (self.settled or self._polled):
            self._rechecks.add(self._recheck_sensor, at)

    def _recheck_sensor(self, at: float, time: datetime) -> bool:
        """A good value that is not sent again stays good."""
        if (
            self.settled
            or self.channel.fault not in (None, faults.SPIKE)
            or (self.jump and self.jump.unconfirmed is not None)
        ):
            return False
        self._recover(at, time)
        if self.jump and self.channel.fault and not self.spiking:
            self.channel.put(self.jump.value, at)
        return True


class Conditioner:
    """One device's inputs."""

    def __init__(self, inputs: list[SignalInput], used: Container[str]) -> None:
        """`inputs` are in the order in which a poll's values must be taken. Only the `used` channels are read."""
        self._inputs = inputs
        self._watched = [each for each in inputs if each.channel.name in used or each.checked]
        self._settled = False  # while it is, the others need no look
        self._places = {entry.name: place for place, entry in enumerate(inputs)}
        self._stamped = any(entry.sampled_at for entry in inputs)

    def feed(self, reading: Reading, at: float) -> None:
        """Null what is bad in `reading`, and pass on the rest. It may hold only some of the device's signals."""
        values, time, stamped = reading.values, reading.time, self._stamped or reading.sampled
        if len(values) < len(self._inputs):
            entries, self._settled = self._among(values), False
        elif reading.faults:
            entries, self._settled = self._inputs, False
        elif self._settled:
            entries = self._watched
        else:
            entries, self._settled = self._inputs, all(entry.settled for entry in self._inputs)
        for entry in entries:
            value = values.get(entry.name)
            if value is None:
                if entry.name in values:
                    reason = reading.faults.get(entry.name, faults.NO_READING)
                    entry.fail(reason, at, time, OFF_SCALE.get(reason, 0))
                continue
            refusal = entry.accept(value, at, time)
            if refusal is faults.JUMP and self._stands_alone(entry, reading, at):
                refusal = entry.accept(value, at, time)
            if refusal:
                values[entry.name], reading.faults[entry.name] = None, refusal
            elif (entry.settled or not entry.spiking) and (not stamped or self._date(entry, reading, at)):
                entry.channel.put(value, at)

    def rouse(self) -> None:
        self._settled = False
        for entry in self._inputs:
            entry.rouse()

    def expire(self, at: float) -> None:
        for entry in self._watched:
            if entry.channel.fault is None and at - entry.channel.at > entry.lifetime_s:
                entry.channel.fail(faults.EXPIRED)

    def _among(self, names: Iterable[str]) -> list[SignalInput]:
        return [self._inputs[place] for place in sorted(self._places[name] for name in names if name in self._places)]

    @staticmethod
    def _stands_alone(entry: SignalInput, reading: Reading, at: float) -> bool:
        """Samples that were taken far apart, such as lab results sent in one go, say nothing of one another."""
        own, before = (reading.sampled or {}).get(entry.name), entry.channel.sampled_at
        if own is None or before is None:
            return False
        return abs(at - (reading.time - own).total_seconds() - before) > LONGEST_WAIT_S

    @staticmethod
    def _date(entry: SignalInput, reading: Reading, at: float) -> bool:
        """Put a value's own sampling time on its channel. False if it should have one and has none."""
        if entry.sampled_at:
            sampled = reading.values.get(entry.sampled_at)
            if sampled is None:
                return False
        else:
            own = (reading.sampled or {}).get(entry.name)
            sampled = own.timestamp() if own else None
        entry.channel.stamp(sampled, at - reading.time.timestamp())
        return True
