"""The real daemon, with a part that fails or changes beside the watch."""

import contextlib
import signal
import sqlite3
import subprocess
import sys
import zlib

import msgspec
import pytest

from edge_agent.simulator.servers.slaves import Slaves
from edge_agent.simulator.servers.slaves_io import serve_tcp
from tests.daemon.test_run import OVERHEAT, line
from tests.support.processes import AGENT, free_port, wait_for
from tests.support.servers.inboxes import Webhook

DEVICE = '[[device]]\nname = "d"\nsignal = [{ name = "x", topic = "x" }]\n'


def plant(registers):
    return serve_tcp(Slaves({1: registers}, "tcp"))


def test_a_missing_token_shuts_only_the_page_until_it_is_there(site):
    client, token = site.broker.client(), site.file.with_name("token")
    with plant({0: 705, 1: 0}) as endpoint:
        site.write(line(f'tcp = "{endpoint}"') + f'[web]\nlisten = "127.0.0.1:{free_port()}"\ntoken_file = "token"')
        site.start()
        assert client.wait(OVERHEAT)["active"]
        assert "[web]" in client.wait("edge/t/alarm/gateway/output")["message"]
        token.write_text("x" * 32)
        client.wait("edge/t/alarm/gateway/output", lambda alarm: not alarm["active"])


def test_no_missing_secret_of_any_part_stops_the_limits(site):
    secrets = f"""
[[bus]]
name = "agent"
mtconnect = "https://127.0.0.1:{free_port()}"
ca_file = "absent"
[[bus]]
name = "plc"
opcua = "opc.tcp://127.0.0.1:{free_port()}"
security = "none"
username = "u"
password_file = "absent"
[[device]]
name = "mill"
bus = "agent"
signal = [{{ name = "rpm", item = "Srpm" }}]
[[device]]
name = "press"
bus = "plc"
signal = [{{ name = "shots", node = "ns=2;i=1" }}]
[[notify]]
url_file = "absent"
"""
    client = site.broker.client()
    with plant({0: 705, 1: 0}) as endpoint:
        site.write(line(f'tcp = "{endpoint}"') + secrets)
        site.start()
        assert client.wait(OVERHEAT)["active"]
        for alarm in "agent/bus", "plc/bus", "gateway/notify":
            assert "absent" in client.wait(f"edge/t/alarm/{alarm}")["message"]


def test_what_a_library_logs_or_warns_of_is_json_too():
    script = """
import logging, warnings
from edge_agent.daemon.log_setup import capture_library_logs, configure_logs
configure_logs("info")
capture_library_logs()
logging.getLogger("library").info("chatter")
logging.getLogger("library").error("%d%% lost", 5)
warnings.warn("old")
"""
    lines = subprocess.run([sys.executable, "-c", script], capture_output=True, check=True).stderr.splitlines()
    error, warning = map(msgspec.json.decode, lines)
    assert (error["level"], error["event"], error["library"]) == ("error", "5% lost", "library")
    assert warning["level"] == "warning" and "UserWarning: old" in warning["event"]


def test_a_log_that_nobody_reads_stops_nothing(site):
    client, registers = site.broker.client(), {0: 400, 1: 0}
    with plant(registers) as endpoint:
        site.write(line(f'tcp = "{endpoint}"'))
        with subprocess.Popen([*AGENT, "run", "--config", site.file], stderr=subprocess.PIPE, pipesize=4096) as daemon:
            try:
                client.wait("edge/t/readings/head")
                for _ in range(100):  # each is refused, and logged
                    client.publish("edge/t/command/shelve", {})
                wait_for(lambda: len(client.raw("edge/t/reply")) == 100, "the replies")
                registers[0] = 705
                assert client.wait(OVERHEAT)["active"]
                daemon.terminate()
                assert daemon.wait(30) == 0
            finally:
                daemon.kill()


def test_a_gateway_renamed_while_it_was_down_leaves_no_alarm_under_its_old_name(site):
    client = site.broker.client()
    with plant({0: 705, 1: 0}) as endpoint:
        site.write(line(f'tcp = "{endpoint}"'))
        process = site.start()
        occurrence = client.wait(OVERHEAT)["occurrence"]
        wait_for((site.file.parent / "state/mqtt.json").exists, "the name to be noted")
        process.terminate()
        process.wait()
        site.file.write_text(site.file.read_text().replace('name = "t"', 'name = "new"'))
        site.start()
        assert client.wait("edge/new/alarm/head.bearing/overheat")["occurrence"] == occurrence
        wait_for(lambda: client.raw(OVERHEAT)[-1].payload == client.raw("edge/t/status")[-1].payload == b"")


