"""Forecasts from the load, and the warning that a signal runs hotter than its load explains."""

import math
from pathlib import Path

import msgspec
import numpy as np
import pytest

from edge_agent.core.commands import CommandRefused, ResetBaseline
from tests.support.rigs.builtin import BuiltinRig, device, lag, sensed

HOTTER, HOUR = "hotter-than-load", 60  # a row a minute
DRIVEN = 'high = 70\nunits = "°C"\ndrivers = ["m.rpm"]'
WITH_HALL = 'high = 70\nunits = "°C"\ndrivers = ["m.rpm", "m.hall"]'


def jobs(hours, seed=0, top=12000):
    random = np.random.default_rng(seed)
    speeds = random.choice([0, 0.3, 0.6, 0.8, 1], hours * HOUR) * top
    return np.repeat(speeds, random.integers(8, 40, len(speeds)))[: hours * HOUR]


def spindle(rpm, friction=1.0, hall=22.0):
    """At most 47 °C when healthy."""
    return sensed(lag(np.roll(hall + 25 * friction * (rpm / 12000) ** 1.7, -1), 6))


def test_drivers_make_the_forecast_better_and_a_lost_one_does_not_stop_it():
    rpm = jobs(8)
    watch = BuiltinRig({"t": DRIVEN, "bare": "high = 70", "rpm": ""}, 60).play(
        t=spindle(rpm), bare=spindle(rpm), rpm=rpm
    )
    assert watch.health("t").error < watch.health("bare").error
    rising = 45 + np.arange(30.0)
    watch.play(t=rising, bare=rising, rpm=rising * np.nan)
    assert watch.raised("overheat", "t")[0] - watch.raised("early-warning", "t")[0] >= 480


def test_a_slow_fault_is_not_learned_away_and_health_raises_nothing():
    rpm = np.concatenate([jobs(22), jobs(3, seed=1, top=15000)])  # at the end, speeds that the baseline never saw
    hours = np.arange(len(rpm)) / HOUR
    hall = 22 + np.sin(hours / 4)
    summer = hall + np.clip(2 * (hours - 14), 0, 12)
    keys = {"worn": WITH_HALL, "well": DRIVEN, "season": WITH_HALL.replace("hall", "summer"), "rpm": ""}
    watch = BuiltinRig(keys | dict.fromkeys(("hall", "summer"), 'units = "°C"'), 60).play(
        worn=spindle(rpm, 1 + np.clip(hours - 12, 0, 18) / 40, hall),
        well=spindle(rpm, 1, hall + np.clip(hours - 15, 0, 5)),
        season=spindle(rpm, 1, summer),
        rpm=rpm,
        hall=sensed(hall),
        summer=sensed(summer),
    )
    (alarm,) = watch.alarms(HOTTER)
    assert (alarm.signal, alarm.active) == ("m.worn", True)
    assert "°C hotter than its load explains" in alarm.message
    assert 14 < watch.raised(HOTTER, "worn")[0] / 3600 < 22
    assert watch.health("well").baseline_learned == 1


@pytest.fixture
def commissioned():
    rpm = jobs(14)
    watch = BuiltinRig({"t": DRIVEN, "rpm": ""}, 60).play(t=spindle(rpm), rpm=rpm)
    assert watch.health("t").baseline_learned == 1
    return watch


