"""When the built-in forecaster warns, and when it keeps quiet. The limit is 70 throughout."""

import numpy as np
import pytest

from tests.support.rigs.builtin import BuiltinRig, lag, seconds, sensed

T = np.arange(7200.0)
LATER = np.maximum(T - 1800, 0)
CYCLE = (T % 360 > 210) * 1.0
RISES = {  # the truth, and the least lead
    "ramp": (45 + LATER / 60, 450),
    "creep": (55 + LATER / 240, 420),
    "cold_start": (lag(T * 0 + 85, 500, start=22), 300),
    "fast": (lag(45 + 45 * (T > 1800), 240), 60),
    "runaway": (np.minimum(44 + np.exp(LATER / 900), 140), 300),
    "worsening_cycles": (lag(35 + CYCLE * (45 + LATER / 120), 400), 30),
    "cycle_stuck_on": (lag(35 + 45 * np.maximum(CYCLE, T > 5000), 400), 60),  # 5 min from its usual peak
}
CALMS = {
    "warm_up": lag(T * 0 + 68.5, 400, start=22),
    "slow_warm_up": lag(T * 0 + 68.5, 1500, start=22),
    "two_masses": 0.6 * lag(T * 0 + 68.4, 900, start=22) + 0.4 * lag(T * 0 + 68.4, 200, start=22),
    "cycles": lag(35 + 60 * CYCLE, 400),  # each heads for 95 and ends under 68
    "steady": T * 0 + 68.8,
    "jump": 45 + 15.0 * (T > 1800),
    "cooling": lag(T * 0 + 30, 600, start=69),
}
SENSORS = {"fine": (0.1, 0.06, 0), "whole": (1, 0.05, 0), "patchy": (0.1, 0.15, 0.05)}


@pytest.fixture(scope="module")
def watch():
    columns = {}
    for name, truth in ({name: truth for name, (truth, _) in RISES.items()} | CALMS).items():
        for sensor, (resolution, noise, lost) in SENSORS.items():
            values = sensed(truth, resolution, noise, seed=len(columns))
            if lost:
                values[(np.random.default_rng(len(columns)).uniform(size=len(T)) < lost) | (T % 1100 > 1060)] = np.nan
            columns[f"{name}_{sensor}"] = values
    return BuiltinRig(dict.fromkeys(columns, 'high = 70\nunits = "°C"')).play(**columns)


@pytest.mark.parametrize("sensor", SENSORS)
@pytest.mark.parametrize("name", RISES)
def test_a_rise_is_warned_of_in_time(watch, name, sensor):
    crossing = watch.raised("overheat", f"{name}_{sensor}")[0]
    lead = crossing - watch.raised("early-warning", f"{name}_{sensor}")[0]
    assert RISES[name][1] <= lead <= 1800


@pytest.mark.parametrize("sensor", SENSORS)
@pytest.mark.parametrize("name", CALMS)
def test_a_signal_that_stays_under_its_limit_raises_nothing(watch, name, sensor):
    assert not watch.raised("overheat", f"{name}_{sensor}")
    # Until the step after one cycle has ended, nothing tells it from a real overheat.
    assert all(name == "cycles" and at <= 360 + 25 for at in watch.raised("early-warning", f"{name}_{sensor}"))


@pytest.mark.parametrize("name", ["ramp_fine", "ramp_whole", "cold_start_fine", "creep_whole", "ramp_patchy"])
def test_one_warning_counts_down_to_the_crossing(watch, name):
    crossing = watch.raised("overheat", name)[0]
    assert len(watch.raised("early-warning", name)) == 1
    before = [each for each in watch.forecasts(name) if each.time_to_limit_s and 60 < crossing - seconds(each) < 400]
    within = 2 if name == "creep_whole" else 1.4 if "whole" in name else 1.2  # a degree is 4 min of that creep
    assert 1 / within < np.median([each.time_to_limit_s / (crossing - seconds(each)) for each in before]) < within


def test_beyond_the_limit_no_time_is_left(watch):
    last = watch.forecasts("ramp_fine")[-1]
    assert (last.outlook, last.time_to_limit_s, last.risk, last.limit) == ("reaching-limit", 0, 1, 70)
    assert last.value[-1] == pytest.approx(last.value[0] + 8.75, abs=1)


