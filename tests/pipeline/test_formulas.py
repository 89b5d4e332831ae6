import json

import pytest

from edge_agent.cli.main import main
from edge_agent.config.formulas import Formula
from edge_agent.core import faults
from edge_agent.core.errors import UserError
from edge_agent.core.events import Alarm, Reading
from tests.support.configs import config_from
from tests.support.rigs.pipeline import PipelineRig, head

CNC = '[[device]]\nname = "cnc"\nsignal = [{ name = "rpm", topic = "rpm" }]\n'


def calc(**formulas):
    tables = "".join(f'[[device.signal]]\nname = "{name}"\nformula = {keys}\n' for name, keys in formulas.items())
    return f'[[device]]\nname = "calc"\n{tables}'


def results(rig):
    return [event.values | event.faults for event in rig.events if isinstance(event, Reading)]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a.x * a.y / 100", 0.12),
        ("-a.x ** 2 + a.y % 3", -8),
        ("max(a.x, a.y, 1) - min(a.x, 0) + abs(a.x - a.y)", 5),
        ("sqrt(a.x ** 2 +\n a.y ** 2)", 5),
        ("(a.x > 2) * 10", 10),
        ("1 < a.y <= 3", 0),
        ("a.x == 3 and not a.y == 3 or a.x > 9", 1),
        ("1 / (a.x - 3) if a.x != 3 else 7", 7),
        ("'pump-1.flow' + 主轴.温度", 3),
    ],
)
def test_arithmetic(text, expected):
    assert Formula(text).evaluate({"a.x": 3, "a.y": 4, "pump-1.flow": 1, "主轴.温度": 2}) == expected


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("__import__('os').getcwd()", "cannot hold"),
        ("head.bearing.real", "cannot hold"),
        ("[head.bearing]", "cannot hold"),
        ("head.bearing ^ 2", "cannot hold 'head.bearing ^ 2'"),
        ("max(head.bearing)", "min(a, b)"),
        ("head.bearing * 1e999", "cannot hold"),
        ("head.bearing *", "cannot be read"),
        ("-" * 1500 + "head.bearing", "formula"),
        ("(" * 900 + "head.bearing" + ")" * 900, "cannot be read"),
        ("1 + 1", "names no signal"),
        ("bearing * 2", 'as "head.bearing"'),
        ("head.baering", 'mean "head.bearing"'),
        ("calc.b + 1", "calc.a needs calc.b"),
    ],
    ids=lambda text: text[:20],
)
def test_what_is_no_formula_is_refused(text, said):
    with pytest.raises(UserError) as refusal:
        config_from(head(more=calc(a=json.dumps(text), b='"calc.a"')))
    assert said in str(refusal.value)


def test_a_result_is_null_with_its_inputs_reason():
    rig = PipelineRig(head(more=calc(twice='"2 * calc.ratio"', ratio='"head.bearing / head.running"')))
    rig.play([40.1], running=2).play([faults.NO_REPLY]).play([40], running=0)
    assert results(rig) == [
        {"twice": 40.1, "ratio": 20.05},
        {"twice": faults.NO_REPLY, "ratio": faults.NO_REPLY},
        {"twice": "division by zero", "ratio": "division by zero"},
    ]


@pytest.mark.parametrize("text", ["10 ** head.bearing ** 9", "sqrt(-head.bearing)", "(-head.bearing) ** 0.5"])
def test_a_result_that_is_no_number_is_null(text):
    assert results(PipelineRig(head(more=calc(x=f'"{text}"'))).play([40])) == [{"x": faults.NOT_A_NUMBER}]


def test_a_result_has_limits_and_forecasts_and_sees_no_spike():
    rig = PipelineRig(head(more=calc(x='"head.bearing - head.ambient"\nhigh = 50')))
    rig.play([40] * 30 + [[850, 40]] + [40 + second / 30 for second in range(920)])
    assert rig.story("early-warning")[0] < rig.story("overheat")[0] == (932, "raised")
    assert {forecast.signal for forecast in rig.forecasts} == {"calc.x"}


