"""The real daemon, with a part that fails or changes beside the watch."""

import subprocess

from edge_agent.simulator.servers.slaves import Slaves
from edge_agent.simulator.servers.slaves_io import serve_tcp
from tests.daemon.test_run import OVERHEAT, line
from tests.support.processes import AGENT, free_port, wait_for


def plant(registers):
    return serve_tcp(Slaves({1: registers}, "tcp"))


def test_a_missing_token_shuts_only_the_page_until_it_is_there(site):
    client, token = site.broker.client(), site.file.with_name("token")
    with plant({0: 705, 1: 0}) as endpoint:
        site.write(line(f'tcp = "{endpoint}"') + f'[web]\nlisten = "127.0.0.1:{free_port()}"\ntoken_file = "token"')
        site.start("--skip-broken-models")
        assert client.wait(OVERHEAT)["active"]
        assert "[web]" in client.wait("edge/t/alarm/gateway/output")["message"]
        token.write_text("x" * 32)
        client.wait("edge/t/alarm/gateway/output", lambda alarm: not alarm["active"])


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
