import math
import random
from datetime import timedelta

import pytest

from edge_agent.core import faults
from edge_agent.core.commands import Acknowledge, CommandRefused, RaiseTestAlarm, Shelve
from edge_agent.core.events import Alarm, Condition
from edge_agent.pipeline.predictors.builtin.forecaster import BuiltinForecaster
from edge_agent.pipeline.predictors.forecasting import Forecasting
from tests.support.rigs.pipeline import PipelineRig, head

BEARING = {"signal": "head.bearing", "kind": "overheat"}
WHILE_RUNNING = 'low = 30\nsuppress_when = { signal = "head.running", equals = 0 }'


def pushed(keys=""):
    return f'[[device]]\nname = "cnc"\n[[device.signal]]\nname = "load"\ntopic = "load"\n{keys}'


def test_overheat_rises_at_the_limit_and_clears_below_the_deadband():
    rig = PipelineRig(head("high = 70")).play([68, 69, 70, 69, 70, 69, 68, 69])
    assert rig.story("overheat") == [(3, "raised"), (7, "cleared")]
    assert rig.alarms("overheat")[0].message == "head.bearing is 70 °C; its limit is 70 °C"


@pytest.mark.parametrize(
    ("units", "limit", "kind", "start", "end", "noise"),
    [
        (None, "high = 90", "overheat", 60, 120, 3),
        (None, "low = 0", "low", 0.5, -0.5, 0.05),
        ("°C", "high = 70", "overheat", 60, 80, 1),
    ],
)
def test_a_noisy_signal_crosses_its_limit_once(units, limit, kind, start, end, noise):
    chance = random.Random(0)
    there = [start + (end - start) * step / 600 for step in range(600)]
    rig = PipelineRig(head(limit, units=units)).play([chance.gauss(level, noise) for level in there + there[::-1]])
    assert [change for _, change in rig.story(kind)] == ["raised", "cleared"]


def shots(count, cycle_s, peak):
    return [peak - 20 - 20 * math.cos(2 * math.pi * second / cycle_s) for second in range(count * cycle_s)]


@pytest.mark.parametrize("cycle_s", [20, 60, 250])
def test_a_die_that_passes_its_limit_with_every_shot_is_no_flood_of_alarms(cycle_s):
    rig = PipelineRig(head("high = 280")).play(shots(6, cycle_s, 285))
    assert [change for _, change in rig.story("overheat")] == ["raised", "cleared"] * 2 + ["raised"]
    rig = rig.restarted().play(shots(4, cycle_s, 285))
    assert not rig.story("overheat")
    assert [change for _, change in rig.play(shots(3, cycle_s, 270)).story("overheat")] == ["cleared"]
    rig.play([230] * 300 + shots(1, cycle_s, 285))  # a lone excursion clears at once again
    assert [change for _, change in rig.story("overheat")] == ["cleared", "raised", "cleared"]


def test_a_deadband_of_the_users_own_follows_every_shot():
    assert len(PipelineRig(head("high = 280\ndeadband = 2")).play(shots(4, 60, 285)).story("overheat")) == 8


def test_a_limit_close_to_the_normal_value_clears_in_the_end():
    rig = PipelineRig(head("high = 50.5", units="Hz")).play([50, 50.6] + [50] * 400)
    assert rig.story("overheat") == [(2, "raised"), (302, "cleared")]


def test_a_chiller_that_returns_to_its_usual_level_alarms_again_next_time():
    rig = PipelineRig(head("high = 21")).play([20] * 60 + [21.3] * 30 + [20] * 400 + [21.3])
    assert rig.story("overheat") == [(61, "raised"), (390, "cleared"), (491, "raised")]


def test_an_on_delay_runs_through_a_reload_and_a_dead_sensor():
    before = PipelineRig(head('high = 70\non_delay = "10s"')).play([71] * 6)
    assert before.restarted().play([71] * 6).story("overheat") == [(11, "raised")]
    assert before.restarted(downtime_s=100).play([71] * 12).story("overheat") == [(117, "raised")]
    assert before.play(["open"] * 6).story("overheat") == [(11, "raised")]


def test_a_dead_sensor_does_not_count_towards_an_off_delay():
    rig = PipelineRig(head('high = 70\noff_delay = "5s"')).play([70, 67, *["open"] * 10, *[67] * 6])
    assert rig.story("overheat") == [(1, "raised"), (18, "cleared")]


