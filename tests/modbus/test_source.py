"""The Modbus source asks again when the pipeline doubts a reading."""

import asyncio
from types import SimpleNamespace

import pytest
import uvloop

from edge_agent.core import faults
from edge_agent.simulator.servers.slaves import Slaves
from edge_agent.simulator.servers.slaves_io import serve_tcp
from edge_agent.sources import modbus
from tests.modbus.rig import plant
from tests.support.configs import config_from


@pytest.mark.parametrize("doubted", [1, 2])
def test_a_jump_is_read_again_without_waiting_for_the_next_poll(doubted, monkeypatch):
    monkeypatch.setattr(modbus, "POWER_ON_S", 0.05)
    times = []

    async def main(config):
        settled = asyncio.Event()

        def emit(_device, _values, reasons):
            times.append(asyncio.get_running_loop().time())
            if len(times) <= doubted:
                reasons["r0"] = faults.JUMP
            else:
                settled.set()

        source = modbus.ModbusSource(config, config.bus[0], config.device)
        source.start(SimpleNamespace(emit=emit, report=lambda _: None))
        await asyncio.wait_for(settled.wait(), 30)
        await source.stop()

    with serve_tcp(Slaves({1: {0: 850}}, "tcp")) as at:
        uvloop.run(main(config_from(plant(1, (0,), 1, "1h", f'tcp = "{at}"\ntimeout = "20s"'))))
    assert len(times) == doubted + 1
    assert doubted == 1 or times[2] - times[1] >= 0.045
