"""What the daemon asks of a protocol, and what it gives one."""

from abc import ABC, abstractmethod
from datetime import datetime
from typing import Protocol

from edge_agent.config.sections.bus import BaseBus
from edge_agent.config.sections.device import Device
from edge_agent.config.settings import Config
from edge_agent.core.events import Condition
from edge_agent.core.health import BusHealth

Values = dict[str, float | None]
Faults = dict[str, str]
Sampled = dict[str, datetime]


class SourceContext(Protocol):
    """Where a source hands in what it finds. A bad value is None, with its reason in `faults`. Nothing here raises."""

    def emit(self, device: str, values: Values, faults: Faults, sampled: Sampled | None = None) -> None:
        """One poll of a whole device: `check` and `publish` in one."""

    def check(self, device: str, values: Values, faults: Faults, sampled: Sampled | None = None) -> bool:
        """New values of some of a device's signals meet their limits. True if an alarm changed: publish at once then.

        What the pipeline does not believe becomes a fault, in these very dicts.
        """

    def publish(self, device: str, values: Values, faults: Faults, sampled: Sampled | None = None) -> None:
        """Store and send a whole device's values, which have been checked."""

    def report(self, condition: Condition) -> None:
        """Such as `Condition(bus.name, BUS, True, why)`. Repeats are harmless."""


class Source[B: BaseBus | None](ABC):
    """Reads the devices of one bus, or all those of a protocol that has no bus.

    The constructor opens nothing, since `check` calls it too. It may raise `UserError`.
    """

    def __init__(self, config: Config, bus: B, devices: tuple[Device, ...]) -> None:
        self.config, self.bus, self.devices = config, bus, devices

    def describe(self) -> list[str]:
        """Lines for `check`."""
        return []

    @abstractmethod
    def start(self, context: SourceContext) -> None:
        """Returns at once. From now on the source reconnects by itself, for ever."""

    @abstractmethod
    async def stop(self) -> None:
        """On return, its port is free for a successor."""

    def accepts(self, config: Config, bus: B, devices: tuple[Device, ...]) -> bool:
        """At a reload: True to go on running under these settings, False to be stopped and built anew."""
        return (bus, devices) == (self.bus, self.devices)

    def reconfigure(self, config: Config, devices: tuple[Device, ...]) -> None:
        """After a reload that it accepted. A new pipeline, which has seen no value yet, now takes the readings."""
        self.config, self.devices = config, devices

    def health(self) -> BusHealth | None:
        return None

    def stalled(self, at: float) -> bool:
        """True has it stopped and built anew."""
        return False
