"""Trained and built-in predictors together."""

from datetime import timedelta

import numpy as np
import pytest

from edge_agent.core.commands import CommandRefused, LabValue
from edge_agent.core.events import Estimate, Forecast, Reading
from edge_agent.core.manifest import Column, Target
from edge_agent.pipeline.predictors.builtin.model import BuiltinModel
from edge_agent.pipeline.predictors.trained import load
from tests.support.models import handmade
from tests.support.rigs.builtin import BuiltinRig, seconds, sensed

SIGNALS = {"heat": 'high = 70\nunits = "°C"', "load": 'units = "%"'}


def model(folder, **settings):
    return f'[[model]]\npath = "{handmade(folder, **settings)}"\nsignals = {{ heat = "m.heat", load = "m.load" }}\n'


def models_between(watch, start, end):
    return {each.model for each in watch.forecasts("heat") if start <= seconds(each) < end}


def test_the_built_in_one_stands_in_while_an_input_is_lost(tmp_path):
    watch = BuiltinRig(SIGNALS, more=model(tmp_path / "net"))
    time = np.arange(400.0)
    watch.play(heat=time * 0 + 60, load=np.where((time >= 100) & (time < 300), np.nan, 50))
    spoke = [models_between(watch, *span) for span in ((0, 100), (115, 300), (320, 400))]
    assert spoke == [{"net"}, {"builtin"}, {"net"}]
    assert watch.pipeline.catalog.forecasts == {"m.heat": "net"}


@pytest.mark.parametrize("steps", [3, 60])
def test_a_model_that_sleeps_through_a_rise_delays_no_warning(tmp_path, steps):
    rise = {"heat": sensed(50 + np.maximum(np.arange(3000.0) - 1800, 0) / 60), "load": np.full(3000, 50)}
    watch, alone = (
        BuiltinRig(SIGNALS, more=model(tmp_path / "net", steps=steps)).play(**rise),
        BuiltinRig(SIGNALS).play(**rise),
    )
    (warned,) = watch.raised("early-warning", "heat")
    assert [warned] == pytest.approx(alone.raised("early-warning", "heat"), abs=30)
    assert models_between(watch, warned, 3000) == {"builtin"}


def test_a_model_that_is_right_is_not_overruled(tmp_path):
    """Its input tells it how far the heat will move, and that the last rise ends just short of the limit."""
    heat = np.interp(np.arange(9000), [0, 900, 2100, 3000, 4200, 5400, 7800], [40, 40, 50, 50, 40, 40, 69])
    coming = heat[600:] - heat[:-600]
    target, told = Target(name="heat", low=-100, high=100, spread=[0.1] * 20), Column(name="load", low=-99, high=99)
    more = model(tmp_path / "net", steps=20, step_s=30, gain=np.arange(1, 21) / 20, targets=[target], inputs=[told])
    rows = {"heat": heat[:-600], "load": coming}
    watch, alone = BuiltinRig(SIGNALS, more=more).play(**rows), BuiltinRig(SIGNALS).play(**rows)
    assert alone.alarms("early-warning")
    assert not watch.alarms("early-warning")
    assert models_between(watch, 5400, 8400) == {"net"}


def run(watch, rows):
    for _ in range(rows):
        watch.events += watch.pipeline.feed(Reading("m", watch.time, True, 0, {"heat": 50, "load": 9}, {}), watch.at)
        watch.idle(1)


def broken(*_):
    raise RuntimeError("out of order")


def test_a_failing_estimator_withdraws_its_number_stops_no_other_and_recovers(tmp_path, monkeypatch):
    loaded, load_models = [], load.load_models
    monkeypatch.setattr(load, "load_models", lambda *args: loaded.extend(load_models(*args)) or loaded)
    signals = 'signals = { load = "m.load" }\n'
    watch = BuiltinRig(SIGNALS, more=f'[[model]]\npath = "{handmade(tmp_path / "soft", steps=0, gain=2)}"\n{signals}')
    run(watch, 30)
    with monkeypatch.context() as patch:
        patch.setattr(type(loaded[0]), "step", broken)
        run(watch, 60)
    *before, withdrawn = (event for event in watch.events if isinstance(event, Estimate))
    assert withdrawn.value is None
    assert [estimate.value for estimate in before if estimate.value is not None][-1] == 18
    assert "out of order" in withdrawn.reason
    assert seconds(watch.forecasts("heat")[-1]) > 80
    run(watch, 30)
    assert [(alarm.signal, alarm.active) for alarm in watch.alarms("model")] == [("soft", True), ("soft", False)]


def test_a_failing_built_in_one_says_so_and_stops_no_trained_model(tmp_path, monkeypatch):
    watch = BuiltinRig(SIGNALS | {"load": 'units = "%"\nhigh = 99'}, more=model(tmp_path / "net"))
    run(watch, 20)
    monkeypatch.setattr(BuiltinModel, "advance", broken)
    run(watch, 40)
    latest = {event.signal: event for event in watch.events if isinstance(event, Forecast)}
    assert (latest["m.heat"].outlook, latest["m.load"].outlook) == ("safe", "unknown")
    assert [(alarm.signal, alarm.active) for alarm in watch.alarms("model")] == [("builtin", True)]


def test_a_lab_value_for_no_estimate_is_refused():
    watch = BuiltinRig(SIGNALS)
    with pytest.raises(CommandRefused, match=r'no estimate "bath\.acid"'):
        watch.pipeline.command(LabValue(signal="bath.acid", value=1, time=watch.time - timedelta(1)), 0, watch.time)
