import zipfile
from io import BytesIO
from math import nan

import numpy as np
import pytest
from numpy.testing import assert_array_equal

BOTH = [[20 + row, 1200 + row] for row in range(6)]


def lines(header, rows):
    return "\n".join([header, *rows, ""])


def at(seconds):
    return f"2024-03-15 10:{seconds // 60:02.0f}:{seconds % 60:06.3f}"


def samples(lag=0):
    return [(at(10 * row + lag * index), tag, BOTH[row][index]) for row in range(6) for index, tag in enumerate("AB")]


@pytest.mark.parametrize("header", ["time,TagName,Value", "time,was,wieviel"])
@pytest.mark.parametrize("lag", [0, 0.02, 4])
@pytest.mark.parametrize("order", [list, reversed, lambda rows: sorted(rows, key=lambda row: row[1])])
def test_one_tag_a_row(read, header, lag, order):
    table = read(lines(header, (",".join(map(str, row)) for row in order(samples(lag)))))
    assert_array_equal(np.column_stack([table.column("A"), table.column("B")]), BOTH)
    assert table.period_s == 10
    assert table.times[0] == 1710496800 + lag  # no value stands before it was measured


def test_quality_units_markers_and_a_sparse_tag(read):
    rows = [f"{tag};{time};{value};{'0' if value == 22 else '1'};bar" for time, tag, value in samples()]
    rows += [f"$RT_OFF$;{at(33)};0;2;", f"lab;{at(40)};0,5;1;%"]
    table = read(lines("VarName;TimeString;VarValue;Validity;Unit", rows))
    assert table.names == ("A", "B", "lab")
    assert table.units == {"A": "bar", "B": "bar", "lab": "%"}
    assert_array_equal(table.column("A"), [20, 21, nan, 23, 24, 25])
    assert_array_equal(table.column("lab"), [nan, nan, nan, nan, 0.5, nan])


def test_a_period_sets_the_grid_for_tags(read):
    table = read(lines("time,tag,value", (",".join(map(str, row)) for row in samples(4))), period_s=20)
    assert_array_equal(table.values, [[20, nan], [22, 1201], [24, 1203], [25, 1205]])


def test_machines_that_share_a_file_get_columns_of_their_own(read):
    table = read(lines("time,machine,temp,rpm", (f"{time},{tag},{value},7" for time, tag, value in samples())))
    assert table.names == ("A.temp", "A.rpm", "B.temp", "B.rpm")
    assert table.column("B.temp").tolist() == [row[1] for row in BOTH]


def test_a_state_column_is_no_tag(read):
    rows = (f"{at(10 * row)},{20 + row % 7},{('idle', 'cut')[row // 3 % 2]}" for row in range(30))
    assert read(lines("time,temp,state", rows)).names == ("temp",)


def test_a_time_column_for_each_pen(read):
    rows = [f"{at(10 * row)};{20 + row};{at(10 * row + 10)};{1201 + row}" for row in range(5)] + [f"{at(50)};25;;"]
    table = read(lines("A Time;A ValueY;B Time;B ValueY", rows))
    assert_array_equal(table.values, [[20, nan], *BOTH[1:]])


def part(rows, header="time,a,b", shift=0):
    return lines(header, (f"{at(10 * row)},{BOTH[row][0] + shift},{BOTH[row][1]}" for row in rows))


def test_files_are_put_in_time_order_and_matched_by_name(read):
    later = lines("B,Time,A [°C]", (f"{BOTH[row][1]},{at(10 * row)},{BOTH[row][0]}" for row in (3, 4, 5)))
    table = read(part(range(3)), later)
    assert (table.names, table.run_starts) == (("a", "b"), (0, 3))
    assert_array_equal(table.values, BOTH)
    assert_array_equal(read(part((3, 4, 5)), part(range(3))).values, BOTH)


def test_overlapping_exports_are_one_run(read):
    table = read(part(range(5)), part(range(1, 6)))
    assert table.run_starts == (0,)
    assert_array_equal(table.values, BOTH)


def test_a_lab_file_joins_the_process_file(read):
    table = read(part(range(6)), f"time,acid\n{at(20)},0.5\n")
    assert_array_equal(table.column("acid"), [nan, nan, 0.5, nan, nan, nan])


def test_two_machines_at_the_same_time_stay_apart(read):
    table = read(part(range(6)), part(range(6), shift=10))
    assert table.run_starts == (0, 6)
    assert table.column("a").tolist() == [*range(20, 26), *range(30, 36)]
    assert table.times[6] - table.times[5] >= 100 * table.period_s
    assert (table.dated, table.moved_s) == (True, (0, 3600))


def test_files_in_different_units_are_refused(refusal):
    assert "is in °F, but in °C" in refusal(part((0, 1), "time,a [°C],b"), part((2, 3), "time,a [°F],b"))


