"""Faults, gaps, restarts and odd numbers."""

import json
import math
import zlib

import msgspec
import numpy as np
import pytest

from edge_agent.core.errors import UserError
from edge_agent.pipeline.predictors.builtin import network
from tests.support.rigs.builtin import BuiltinRig, device, seconds, sensed

RAMP = sensed(50 + np.arange(1500) / 60)  # reaches 70 after 1200 s
HIGH = {"t": "high = 70"}


def test_a_faulty_probe_gives_no_forecast_and_the_trend_outlives_it():
    watch = BuiltinRig(HIGH).play(t=RAMP[:700]).play(t=RAMP[700:760] * np.nan)
    blind = watch.forecasts("t")[-1]
    assert (blind.outlook, blind.reason, blind.value, blind.time_to_limit_s) == ("unknown", "probe open", [], None)
    back = watch.play(t=RAMP[760:780]).forecasts("t")[-1]
    assert back.time_to_limit_s == pytest.approx(1200 - seconds(back), rel=0.15)
    assert [alarm.change for alarm in watch.alarms("early-warning")] == ["raised"]


def test_a_long_gap_is_not_taken_for_a_rise():
    watch = BuiltinRig(HIGH).play(t=sensed(np.full(600, 30.0)))
    watch.at += 400
    forecasts = watch.play(t=sensed(np.full(120, 67.0))).forecasts("t")
    assert "reaching-limit" not in {each.outlook for each in forecasts}
    assert forecasts[-1].value == pytest.approx([67] * 8, abs=0.3)


def test_a_slow_poll_is_still_forecast_every_ten_seconds_and_counts_down():
    watch = BuiltinRig(HIGH, period=60)
    for value in RAMP[:1000:60]:
        watch.play(t=[value]).at -= 60
        watch.idle(60)
    forecasts = watch.forecasts("t")
    assert np.diff([seconds(each) for each in forecasts]).max() <= 10
    assert [seconds(each) + each.time_to_limit_s for each in forecasts[-20:]] == pytest.approx([1200] * 20, abs=120)


def test_a_sensor_that_never_answers_is_unknown_and_holds_up_no_other():
    watch = BuiltinRig(HIGH | {"mute": "high = 70"}).play(t=RAMP[:20])
    assert {(each.outlook, each.reason) for each in watch.forecasts("mute")} == {("unknown", "no reading yet")}
    assert {each.outlook for each in watch.forecasts("t")} == {"safe"}


def test_a_brief_restart_keeps_the_trend_and_the_warning():
    watch = BuiltinRig(HIGH).play(t=RAMP[:800]).restart(20).play(t=RAMP[820:821])
    assert watch.forecasts("t")[-1].time_to_limit_s == pytest.approx(380, rel=0.2)
    assert [alarm.change for alarm in watch.play(t=RAMP[821:1100]).alarms("early-warning")] == ["raised"]
    assert watch.health("t").scored > 10


@pytest.mark.parametrize("downtime_s", [3600, math.inf])
def test_a_long_restart_keeps_the_scores_but_not_the_trend(downtime_s):
    watch = BuiltinRig(HIGH).play(t=RAMP[:800]).restart(downtime_s).play(t=[64.0] * 5)
    assert watch.forecasts("t")[-1].value == pytest.approx([64] * 8, abs=4)  # the trend would give 74
    assert [alarm.change for alarm in watch.alarms("early-warning")] == ["raised", "cleared"]
    assert watch.health("t").scored > 5


def test_state_of_another_config_is_left_aside():
    other = device({"u": "high = 70", "t": 'high = 70\nhorizon = "1h"\ndrivers = ["m.u"]'})
    watch = BuiltinRig(HIGH).play(t=RAMP[:300]).restart(1, other).play(t=[55.0], u=[1.0])
    assert watch.forecasts("t")[-1].value == [55] * 8
    assert watch.health("t").scored == 0


@pytest.mark.filterwarnings("error")
def test_no_number_upsets_it():
    random, rows = np.random.default_rng(5), 600
    wild = random.choice([0, 1e-300, -1e7, 1e14, 3e38, 1e308, np.nan, 20], rows)
    columns = {
        "zero": np.zeros(rows),
        "full": np.full(rows, 65534.0),
        "tiny": 1e-9 * random.uniform(size=rows),
        "huge": 1e14 + 1e11 * random.normal(size=rows),
        "wild": wild,
        "fades": np.append(1e6, np.zeros(rows - 1)),
    }
    keys = {
        name: f'high = 65535\nprobe_checks = false\ndrivers = ["m.{first}", "m.{second}"]'
        for name, first, second in zip(columns, np.roll(list(columns), 1), np.roll(list(columns), 2), strict=True)
    }
    watch = BuiltinRig(keys, period=60).play(**columns).restart(1).play(**{name: x[:20] for name, x in columns.items()})
    for name in ("zero", "full", "tiny", "huge", "fades"):
        assert all(each.value for each in watch.forecasts(name))
    assert watch.forecasts("full")[-1].value == [65534] * 8
    assert 0 < watch.forecasts("tiny")[-1].value[0] < 2e-9
    assert "too large to forecast" in {each.reason for each in watch.forecasts("wild")}
    for payload in (*(each for name in columns for each in watch.forecasts(name)), *watch.pipeline.health()):
        json.dumps(msgspec.to_builtins(payload), allow_nan=False)


def test_the_saved_state_is_small_and_does_not_grow():
    keys = {"t": 'high = 70\ndrivers = ["m.a", "m.b"]', "a": "", "b": ""}
    watch, sizes = BuiltinRig(keys, period=5), []
    for seed in range(2):
        watch.play(**dict(zip(keys, np.random.default_rng(seed).normal(50, 1, (3, 1000)), strict=True)))
        saved = msgspec.msgpack.encode(watch.pipeline.snapshot(watch.at))
        sizes.append(len(saved))
    assert sizes[0] == sizes[1]
    assert len(zlib.compress(saved, 1)) < 16000


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ('high = 70\ndrivers = ["m.t"]', "the signal itself"),
        ('high = 70\ndrivers = ["m.a", "m.a"]', "named twice"),
        ('high = 70\ndrivers = ["m.a", "m.b", "m.c", "m.d", "m.e"]', "over 4 drivers"),
        ('drivers = ["m.a"]', "Add high"),
        ('high = 70\ndrivers = ["m.a"]\nadvise = "m.b"', "none of its drivers"),
        ('high = 70\nhorizon = "0s"', "horizon is zero"),
        ("high = 70\nsensitivity = 5", "sensitivity"),
    ],
)
def test_settings_that_cannot_work_are_refused(keys, words):
    with pytest.raises(UserError, match=words):
        BuiltinRig({"t": keys} | dict.fromkeys("abcde", ""))


@pytest.mark.parametrize("content", [None, b"not a network"])
def test_without_its_network_it_says_so_and_the_limit_still_alarms(tmp_path, monkeypatch, content):
    monkeypatch.setattr(network, "FILE", tmp_path / "network.onnx")
    monkeypatch.setattr(network, "_session", network._session.__wrapped__)
    if content:
        network.FILE.write_bytes(content)
    watch = BuiltinRig(HIGH, models_fail=True).play(t=[60.0] * 30 + [71.0])
    assert [(alarm.signal, alarm.active) for alarm in watch.alarms("model")] == [("builtin", True)]
    assert "network.onnx" in watch.alarms("model")[0].message
    assert {each.outlook for each in watch.forecasts("t")} == {"unknown"}
    assert watch.raised("overheat", "t") == [30]
