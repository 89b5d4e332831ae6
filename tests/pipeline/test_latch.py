"""From a run of risks to a warning. The horizon is 600 s."""

import itertools
import random

import pytest

from edge_agent.pipeline.alarms.early_warning import Latch, threshold


def standing(risk_at, sensitivity=0.5, until=3000):
    latch = Latch(sensitivity)
    return [at for at in range(0, until, 10) if latch.update(at, 600, risk_at(at))]


def test_a_near_certainty_warns_at_once_and_goes_a_horizon_after_it():
    times = standing(lambda at: 0.999 if at == 100 else 0)
    assert times[0] <= 110 and 700 <= times[-1] <= 730


def test_a_moderate_risk_warns_only_if_it_lasts():
    assert not standing(lambda at: 0.6 if 100 <= at < 120 else 0)
    assert 120 <= standing(lambda at: 0.6 if at >= 100 else 0)[0] <= 200


def test_a_signal_that_has_long_been_calm_need_not_wait():
    assert standing(lambda at: 0.6 if at == 20000 else 0, until=21000)[0] == 20000


def test_it_ends_with_the_overheat_and_a_return_soon_after_is_the_same_event():
    times = standing(lambda at: 1 if 500 <= at < 600 else 0.9)
    assert sorted(set(range(100, 3000, 10)) - set(times)) == list(range(600, 910, 10))


def test_a_trained_model_warns_at_once_and_its_warning_goes_sooner():
    latch, risks = Latch(0.5), {9: 0.28, 10: 0.35, 11: 0.28, 12: 0.22, 13: 0.22}
    stood = [at for at in range(0, 2000, 10) if latch.update(at, 600, risks.get(at // 100, 0), trained=True)]
    assert (stood[0], stood[-1]) == (1000, 1250)


def test_a_trained_model_stops_warning_of_a_plateau_but_not_of_a_path_that_reaches_the_limit():
    latch = Latch(0.5)
    stood = [at for at in range(0, 60_000, 10) if latch.update(at, 600, 0.35, trained=True)]
    assert stood[-1] / 600 == pytest.approx(4.7, abs=0.1)  # horizons
    assert all(latch.update(at, 600, 0.51, trained=True) for at in range(60_000, 120_000, 10))


def test_each_overheat_makes_a_trained_model_warn_sooner_however_long_it_lasts():
    def warns_after(overheats, risk):
        latch = Latch(0.5)
        for at in range(0, 2000 * overheats, 10):
            latch.update(at, 600, float(at % 2000 < 1000), trained=True)
        return latch.update(2000 * overheats, 600, risk, trained=True)

    assert [warns_after(overheats, 0.26) for overheats in (0, 1, 2)] == [False, False, True]
    assert not warns_after(20, 0.24)


def test_a_higher_sensitivity_warns_at_a_lower_risk():
    assert 0.9 < threshold(0) < 1 and 0 < threshold(1) < 0.05
    assert [bool(standing(lambda at: 0.3, each)) for each in (0.2, 0.5, 0.7)] == [False, False, True]


@pytest.mark.parametrize("seed", range(20))
def test_no_run_of_risks_makes_it_chatter(seed):
    draw, latch, raised = random.Random(seed), Latch(0.5), []
    often = draw.uniform(0.01, 0.1)
    for at in range(0, 30000, 10):
        stood = latch.standing
        if (
            latch.update(at, 600, draw.uniform(0.9, 0.999) if draw.random() < often else draw.uniform(0, 0.2))
            and not stood
        ):
            raised.append(at)
    assert raised
    assert all(second - first > 600 for first, second in itertools.pairwise(raised))
