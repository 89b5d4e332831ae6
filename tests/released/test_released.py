"""What 0.1.0 wrote, from simulated values, and every later version must open whole. Never make these files again.

`gateway/` is a gateway that was killed in an outage, after it had learned a baseline. `backup.zip` was made of it three
seconds earlier. `expected.json` is what 0.1.0 itself read back.
"""

import json
import re
import shutil
import signal
from datetime import datetime, timedelta
from pathlib import Path

import msgspec
import pytest

from edge_agent.cli.main import main
from edge_agent.config.load import load_config
from edge_agent.daemon.saved_state import restore_state
from edge_agent.pipeline.alarms.book import AlarmBook
from edge_agent.pipeline.pipeline import Pipeline
from edge_agent.simulator.servers.slaves import Slaves
from edge_agent.simulator.servers.slaves_io import serve_tcp
from edge_agent.store.reading.history import HistoryReader
from edge_agent.store.writing.recovery import recover
from tests.support.processes import free_port, wait_for
from tests.support.rigs.mqtt_output import backlog

HERE = Path(__file__).parent
EXPECTED = json.loads((HERE / "expected.json").read_text())


@pytest.fixture
def folder(tmp_path):
    shutil.copytree(HERE / "gateway", tmp_path, dirs_exist_ok=True)
    (tmp_path / "killed").rename(tmp_path / "state")
    return tmp_path


def learned(folder):
    pipeline = Pipeline(load_config(folder / "agent.toml"))
    with HistoryReader(folder / "state").database() as database:
        restore_state(pipeline, recover(database, []).state)
    return {(one.model, one.signal): one for one in pipeline.health()}


def test_the_history_reads_as_it_did(folder):
    history = HistoryReader(folder / "state")
    assert msgspec.to_builtins(list(history.readings())) == EXPECTED["readings"]
    assert [json.loads(event) for event in history.payloads("events")] == EXPECTED["events"]
    assert len(list(history.payloads("predictions"))) == EXPECTED["predictions"]
    assert [lab.signal for lab in history.lab_values()] == ["growth.drift"]


def test_the_baseline_and_the_trained_models_score_are_kept(folder):
    found = learned(folder)
    assert found["builtin", "head.bearing"].baseline_learned == 1
    assert (found["motor", "head.motor"].scored, found["motor", "head.motor"].error) == (6008, 0.1652)


def test_a_shelving_runs_on(folder):
    book, alarms = AlarmBook("new"), HistoryReader(folder / "state").standing_alarms()
    book.restore(alarms, 0, datetime.fromisoformat(EXPECTED["events"][2]["time"]) + timedelta(days=1))
    assert book.due == pytest.approx(6 * 86400)


def test_the_daemon_delivers_what_was_owed_and_continues_the_alarms(folder, site):
    client = site.broker.client()
    with serve_tcp(Slaves({1: {0: 400, 1: 400, 2: 40, 3: 7, 4: 2}}, "tcp")) as endpoint:
        text = site.file.read_text().replace("1883", str(site.broker.port)).replace("5020", str(free_port()))
        site.file.write_text(re.sub(r'tcp = ".*"', f'tcp = "{endpoint}"\ntimeout = "5s"', text))
        process = site.start()
        wait_for(lambda: set(backlog(client)) >= set(EXPECTED["owed"]), "the backlog")
        _, acknowledged, _, unsent = EXPECTED["events"]
        assert client.wait("edge/t/events")["id"] == unsent["id"]
        cleared = client.wait("edge/t/alarm/head.air/overheat", lambda alarm: not alarm["active"])
        assert cleared["occurrence"] == unsent["occurrence"]
        assert [alarm["id"] for alarm in client.payloads("edge/t/alarm/head.oil/overheat")] == [acknowledged["id"]]
        assert client.payloads("edge/t/alarm/head.motor/overheat")[0]["change"] == "shelved"
        wait_for(lambda: client.raw("spBv1.0/plant/DDATA/t/head"), "Sparkplug's history")  # the live values stand still
        process.send_signal(signal.SIGTERM)
        assert process.wait(30) == 0
    assert learned(folder)["builtin", "head.bearing"].baseline_learned == 1
    assert not [entry for entry in site.log() if entry["level"] == "error"]


def test_the_backup_is_restored(tmp_path):
    assert not main(["restore", str(HERE / "backup.zip"), "--config", str(tmp_path / "agent.toml")])
    readings = msgspec.to_builtins(list(HistoryReader(tmp_path / "state").readings()))
    assert len(readings) > 40
    assert readings == EXPECTED["readings"][: len(readings)]
    assert len(HistoryReader(tmp_path / "state").standing_alarms()) == 3
    assert learned(tmp_path)["builtin", "head.bearing"].baseline_learned == 1
