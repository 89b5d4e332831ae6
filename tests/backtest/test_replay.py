import json
import re
from datetime import datetime
from zoneinfo import ZoneInfo

import numpy as np
import pytest

from edge_agent.backtest.replay.run import run_replay
from edge_agent.backtest.replay.sensitivity import SENSITIVITIES, moments_of, suggest, sweep, warnings_at
from edge_agent.backtest.scoring.warnings import Overheats
from edge_agent.cli.main import main
from edge_agent.tables.table import Table, format_times
from tests.support.configs import config_from
from tests.support.rigs.builtin import START, device, lag, sensed

NAME = "<b>轴&承"
T = np.arange(0, 14400, 10.0)
# A crossing in the first hour, and in the third a rise that is cut short at 68.
HEAT = sensed(lag(40 + 45 * ((T > 1800) & (T < 3000) | (T > 9000) & (T <= 9590)), 60))
CROSSING = format_times(START.timestamp() + T[HEAT >= 70][:1])[0]


def table(times=T, **columns):
    return Table(
        tuple(columns), np.column_stack(list(columns.values())), START.timestamp() + times, times[1] - times[0]
    )


def replayed(signals, recording):
    replay = run_replay(config_from(device(signals)), recording)
    return replay, [replay.scored(name) for name in replay.risks]


@pytest.fixture
def command(tmp_path, capsys):
    def run(*options, header=f"m.{NAME}", signals=None, more=""):
        config, data = tmp_path / "agent.toml", tmp_path / "data.csv"
        signals = signals or {NAME: 'high = 70\nunits = "°C"\nscale = 0.1', "spare": ""}
        config.write_text('[gateway]\nname = "t"\n' + device(signals, more=more))
        rows = (f"{time},{value}" for time, value in zip(format_times(START.timestamp() + T), HEAT, strict=True))
        data.write_text("\n".join([f"time,{header}", *rows]))
        return main(["replay", "--config", str(config), str(data), *map(str, options)]), *capsys.readouterr()

    return run


def test_json_is_the_events_and_nothing_is_left_behind(command, tmp_path):
    code, out, err = command("--json", header=NAME.upper())
    events = [json.loads(line) for line in out.splitlines()]
    raised = [(event["kind"], event["time"]) for event in events if event["active"]]
    assert [kind for kind, _ in raised] == ["early-warning", "overheat", "early-warning"]
    assert (code, raised[1][1]) == (0, CROSSING)
    assert len({event["id"] for event in events}) == len(events) == 6
    assert "Left out, having no column: m.spare" in err
    assert sorted(path.name for path in tmp_path.iterdir()) == ["agent.toml", "data.csv"]


def test_forecasts_come_among_the_events_at_the_times_of_their_rows(command):
    lines = [json.loads(line) for line in command("--json", "--forecasts")[1].splitlines()]
    forecasts = [line for line in lines if "outlook" in line]
    assert [line for line in lines if "kind" in line] == list(map(json.loads, command("--json")[1].splitlines()))
    assert {line["signal"] for line in forecasts} == {f"m.{NAME}"}
    assert {line["time"] for line in forecasts} <= set(format_times(START.timestamp() + T))
    assert [line["time"] for line in lines] == sorted(line["time"] for line in lines)
    assert len(forecasts) > len(T) / 4
    assert "Add --json" in command("--forecasts")[2]


def test_the_text_and_the_page_report_the_crossing_and_the_false_warning(command, tmp_path):
    code, out, _ = command("--report", tmp_path / "r.html")
    page = (tmp_path / "r.html").read_text()
    assert code == 0
    for report in (out, page):
        assert re.search(r"Warned of 1 of 1 crossing, with a median lead of \d+ min; 1 false warning\.", report)
        assert all(
            words in report
            for words in ("Lowered threshold", "Slope rule", "Suggested:", CROSSING[11:19], "high 70 °C", "data.csv")
        )
    assert "&lt;b&gt;轴&amp;承" in page
    assert not re.search("<b>|<script|https?:|nan", page)
    assert page.count("<figure") == 3


SECOND = '[[device]]\nname = "n"\nbus = "b"\nunit = 2\n[[device.signal]]\nname = "t"\naddress = 0\n'


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ({"header": "other"}, "no column is named after a signal with a limit"),
        ({"header": "t [°F]", "signals": {"t": 'high = 70\nunits = "°C"'}}, 'is in °F, but "m.t" is in °C'),
        ({"header": "t", "signals": {"t": "high = 70"}, "more": SECOND}, 'Name it in full, as "m.t"'),
    ],
)
def test_a_file_that_does_not_fit_is_refused(command, given, words):
    code, out, err = command(**given)
    assert (code, out) == (2, "")
    assert words in err


def test_the_report_never_replaces_an_input(command, tmp_path):
    assert command("--report", tmp_path / "data.csv")[0] == 2
    assert (tmp_path / "data.csv").read_text().startswith("time,")


def test_times_are_those_of_the_zone_given(command):
    out = command("--timezone", "Asia/Kolkata")[1]
    assert f"{datetime.fromisoformat(CROSSING).astimezone(ZoneInfo('Asia/Kolkata')):%Y-%m-%d %H:%M:%S}" in out
    assert CROSSING[11:19] not in out


