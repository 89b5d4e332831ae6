"""Devices on an RS485 line or a Modbus TCP link."""

import asyncio

from edge_agent.config.fieldbus import Bus
from edge_agent.core.alarm_kinds import BUS
from edge_agent.core.events import Condition
from edge_agent.core.faults import JUMP
from edge_agent.core.health import BusHealth
from edge_agent.core.jumps import POWER_ON_S
from edge_agent.modbus.load import describe_load
from edge_agent.modbus.poller import Poller
from edge_agent.sources.source import Faults, Source, SourceContext, Values


class ModbusSource(Source[Bus]):
    def describe(self) -> list[str]:
        return describe_load(self.bus, self.devices)

    def start(self, context: SourceContext) -> None:
        self._second_reads: dict[str, asyncio.TimerHandle] = {}

        def on_poll(device: str, values: Values, faults: Faults) -> None:
            context.emit(device, values, faults)
            if faults and JUMP in faults.values():
                self._confirm_jump(device)
            elif device in self._second_reads:
                self._second_reads.pop(device).cancel()

        def on_problem(problem: str | None) -> None:
            context.report(Condition(self.bus.name, BUS, problem is not None, problem or "the bus is working"))

        self._poller = Poller(self.bus, self.devices, on_poll, on_problem)
        self._poller.start()

    async def stop(self) -> None:
        for timer in self._second_reads.values():
            timer.cancel()
        await self._poller.stop()

    def health(self) -> BusHealth:
        return self._poller.health()

    def stalled(self, at: float) -> bool:
        return self._poller.stalled(at)

    def _confirm_jump(self, device: str) -> None:
        """Read it again at once. If that settles nothing, once more when its probe has had time to measure anew."""

        def second_read() -> None:
            del self._second_reads[device]
            self._poller.read_again(device)

        if device not in self._second_reads:
            self._second_reads[device] = asyncio.get_running_loop().call_later(POWER_ON_S, second_read)
            self._poller.read_again(device)
