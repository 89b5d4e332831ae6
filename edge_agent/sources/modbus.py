"""Devices on an RS485 line or a Modbus TCP link."""

import asyncio

from edge_agent.config.sections.modbus import ModbusBus
from edge_agent.core.alarm_kinds import BUS
from edge_agent.core.events import Condition
from edge_agent.core.faults import JUMP
from edge_agent.core.health import BusHealth
from edge_agent.core.jump_confirmation import POWER_ON_S
from edge_agent.modbus.load import describe_load
from edge_agent.modbus.poller import Poller
from edge_agent.sources.source import Faults, Source, SourceContext, Values


class ModbusSource(Source[ModbusBus]):
    def describe(self) -> list[str]:
        return describe_load(self.bus, self.devices)

    def start(self, context: SourceContext) -> None:
        self._context = context
        self._rereads: dict[str, asyncio.TimerHandle | None] = {}  # devices whose jump is not yet confirmed
        self._poller = Poller(self.bus, self.devices, self._on_poll, self._on_problem)
        self._poller.start()

    async def stop(self) -> None:
        await self._poller.stop()

    def health(self) -> BusHealth:
        return self._poller.health()

    def stalled(self, at: float) -> bool:
        return self._poller.stalled(at)

    def _on_poll(self, device: str, values: Values, faults: Faults) -> None:
        """A jump is read again at once. If that does not settle it, once more when the probe has measured anew."""
        self._context.emit(device, values, faults)
        if not (faults or self._rereads):
            return
        again = device in self._rereads
        if timer := self._rereads.pop(device, None):
            timer.cancel()
        if JUMP not in faults.values():
            return
        if again:
            self._rereads[device] = asyncio.get_running_loop().call_later(POWER_ON_S, self._poller.read_again, device)
        else:
            self._rereads[device] = None
            self._poller.read_again(device)

    def _on_problem(self, problem: str | None) -> None:
        self._context.report(Condition(self.bus.name, BUS, problem is not None, problem or "the bus is working"))
