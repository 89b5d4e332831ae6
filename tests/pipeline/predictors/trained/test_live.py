"""Trained predictors on a handed-in clock."""

import json
from datetime import UTC, datetime

import msgspec
import numpy as np
import pytest

from edge_agent.core.commands import Refused
from edge_agent.core.errors import UserError
from edge_agent.core.events import Condition
from edge_agent.core.manifest import Column
from edge_agent.pipeline.predictors.prediction import NoPath, Path
from edge_agent.pipeline.predictors.trained.load import load_models
from edge_agent.pipeline.signals.channels import Channels
from edge_agent.training.data.features import newest
from edge_agent.training.graph import Graph
from tests.support.configs import config_from
from tests.support.models import handmade

TIME = datetime(2030, 1, 1, tzinfo=UTC)
DEVICE = """
[[device]]
name = "{name}"
bus = "line"
poll = "{poll}"
signal = [
    {{ name = "heat", address = 0, units = "{units}" }},
    {{ name = "load", address = 1 }},
    {{ name = "shots", address = 2 }},
]
"""
USE = '[[model]]\npath = "m"\nsignals = {{ heat = "{0}.heat", load = "{0}.load" }}\n'
LAB = '[[device]]\nname = "lab"\nsignal = [{ name = "heat", topic = "lab/heat" }]\n'
ON_A, ON_B = USE.format("a"), USE.format("b")


class Rig:
    def __init__(self, folder, models=ON_A, poll="10s", units="degC"):
        devices = "".join(DEVICE.format(name=name, poll=poll, units=units) for name in "ab")
        self.channels, self._settings = Channels(), (models, poll, units)
        config = config_from(f'[[bus]]\nname = "line"\ntcp = "localhost:502"\n{devices}{models}', folder)
        (self.model,) = load_models(config, self.channels)
        self.conditions = []

    def put(self, at, **values):
        """Feed a_heat=..., None being a fault, and return what the model then says."""
        for name, value in values.items():
            channel = self.channels[name.replace("_", ".")]
            channel.fail("no reply") if value is None else channel.put(value, at)
        results = self.model.step(at, TIME) if at >= self.model.due else []
        self.conditions += [each for each in results if isinstance(each, Condition)]
        return [each for each in results if not isinstance(each, Condition)]

    def restarted(self, folder, at, downtime_s):
        saved, rig = msgspec.msgpack.encode(self.model.snapshot(at)), Rig(folder, *self._settings)
        rig.model.restore(msgspec.msgpack.decode(saved), 0, downtime_s)
        return rig


def test_a_step_waits_for_every_input_and_takes_their_means(tmp_path):
    handmade(tmp_path / "m")
    rig = Rig(tmp_path, poll="5s")
    assert not rig.put(0, a_heat=40)
    assert rig.put(0.1, a_load=0)[0].now == 40
    assert not rig.put(5, a_heat=42, a_load=0)
    assert not rig.put(10, a_heat=46)
    (path,) = rig.put(10.1, a_load=0)
    assert (path.now, path.horizon_s.tolist()) == (44, [10, 20, 30])


def test_jitter_and_a_slow_clock_skip_no_reading(tmp_path):
    handmade(tmp_path / "m")
    rig, random = Rig(tmp_path), np.random.default_rng(0)
    times = np.arange(600) * 10.03 + random.uniform(0, 2, 600)
    assert [rig.put(at, a_heat=row % 90, a_load=0)[0].now for row, at in enumerate(times)] == [
        row % 90 for row in range(600)
    ]


def test_a_faulty_input_is_named_and_the_band_is_wider_after_it(tmp_path):
    handmade(tmp_path / "m")
    rig = Rig(tmp_path)
    for at in range(0, 200, 10):
        (path,) = rig.put(at, a_heat=40, a_load=0)
    width = path.high[0] - path.low[0]
    assert rig.put(200, a_heat=40, a_load=None) == [NoPath("a.heat", "m", "a.load: no reply")]
    (path,) = rig.put(220, a_heat=40, a_load=400)
    assert path.high[0] - path.low[0] > 1.3 * width
    assert path.out_of_range == ("a.load",)


