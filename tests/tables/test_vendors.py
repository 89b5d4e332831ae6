"""Exports shaped as particular loggers and historians write them. The values are made up."""

from datetime import datetime, timedelta
from math import nan

import numpy as np
import pytest
from numpy.testing import assert_array_equal

START = datetime(2024, 3, 15, 10)
ROWS = range(40)
TIMES = [1710496800 + 10 * row for row in ROWS]
TEMP = [20.5 + row for row in ROWS]


def export(header, line):
    """`line` makes the text of a row from its number, time and temperature."""
    return "\n".join([header, *(line(row, START + timedelta(seconds=10 * row), TEMP[row]) for row in ROWS), ""])


def without(row):
    return [nan if index == row else value for index, value in enumerate(TEMP)]


@pytest.mark.parametrize(
    ("header", "encoding"),
    [
        ("time,temp °C,n", "cp1252"),
        ("time,T1 (°C),T2 (°F)", "cp1252"),
        ("Zeit,Öl [°C],Kühlwasser", "cp1252"),
        ("time,drift µm,T °C", "cp1252"),
        ("Datum,Teplota vřetene,n", "cp1250"),
        ("时间,温度,n", "gbk"),
        ("日期,油温,T1(℃)", "gbk"),
        ("日時,温度,CH1[℃]", "cp932"),
        ("time,temp °C,n", "utf-16-le"),
    ],
)
@pytest.mark.parametrize("rows", [3, 40])
def test_a_few_letters_of_a_code_page(read, header, encoding, rows):
    text = "\n".join(export(header, lambda row, time, temp: f"{time},{temp},{row}").split("\n")[: rows + 1])
    assert read(text.encode(encoding)).names == tuple(header.split(",")[1:])


@pytest.mark.parametrize("line", [20, 41])
def test_a_block_of_zeros_after_a_power_cut(read, line):
    lines = export("time,t", lambda _, time, temp: f"{time},{temp}").splitlines(keepends=True)
    assert_array_equal(read("".join([*lines[:line], "\0" * 4093, *lines[line:]])).column("t"), TEMP)


CLOCKS = {
    ".NET ticks": ("Timestamp", lambda row, _: 638460936000000000 + row * 10**8),
    "Windows file time": ("Timestamp", lambda row, _: 133549704000000000 + row * 10**8),
    "MATLAB": ("time", lambda row, _: f"{739326 + (3600 + row) / 8640:.9f}"),
    "Julian": ("time", lambda row, _: f"{2460384.5 + (3600 + row) / 8640:.8f}"),
    "date and parts": ("Date,Hour,Minute,Second", lambda _, time: f"{time:%Y-%m-%d,%H,%M,%S}"),
    "dotted clock": ("Date,Time", lambda _, time: f"{time:%d.%m.%Y,%H.%M.%S}"),
    "local beside UTC": ("Local time,UTC", lambda _, time: f"{time + timedelta(hours=1)},{time}"),
    "underscores": ("time", lambda _, time: f"{time:%Y_%m_%d_%H_%M_%S}"),
    "a fraction beside it": ("Time,sec", lambda _, time: f"{time},0.000"),
}


@pytest.mark.parametrize(("header", "cell"), CLOCKS.values(), ids=CLOCKS)
def test_clocks(read, header, cell):
    table = read(export(f"{header},t", lambda row, time, temp: f"{cell(row, time)},{temp}"))
    assert_array_equal(table.times, TIMES)
    assert table.names == ("t",)


@pytest.mark.parametrize(
    ("header", "cell", "period_s"),
    [
        ("Time", "{} min", 60),
        ("Time", "{} ms", 0.001),
        ("Start,Time (s)", "2024-03-15 10:00:00,{}", 1),
        ("elapsed", "{} days 10:00:00", 86400),
        ("elapsed", "{}.10:00:00", 86400),
        ("elapsed", "0:00:00:{:02}", 1),
        ("Time", "10:00:00:{:02}", 0.01),
        ("Time", "10:00:00:{}5", 0.01),
        ("Time", "7393{:02}.5", 1),  # as large as a MATLAB date
    ],
)
def test_elapsed_times(read, header, cell, period_s):
    assert read(export(f"{header},oil", lambda row, _, temp: f"{cell.format(row)},{temp}")).period_s == period_s


def test_a_column_called_ms_away_from_the_time_is_a_reading(read):
    table = read(export("time,t,ms", lambda row, time, temp: f"{time},{temp},{row * 7}"))
    assert (table.names, table.times.tolist()) == (("t", "ms"), TIMES)


@pytest.mark.parametrize("minus", ["-  ", "–"])
def test_padded_and_typeset_signs(read, minus):
    table = read(export("time,t", lambda row, time, temp: f"{time},{'+++++++' if row == 3 else f'{minus}{temp}'}"))
    assert_array_equal(-table.column("t"), without(3))


@pytest.mark.parametrize("mark", [65535, 6553.5, -327.68, 2147483647])
def test_the_end_of_a_register_is_no_reading(read, mark):
    table = read(export("time,t", lambda row, time, temp: f"{time},{mark if row == 3 else temp}"))
    assert_array_equal(table.column("t"), without(3))


QUALITIES = {
    "Wonderware": ("Quality,QualityDetail", "0,192", "1,24"),
    "FactoryTalk": ("Status,Marker", ",", "E,"),
    "Ignition": ("dataintegrity", "192", "0"),
}


