"""The half of the pipeline that needs no model: from samples to trusted values, limit alarms and sensor alarms."""

import math
from datetime import datetime
from functools import partial
from typing import Any

import msgspec
import structlog
from msgspec import Struct

from edge_agent.config.sections.limits import Limits
from edge_agent.config.sections.recipes import Recipe
from edge_agent.config.settings import Config
from edge_agent.config.staleness import lifetime_s
from edge_agent.core.alarm_kinds import EARLY_WARNING, SENSOR
from edge_agent.core.events import SignalState
from edge_agent.pipeline.alarms.book import AlarmBook
from edge_agent.pipeline.alarms.limits import LimitAlarms, SavedLimits
from edge_agent.pipeline.alarms.machine_state import MachineState
from edge_agent.pipeline.alarms.modes import OperatingMode, SavedMode
from edge_agent.pipeline.rechecks import Rechecks
from edge_agent.pipeline.signals.channels import Channels
from edge_agent.pipeline.signals.conditioning import Conditioner, SavedInput, SignalInput
from edge_agent.pipeline.signals.shortcut import QuietStretches

VERSION = 1
BRIEF_S = 60  # timers pause over a downtime this short; after a longer one, nobody knows what the value did meanwhile

log = structlog.get_logger()


class SavedMonitor(Struct, kw_only=True):
    """Every table is by full signal name. Moments are on the clock on which the snapshot was taken `at`."""

    version: int
    at: float
    inputs: dict[str, SavedInput]
    limits: dict[str, SavedLimits]
    modes: dict[str, SavedMode]
    machine_states: dict[str, tuple[float, float]]  # the value, and when it expires