def test_forecasts_come_from_the_first_reading_and_every_ten_seconds(watch):
    forecasts = watch.forecasts("steady_fine")
    assert (seconds(forecasts[0]), forecasts[0].outlook, forecasts[0].model) == (0, "safe", "builtin")
    assert np.diff([seconds(each) for each in forecasts]).max() <= 10
    assert all(575 < each.horizon_s[-1] <= 600 for each in forecasts)
    assert all(np.all(np.diff([each.low, each.value, each.high], axis=0) >= 0) for each in forecasts)


@pytest.mark.parametrize("name", ["ramp_fine", "cycles_fine"])
def test_it_beats_no_change_and_says_so(watch, name):
    figures = watch.health(name)
    assert figures.scored > 80
    assert figures.error < figures.no_change_error
    assert figures.coverage > 0.8


def test_sensitivity_trades_lead_against_false_warnings():
    keys = {f"{name}{level}": f"high = 70\nsensitivity = 0.{level}" for name in ("up", "calm") for level in (2, 5, 9)}
    truths = {"up": RISES["ramp"][0], "calm": CALMS["warm_up"]}
    watch = BuiltinRig(keys).play(**{name: sensed(truths[name[:-1]][:3400]) for name in keys})
    lowest, usual, highest = (watch.raised("early-warning", f"up{level}")[0] for level in (2, 5, 9))
    assert highest < usual < lowest
    assert [bool(watch.alarms("early-warning", f"calm{level}")) for level in (2, 5, 9)] == [False, False, True]


