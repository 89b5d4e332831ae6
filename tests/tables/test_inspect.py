import json
import subprocess
import sys

import numpy as np
import pytest

from edge_agent.cli.main import main
from edge_agent.core.errors import UserError
from edge_agent.tables.table import Table


@pytest.fixture
def path(tmp_path):
    path = tmp_path / "log.csv"
    path.write_text("Zeit;温度 [°C];dead;state\n15.03.2024 10:00;21,5;;idle\n15.03.2024 10:01;23;;cut\n", "utf-8")
    return str(path)


def test_json(path, capsys):
    assert main(["inspect", path, "--json", "--timezone", "Europe/Berlin"]) == 0
    summary = json.loads(capsys.readouterr().out)
    assert (summary["rows"], summary["period_s"]) == (2, 60)
    assert (summary["start"], summary["end"]) == ("2024-03-15T09:00:00Z", "2024-03-15T09:01:00Z")
    assert summary["columns"] == {
        "温度 [°C]": {"count": 2, "min": 21.5, "max": 23, "units": "°C"},
        "dead": {"count": 0, "min": None, "max": None, "units": None},
    }


def test_text_shows_what_was_understood_and_dropped(path, capsys):
    assert main(["inspect", path]) == 0
    shown = capsys.readouterr().out
    for words in ("2 rows, 60 s apart", "温度 [°C]", 'The time is in "Zeit"', 'Left out "state", which holds text'):
        assert words in shown


@pytest.mark.parametrize(
    "option",
    [
        "--timezone=Berlin",
        "--period=0s",
        "--period=10",
        "--hold=long",
        "--encoding=latin-99",
        "--encoding=ascii",
        "--header-line=9",
        "--time-column=when",
        "--time-format=%Q",
        "--time-format=iso",
        "--missing=lost",
        "--date-order=mdy",
    ],
)
def test_a_wrong_option_gets_one_line(path, capsys, option):
    assert main(["inspect", path, option]) == 2
    assert capsys.readouterr().err.count("\n") == 1


def test_names_match_whatever_their_case_spacing_and_units():
    table = Table(("Öl Temp [°C]", "p", "P", "Flow (in)let"), np.eye(4), np.arange(4.0), 1)
    assert [table.find(name) for name in ("öl_temp", "ÖL TEMP [°c]", "P", "p (bar)x", "Öl Temp [°F]")] == [
        0,
        0,
        2,
        None,
        None,
    ]
    with pytest.raises(UserError, match="could be"):
        table.column("p [bar]")
    with pytest.raises(UserError, match="Did you mean"):
        table.column("Öl Tmp [°C]")


def test_a_table_and_its_options_need_no_pandas():
    code = "import sys, edge_agent.tables.table, edge_agent.cli.options.table; sys.exit('pandas' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
