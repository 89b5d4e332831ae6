import asyncio
import csv
import io
import random
from datetime import timedelta

import numpy as np
import pytest

from edge_agent.cli.main import main
from edge_agent.core.commands import LabValue
from edge_agent.core.events import Estimate, Forecast, Reading
from edge_agent.core.system.files import spreadsheet_text
from edge_agent.tables.read import read_table
from tests.support.event_loop import on_loop
from tests.support.processes import free_port
from tests.support.rigs.mqtt_output import START, MqttOutputRig, alarm
from tests.support.rigs.pipeline import head

MORE = """
[[device]]
name = "slow"
bus = "chain"
unit = 2
poll = "5s"
signal = [{ name = "oil", address = 0 }]
[[device]]
name = "lab"
signal = [{ name = "acid", topic = "lab", max_age = "1h" }, { name = "rpm", topic = "cnc", max_age = "10s" }]
"""


@pytest.fixture
def box(tmp_path):
    (tmp_path / "agent.toml").write_text(f'[gateway]\nname = "t"\n{head()}{MORE}')
    return MqttOutputRig(tmp_path, free_port(), more=MORE)


def command(box, *options):
    return main(["history", "--config", str(box.folder / "agent.toml"), "--out", str(box.folder / "out.csv"), *options])


def export(box, *options):
    assert command(box, *options) == 0
    with (box.folder / "out.csv").open(newline="") as stream:
        return list(csv.DictReader(stream))


def column(rows, name):
    return [float(row[name]) if row[name] else None for row in rows]


async def record(box, seconds=300):
    """Polls jitter across whole seconds, "slow" falls silent at 200 s, and the batches end anywhere."""
    chance = random.Random(0)
    for second in range(seconds):
        box.at = second + chance.uniform(-0.05, 0.05)
        box.read({"ambient": 20, "bearing": None if second == 7 else second / 10})
        box.at += 0.3
        if second % 5 == 0 and second <= 200:
            box.read({"oil": second}, "slow")
        if chance.random() < 0.05:
            await box.store.tick()