def test_a_value_that_is_sent_only_once_still_ends_its_delays():
    rig = PipelineRig(pushed('high = 120\non_delay = "3s"\noff_delay = "3s"\nmax_age = "1h"'))
    rig.feed("cnc", {"load": 180})
    rig.wait(10).feed("cnc", {"load": "bad quality"})
    rig.wait(10).feed("cnc", {"load": 40})
    assert rig.wait(10).story("overheat") == [(3, "raised"), (23, "cleared")]
    assert rig.story("sensor") == [(10, "raised"), (25, "cleared")]


def test_a_flood_of_messages_around_a_limit_is_no_flood_of_alarms():
    rig = PipelineRig(pushed("high = 120\ndeadband = 0"))
    for number in range(2000):
        rig.wait(0.001).feed("cnc", {"load": 180 if number % 2 else 40})
    assert 2 <= len(rig.wait(2).alarms("overheat")) <= 10


def test_a_suppression_ends_at_once_when_its_source_is_lost():
    rig = PipelineRig(head('high = 70\nsuppress_when = { signal = "cnc.load", below = 10 }', pushed()))
    rig.feed("cnc", {"load": 0})
    rig.play([90] * 3).feed("cnc", {"load": faults.BUS_DOWN})
    assert rig.play([90]).story("overheat") == [(4, "raised")]


def test_a_bit_alarms_and_clears_at_once_unless_it_bounces():
    rig = PipelineRig(head("high = 1", units=None)).play([0, 1, 1, 0, 0])
    assert rig.story("overheat") == [(2, "raised"), (4, "cleared")]
    assert len(rig.play([1, 0] * 100 + [0] * 100).story("overheat")) <= 8
    assert not rig.alarms("overheat")[-1].active


def test_each_level_has_its_own_alarm():
    rig = PipelineRig(head("low_low = 0\nlow = 3\nhigh = 7\nhigh_high = 10\ndeadband = 0"))
    rig.play([5, 7, 10, 8, 5, 3, 0, 2, 5])
    assert [rig.story(kind) for kind in ("overheat", "high-high", "low", "low-low")] == [
        [(2, "raised"), (5, "cleared")],
        [(3, "raised"), (4, "cleared")],
        [(6, "raised"), (9, "cleared")],
        [(7, "raised"), (8, "cleared")],
    ]


def test_rise_is_measured_over_another_signal_and_holds_while_that_fails():
    rig = PipelineRig(head('rise = { over = "head.ambient", high = 30 }'))
    rig.play([55] * 2, ambient=30).play([55] * 2, ambient=24).play([55] * 2, ambient="open").play([55], ambient=30)
    assert rig.story("rise") == [(3, "raised"), (7, "cleared")]


@pytest.mark.parametrize("step", [timedelta(0), timedelta(days=365), timedelta(days=-365)])
def test_delays_need_an_unbroken_spell_whatever_the_wall_clock_does(step):
    rig = PipelineRig(head('high = 70\non_delay = "3s"\noff_delay = "2s"')).play([71, 71, 69, 71, 71])
    rig.clock_error = step
    assert not rig.play([71]).alarms("overheat")
    assert rig.play([71]).alarms("overheat")[-1].active
    assert rig.play([67, 67]).alarms("overheat")[-1].active
    assert not rig.play([67]).alarms("overheat")[-1].active


def test_a_failed_sensor_raises_its_own_alarm_and_never_clears_an_overheat():
    rig = PipelineRig(head("high = 70\nvalid = [1, 150]")).play([71, 0, 0, "no sensor", *[faults.NO_REPLY] * 100])
    assert rig.story("overheat") == [(1, "raised")]
    assert rig.story("sensor") == [(2, "raised")]
    assert rig.readings[2].values["bearing"] is None
    assert rig.readings[2].faults == {"bearing": faults.OUT_OF_RANGE}


def test_a_lost_frame_is_no_sensor_fault_but_three_are():
    rig = PipelineRig(head()).play([40, faults.NO_REPLY, 40, 40, 40, *[faults.NO_REPLY] * 3, *[40] * 10])
    assert rig.story("sensor") == [(8, "raised"), (14, "cleared")]


def test_a_loose_contact_does_not_chatter():
    rig = PipelineRig(head()).play(["open", *[40] * 29] * 100)
    assert [change for _, change in rig.story("sensor")] == ["raised", "cleared"] * 2 + ["raised"]


