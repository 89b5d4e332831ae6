import json
import os
import shutil
import threading
import time

import msgspec
import numpy as np
import pytest

from edge_agent.backtest.feed import feed
from edge_agent.cli.main import main
from edge_agent.config.load import load_config
from edge_agent.core.errors import UserError
from edge_agent.core.events import SignalState
from edge_agent.core.manifest import read_manifest, write_manifest
from edge_agent.core.system.model_handover import steady
from edge_agent.daemon.saved_state import dump_state
from edge_agent.pipeline.pipeline import Pipeline
from edge_agent.retraining import versions
from edge_agent.retraining.comparison import Errors
from edge_agent.simulator.servers.slaves import Slaves
from edge_agent.simulator.servers.slaves_io import serve_tcp
from edge_agent.store.reading.history import HistoryReader
from tests.support.models import handmade, heating, table_of
from tests.support.processes import wait_for
from tests.support.stored_history import alarm, lab_value, moment, plant, readings, recent, record

ROWS = 700
OPTIONS = {"targets": ["heat"], "method": "linear", "horizon_s": 30}


class Gateway:
    """Its model is no better than "no change", and can be trained again."""

    def __init__(self, folder, capsys):
        self.file, self.folder, self.capsys = folder / "agent.toml", folder / "models/spindle", capsys
        self.file.write_text('[gateway]\nname = "t"\n' + plant())
        self.install()

    def install(self, trained_until=None, **model):
        manifest = read_manifest(handmade(self.folder, options=OPTIONS, **model))
        write_manifest(msgspec.structs.replace(manifest, method="linear", trained_until=trained_until), self.folder)

    def live(self, *events, rows=ROWS, **columns):
        record(load_config(self.file), *readings(recent(rows), **heating(rows) | columns), *events)

    def retrain(self, *options, status=0):
        assert main(["retrain", "--config", str(self.file), *options]) == status
        return "".join(self.capsys.readouterr())

    def files(self):
        return {path.name: path.read_bytes() for path in self.folder.iterdir() if path.name != versions.RECORD_FILE}

    def keeps(self, *options):
        before, said = self.files(), self.retrain(*options)
        assert self.files() == before
        return said


@pytest.fixture
def gateway(tmp_path, capsys):
    return Gateway(tmp_path, capsys)


def test_a_better_model_is_promoted_and_a_restored_one_is_left_alone(gateway, monkeypatch):
    (gateway.folder / "notes.txt").write_text("mine")
    gateway.live()
    before = gateway.files()
    assert "no former model" in gateway.retrain("--restore", status=2)
    assert "spindle: replaced" in gateway.retrain()
    after, manifest = gateway.files(), read_manifest(gateway.folder)
    assert after["model.onnx"] != before["model.onnx"]
    assert (after["notes.txt"], manifest.options, manifest.steps, manifest.step_s) == (b"mine", OPTIONS, 3, 10)
    assert manifest.trained_until < recent(ROWS)[-100]
    assert "is 100% of the running one's" in gateway.keeps()

    gateway.retrain("--restore")
    assert gateway.files() == before
    assert "restored by hand" in gateway.keeps()
    later = time.time() + 31 * 86400
    monkeypatch.setattr("time.time", lambda: later)
    assert "replaced" in gateway.retrain()
    assert len(list(gateway.folder.parent.glob(".spindle.retrain-*"))) == 1


def test_too_little_history_is_no_failure(gateway):
    assert "too little history so far: 0 healthy steps" in gateway.keeps()
    gateway.live()
    gateway.install(trained_until=float(recent(ROWS)[-50]))
    assert "too little history since it was trained" in gateway.keeps()
    handmade(gateway.folder)
    assert "cannot be trained again" in gateway.keeps()
    assert 'Did you mean "spindle"?' in gateway.retrain("--model", "spindel", status=2)


def test_a_plant_at_rest_proves_nothing(gateway):
    gateway.install(gain=0.01)
    gateway.live(heat=np.random.default_rng(0).normal(20, 0.02, ROWS), load=np.full(ROWS, 3))
    assert "stood nearly still" in gateway.keeps()


