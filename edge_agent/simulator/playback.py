"""A recording as the registers of Modbus slaves: one unit for each device, its signals side by side from address 0."""

import functools
import itertools
import math
import struct
import time
from collections.abc import Callable, Sequence

import numpy as np

from edge_agent.modbus.pdu import Read
from edge_agent.simulator.recording import Instrument, Recording
from edge_agent.simulator.servers.slaves import Registers

NO_READING = 0x8000
SAMPLED = "sampled"  # after a lab's values: when their sample was taken, as a uint32 of Unix seconds
_FORMATS = {"int16": ">h", "float32": ">f", "float64": ">d"}


class PlayedDevice:
    def __init__(self, recording: Recording, name: str, unit: int) -> None:
        self.name, self.unit = name, unit
        self.columns = [index for index, each in enumerate(recording.instruments) if each.device == name]
        self.instruments = [recording.instruments[index] for index in self.columns]
        sizes = (struct.calcsize(_FORMATS[each.type]) // 2 for each in self.instruments)
        *self.addresses, self.end = itertools.accumulate(sizes, initial=0)
        self.lab_delay_s = self.instruments[0].lab_delay_s
        if self.lab_delay_s is not None:
            self.samples = np.flatnonzero(np.isfinite(recording.values[:, self.columns[0]]))


def devices_of(recording: Recording) -> list[PlayedDevice]:
    names = dict.fromkeys(instrument.device for instrument in recording.instruments)
    return [PlayedDevice(recording, name, unit) for unit, name in enumerate(names, 1)]


class Playback:
    """It rests at `from_s` until `start`. At the end it goes back there if it loops; if not, nothing has a reading."""

    def __init__(
        self,
        recording: Recording,
        from_s: float = 0,
        speed: float = 1,
        loop: bool = False,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self.recording, self.speed = recording, speed
        self._from_s, self._loop, self._clock = from_s, loop, clock
        self._started, self._started_unix = math.inf, time.time()

    def start(self) -> None:
        self._started, self._started_unix = self._clock(), time.time()

    @property
    def lap_s(self) -> float:
        """How long one pass takes on the real clock."""
        return (self.recording.length_s - self._from_s) / self.speed

    @property
    def elapsed_s(self) -> float:
        return max(self._clock() - self._started, 0)

    def position(self) -> tuple[int, float]:
        """The passes completed, and the seconds into the recording."""
        laps, elapsed = divmod(self.elapsed_s, self.lap_s) if self._loop else (0, self.elapsed_s)
        return int(laps), self._from_s + elapsed * self.speed

    def units(self) -> dict[int, Registers]:
        return {device.unit: functools.partial(self._answer, device) for device in devices_of(self.recording)}

    def values(self) -> dict[str, dict[str, float]]:
        """Each device's signals as they stand now. NaN where there is no reading."""
        found = {}
        for device in devices_of(self.recording):
            values, sampled = self._row(device)
            found[device.name] = {each.name: value for each, value in zip(device.instruments, values, strict=True)}
            if sampled is not None:
                found[device.name][SAMPLED] = sampled
        return found

    def _row(self, device: PlayedDevice) -> tuple[list[float], int | None]:
        """Its values, and for a lab when their sample was taken."""
        recording, (laps, now) = self.recording, self.position()
        row, sampled = np.searchsorted(recording.seconds, now, "right") - 1, None
        standing = now - recording.seconds[row] <= recording.hold_s and now < recording.length_s
        if device.lab_delay_s is not None:
            known = np.searchsorted(recording.seconds[device.samples], now - device.lab_delay_s, "right")
            row = device.samples[max(int(known) - 1, 0)]  # the first is known from the start
            into_lap_s = (recording.seconds[row] - self._from_s) / self.speed
            sampled = int(self._started_unix + laps * self.lap_s + into_lap_s)
        values = recording.values[row, device.columns] if standing else np.full(len(device.columns), np.nan)
        return values.tolist(), sampled

    def _answer(self, device: PlayedDevice, read: Read) -> Sequence[int]:
        values, sampled = self._row(device)
        stamp = b"" if sampled is None else struct.pack(">I", sampled)
        data = b"".join(map(_encode, device.instruments, values, strict=True)) + stamp
        return struct.unpack(f">{len(data) // 2}H", data)[read.address : read.address + read.quantity]


def _encode(instrument: Instrument, value: float) -> bytes:
    if instrument.type != "int16":
        return struct.pack(_FORMATS[instrument.type], value)
    count = value / instrument.resolution
    return struct.pack(">h", round(count)) if abs(count) < NO_READING - 0.5 else NO_READING.to_bytes(2)