@pytest.mark.parametrize(("header", "good", "bad"), QUALITIES.values(), ids=QUALITIES)
def test_quality_disowns_a_sample_and_a_tag_that_was_never_good(read, header, good, bad):
    def line(row, time, temp):
        return f"{time},A,{f'0,{bad}' if row == 3 else f'{temp},{good}'}\n{time},B,0,{bad}"

    table = read(export(f"Time,TagName,Value,{header}", line))
    assert_array_equal(table.column("A"), without(3))
    assert np.isnan(table.column("B")).all()


def test_a_score_called_quality_disowns_nothing(read):
    table = read(export("Time,Value,Quality", lambda row, time, temp: f"{time},{temp},{170 + row}"))
    assert_array_equal(table.column("Value"), TEMP)


def test_a_column_of_values_for_each_type(read):
    def line(row, time, temp):
        return f"7,NULL,{temp},{time}\n8,{row},NULL,{time}"

    table = read(export("tagid,intvalue,floatvalue,t_stamp", line))
    assert table.names == ("7", "8")
    assert_array_equal(table.values.T, [TEMP, ROWS])


@pytest.mark.parametrize("lag", [0, 1])
def test_machines_that_share_tag_names_stay_apart(read, lag):
    def line(row, time, temp):
        series = [("a", "temp", temp), ("a", "rpm", row), ("b", "temp", temp + 100), ("b", "rpm", -row)]
        return "\n".join(
            f"{time}.{index * lag},{host},{tag},{value}" for index, (host, tag, value) in enumerate(series)
        )

    table = read(export("time,host,tag,value", line))
    assert_array_equal([table.column("a.temp"), table.column("b.temp") - 100], [TEMP, TEMP])


@pytest.mark.parametrize(("header", "names"), [("Machine", ("M1", "M2")), ("device_id", ("1", "2"))])
def test_machines_that_report_in_turn_stay_apart(read, header, names):
    def line(row, time, temp):
        return f"{time},{names[0]},{temp},{row}\n{time + timedelta(seconds=3)},{names[1]},{temp + 100},{row}"

    assert_array_equal(read(export(f"time,{header},temp,rpm", line)).column(f"{names[0]}.temp"), TEMP)


def test_a_state_beside_the_only_value_is_no_tag(read):
    table = read(export("Time,Mode,Value", lambda row, time, temp: f"{time},{['AUTO', 'MAN'][row // 5 % 2]},{temp}"))
    assert_array_equal(table.column("Value"), TEMP)


@pytest.mark.parametrize(
    "content",
    [
        'Plot Title:  20024\n#,Date,"Time, GMT+02:00","Temp, °C (LGR S/N: 20024, SEN S/N: 20024)"\n',
        "Channel,Name,Range\n101,oil,5\n102,air,5\n103,bed,5\nScan,Time,101 (C),102 (C)\n",
    ],
)
def test_the_preamble_of_an_empty_export_is_not_its_data(refusal, content):
    assert "no rows" in refusal(content)


def test_a_state_beside_the_tag_does_not_split_it(read):
    def line(row, time, temp):
        return "\n".join(f"{time},{['day', 'night'][row // 3 % 2]},{tag},{temp}" for tag in "AB")

    assert read(export("time,shift,tag,value", line)).names == ("A", "B")


def test_tags_under_one_another_with_no_column_for_the_name_are_refused(refusal):
    first = export("time,value", lambda _, time, temp: f"{time},{temp}")
    second = export("time,value", lambda row, time, _: f"{time}.5,{3000 + row}")
    assert "the time starts again" in refusal(first + second)


@pytest.mark.parametrize(("upper", "lower"), [("", "Time"), ("Time", "")])
def test_repeated_names_take_the_titles_above_them(read, upper, lower):
    table = read(
        export(f"{upper},Spindle,,Motor,\n{lower},Temp,Speed,Temp,Speed", lambda row, time, t: f"{time},{t},1,{row},2")
    )
    assert table.names == ("Spindle Temp", "Spindle Speed", "Motor Temp", "Motor Speed")


ON_CHANGE = "Time,Tag,Value\n" + "".join(
    f"{START + timedelta(seconds=at)},{tag},{value}\n"
    for at, tag, value in [
        *((10 * row, "temp", 20 + row) for row in range(10)),
        *((10, "rpm", 500), (30, "rpm", "Bad"), (50, "rpm", 800)),
    ]
)


def test_a_tag_logged_on_change_is_held_only_when_asked_and_not_past_a_bad_sample_or_the_limit(read):
    assert "--hold" in " ".join(read(ON_CHANGE).notes)
    assert np.isfinite(read(ON_CHANGE).column("rpm")).sum() == 2
    assert_array_equal(read(ON_CHANGE, hold_s=30).column("rpm"), [nan, 500, 500, nan, nan, 800, 800, 800, 800, nan])
    assert_array_equal(read(ON_CHANGE, hold_s=30, period_s=5).column("temp")[:5], [20, 20, 21, 21, 22])


def test_a_hold_that_cannot_apply_says_so(read):
    assert "--hold is not used" in " ".join(read(export("time,t", lambda _, at, t: f"{at},{t}"), hold_s=5).notes)
