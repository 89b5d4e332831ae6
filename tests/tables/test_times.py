import random
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from edge_agent.tables.table import format_times, instant

BERLIN = ZoneInfo("Europe/Berlin")


def timed(times, header="time"):
    return "\n".join([f"{header};x", *(f"{time};{row}" for row, time in enumerate(times)), ""])


def every(start, minutes, count):
    return [datetime.fromisoformat(start) + timedelta(minutes=minutes * row) for row in range(count)]


@pytest.mark.parametrize(
    "spelling",
    [
        *("%Y-%m-%dT%H:%M:%SZ", "%Y/%-m/%-d %-H:%M", "%d.%m.%Y %H:%M:%S", "%-d. %-m. %Y %-H:%M", "%d.%m.%y %H:%M"),
        *("%-m/%-d/%Y %-I:%M:%S %p", "%m/%d/%y %I:%M%p", "%d/%m/%Y %H:%M:%S:000", "%d-%m-%Y %H.%M.%S"),
        *("%d %b %Y %H:%M", "%d-%b-%y %I.%M.%S.000 %p", "%B %-d, %Y %-I:%M %p", "%a %b %d %H:%M:%S %Y"),
        *("%Y年%-m月%-d日 %H:%M:%S", "%Y年%m月%d日%H时%M分%S秒", "%Y. %-m. %-d. %H:%M", "%H:%M:%S %d/%m/%Y"),
        *("%Y%m%dT%H%M%S", "%Y%m%d %H:%M", "%Y%m%d%H%M%S", "%Y-%m-%d_%H-%M-%S", "DT#%Y-%m-%d-%H:%M:%S"),
        *("%Y-%m-%d %H:%M:%S,000", "%Y-%m-%d %H:%M:%S UTC", "%a, %d %b %Y %H:%M:%S GMT", "%Y-%m-%d %H:%M:%S+00"),
        *("%d.%m.%Y;%H:%M", "%H:%M:%S;%Y-%m-%d", "%Y%m%d;%H:%M", "%Y-%m-%d 00:00:00;1899-12-30 %H:%M:%S"),
    ],
)
def test_spellings(read, spelling):
    times = every("2024-02-29T11:00Z", 30, 30)
    header = "time" if ";" not in spelling else "time;date" if spelling.startswith("%H") else "date;time"
    table = read(timed([time.strftime(spelling) for time in times], header))
    assert list(map(instant, table.times)) == times
    assert table.names == ("x",)


@pytest.mark.parametrize(
    ("header", "cell", "utc"),
    [
        ("time", "2024-03-15T12:05:00+02:00", "10:05:00"),
        ("time", "2024-03-15 04:35:00 -0530", "10:05:00"),
        ("time", "2024-03-15 11:05:00 CET", "10:05:00"),
        ("time", "15.03.2024 18:05 GMT+8", "10:05:00"),
        ("Time, GMT+02:00", "2024-03-15 12:05", "10:05:00"),
        ("time", "15. März 2024 10:05", "10:05:00"),
        ("time", "15 de marzo de 2024 10:05 p. m.", "22:05:00"),
        ("时间", "2024/3/15 下午 10:05:00", "22:05:00"),
        ("time", "2024-03-15 오전 12:05:00", "00:05:00"),
        ("time", "1710497100", "10:05:00"),
        ("ts", "1710497100250", "10:05:00.250"),
        ("timestamp", "1710497100250000000", "10:05:00.250"),
        ("time", "45366.42014", "10:05:00"),
        ("Datum", "45366,4201446759", "10:05:00.500"),
        ("date;time", "45366;0.420138889", "10:05:00"),
        ("date;time", "20240315;100500", "10:05:00"),
        ("date;time;AM/PM", "3/15/2024;10:05;PM", "22:05:00"),
        ("date;hour", "2024-03-15;10", "10:00:00"),
        ("Date;Time;Millitm", "2024-03-15;10:05:00;250", "10:05:00.250"),
        ("year;month;day;hour;minute", "2024;3;15;10;5", "10:05:00"),
    ],
)
def test_one_instant(read, header, cell, utc):
    assert format_times(read(timed([cell], header)).times) == [f"2024-03-15T{utc}Z"]