def test_a_dead_bus_raises_no_alarm_for_each_signal():
    assert not PipelineRig(head()).play([faults.NO_REPLY] * 2 + [faults.BUS_DOWN] * 20).alarms("sensor")


def test_an_acknowledgement_names_one_occurrence():
    rig = PipelineRig(head("high = 70")).play([70, 67, 70])
    first, _, second = rig.alarms("overheat")
    with pytest.raises(CommandRefused, match=second.occurrence):
        rig.command(Acknowledge(**BEARING, occurrence=first.occurrence))
    rig.command(Acknowledge(**BEARING, occurrence=second.occurrence))
    rig.play([67, 70])
    states = [(alarm.active, alarm.acknowledged) for alarm in rig.alarms("overheat")]
    assert states == [(True, False), (False, False), (True, False), (True, True), (False, True), (True, False)]


def test_who_answered_stands_on_that_transition_alone():
    rig = PipelineRig(head("high = 70")).play([70])
    rig.command(Acknowledge(**BEARING, occurrence=rig.alarms("overheat")[0].occurrence, by="late shift", note="oil"))
    said = [(alarm.by, alarm.note) for alarm in rig.play([67]).alarms("overheat")]
    assert said == [(None, None), ("late shift", "oil"), (None, None)]


def test_shelving_is_silent_and_ends_by_itself():
    rig = PipelineRig(head("high = 70")).play([70])
    rig.command(Shelve(**BEARING, duration_s=5))
    rig.play([67, 70, 67, 70, 70, 70])
    assert rig.story("overheat") == [(1, "raised"), (1, "shelved"), (6, "unshelved"), (6, "raised")]


def test_only_a_real_alarm_can_be_shelved():
    with pytest.raises(CommandRefused, match='no "low" alarm'):
        PipelineRig(head("high = 70")).command(Shelve(signal="head.bearing", kind="low", duration_s=5))


def test_an_alarm_that_was_never_raised_can_be_shelved_before_planned_work():
    rig = PipelineRig(head())
    rig.command(Shelve(signal="chain", kind="bus", duration_s=5))
    rig.events += rig.pipeline.report(Condition("chain", "bus", True, "unplugged"), rig.at, rig.time)
    assert rig.play([40] * 6).story("bus") == [(0, "shelved"), (5, "unshelved"), (5, "raised")]


def test_machine_state_suppresses_but_an_unknown_state_does_not():
    rig = PipelineRig(head(WHILE_RUNNING))
    rig.play([20] * 2, running=0).play([20], running=1).play([20], running=0).play([20], running="open")
    assert rig.story("low") == [(3, "raised"), (4, "suppressed"), (5, "raised")]


def test_a_lost_frame_does_not_lift_a_suppression_but_a_failed_state_does():
    rig = (
        PipelineRig(head(WHILE_RUNNING))
        .play([20], running=0)
        .play([20], running=faults.NO_REPLY)
        .play([20] * 3, running=0)
    )
    assert rig.play([20] * 4, running=faults.NO_REPLY).story("low") == [(8, "raised")]


def test_a_stop_in_the_same_poll_suppresses_whatever_the_order_of_the_signals():
    door = '[[device.signal]]\nname = "on"\naddress = 9'
    rig = PipelineRig(head(WHILE_RUNNING.replace("running", "on"), door)).play([40], on=1).play([20], on=0)
    assert not rig.alarms("low")


def test_a_start_waits_a_little_for_the_machine_state():
    assert PipelineRig(head(WHILE_RUNNING)).play([20] * 15, running=faults.NO_READING).story("low") == [(12, "raised")]


def test_a_reload_remembers_the_machine_state():
    after = PipelineRig(head(WHILE_RUNNING)).play([20], running=0).restarted()
    assert not after.play([20] * 4, running=faults.NO_READING).alarms("low")
    assert after.play([20] * 4, running=faults.NO_READING).story("low") == [(7, "raised")]  # but not for ever


def test_the_test_alarm_clears_itself():
    rig = PipelineRig(head())
    rig.command(RaiseTestAlarm(duration_s=3))
    assert rig.play([40] * 5).story("test") == [(0, "raised"), (3, "cleared")]


def test_the_test_alarm_keeps_its_time_through_a_reload_and_ends_after_a_kill():
    rig = PipelineRig(head())
    before_it = rig.saved()
    rig.command(RaiseTestAlarm(duration_s=10))
    assert rig.play([40] * 4).restarted().play([40] * 10).story("test") == [(10, "cleared")]
    assert rig.restarted(state=before_it).play([40]).story("test") == [(5, "cleared")]


