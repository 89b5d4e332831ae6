import asyncio
import socket
import subprocess
import sys

import pytest
import structlog

from edge_agent.core.errors import UserError
from edge_agent.mqtt.uplink import Uplink
from edge_agent.outputs import hub
from edge_agent.outputs.modbus_server.output import ModbusServerOutput
from edge_agent.outputs.output import OutputContext
from edge_agent.store.store import Store
from tests.outputs.plant import CATALOG, PLANT, reading
from tests.support.configs import config_from
from tests.support.processes import free_port


def test_an_absent_output_is_not_even_imported():
    script = f"""
import sys
from edge_agent.core.signal_catalog import SignalCatalog
from edge_agent.outputs.hub import build_outputs
from tests.support.configs import config_from

assert len(build_outputs(config_from({PLANT!r}), SignalCatalog({{}}, {{}}, {{}}))) == 1
print(*sys.modules)
"""
    root = __file__.rsplit("/", 3)[0]
    modules = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True, cwd=root
    ).stdout
    heavy = ("aiohttp", "google.protobuf", *(f"edge_agent.outputs.{table}" for table in hub.OUTPUTS if table != "mqtt"))
    assert "edge_agent.outputs.hub" in modules and not [name for name in modules.split() if name.startswith(heavy)]


@pytest.mark.parametrize(
    ("table", "keys", "library"), [("web", "", "aiohttp"), ("sparkplug", 'group = "g"', "google.protobuf")]
)
def test_a_missing_extra_is_named(monkeypatch, table, keys, library):
    monkeypatch.setitem(sys.modules, library, None)
    with pytest.raises(UserError, match=rf'not installed.*pip install "\.\[{table}\]"'):
        hub.describe(config_from(f"[{table}]\n{keys}\n{PLANT}"), CATALOG)


@pytest.mark.parametrize("table", ["[home_assistant]", '[sparkplug]\ngroup = "g"'])
def test_too_many_signals_are_refused_with_the_limit(table):
    signals = ", ".join(f'{{ name = "s{number}", topic = "t" }}' for number in range(2001))
    with pytest.raises(UserError, match="this output takes 2000"):
        hub.describe(config_from(f'{table}\n[[device]]\nname = "many"\nsignal = [{signals}]\n{PLANT}'), CATALOG)


def test_a_busy_port_is_tried_again_and_a_failing_output_is_logged_once_and_never_raises(tmp_path, monkeypatch):
    monkeypatch.setattr(hub, "RETRY_S", 0.01)
    for hook in ("handle", "beat"):
        monkeypatch.setattr(ModbusServerOutput, hook, lambda *_: 1 / 0)

    async def run(logs):
        with socket.create_server(("127.0.0.1", 0)) as squatter:
            tables = f'[modbus_server]\nlisten = "127.0.0.1:{squatter.getsockname()[1]}"\n'
            config = config_from(f"[mqtt]\nport = {free_port()}\n{tables}{PLANT}", tmp_path)
            context = OutputContext(store := Store(config, lambda _: None), Uplink(config), None, conditions.append)
            outputs = hub.OutputHub(config, CATALOG, context)
            await outputs.start()
            while "cannot start" not in str(logs):
                await asyncio.sleep(0.01)
        while "serving" not in str(logs):
            await asyncio.sleep(0.01)
        for _ in range(5):
            outputs.handle(reading())
            outputs.beat()
        await outputs.stop()
        await store.close()

    conditions = []
    with structlog.testing.capture_logs() as logs:
        asyncio.run(run(logs))
    assert [(one.active, "[modbus_server]" in one.message) for one in conditions] == [(True, True), (False, False)]
    assert [entry["event"] for entry in logs if entry["log_level"] == "error"] == [
        "an output cannot start, and keeps trying",
        "an output skipped an event",
        "an output skipped an update",
    ]
