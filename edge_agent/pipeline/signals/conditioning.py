"""One device's readings, checked and handed to limits and channels."""

import math

from edge_agent.config.fieldbus import Device, Signal
from edge_agent.core import faults
from edge_agent.core.events import Reading
from edge_agent.pipeline.alarms.book import AlarmBook
from edge_agent.pipeline.alarms.limits import LimitWatch
from edge_agent.pipeline.alarms.sensors import SensorAlarms
from edge_agent.pipeline.signals.channels import Channel, Channels
from edge_agent.pipeline.signals.probes import DOUBTFUL, FreezeCheck, SpikeCheck

SPIKING_S = 12  # how long a spike discredits its probe; longer than the wait for a forecast, so that one says so
MISSED_POLLS, SHORTEST_LIFE_S = 3, 5
LONGEST_DOUBT_S = 5  # no alarm waits for a slower poll to confirm a jump


class _Input:
    """A signal that needs more than forwarding."""

    __slots__ = ("channel", "freeze", "high", "life_s", "limits", "low", "name", "presumed", "spike", "spiking_until")

    def __init__(self, device: Device, signal: Signal, channel: Channel, limits: LimitWatch | None) -> None:
        self.name, self.channel, self.limits = signal.name, channel, limits
        self.low, self.high = signal.valid or (-math.inf, math.inf)
        self.life_s = signal.max_age if signal.topic else max(MISSED_POLLS * device.poll, SHORTEST_LIFE_S)
        # Speed and force may jump or rest as they please; heat may not.
        self.presumed = signal.units is None and signal.high is not None  # to be heat, until it acts otherwise
        thermal = signal.is_temperature or self.presumed
        probed = thermal and signal.probe_checks and device.bus is not None and signal.sampled_at is None
        self.spike = SpikeCheck(max(5, 0.1 * abs(signal.high or 0))) if probed else None
        self.freeze = FreezeCheck() if probed else None
        self.spiking_until = -math.inf


class Conditioner:
    def __init__(self, device: Device, channels: Channels, limits: dict[str, LimitWatch], book: AlarmBook) -> None:
        """Build it after everything that asks for a channel: signals that nothing watches are passed by."""
        self._sensor_alarms = SensorAlarms(device.name, [signal.name for signal in device.signal], book)
        self._stamps = {signal.name: signal.sampled_at for signal in device.signal if signal.sampled_at}
        self._slow = device.poll > LONGEST_DOUBT_S
        self._inputs = [
            _Input(device, signal, channels[name], limits.get(name))
            # A limit that looks at another signal must see that one's value from the same poll.
            for signal in sorted(device.signal, key=lambda signal: bool(signal.rise or signal.suppress_when))
            if (name := f"{device.name}.{signal.name}") in channels or name in limits or signal.valid
        ]

    def feed(self, reading: Reading, at: float) -> None:
        """Null what is bad in `reading`, and pass on the rest."""
        values, stamped = reading.values, self._stamps or reading.sampled
        for entry in self._inputs:
            value = values.get(entry.name)
            if value is None:
                if entry.name in values:
                    entry.channel.fail(reading.faults.get(entry.name, faults.NO_READING))
                continue
            if not entry.low <= value <= entry.high:
                self._reject(entry, reading, faults.OUT_OF_RANGE)
                continue
            if entry.spike and (verdict := entry.spike.judge(value, at)):
                if verdict is DOUBTFUL:
                    if at < entry.spiking_until:
                        self._reject(entry, reading, faults.SPIKE)
                    elif self._slow and entry.limits:
                        entry.limits.check_doubtful(value, at, reading.time)
                    continue
                entry.spiking_until = at + SPIKING_S
            if entry.presumed and entry.spike and entry.spike.has_jumped:
                entry.spike = entry.freeze = None
            if entry.limits:
                entry.limits.check(value, at, reading.time)
            if entry.freeze and entry.freeze.frozen(value, at) and (value or not entry.presumed):  # 0 may be a stop
                self._reject(entry, reading, faults.FROZEN)
            elif at < entry.spiking_until:
                entry.channel.fail(faults.SPIKE)
                self._sensor_alarms.bad(entry.name, faults.SPIKE, at, reading.time)
            elif not stamped or self._date(entry, reading, at):
                entry.channel.put(value, at)
        if reading.faults or self._sensor_alarms.unsettled:
            self._sensor_alarms.review(reading, at)

    def expire(self, at: float) -> None:
        for entry in self._inputs:
            if entry.channel.fault is None and at - entry.channel.at > entry.life_s:
                entry.channel.fail(faults.EXPIRED)

    def _date(self, entry: _Input, reading: Reading, at: float) -> bool:
        """Put a value's own sampling time on its channel. False if it should have one and has none."""
        if entry.name in self._stamps:
            sampled = reading.values.get(self._stamps[entry.name])
            if sampled is None:
                return False
        else:
            own = (reading.sampled or {}).get(entry.name)
            sampled = own.timestamp() if own else None
        entry.channel.stamp(sampled, at - reading.time.timestamp())
        return True

    @staticmethod
    def _reject(entry: _Input, reading: Reading, reason: str) -> None:
        reading.values[entry.name], reading.faults[entry.name] = None, reason
        entry.channel.fail(reason)
