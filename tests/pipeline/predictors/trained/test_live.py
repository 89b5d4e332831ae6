"""Trained predictors on a handed-in clock."""

import contextlib
import json
import pathlib
import shutil

import msgspec
import numpy as np
import pytest

from edge_agent.core import faults
from edge_agent.core.errors import UserError
from edge_agent.core.manifest import Column, Target, read_manifest, write_manifest
from edge_agent.training.data.features import newest
from edge_agent.training.graph import Graph
from tests.support.models import handmade
from tests.support.rigs.trained import LAB, ON_A, ON_B, TrainedRig


def test_a_step_waits_for_every_input_and_takes_their_means(tmp_path):
    handmade(tmp_path / "m")
    rig = TrainedRig(tmp_path, poll="5s")
    assert not rig.put(0, a_heat=40)
    assert rig.put(0.1, a_load=0)[0].value[0] == 40
    assert not rig.put(5, a_heat=42, a_load=0)
    assert not rig.put(10, a_heat=46)
    (path,) = rig.put(10.1, a_load=0)
    assert path.horizon_s == [10, 20, 30]


def test_jitter_and_a_slow_clock_skip_no_reading(tmp_path):
    handmade(tmp_path / "m")
    rig, random = TrainedRig(tmp_path), np.random.default_rng(0)
    times = np.arange(600) * 10.03 + random.uniform(0, 2, 600)
    assert [rig.put(at, a_heat=row % 90, a_load=0)[0].value[0] for row, at in enumerate(times)] == [
        row % 90 for row in range(600)
    ]


def test_a_faulty_input_is_named_and_the_band_is_wider_after_it(tmp_path):
    handmade(tmp_path / "m")
    rig = TrainedRig(tmp_path)
    for at in range(0, 200, 10):
        (path,) = rig.put(at, a_heat=40, a_load=0)
    width = path.high[0] - path.low[0]
    assert [each.reason for each in rig.put(200, a_heat=40, a_load=None)] == ["a.load: no reply"]
    (path,) = rig.put(220, a_heat=40, a_load=400)
    assert path.high[0] - path.low[0] > 1.3 * width
    assert path.out_of_range == ("a.load",)


def test_an_input_stays_flagged_while_the_model_remembers_it(tmp_path):
    handmade(tmp_path / "m", window=4)
    rig = TrainedRig(tmp_path)
    flags = [rig.put(10 * row, a_heat=40, a_load=load)[0].out_of_range for row, load in enumerate((0, 400, 0))]
    rig = rig.restarted(tmp_path, 20, 10)
    flags += [rig.put(10 * row, a_heat=40, a_load=0)[0].out_of_range for row in range(3)]
    assert flags == [(), *[("a.load",)] * 4, ()]


def test_an_input_that_never_moved_is_not_flagged_for_its_rounding(tmp_path):
    handmade(tmp_path / "m", inputs=[Column(name="load", low=22.1, high=22.1)])
    rig = TrainedRig(tmp_path)
    assert [rig.put(at, a_heat=40, a_load=load)[0].out_of_range for at, load in ((0, 22.1), (10, 23))] == [
        (),
        ("a.load",),
    ]


@pytest.mark.parametrize("garbage", [4e9, -3e38, 1e300])
def test_a_garbage_reading_gets_no_forecast_and_spoils_no_score(tmp_path, garbage):
    handmade(tmp_path / "m")
    rig = TrainedRig(tmp_path)
    results = [rig.put(10 * row, a_heat=garbage if row == 5 else 40, a_load=0)[0] for row in range(12)]
    assert results[5].reason == f"a.heat: {garbage:.4g} is over 1000 times anything in training"
    assert (results[6].out_of_range, rig.model.health()[0].error) == ((), 0)


def test_streams_in_a_batch_answer_as_they_would_alone(tmp_path):
    handmade(tmp_path / "m", gain=0.01)
    both, alone, random = TrainedRig(tmp_path, ON_A + ON_B), TrainedRig(tmp_path, ON_B), np.random.default_rng(0)
    for row in range(100):
        values = dict(zip(("a_heat", "a_load", "b_heat", "b_load"), random.uniform(20, 60, 4), strict=True))
        values |= {"a_load": None} if 10 < row < 40 else {"b_heat": None} if 50 < row < 54 else {}
        (first, second), (single,) = both.put(10 * row, **values), alone.put(10 * row, **values)
        assert (not first.value) == (10 < row < 40)
        if single.value:
            np.testing.assert_allclose((second.low, second.value), (single.low, single.value), rtol=1e-5)
            np.testing.assert_array_equal(both.model.runner.window[1], alone.model.runner.window[0])


