"""The real daemon, with its wall clock moved by libfaketime and its monotonic clock left alone."""

import csv
import subprocess
from collections import Counter
from datetime import UTC, datetime
from pathlib import Path

import pytest

from edge_agent.simulator.servers.slaves import Slaves
from edge_agent.simulator.servers.slaves_io import serve_tcp
from tests.daemon.test_run import OVERHEAT, line
from tests.support.processes import AGENT, wait_for

LIBRARY = next(Path("/usr/lib").glob("*/faketime/libfaketimeMT.so.1"), None)


def days_off(payload):
    return round((datetime.fromisoformat(payload["time"]) - datetime.now(UTC)).total_seconds() / 86400)


@pytest.mark.skipif(LIBRARY is None, reason="needs Debian's libfaketime")
def test_a_step_of_a_year_either_way_stops_no_poll_ends_no_delay_and_deletes_no_history(site, tmp_path):
    offset, client, registers = tmp_path / "offset", site.broker.client(), {0: 705, 1: 0}
    settings = [f"LD_PRELOAD={LIBRARY}", f"FAKETIME_TIMESTAMP_FILE={offset}", "FAKETIME_NO_CACHE=1"]

    def step(days):
        (tmp_path / "next").write_text(f"{days:+}d")
        (tmp_path / "next").replace(offset)

    def wait_for_polls(days):
        wait_for(lambda: [*map(days_off, client.payloads("edge/t/readings/head"))].count(days) >= 5, "five polls")

    with serve_tcp(Slaves({1: registers}, "tcp")) as endpoint:
        site.write(line(f'tcp = "{endpoint}"', limit='high = 70\noff_delay = "1h"'), 'commands = ["shelve"]')
        step(0)
        process = site.start(agent=["env", *settings, "FAKETIME_DONT_FAKE_MONOTONIC=1", *AGENT])
        client.wait(OVERHEAT)
        client.publish("edge/t/command/shelve", {"signal": "head.bearing", "kind": "sensor", "duration_s": 3600})
        client.wait("edge/t/alarm/head.bearing/sensor")
        registers[0] = 500
        client.wait("edge/t/readings/head", lambda reading: reading["values"]["bearing"] == 50)
        for days in (365, -365):
            step(days)
            wait_for_polls(days)
        client.wait("edge/t/forecast/head.bearing", lambda forecast: days_off(forecast) == -365)
        site.wait_note("WATCHDOG=1", site.notes().count("WATCHDOG=1") + 1)
        process.terminate()
        assert process.wait(30) == 0
    wait_for(lambda: client.raw("edge/t/status")[-1].payload == b"offline")

    assert {alarm["change"] for alarm in client.payloads(OVERHEAT)} == {"raised"}
    assert {alarm["change"] for alarm in client.payloads("edge/t/alarm/head.bearing/sensor")} == {"shelved"}
    assert not [entry for entry in site.log() if entry["level"] == "error"]
    export = subprocess.run([*AGENT, "history", "--config", site.file, "--out", "-"], capture_output=True, check=True)
    stored = Counter(days_off(row) for row in csv.DictReader(export.stdout.decode("utf-8-sig").splitlines()))
    assert stored.keys() == {0, 365, -365}
    assert min(stored[365], stored[-365]) >= 5
