"""Real `edge-agent` processes."""

import subprocess
import sys
from datetime import UTC, datetime

import pytest

from edge_agent.cli.main import main
from edge_agent.simulator.servers.slaves import Slaves
from edge_agent.simulator.servers.slaves_io import serve_pty
from tests.support.processes import wait_for
from tests.support.servers.controls import Agent, Plc, Polled, machine, observation, streams

CONFIG = """
[[bus]]
name = "line"
serial = "{serial}"
listen = "0s"
timeout = "5s"
[[bus]]
name = "control"
mtconnect = "{agent}"
[[bus]]
name = "plc"
opcua = "{plc}"
security = "none"

[[device]]
name = "head"
bus = "line"
poll = "100ms"
signal = [{{ name = "bearing", address = 0, units = "°C", high = 70, drivers = ["cnc.rpm", "cell.load"] }}]
[[device]]
name = "cnc"
bus = "control"
poll = "100ms"
signal = [{{ name = "rpm", item = "Srpm" }}]
[[device]]
name = "cell"
bus = "plc"
poll = "100ms"
signal = [{{ name = "load", node = "ns=2;s=Spindle.Load" }}]
[[device]]
name = "calc"
poll = "100ms"
signal = [{{ name = "power", formula = "cnc.rpm * cell.load / 100" }}]
"""


def turning(rpm):
    return streams(machine("mill", observation("RotaryVelocity", "Srpm", rpm)))


def test_a_temperature_outlives_its_drivers_and_nothing_stale_is_published(site):
    client, bearing = site.broker.client(), [60]

    def told(device, since=None):
        """What was published of a device's one signal: a value, or the reason for none."""
        readings = client.payloads(f"edge/t/readings/{device}")
        readings = [each for each in readings if not since or datetime.fromisoformat(each["time"]) > since]
        return [value for each in readings for value in (each["values"] | each.get("faults", {})).values()]

    def expect(**wanted):
        since = datetime.now(UTC)
        wait_for(lambda: all(value in told(device, since) for device, value in wanted.items()), wanted)

    def alarms(change):
        events = client.payloads("edge/t/events")
        return sorted((each["signal"], each["kind"]) for each in events if each["change"] == change)

    slaves = Slaves({1: lambda read: bearing}, "rtu", 19200)
    with Agent(turning(1000)) as agent, Plc() as plc, serve_pty(slaves) as serial:
        plc.set("Spindle.Load", 50.0)
        site.write(CONFIG.format(serial=serial, agent=agent.url, plc=plc.url))
        site.start()
        expect(head=60, cnc=1000, cell=50, calc=500)

        agent.current = turning("UNAVAILABLE")
        plc.set("Spindle.Load", 50.0, "UncertainLastUsableValue")
        expect(cnc="UNAVAILABLE", cell="UncertainLastUsableValue")
        agent.current = turning(2000)
        plc.set("Spindle.Load", 60.0)
        expect(calc=1200)

        agent.stop()
        plc.stop()
        expect(cnc="bus down", cell="bus down")
        dead = datetime.now(UTC)
        bearing[0] = 75
        wait_for(lambda: ("head.bearing", "overheat") in alarms("raised"), "the overheat")
        assert all(isinstance(each, str) for each in told("calc", dead))

        agent.current = turning(3000)
        plc.set("Spindle.Load", 70.0)
        agent.start()
        plc.resume()
        expect(cnc=3000, cell=70, calc=2100)
        buses = [("control", "bus"), ("plc", "bus")]
        wait_for(lambda: set(buses) <= set(alarms("cleared")), "both buses")
        site.process.terminate()
        assert site.process.wait() == 0

    for device, story in {
        "cnc": [1000, "UNAVAILABLE", 2000, "bus down", 3000],
        "cell": [50, "UncertainLastUsableValue", 60, "bus down", 70],
    }.items():
        values = [each for each in told(device) if each != "no reply"]
        changes = [now for before, now in zip([None, *values], values, strict=False) if now != before]
        assert changes == story
    assert all(isinstance(each, str) or each == 2100 for each in told("calc", dead))
    assert [each for each in alarms("raised") if each[1] == "bus"] == buses
    assert all(site.log()), "every line of the log is JSON"


@pytest.mark.parametrize("protocol", ["mtconnect", pytest.param("opcua", marks=pytest.mark.slow)])
def test_the_simulator_serves_what_its_config_reads(protocol, processes, tmp_path, capsys):
    (tmp_path / "log.csv").write_text("time,bearing,rpm\n2024-03-01 10:00:00,41.5,\n2024-03-01 11:00:00,42,900\n")
    process = processes.start("simulate", tmp_path / "log.csv", f"--{protocol}", 0, "--write-config", tmp_path / "a")
    wait_for(lambda: "Ctrl-C" in process.log.read_text(), "the simulator")
    with Polled((tmp_path / "a").read_text().replace('"1s"', '"10ms"')) as seen:
        device, reading = wait_for(lambda: seen.readings)[0]
    assert reading == {"bearing": 41.5, "rpm": "UNAVAILABLE" if protocol == "mtconnect" else "BadSensorFailure"}
    url = process.log.read_text().split(" on ")[1].split(".\n")[0]
    if protocol == "opcua":
        assert main(["scan", "--opcua", url, "--certificates", str(tmp_path)]) == 2
        assert 'does not offer security "encrypt", only: None' in capsys.readouterr().err
    else:
        assert main(["scan", "--mtconnect", f"{url}/{device}"]) == 0
        assert 'item = "bearing"' in capsys.readouterr().out
    process.terminate()
    assert process.wait() == 0


def test_neither_protocol_is_loaded_unless_it_is_configured(tmp_path):
    file = tmp_path / "agent.toml"
    file.write_text('gateway.name = "t"\n[[device]]\nname = "d"\nsignal = [{ name = "s", topic = "t" }]')
    code = "import sys, edge_agent.daemon.service, edge_agent.cli.main as m; m.main(sys.argv[1:]); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code, "check", "--config", file], text=True).split()
    assert "edge_agent.sources.topics.source" in loaded
    assert not {"asyncua", "cryptography", "xml.etree", "edge_agent.sources.controls"} & set(loaded)
