import random

import pytest

from edge_agent.core import faults
from edge_agent.pipeline.signals.probes import FreezeCheck
from tests.support.rig import Rig, head


def noisy(count, level=45.0, noise=0.1, decimals=1, seed=0):
    chance = random.Random(seed)
    return [round(chance.gauss(level, noise), decimals) for _ in range(count)]


def test_a_frozen_probe_is_a_fault_until_it_moves_again():
    rig = Rig(head("high = 70")).play(noisy(300) + [45.1] * 200)
    assert faults.FROZEN in rig.alarms("sensor")[0].message
    assert rig.readings[-1].faults == {"bearing": faults.FROZEN}
    assert rig.forecasts[-1].outlook == "unknown"
    rig.play(noisy(60))
    assert not rig.alarms("sensor")[-1].active
    assert rig.forecasts[-1].outlook == "safe"


def test_a_whole_degree_probe_may_flicker_and_then_rest_for_hours():
    warm_up = [round(20 + second / 20 + wobble) for second, wobble in enumerate(noisy(500, 0, 0.3, 3))]
    rig = Rig(head("high = 70")).play(warm_up + noisy(600, 45.5, 0.2, 0) + [45] * 8000)
    assert not rig.alarms("sensor")


@pytest.mark.parametrize("noise", [0.01, 0.02, 0.03, 0.04, 0.06, 0.2])
@pytest.mark.parametrize("polls_per_update", [1, 7])
def test_a_live_probe_is_never_frozen_however_quiet(noise, polls_per_update):
    check = FreezeCheck()
    samples = [value for level in (45.05, 45.0, 45.13) for value in noisy(3000, level, noise)]
    polled = [value for value in samples for _ in range(polls_per_update)]
    assert not any(check.frozen(value, at) for at, value in enumerate(polled))


@pytest.mark.parametrize("spike", [[150], [0], [85, 85]])
def test_a_spike_is_a_sensor_fault_and_no_overheat(spike):
    rig = Rig(head("high = 70")).play(noisy(100) + spike + noisy(60))
    assert [change for _, change in rig.story("sensor")] == ["raised", "cleared"]
    assert not rig.alarms("overheat")
    assert not rig.alarms("early-warning")
    assert faults.SPIKE in " ".join(forecast.reason or "" for forecast in rig.forecasts)


def test_a_probe_known_to_spike_publishes_no_further_spike():
    rig = Rig(head("high = 70")).play([*noisy(20), 150, 45, 45.1, 150, 45])
    assert rig.readings[-2].values["bearing"] is None


@pytest.mark.parametrize(
    ("rise", "alarm_at"),
    [([55, 65, 75, 85], 103), ([48, 54, 62, 72, 84], 104), ([90, 90, 90, 90], 103), ([80, 115], 102)],
)
def test_a_real_fast_rise_alarms_within_two_seconds(rise, alarm_at):
    rig = Rig(head("high = 70")).play(noisy(100) + rise)
    assert rig.story("overheat") == [(alarm_at, "raised")]
    assert not rig.alarms("sensor")
    assert [reading.values["bearing"] for reading in rig.readings[100:]] == rise


def test_a_real_rise_alarms_while_the_probe_is_discredited():
    rig = Rig(head("high = 70")).play([69, 69, 0, 69, 69.5, 70])
    assert rig.story("overheat") == [(6, "raised")]


def test_slow_polls_take_every_jump_as_real():
    assert Rig(head("high = 70")).play([45, 45, 90], period=300).story("overheat") == [(900, "raised")]


def test_a_slow_poll_alarms_at_the_first_jump_and_no_spike_clears_it():
    rig = Rig(head("high = 70").replace('bus = "chain"', 'bus = "chain"\npoll = "30s"'))
    assert rig.play([60, 60, 75, 75, 75, 0, 75], period=30).story("overheat") == [(90, "raised")]


def test_a_speed_with_no_units_may_stop_and_jog():
    rig = Rig(head("high = 12000", units=None)).play(noisy(200, 8000, 5) + [0] * 200 + [3000, 0, 0])
    assert not rig.alarms("sensor")


def test_a_flow_with_no_units_may_run_down_and_rest_at_zero():
    run_down = [max(round(value - second / 10, 1), 0) for second, value in enumerate(noisy(600, 30, 0.5))]
    assert not Rig(head("high = 70", units=None)).play(run_down).alarms("sensor")


def test_a_temperature_with_no_units_is_checked_too():
    rig = Rig(head("high = 70", units=None)).play([*noisy(100), 150, *noisy(200), *[45.1] * 200])
    spike, _, freeze = rig.alarms("sensor")
    assert faults.SPIKE in spike.message and faults.FROZEN in freeze.message
