"""Devices whose signals are an agent's data items."""

import asyncio
from collections.abc import Sequence

from edge_agent.config.sections.controls import MtConnectBus
from edge_agent.config.sections.device import Device, Signal
from edge_agent.config.settings import Config
from edge_agent.core.errors import UserError, suggest
from edge_agent.core.system.threads import Worker
from edge_agent.sources.controls.mtconnect.client import AgentClient
from edge_agent.sources.controls.mtconnect.documents import UNAVAILABLE, Machine, read_current
from edge_agent.sources.controls.polling import ControlReply, ControlSource, FaultReason, link_error
from edge_agent.sources.source import SourceContext

NO_VALUE = FaultReason(UNAVAILABLE)
NO_ITEM = FaultReason("the agent has no such data item")
NO_MACHINE = FaultReason("the agent has no such machine")
IN_SEVERAL_MACHINES = FaultReason("several machines have this data item: give the device a machine")
NAMED_TWICE = FaultReason("several data items have this name: give the id")


class MtConnectSource(ControlSource[MtConnectBus]):
    """`current` holds every latest value and needs no session, so an agent's restart needs no handling."""

    def __init__(self, config: Config, bus: MtConnectBus, devices: tuple[Device, ...]) -> None:
        super().__init__(config, bus, devices)
        self._client = AgentClient(bus)

    def describe(self) -> list[str]:
        items = sum(len(device.signal) for device in self.devices)
        return [f'Bus "{self.bus.name}": MTConnect at {self.bus.mtconnect}. Data items: {items}.']

    def start(self, context: SourceContext) -> None:
        self._worker = Worker(f"mtconnect {self.bus.name}")
        super().start(context)

    async def read(self, devices: Sequence[Device]) -> list[ControlReply]:
        try:
            async with asyncio.timeout(self.bus.timeout):
                return await self._worker.run(lambda: self._read(devices))
        except TimeoutError as error:
            self._hang_up()
            raise link_error(self.bus.mtconnect, error, self.bus.timeout) from None

    async def close(self) -> None:
        self._hang_up()
        self._worker.close()

    def _hang_up(self) -> None:
        self._client.interrupt()
        self._worker.run(self._client.close)

    def _read(self, devices: Sequence[Device]) -> list[ControlReply]:
        machines = self._client.get("current", read_current)
        return [_reply(self.bus.mtconnect, device, machines) for device in devices]


def _reply(url: str, device: Device, machines: list[Machine]) -> ControlReply:
    own = [machine for machine in machines if device.machine in (None, machine.name, machine.uuid)]
    if not own:
        cause = f'it has no machine "{device.machine}"' if device.machine else "it has no machine"
        error = UserError(url, cause, suggest(device.machine or "", (machine.name for machine in machines)))
        return ControlReply([NO_MACHINE] * len(device.signal), str(error))
    found = [_look_up(signal, own) for signal in device.signal]
    used = {machine for machine, _ in found if machine}
    outage = None
    if used and all(machine.lost for machine in used):
        cause = f"the agent has lost {', '.join(sorted(machine.name for machine in used))}"
        outage = str(UserError(url, cause, "Check that the control and its adapter are on"))
    return ControlReply([raw for _, raw in found], outage)


def _look_up(signal: Signal, machines: list[Machine]) -> tuple[Machine | None, str]:
    matches = [(machine, ids) for machine in machines if (ids := machine.find(signal.item or ""))]
    if len(matches) != 1:
        return None, IN_SEVERAL_MACHINES if matches else NO_ITEM
    machine, ids = matches[0]
    if len(ids) > 1:
        return None, NAMED_TWICE
    text = UNAVAILABLE if machine.lost else machine.values[ids[0]]
    # Only a state that names it turns UNAVAILABLE into a number, never "*".
    return machine, NO_VALUE if text == UNAVAILABLE and UNAVAILABLE not in signal.states else text
