"""The checks that every predictor passes."""

import json
import math
from datetime import timedelta

import msgspec
import numpy as np
import pytest

from edge_agent.core.commands import LabValue
from edge_agent.core.events import Condition, Forecast
from edge_agent.pipeline.predictors.forecasting import load_predictors
from edge_agent.pipeline.signals.channels import Channels
from tests.support.configs import config_from
from tests.support.models import handmade, heating
from tests.support.rigs.builtin import START, device

ROWS = heating(400)


class Rig:
    def __init__(self, text):
        self.text, self.channels, self.at = text, Channels(), 0.0
        config = config_from(text)
        self.channels["m.heat"].limits = config.limited["m.heat"]
        self.predictor = load_predictors(config, self.channels)[-1]

    def play(self, rows, fault=None):
        """The forecasts or estimates that come of it."""
        found = []
        for row in rows:
            for name, column in ROWS.items():
                channel = self.channels[f"m.{name}"]
                channel.fail(fault) if fault else channel.put(float(column[row]), self.at)
            if self.at >= self.predictor.due:
                found += self.predictor.step(self.at, START + timedelta(seconds=self.at))
                assert self.predictor.due > self.at
            self.at += 10
        return [each for each in found if not isinstance(each, Condition)]


@pytest.fixture(params=["builtin", "forecaster", "estimator"])
def rig(request, tmp_path):
    models = {
        "builtin": "",
        "forecaster": f'path = "{handmade(tmp_path / "f")}"\nsignals = {{ heat = "m.heat", load = "m.load" }}',
        "estimator": f'path = "{handmade(tmp_path / "e", steps=0, gain=0.5)}"\nsignals = {{ load = "m.load" }}',
    }
    signals = {"heat": 'high = 70\nunits = "°C"\ndrivers = ["m.load"]', "load": 'units = "%"'}
    return Rig(device(signals, 10, models[request.param] and f"[[model]]\n{models[request.param]}"))


def test_it_answers_for_just_what_it_names_with_a_band_around_the_value(rig):
    answers = rig.play(range(100))
    assert {each.signal for each in answers} == {*rig.predictor.forecasts, *rig.predictor.estimates}
    assert len(answers) >= 100
    for each in answers:
        assert np.all(np.diff([each.low, each.value, each.high], axis=0) >= 0)
        assert not isinstance(each, Forecast) or 0 <= each.risk <= 1
    json.dumps(msgspec.to_builtins([answers, rig.predictor.health()]), allow_nan=False)


def test_without_its_inputs_it_gives_a_reason_and_no_number_and_then_recovers(rig):
    rig.play(range(50))
    for each in rig.play(range(50, 100), "probe open")[1:]:
        assert not each.value
        assert "probe open" in each.reason
    assert rig.play(range(100, 110))[-1].value


def test_it_says_nothing_of_a_machine_that_is_off(rig):
    rig.play(range(50))
    for channel in rig.channels.values():
        channel.off = True
    assert {(bool(each.value), each.reason) for each in rig.play(range(50, 70))} == {(False, "machine off")}


def test_it_carries_on_from_its_saved_state(rig):
    rig.play(range(300))
    again = Rig(rig.text)
    again.predictor.restore(msgspec.msgpack.decode(msgspec.msgpack.encode(rig.predictor.snapshot(rig.at))), 0, 0)
    assert [each.scored for each in again.predictor.health()] == [each.scored for each in rig.predictor.health()]
    assert again.play(range(300, 320))[-1].value == pytest.approx(rig.play(range(300, 320))[-1].value, abs=1)


def test_it_starts_from_an_empty_state_and_ignores_commands_for_others(rig):
    rig.predictor.restore({}, 0, math.inf)
    assert rig.predictor.command(LabValue(signal="other.acid", value=1, time=START), 0, START) is None
    assert rig.play(range(5))[-1].value