def test_an_alarm_on_a_disk_that_comes_late_is_continued_and_then_cleared(site):
    client, registers, state = site.broker.client(), {0: 705, 1: 0}, site.file.with_name("state")
    with plant(registers) as endpoint:
        site.write(line(f'tcp = "{endpoint}"'))
        process = site.start()
        occurrence = client.wait(OVERHEAT)["occurrence"]
        process.terminate()
        process.wait()
        disk, registers[0] = state.rename(state.with_name("disk")), 400
        site.start()
        wait_for((state / "history.db").exists, "a store in its place")
        state.rename(state.with_name("covered"))
        disk.rename(state)
        cleared = client.wait("edge/t/events", lambda one: (one["kind"], one["change"]) == ("overheat", "cleared"))
        assert cleared["occurrence"] == occurrence


def test_a_missing_credential_is_told_by_the_outputs_that_work(site):
    with Webhook() as hook, plant({0: 400, 1: 0}) as endpoint:
        site.file.with_name("u").write_text(hook.url)
        login = f'username = "u"\npassword_credential = "absent-{free_port()}"'
        site.write(line(f'tcp = "{endpoint}"') + '[[notify]]\nurl_file = "u"', login)
        site.start()
        wait_for(lambda: any("[mqtt]" in body and "password" in body for _, body in hook.messages), "the message")


def test_a_second_refused_reload_gives_its_own_reason(site):
    client = site.broker.client()
    site.write(DEVICE)
    process = site.start()
    for table in ("first", "second"):
        site.write(f"{DEVICE}[{table}]")
        process.send_signal(signal.SIGHUP)
        assert client.wait("edge/t/alarm/gateway/config", lambda alarm, table=table: table in alarm["message"])[
            "active"
        ]


@pytest.mark.parametrize(
    ("old", "new", "restart"), [('"t"', '"new"', False), ('"t"', '"new"', True), ("[home_assistant]", "", False)]
)
def test_home_assistant_is_rid_of_a_former_name_or_table(site, old, new, restart):
    client = site.broker.client("#")
    site.write(f"{DEVICE}[home_assistant]")
    process = site.start()
    available = wait_for(lambda: client.raw("edge/t/home-assistant/+/available"), "discovery")
    topics = {message.topic for message in client.raw("homeassistant/#") + available}
    assert len(topics) > 5
    wait_for((site.file.parent / "state/mqtt.json").exists, "the name to be noted")
    site.file.write_text(site.file.read_text().replace(old, new))
    process.send_signal(signal.SIGTERM if restart else signal.SIGHUP)
    if restart:
        process.wait()
        site.start()
    wait_for(lambda: all(client.raw(topic)[-1].payload == b"" for topic in topics), "their removal")


def test_a_new_recipe_is_saved_at_once(site):
    recipe = '[[recipe]]\nname = "cool"\nwhen = { signal = "d.mould", equals = 1 }\nlimits."d.t" = { high = 9 }'
    signals = '[{ name = "mould", topic = "mould" }, { name = "t", topic = "t", high = 99 }]'
    site.write(f'[[device]]\nname = "d"\nsignal = {signals}\n{recipe}')
    client = site.broker.client()
    site.start()
    wait_for(lambda: client.publish("mould", "1") or client.raw("edge/t/state/d.t"))

    wait_for(lambda: b"cool" in saved_state(site), "the recipe on the disk")


def test_a_running_on_delay_is_saved_for_a_kill(site):
    with plant({0: 705}) as endpoint:
        signals = '[{ name = "t", address = 0, high = 70, on_delay = "1h" }]'
        site.write(f'[[bus]]\nname = "b"\ntcp = "{endpoint}"\n[[device]]\nname = "d"\nbus = "b"\nsignal = {signals}')
        site.start()
        state = msgspec.msgpack.decode(wait_for(lambda: saved_state(site), "the state on the disk"))
    assert state["predictors"]["alarms"]["limits"]["d.t"]["timers"]["overheat"]["beyond_since"] is not None


def saved_state(site):
    file = f"file:{site.file.parent}/state/history.db?mode=ro"
    with contextlib.suppress(sqlite3.Error), contextlib.closing(sqlite3.connect(file, uri=True)) as database:
        for (data,) in database.execute("SELECT data FROM model_state"):
            return zlib.decompress(data)
    return b""