def work(watch, hours, friction, speed=12000.0):
    rpm = np.full(hours * 3600 // watch.period, speed)
    return watch.play(t=spindle(rpm, friction), rpm=rpm)


def changes(watch):
    return [alarm.change for alarm in watch.alarms(HOTTER)]


def test_the_baseline_outlives_a_restart_and_a_new_poll_rate(commissioned):
    watch = commissioned.restart(math.inf, device({"t": DRIVEN, "rpm": ""}, 30))
    watch.period = 30
    assert changes(work(watch, 2, 1.5)) == ["raised"]
    assert watch.health("t").above_baseline == pytest.approx(12.5, abs=1.5)
    assert changes(work(watch.restart(5, device({"t": DRIVEN, "rpm": ""}, 30)), 1, 1.5)) == ["raised"]


def test_only_healthy_work_clears_it_not_rest(commissioned):
    watch = work(commissioned, 1, 1.5)
    assert changes(work(watch, 3, 1.5, speed=0.0)) == ["raised"]
    assert changes(work(watch, 2, 1.0)) == ["raised", "cleared"]


def test_a_reset_takes_the_present_as_healthy(commissioned):
    watch = work(commissioned, 1, 1.5)
    reply, _ = watch.pipeline.command(ResetBaseline(signal="m.t"), watch.at, watch.time)
    assert reply == "The next 8 h of work will be taken as healthy"
    assert changes(work(watch, 10, 1.5)) == ["raised", "cleared"]
    assert watch.health("t").above_baseline == pytest.approx(0, abs=1)
    with pytest.raises(CommandRefused, match=r'Did you mean "m\.t"'):
        watch.pipeline.command(ResetBaseline(signal="m.tt"), watch.at, watch.time)


def test_removing_the_drivers_clears_it(commissioned):
    watch = work(commissioned, 1, 1.5).restart(5, device({"t": "high = 70", "rpm": ""}, 60))
    assert changes(watch.play(t=[59.0]))[0] == "raised"
    assert not watch.alarms(HOTTER)[-1].active


def test_a_weekend_does_not_count_as_learning():
    watch = work(BuiltinRig({"t": DRIVEN, "rpm": ""}, 60), 10, 1, speed=0.0)
    assert watch.health("t").baseline_learned == 0


@pytest.mark.parametrize("idle", [0.5, 2500])
def test_an_idle_load_that_is_not_zero_is_no_work(idle):
    rpm = np.concatenate([np.zeros(20 * HOUR), jobs(14), jobs(4, seed=1)])
    read = np.maximum(rpm, idle * np.random.default_rng(1).normal(1, 0.02, len(rpm)))
    heat = spindle(rpm, np.where(np.arange(len(rpm)) < 34 * HOUR, 1, 1.6))
    watch = BuiltinRig({"t": DRIVEN, "rpm": ""}, 60).play(t=heat[: 24 * HOUR], rpm=read[: 24 * HOUR])
    assert 0.1 < watch.health("t").baseline_learned < 0.5
    assert not watch.play(t=heat[24 * HOUR : 34 * HOUR], rpm=read[24 * HOUR : 34 * HOUR]).alarms(HOTTER)
    assert changes(watch.play(t=heat[34 * HOUR :], rpm=read[34 * HOUR :])) == ["raised"]


def test_a_machine_that_always_runs_at_one_load_learns_its_baseline():
    assert changes(work(work(BuiltinRig({"t": DRIVEN, "rpm": ""}, 60), 10, 1), 1, 1.5)) == ["raised"]


def test_a_baseline_that_version_0_1_0_learned_is_kept():
    watch = BuiltinRig({"t": DRIVEN, "rpm": ""}, 60)
    watch.pipeline.restore(msgspec.msgpack.decode(Path(__file__).with_name("state-0.1.0.msgpack").read_bytes()), 0, 30)
    assert not work(watch, 2, 1).alarms(HOTTER)
    assert watch.health("t").baseline_learned == 1
    assert changes(work(watch, 1, 1.5)) == ["raised"]


def test_each_recipe_has_its_own_baseline_and_keeps_it():
    recipe = '[[recipe]]\nname = "big"\nwhen = { signal = "m.mould", equals = 2 }\nlimits."m.t" = { high = 90 }'
    watch, rpm = BuiltinRig({"t": DRIVEN, "rpm": "", "mould": ""}, 60, recipe), jobs(15)

    def run(mould, friction, rows=None):
        return watch.play(t=spindle(rpm, friction)[:rows], rpm=rpm[:rows], mould=np.full(len(rpm), mould)[:rows])

    assert run(1, 1).health("t").baseline_learned == 1
    assert run(2, 1.8, 60).health("t").baseline_learned < 0.2
    assert not run(2, 1.8).restart(5).alarms(HOTTER)
    assert changes(run(1, 1.8, 4 * HOUR)) == ["raised"]


def test_a_machine_that_is_off_is_neither_forecast_nor_learned_from():
    keys = {"t": DRIVEN + '\noff_when = { signal = "m.on", equals = 0 }', "rpm": "", "on": ""}
    rpm = jobs(3)
    watch = BuiltinRig(keys, 60).play(t=spindle(rpm), rpm=rpm, on=rpm * 0 + 1)
    before = watch.health("t")
    after = watch.play(t=spindle(rpm), rpm=rpm, on=rpm * 0).health("t")
    assert (after.scored, after.baseline_learned) == (before.scored, before.baseline_learned)
    assert (watch.forecasts("t")[-1].outlook, watch.forecasts("t")[-1].reason) == ("unknown", "machine off")


@pytest.mark.parametrize("cause", ["load", "fault"])
def test_naming_true_drivers_does_not_shorten_the_lead(cause):
    leads = []
    for seed in range(4):
        rpm = np.concatenate([jobs(5, seed), np.full(2 * HOUR, 19500 if cause == "load" else 9000)])
        heat = spindle(rpm) + (cause == "fault") * np.maximum(np.arange(len(rpm)) - 5.5 * HOUR, 0)
        watch = BuiltinRig({"t": DRIVEN, "bare": "high = 70", "rpm": ""}, 60).play(t=heat, bare=heat, rpm=rpm)
        leads.append(
            [watch.raised("overheat", each)[0] - watch.raised("early-warning", each)[-1] for each in ("t", "bare")]
        )
    assert all(driven >= bare > 0 for driven, bare in leads), leads
