import os
import re
import signal
import socket
import subprocess
import urllib.request
from pathlib import Path

import psutil
import pytest

from edge_agent.backtest.feed import feed
from edge_agent.config.load import load_config
from edge_agent.core.events import Alarm, Forecast
from edge_agent.pipeline.pipeline import Pipeline
from edge_agent.simulator.demo import gateway
from edge_agent.simulator.demo.narrator import Narrator
from edge_agent.simulator.demo.ports import claim_port
from edge_agent.simulator.demo.shift import SPEED, demo_shift
from edge_agent.tables.table import Table
from tests.support.processes import AGENT, free_port, wait_for
from tests.support.servers.broker import Client


@pytest.fixture
def scratch(tmp_path):
    (tmp_path / "scratch").mkdir()
    return tmp_path / "scratch"


def start(processes, scratch, *words):
    return processes.start("demo", *words, cwd=scratch, env=os.environ | {"TMPDIR": str(scratch)})


def test_the_warnings_of_two_rounds_come_true(tmp_path):
    """The demo's own config and shift, on a handed-in clock."""
    playback, _ = demo_shift()
    recording, opens = playback.recording, int(playback.position()[1])
    rows = slice(opens, opens + 320 * SPEED, int(gateway.POLL_S * SPEED))
    table = Table(recording.names, recording.values[rows], recording.seconds[rows] / SPEED, gateway.POLL_S)
    columns = {f"{each.device}.{each.name}": table.column(each.name) for each in recording.instruments}
    pipeline = Pipeline(load_config(gateway.write_config(tmp_path, playback, Path("line"), 1883, 8080)))
    raised, promised = [], {}
    for _, at, _, events in feed(pipeline, table, columns):
        for event in events:
            if isinstance(event, Alarm) and event.change == "raised" and event.kind in ("early-warning", "overheat"):
                raised.append((event.kind, at))
            elif isinstance(event, Forecast):
                assert event.model == "builtin"
                promised[at] = event.time_to_limit_s

    assert [kind for kind, _ in raised] == ["early-warning", "overheat"] * 2
    (_, warned), (_, crossed), (_, warned_again), (_, crossed_again) = raised
    assert warned + 8 < crossed < 45
    assert promised[warned] == pytest.approx(crossed - warned, rel=0.5)
    assert crossed_again - warned_again > 5


def test_a_warning_without_a_time_is_told_without_one():
    narrator = Narrator(*demo_shift(), colour=False)
    list(narrator.hear("readings/drive", {"values": {"rpm": 9000}}, 0))
    path = {"value": [66], "low": [60], "high": [72], "horizon_s": [30]}
    messages = [
        ("forecast/head.bearing", path | {"outlook": "reaching-limit", "time_to_limit_s": None}),
        *(("events", {"kind": kind, "active": True, "message": "hot"}) for kind in ("early-warning", "overheat")),
    ]
    status, warning, overheat = ([*narrator.hear(*message, 5 * turn)][-1] for turn, message in enumerate(messages))
    assert status.endswith("the warning still stands")
    assert warning.endswith("EARLY WARNING: hot") and overheat.endswith("The warning came 5 s ago.")


def test_the_demo_warns_overheats_and_leaves_nothing_behind(processes, scratch):
    port, web_port = free_port(), free_port()
    demo = start(processes, scratch, "--mqtt-port", port, "--web-port", web_port)
    wait_for(lambda: " rpm " in demo.log.read_text(), "the first forecast", timeout=60)
    (daemon,) = psutil.Process(demo.pid).children()
    client = Client(port, "edge/demo/#", None)
    wait_for(lambda: "OVERHEAT" in demo.log.read_text(), "the overheat", timeout=60)
    client.wait("edge/demo/alarm/head.bearing/overheat", lambda alarm: alarm["active"])
    page = re.search(r"http://\S+", demo.log.read_text())[0]
    assert page == f"http://127.0.0.1:{web_port}/"
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(page) as answer:
        assert b"<html" in answer.read()

    demo.send_signal(signal.SIGINT)
    assert demo.wait() == 0
    client.close()
    story = demo.log.read_text()
    assert re.search(r"run dry.*EARLY WARNING.*OVERHEAT.*The warning came", story, re.DOTALL)
    assert "Traceback" not in story
    assert not daemon.is_running()
    assert not list(scratch.iterdir())


@pytest.mark.parametrize("ending", [signal.SIGTERM, None])
def test_it_can_end_before_it_has_begun(processes, scratch, ending):
    demo = start(processes, scratch, "--mqtt-port", 0, "--web-port", 0, "--seconds", 100 if ending else 0.1)
    if ending:
        wait_for(lambda: "Ctrl-C" in demo.log.read_text(), "the introduction")
        demo.send_signal(ending)
    assert demo.wait() == 0
    assert "Traceback" not in demo.log.read_text()
    assert not list(scratch.iterdir())


def test_a_usual_port_that_is_busy_or_claimed_is_passed_over():
    with socket.create_server(("127.0.0.1", 0)) as busy:
        taken = busy.getsockname()[1]
        with claim_port("--a", None, taken) as first, claim_port("--b", None, first) as second:
            assert len({taken, first, second} - {None}) == 3


@pytest.mark.parametrize(("option", "other"), [("--mqtt-port", "--web-port"), ("--web-port", "--mqtt-port")])
def test_a_chosen_port_that_is_busy_is_refused(option, other):
    with socket.create_server(("127.0.0.1", 0)) as busy:
        port = str(busy.getsockname()[1])
        result = subprocess.run([*AGENT, "demo", option, port, other, "0"], capture_output=True, text=True)
    assert result.returncode == 2
    assert f"{option}: port {port} is in use" in result.stderr
