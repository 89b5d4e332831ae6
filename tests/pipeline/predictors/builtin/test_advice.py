"""What a warning says of its cause and cure. The spindle gains 0.6 K for each % of load; up to 80% is safe."""

import numpy as np
import pytest

from tests.support.rigs.builtin import BuiltinRig, lag, sensed

KEYS = {
    "t": 'high = 70\nunits = "°C"\ndrivers = ["m.load", "m.fan"]\nadvise = "m.load"',
    "load": 'units = "%"',
    "fan": "",
}
JOBS = np.repeat(np.random.default_rng(0).choice([0, 30, 50, 70], 14), 20)


def warned(load, extra=0.0, keys=KEYS):
    """The forecasts that warn, a row a minute."""
    heat = sensed(lag(np.append(22 + 0.6 * load[1:], 0), 12) + extra)
    watch = BuiltinRig(keys, 60).play(t=heat, load=load, fan=np.ones(len(load)))
    assert not [
        each for each in watch.forecasts("t") if each.outlook != "reaching-limit" and (each.advice or each.cause)
    ]
    return [each for each in watch.forecasts("t") if each.time_to_limit_s]


def test_a_warning_names_the_load_that_rose_and_one_that_is_safe():
    first = warned(np.append(JOBS, np.full(40, 100)))[0]
    assert first.cause == "m.load has risen to 100 %"
    assert first.advice.driver == "m.load"
    assert 0.85 * 80 <= first.advice.value < 80


def test_without_advise_there_is_no_advice():
    keys = KEYS | {"t": KEYS["t"].replace('advise = "m.load"', "")}
    assert {each.advice for each in warned(np.append(JOBS, np.full(40, 100)), keys=keys)} == {None}


def test_a_rise_at_an_unchanged_load_is_called_unexplained_and_gets_no_advice():
    load = np.append(JOBS, np.full(90, 50))
    warnings = warned(load, np.maximum(np.arange(len(load)) - len(JOBS) - 50, 0))
    assert {each.cause for each in warnings} == {"none of its drivers explains the rise"}
    assert {each.advice for each in warnings} == {None}


@pytest.mark.parametrize("noise", [0, 0.5])
def test_advice_is_withheld_where_the_driver_has_never_varied(noise):
    load = 50 + noise * np.random.default_rng(0).normal(size=200)
    assert {each.advice for each in warned(load, np.maximum(np.arange(200) - 170, 0))} == {None}


@pytest.mark.parametrize("minutes", [1, 20, 60])
def test_once_the_cooling_fails_no_advice_rests_on_the_healthy_machine(minutes):
    load = np.append(JOBS, np.full(120, 70))
    failed = np.clip((np.arange(len(load)) - len(JOBS) - 40) / minutes, 0, 1)
    warnings = warned(load, lag(0.6 * load * failed, 12))  # it ends with twice the heat, so that 40% is safe
    assert warnings
    assert not [each.advice for each in warnings if each.advice and each.advice.value > 40]