def test_a_counter_steps_a_per_row_model(tmp_path):
    handmade(tmp_path / "m", per_row=True)
    rig = TrainedRig(tmp_path, ON_A + 'trigger = "b.shots"', poll="1s")
    rig.put(0, a_heat=40, a_load=0, b_shots=7)
    assert not rig.put(1, a_heat=41, a_load=0, b_shots=7)
    assert not rig.put(1.5, b_shots=8)
    assert rig.put(2, a_heat=42, a_load=0)[0].value[0] == 42
    assert "has not moved" in rig.put(100, a_heat=42, a_load=0, b_shots=8)[0].reason
    assert rig.put(120, b_shots=None)[0].reason == "b.shots: no reply"


def test_a_restart_is_not_a_row(tmp_path):
    handmade(tmp_path / "m", per_row=True)
    rig = TrainedRig(tmp_path, ON_A + 'trigger = "a.shots"', poll="1s")
    rig.put(0, a_heat=40, a_load=0, a_shots=7)
    rig = rig.restarted(tmp_path, 2, 1)
    assert not rig.put(0, a_heat=90, a_load=0, a_shots=7)
    assert rig.put(7, a_heat=41, a_load=0, a_shots=8)[0].value[0] == 41


def test_rows_ahead_become_seconds_at_the_live_cycle_time(tmp_path):
    handmade(tmp_path / "m", per_row=True)
    rig = TrainedRig(tmp_path, ON_A + 'trigger = "a.shots"', poll="1s")
    paths = [rig.put(at, a_heat=40, a_load=0, a_shots=at)[0] for at in (0, 2, 4, 6, 8, 900)]
    assert paths[0].horizon_s == [10, 20, 30]
    assert paths[-1].horizon_s == [2, 4, 6]


def test_a_bad_model_is_benched_stays_so_over_a_restart_and_returns(tmp_path):
    handmade(tmp_path / "m", gain=0.05)
    rig = TrainedRig(tmp_path)
    for row in range(150):
        (result,) = rig.put(10 * row, a_heat=40, a_load=20)
    assert (result.value, result.reason) == ([], "the model is benched")
    assert [(each.source, each.kind, each.active) for each in rig.conditions] == [
        ("a.heat", "model", False),
        ("a.heat", "model", True),
    ]
    (health,) = rig.model.health()
    assert (health.benched, health.no_change_error, health.drift) == (True, 0, -1)
    rig = rig.restarted(tmp_path, 1500, 5)
    for row in range(800):
        (result,) = rig.put(10 * row, a_heat=40, a_load=0)
    assert [each.active for each in rig.conditions] == [True, False]
    assert result.value


def test_a_signal_in_whole_degrees_is_forecast_in_whole_degrees_unless_its_samples_are_means(tmp_path):
    handmade(tmp_path / "m", gain=0.01, targets=[Target(name="heat", low=0, high=100, spread=[1] * 3, resolution=1)])
    rig = TrainedRig(tmp_path)
    assert [rig.put(10 * row, a_heat=40, a_load=70)[0].value[0] for row in range(12)][-1] == 41
    assert rig.put(120, a_heat=40.5, a_load=70)[0].value[0] == pytest.approx(41.2)


def test_beyond_the_training_range_a_steady_rise_goes_on(tmp_path):
    handmade(tmp_path / "m")
    rig = TrainedRig(tmp_path)
    paths = [rig.put(10 * row, a_heat=80 + row, a_load=0)[0].value for row in range(25)]
    assert paths[15] == [95, 95, 95]
    assert paths[24] == [105, 106, 107]


@pytest.mark.parametrize(
    ("model", "rig", "message"),
    [
        ({}, {"units": "°F"}, "trained on °C, but a.heat is in °F"),
        ({}, {"poll": "20s"}, "polled every 20 s"),
        ({}, {"models": ON_A + ON_A}, "already forecasts a.heat"),
        ({"steps": 0}, {"models": ON_A + ON_B}, "its own name"),
        ({}, {"models": '[[model]]\npath = "m"'}, "could be a.heat or b.heat"),
        ({}, {"models": ON_A.replace("load =", "laod =")}, 'Did you mean "load"'),
        ({}, {"models": '[[model]]\npath = "gone"'}, "there is no folder"),
        ({"per_row": True}, {}, "counter"),
        ({}, {"models": ON_A + 'trigger = "a.shots"'}, "Remove trigger"),
    ],
)
def test_a_wrong_use_is_refused(tmp_path, model, rig, message):
    handmade(tmp_path / "m", **model)
    with pytest.raises(UserError, match=message):
        TrainedRig(tmp_path, **rig)


def test_a_recurrent_model_that_lost_half_its_network_is_refused(tmp_path):
    graph = Graph(2, 8)
    value = graph.state(3) + newest(graph)
    (handmade(tmp_path / "m") / "model.onnx").write_bytes(graph.build({"value": (value, [3])}).SerializeToString())
    write_manifest(read_manifest(tmp_path / "m"), tmp_path / "m")
    with pytest.raises(UserError, match=r"ahead\.onnx is missing"):
        TrainedRig(tmp_path)


