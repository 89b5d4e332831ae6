"""Whether the machine is in the state that keeps a signal's alarms quiet."""

import math

from edge_agent.config.limits import Suppress
from edge_agent.core import faults
from edge_agent.core.alarm_kinds import SENSOR
from edge_agent.pipeline.alarms.book import AlarmBook
from edge_agent.pipeline.signals.channels import Channel

FIRST_READING_S = 10


class MachineState:
    """A state that cannot be read suppresses nothing, but a lost frame or a reload does not make it unknown."""

    def __init__(self, rule: Suppress, channel: Channel, book: AlarmBook) -> None:
        self._rule, self._channel, self._book = rule, channel, book
        self._awaited_until = math.inf
        channel.listeners.append(self._remember)

    def awaited(self, at: float) -> bool:
        """Whether its first reading is about to come, and is worth waiting for."""
        self._awaited_until = min(self._awaited_until, at + FIRST_READING_S)
        unread = self._channel.fault == faults.NO_READING and self._channel.name not in self._book.machine_states
        return unread and at < self._awaited_until

    def suppression(self) -> str | None:
        rule, name, fault = self._rule, self._channel.name, self._channel.fault
        if fault and (self._book.holds(name, SENSOR) or not (fault == faults.NO_READING or fault in faults.PASSING)):
            self._book.machine_states.pop(name, None)
        value = self._book.machine_states.get(name, math.nan)
        below = rule.below is not None and value < rule.below
        above = rule.above is not None and value > rule.above
        return f"Suppressed while {name} is {value:g}" if below or above or value == rule.equals else None

    def _remember(self, channel: Channel) -> None:
        self._book.machine_states[channel.name] = channel.value
