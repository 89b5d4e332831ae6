"""Estimators and their lab values on a handed-in clock."""

from datetime import timedelta

import pytest

from edge_agent.core.commands import CommandRefused, LabValueHeld
from edge_agent.core.manifest import Column, Direction, Target
from tests.support.models import handmade
from tests.support.rigs.trained import LAB, ON_A, TIME, TrainedRig


@pytest.fixture
def bath(tmp_path):
    """An estimator that says twice the load, after five hours in which the load was the minute modulo 50."""
    handmade(tmp_path / "m", steps=0, gain=2)
    rig = TrainedRig(tmp_path)
    for at in range(0, 18_001, 10):
        rig.put(at, a_load=at // 60 % 50)
    return rig


def test_a_lab_value_hours_late_is_held_against_its_own_moment(bath, tmp_path):
    bath = bath.restarted(tmp_path, 18_000, 60)
    assert "was 60" in bath.lab(70, 1800 - 18_060, 0)
    assert bath.put(0, a_load=10)[0].value == pytest.approx(30)
    with pytest.raises(CommandRefused, match="already"):
        bath.lab(70, 1800 - 18_060, 0)
    with pytest.raises(CommandRefused, match="too old"):
        bath.lab(70, -30_000, 0)
    for sampled_at in (-600, 1):
        with pytest.raises(CommandRefused, match="units"):
            bath.lab(1e30, sampled_at, 1)
    with pytest.raises(CommandRefused, match="future"):
        bath.lab(70, 3600, 0)


@pytest.fixture
def taught(bath):
    """The bath after nine lab values that agreed with it."""
    for minute in range(251, 260):
        bath.lab(2 * (minute % 50), 60 * minute, 18_000)
    bath.clock = iter(range(18_010, 20_000, 10))
    bath.next = lambda: bath.put(next(bath.clock), a_load=0)[0]
    return bath


@pytest.mark.parametrize("sampled_at", [17_400, 18_004])
def test_an_implausible_lab_value_is_held_until_it_is_confirmed(taught, sampled_at, tmp_path):
    with pytest.raises(LabValueHeld, match="557 is far"):
        taught.lab(557, sampled_at, 18_005)
    estimate = taught.next()
    assert (estimate.value, estimate.held_lab_value.value) == (pytest.approx(0, abs=0.01), 557)
    assert estimate.held_lab_value.time == TIME + timedelta(seconds=sampled_at)
    assert taught.restarted(tmp_path, 18_010, 1).put(9, a_load=0)[0].held_lab_value.value == 557
    taught.lab(557, sampled_at, 18_010, confirm=True)
    estimate = taught.next()
    assert (estimate.value > 400, estimate.held_lab_value) == (True, None)


@pytest.mark.parametrize("instead", [None, 80])
def test_a_held_value_can_be_discarded_or_put_right(taught, instead):
    with pytest.raises(LabValueHeld):
        taught.lab(800, 17_400, 18_000)
    taught.lab(instead, 17_400, 18_000)
    estimate = taught.next()
    assert (estimate.value, estimate.held_lab_value) == (pytest.approx(0, abs=0.01), None)


def test_the_next_lab_value_bears_out_a_held_one_unless_both_are_outlandish(taught):
    for minute, value in ((261, 557), (262, 560), (263, 76)):
        with pytest.raises(LabValueHeld):
            taught.lab(value, 60 * minute, 18_000)
    taught.lab(78, 60 * 264, 18_000)
    assert taught.next().value == pytest.approx(50, abs=1)


@pytest.mark.parametrize("instead", [None, 81])
def test_a_lab_value_that_is_corrected_leaves_no_trace(taught, tmp_path, instead):
    wrong, right = (taught.restarted(tmp_path, 18_000, 0) for _ in range(2))
    wrong.lab(557, -600, 0, confirm=True)
    if instead:
        right.lab(instead, -600, 0)
    wrong.lab(instead, -600, 0)
    assert wrong.put(10, a_load=0) == right.put(10, a_load=0)
    assert wrong.model.health() == right.model.health()


def test_a_surprising_but_plausible_value_does_little_and_three_alike_are_believed(taught):
    def offset_after(minute, excess):
        taught.lab(2 * (minute % 50) + excess, 60 * minute, 18_000)
        return taught.next().value

    assert offset_after(280, 20) < 2
    offset_after(281, 0)
    assert [offset_after(minute, 20) for minute in (282, 283, 284)][-1] == pytest.approx(20, abs=2)


def test_outside_its_inputs_the_band_holds_the_truth_and_a_lab_value_narrows_it(bath):
    inside = bath.put(18_010, a_load=50)[0]
    outside = bath.put(18_020, a_load=130)[0]
    assert (inside.quality, outside.quality) == ("good", "uncertain")
    assert outside.caution == "a.load: outside what the model was trained on"
    assert outside.value + 24 < outside.high
    bath.lab(284, 18_020, 18_020)
    taught = bath.put(18_030, a_load=130)[0]
    assert (taught.value, taught.high - taught.low < 10) == (pytest.approx(284, abs=1), True)
    back = [bath.put(at, a_load=50)[0] for at in range(18_040, 19_000, 10)][-1]
    assert (back.quality, back.value) == ("good", pytest.approx(100, abs=1))


def test_a_mix_of_inputs_that_training_never_saw_is_uncertain(tmp_path):
    inputs = [Column(name=name, low=0, high=100) for name in ("load", "shots")]
    together = Direction(weights=[0.007, -0.007], low=-0.02, high=0.02)
    handmade(tmp_path / "m", steps=0, inputs=inputs, directions=[together])
    rig = TrainedRig(tmp_path, ON_A.replace('heat = "a.heat"', 'shots = "a.shots"'))
    assert rig.put(0, a_load=80, a_shots=80)[0].quality == "good"
    assert "this mix of inputs" in rig.put(10, a_load=80, a_shots=20)[0].caution


def estimator(folder, **target):
    handmade(folder / "m", steps=0, targets=[Target(name="heat", low=0, high=100, spread=[1], error=0.5, **target)])
    return TrainedRig(folder)


def test_overdue_lab_values_widen_the_band_until_one_comes(tmp_path):
    rig = estimator(tmp_path, lab_every=10)
    assert "no lab value" in rig.put(0, a_load=0)[0].caution
    rig.lab(0, 0, 0)
    estimates = [rig.put(10 * row, a_load=0)[0] for row in range(1, 60)]
    assert [each.quality for each in estimates] == ["good"] * 20 + ["uncertain"] * 39
    assert (estimates[-1].caution, estimates[-1].high > 2 * estimates[19].high) == ("lab values are overdue", True)
    rig.lab(0, 590, 590)
    assert rig.put(600, a_load=0)[0].quality == "good"


@pytest.mark.parametrize(("lab", "quality"), [(0.2, "good"), (4, "uncertain")])
def test_a_lab_value_vouches_for_the_estimate_of_its_own_step_without_moving_it(tmp_path, lab, quality):
    rig = estimator(tmp_path, lab_every=10)
    assert rig.put(0, a_load=0)[0].quality == "uncertain"
    rig.lab(lab, 8, 8)
    estimate = rig.put(10, a_load=0)[0]
    assert (estimate.value, estimate.quality) == (0, quality)


def test_a_late_result_from_a_register_corrects_the_very_next_estimate(tmp_path):
    rig = estimator(tmp_path, lab_every=10)
    assert [rig.put(at, a_load=0)[0].quality for at in (0, 10, 20)] == ["uncertain"] * 3
    rig.channels["a.heat"].stamp(10, 0)
    rig.put(25, a_heat=4)
    rig.channels["a.heat"].stamp(20, 0)
    estimate = rig.put(30, a_load=0, a_heat=4)[0]
    assert (estimate.value > 2, estimate.quality) == (True, "good")


def test_how_often_lab_values_come_is_learned_where_training_did_not_know(tmp_path):
    rig, qualities = estimator(tmp_path), []
    for row in range(60):
        qualities.append(rig.put(10 * row, a_load=0)[0].quality)
        if row in (0, 10, 20):
            rig.lab(0, 10 * row, 10 * row)
    assert qualities.index("uncertain") == 41


def test_after_a_cold_start_the_band_holds_what_the_missing_history_costs(tmp_path):
    rig = estimator(tmp_path, cold_errors=[10, 5, 2, 0])
    estimates = [rig.put(10 * row, a_load=0)[0] for row in range(9)]
    assert (estimates[0].high > 10, estimates[0].caution) == (True, "it has only just started")
    assert (estimates[-1].high < 2, estimates[-1].quality) == (True, "good")


def test_lab_values_teach_the_recipe_under_which_they_were_sampled(tmp_path):
    rig = estimator(tmp_path)

    def value_under(recipe, at):
        rig.channels["a.load"].recipe = recipe
        return rig.put(at, a_load=0)[0].value

    value_under("large", 0)
    value_under("small", 10)
    rig.lab(2, 0, 15)
    assert value_under("small", 20) == 0
    rig = rig.restarted(tmp_path, 20, 10)
    assert value_under("large", 0) > 1


def test_there_is_no_estimate_while_the_machine_is_off(bath):
    bath.channels["a.load"].off = True
    estimates = [bath.put(at, a_load=0)[0] for at in range(18_010, 18_200, 10)]
    assert {(each.quality, each.reason) for each in estimates} == {("fault", "machine off")}
    bath.channels["a.load"].off = False
    bath.put(18_200, a_load=0)
    with pytest.raises(CommandRefused, match="none then"):
        bath.lab(5, 18_100, 18_200)


def test_a_register_teaches_only_when_its_value_changes(bath):
    assert [bath.put(at, a_load=10, a_heat=99)[0].value for at in (18_010, 18_020)] == [20, 20]
    estimates = [bath.put(at, a_load=10, a_heat=21)[0].value for at in (18_030, 18_040, 18_050)]
    assert estimates[0] == 20
    assert 20.5 < estimates[1] < 21
    assert estimates[2] == pytest.approx(estimates[1], abs=0.01)
    assert bath.put(18_060, a_load=None)[0].value is None


def test_the_first_message_on_a_lab_topic_teaches(tmp_path):
    handmade(tmp_path / "m", steps=0, gain=2)
    rig = TrainedRig(tmp_path, LAB + ON_A.replace("a.heat", "lab.heat"))
    rig.put(0, a_load=10, lab_heat=21)
    assert rig.put(10, a_load=10)[0].value > 20.5


@pytest.mark.parametrize(("downtime_s", "taught"), [(5, True), (3600, False)])
def test_a_register_that_changed_over_a_restart_teaches_only_if_that_was_brief(bath, tmp_path, downtime_s, taught):
    bath.put(18_010, a_load=10, a_heat=99)
    bath = bath.restarted(tmp_path, 18_010, downtime_s)
    bath.put(0, a_load=10, a_heat=21)
    assert (bath.put(10, a_load=10)[0].value > 20.5) == taught


def test_a_dated_lab_value_teaches_once_though_a_restart_repeats_it(bath, tmp_path):
    bath.channels["a.heat"].stamp(17_910, 0)
    bath.put(18_010, a_load=10, a_heat=97)
    repeated, quiet = (bath.restarted(tmp_path, 18_010, 10) for _ in range(2))
    repeated.channels["a.heat"].stamp(17_910, -18_020)
    repeated.put(0, a_load=10, a_heat=97)
    quiet.put(0, a_load=10)
    assert repeated.put(10, a_load=10) == quiet.put(10, a_load=10)


def test_a_lab_value_that_was_accepted_outlives_a_restart(bath, tmp_path):
    assert "next estimate" in bath.lab(21, 18_005, 18_005)
    bath = bath.restarted(tmp_path, 18_006, 1)
    bath.put(0, a_load=10)
    assert bath.put(10, a_load=10)[0].value > 20.5


def test_a_late_lab_value_meets_its_own_row(tmp_path):
    handmade(tmp_path / "m", steps=0, gain=2, per_row=True)
    rig = TrainedRig(tmp_path, ON_A + 'trigger = "a.shots"', poll="1s")
    for row in range(1100):
        rig.put(10 * row, a_load=row % 50, a_shots=row)
    assert "was 18;" in rig.lab(18, 95, 11_000)


def test_a_lab_value_read_with_the_counter_belongs_to_the_new_row(tmp_path):
    handmade(tmp_path / "m", steps=0, gain=2, per_row=True)
    rig = TrainedRig(tmp_path, ON_A + 'trigger = "a.shots"', poll="1s")
    for at, load in ((0, 10), (10, 40), (20, 20)):
        for name, value in (("heat", 2 * load), ("load", load), ("shots", at)):
            rig.channels[f"a.{name}"].put(value, at)
        assert rig.put(at + 0.001)[0].value == 2 * load
