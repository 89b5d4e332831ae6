"""The same table, saved in the ways that people and loggers save it."""

import random

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from edge_agent.core.errors import UserError
from edge_agent.tables.cells import sheets
from edge_agent.tables.read import read_table

HEADER = "time,temp,rpm"
ROWS = [f"2024-03-15 10:{minute:02}:00,{20.5 + minute},{1200 + minute}" for minute in range(8)]
VALUES = [[20.5 + minute, 1200 + minute] for minute in range(8)]


def lines(*parts):
    return "\n".join(parts) + "\n"


CLEAN = lines(HEADER, *ROWS)
GERMAN = CLEAN.replace(",", ";").replace(".", ",")
SAVED = {
    "clean": CLEAN,
    "bom": "\ufeff" + CLEAN,
    "utf-16": CLEAN.encode("utf-16"),
    "utf-16 with no mark": CLEAN.encode("utf-16-le"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "dos end of file": CLEAN + "\x1a",
    "semicolons": CLEAN.replace(",", ";"),
    "decimal comma": GERMAN,
    "tabs and decimal comma": GERMAN.replace(";", "\t"),
    "quoted decimal comma": lines(*('"' + line.replace(";", '","') + '"' for line in GERMAN.splitlines())),
    "pipes": CLEAN.replace(",", "|"),
    "spaces": CLEAN.replace(",", "   "),
    "padded": CLEAN.replace(",", " , "),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "trailing separator in rows only": lines(HEADER, *(row + "," for row in ROWS)),
    "empty first column": lines(*("," + line for line in CLEAN.splitlines())),
    "sep line": "sep=;\n" + GERMAN,
    "title": "Spindle test, line 1\n\n" + CLEAN,
    "padded title": "Spindle test,,\n2024-03-15,,\n,,\n" + CLEAN,
    "details": lines("Exported,2024-03-16 08:00:00", "Interval,60", "Channels,2,of,8", HEADER, *ROWS),
    "long preamble": lines(*(f"channel,{n},type K,0.5,1" for n in range(40)), HEADER, *ROWS),
    "preamble with other separator": "Plant, line, cell\n" + GERMAN,
    "comments": lines("# logger 7", "# " + HEADER, *ROWS[:1], "# restarted", *ROWS[1:]),
    "units": lines(HEADER, ",°C,1/min", *ROWS),
    "units with time format": lines(HEADER, "date/time,degC,rpm", *ROWS),
    "groups": lines("Clock,Spindle,", HEADER, *ROWS),
    "toa5": lines("TOA5,met,CR1000,463,Std.24,CPU:x,58,Out", HEADER, "TS,Deg C,", ",Avg,Smp", *ROWS),
    "empty rows": lines(HEADER, "", *ROWS[:3], ",,", "   ", *ROWS[3:], ",,", ""),
    "footer": lines(HEADER, *ROWS, "", "Total,192,9628", "Average,24,1203.5", "End of report"),
    "unlabelled totals": lines(HEADER, *ROWS, ",192,9628"),
    "header again": lines(HEADER, *ROWS[:4], HEADER, *ROWS[4:]),
    "preamble again": lines("Logger,7", HEADER, ",C,rpm", *ROWS[:2], "Logger,7", HEADER, ",C,rpm", *ROWS[2:]),
    "cut short": CLEAN + "2024-03-15 10:08:00,2",
    "cut in the last number": CLEAN + "2024-03-15 10:08:00,28.5,12",
    "cut in a quote": CLEAN + '"2024-03-15 10:08:00","28.5","12',
    "rows run together": CLEAN + "2024-03-15 10:08:00,22024-03-15 10:09:00,29.5,1209\n",
    "remark beyond the header": lines(HEADER, ROWS[0], ROWS[1] + ",tool change", *ROWS[2:]),
    "remark of two lines": lines(HEADER + ",note", ROWS[0] + ',"new\ntool"', *ROWS[1:]),
    "newest first": lines(HEADER, *ROWS[::-1]),
    "shuffled": lines(HEADER, *random.Random(1).sample(ROWS, 8)),
    "every row twice": lines(HEADER, *sorted(ROWS * 2)),
    "whole lines in quotes": lines(*(f'"{line}"' for line in CLEAN.splitlines())),
    "descriptions": lines(HEADER, "Time stamp,Front bearing,Spindle speed", *ROWS),
    "types above the names": lines("DATETIME[YYYY/MM/DD],FLOAT[DEC.1],SHORT[DEC.0]", HEADER, *ROWS),
    "recorder": lines("Ch,CH1,CH2", "Tag,temp,rpm", "Unit,°C,rpm", "time,,", *ROWS),
    "code fence": lines("```csv", HEADER, *ROWS, "```"),
}


@pytest.mark.parametrize("way", SAVED)
def test_reads_like_the_clean_file(read, way):
    table = read(SAVED[way])
    assert table.names == ("temp", "rpm")
    assert_array_equal(table.values, VALUES)
    assert_array_equal(table.times, 1710496800 + 60 * np.arange(8))
    assert table.period_s == 60


@pytest.mark.parametrize(
    ("header", "encoding"),
    [
        ("Zeit,Lagertemperatur [°C],Drehzahl für Spindel", "cp1252"),
        ("时间,主轴温度,主轴转速", "gbk"),
        ("Время,Температура подшипника,Обороты", "cp1251"),
        ("日時,主軸の温度,モータ回転数", "cp932"),
        ("시간,금형 온도,회전 속도", "cp949"),
    ],
)
def test_names_in_any_script(read, header, encoding):
    content = lines(header, *ROWS).encode(encoding)
    assert read(content, encoding=encoding).names == tuple(header.split(",")[1:])
    assert_array_equal(read(content).values, VALUES)


def test_units_come_from_names_rows_and_cells(read):
    table = read(lines("time,Oil [°C],Flow (inlet),Load", ",,l/min,", "10:00,1.5,2,45 %", "10:01,2.5,3,46 %"))
    assert table.units == {"Oil [°C]": "°C", "Flow (inlet)": "l/min", "Load": "%"}
    assert_array_equal(table.values, [[1.5, 2, 45], [2.5, 3, 46]])


def test_repeated_wrapped_numeric_and_absent_names(read):
    assert read(lines("time,temp,temp", *ROWS)).names == ("temp", "temp_2")
    assert read(lines('time,"oil\ntemp",rpm', *ROWS)).names == ("oil temp", "rpm")
    assert read(lines("time,101,102", *ROWS)).names == ("101", "102")
    assert read(lines(",temp,rpm", *ROWS)).names == ("temp", "rpm")
    assert read(lines("temp,rpm", *ROWS)).names == ("temp", "rpm")
    assert read(lines("time,'-dp,'rpm", *ROWS)).names == ("-dp", "'rpm")
    bare = read(lines(*ROWS))
    assert bare.names == ("column 2", "column 3")
    assert_array_equal(bare.values, VALUES)


def test_header_line_can_be_given(read):
    assert read(lines("time,TI101,SI102", HEADER, *ROWS), header_line=1).names == ("TI101", "SI102")
    assert read(lines("101,102", "1,2", "3,4"), header_line=1).values.tolist() == [[1, 2], [3, 4]]


def test_one_column_is_not_split_at_its_decimal_comma(read):
    assert read("temp\n21,5\n22,5\n").values.tolist() == [[21.5], [22.5]]
    assert read("a,b\n21,5\n22,5\n").values.tolist() == [[21, 5], [22, 5]]


def test_a_file_with_no_times_keeps_empty_readings_and_drops_totals(read):
    table = read("a,b\n1,2\nNaN,NaN\na,b\n3,4\n\nTotal,6\n", period_s=10)
    assert_array_equal(table.values, [[1, 2], [np.nan, np.nan], [3, 4]])
    assert table.times.tolist() == [0, 10, 20]
    assert table.timed
    assert not read("a,b\n1,2\n3,4\n").timed


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("", "is empty"),
        (HEADER + "\n", "no rows of numbers"),
        (lines("Logger,7,1", "Interval,60,1", HEADER), "line 3: has names but no rows"),
        ("Date Time;Temp, serial 1111\n", "has names but no rows"),
        ('[{"time": "2024-03-15T10:00Z", "a": 1}]', "is JSON"),
        ("time,state\n10:00,idle\n10:01,busy\n", "no column of numbers"),
        (CLEAN.replace(".", ","), "commas also stood inside the numbers"),
        (CLEAN.replace(",12", ",1,2"), "commas also stood inside the numbers"),
        (lines(HEADER, *ROWS[:4], "time,rpm,temp", *ROWS[4:]), "line 6: a second header"),
        (lines(HEADER, *ROWS[:4], ROWS[4].replace(",", ',"', 1), *ROWS[5:]), "line 6: a quotation mark"),
        (lines(HEADER, ROWS[0], ROWS[1].replace(",", ',"', 1), ROWS[2], ROWS[3] + '"', *ROWS[4:]), "line 3: a quot"),
        (b"PK\x03\x04 not a workbook", "cannot be opened as a workbook"),
        (random.Random(0).randbytes(4000), "--encoding"),
    ],
    ids=lambda value: value if len(value) < 40 else "",
)
def test_refusals_name_the_cause(refusal, content, words):
    assert words in refusal(content)


