import random
from datetime import timedelta

import pytest

from edge_agent.core import faults
from edge_agent.core.events import Reading
from edge_agent.pipeline.signals.probes import FreezeCheck
from tests.support.rigs.pipeline import PipelineRig, head


def noisy(count, level=45.0, noise=0.1, decimals=1, seed=0):
    chance = random.Random(seed)
    return [round(chance.gauss(level, noise), decimals) for _ in range(count)]


def test_a_frozen_probe_is_a_fault_until_it_moves_again():
    rig = PipelineRig(head("high = 70")).play(noisy(300) + [45.1] * 200)
    assert faults.FROZEN in rig.alarms("sensor")[0].message
    assert rig.readings[-1].faults == {"bearing": faults.FROZEN}
    assert rig.forecasts[-1].outlook == "unknown"
    rig.play(noisy(60))
    assert not rig.alarms("sensor")[-1].active
    assert rig.forecasts[-1].outlook == "safe"


def test_a_whole_degree_probe_may_flicker_and_then_rest_for_hours():
    warm_up = [round(20 + second / 20 + wobble) for second, wobble in enumerate(noisy(500, 0, 0.3, 3))]
    rig = PipelineRig(head("high = 70")).play(warm_up + noisy(600, 45.5, 0.2, 0) + [45] * 8000)
    assert not rig.alarms("sensor")


@pytest.mark.parametrize("noise", [0.01, 0.02, 0.03, 0.04, 0.06, 0.2])
@pytest.mark.parametrize("polls_per_update", [1, 7])
def test_a_live_probe_is_never_frozen_however_quiet(noise, polls_per_update):
    check = FreezeCheck()
    samples = [value for level in (45.05, 45.0, 45.13) for value in noisy(3000, level, noise)]
    polled = [value for value in samples for _ in range(polls_per_update)]
    assert not any(check.frozen(value, at) for at, value in enumerate(polled))


def published(rig):
    return [reading.values["bearing"] for reading in rig.readings]


@pytest.mark.parametrize("saved", ["at the stop", "before it froze"])
def test_a_frozen_probe_stays_frozen_through_a_restart(saved):
    before = PipelineRig(head("high = 70")).play(noisy(10))
    early = before.saved()
    before.play(noisy(300) + [45.1] * 200)
    after = before.restarted(state=None if saved == "at the stop" else early).play([45.1] * 100)
    assert not after.alarms("sensor")
    assert set(published(after)) == {None}
    assert [change for _, change in after.play(noisy(20)).story("sensor")] == ["cleared"]


def test_a_frozen_probe_clears_no_overheat():
    rig = PipelineRig(head("high = 70")).play(noisy(300, 70.5) + [69.5] * 600)
    assert [change for _, change in rig.story("overheat")] == ["raised"]


@pytest.mark.parametrize("spike", [850, 85, 0, -127])
@pytest.mark.parametrize("period", [1, 6, 300])
def test_a_spike_is_never_published_and_a_second_is_a_sensor_fault(spike, period):
    rig = PipelineRig(head("high = 70")).play([*noisy(100), [spike, 45], *noisy(4)], period)
    assert not rig.alarms("sensor")
    rig.play([[spike, 45], *noisy(60)], period)
    assert [change for _, change in rig.story("sensor")] == ["raised", "cleared"]
    assert not rig.alarms("overheat")
    assert not rig.alarms("early-warning")
    assert spike not in published(rig)


def test_a_false_first_reading_raises_nothing():
    assert not PipelineRig(head("high = 70")).play([[85, 41], 41, 41]).alarms("overheat")


def test_a_false_first_reading_after_a_reload_raises_nothing():
    assert not PipelineRig(head("high = 70")).play([41] * 5).restarted().play([[85, 41], 41]).alarms("overheat")


@pytest.mark.parametrize(("later", "alarms"), [(41, 0), (85, 1)])
def test_a_probe_that_repeats_its_power_on_value_is_given_time_to_convert(later, alarms):
    rig = PipelineRig(head("high = 70")).play([41] * 5)
    for wait_s, value in (1, 85), (0.01, 85), (0.8, later):
        rig.wait(wait_s).feed("head", {"bearing": value})
    assert len(rig.alarms("overheat")) == alarms


@pytest.mark.parametrize(
    ("rise", "alarm_at"),
    [([55, 65, 75, 85], 103), ([48, 54, 62, 72, 84], 104), ([90, 90], 101), ([[80, 115]], 101), ([[100, 75]], 101)],
)
def test_a_real_fast_rise_alarms_in_the_poll_that_shows_it(rise, alarm_at):
    rig = PipelineRig(head("high = 70")).play(noisy(100) + rise)
    assert rig.story("overheat") == [(alarm_at, "raised")]
    assert not rig.alarms("sensor")