@pytest.mark.parametrize(("header", "offset"), [("time", "+02:00"), ("time GMT+02:00", "")])
def test_times_are_those_that_the_file_wrote(command, tmp_path, capsys, header, offset):
    command()
    data = tmp_path / "data.csv"
    data.write_text(data.read_text().replace("Z,", f"{offset},").replace("time", header))
    main(["replay", "--config", str(tmp_path / "agent.toml"), str(data)])
    assert "from 2026-03-02 08:00:00 to 2026-03-02 11:59:50 (UTC+02:00)" in capsys.readouterr().out


def test_the_sweep_gives_what_a_rerun_gives():
    replay, (usual, keen) = replayed({"a": "high = 70", "b": "high = 70\nsensitivity = 0.8"}, table(a=HEAT, b=HEAT))
    swept = sweep(usual, replay.risks["m.a"], 0.5)[0.8]
    assert swept.warnings[:, 0].tolist() == keen.score.warnings[:, 0].tolist() != usual.score.warnings[:, 0].tolist()
    assert (swept.leads_s.tolist(), swept.false_count) == (keen.score.leads_s.tolist(), keen.score.false_count)


def test_a_sensitivity_is_suggested_only_on_evidence():
    at = np.arange(0, 60_000, 10.0)
    risks = np.column_stack(
        [at, np.where((at % 6000 > 2600) & (at % 6000 < 3000), 0.35, 0), np.full(len(at), 600), 0 * at]
    )
    hot = np.arange(3000, 60_000, 6000.0)[:, None] + [0, 100]

    def suggested(spans, present):
        overheats = Overheats(spans, at, 600)
        return suggest(
            {each: overheats.score(warnings_at(each, moments_of(risks, spans))) for each in SENSITIVITIES}, present
        )

    assert suggested(hot, 0.5) > 0.5
    assert suggested(hot[:0], 0.9) == 0.9  # ten false warnings, but nothing shows what a lower one would miss


def test_a_sparse_column_is_no_fault_and_an_on_delay_is_no_lead():
    sparse = np.where(T % 60 == 0, HEAT, np.nan)
    keys = {"sparse": "high = 70", "prompt": "high = 70", "late": 'high = 70\non_delay = "1m"'}
    replay, (sparse, prompt, late) = replayed(keys, table(sparse=sparse, prompt=HEAT, late=HEAT))
    assert "sensor" not in {alarm.kind for _, alarm in replay.log.alarms}
    assert sparse.score.caught == 1
    assert prompt.score.leads_s == late.score.leads_s


def test_hourly_rows_replay_whatever_the_poll_and_a_hot_start_is_no_miss():
    times = np.arange(0, 200 * 3600, 3600.0)
    values = 60 + 15 * np.cos(times / 3600 / 8)
    replay, (signal,) = replayed({"t": "high = 70"}, table(times, t=values))
    assert "A horizon of about 6 h would suit them" in replay.notes[0]
    assert len(signal.overheats.spans) - 1 == signal.score.crossings == 4
    assert replayed({"t": 'high = 70\nhorizon = "6h"'}, table(times, t=values))[1][0].score.caught == 4


def test_a_suppressed_state_counts_for_no_method():
    keys = {"t": 'high = 70\nsuppress_when = { signal = "m.test", equals = 1 }', "test": ""}
    replay, (signal,) = replayed(keys, table(t=HEAT, test=(T > 8000) * 1.0))
    assert all(score.warnings.max() < 8000 for score in sweep(signal, replay.risks["m.t"], 0.5).values())
    assert all(rule.score.warnings.max() < 8000 for rule in signal.rules.values())


def test_forecasts_between_steps_do_not_shorten_the_horizon():
    assert replayed({"t": "high = 70"}, table(T[:300] / 10, t=HEAT[:300]))[1][0].score.horizon_s == 600


def test_a_machine_that_is_off_is_not_scored():
    keys = {"t": 'high = 70\noff_when = { signal = "m.power", equals = 0 }', "power": ""}
    _, (signal,) = replayed(keys, table(t=HEAT, power=(T < 1500) * 1.0))
    assert (len(signal.overheats.spans), signal.score.crossings, signal.score.false_count) == (1, 0, 0)
    assert signal.score.watched_s == 1490


def test_limits_follow_the_recipe():
    recipe = '[[recipe]]\nname = "small"\nwhen = { signal = "m.mould", equals = 2 }\nlimits."m.t" = { high = 60 }\n'
    config = config_from(device({"t": "high = 90", "mould": ""}, more=recipe))
    signal = run_replay(config, table(t=HEAT, mould=np.where(T % 600, np.nan, 1.0 + (T > 6000)))).scored("m.t")
    assert signal.overheats.crossings.tolist() == [T[(T > 6000) & (HEAT >= 60)][0]]
    assert signal.ceiling[[0, -1]].tolist() == [90, 60]
    assert [rule.score.caught for rule in signal.rules.values()] == [1, 1]


def test_a_formula_is_calculated_and_scored():
    more = '[[device]]\nname = "calc"\nsignal = [{ name = "rise", formula = "m.t - 20", high = 50 }]\n'
    replay = run_replay(config_from(device({"t": ""}, more=more)), table(t=HEAT))
    assert replay.notes == []
    assert replay.scored("calc.rise").overheats.crossings.tolist() == [T[HEAT >= 70][0]]


def test_the_wait_for_a_jump_to_be_confirmed_is_no_lead():
    _, (signal,) = replayed({"t": 'high = 70\nunits = "°C"'}, table(t=sensed(np.where(T < 5000, 40, 90))))
    assert signal.overheats.crossings.tolist() == [5000]
