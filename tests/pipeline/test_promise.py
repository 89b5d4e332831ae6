"""The whole promise, for random temperatures, false readings, lost frames, reloads, restarts and kills."""

import random

import pytest

from edge_agent.core import faults
from edge_agent.core.alarm_kinds import OVERHEAT
from edge_agent.core.events import Alarm
from edge_agent.pipeline.predictors.forecasting import Forecasting
from tests.support.rigs.pipeline import PipelineRig, head

HIGH = 70
FALSE_READINGS = (0, 85, 127.9, 850, -127, 3276.7)


@pytest.fixture(autouse=True)
def no_forecasts(monkeypatch):
    """The promise rests on no model."""
    monkeypatch.setattr(Forecasting, "step", lambda *_: [])


def temperatures(chance):
    """Rests, ramps and steps, on both sides of the limit."""
    level, noise, truth = chance.uniform(20, 60), chance.choice([0, 0.1, 0.3]), []
    for _ in range(25):
        goal, steps = chance.choice([chance.uniform(15, 68), chance.uniform(72, 140)]), chance.choice([1, 1, 3, 30])
        path = [level + (goal - level) * (step + 1) / steps for step in range(steps)]
        truth += [round(chance.gauss(each, noise), 1) for each in path + [goal] * chance.choice([1, 2, 10, 30])]
        level = goal
    return truth


def live_through(seed, watch):
    """Calls `watch` after each poll, and gives the last run and the events of all."""
    chance = random.Random(seed)
    poll = chance.choice([0.2, 1, 6, 60])
    text = head(f"high = {HIGH}" + chance.choice(["", "\nvalid = [-40, 400]"]))
    rig, events = PipelineRig(text.replace('bus = "chain"', f'bus = "chain"\npoll = "{poll}s"')), []
    saved, truths, since_mishap = rig.saved(), [], 0
    for truth in temperatures(chance):
        if chance.random() < 0.03:
            saved = rig.saved()
        if chance.random() < 0.03:
            events += rig.events
            rig = rig.restarted(downtime_s=chance.choice([0, 5, 5000]), state=chance.choice([None, saved]))
        reads, since_mishap = [truth], since_mishap + 1
        if since_mishap > 3 and chance.random() < 0.15:
            reads, since_mishap = [chance.choice([*FALSE_READINGS, faults.NO_REPLY]), truth], 0
        truths.append(truth)
        before = len(rig.readings), len(rig.events)
        rig.play([reads], poll)
        watch(rig, truths, rig.readings[before[0] :], rig.events[before[1] :])
    return rig, events, poll


@pytest.mark.parametrize("seed", range(40))
def test_no_overheat_is_hidden_no_false_one_is_believed_and_every_alarm_ends(seed):
    def watch(rig, truths, readings, events):
        truth, stands = truths[-1], rig.pipeline.alarms.holds("head.bearing", OVERHEAT)
        if len(truths) > 1 and min(truths[-2:]) >= HIGH:
            assert stands, "an excursion that has lasted two polls has no alarm"
        changes = [event.change for event in events if isinstance(event, Alarm) and event.kind == OVERHEAT]
        assert "raised" not in changes or truth >= HIGH, "a false reading has raised the alarm"
        assert "cleared" not in changes or truth < HIGH, "a false reading has cleared the alarm"
        for value in (reading.values["bearing"] for reading in readings if len(rig.readings) > 3):
            plausible = value is None or min(truths[-2:]) - 15 < value < max(truths[-2:]) + 15
            assert plausible, "a false reading has been published"

    rig, events, poll = live_through(seed, watch)

    rig.play([40, 40.1] * 35, max(poll, 10))
    if seed % 2:
        rig.play([90] * 2)
        events += rig.events
        rig = rig.restarted(head())
    standing = set()
    for alarm in events + rig.events:
        if isinstance(alarm, Alarm):
            assert alarm.change != "raised" or alarm.kind not in standing, "raised twice"
            (standing.add if alarm.active else standing.discard)(alarm.kind)
    assert not standing