@pytest.mark.parametrize("every", [30, 60, 120])
def test_a_source_that_updates_slowly_still_shows_its_trend(every):
    watch = BuiltinRig({"t": "high = 70"}).play(t=sensed(30 + T[:1400] / 30)[np.arange(1400) // every * every])
    assert 300 < watch.raised("overheat", "t")[0] - watch.raised("early-warning", "t")[0] < 900


def test_a_register_poked_by_hand_is_no_trend():
    jumps = [(a, b, at, noise) for a, b in ((30, 60), (20, 69), (80, 50)) for at in (3, 200, 204) for noise in (0, 0.1)]
    columns = {f"t{n}": sensed(np.where(T[:500] < at, a, b), noise=noise) for n, (a, b, at, noise) in enumerate(jumps)}
    watch = BuiltinRig(dict.fromkeys(columns, "high = 70")).play(**columns)
    assert not watch.alarms("early-warning")
    assert [watch.forecasts(name)[-1].value[-1] for name in columns] == pytest.approx([j[1] for j in jumps], abs=0.5)


def test_low_second_level_and_rise_limits_are_forecast_too():
    rise = 'rise = { over = "m.hall", high = 40 }'
    keys = {"cold": "low = 5\nhigh = 70", "hot": "high_high = 70", "over": rise, "hall": ""}
    ramp = T[:1500] / 60
    watch = BuiltinRig(keys).play(
        cold=sensed(25 - ramp), hot=sensed(50 + ramp), over=sensed(41 + ramp), hall=ramp * 0 + 21
    )
    for name, kind, limit in (("cold", "low", 5), ("hot", "high-high", 70), ("over", "rise", 61)):
        assert watch.raised(kind, name)[0] - watch.raised("early-warning", name)[0] > 480
        assert watch.forecasts(name)[-1].limit == limit
    assert not watch.forecasts("hall")
    last = watch.play(over=ramp[:20] + 66, hall=ramp[:20] * np.nan).forecasts("over")[-1]
    assert (last.outlook, last.reason) == ("unknown", "m.hall: probe open")


@pytest.mark.parametrize(("period", "horizon"), [(0.1, 20), (7, 600), (60, 600), (3600, 21600)])
def test_any_poll_and_horizon(period, horizon):
    rows = np.arange(0, 8 * horizon, period)
    ramp = sensed(40 + np.maximum(rows - 2 * horizon, 0) * 7.5 / horizon)
    watch = BuiltinRig({"t": f'high = 70\nhorizon = "{horizon}s"'}, period).play(t=ramp)
    (warned,) = watch.raised("early-warning", "t")
    assert 0.6 < (watch.raised("overheat", "t")[0] - warned) / horizon < 1.3


BEFORE = {
    "nothing": T * 0,
    "a wobble": 2 * np.exp(-(((T - 1200) / 200) ** 2)),
    "cycles": 4 * np.sin(T / 200) * (T < 3770),
    "a hot spell": 10 * np.exp(-(((T - 1500) / 500) ** 2)),
    "a warm-up": -20 * np.exp(-T / 900),
}


@pytest.mark.parametrize("rise_s", [900, 2400])
def test_a_steady_rise_is_warned_of_early_whatever_came_before(rise_s):
    columns = {
        f"t{n}": sensed(45 + past + np.maximum(T - 4700, 0) * 25 / rise_s)[::5]
        for n, past in enumerate(BEFORE.values())
    }
    watch = BuiltinRig(dict.fromkeys(columns, "high = 70"), period=5).play(**columns)
    for name, past in zip(columns, BEFORE, strict=True):
        assert watch.raised("overheat", name)[0] - watch.raised("early-warning", name)[-1] >= 360, past


def test_a_warm_up_that_settles_well_short_gives_no_warning():
    warm_ups = [(tau, start) for tau in (300, 600, 1500) for start in (0, 2400)]
    columns = {
        f"t{n}": sensed(lag(np.where(start <= T, 58, 22), tau, start=22))[::5]
        for n, (tau, start) in enumerate(warm_ups)
    }
    assert not BuiltinRig(dict.fromkeys(columns, "high = 70"), period=5).play(**columns).alarms("early-warning")


def test_a_signal_that_is_cooling_shows_no_countdown():
    turn = np.concatenate([np.linspace(45, 66, 1260), lag(np.full(1500, 40.0), 600, start=66)])
    watch = BuiltinRig({"t": "high = 70"}).play(t=sensed(turn))
    assert [alarm.change for alarm in watch.alarms("early-warning")] == ["raised", "cleared"]
    assert {each.time_to_limit_s for each in watch.forecasts("t") if seconds(each) > 1330} == {None}


def test_safe_means_that_the_whole_band_is_inside_the_limit(watch):
    quiet = [each for each in watch.events if getattr(each, "outlook", None) in ("safe", "watch")]
    assert {(each.outlook, max(each.high) >= 70) for each in quiet} == {("safe", False), ("watch", True)}


def test_a_steady_signal_has_a_narrow_band(watch):
    for name in ("steady_fine", "jump_fine", "warm_up_fine"):
        assert watch.forecasts(name)[-1].high[-1] - watch.forecasts(name)[-1].low[-1] < 1.5
    assert max(each.high[-1] - each.low[-1] for each in watch.forecasts("steady_fine")) < 6


@pytest.mark.parametrize("shot_s", [30, 50, 90])
def test_a_die_that_swings_with_every_shot_is_judged_by_its_peaks(shot_s):
    swing = 130 + 50 * np.exp(-3 * (T % shot_s) / shot_s)
    columns = {"rising": sensed(swing + np.maximum(T - 4000, 0) / 100), "level": sensed(swing + 14)}
    watch = BuiltinRig(dict.fromkeys(columns, "high = 200")).play(**columns)
    warned = watch.raised("early-warning", "rising")[0]
    assert 300 <= watch.raised("overheat", "rising")[0] - warned <= 1200
    assert not [at for at in watch.raised("early-warning", "level") if at > 600]


def test_no_warning_is_raised_with_or_during_the_overheat():
    watch = BuiltinRig({"t": "high = 70"}).play(t=sensed(np.select([T < 1800, T < 2400], [45, 75], 60)[:4000]))
    assert watch.raised("overheat", "t") == [1800]
    assert not watch.alarms("early-warning")


def test_the_unit_does_not_matter():
    ramp = sensed(RISES["ramp"][0][:3600])[::5]
    keys = {"c": "high = 70", "f": "high = 158", "k": "high = 343.15", "tiny": "high = 7e-4"}
    watch = BuiltinRig(keys, period=5).play(c=ramp, f=ramp * 1.8 + 32, k=ramp + 273.15, tiny=ramp * 1e-5)
    assert [watch.raised("early-warning", name)[0] for name in keys] == pytest.approx(
        watch.raised("early-warning", "c") * 4, abs=25
    )