@pytest.mark.parametrize(
    ("name", "spoil", "message"),
    [
        ("manifest.json", lambda text: json.dumps({"format": 3}).encode(), "Upgrade"),
        ("manifest.json", lambda text: text[:50], "damaged"),
        ("manifest.json", lambda text: text.replace(b'"window": 8', b'"window": 9'), "has changed"),
        ("model.onnx", lambda text: text[:50], "has changed"),
        ("model.onnx", lambda text: text.replace(np.float32(1).tobytes(), np.float32(2).tobytes()), "has changed"),
    ],
)
def test_a_damaged_folder_is_refused(tmp_path, name, spoil, message):
    file = handmade(tmp_path / "m") / name
    file.write_bytes(spoil(file.read_bytes()))
    with pytest.raises(UserError, match=message):
        TrainedRig(tmp_path)


def test_a_flipped_bit_anywhere_in_a_manifest_is_noticed_or_changes_nothing(tmp_path):
    file = handmade(tmp_path) / "manifest.json"
    whole, manifest = file.read_bytes(), read_manifest(tmp_path)
    for bit in range(0, 8 * len(whole), 7):  # in every byte, and at every place in one
        file.write_bytes((int.from_bytes(whole) ^ 1 << bit).to_bytes(len(whole)))
        with contextlib.suppress(UserError):
            assert read_manifest(tmp_path) == manifest
    file.write_bytes(whole.replace(b"\n", b"\r\n"))
    assert read_manifest(tmp_path) == manifest


@pytest.fixture
def press(tmp_path):
    """A per-shot model that has had one shot."""
    handmade(tmp_path / "m", per_row=True)
    rig = TrainedRig(tmp_path, ON_A + 'trigger = "b.shots"', poll="1s")
    rig.put(0, a_heat=40, a_load=0, b_shots=1)
    return rig


def test_a_shot_waits_until_a_jump_in_its_inputs_is_confirmed(press):
    assert not press.put(10, a_heat=faults.JUMP, a_load=0, b_shots=2)
    assert press.put(11, a_heat=90, a_load=0, b_shots=2)[0].value[0] == 90


def test_a_shot_never_takes_the_readings_of_the_shot_before(press):
    assert not press.put(10, a_load=0, b_shots=2)
    assert not press.put(12, a_load=0, b_shots=2)
    assert press.put(13.1, a_load=0, b_shots=2)[0].reason == "a.heat: not read for this row"


def test_a_shot_waits_a_moment_for_a_message_that_follows_its_counter(tmp_path):
    handmade(tmp_path / "m", per_row=True)
    rig = TrainedRig(tmp_path, LAB + ON_A.replace("a.heat", "lab.heat") + 'trigger = "a.shots"', poll="1s")
    rig.put(0, lab_heat=40, a_load=0, a_shots=1)
    assert not rig.put(10, a_load=0, a_shots=2)
    assert rig.put(10.3, lab_heat=90)[0].value[0] == 90
    assert not rig.put(20, a_load=0, a_shots=3)
    assert rig.put(22)[0].value[0] == 90


def test_a_model_is_judged_apart_under_each_recipe(tmp_path):
    handmade(tmp_path / "m", gain=0.05)
    rig = TrainedRig(tmp_path)

    def run(recipe, start, load, heat):
        rig.channels["a.heat"].recipe = recipe
        return [rig.put(10 * row, a_heat=heat, a_load=load)[0] for row in range(start, start + 120)]

    assert run("large", 0, 20, 40)[-1].reason == "the model is benched"
    assert all(result.value for result in run("small", 120, 0, 90))
    assert rig.model.health()[0].error == 0  # the step from 40 to 90 at the changeover is no miss
    rig = rig.restarted(tmp_path, 2400, 1)
    assert run("large", 0, 20, 40)[0].reason == "the model is benched"


def test_a_machine_that_is_off_is_not_forecast_or_scored(tmp_path):
    handmade(tmp_path / "m")
    rig, results = TrainedRig(tmp_path), []
    for row in range(60):
        off = rig.channels["a.heat"].off = 20 <= row < 40
        results += rig.put(10 * row, a_heat=row if off else 70, a_load=0)
    assert {result.reason for result in results[20:40]} == {"machine off"}
    assert (results[40].value[0], rig.model.health()[0].error) == (70, 0)


@pytest.mark.parametrize("kind", ["forecaster", "estimator"])
def test_a_model_of_the_release_carries_on_from_its_saved_state(tmp_path, kind):
    """The sample holds what 0.1.0 saved after learning a plant that had changed, and what it then said next."""
    sample = shutil.copytree(pathlib.Path(__file__).parent / "release" / kind, tmp_path / "m")
    saved, rig = msgspec.msgpack.decode((sample / "state.msgpack").read_bytes()), TrainedRig(tmp_path)
    rig.model.restore(saved["state"], 0, 10)
    rig = rig.restarted(tmp_path, 0, 0)
    (result,) = rig.put(0, a_heat=50, a_load=50)
    np.testing.assert_allclose(result.value, saved["value"], atol=0.02)
    assert rig.model.health()[0].scored == saved["scored"] > 10
