"""The manual's ACL and bridge, taken from the manual and run on Mosquitto."""

import contextlib
import json
import re
import subprocess
from pathlib import Path

import pytest

from edge_agent.simulator.servers.slaves import Slaves
from edge_agent.simulator.servers.slaves_io import serve_tcp
from edge_agent.store.reading.history import HistoryReader
from tests.support.event_loop import on_loop, until
from tests.support.processes import wait_for
from tests.support.rigs.mqtt_output import MqttOutputRig, alarm, live
from tests.support.servers.broker import Mosquitto

MANUAL = (Path(__file__).parents[2] / "docs/mqtt.md").read_text()
GATEWAY = """
gateway = {{ name = "{name}", state_dir = "{name}" }}
mqtt = {{ port = {port}, username = "{name}", password_file = "password", commands = ["test-alarm"] }}
bus = [{{ name = "line", tcp = "{slave}", timeout = "5s" }}]
device = [{{ name = "head", bus = "line", poll = "250ms", signal = [{{ name = "t", address = 0, high = 70 }}] }}]
"""


def example(title):
    return re.search(rf"```text\n(# {title}\n.*?)```", MANUAL, re.DOTALL)[1]


def login(name):
    return lambda paho: paho.username_pw_set(name, "pw")


def sent(client, topic):
    """Matching wildcards against a whole fleet's messages would take minutes."""
    return [json.loads(message.payload) for message in list(client.messages) if message.topic == topic]


def seqs(client, name):
    late = [reading for message in sent(client, f"edge/{name}/backlog/head") for reading in message]
    return {reading["seq"] for reading in sent(client, f"edge/{name}/readings/head") + late}


def guarded_broker(folder, names):
    (folder / "password").write_text("pw")
    (folder / "users").write_text("".join(f"{name}:pw\n" for name in [*names, "dashboard", "operator"]))
    subprocess.run(["mosquitto_passwd", "-U", folder / "users"], check=True)
    (folder / "acl").write_text(example("acl_file"))
    return Mosquitto(folder / "broker", f"password_file {folder}/users\nacl_file {folder}/acl\nlog_type all")


@pytest.mark.parametrize("count", [2, pytest.param(25, marks=[pytest.mark.slow, pytest.mark.timeout(600)])])
def test_a_fleet_under_the_acl_loses_nothing_in_a_broker_restart(tmp_path, processes, count):
    names = [f"line{number}" for number in range(1, count + 1)]
    with contextlib.ExitStack() as stack:
        broker = stack.enter_context(guarded_broker(tmp_path, names))
        client, daemons = broker.client(prepare=login("operator")), []
        for name in names:
            slave = stack.enter_context(serve_tcp(Slaves({1: {0: 40, 1: 0}}, "tcp")))
            outputs = '[home_assistant]\n[sparkplug]\ngroup = "plant"' if name == "line1" else ""
            (tmp_path / f"{name}.toml").write_text(GATEWAY.format(name=name, port=broker.port, slave=slave) + outputs)
            daemons.append(processes.start("run", "--config", tmp_path / f"{name}.toml"))
            wait_for(lambda name=name: seqs(client, name), name)
        wait_for(lambda: all(words in (broker.folder / "log").read_text() for words in ("/DBIRTH/line1", "/config'")))
        broker.stop()
        for name in names:  # each writes every second while it is owed something
            known = max(seqs(client, name))
            wait_for(lambda name=name, known=known: any(one.seq > known + 4 for one in stored(tmp_path / name)))
        broker.start()
        for name in names:
            wait_for(lambda name=name: sent(client, f"edge/{name}/backlog/head"), name)
        client.publish("edge/line1/command/test-alarm", "{}")
        client.wait("edge/line1/alarm/gateway/test")
        for daemon in daemons:
            daemon.terminate()
        assert [daemon.wait(60) for daemon in daemons] == [0] * count
        for name in names:
            wait_for(lambda name=name: seqs(client, name) == {one.seq for one in stored(tmp_path / name)}, name)
            status = f"edge/{name}/status"
            wait_for(
                lambda topic=status: [one for one in client.messages if one.topic == topic][-1].payload == b"offline"
            )
        assert [message.topic for message in client.raw("edge/+/reply")] == ["edge/line1/reply"]
    log = (broker.folder / "log").read_text()
    assert not re.findall(r".*(?:Denied|edge-agent\S* already connected).*", log)


def stored(folder):
    return HistoryReader(folder).readings()


def test_the_acl_keeps_gateways_apart_and_dashboards_from_commanding(tmp_path):
    with guarded_broker(tmp_path, ["line1", "line2"]) as broker:
        dashboard, operator, one, two = (
            broker.client(prepare=login(name)) for name in ("dashboard", "operator", "line1", "line2")
        )
        for name, topic in (("line2", "status"), ("line2", "command/shelve"), ("dashboard", "command/shelve")):
            # A client for each, as Mosquitto hangs up after a refusal.
            broker.client(prepare=login(name)).publish(f"edge/line1/{topic}", "forged")
        operator.publish("edge/line1/command/shelve", "real")
        operator.publish("edge/line2/command/shelve", "last")
        wait_for(lambda: one.messages and two.messages and dashboard.raw("edge/line2/#"))
        heard = [[message.payload for message in client.messages] for client in (one, two, dashboard)]
        assert heard == [[b"real"], [b"last"], [b"real", b"last"]]


@pytest.mark.slow
@on_loop
async def test_a_bridge_carries_data_up_through_an_outage_and_commands_down_once(broker, tmp_path):
    site = broker.client()
    bridge = example("mosquitto.conf").replace("site-broker.plant:1883", f"127.0.0.1:{broker.port}")
    with Mosquitto(tmp_path / "hall", f"allow_anonymous true\n{bridge.replace('persistence true', '')}") as hall:
        async with MqttOutputRig(tmp_path, hall.port, 'commands = ["test-alarm"]') as box:
            await until(lambda: site.raw("edge/t/status"))
            site.publish("edge/t/command/test-alarm", {"id": "1"})
            await until(lambda: site.payloads("edge/t/reply"))
            broker.stop()
            sent = [box.read().seq for _ in range(50)]
            box.publish(alarm(1))
            await box.drained()
            broker.start()
            await until(lambda: set(live(site)) == set(sent) and site.payloads("edge/t/events"))
            assert len(box.commands) == 1