def test_real_steps_do_not_let_a_spike_pass():
    rig = PipelineRig(head("high = 70")).play([20, 20, 60, 60] * 3 + [20, [85, 20]])
    assert not rig.alarms("overheat")


def test_a_signal_that_always_swings_is_soon_taken_as_it_comes():
    rig = PipelineRig(head("high = 300")).play([150, 190, 170, 160] * 50)
    assert None not in published(rig)[-100:]


def test_a_real_rise_alarms_while_the_probe_is_discredited():
    rig = PipelineRig(head("high = 70")).play([69, 69, [0, 69], 69, 69.5, 70])
    assert rig.story("overheat") == [(6, "raised")]


def test_a_jump_that_nothing_refutes_alarms():
    rig = PipelineRig(head("high = 70")).play([40, 40, [95, "open"], *["open"] * 6])
    assert rig.story("overheat") == [(8, "raised")]


@pytest.mark.parametrize("beyond", [faults.LOOP_HIGH, faults.OVER_RANGE, 180])
@pytest.mark.parametrize(
    "rise", [lambda top: [[78, top]], lambda top: [[60, top]], lambda top: [50, 62, top], lambda _: [69] * 60]
)
def test_over_range_after_a_rise_is_an_overheat_too(beyond, rise):
    rig = PipelineRig(head("high = 70\nhigh_high = 90\nvalid = [-20, 100]")).play(
        [40] * 5 + rise(beyond) + [beyond] * 30
    )
    for kind in "overheat", "high-high", "sensor":
        assert [change for _, change in rig.story(kind)] == ["raised"]


@pytest.mark.parametrize("polls", [[40] * 5 + [faults.LOOP_HIGH] * 30, [40, 44, 48, 52, 850, 56]])
def test_a_broken_lead_or_one_wild_value_is_no_overheat(polls):
    rig = PipelineRig(head("high = 70\nvalid = [-20, 100]")).play(polls)
    assert rig.alarms("sensor")
    assert not rig.alarms("overheat")


@pytest.mark.parametrize("dead", [0, -127])
@pytest.mark.parametrize("restart", ["none", "clean", "killed"])
def test_a_drop_to_zero_is_a_lost_probe_and_clears_nothing(dead, restart):
    rig = PipelineRig(head("high = 70"))
    early = rig.saved()
    rig.play([90] * 5 + [dead] * 5)
    assert faults.COLLAPSED in rig.alarms("sensor")[0].message
    if restart != "none":
        rig = rig.restarted(state=early if restart == "killed" else None)
    rig.play([dead] * 400)
    assert all(alarm.active for alarm in rig.pipeline.alarms.standing() if alarm.kind in ("overheat", "sensor"))
    assert dead not in published(rig)
    rig.play([40] * 30)
    assert not rig.alarms("overheat")[-1].active
    assert not rig.alarms("sensor")[-1].active


def test_a_probe_that_is_lost_while_the_gateway_is_down_clears_nothing():
    rig = PipelineRig(head("high = 70"))
    early = rig.saved()
    assert not rig.play([90] * 5).restarted(state=early).play([0] * 20).alarms("overheat")


def test_lab_results_that_are_sent_in_one_go_are_all_believed():
    rig = PipelineRig('[[device]]\nname = "lab"\nsignal = [{ name = "melt", topic = "melt", units = "°C" }]')
    for hours, value in (3, 1540), (2, 1600), (1, 1545):
        reading = Reading("lab", rig.time, True, 0, {"melt": value}, {}, {"melt": rig.time - timedelta(hours=hours)})
        assert not rig.pipeline.feed(reading, rig.at)
        assert reading.values == {"melt": value}


def test_a_real_frost_is_believed():
    rig = PipelineRig(head("low = 2")).play([4, 2.5, 1, 0, 0, 0, 20, 20, -5, -5])
    assert [change for _, change in rig.story("low")] == ["raised", "cleared", "raised"]
    assert not rig.alarms("sensor")


def test_a_peak_in_anything_but_a_temperature_alarms_at_once():
    rig = PipelineRig(head("high = 120", units=None)).play([40] * 8 + [[180, 40]] + [40] * 200 + [0] * 200)
    assert rig.story("overheat")[0] == (9, "raised")
    assert not rig.alarms("sensor")
