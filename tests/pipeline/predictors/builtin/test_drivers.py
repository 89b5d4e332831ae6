"""Forecasts from the load, and the warning that a signal runs hotter than its load explains."""

import math

import numpy as np
import pytest

from edge_agent.core.commands import Refused, ResetBaseline
from tests.support.heat import Watch, device, lag, sensed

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
    watch = Watch({"t": DRIVEN, "bare": "high = 70", "rpm": ""}, 60).play(t=spindle(rpm), bare=spindle(rpm), rpm=rpm)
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
    watch = Watch(keys | dict.fromkeys(("hall", "summer"), 'units = "°C"'), 60).play(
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
    watch = Watch({"t": DRIVEN, "rpm": ""}, 60).play(t=spindle(rpm), rpm=rpm)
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
    with pytest.raises(Refused, match=r'Did you mean "m\.t"'):
        watch.pipeline.command(ResetBaseline(signal="m.tt"), watch.at, watch.time)


def test_removing_the_drivers_clears_it(commissioned):
    watch = work(commissioned, 1, 1.5).restart(5, device({"t": "high = 70", "rpm": ""}, 60))
    assert changes(watch.play(t=[59.0]))[0] == "raised"
    assert not watch.alarms(HOTTER)[-1].active


def test_a_weekend_does_not_count_as_learning():
    watch = work(Watch({"t": DRIVEN, "rpm": ""}, 60), 10, 1, speed=0.0)
    assert watch.health("t").baseline_learned == 0
