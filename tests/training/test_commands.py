import csv
import json

import numpy as np
import pytest

from edge_agent.cli.main import main
from tests.support.models import handmade, heating, table_of, write_csv


def run(*words):
    return main([str(word) for word in words])


def read(path):
    return list(csv.DictReader(path.read_text().splitlines()))


def test_train_then_predict_on_a_fast_recording_with_dropouts(tmp_path, capsys):
    columns = {name: np.repeat(values, 5) for name, values in heating(500).items()}
    columns["heat"][::37] = 0
    data, model, out = write_csv(tmp_path / "d.csv", table_of(0.5, **columns)), tmp_path / "m", tmp_path / "p.csv"
    options = "--horizon 15s --step 2.5s --method linear --valid heat=1:150 --units heat=°C --high 50"
    assert run("train", data, "--target", "Heat", *options.split(), "--out", model) == 0
    printed = capsys.readouterr().out
    assert '"no change"' in printed
    assert "At 50 °C: " in printed
    (target,) = json.loads((model / "manifest.json").read_text())["targets"]
    assert target["units"] == "°C"
    assert target["low"] > 30
    assert run("predict", model, data, "--high", 50, "--out", out) == 0
    rows = read(out)
    assert list(rows[0]) == ["time", "target", "step", "value", "low", "high", "warning"]
    assert [row["step"] for row in rows[:7]] == list("1234561")
    assert {row["time"] for row in rows} <= {row["time"] for row in read(data)}
    assert {row["warning"] for row in rows} == {"0", "1"}
    assert all(25 < float(row["low"]) <= float(row["value"]) <= float(row["high"]) for row in rows)


def test_an_estimator_needs_no_target_column(tmp_path):
    data = write_csv(tmp_path / "d.csv", table_of(load=[10, np.nan, 30]))
    assert run("predict", handmade(tmp_path / "m", steps=0, gain=2), data, "--out", tmp_path / "p.csv") == 0
    assert [(row["step"], row["value"]) for row in read(tmp_path / "p.csv")] == [("0", "20.0"), ("0", "60.0")]


def test_lab_values_in_other_units_are_refused(tmp_path, capsys):
    data = write_csv(tmp_path / "d.csv", table_of(**{"heat [°F]": [70, 71], "load": [10, 11]}))
    assert run("predict", handmade(tmp_path / "m", steps=0), data, "--out", tmp_path / "p.csv") == 2
    assert "trained on °C" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (table_of(heat=[1, 2, 3]), 'no column "load"'),
        (table_of(60.0, heat=[1, 2, 3], load=[1, 2, 3]), "model steps every 10 s"),
        (table_of(**{"heat [°F]": [1, 2, 3], "load": [1, 2, 3]}), "trained on °C"),
        (table_of(heat=[1, 2, 3, *[np.nan] * 3], load=[*[np.nan] * 3, 1, 2, 3]), "no row has a value for every input"),
    ],
)
def test_a_recording_that_does_not_fit_is_refused(tmp_path, capsys, table, message):
    out = tmp_path / "p.csv"
    out.write_text("precious")
    assert run("predict", handmade(tmp_path / "m"), write_csv(tmp_path / "d.csv", table), "--out", out) == 2
    assert message in capsys.readouterr().err
    assert out.read_text() == "precious"


@pytest.mark.parametrize(
    "option", ["--steps=0", "--horizon=10", "--valid=heat=9:1", "--seed=-1", "--effort=nan", "--high=inf"]
)
def test_a_wrong_option_is_named(capsys, option):
    with pytest.raises(SystemExit, match="2"):
        run("train", "d.csv", "--target", "heat", "--out", "m", option)
    assert option.partition("=")[0] in capsys.readouterr().err
