from math import nan

import pytest
from numpy.testing import assert_array_equal

from edge_agent.core.errors import UserError


def column(cells, separator=";"):
    rows = (f'10:{minute:02}{separator}"{cell}"{separator}7' for minute, cell in enumerate(cells))
    return "\n".join([f"time{separator}x{separator}other", *rows, ""])


@pytest.mark.parametrize(
    ("cells", "separator", "values"),
    [
        (["1,234.5", "987", "12,000"], ",", [1234.5, 987, 12000]),
        (["1.234,5", "987", "12.000"], ";", [1234.5, 987, 12000]),
        (["1 234,5", "1\u00a0235,5", "1\u202f236"], ";", [1234.5, 1235.5, 1236]),
        (["1'234.5", "1’235"], ";", [1234.5, 1235]),
        (["1,234,567", "1,234"], ",", [1234567, 1234]),
        (["21,576", "21,647"], ";", [21.576, 21.647]),
        (["21.576", "21.647"], "\t", [21.576, 21.647]),
        (["-4,340278E-04", "1,5E+02"], ";", [-4.340278e-4, 150]),
        (["−1.5", "+2.5", "3.5-", ".5", "１２"], ",", [-1.5, 2.5, -3.5, 0.5, 12]),
        (["On", "OFF", "on", "Bad"], ",", [1, 0, 1, nan]),
        (["TRUE", "FALSE", ""], ",", [1, 0, nan]),
        (["WAHR", "FALSCH"], ";", [1, 0]),
        (["21.5", "OFF", "22.5"], ",", [21.5, nan, 22.5]),
        (["Bad", "#N/A", "#WERT!", "---", "I/O Timeout", "1.5"], ",", [nan] * 5 + [1.5]),
        (["Sensor lost", "Sensor lost", "1.5", "2.5", "<0.01"], ",", [nan, nan, 1.5, 2.5, nan]),
        (["21.5", "-9.9E+37", "9.91E37", "inf", "3.4028235e38"], ",", [21.5, nan, nan, nan, nan]),
        (["21.5", "-9999", "22", "3276.7", "23"], ",", [21.5, nan, 22, nan, 23]),
        (["9000", "9999", "9500", "9700"], ",", [9000, 9999, 9500, 9700]),
        (["-900", "-999", "-950"], ",", [-900, -999, -950]),
        (["", "", ""], ",", [nan, nan, nan]),
    ],
)
def test_cells(read, cells, separator, values):
    assert_array_equal(read(column(cells, separator)).column("x"), values)


@pytest.mark.parametrize(("mark", "separator"), [(".", ";"), (",", ","), (",", "\t")])
def test_a_mark_that_could_be_either_is_refused_until_named(read, refusal, mark, separator):
    content = column([f"1{mark}234", f"1{mark}250"], separator)
    assert "--decimal" in refusal(content)
    assert read(content, decimal=mark).column("x").tolist() == [1.234, 1.25]
    assert read(content, decimal=",."[mark == ","]).column("x").tolist() == [1234, 1250]


def test_another_column_settles_the_mark(read):
    assert read("time;t;rpm\n10:00;21,5;1.200\n10:01;22;1.250\n").values.tolist() == [[21.5, 1200], [22, 1250]]


def test_what_was_blanked_is_reported(read):
    table = read(column(["1,5", "Lost", "Lost", "-1", "2"]), missing=("-1",))
    assert 'Read 3 cells of "x" as missing: "Lost" (2), -1 (1).' in table.notes


def test_a_column_of_mixed_units_is_refused_and_the_others_are_read(read):
    table = read(column(["900 W", "1.1 kW"], ","))
    assert table.names == ("other",)
    with pytest.raises(UserError, match="mixes the units"):
        table.column("x")


def test_a_text_column_is_left_out_and_says_so(read):
    table = read(column(["A7", "A8", "12", "B1"]))
    assert table.names == ("other",)
    with pytest.raises(UserError, match='"x" holds text'):
        table.column("X")


def test_a_quality_column_blanks_its_neighbour(read):
    table = read("time,T1,T1 Quality,T2\n10:00,1.5,Good,5\n10:01,0,Bad,6\n")
    assert_array_equal(table.values, [[1.5, 5], [nan, 6]])


def test_a_temperature_settles_the_mark(read):
    assert read("time;Temp;x\n10:00;18.771;1.200\n10:01;18.913;1.250\n").values[0].tolist() == [18.771, 1.2]
