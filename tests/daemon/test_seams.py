"""A source and an output that the daemon has never heard of."""

import asyncio
from typing import ClassVar

from edge_agent.config import protocols
from edge_agent.config.protocols import Protocol
from edge_agent.config.sections.bus import BaseBus
from edge_agent.core.events import Alarm, Reading
from edge_agent.core.health import BusHealth
from edge_agent.daemon.gateway import RunningGateway
from edge_agent.daemon.prepared_config import prepare_config
from edge_agent.outputs import hub
from edge_agent.outputs.output import Output
from edge_agent.sources.source import Source
from tests.support.event_loop import on_loop, until
from tests.support.processes import free_port

CONFIG = """
gateway = {{ name = "t" }}
mqtt = {{ port = {port} }}
bus = [{{ name = "dial", set_to = {value} }}]
device = [{{ name = "toy", bus = "dial", signal = [{{ name = "level", field = "x", high = 70 }}] }}]
"""


class DialBus(BaseBus, frozen=True, kw_only=True):
    set_to: float


class Dial(Source[DialBus]):
    def start(self, context):
        async def poll():
            while True:
                context.emit("toy", {"level": self.bus.set_to}, {})
                await asyncio.sleep(0.01)

        self._polling = asyncio.create_task(poll())

    async def stop(self):
        self._polling.cancel()

    def health(self):
        return BusHealth(connected=True)


class Lamp(Output):
    seen: ClassVar[list] = []

    def __init__(self, live):
        pass

    def describe(self):
        return []

    async def start(self, context):
        pass

    def handle(self, event):
        self.seen.append(event)

    async def stop(self):
        pass


@on_loop
async def test_a_toy_source_reaches_a_toy_output_with_one_line_each(tmp_path, monkeypatch):
    # Each borrows a key that the config already has, where a real one would add its own.
    protocols.PROTOCOLS.append(Protocol(f"{__name__}:Dial", ("field",), DialBus, ("set_to",)))
    monkeypatch.setitem(hub.OUTPUTS, "warnings", hub.OutputKind(f"{__name__}:Lamp"))
    file, port = tmp_path / "agent.toml", free_port()
    try:
        file.write_text(CONFIG.format(port=port, value=20))
        gateway = RunningGateway(prepare_config(file))
        await gateway.start()
        await until(lambda: any(isinstance(one, Reading) and one.values == {"level": 20} for one in Lamp.seen))
        file.write_text(CONFIG.format(port=port, value=80))
        await gateway.reload(prepare_config(file))
        await until(lambda: any(isinstance(one, Alarm) and one.kind == "overheat" for one in Lamp.seen))
        await gateway.beat()
        await gateway.stop()
    finally:
        protocols.PROTOCOLS.pop()
    assert [one.buses["dial"].connected for one in Lamp.seen if hasattr(one, "buses")] == [True]
