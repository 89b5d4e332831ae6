"""Signals that are calculated from others."""

import math
from collections.abc import Callable, Iterable
from datetime import datetime

from edge_agent.config.formulas import Formula
from edge_agent.config.settings import Config
from edge_agent.core import faults
from edge_agent.core.events import Reading

GATHER_S = 0.25  # for the readings of several devices that belong to one moment
EARLY = 0.9  # of a poll: inputs that come once a poll, give or take, are all passed on


class Formulas:
    """Calculates whenever an input is read, and gives each device's reading at most once a poll."""

    def __init__(self, config: Config, condition: Callable[[Reading, float], bool]) -> None:
        """`condition` checks a reading in place, and tells whether that changed an alarm."""
        self.due = math.inf
        self._condition = condition
        self._formulas = config.formulas
        self._users: dict[str, dict[str, list[str]]] = {}  # by device and signal: the formulas that it enters
        for name, formula in self._formulas.items():
            for device, _, signal in (source.partition(".") for source in formula.inputs):
                self._users.setdefault(device, {}).setdefault(signal, []).append(name)
        devices = {config.device_of(name) for name in self._formulas}
        self._sources = self._users.keys() - {device.name for device in devices}
        self._polls = {device.name: float(device.poll) for device in devices}
        self._results: dict[str, dict[str, float | str]] = {
            device.name: {signal.name: faults.NO_READING for signal in device.signal} for device in devices
        }
        self._values: dict[str, float] = {}
        self._faults = {name: faults.NO_READING for formula in self._formulas.values() for name in formula.inputs}
        self._outdated: set[str] = set()
        self._heard: set[str] = set()
        self._calculate_at = math.inf
        self._owed: dict[str, float] = {}  # device -> when its next reading is due
        self._given_at = dict.fromkeys(self._polls, -math.inf)

    def hear(self, reading: Reading, at: float) -> None:
        if self._note(reading):
            self._heard.add(reading.device)
            self._calculate_at = at if self._heard >= self._sources else min(self._calculate_at, at + GATHER_S)
            self.due = min(self.due, self._calculate_at)

    def step(self, at: float, time: datetime) -> list[Reading]:
        if at >= self._calculate_at:
            self._calculate_at = math.inf
            self._heard.clear()
            for name, formula in self._formulas.items():  # each comes after those that it rests on
                if name in self._outdated:
                    self._calculate(name, formula, at, time)
            self._outdated.clear()
        ready = sorted(device for device, due in self._owed.items() if due <= at)
        for device in ready:
            self._given_at[device] = at
            del self._owed[device]
        self.due = min([self._calculate_at, *self._owed.values()])
        return [_reading(device, self._results[device].items(), time) for device in ready]

    def _note(self, reading: Reading) -> bool:
        """Whether it holds any input."""
        if (users := self._users.get(reading.device)) is None:
            return False
        signals = users.keys() & reading.values.keys()
        for signal in signals:
            name, value = f"{reading.device}.{signal}", reading.values[signal]
            if value is None:
                self._faults[name] = reading.faults.get(signal, faults.NO_READING)
            else:
                self._values[name] = value
                self._faults.pop(name, None)
            self._outdated.update(users[signal])
        return bool(signals)

    def _calculate(self, name: str, formula: Formula, at: float, time: datetime) -> None:
        device, _, signal = name.partition(".")
        reading = _reading(device, [(signal, self._evaluate(formula))], time)
        urgent = self._condition(reading, at)
        self._note(reading)
        value = reading.values[signal]
        self._results[device][signal] = reading.faults[signal] if value is None else value
        due = at if urgent else self._given_at[device] + EARLY * self._polls[device]
        self._owed[device] = min(due, self._owed.get(device, math.inf))

    def _evaluate(self, formula: Formula) -> float | str:
        """The value, or why there is none: a null input passes on its own reason."""
        for name in formula.inputs if self._faults else ():
            if name in self._faults:
                return self._faults[name]
        try:
            value = float(f"{formula.evaluate(self._values):.12g}")  # without the noise of binary fractions
        except ZeroDivisionError:
            return "division by zero"
        except (ValueError, OverflowError):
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
