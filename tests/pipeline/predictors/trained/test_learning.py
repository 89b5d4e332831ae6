import numpy as np
import pytest

from edge_agent.core.manifest import Kernel, Target
from edge_agent.pipeline.predictors.scorecard import Scorecard
from edge_agent.pipeline.predictors.trained.correction import OnlineCorrection
from edge_agent.pipeline.predictors.trained.history import step_fields
from edge_agent.pipeline.predictors.trained.residuals import CAPACITY, Moment, Residuals, lab_dtype
from edge_agent.training.calibration.lab_simulation import LabSimulation

LAB = lab_dtype(step_fields(2, 1))
KERNEL = Kernel(noise=0.05, offset=0.1, drift=0.2, drift_s=500, local=0.5, reach=1.5, slope=0.1)


def test_the_band_comes_to_hold_nine_in_ten_whatever_the_first_guess():
    card, random = Scorecard(3, (1, 4)), np.random.default_rng(0)
    for _ in range(4000):
        truth = random.normal(size=3) * (0.2, 5, np.nan)
        card.advance(truth)
        card.record(truth, np.zeros((3, 2)), np.ones(2))
    assert [card.health(series, "m", "s").coverage for series in (0, 1)] == pytest.approx([0.9, 0.9], abs=0.03)
    assert card.health(2, "m", "s").scored == 0


def test_scoring_several_steps_at_once_gives_the_same_errors():
    cards, random, last = [Scorecard(2, (1, 2, 6), batch=batch) for batch in (1, 4)], np.random.default_rng(0), 0
    for step in [*np.flatnonzero(random.random(399) < 0.8)[1:], 400]:
        truth, value = random.normal(size=2), random.normal(size=(2, 3))
        for card in cards:
            card.advance(truth, step - last)
            card.record(truth, value, np.ones(3))
        last = step
    np.testing.assert_allclose(cards[0].errors(), cards[1].errors())


def test_a_forecast_meets_the_truth_of_its_own_step_even_across_a_gap():
    card, last = Scorecard(1, (1, 2, 3)), 0
    for step in (1, 2, 3, 5, 6, 20, 21):
        card.advance(np.array([step]), step - last)
        card.record(np.array([step]), step + np.array([[1, 2, 3]]), np.ones(3))
        last = step
    health = card.health(0, "m", "s")
    assert (health.scored, health.error, health.no_change_error) == (4, 0, 2)


def follow(correction, members_of, rows=1500):
    """The truth moves by the driver at each step. Returns the late error of the first step."""
    driver = np.random.default_rng(0).normal(size=rows)
    level = np.append(0, np.cumsum(driver))
    answers = [
        correction.apply(level[row, None], level[row] + members_of(driver[row]), driver[row, None, None], 1)[0, 0]
        for row in range(rows)
    ]
    return np.abs(np.array(answers) - level[1:])[-200:].mean()


def test_the_correction_learns_what_the_network_misses():
    def error(learning):
        target = Target(name="t", low=0, high=1, error=0.8, learning=learning)
        return follow(OnlineCorrection([target], 2, 1, 1), lambda driver: np.zeros((1, 1, 2)))

    assert error(0.005) < 0.4 * error(0)


def test_the_member_that_does_well_live_takes_over():
    target = Target(name="t", low=0, high=1, error=0.5, member_errors=[0.5, 0.5, 0.9])
    members = np.array([[[0, 0], [-1, -1], [1, 1]]])
    assert follow(OnlineCorrection([target], 2, 3, 1), lambda driver: members * driver) < 0.01


@pytest.mark.parametrize(("members", "steps"), [(1, 3), (3, 1), (3, 3)])
def test_one_series_of_paths_can_be_given_to_all_series_as_calibration_does(members, steps):
    correction = OnlineCorrection([Target(name="t", low=0, high=1, error=0.5)] * 2, steps, members, 1)
    paths = np.arange(members * steps, dtype=float).reshape(members, steps)
    answers = correction.apply(np.zeros(()), paths, np.zeros(1), 1)
    np.testing.assert_allclose(answers, [paths.mean(axis=0)] * 2)


def observations(count):
    random = np.random.default_rng(0)
    moments = np.column_stack((10.0 * np.arange(count), random.normal(size=(count, 2))))
    return moments, np.sin(moments[:, 1]) + random.normal(0, 0.1, count)


def lab(moment, residual):
    record = np.zeros(1, LAB)[0]
    record["at"], record["embedding"], record["residual"] = moment[0], moment[1:], residual
    return record


def test_training_simulates_what_the_estimator_does_live():
    (moments, truth), live, left = observations(60), Residuals(KERNEL, LAB, 10), []
    for moment, residual in zip(moments, truth, strict=True):
        left.append(residual - live.expect(Moment.of(lab(moment, 0)))[0])
        live.learn(lab(moment, residual))
    rehearsed, _ = LabSimulation(moments, np.ones(60, bool), 1, 10).play(KERNEL, truth)
    np.testing.assert_allclose(left[1:], rehearsed, atol=1e-3)


def test_lab_values_may_come_in_any_order():
    (moments, truth), answers = observations(30), []
    for order in (range(29), reversed(range(29))):
        live = Residuals(KERNEL, LAB, 10)
        for index in order:
            live.learn(lab(moments[index], truth[index]))
        answers.append(live.expect(Moment.of(lab(moments[29], 0))))
    assert answers[0] == pytest.approx(answers[1])


def test_four_close_lab_values_halve_a_band_that_training_made_too_wide():
    live = Residuals(KERNEL, LAB, 10)
    for moment in observations(4)[0]:
        live.learn(lab(moment, 0))
    assert live.scale == pytest.approx(3 / 7)


def test_its_memory_is_bounded():
    (moments, truth), live = observations(CAPACITY + 20), Residuals(KERNEL, LAB, 10)
    for moment, residual in zip(moments, truth, strict=True):
        live.learn(lab(moment, residual))
    assert len(live.labs) <= CAPACITY
    assert live.expect(Moment.of(lab((moments[-1, 0], 1, 0), 0)))[0] == pytest.approx(np.sin(1), abs=0.2)