def test_a_restart_neither_repeats_nor_forgets_an_alarm():
    before = PipelineRig(head("high = 70")).play([70])
    after = before.restarted().play([70, 69, 67])
    assert after.story("overheat") == [(4, "cleared")]
    assert after.alarms("overheat")[0].occurrence == before.alarms("overheat")[0].occurrence


def test_shelving_outlives_a_restart_but_not_its_length_when_the_box_boots_in_the_past():
    before = PipelineRig(head("high = 70")).play([70])
    before.command(Shelve(**BEARING, duration_s=5))
    before.clock_error = timedelta(days=-365)
    after = before.restarted()
    assert not after.play([70] * 4).alarms("overheat")
    assert after.play([70]).alarms("overheat")[-1].active


def test_an_alarm_that_is_no_longer_configured_is_removed():
    after = PipelineRig(head("high = 70")).play([70]).restarted(head())
    assert [(alarm.change, alarm.active) for alarm in after.alarms("overheat")] == [("removed", False)]
    assert not after.pipeline.alarms.standing()


def test_a_repeated_condition_is_one_alarm():
    rig = PipelineRig(head())
    for active in (False, True, True, False, False):
        rig.events += rig.pipeline.report(Condition("chain", "bus", active, "text"), rig.at, rig.time)
    assert rig.story("bus") == [(0, "raised"), (0, "cleared")]


def test_the_limit_alarms_when_forecasting_has_failed(monkeypatch):
    monkeypatch.setattr(Forecasting, "step", lambda *_: 1 / 0)
    rig = PipelineRig(head("high = 70")).play([69] * 20 + [70])
    assert rig.story("overheat") == [(21, "raised")]
    assert [alarm.active for alarm in rig.alarms("model")] == [True]


def test_a_warning_comes_before_the_overheat_and_stands_through_a_dropout():
    ramp = [40 + second / 30 for second in range(920)]
    rig = PipelineRig(head("high = 70")).play(ramp[:780]).play([faults.NO_REPLY] * 40).play(ramp[820:])
    (warned, _), (overheated, _) = rig.story("early-warning")[0], rig.story("overheat")[0]
    assert warned < 780
    assert all(second >= overheated for second, _ in rig.story("early-warning")[1:])
    assert "unknown" in {forecast.outlook for forecast in rig.forecasts}


def warned():
    rig, second = PipelineRig(head("high = 70")), 0
    while not rig.alarms("early-warning"):
        rig.play([40 + (second := second + 1) / 30])
    return rig


def test_a_blind_warning_keeps_its_time_through_a_reload():
    rig = warned()
    reloaded = rig.restarted().play([faults.BUS_DOWN] * 1500)
    (_, _), (cleared, _) = rig.play([faults.BUS_DOWN] * 1500).story("early-warning")
    assert reloaded.story("early-warning")[0][0] == pytest.approx(cleared, abs=30)


def test_a_warning_ends_when_its_forecaster_has_failed_for_good(monkeypatch):
    rig = warned()
    monkeypatch.setattr(BuiltinForecaster, "step", lambda *_: 1 / 0)
    assert not rig.play([60] * 1500).alarms("early-warning")[-1].active


@pytest.mark.parametrize("seed", range(10))
def test_any_history_gives_a_consistent_stream(seed):
    chance, rig = random.Random(seed), PipelineRig(head("high = 70\ndeadband = 1.5\nprobe_checks = false"))
    for _ in range(300):
        value = chance.choice([60, 69, 70, 75, "open", faults.NO_REPLY])
        rig.play([value])
        latest = rig.alarms("overheat")[-1:]
        if value in (70, 75):
            assert latest[0].active or latest[0].shelved_until
        if value == 60 and latest:
            assert not latest[0].active
        if latest and chance.random() < 0.1:
            rig.command(Acknowledge(**BEARING, occurrence=latest[0].occurrence))
        if chance.random() < 0.05:
            rig.command(Shelve(**BEARING, duration_s=chance.choice([0, 4])))
    ids = [event.id for event in rig.events if isinstance(event, Alarm)]
    assert len(set(ids)) == len(ids)
    active = False
    for alarm in rig.alarms("overheat"):
        assert not (active and alarm.change == "raised")
        active = alarm.active