def test_values_of_one_moment_from_two_devices_are_taken_together():
    rig = PipelineRig(head(more=CNC + calc(x='"cnc.rpm * head.running"\nhigh = 1500')))
    for rpm, load in (1000, 1), (100, 10), (1000, 1):
        rig.wait(1).feed("cnc", {"rpm": rpm})
        rig.wait(0.05).feed("head", {"running": load})
    assert results(rig.wait(1)) == [{"x": 1000}] * 3


def test_a_fast_input_meets_the_limit_each_time_but_is_published_once_a_poll():
    rig = PipelineRig(head(more=CNC + calc(x='"cnc.rpm / 10"\nhigh = 120')))
    for number in range(100):
        rig.wait(0.1).feed("cnc", {"rpm": 1800 if number == 55 else 400})
    assert len(results(rig)) <= 14
    assert {"x": 180} in results(rig)
    assert [change for _, change in rig.story("overheat")] == ["raised", "cleared"]


def test_replay_reads_states_and_calculates(tmp_path, capsys):
    signals = '[{ name = "rpm", topic = "a" }, { name = "run", topic = "b", states = { ACTIVE = 1, "*" = 0 } }]'
    config, data = tmp_path / "agent.toml", tmp_path / "data.csv"
    more = calc(x='"cnc.rpm * cnc.run"\nhigh = 500')
    config.write_text(f'[gateway]\nname = "g"\n[[device]]\nname = "cnc"\nsignal = {signals}\n{more}')
    states = ["READY"] * 20 + ["ACTIVE"] * 10 + ["UNAVAILABLE"] * 10 + ["STOPPED"] * 19
    data.write_text("time,rpm,run\n" + "".join(f"2026-03-02T08:00:{n:02}Z,900,{s}\n" for n, s in enumerate(states)))
    main(["replay", "--config", str(config), str(data), "--json", "--report", str(tmp_path / "report.html")])
    events = map(json.loads, capsys.readouterr().out.splitlines())
    story = [(each["time"][-3:-1], each["change"]) for each in events if each["kind"] == "overheat"]
    assert story == [("20", "raised"), ("40", "cleared")]
    assert "calc.x" in (tmp_path / "report.html").read_text()


def alarms(rig):
    return [(event.signal, event.kind) for event in rig.events if isinstance(event, Alarm)]


@pytest.mark.parametrize("text", ["cnc.rpm / 10", "cnc.rpm / 10 * head.running"])
def test_a_peak_in_a_burst_of_messages_meets_the_limit(text):
    rig = PipelineRig(head(more=CNC + calc(x=f'"{text}"\nhigh = 120'))).play([40]).wait(1)
    for rpm in 1800, 400, 400:
        rig.feed("cnc", {"rpm": rpm})
    assert [change for _, change in rig.wait(3).story("overheat")] == ["raised", "cleared"]


def test_a_broken_probe_is_one_alarm_however_many_formulas_use_it():
    rig = PipelineRig(head(more=calc(x='"2 * head.bearing"\nhigh = 120', y='"1 / calc.x"'))).play([40, "open", "open"])
    assert alarms(rig) == [("head.bearing", "sensor")]
    assert alarms(rig.play([0.5, 0]))[1:] == [("calc.y", "sensor")]


@pytest.mark.parametrize(
    ("keys", "last", "kinds"),
    [
        ('"max(head.bearing, head.ambient)"\nhigh = 70', 150, ["overheat"]),
        ('"max(head.bearing, head.ambient)"\nhigh = 70', faults.OVER_RANGE, ["overheat"]),
        ('"max(head.bearing, head.ambient)"\nhigh = 70', -50, []),
        ('"100 - head.bearing"\nlow = 30', 150, ["low"]),
    ],
)
def test_an_input_that_rises_out_of_range_takes_the_result_past_its_limit(keys, last, kinds):
    rig = PipelineRig(head("valid = [0, 100]", calc(x=keys))).play([45] * 5 + [50, 56, 63] + [last] * 3)
    assert [kind for signal, kind in alarms(rig) if signal == "calc.x" and kind != "early-warning"] == kinds
