"""The real daemon, killed, and on a real disk that fills up or turns read-only."""

import contextlib
import itertools
import json
import random
import sqlite3
import subprocess
import time

import pytest

from edge_agent.simulator.servers.slaves import Slaves
from edge_agent.simulator.servers.slaves_io import serve_tcp
from edge_agent.store.reading.history import HistoryReader
from tests.support.processes import AGENT, wait_for
from tests.support.rigs.mqtt_output import backlog, live


@pytest.fixture
def flapping(site):
    """A site whose one signal crosses its limit on every third poll."""
    values = itertools.cycle([80] * 3 + [20] * 3)
    with serve_tcp(Slaves({1: lambda read: [next(values)] * read.quantity}, "tcp")) as endpoint:
        site.write(
            f'[[bus]]\nname = "line"\ntcp = "{endpoint}"\ntimeout = "2s"\n[[device]]\nname = "head"\nbus = "line"\n'
            'poll = "20ms"\nsignal = [{ name = "t", address = 0, high = 70, probe_checks = false }]'
        )
        yield site


def logged_ids(process):
    return {json.loads(line).get("id") for line in process.log.read_text().split("\n")[:-1]} - {None}


@pytest.mark.parametrize("kills", [3, pytest.param(100, marks=[pytest.mark.slow, pytest.mark.timeout(900)])])
def test_kills_lose_no_alarm_that_was_published_or_logged(flapping, monkeypatch, kills):
    if kills < 100:  # on a busy test machine a sync may outlast the 200 ms for which an alarm waits
        patient = "import edge_agent.store.store as a, edge_agent.cli.main as m; a.ALARM_WAITS_S = 60; m.main()"
        monkeypatch.setattr("tests.support.processes.AGENT", [AGENT[0], "-c", patient])
    site, chance, logged = flapping, random.Random(0), set()
    client, state = site.broker.client(), site.file.parent / "state"
    for kill in range(kills):
        # Some die while starting, and some with the broker away.
        away = kill % 3 == 1
        if away:
            site.broker.stop()
        if kill % 10 == 9:
            process = site.processes.start("run", "--config", site.file)
        else:
            process = site.start()
            wait_for(lambda process=process: logged_ids(process))
        time.sleep(chance.uniform(0, 0.5 if kills < 10 else 1.3))
        process.kill()
        process.wait()
        logged |= logged_ids(process)
        if away:
            site.broker.start()
    with contextlib.closing(sqlite3.connect(state / "history.db")) as sql:
        assert sql.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
    stored = [json.loads(event)["id"] for event in HistoryReader(state).payloads("events")]
    published = {event["id"] for event in client.payloads("edge/t/events") + client.payloads("edge/t/alarm/#")}
    assert logged | published <= set(stored)
    assert not list(state.glob("*corrupt*"))

    site.start()
    wait_for(lambda: set(stored) <= {event["id"] for event in client.payloads("edge/t/events")})
    assert list(dict.fromkeys(event["id"] for event in client.payloads("edge/t/events")))[: len(stored)] == stored
    seqs = list(dict.fromkeys(live(client)))
    assert seqs == sorted(seqs)
    print(f"{kills} kills, {len(stored)} events stored, {len(logged | published)} logged or published")


@pytest.mark.slow
@pytest.mark.parametrize("trouble", ["full", "full at start", "read-only at start"])
def test_a_real_disk_fails_and_returns(flapping, trouble):
    """The disk is a small tmpfs in a mount namespace of the test's own."""
    site, state = flapping, flapping.file.parent / "state"
    state.mkdir()
    if subprocess.run(["unshare", "-Urm", "true"], check=False).returncode:
        pytest.skip("no user namespaces")
    script = f"mount -t tmpfs -o size=8m none {state} && echo && read _"
    with contextlib.ExitStack() as stack:
        holder = subprocess.Popen(
            ["unshare", "-Urm", "sh", "-c", script], stdin=subprocess.PIPE, stdout=subprocess.PIPE
        )
        stack.enter_context(holder).stdout.readline()
        inside = ["nsenter", "-U", "-m", "--preserve-credentials", "-t", str(holder.pid)]
        client, log = site.broker.client(), site.file.with_name("log")

        def start():
            daemon = subprocess.Popen(
                [*inside, *AGENT, "run", "--config", site.file], stderr=stack.enter_context(log.open("w"))
            )
            stack.callback(daemon.kill)
            wait_for(lambda: "overheat" in log.read_text())
            return daemon

        def shell(command):
            subprocess.run([*inside, "sh", "-c", command], check=True)

        spoil, mend = f"cat /dev/zero > {state}/filler || true", f"rm {state}/filler"
        if trouble.startswith("read-only"):
            spoil, mend = (f"mount -o remount,{mode} {state}" for mode in ("ro", "rw"))
        site.broker.stop()
        daemon = start()
        if trouble.endswith("at start"):
            daemon.terminate()
            assert daemon.wait(30) == 0
        shell(spoil)
        if trouble.endswith("at start"):
            daemon = start()
        wait_for(lambda: "cannot be written" in log.read_text())
        site.broker.start()
        client.wait("edge/t/alarm/gateway/disk", lambda alarm: alarm["active"])
        wait_for(lambda: backlog(client) and live(client))
        shell(mend)
        client.wait("edge/t/alarm/gateway/disk", lambda alarm: not alarm["active"])
        daemon.terminate()
        assert daemon.wait(30) == 0
        shell(f"cp -r {state} {state}-copy")
    stored = {reading.seq for reading in HistoryReader(state.with_name("state-copy")).readings()}
    wait_for(lambda: set(live(client) + backlog(client)) == stored)