def test_a_fault_is_not_learnt(gateway):
    times, heat = recent(1300), heating(1300)["heat"]
    heat[400:500] += 50
    gateway.live(alarm(times[440], "raised"), alarm(times[501], "cleared"), rows=1300, heat=heat)
    assert "replaced" in gateway.retrain()
    assert read_manifest(gateway.folder).targets[0].high < 62


@pytest.mark.parametrize("drivers", [pytest.param(', drivers = ["head.load"]', marks=pytest.mark.slow), ""])
def test_a_fault_that_raised_no_alarm_is_not_learnt(gateway, drivers):
    watched = gateway.file.read_text().replace(', drivers = ["head.load"]', f'{drivers}, horizon = "2m"')
    gateway.file.write_text(watched)
    heat = heating(2400)["heat"]
    heat[1300:1600] += np.linspace(0, 20, 300)
    gateway.live(rows=2400, heat=heat)
    assert "replaced" in gateway.retrain()
    assert read_manifest(gateway.folder).targets[0].high < 62


def test_a_fault_older_than_the_history_is_known_by_the_saved_baseline(gateway, monkeypatch):
    gateway.file.write_text(gateway.file.read_text().replace("high = 90", 'high = 90, horizon = "2m"'))
    pipeline, table = Pipeline(load_config(gateway.file)), table_of(**heating(1000, seed=1))
    for _ in feed(pipeline, table, {f"head.{name}": table.column(name) for name in table.names}):
        pass
    assert pipeline.health()[-1].baseline_learned == 1
    monkeypatch.setattr(HistoryReader, "saved_state", lambda history: dump_state(pipeline))
    gateway.live(**heating(ROWS, extra=15))
    assert "too little history so far: 0 healthy steps" in gateway.keeps()


def test_the_time_when_the_machine_was_off_is_not_learnt(gateway):
    times, heat = recent(900), heating(900)["heat"]
    heat[200:300] = 5
    states = (
        SignalState(signal="head.heat", time=moment(times[row]), limits={}, recipe=None, off=off, suppressed=False)
        for row, off in ((200, True), (300, False))
    )
    gateway.live(*states, rows=900, heat=heat)
    assert "replaced" in gateway.retrain()
    assert read_manifest(gateway.folder).targets[0].low > 25


def test_the_healthy_baseline_outlasts_a_promotion(gateway):
    gateway.live()
    config, table = load_config(gateway.file), table_of(**heating(400))
    old = Pipeline(config)
    *_, (_, at, _, _) = feed(old, table, {f"head.{name}": table.column(name) for name in table.names})
    assert old.health()[-1].baseline_learned > 0
    assert "replaced" in gateway.retrain()
    new = Pipeline(config)
    new.restore(old.snapshot(at), at, 0)
    assert new.health()[-1].baseline_learned == old.health()[-1].baseline_learned


def test_a_model_that_is_worse_in_a_fault_is_not_promoted(gateway):
    times, heat = recent(1300), heating(1300)["heat"]
    heat[80:501] = 55  # the load no longer explains it
    gateway.live(alarm(times[440], "raised"), alarm(times[501], "cleared"), rows=1300, heat=heat)
    assert "around its faults" in gateway.keeps()


def test_an_estimator_learns_from_lab_values_given_by_command(gateway):
    gateway.install(steps=0, gain=0.2)
    times, load = recent(ROWS), heating(ROWS)["load"]
    gateway.live(*(lab_value(times[row], 90 - 0.7 * load[row]) for row in range(0, ROWS, 6)))
    assert "replaced" in gateway.retrain()
    assert read_manifest(gateway.folder).steps == 0