def test_missing_and_oversized_files(tmp_path, refusal, monkeypatch):
    with pytest.raises(UserError, match="No such file"):
        read_table([tmp_path / "absent.csv"])
    monkeypatch.setattr(sheets, "MAX_TEXT_BYTES", 100)
    assert "over the limit" in refusal(CLEAN)


def test_a_damaged_file_is_read_or_refused_and_never_crashes(read):
    chance = random.Random(5)
    texts = [text for text in SAVED.values() if isinstance(text, str)]
    read_well = 0
    for _ in range(150):
        text = chance.choice(texts)
        for _ in range(chance.randint(1, 4)):
            at = chance.randrange(len(text) + 1)
            text = text[:at] + chance.choice(["", *',;"\n\t .:-9eZ']) + text[at + chance.choice([0, 1, 9, 200]) :]
        try:
            table = read(text)
        except UserError:
            continue
        read_well += 1
        assert table.values.shape == (len(table.times), len(table.names))
        assert (np.diff(table.times) > 0).all()
    assert read_well > 50


@pytest.mark.parametrize("above", ["", "Operator:,Kim\nInterval:,10\n\n"])
def test_the_header_of_a_file_with_no_times(read, above):
    table = read(above + lines("T1,T2", "0,Sensor open", *(f"{row},2.5" for row in range(1, 9))))
    assert table.names == ("T1", "T2")
    assert table.column("T1").tolist() == list(range(9))