@pytest.mark.parametrize(
    ("header", "cells", "seconds"),
    [
        ("Time", ["0", "1.0", "2.01"], [0, 1, 2.01]),
        ("Time (min)", ["0", "0,5", "1"], [0, 30, 60]),
        ("elapsed_ms", ["0", "250", "500"], [0, 0.25, 0.5]),
        ("t [h]", ["0", "1", "2"], [0, 3600, 7200]),
        ("time", ["23:59:50", "00:00:00", "00:00:10"], [86390, 86400, 86410]),
        ("time", ["11:59 PM", "12:00 AM", "12:01 AM"], [86340, 86400, 86460]),
        ("time", ["23:00:00", "24:00:00", "25:00:00"], [82800, 86400, 90000]),
        ("time", ["16:59", "17:00", "08:00", "08:01"], [61140, 61200, 115200, 115260]),
        ("time", ["59:59.5", "00:00.0", "00:00.5"], [3599.5, 3600, 3600.5]),
        ("time", [100000 + n // 6 * 100 + n % 6 * 10 for n in range(15)], list(range(36000, 36150, 10))),
        ("time (mm:ss)", ["00:00", "00:30", "01:00"], [0, 30, 60]),
    ],
)
def test_times_with_no_date(read, header, cells, seconds):
    assert read(timed(cells, header)).times.tolist() == seconds


def test_newest_first_across_midnight(read):
    table = read(timed(["00:00:10", "00:00:00", "23:59:50", "23:59:40"]))
    assert np.diff(table.times).tolist() == [10, 10, 10]
    assert table.column("x").tolist() == [3, 2, 1, 0]


def test_a_cycle_time_is_a_signal_and_no_clock(read):
    table = read(timed([121, 119, 122, 120, 123, 118], "cycle_time"))
    assert table.names == ("cycle_time", "x")
    assert not table.timed


def test_an_elapsed_time_that_starts_again_begins_a_run(read):
    table = read(timed([*range(10), *range(10)]))
    assert table.run_starts == (0, 10)
    assert table.column("x").tolist() == list(range(20))


def test_a_date_written_only_when_it_changes(read):
    table = read(timed(["2024-03-15;23:58", ";23:59", "2024-03-16;00:00", ";00:01"], "date;time"))
    assert np.diff(table.times).tolist() == [60, 60, 60]


def test_date_order_follows_continuity(read):
    for spelling in ("%d/%m/%Y %H:%M", "%m/%d/%Y %H:%M", "%m.%d.%y %H:%M"):
        times = every("2024-02-03T22:00Z", 60, 5)
        assert list(map(instant, read(timed(time.strftime(spelling) for time in times)).times)) == times


def test_date_order_that_changes_intervals_is_refused(read, refusal):
    content = timed(["01/02/2024", "02/02/2024", "03/02/2024"])
    assert "1 February 2024 or 2 January 2024" in refusal(content)
    assert "--date-order dmy" in refusal(content)
    assert read(content, date_order="dmy").period_s == 86400
    assert format_times(read(content, date_order="mdy").times)[-1] == "2024-03-02T00:00:00Z"


def test_date_order_that_changes_no_interval_is_assumed_aloud(read):
    table = read(timed(["3/04/2023 13:54", "3/04/2023 13:55"]))
    assert any("Assumed the day first" in note and "3 April 2023" in note for note in table.notes)


def test_daily_files_settle_the_order_together(read):
    table = read(timed(["02/03/2024 23:58", "02/03/2024 23:59"]), timed(["02/04/2024 00:00", "02/04/2024 00:01"]))
    assert format_times(table.times)[-1] == "2024-02-04T00:01:00Z"


@pytest.mark.parametrize(
    ("cells", "words"),
    [
        (["13/01/2024", "01/14/2024", "15/01/2024"], 'line 3: "01/14/2024" is no date with the day first'),
        (["12:58", "12:59", *(f"01:0{n}" for n in range(8))], "no am or pm"),
        (["2024-03-15T10:00Z", "2024-03-15 10:01"], "--timezone"),
        (["45366", "45367"], "--time-format excel"),
        (["W11-5 10h00", "W11-5 10h01"], "--time-format"),
        (["2024-03-15 10:00"] * 9, "repeat a time with other values"),
        ([*(f"2024-03-15 10:0{n}" for n in range(5)), *(f"2024-03-15 10:1{n} XYZ" for n in range(3))], "line 7"),
    ],
)
def test_doubtful_times_are_refused(refusal, cells, words):
    assert words in refusal(timed(cells))


def test_options_name_the_column_and_its_spelling(read):
    table = read(timed(["2024 075 10h00", "2024 075 10h01"], "when"), time_columns=("WHEN",), time_format="%Y %j %Hh%M")
    assert format_times(table.times)[0] == "2024-03-15T10:00:00Z"
    assert read(timed([0, 1]), time_format="min").times.tolist() == [0, 60]
    assert read(timed([5, 6]), time_columns=("none",), period_s=2).values.tolist() == [[5, 0], [6, 1]]


@pytest.mark.parametrize("start", ["2024-10-26T22:00Z", "2024-03-30T22:00Z"])
@pytest.mark.parametrize("minutes", [10, 60])
@pytest.mark.parametrize("direction", [1, -1])
def test_daylight_saving_given_the_zone(read, start, minutes, direction):
    times = every(start, minutes, 30)
    table = read(timed(f"{time.astimezone(BERLIN):%d.%m.%Y %H:%M}" for time in times[::direction]), zone=BERLIN)
    assert list(map(instant, table.times)) == times
    assert table.column("x").tolist() == list(range(30))[::direction]


def test_daylight_saving_without_the_zone(read, refusal):
    def local(start):
        return timed(f"{time.astimezone(BERLIN):%Y-%m-%d %H:%M}" for time in every(start, 10, 30))

    assert "line 20: an hour comes twice" in refusal(local("2024-10-26T22:00Z"))
    assert any("An hour is missing" in note for note in read(local("2024-03-30T22:00Z")).notes)
    assert "does not exist" in refusal(timed(["2024-03-31 02:30"]), zone=BERLIN)


def test_a_repeated_time_keeps_the_last_value(read):
    table = read(timed(["10:00:00", "10:00:10", "10:00:10", "10:00:20", "10:00:30"]))
    assert table.column("x").tolist() == [0, 2, 3, 4]


def test_seconds_that_excel_dropped_are_restored(read):
    times = every("2024-03-15T10:00:40Z", 1 / 6, 22)
    assert list(map(instant, read(timed(f"{time:%d/%m/%Y %H:%M}" for time in times)).times)) == times


def test_the_gateways_own_history_reads_exactly(read):
    chance = random.Random(3)
    start = datetime(2027, 1, 2, tzinfo=UTC)
    times = [
        start + timedelta(seconds=row // 2, microseconds=row % 2 * 9000 + chance.randrange(999)) for row in range(400)
    ]
    values = np.full((400, 3), np.nan)
    for row in range(400):
        values[row, row % 2] = chance.uniform(-1, 1) * 10 ** chance.randint(-8, 8)
    values[7] = np.nan
    cells = [["" if np.isnan(value) else repr(value) for value in row] for row in values.tolist()]
    rows = [",".join([time.isoformat().replace("+00:00", "Z"), *row]) for time, row in zip(times, cells, strict=True)]
    table = read("\n".join(["time,head.bearing,drive.run_time,head.dead", *rows, ""]))
    assert table.names == ("head.bearing", "drive.run_time", "head.dead")
    assert_array_equal(table.values, values)
    assert list(map(datetime.fromisoformat, format_times(table.times))) == times == list(map(instant, table.times))
    assert table.period_s == 1


def test_a_rising_temperature_is_no_clock(read):
    assert not read(timed([20, 28, 33, 36, 38, 39, 39.5], "Temps")).timed
