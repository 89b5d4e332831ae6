import signal
import subprocess
import sys
from pathlib import Path

import pytest

from edge_agent.simulator.servers.slaves import Slaves
from edge_agent.simulator.servers.slaves_io import serve_pty, serve_tcp
from edge_agent.store.reading.history import HistoryReader
from tests.support.processes import wait_for

OVERHEAT = "edge/t/alarm/head.bearing/overheat"


def line(link, name="head", limit="high = 70"):
    return f"""
[[bus]]
name = "{name}-bus"
{link}
timeout = "2s"
[[device]]
name = "{name}"
bus = "{name}-bus"
poll = "100ms"
[[device.signal]]
name = "bearing"
address = 0
scale = 0.1
units = "°C"
fault_words = [0x8000]
probe_checks = false
{limit}
"""


@pytest.fixture
def registers():
    return {0: 451, 1: 0}


@pytest.fixture
def tcp(registers):
    with serve_tcp(Slaves({1: registers}, "tcp")) as endpoint:
        yield f'tcp = "{endpoint}"'


def test_two_buses_reach_the_broker_though_a_third_is_absent(site, tcp, registers):
    client = site.broker.client()
    with serve_pty(Slaves({1: {0: -1, 1: 0}}, baud=19200)) as port:
        site.write(line(tcp) + line(f'serial = "{port}"', "tail") + line('serial = "unplugged"', "gone"))
        process = site.start()
        client.wait("edge/t/readings/head", lambda reading: reading["values"] == {"bearing": 45.1})
        client.wait("edge/t/readings/tail", lambda reading: reading["values"] == {"bearing": -0.1})
        client.wait("edge/t/alarm/gone-bus/bus", lambda alarm: alarm["active"])
        client.wait("edge/t/forecast/head.bearing")
        assert client.wait("edge/t/health")["buses"]["head-bus"]["devices"]["head"]["requests"] > 0

        registers[0] = 0x8000
        client.wait("edge/t/alarm/head.bearing/sensor", lambda alarm: alarm["active"])
        assert client.wait("edge/t/readings/head", lambda reading: reading["faults"])["values"] == {"bearing": None}
        registers[0] = 705
        client.wait(OVERHEAT, lambda alarm: alarm["active"])
        site.wait_note("WATCHDOG=1")

        process.terminate()
        assert process.wait(30) == 0
    wait_for(lambda: [message.payload for message in client.raw("edge/t/status")] == [b"online", b"offline"])
    assert not client.raw("edge/t/alarm/gone.bearing/sensor")
    assert "STOPPING=1" in site.notes()
    assert not [entry for entry in site.log() if "exception" in entry]


def test_the_limit_alarms_with_no_broker_no_disk_and_a_broken_model(site, tcp, registers):
    client = site.broker.client()
    site.broker.stop()
    (site.file.parent / "state").write_text("a file where the folder should be")
    recipe = 'name = "r"\nwhen = { signal = "head.bearing", above = 0 }\nlimits."lost.y" = { high = 2 }'
    too_long = "x" * 300  # the system refuses even to look for it
    models = f'[[model]]\npath = "lost"\nlimits.y = {{ high = 3 }}\n[[model]]\nname = "m"\npath = "{too_long}"'
    site.write(f"{line(tcp)}{models}\n[[recipe]]\n{recipe}")
    registers[0] = 705
    site.start("--skip-broken-models")
    wait_for(lambda: {"overheat", "disk", "config"} <= {entry.get("alarm") for entry in site.log()})
    site.wait_note("WATCHDOG=1")
    site.broker.start()
    assert client.wait(OVERHEAT)["active"]


def test_an_acknowledged_alarm_survives_a_kill_and_a_removed_one_is_cleared(site, tcp, registers):
    client, registers[0] = site.broker.client(), 705
    site.write(line(tcp), 'commands = ["acknowledge"]')
    process = site.start()
    occurrence = client.wait(OVERHEAT)["occurrence"]
    client.publish(
        "edge/t/command/acknowledge", {"signal": "head.bearing", "kind": "overheat", "occurrence": occurrence}
    )
    assert client.wait("edge/t/reply")["ok"]
    client.wait(OVERHEAT, lambda alarm: alarm["acknowledged"])
    stored = HistoryReader(site.file.parent / "state")  # a busy disk may take longer than the alarm waits for it
    wait_for(lambda: any(alarm.acknowledged for alarm in stored.standing_alarms()), "the sync")
    process.kill()
    process.wait()

    registers[0] = 500
    process = site.start()
    cleared = client.wait(OVERHEAT, lambda alarm: not alarm["active"])
    assert (cleared["occurrence"], cleared["acknowledged"]) == (occurrence, True)
    process.terminate()
    process.wait()
    numbers = [reading["seq"] for reading in client.payloads("edge/t/readings/head")]
    assert numbers == sorted(set(numbers))

    site.write(line(tcp, limit=""))
    site.start()
    wait_for(lambda: client.raw(OVERHEAT)[-1].payload == b"", "the retained alarm to be cleared")


def test_reload_keeps_alarm_state_and_refuses_a_bad_config(site, tcp, registers):
    client, registers[0] = site.broker.client(), 705
    site.write(line(tcp))
    process = site.start()
    client.wait(OVERHEAT)

    site.write(line(tcp, limit="hihg = 60"))
    process.send_signal(signal.SIGHUP)
    assert "hihg" in client.wait("edge/t/alarm/gateway/config")["message"]
    registers[0] = 710
    client.wait("edge/t/readings/head", lambda reading: reading["values"]["bearing"] == 71)

    site.write(line(tcp, limit="high = 60\nhigh_high = 65"))
    process.send_signal(signal.SIGHUP)
    client.wait("edge/t/alarm/head.bearing/high-high")
    client.wait("edge/t/alarm/gateway/config", lambda alarm: not alarm["active"])
    assert [alarm["change"] for alarm in client.payloads(OVERHEAT)] == ["raised"]
    assert [message.payload for message in client.raw("edge/t/status")] == [b"online"]


def test_a_plain_daemon_loads_no_optional_library(site, tcp):
    client = site.broker.client()
    site.write(line(tcp))
    process = site.start()
    client.wait("edge/t/health")
    mapped = Path(f"/proc/{process.pid}/maps").read_text()
    assert "numpy" in mapped
    assert not [name for name in ("jax", "pandas", "scipy", "sklearn", "aiohttp", "google") if f"/{name}" in mapped]


def test_help_imports_no_library():
    code = "import sys; from edge_agent.cli.main import main; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not {"numpy", "msgspec", "structlog"} & set(loaded)