def test_an_input_stays_flagged_while_the_model_remembers_it(tmp_path):
    handmade(tmp_path / "m", window=4)
    rig = Rig(tmp_path)
    flags = [rig.put(10 * row, a_heat=40, a_load=load)[0].out_of_range for row, load in enumerate((0, 400, 0))]
    rig = rig.restarted(tmp_path, 20, 10)
    flags += [rig.put(10 * row, a_heat=40, a_load=0)[0].out_of_range for row in range(3)]
    assert flags == [(), *[("a.load",)] * 4, ()]


def test_an_input_that_never_moved_is_not_flagged_for_its_rounding(tmp_path):
    handmade(tmp_path / "m", inputs=[Column(name="load", low=22.1, high=22.1)])
    rig = Rig(tmp_path)
    assert [rig.put(at, a_heat=40, a_load=load)[0].out_of_range for at, load in ((0, 22.1), (10, 23))] == [
        (),
        ("a.load",),
    ]


@pytest.mark.parametrize("garbage", [4e9, -3e38, 1e300])
def test_a_garbage_reading_gets_no_forecast_and_spoils_no_score(tmp_path, garbage):
    handmade(tmp_path / "m")
    rig = Rig(tmp_path)
    results = [rig.put(10 * row, a_heat=garbage if row == 5 else 40, a_load=0)[0] for row in range(12)]
    assert results[5].reason == f"a.heat: {garbage:.4g} is over 1000 times anything in training"
    assert (results[6].out_of_range, rig.model.health()[0].error) == ((), 0)


def test_streams_in_a_batch_answer_as_they_would_alone(tmp_path):
    handmade(tmp_path / "m", gain=0.01)
    both, alone, random = Rig(tmp_path, ON_A + ON_B), Rig(tmp_path, ON_B), np.random.default_rng(0)
    for row in range(100):
        values = dict(zip(("a_heat", "a_load", "b_heat", "b_load"), random.uniform(20, 60, 4), strict=True))
        values |= {"a_load": None} if 10 < row < 40 else {"b_heat": None} if 50 < row < 54 else {}
        (first, second), (single,) = both.put(10 * row, **values), alone.put(10 * row, **values)
        assert isinstance(first, NoPath) == (10 < row < 40)
        if isinstance(single, Path):
            np.testing.assert_allclose((second.low, second.value), (single.low, single.value), rtol=1e-5)
            np.testing.assert_array_equal(both.model.runner.window[1], alone.model.runner.window[0])


def test_a_counter_steps_a_per_row_model(tmp_path):
    handmade(tmp_path / "m", per_row=True)
    rig = Rig(tmp_path, ON_A + 'trigger = "b.shots"', poll="1s")
    rig.put(0, a_heat=40, a_load=0, b_shots=7)
    assert not rig.put(1, a_heat=41, a_load=0, b_shots=7)
    assert not rig.put(1.5, b_shots=8)
    assert rig.put(2, a_heat=42, a_load=0)[0].now == 42
    assert "has not moved" in rig.put(100, a_heat=42, a_load=0, b_shots=8)[0].reason
    assert rig.put(120, b_shots=None)[0].reason == "b.shots: no reply"


def test_a_restart_is_not_a_row(tmp_path):
    handmade(tmp_path / "m", per_row=True)
    rig = Rig(tmp_path, ON_A + 'trigger = "a.shots"', poll="1s")
    rig.put(0, a_heat=40, a_load=0, a_shots=7)
    rig = rig.restarted(tmp_path, 2, 1)
    assert not rig.put(0, a_heat=90, a_load=0, a_shots=7)
    assert rig.put(7, a_heat=41, a_load=0, a_shots=8)[0].now == 41