class Monitor:
    def __init__(self, config: Config, limited: dict[str, Limits], channels: Channels, book: AlarmBook) -> None:
        """Build it after everything that asks for a channel: signals that nothing watches are passed by."""
        self.rechecks = Rechecks()
        self.changed: set[str] = set()  # the signals whose state may be news
        self._book, self._channels = book, channels
        self._told: dict[str, tuple[object, ...]] = {}
        self._states: dict[str, MachineState] = {}
        self._modes = self._make_modes(config, config.own_limits | limited)
        self.limits: dict[str, LimitAlarms] = {}
        for name in limited:
            polled = name not in config.signals or config.device_of(name).bus is not None
            self.limits[name] = LimitAlarms(name, channels, book, self.rechecks, self._modes.get(name), polled)
        self.inputs: dict[str, SignalInput] = {}
        self.conditioners: dict[str, Conditioner] = {}
        references = {name for watch in self.limits.values() for name in watch.references}
        used = set(channels)
        for device in config.device:
            names = [f"{device.name}.{signal.name}" for signal in device.signal]
            for name, signal in zip(names, device.signal, strict=True):
                self.inputs[name] = entry = SignalInput(device, signal, channels[name], book, self.rechecks)
                entry.limits, entry.state = self.limits.get(name), self._states.get(name)
            # A limit that looks at another signal must see that one's value from the same poll.
            names.sort(key=lambda name: (name not in self._states, name not in references))
            self.conditioners[device.name] = Conditioner([self.inputs[name] for name in names], used)

    def shortcut(self, config: Config) -> QuietStretches:
        return QuietStretches(config, self.inputs)

    def rouse(self) -> None:
        """The alarms that stand have changed behind its back, so each signal needs a full look."""
        for watch in self.limits.values():
            watch.rouse()
        for conditioner in self.conditioners.values():
            conditioner.rouse()

    def start(self, at: float, time: datetime) -> None:
        for state in self._states.values():
            state.start(at)
            self.rechecks.add(state.recheck, at)
        for name, mode in self._modes.items():
            kinds = self.limits[name].kinds if name in self.limits and mode.awaited else ()
            if any(self._book.holds(name, kind) for kind in kinds):  # newer than what was saved before a kill
                mode.forget_changeover()
            mode.update(at, time)

    def take_states(self, time: datetime) -> list[SignalState]:
        news = []
        for name in sorted(self.changed):
            channel, suppressed = self._channels[name], name in self._modes and bool(self._modes[name].suppression)
            limits, recipe, off = channel.limits.levels, channel.recipe, channel.off
            if self._told.get(name) != (gist := (limits, recipe, off, suppressed)):
                self._told[name] = gist
                news.append(
                    SignalState(signal=name, time=time, limits=limits, recipe=recipe, off=off, suppressed=suppressed)
                )
        self.changed.clear()
        return news

    def snapshot(self, at: float) -> Any:
        saved = SavedMonitor(
            version=VERSION,
            at=at,
            inputs={name: entry.snapshot() for name, entry in self.inputs.items() if entry.has_history},
            limits={name: watch.snapshot() for name, watch in self.limits.items()},
            modes={name: mode.snapshot() for name, mode in self._modes.items()},
            machine_states={name: (state.value, state.expires) for name, state in self._states.items()},
        )
        return msgspec.to_builtins(saved)

    def restore(self, state: Any, at: float, downtime_s: float, rescaled: set[str]) -> None:
        try:
            saved = msgspec.convert(state, SavedMonitor)
        except msgspec.ValidationError as error:
            log.warning("saved alarm timers are unusable, and start afresh", error=str(error))
            return
        if saved.version != VERSION:
            return
        shift_s, brief = at - saved.at, downtime_s < BRIEF_S
        for name in (self.inputs.keys() & saved.inputs.keys()) - rescaled:
            self.inputs[name].restore(saved.inputs[name], shift_s, brief)
        for name in (self.limits.keys() & saved.limits.keys()) - rescaled if brief else ():
            self.limits[name].restore(saved.limits[name], shift_s)
        self.changed |= (saved.modes.keys() - self._modes.keys()) & self.inputs.keys()  # or the old state would stand
        for name in self._modes.keys() & saved.modes.keys():
            self._modes[name].restore(saved.modes[name], at, shift_s, brief)
        for name in self._states.keys() & saved.machine_states.keys() if math.isfinite(downtime_s) else ():
            value, expires = saved.machine_states[name]
            self._states[name].restore(value, expires - saved.at - downtime_s, at)

    def _make_modes(self, config: Config, own_limits: dict[str, Limits]) -> dict[str, OperatingMode]:
        recipes: dict[str, list[Recipe]] = {}
        for recipe in config.recipe:
            for name in recipe.limits:
                recipes.setdefault(name, []).append(recipe)
        modes = {}
        for name, own in own_limits.items():
            rules = (own.suppress_when, own.off_when, *(recipe.when for recipe in recipes.get(name, ())))
            if signals := [rule.signal for rule in rules if rule]:
                for signal in set(signals) - self._states.keys():
                    lifetime = lifetime_s(config.device_of(signal), config.signals[signal])
                    self._states[signal] = MachineState(lifetime, _is_polled(config, signal))
                states = {signal: self._states[signal] for signal in signals}
                poll_s = float(config.device_of(name).poll) if name in config.signals else 0.0
                modes[name] = OperatingMode(self._channels[name], own, recipes.get(name, []), states, poll_s)
                modes[name].on_change = partial(self._follow, name)
        return modes

    def _follow(self, name: str, at: float, time: datetime) -> None:
        self.changed.add(name)
        if watch := self.limits.get(name):
            watch.follow_mode(at, time)
            if why := watch.suppression():
                self._book.clear(name, EARLY_WARNING, why, time, "suppressed")
        if self._channels[name].off:
            self._book.clear(name, SENSOR, "The machine is off", time, "suppressed")


def _is_polled(config: Config, signal: str) -> bool:
    if formula := config.formulas.get(signal):
        return all(_is_polled(config, name) for name in formula.inputs)
    return config.device_of(signal).bus is not None
