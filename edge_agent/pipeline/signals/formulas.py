"""Signals that are calculated from others."""

import heapq
import itertools
import math
from collections.abc import Iterable, Mapping
from datetime import datetime

from edge_agent.config.formulas import Formula
from edge_agent.config.settings import Config
from edge_agent.core import faults
from edge_agent.core.events import Reading
from edge_agent.pipeline.alarms.book import AlarmBook
from edge_agent.pipeline.signals.conditioning import OFF_SCALE, Conditioner, SignalInput

GATHER_S = 0.25  # for inputs that belong to one moment, but come in separate readings
BEYOND_RANGE = {faults.OUT_OF_RANGE, *OFF_SCALE}
FAR = 1e6  # past any sensor's range
EARLY = 0.9  # of a poll: inputs that come once a poll, give or take, are all passed on


class Formulas:
    """Calculates whenever inputs are read, and gives each device's reading at most once a poll."""

    def __init__(
        self,
        config: Config,
        conditioners: Mapping[str, Conditioner],
        inputs: Mapping[str, SignalInput],
        book: AlarmBook,
    ) -> None:
        self.due = math.inf
        self._conditioners, self._inputs, self._book = conditioners, inputs, book
        self._formulas = list(config.formulas.items())  # each comes after those that it rests on
        self._users: dict[str, dict[str, list[int]]] = {}  # by device and signal: the formulas that it enters
        for index, (_, formula) in enumerate(self._formulas):
            for device, _, signal in (name.partition(".") for name in formula.inputs):
                self._users.setdefault(device, {}).setdefault(signal, []).append(index)
        devices = {config.device_of(name) for name in config.formulas}
        self._polls = {device.name: float(device.poll) for device in devices}
        self._results: dict[str, dict[str, float | str]] = {
            device.name: {signal.name: faults.NO_READING for signal in device.signal} for device in devices
        }
        self._values: dict[str, float] = {}
        self._faults = {name: faults.NO_READING for _, formula in self._formulas for name in formula.inputs}
        self._gathering: dict[int, tuple[float, set[str]]] = {}  # until when, and the inputs so far; oldest first
        self._ready: list[int] = []  # a heap
        self._owed: dict[str, float] = {}  # device -> when its next reading is due
        self._given_at = dict.fromkeys(self._polls, -math.inf)

    def make_way(self, reading: Reading, at: float) -> None:
        """Before it is fed: calculate with the values that it will replace, or a peak in a burst would be lost."""
        if not (self._ready or self._gathering):
            return
        users = self._users.get(reading.device, {})
        for signal in users.keys() & reading.values.keys():
            for index in users[signal]:
                if index in self._gathering and f"{reading.device}.{signal}" in self._gathering[index][1]:
                    self._queue(index)
        self._calculate_ready(at, reading.time)

    def hear(self, reading: Reading, at: float) -> None:
        if (users := self._users.get(reading.device)) is None:
            return
        for signal in users.keys() & reading.values.keys():
            name, value = f"{reading.device}.{signal}", reading.values[signal]
            if value is None:
                self._faults[name] = reading.faults.get(signal, faults.NO_READING)
            else:
                self._values[name] = value
                self._faults.pop(name, None)
            for index in users[signal]:
                self._gather(index, name, at)

    def step(self, at: float, time: datetime) -> list[Reading]:
        for index in list(itertools.takewhile(lambda each: self._gathering[each][0] <= at, self._gathering)):
            self._queue(index)
        self._calculate_ready(at, time)
        devices = sorted(device for device, due in self._owed.items() if due <= at)
        for device in devices:
            self._given_at[device] = at
            del self._owed[device]
        self.due = min([next(iter(self._gathering.values()), (math.inf,))[0], *self._owed.values()])
        return [_reading(device, self._results[device].items(), time) for device in devices]

    def _gather(self, index: int, name: str, at: float) -> None:
        """A formula waits for its other inputs, but not if this one has come twice meanwhile."""
        until, heard = self._gathering.setdefault(index, (at + GATHER_S, set()))
        if name in heard or len(heard) + 1 == len(self._formulas[index][1].inputs):
            self._queue(index)
            until = at
        heard.add(name)
        self.due = min(self.due, until)

    def _queue(self, index: int) -> None:
        del self._gathering[index]
        heapq.heappush(self._ready, index)

    def _calculate_ready(self, at: float, time: datetime) -> None:
        last = None
        while self._ready:
            if (index := heapq.heappop(self._ready)) != last:
                self._calculate(last := index, at, time)

    def _calculate(self, index: int, at: float, time: datetime) -> None:
        name, formula = self._formulas[index]
        device, _, signal = name.partition(".")
        lost = [each for each in formula.inputs if each in self._faults] if self._faults else None
        result = self._faults[lost[0]] if lost else _evaluate(formula, self._values)
        reading, alarms = _reading(device, [(signal, result)], time), len(self._book.pending)
        if lost:
            self._inputs[name].lose(str(result), at, time, self._off_scale(formula, lost))
        else:
            self._conditioners[device].feed(reading, at)
        urgent = len(self._book.pending) > alarms
        self.hear(reading, at)
        value = reading.values[signal]
        self._results[device][signal] = reading.faults[signal] if value is None else value
        due = at if urgent else self._given_at[device] + EARLY * self._polls[device]
        self._owed[device] = min(due, self._owed.get(device, math.inf))
        self.due = min(self.due, due)

    def _off_scale(self, formula: Formula, lost: list[str]) -> int:
        """The side to which the result has gone, if each of its lost inputs has left its sensor's range."""
        sides = {name: self._inputs[name].off_scale for name in lost if self._faults[name] in BEYOND_RANGE}
        if len(sides) < len(lost) or any(name not in self._values for name in formula.inputs):
            return 0
        last = {name: self._values[name] for name in formula.inputs}
        before = _evaluate(formula, last)
        after = _evaluate(formula, last | {name: side * FAR + last[name] for name, side in sides.items()})
        return 0 if isinstance(before, str) or isinstance(after, str) else (after > before) - (after < before)


def _evaluate(formula: Formula, values: dict[str, float]) -> float | str:
    """The value, or why there is none."""
    try:
        value = float(f"{formula.evaluate(values):.12g}")  # without the noise of binary fractions
    except ZeroDivisionError:
        return "division by zero"
    except ValueError, OverflowError:
        return faults.NOT_A_NUMBER
    return value if math.isfinite(value) else faults.NOT_A_NUMBER


def _reading(device: str, results: Iterable[tuple[str, float | str]], time: datetime) -> Reading:
    reading = Reading(device, time, False, 0, {}, {})
    for signal, result in results:
        if isinstance(result, str):
            reading.values[signal], reading.faults[signal] = None, result
        else:
            reading.values[signal] = result
    return reading
