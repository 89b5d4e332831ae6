"""Devices on an RS485 line or a Modbus TCP link."""

from edge_agent.config.fieldbus import Bus
from edge_agent.core.health import BusHealth
from edge_agent.modbus.load import describe_load
from edge_agent.modbus.poller import Poller
from edge_agent.sources.source import Source, SourceContext


class ModbusSource(Source[Bus]):
    def describe(self) -> list[str]:
        return describe_load(self.bus, self.devices)

    def start(self, context: SourceContext) -> None:
        self._poller = Poller(self.bus, self.devices, context.emit, context.report)
        self._poller.start()

    async def stop(self) -> None:
        await self._poller.stop()

    def health(self) -> BusHealth:
        return self._poller.health()

    def stalled(self, at: float) -> bool:
        return self._poller.stalled(at)