def test_a_per_row_model_is_trained_on_the_counters_rows(gateway):
    gateway.file.write_text(gateway.file.read_text() + 'trigger = "head.shots"')
    gateway.install(per_row=True, step_s=20)
    polls = {name: values.repeat(2) for name, values in heating(ROWS).items()}
    gateway.live(rows=2 * ROWS, shots=np.arange(2 * ROWS) // 2, **polls)
    assert "replaced" in gateway.retrain()
    assert (read_manifest(gateway.folder).per_row, read_manifest(gateway.folder).step_s) == (True, 20)


def test_tables_that_share_a_folder_train_it_together(gateway):
    second = '[[device]]\nname = "two"\nbus = "line"\nunit = 2\nsignal = [{ name = "t", address = 0 }, '
    second += '{ name = "l", address = 1 }]\n[[model]]\npath = "models/spindle"\n'
    gateway.file.write_text(gateway.file.read_text() + second + 'signals = { heat = "two.t", load = "two.l" }')
    other = heating(400, seed=1, extra=20)
    gateway.live(*readings(recent(400), "two", t=other["heat"], l=other["load"]), rows=400)
    assert "replaced" in gateway.retrain()
    [target] = read_manifest(gateway.folder).targets
    assert target.low < 45 < 65 < target.high


@pytest.mark.parametrize(
    ("candidate", "no_change", "objection"),
    [
        ([[0.9, 0.9], [0.9, np.nan]], 2, ""),
        ([[0.97, 0.97], [0.97, 0.97]], 2, "95% or less"),
        ([[0.2, 1.2], [0.2, 1.2]], 2, "worse on one target"),
        ([[0.2, 0.2], [1.2, 1.2]], 2, "in one half"),
        ([[0.8, 0.8], [0.8, 0.8]], 0.7, "no change"),
    ],
)
def test_a_win_must_be_clear_and_even(candidate, no_change, objection):
    found = Errors(np.ones((2, 2)), np.array(candidate), np.full((2, 2), no_change)).objection()
    assert objection in found if objection else found is None


def drafted(folder):
    candidate = handmade(versions.draft(folder, folder), steps=5)
    return lambda expected=None: versions.promote(candidate, folder, expected or as_found(folder), "a test")


def as_found(folder):
    return (folder / "manifest.json").read_bytes()


def test_a_cut_at_any_write_leaves_one_whole_model_and_its_former(gateway, monkeypatch, tmp_path):
    drafted(gateway.folder)()
    oldest, sync = read_manifest(versions.former_of(gateway.folder)), os.fsync
    gateway.install(steps=4)
    running, cuts = read_manifest(gateway.folder), []

    def cut(descriptor):
        sync(descriptor)
        cuts.append(shutil.copytree(gateway.folder.parent, tmp_path / f"cut-{len(cuts)}") / "spindle")

    monkeypatch.setattr("os.fsync", cut)
    drafted(gateway.folder)()
    found = []
    for folder in cuts:
        with versions.working_on(folder):
            assert len(list(folder.parent.glob(".spindle.retrain-*"))) == 1
            found.append((read_manifest(folder), read_manifest(versions.former_of(folder))))
    assert found == [(running, oldest)] * 5 + [(read_manifest(gateway.folder), running)]


def test_a_promotion_waits_for_a_reader(gateway):
    promoting = threading.Thread(target=drafted(gateway.folder))
    with steady(gateway.folder):
        promoting.start()
        wait_for(lambda: list(gateway.folder.parent.glob(f".*/{versions.RECORD_FILE}")))
        promoting.join(0.3)
        assert read_manifest(gateway.folder).steps == 3
    promoting.join()
    assert read_manifest(gateway.folder).steps == 5


def test_neither_a_second_retrain_nor_a_model_put_there_meanwhile_is_overrun(gateway):
    with versions.working_on(gateway.folder):
        assert "another retrain" in gateway.retrain(status=2)
    before, promote = as_found(gateway.folder), drafted(gateway.folder)
    gateway.install(steps=7)
    with pytest.raises(UserError, match="someone replaced it"):
        promote(before)
    assert read_manifest(gateway.folder).steps == 7


def test_a_running_daemon_takes_up_the_new_model(gateway, site):
    gateway.install(step_s=1)
    client, data = site.broker.client(), heating(ROWS)

    def forecasts():
        return [each for each in client.payloads("edge/t/forecast/+") if each["model"] == "spindle" and each["value"]]

    with serve_tcp(Slaves({1: {0: 4500, 1: 100, 2: 0, 3: 0}}, "tcp")) as endpoint:
        site.write(plant(endpoint, "200ms"))
        record(load_config(site.file), *readings(recent(ROWS, 1), **data))
        site.start()
        assert wait_for(forecasts)[-1]["value"] == [45, 45, 45]
        assert "replaced" in gateway.retrain()
        site.wait_note("READY=1", 2)
        wait_for(lambda: forecasts()[-1]["value"][-1] > 45.05, "a forecast that knows of the load")
    assert json.loads((gateway.folder / versions.RECORD_FILE).read_text())["restored"] is False
