"""What the hub asks of an output, and what it gives one."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from edge_agent.core.commands import Command
from edge_agent.core.events import Condition, Event
from edge_agent.mqtt.uplink import Uplink
from edge_agent.store.store import Store


@dataclass(frozen=True)
class OutputContext:
    store: Store  # an output that must miss nothing takes a cursor of it
    uplink: Uplink
    carry_out: Callable[[Command], str]  # returns the reply, or raises `CommandRefused`
    report: Callable[[Condition], None]
    kept: dict[str, Any] = field(default_factory=dict)  # by table: what outlasts a reload even if the disk has failed


class Output(ABC):
    """Built from a `LiveState` alone: the constructor validates, raising `UserError`, and opens nothing.

    Outputs are stopped and built anew at each reload. One that cannot be built or started is left out, with an alarm,
    and tried again.
    """

    @abstractmethod
    def describe(self) -> list[str]:
        """Lines for `check`, which alone calls this. It may take its time, and raise `UserError`."""

    @abstractmethod
    async def start(self, context: OutputContext) -> None:
        """Events may already be in the live state."""

    def handle(self, event: Event) -> None:  # noqa: B027
        """Called once the event is in the log and the live state."""

    def beat(self) -> None:  # noqa: B027
        """Called about once a second while the pipeline is alive."""

    @abstractmethod
    async def stop(self) -> None: ...
