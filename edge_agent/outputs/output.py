"""What the hub asks of an output."""

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING

from edge_agent.core.events import Event

if TYPE_CHECKING:
    from edge_agent.mqtt.uplink import Uplink
    from edge_agent.store.store import Store


class Output(ABC):
    """Built from a `LiveState` alone: the constructor validates, raising `UserError`, and opens nothing."""

    @abstractmethod
    def describe(self) -> list[str]:
        """Lines for `check`."""

    @abstractmethod
    async def start(self, uplink: "Uplink", store: "Store") -> None:
        """Called again if it raises. Events may already be in the live state."""

    def handle(self, event: Event) -> None:  # noqa: B027
        """Called once the event is in the live state."""

    def beat(self) -> None:  # noqa: B027
        """Called about once a second while the pipeline is alive."""

    @abstractmethod
    async def stop(self) -> None: ...