def test_rows_ahead_become_seconds_at_the_live_cycle_time(tmp_path):
    handmade(tmp_path / "m", per_row=True)
    rig = Rig(tmp_path, ON_A + 'trigger = "a.shots"', poll="1s")
    paths = [rig.put(at, a_heat=40, a_load=0, a_shots=at)[0] for at in (0, 2, 4, 6, 8, 900)]
    assert paths[0].horizon_s.tolist() == [10, 20, 30]
    assert paths[-1].horizon_s.tolist() == [2, 4, 6]


def test_a_bad_model_is_benched_stays_so_over_a_restart_and_returns(tmp_path):
    handmade(tmp_path / "m", gain=0.05)
    rig = Rig(tmp_path)
    for row in range(150):
        (result,) = rig.put(10 * row, a_heat=40, a_load=20)
    assert result == NoPath("a.heat", "m", "the model is benched")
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
    assert isinstance(result, Path)


def test_beyond_the_training_range_a_steady_rise_goes_on(tmp_path):
    handmade(tmp_path / "m")
    rig = Rig(tmp_path)
    paths = [rig.put(10 * row, a_heat=80 + row, a_load=0)[0].value.tolist() for row in range(25)]
    assert paths[15] == [95, 95, 95]
    assert paths[24] == [105, 106, 107]


