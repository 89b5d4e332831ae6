import numpy as np
import pytest

from edge_agent.core.manifest import read_manifest
from edge_agent.pipeline.predictors.trained.streams import resolve
from edge_agent.retraining.faults import find_faults
from edge_agent.retraining.recording import read_steps
from tests.support.configs import config_from
from tests.support.models import handmade
from tests.support.stored_history import alarm, lab_value, moment, plant, readings, recent, record

ASSAY = '[[device]]\nname = "assay"\nsignal = [{ name = "acid", topic = "lab/acid", time_field = "t", field = "v" }]'


def steps_of(folder, text, events, most_rows=10_000, **model):
    manifest, config = read_manifest(handmade(folder / "models/spindle", **model)), config_from(text, folder)
    record(config, *events)
    [use] = config.model
    return read_steps(config, manifest, resolve(use, manifest, config), use.trigger, most_rows)


def labels(table):
    return {int(row): table.values[row, 0] for row in np.flatnonzero(np.isfinite(table.values[:, 0]))}


def test_fast_readings_become_the_latest_steps_means(tmp_path, monkeypatch):
    monkeypatch.setattr("edge_agent.retraining.recording.SPAN_CELLS", 700)
    times, heat = recent(3000, 1), np.arange(3000.0)
    load = np.where((heat >= 2500) & (heat < 2600), np.nan, 7)
    table = steps_of(tmp_path, plant(poll="1s"), readings(times, heat=heat, load=load), most_rows=200)
    assert table.names == ("heat", "load")
    assert table.column("heat").tolist() == [10 * step + 4.5 for step in range(90, 300) if not 250 <= step < 260]
    assert table.times[-1] == times[-1] + 0.5


def test_a_clock_that_stepped_back_still_gives_rising_times(tmp_path):
    times = np.concatenate((recent(300)[:200], recent(300)[150:]))
    table = steps_of(tmp_path, plant(), readings(times, heat=np.ones(350), load=np.ones(350)))
    assert len(table.times) >= 300
    assert set(np.diff(table.times)) == {10}


def test_a_counter_steps_a_per_row_model_and_each_input_is_read_after_it_moved(tmp_path):
    times, shots = recent(100, 1), np.arange(100) // 10
    text = plant(poll="1s") + 'trigger = "head.shots"\nsignals = { load = "drive.load" }\n'
    text += '[[device]]\nname = "drive"\nbus = "line"\nunit = 2\nsignal = [{ name = "load", address = 0 }]'
    events = [*readings(times, heat=shots + 50.0, shots=shots), *readings(times - 0.1, "drive", load=np.arange(100))]
    table = steps_of(tmp_path, text, events, per_row=True)
    assert table.values.tolist() == [[50 + shot, 10 * shot + 1] for shot in range(1, 10)]
    assert table.period_s == 10


def test_a_registers_lab_value_counts_once_and_a_commands_at_its_sampling_time(tmp_path):
    times, lab = recent(1200), np.repeat([1.0, 2.0, np.nan, 2.0, 3.0, 3.0], 200)
    events = [*readings(times, load=np.ones(1200), lab=lab), lab_value(times[30], 9), lab_value(times[40], 8, "a.b")]
    table = steps_of(tmp_path, plant() + 'signals = { heat = "head.lab" }', events, steps=0)
    assert labels(table) == {30: 9, 200: 2, 800: 3}


def test_a_late_lab_value_from_a_topic_goes_to_its_sampling_time(tmp_path):
    times = recent(1000)
    late = readings(times[[500, 900]], "assay", {"acid": times[[100, 480]]}, acid=[5, 5])
    text = plant() + f'signals = {{ heat = "assay.acid" }}\n{ASSAY}'
    assert labels(steps_of(tmp_path, text, [*readings(times, load=np.ones(1000)), *late], steps=0)) == {100: 5, 480: 5}


HOURS = recent(100, 3600)
SHELF = {"shelved_until": moment(HOURS[70])}


@pytest.mark.parametrize(
    ("changes", "plant_hours", "probe_hours"),
    [
        ([(50, "raised"), (55, "acknowledged"), (60, "cleared")], range(49, 60), ()),
        ([(50, "raised", "hotter-than-load")], range(26, 100), ()),
        ([(10, "cleared")], range(10), ()),
        ([(50, "raised"), (51, "shelved", "overheat", SHELF), (70, "unshelved")], range(49, 70), ()),
        ([(50, "raised", "sensor"), (52, "cleared", "sensor")], (), (50, 51)),
        ([(50, "raised", "early-warning"), (50, "raised", "overheat", {"signal": "other.heat"})], (), ()),
    ],
)
def test_alarms_mark_their_time_and_what_led_to_it(tmp_path, changes, plant_hours, probe_hours):
    config = config_from(plant(), tmp_path)
    record(config, *(alarm(HOURS[hour] - 1, *rest[:2], **dict(*rest[2:])) for hour, *rest in changes))
    found = find_faults(config.gateway.state_dir, ["head.heat"], HOURS)
    assert [np.flatnonzero(mask).tolist() for mask in found] == [list(plant_hours), list(probe_hours)]
