import math
import random

import pytest

from edge_agent.core import faults
from edge_agent.core.events import Alarm, SignalState
from tests.support.rigs.pipeline import PipelineRig, head

OFF = 'off_when = { signal = "head.running", equals = 0 }'


def recipe(number, limits, more=""):
    when = f'{{ signal = "head.running", equals = {number} }}'
    return f'[[recipe]]\nname = "mould {number}"\nwhen = {when}\nlimits."head.bearing" = {{ {limits} }}\n{more}\n'


def press(own="high = 200", more="", hot=""):
    return head(own, recipe(1, "high = 120", more) + recipe(2, "high = 260, low = 180", hot))


def states(rig):
    return [(event.recipe, event.limits) for event in rig.events if isinstance(event, SignalState)]


def raised(rig):
    return [event.kind for event in rig.events if isinstance(event, Alarm) and event.change == "raised"]


def drift(start, end, seconds, lag_s=300, noise=0.2):
    chance = random.Random(0)
    return [round(chance.gauss(end + (start - end) * math.exp(-at / lag_s), noise), 1) for at in range(seconds)]


def test_limits_follow_the_recipe():
    rig = PipelineRig(press()).play([110] * 3, running=1).play([125], running=1).play([125] * 3, running=7)
    assert rig.story("overheat") == [(4, "raised"), (5, "cleared")]
    assert rig.alarms("overheat")[0].message.endswith("its limit is 120 °C")
    assert states(rig) == [("mould 1", {"high": 120}), (None, {"high": 200})]


def test_a_signal_may_have_limits_in_recipes_only():
    rig = PipelineRig(press(own="")).play([125] * 20, running=1).play([125] * 20, running=7)
    assert rig.story("overheat") == [(1, "raised"), (21, "suppressed")]


@pytest.mark.parametrize("lag_s", [0.01, 30, 300])
def test_a_changeover_is_no_fault_and_no_warning(lag_s):
    rig = PipelineRig(press()).play(drift(220, 220, 300), running=2).play(drift(220, 100, 1500, lag_s), running=1)
    assert states(rig)[-1] == ("mould 1", {"high": 120})
    rig.play(drift(100, 220, 1500, lag_s), running=2)
    assert states(rig)[-1] == ("mould 2", {"low": 180, "high": 260})
    assert raised(rig) == []


@pytest.mark.parametrize(
    ("after", "within_s"),
    [([220] * 60, 6), (drift(220, 220, 60), 15), (drift(220, 300, 60), 6), (drift(220, 140, 3000, 60), 900)],
    ids=["stays", "stays, with noise", "rises", "stops short"],
)
def test_a_value_that_does_not_get_to_its_new_limit_alarms(after, within_s):
    rig = PipelineRig(press()).play([220] * 10, running=2).play(after, running=1)
    assert 10 < rig.story("overheat")[0][0] <= 10 + within_s


def test_settle_allows_for_a_slow_start_but_the_former_limit_holds():
    rig = PipelineRig(press(more='settle = "1m"')).play([220] * 10, running=2)
    assert rig.play([220] * 70, running=1).story("overheat") == [(71, "raised")]
    rig = PipelineRig(press(more='settle = "1m"')).play([220] * 10, running=2)
    assert rig.play([220, 260], running=1).story("overheat") == [(12, "raised")]


def test_a_rise_after_a_changeover_is_warned_of():
    rig = PipelineRig(press()).play([180] * 10, running=7).play(drift(180, 90, 600, 60), running=1)
    rig.play([90 + second / 30 for second in range(920)], running=1)
    assert 610 < rig.story("early-warning")[0][0] < rig.story("overheat")[0][0] - 120


@pytest.mark.parametrize(("settings", "lag_s"), [("", 30), ("", 60), ('settle = "10m"', 120)])
def test_a_fast_warm_up_to_a_hotter_recipe_is_no_warning(settings, lag_s):
    rig = PipelineRig(press(hot=settings)).play(drift(100, 100, 900), running=1)
    assert raised(rig.play(drift(100, 250, 900, lag_s), running=2)) == []


def test_settle_does_not_put_off_a_limit_that_the_value_is_already_inside():
    rig = PipelineRig(press(more='settle = "10m"')).play([100] * 10, running=7).play([100, 125], running=1)
    assert rig.story("overheat") == [(12, "raised")]


def test_a_changeover_goes_on_through_a_reload():
    cooling = drift(220, 100, 900)
    rig = PipelineRig(press()).play([220] * 10, running=2).play(cooling[:100], running=1)
    assert "overheat" not in raised(rig.restarted().play(cooling[100:], running=1))