@pytest.fixture
def bath(tmp_path):
    """An estimator that says twice the load, after five hours in which the load was the minute modulo 50."""
    handmade(tmp_path / "m", steps=0, gain=2)
    rig = Rig(tmp_path)
    for at in range(0, 18_001, 10):
        rig.put(at, a_load=at // 60 % 50)
    return rig


def test_a_lab_value_hours_late_is_held_against_its_own_moment(bath, tmp_path):
    bath = bath.restarted(tmp_path, 18_000, 60)
    assert "was 60" in bath.model.lab_value("m.heat", 70, 1800 - 18_060, 0)
    assert bath.put(0, a_load=10)[0].value == pytest.approx(30)
    with pytest.raises(Refused, match="already"):
        bath.model.lab_value("m.heat", 70, 1800 - 18_060, 0)
    with pytest.raises(Refused, match="too old"):
        bath.model.lab_value("m.heat", 70, -30_000, 0)
    for sampled_at in (-600, 1):
        with pytest.raises(Refused, match="units"):
            bath.model.lab_value("m.heat", 1e30, sampled_at, 1)
    with pytest.raises(Refused, match="future"):
        bath.model.lab_value("m.heat", 70, 3600, 0)


def test_one_mistyped_lab_value_does_little_and_three_alike_are_believed(bath):
    def offset_after(minute, excess):
        bath.model.lab_value("m.heat", 2 * (minute % 50) + excess, 60 * minute, 18_000)
        return bath.put(18_000 + 10 * (minute - 270), a_load=0)[0].value

    assert [abs(offset_after(minute, 0)) < 0.01 for minute in range(271, 280)] == [True] * 9
    assert offset_after(280, 1000) < 2
    offset_after(281, 0)
    assert [offset_after(minute, 50) for minute in (282, 283, 284)][-1] == pytest.approx(50, abs=3)


def test_a_register_teaches_only_when_its_value_changes(bath):
    assert [bath.put(at, a_load=10, a_heat=99)[0].value for at in (18_010, 18_020)] == [20, 20]
    estimates = [bath.put(at, a_load=10, a_heat=21)[0].value for at in (18_030, 18_040, 18_050)]
    assert estimates[0] == 20
    assert 20.5 < estimates[1] < 21
    assert estimates[2] == pytest.approx(estimates[1], abs=0.01)
    assert bath.put(18_060, a_load=None)[0].value is None


def test_the_first_message_on_a_lab_topic_teaches(tmp_path):
    handmade(tmp_path / "m", steps=0, gain=2)
    rig = Rig(tmp_path, LAB + ON_A.replace("a.heat", "lab.heat"))
    rig.put(0, a_load=10, lab_heat=21)
    assert rig.put(10, a_load=10)[0].value > 20.5


@pytest.mark.parametrize(("downtime_s", "taught"), [(5, True), (3600, False)])
def test_a_register_that_changed_over_a_restart_teaches_only_if_that_was_brief(bath, tmp_path, downtime_s, taught):
    bath.put(18_010, a_load=10, a_heat=99)
    bath = bath.restarted(tmp_path, 18_010, downtime_s)
    bath.put(0, a_load=10, a_heat=21)
    assert (bath.put(10, a_load=10)[0].value > 20.5) == taught


def test_a_dated_lab_value_teaches_once_though_a_restart_repeats_it(bath, tmp_path):
    bath.channels["a.heat"].stamp(17_910, 0)
    bath.put(18_010, a_load=10, a_heat=97)
    repeated, quiet = (bath.restarted(tmp_path, 18_010, 10) for _ in range(2))
    repeated.channels["a.heat"].stamp(17_910, -18_020)
    repeated.put(0, a_load=10, a_heat=97)
    quiet.put(0, a_load=10)
    assert repeated.put(10, a_load=10) == quiet.put(10, a_load=10)


def test_a_lab_value_that_was_accepted_outlives_a_restart(bath, tmp_path):
    assert "will be held" in bath.model.lab_value("m.heat", 21, 18_005, 18_005)
    bath = bath.restarted(tmp_path, 18_006, 1)
    bath.put(0, a_load=10)
    assert bath.put(10, a_load=10)[0].value > 20.5


def test_a_late_lab_value_meets_its_own_row(tmp_path):
    handmade(tmp_path / "m", steps=0, gain=2, per_row=True)
    rig = Rig(tmp_path, ON_A + 'trigger = "a.shots"', poll="1s")
    for row in range(1100):
        rig.put(10 * row, a_load=row % 50, a_shots=row)
    assert "was 18;" in rig.model.lab_value("m.heat", 18, 95, 11_000)


def test_a_lab_value_read_with_the_counter_belongs_to_the_new_row(tmp_path):
    handmade(tmp_path / "m", steps=0, gain=2, per_row=True)
    rig = Rig(tmp_path, ON_A + 'trigger = "a.shots"', poll="1s")
    for at, load in ((0, 10), (10, 40), (20, 20)):
        for name, value in (("heat", 2 * load), ("load", load), ("shots", at)):
            rig.channels[f"a.{name}"].put(value, at)
        assert rig.put(at + 0.001)[0].value == 2 * load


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
        Rig(tmp_path, **rig)


def test_a_recurrent_model_that_lost_half_its_network_is_refused(tmp_path):
    graph = Graph(2, 8)
    value = graph.state(3) + newest(graph)
    (handmade(tmp_path / "m") / "model.onnx").write_bytes(graph.build({"value": (value, [3])}).SerializeToString())
    with pytest.raises(UserError, match=r"ahead\.onnx is missing"):
        Rig(tmp_path)


@pytest.mark.parametrize(
    ("name", "spoil", "message"),
    [
        ("manifest.json", lambda text: json.dumps({"format": 2}).encode(), "Upgrade"),
        ("manifest.json", lambda text: text[:50], "damaged"),
        ("manifest.json", lambda text: text.replace(b'"window": 8', b'"window": 9'), "cannot be run"),
        ("model.onnx", lambda text: text[:50], "cannot be run"),
        ("model.onnx", lambda text: text.replace(np.float32(1).tobytes(), np.float32(2).tobytes()), "has changed"),
    ],
)
def test_a_damaged_folder_is_refused(tmp_path, name, spoil, message):
    file = handmade(tmp_path / "m") / name
    file.write_bytes(spoil(file.read_bytes()))
    with pytest.raises(UserError, match=message):
        Rig(tmp_path)