@on_loop
async def test_every_reading_gets_a_row_and_train_can_read_it(box):
    async with box:
        await record(box)
    rows = export(box)
    assert list(rows[0]) == ["time", "head.ambient", "head.bearing", "slow.oil"]
    assert column(rows, "head.bearing") == [None if second == 7 else second / 10 for second in range(300)]
    assert column(rows, "slow.oil") == [min(second // 5 * 5, 200) if second <= 207 else None for second in range(300)]
    table = read_table([box.folder / "out.csv"])
    assert table.period_s == pytest.approx(1, abs=0.05)
    assert table.times[0] == pytest.approx(START.timestamp(), abs=0.06)
    assert np.nansum(table.column("head.bearing")) == pytest.approx(sum(range(300)) / 10 - 0.7)


@on_loop
async def test_a_time_range_and_signals_can_be_chosen(box):
    async with box:
        await record(box)
    rows = export(box, "--since", "2026-03-02T08:01:59.5Z", "--until", "2026-03-02T09:02:04.5+01:00")
    assert column(rows, "head.bearing") == [12.0, 12.1, 12.2, 12.3, 12.4]
    rows = export(box, "--signals", "slow")
    assert column(rows, "slow.oil") == list(range(0, 201, 5))
    assert list(export(box, "--signals", "slow.oil, head.bearing")[0]) == ["time", "slow.oil", "head.bearing"]


@on_loop
async def test_a_misspelt_signal_does_not_pass_for_one_with_no_alarms(box, capsys):
    async with box:
        box.publish(alarm(1))
    assert export(box, "--kind", "events", "--signals", "slow.oil,chain") == []
    assert command(box, "--kind", "events", "--signals", "head.baering") == 2
    assert 'Did you mean "head.bearing"' in capsys.readouterr().err


@on_loop
async def test_a_running_daemon_is_asked_for_what_it_holds(broker, box):
    async with MqttOutputRig(box.folder, broker.port) as running:
        running.read({"bearing": 1.5})
        await running.drained()
        assert column(await asyncio.to_thread(export, box), "head.bearing") == [1.5]


@on_loop
async def test_a_lab_value_stands_once_at_its_sampling_time_and_a_live_one_is_held(box):
    async with box:
        for second in range(400):
            box.at = second
            time = box.read().time
            if second in (0, 300, 350):
                sampled = {"rpm": time} | ({"acid": START + timedelta(seconds=20)} if second else {})
                values = {"acid": 4.2 if second else None, "rpm": second}
                box.publish(Reading("lab", time, True, second, values, {}, sampled))
            if second % 130 == 0:
                await box.store.tick()
    rows = export(box)
    assert column(rows, "lab.acid") == [4.2 if second == 20 else None for second in range(400)]
    assert column(rows, "lab.rpm")[299:312] == [None, *[300] * 11, None]


@on_loop
async def test_a_stream_from_a_sender_with_a_slow_clock_is_not_moved_like_a_lab_value(box):
    async with box:
        for second in range(200):
            time = START + timedelta(seconds=second)
            sampled = {"rpm": time - timedelta(seconds=90)}
            box.publish(Reading("lab", time, True, second, {"rpm": second}, {}, sampled))
    assert column(export(box), "lab.rpm") == list(range(200))


@on_loop
async def test_no_value_is_held_across_a_clock_step(box):
    async with box:
        for step in (0, -365, 365):
            box.clock_error = timedelta(days=step)
            for _ in range(3):
                box.at += 1
                box.read({"bearing": step})
                if step == 0:
                    box.read({"oil": 5}, "slow")
            await box.pass_time(120)
    rows = export(box)
    assert column(rows, "head.bearing") == [0] * 3 + [-365] * 3 + [365] * 3
    assert column(rows, "slow.oil") == [5] * 3 + [None] * 6


@on_loop
async def test_events_forecasts_and_estimates_export_and_text_stays_text(box):
    path = {"horizon_s": [60.0, 120.0], "value": [-1.0, 2.0], "low": [-2.0, 1.0], "high": [0.0, 3.0]}
    async with box:
        box.read({"x": 1}, '=cmd|"a,b"')
        box.publish(alarm(1, "=cmd.x"))
        box.publish(alarm(100))
        for signal, arrays in (("head.bearing", path), ("head.ambient", {name: [] for name in path})):
            box.publish(Forecast(signal=signal, time=START, model="m", outlook="safe", time_to_limit_s=None, **arrays))
        box.publish(Estimate(time=START, model="m", target="acid", value=4.0, low=3.0, high=5.0))
        box.store.append(LabValue(signal="m.acid", value=4.1, time=START))
    assert list(export(box)[0]) == ["time", '\'=cmd|"a,b".x']
    assert [row["signal"] for row in export(box, "--kind", "events")] == ["'=cmd.x", "head.bearing"]
    assert [row["id"] for row in export(box, "--kind", "events", "--since", "2026-03-02T08:01Z")] == ["a-100"]
    assert column(export(box, "--kind", "forecasts"), "value") == [-1, 2, None]
    assert column(export(box, "--kind", "lab-values"), "value") == [4.1]
    assert [(row["signal"], row["value"]) for row in export(box, "--kind", "estimates")] == [("m.acid", "4.0")]


@pytest.mark.parametrize("name", ["x;=1*2", 'x; "+1', "x\t@a", "x\n-1", "=1"])
@pytest.mark.parametrize("separator", ",;\t")
def test_text_stays_text_under_any_separator(name, separator):
    line = io.StringIO()
    csv.writer(line).writerow(["time", spreadsheet_text(name)])
    cells = [cell for row in csv.reader(io.StringIO(line.getvalue()), delimiter=separator) for cell in row]
    assert not [cell for cell in cells if cell.lstrip(' "').startswith(tuple("=+-@"))]


@on_loop
async def test_an_export_carries_its_units_and_keeps_its_column_names(box):
    async with box:
        for _ in range(20):
            box.read()
            box.at += 1
        box.store.append(LabValue(signal="head.bearing", value=4.1, time=START))
    for options, title in (([], "head.bearing"), (["--units"], "head.bearing [°C]")):
        assert list(export(box, *options)[0]) == ["time", title]
        assert read_table([box.folder / "out.csv"]).units == {title: "°C"}
    assert export(box, "--kind", "lab-values")[0]["units"] == "°C"


@on_loop
async def test_a_mistake_gets_a_message_and_spoils_no_file(box, capsys):
    (box.folder / "out.csv").write_text("precious")
    assert command(box) == 2
    assert "no history yet" in capsys.readouterr().err
    async with box:
        box.read()
    for options, words in (
        (["--signals", "head.baering"], 'Did you mean "head.bearing"'),
        (["--until", "2001-01-01"], "no readings in that time"),
        (["--since", "1h", "--until", "2h"], "Swap them"),
        (["--out", str(box.folder / "absent/out.csv")], "cannot write it"),
        (["--out", str(box.folder / "agent.toml")], "the gateway needs this file"),
        (["--out", str(box.folder / "state/history.db")], "the gateway needs this file"),
    ):
        assert command(box, *options) == 2
        assert words in capsys.readouterr().err
    assert (box.folder / "out.csv").read_text() == "precious"
    assert sorted(path.name for path in box.folder.iterdir()) == ["agent.toml", "out.csv", "state"]


@on_loop
async def test_a_64_bit_number_keeps_its_digits_in_every_row_that_it_fills(box):
    async with box:
        for second in range(10):
            box.at = second
            box.read({"ambient": 20, "bearing": 0.5})
            if second % 5 == 0:
                box.read({"oil": 2**64 - 1 - second}, "slow")
            await box.store.tick()
    rows = export(box)
    assert [row["slow.oil"] for row in rows] == [str(2**64 - 1)] * 5 + [str(2**64 - 6)] * 5
    assert column(rows, "head.bearing") == [0.5] * 10