@pytest.mark.parametrize(("mould", "value"), [(1, 150), (2, 220)])
def test_while_the_recipe_cannot_be_read_the_lower_limit_holds(mould, value):
    rig = PipelineRig(press()).play([110 if mould == 1 else value] * 3, running=mould)
    assert not rig.play([110 if mould == 1 else value], running=faults.NO_REPLY).alarms("overheat")
    assert rig.play([value] * 3, running=faults.BUS_DOWN).story("overheat") == [(5, "raised")]


def test_the_recipe_outlasts_a_restart_at_which_it_cannot_be_read():
    rig = PipelineRig(press()).play([110], running=1).restarted(downtime_s=3600)
    assert rig.play([150] * 15, running=faults.NO_READING).alarms("overheat")[0].active


def test_a_start_waits_for_the_recipe():
    assert not raised(PipelineRig(press()).play([220] * 3, running=faults.NO_READING).play([220] * 3, running=2))


def test_a_machine_that_is_off_is_quiet_but_for_its_high_limits():
    rig = PipelineRig(head(f"low = 30\nhigh = 70\n{OFF}")).play([40]).play([20] * 5 + ["open"] * 5, running=0)
    assert [event.off for event in rig.events if isinstance(event, SignalState)] == [False, True]
    assert raised(rig) == []
    assert raised(rig.play([75], running=0)) == ["overheat"]


def test_a_machine_that_is_switched_on_may_warm_up_but_not_stay_cold():
    text = head("low = 30").replace('bus = "chain"', f'bus = "chain"\n{OFF}')
    assert not PipelineRig(text).play([20] * 5, running=0).play(drift(20, 50, 600, noise=0.02)).alarms("low")
    assert PipelineRig(text).play([20] * 5, running=0).play([20] * 10).story("low") == [(11, "raised")]


def test_a_state_that_is_no_longer_configured_is_withdrawn():
    rig = PipelineRig(head(f"high = 70\n{OFF}")).play([40], running=0).restarted(head("high = 70")).play([40])
    assert [event.off for event in rig.events if isinstance(event, SignalState)] == [False]


@pytest.mark.parametrize("downtime_s", [5, 5000])
def test_a_machine_that_was_switched_on_during_a_restart_may_warm_up(downtime_s):
    rig = PipelineRig(head(f"low = 30\nhigh = 70\n{OFF}")).play([20] * 3, running=0)
    assert raised(rig.restarted(downtime_s=downtime_s).play(drift(20, 40, 80, 60, noise=0))) == []
    assert raised(rig.restarted(downtime_s=downtime_s).play([20] * 10)) == ["low"]


@pytest.mark.parametrize("saved_after", [0, 5])
def test_a_kill_during_a_changeover_raises_nothing(saved_after):
    cooling = drift(220, 100, 200)
    rig = PipelineRig(press()).play([220] * 3, running=2).play(cooling[:saved_after], running=1)
    saved = rig.saved()
    rig = rig.play(cooling[saved_after:100], running=1).restarted(downtime_s=4, state=saved)
    assert raised(rig.play(cooling[104:], running=1)) == []


def test_a_state_from_before_the_changeover_clears_no_overheat_that_came_after_it():
    rig = PipelineRig(press()).play([220] * 3, running=2)
    saved = rig.saved()
    assert raised(rig.play([220] * 100, running=1)) == ["overheat"]
    assert not rig.restarted(state=saved).play([220] * 10, running=1).alarms("overheat")


def test_a_suppression_from_a_topic_does_not_outlast_a_restart_unless_it_is_heard_again():
    cnc = '[[device]]\nname = "cnc"\nsignal = [{ name = "rpm", topic = "rpm", max_age = "1h" }]'
    rig = PipelineRig(head('high = 70\nsuppress_when = { signal = "cnc.rpm", equals = 0 }', cnc))
    rig.feed("cnc", {"rpm": 0})
    assert raised(rig.play([90] * 3).restarted(downtime_s=3).play([90] * 12)) == ["overheat"]
    rig = rig.restarted()
    rig.feed("cnc", {"rpm": 0})
    assert raised(rig.play([90] * 12)) == []


@pytest.mark.parametrize(("scale", "kept"), [("0.010", True), ("0.1", False)])
def test_a_corrected_scale_voids_the_healthy_baseline(scale, kept):
    keys = 'high = 70\ndrivers = ["head.running"]\nhorizon = "1m"\nscale = '
    rig = PipelineRig(head(keys + "0.01")).play(drift(4.5, 4.5, 480)).restarted(head(keys + scale))
    assert (rig.pipeline.health()[0].baseline_learned > 0) == kept
