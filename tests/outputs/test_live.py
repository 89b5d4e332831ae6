import pytest

from edge_agent.core import faults
from edge_agent.outputs.live import LiveForecast
from tests.outputs.plant import (
    ACID,
    BEARING,
    ODD,
    alarm,
    estimate,
    forecast,
    live_state,
    odd_reading,
    reading,
    signal_state,
    wait_out,
)


@pytest.fixture
def live():
    live = live_state()
    for event in (reading(), forecast(), estimate()):
        live.update(event)
    return live


def test_nothing_is_known_before_the_first_event():
    live = live_state()
    assert {live.value(name, live.clock()).quality for name in live.points} == {"waiting"}
    assert not live.online("head", live.clock())


def test_a_reading_expires_and_takes_its_forecast_with_it(live):
    wait_out(live, 4)
    assert live.value(BEARING, live.clock()).value == 61.5
    wait_out(live, 2)
    assert live.value(BEARING, live.clock())[:3] == ("stale", None, faults.EXPIRED)
    assert live.forecast(BEARING, live.clock()) == LiveForecast()


def test_everything_is_stale_when_the_pipeline_stops_beating(live):
    live.clock.at += 6
    live.update(reading())
    assert {live.value(name, live.clock())[:2] for name in live.points} == {("stale", None)}


def test_the_time_to_limit_counts_down_until_the_path_runs_out(live):
    left = []
    for _ in range(3):
        wait_out(live, 290)
        live.update(reading())
        left.append(live.forecast(BEARING, live.clock()).time_to_limit_s)
    assert left == [250, 0, None]


def test_failed_forecasting_withdraws_forecasts_and_estimates_but_not_readings(live):
    live.update(alarm("model", "gateway"))
    at = live.clock()
    assert (live.forecast(BEARING, at), live.value(ACID, at).value) == (LiveForecast(), None)
    assert live.value(BEARING, at).value == 61.5


@pytest.mark.parametrize(("fault", "online"), [(faults.NO_REPLY, False), (faults.BUS_DOWN, False), ("no sensor", True)])
def test_a_device_is_lost_by_lasting_silence_and_not_by_one_frame_or_bad_probes(live, fault, online):
    live.update(reading(None, None, fault))
    assert live.online("head", live.clock())
    wait_out(live, 6)
    live.update(reading(None, None, fault))
    assert live.online("head", live.clock()) == online


def test_an_estimate_is_withheld_with_its_inputs_but_outlives_one_lost_frame(live):
    live.update(reading(None, None, faults.NO_REPLY))
    assert live.value(ACID, live.clock()).value == 48.5
    wait_out(live, 6)
    assert live.value(ACID, live.clock())[:3] == ("fault", None, "head.rpm: no reply")
    live.update(reading(bearing=None))
    assert live.value(ACID, live.clock()).value == 48.5
    live.update(reading(None, None, faults.BUS_DOWN))
    assert live.value(ACID, live.clock()).value is None


def test_the_limits_follow_the_recipe_and_a_value_is_beyond_them_without_any_alarm(live):
    assert (live.limits(BEARING), live.beyond(BEARING, live.clock())) == ({"high": 70}, None)
    live.update(signal_state(limits={"high": 50, "high_high": 60}, recipe="mould 2"))
    assert (live.recipe(BEARING), live.beyond(BEARING, live.clock())) == ("mould 2", "high_high")


def test_alarms_stand_most_urgent_first(live):
    for event in (odd_reading(), forecast(60, ODD), alarm("early-warning", ODD), alarm("early-warning")):
        live.update(event)
    for event in (alarm("overheat"), alarm("disk", "gateway"), alarm("sensor", change="cleared")):
        live.update(event)
    assert [(one.kind, one.signal) for one in live.standing()] == [
        ("overheat", BEARING),
        ("early-warning", ODD),
        ("early-warning", BEARING),
        ("disk", "gateway"),
    ]