def workbook(**sheets):
    """A minimal xlsx. A tuple holds a serial that is formatted as a date and time."""

    def cell(value):
        if isinstance(value, str):
            return f'<c t="inlineStr"><is><t>{value}</t></is></c>'
        return f'<c s="1"><v>{value[0]}</v></c>' if isinstance(value, tuple) else f"<c><v>{value}</v></c>"

    schema = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
    listed = "".join(f'<sheet name="{name}" sheetId="{n}" r:id="{name}"/>' for n, name in enumerate(sheets, 1))
    links = "".join(
        f'<Relationship Id="{name}" Type="{schema}/worksheet" Target="worksheets/{name}.xml"/>' for name in sheets
    )
    root = f'<Relationship Id="book" Type="{schema}/officeDocument" Target="xl/workbook.xml"/>'
    with zipfile.ZipFile(content := BytesIO(), "w") as book:
        book.writestr("_rels/.rels", f"<Relationships>{root}</Relationships>")
        book.writestr("xl/workbook.xml", f'<workbook xmlns:r="{schema}"><sheets>{listed}</sheets></workbook>')
        book.writestr("xl/_rels/workbook.xml.rels", f"<Relationships>{links}</Relationships>")
        book.writestr(
            "xl/styles.xml", '<styleSheet><cellXfs><xf numFmtId="0"/><xf numFmtId="22"/></cellXfs></styleSheet>'
        )
        for name, rows in sheets.items():
            data = "".join(f"<row>{''.join(map(cell, row))}</row>" for row in rows)
            book.writestr(f"xl/worksheets/{name}.xml", f"<worksheet><sheetData>{data}</sheetData></worksheet>")
    return content.getvalue()


def test_a_workbook_with_dates_and_side_sheets(read):
    rows = [[(45366 + (row - 2) / 1440,), 21.576 if row else "21,5"] for row in range(4)]
    table = read(
        workbook(
            Notes=[["Ask the day shift"]],
            Setup=[["gain", 2], ["offset", 1]],
            Log=[["Title"], ["time", "temp"], *rows],
            Empty=[],
        )
    )
    assert table.column("temp").tolist() == [21.5, 21.576, 21.576, 21.576]
    assert table.times.tolist() == [1710460800 + 60 * row for row in range(-2, 2)]


def test_sheets_are_runs(read, refusal):
    book = workbook(One=[["a", "b"], *BOTH[:2]], Two=[["a", "b"], *BOTH[2:]])
    table = read(book, period_s=60)
    assert table.run_starts == (0, 2)
    assert_array_equal(table.values, BOTH)
    assert_array_equal(read(book, sheets=("two",)).values, BOTH[2:])
    assert 'Did you mean "Two"?' in refusal(book, sheets=("Twoo",))


def test_a_start_and_an_end_are_no_pens(read):
    table = read(lines("start,a,end,b", (f"{at(10 * n)},{a},{at(10 * n + 8)},{b}" for n, (a, b) in enumerate(BOTH))))
    assert_array_equal(table.values, BOTH)


def test_an_event_log_is_called_one(read):
    rows = (f"{at(1.3**n)},alarm {n * 3 + k},{k}" for n in range(30) for k in range(2))
    table = read(lines("time,message,code", rows))
    assert table.names == ("code",)
    assert any("log of events" in note for note in table.notes)


def test_a_workbook_with_whole_lines_in_its_first_column(read):
    assert_array_equal(read(workbook(Log=[[line] for line in part(range(6)).splitlines()])).values, BOTH)


@pytest.mark.parametrize("name", ["sensor", "acid"])
def test_readings_with_few_levels_are_no_tags(read, name):
    rows = (f"{at(10 * row)},{20 + row % 2},{100 * (row % 2)}" for row in range(30))
    assert read(lines(f"time,{name},load", rows)).names == (name, "load")


def test_dates_that_excel_took_for_another_country_s_are_swapped_back(read):
    def rows(cell):
        return [["time", "t"], *([cell(day, hour), 1.5] for day in (11, 12, 13) for hour in range(0, 24, 2))]

    def half_converted(day, hour):
        return f"{day}/03/2024 {hour}:00" if day > 12 else ({11: 45599, 12: 45629}[day] + hour / 24,)

    table = read(workbook(log=rows(half_converted)))
    assert_array_equal(table.times, 1710115200 + 7200 * np.arange(36))
    monthly = read(workbook(log=rows(lambda day, hour: f"2024-{day - 10:02}-03 {hour // 4 + 8}:{hour % 4 * 15:02}")))
    assert "Swapped" not in " ".join(monthly.notes)


def test_one_tag_alone_keeps_its_name(read):
    rows = (f"oil;{at(10 * row)};{20 + row};1;{45366416666 + 115 * row}" for row in range(6))
    assert read(lines("VarName;TimeString;VarValue;Validity;Time_ms", rows)).names == ("oil",)
