"""Devices on an RS485 line or a Modbus TCP link."""

from edge_agent.config.fieldbus import Bus
from edge_agent.core.alarm_kinds import BUS
from edge_agent.core.events import Condition
from edge_agent.core.faults import JUMP
from edge_agent.core.health import BusHealth
from edge_agent.modbus.load import describe_load
from edge_agent.modbus.poller import Poller
from edge_agent.sources.source import Faults, Source, SourceContext, Values


class ModbusSource(Source[Bus]):
    def describe(self) -> list[str]:
        return describe_load(self.bus, self.devices)

    def start(self, context: SourceContext) -> None:
        def on_poll(device: str, values: Values, faults: Faults) -> None:
            context.emit(device, values, faults)
            if faults and JUMP in faults.values():
                self._poller.read_again(device)

        def on_problem(problem: str | None) -> None:
            context.report(Condition(self.bus.name, BUS, problem is not None, problem or "the bus is working"))

        self._poller = Poller(self.bus, self.devices, on_poll, on_problem)
        self._poller.start()

    async def stop(self) -> None:
        await self._poller.stop()

    def health(self) -> BusHealth:
        return self._poller.health()

    def stalled(self, at: float) -> bool:
        return self._poller.stalled(at)
