"""Files with settings around the names, laid out as instruments save them. The values are made up."""

from math import nan
from zoneinfo import ZoneInfo

import numpy as np
import pytest
from numpy.testing import assert_array_equal

TEN = 1710496800  # 2024-03-15 10:00 UTC


def rows(form, count, first=0):
    """`form` has the fields n, s, ms and time of a row, and its two values a and b."""
    return "".join(
        form.format(n=n, s=10 * n, ms=10_000 * n, time=np.datetime64(TEN + 10 * n, "s"), a=40.5 + n, b=20.25 + n % 5)
        + "\n"
        for n in range(first, first + count)
    )


def values(count):
    return [[40.5 + n, 20.25 + n % 5] for n in range(count)]


def segment(clock="10:00:00", x0=0, steps="10.000000\t10.000000", axis="Time", names="X_Value\tbearing\tambient"):
    return (
        f"\t\nChannels\t2\t\t\nSamples\t20\t20\t\nDate\t2024/03/15\t2024/03/15\t\nTime\t{clock}\t{clock}\t\n"
        f"Y_Unit_Label\t°C\t°C\t\nX_Dimension\t{axis}\t{axis}\t\nX0\t{x0:.4E}\t{x0:.4E}\t\nDelta_X\t{steps}\t\n"
        f"***End_of_Header***\t\t\t\n{names}\tComment\n"
    )


LABVIEW = "LabVIEW Measurement\t\nWriter_Version\t2\nDate\t2024/03/15\nTime\t09:00:00.5\n***End_of_Header***\t\n"
SCOPE = "Name\tSpindle\nStarttime of export\t133549704000000000\tFreitag, 15. März 2024\t10:00:00.000\n\n\n"


def twincat(form):
    settings = [("Name", "bearing", "ambient"), ("SymbolComment", "", ""), ("SampleTime[ms]", 10000, 10000)]
    settings += [("SymbolName", "MAIN.a", "MAIN.b"), ("Port", 851, 851), ("Unit", "°C", "(None)"), ("Offset", 0, 0)]
    return SCOPE + "".join(form.format(*setting) + "\n" for setting in settings) + "\n"


COUNTS = "".join(f"//Counter {n};{n}\n" for n in range(30))
# What stands above the rows, the form of a row, and the time of the first.
FILES = {
    "LabVIEW with no x": (LABVIEW + segment(), "\t{a}\t{b}", TEN),
    "LabVIEW with one x": (LABVIEW + segment(), "{s}.000\t{a}\t{b}", TEN),
    "LabVIEW with commas": ((LABVIEW + segment()).replace("\t", ","), ",{a},{b}", TEN),
    "LabVIEW with comments": (LABVIEW + segment(), "{s}.000\t{a}\t{b}\tOK", TEN),
    "LabVIEW with an x for each": (
        LABVIEW + segment(names="X_Value\tbearing\tX_Value\tambient"),
        "{s}\t{a}\t{s}\t{b}",
        TEN,
    ),
    "LabVIEW graph": ("Time - Plot 0\tbearing - Plot 0\tTime - Plot 1\tambient - Plot 1\n", "{s}\t{a}\t{s}\t{b}", 0),
    "TwinCAT with a time for each": (twincat("{0}\t{1}\t{0}\t{2}"), "{ms}\t{a}\t{ms}\t{b}", TEN),
    "TwinCAT with one time": (twincat("{0}\t{1}\t{2}"), "{ms}\t{a}\t{b}", TEN),
    "TwinCAT with semicolons": (twincat("{0};{1};{0};{2};").replace("\t", ";"), "{ms};{a};{ms};{b};", TEN),
    "TwinCAT with file times": (twincat("{0}\t{1}\t{2}"), "1335497{n:03}00000000\t{a}\t{b}", TEN - 400),
    "Rigol": ("X,bearing,ambient,Start,Increment,\nSequence,Volt,Volt,0.0e+00,1.0e+01\n", "{n},{a},{b},", 0),
    "Yokogawa": (
        '"Model","DL850"\n"TraceName","bearing","ambient"\n"BlockSize",20,20\n"Date","2024/03/15","2024/03/15"\n'
        '"Time","10:00:00.0","10:00:00.0"\n"VUnit","C","C"\n"SampleRate",0.1,0.1\n"HResolution",1.0E+01,1.0E+01\n'
        '"HOffset",0.0,0.0\n',
        ",{a},{b}",
        TEN,
    ),
    "a rate": ("# Sample rate: 0.1 Hz\n# Start: 2024-03-15 10:00:00\nbearing,ambient\n", "{a},{b}", TEN),
    "a unit beside the step": (
        "Start time;15.03.2024;10:00\nInterval;10;sec\n\nNo.;bearing;ambient\n",
        "{n};{a};{b}",
        TEN,
    ),
    "a step as a clock": (
        "Logging Interval,00:00:10\nStart Date,3/15/2024\nStart Time,10:00 AM\nbearing,ambient\n",
        "{a},{b}",
        TEN,
    ),
    "a start that could be two days": ("Start=03/04/2024 10:00\ndt=10 s\nbearing ambient\n", "{a} {b}", 0),
    "a time that counts rows": ("Sampling period (ms),10000\nTime,bearing,ambient\n", "{n},{a},{b}", 0),
    "a time in the unit of the step": ("Sampling period (ms),10000\nTime,bearing,ambient\n", "{ms},{a},{b}", 0),
    "settings longer than the data": (
        COUNTS + "//Slave IP;127.0.0.1:502\n//\nTime (ms);bearing;ambient\n",
        "{ms};{a};{b}",
        0,
    ),
    "settings with colons": (COUNTS.replace(";", ": ") + "Time (s),bearing,ambient\n", "{s},{a},{b}", 0),
    "a table of channels": (
        "Channel,Range,Gain\n" + "".join(f"{101 + n},5,1\n" for n in range(60)) + "Time,bearing,ambient\n",
        "{time},{a},{b}",
        TEN,
    ),
    "settings between names and rows": (
        "Time (s),bearing,ambient\nGain,1,1\nOffset,0,0\nMax,90,50\n",
        "{s},{a},{b}",
        0,
    ),
    "a table of events": (
        "Type\tEvent\tTime\n1\tstarted\t0\n2\tstopped\t190\n\nData1\nTime (s)\tbearing (°C)\tambient (°C)\n",
        "{s}\t{a}\t{b}",
        0,
    ),
    "settings with no keys": (
        "Time\tbearing\tambient\ns\t°C\t°C\nT0 = 0\tT0 = 0\tT0 = 0\nSerial\tA\tB\n20\t20\t20\n\n",
        "{s}\t{a}\t{b}",
        0,
    ),
    "a name for the file": ("Name,Test 7,A\nOperator,Kim\nt (s),bearing,ambient\n", "{s},{a},{b}", 0),
    "Tinytag": (
        ",Time,1,2\nS/N,,7001,7001\nDescription,,Hall,Hall\nProperty,,bearing,ambient\n",
        "{n},{time},{a},{b}",
        TEN,
    ),
    "Tinytag with Unix times": (",Time,1,2\nProperty,,bearing,ambient\n", "{n},17104{n:04}0,{a},{b}", 1710400000),
    "numbered rows": ('"#",Time,bearing,ambient\n', "{n},{time},{a},{b}", TEN),
    "empty rows": ("Time;bearing;ambient\n" + ";;\n" * 5000, "{time};{a};{b}" + "\n;;" * 30, TEN),
}


@pytest.mark.parametrize("count", [3, 20, 400])
@pytest.mark.parametrize(("above", "form", "start"), FILES.values(), ids=FILES)
def test_only_the_rows_are_data(read, above, form, start, count):
    table = read(above + rows(form, count))
    assert [name.split()[0] for name in table.names] == ["bearing", "ambient"]
    assert_array_equal(table.values, values(count))
    assert_array_equal(table.times, start + 10 * np.arange(count))


@pytest.mark.parametrize(
    ("name", "units"),
    [
        ("LabVIEW with no x", {"bearing": "°C", "ambient": "°C"}),
        ("TwinCAT with a time for each", {"bearing": "°C"}),
        ("Tinytag", {}),
    ],
)
def test_units_in_the_settings(read, name, units):
    above, form, _ = FILES[name]
    assert read(above + rows(form, 20)).units == units


@pytest.mark.parametrize(
    ("name", "unit"),
    [
        ("Temp (°C) LGR S/N: 1111, #1111", "°C"),
        ("Temp, °C (LGR S/N: 1111)", "°C"),
        ("Humidity (RH(%))", "%"),
        ("Flow [l/min] (inlet)", "l/min"),
        ("Oil °F max", "°F"),
        ("oil_degC", "degC"),
        ("Motor (A) speed", None),
        ("Bearing (rear)", None),
    ],
)
def test_a_unit_inside_a_name(read, name, unit):
    assert read(f"time;{name}\n" + rows("{time};{a}", 3)).units.get(name) == unit


def test_an_uneven_x_is_the_time_whatever_the_step(read):
    seconds = [0, 0.33, 1.21, 1.53, 2.84, 7.96]
    table = read(LABVIEW + segment() + "".join(f"{at}\t40.5\t20.5\n" for at in seconds))
    assert (table.times - TEN).tolist() == pytest.approx(seconds, abs=1e-6)


def test_channels_of_different_rates_keep_their_own_times(read):
    lines = [f"{10_000 * n}\t{n}\t{20_000 * n}\t{-n}" if n < 3 else f"{10_000 * n}\t{n}\t\t" for n in range(6)]
    table = read(twincat("{0}\t{1}\t{0}\t{2}") + "\n".join([*lines, "EOF", ""]))
    assert_array_equal(table.values.T, [range(6), [0, nan, -1, nan, -2, nan]])


@pytest.mark.parametrize("later", [{"clock": "10:05:00"}, {"x0": 300}])
def test_a_later_segment_begins_when_its_settings_say(read, later):
    table = read(LABVIEW + segment() + rows("\t{a}\t{b}", 5) + segment(**later) + rows("\t{a}\t{b}", 5, 5))
    assert_array_equal(table.values, values(10))
    assert (table.times - TEN).tolist() == [0, 10, 20, 30, 40, 300, 310, 320, 330, 340]


def test_options_come_before_the_settings(read):
    content = LABVIEW + segment() + rows("\t{a}\t{b}", 5)
    assert read(content, period_s=2).period_s == 2
    assert read(content, zone=ZoneInfo("Europe/Berlin")).times[0] == TEN - 3600


@pytest.mark.parametrize(
    "above",
    ["Interval,10\na,b\n", "Sample rate,1 Hz\nLogging interval,10 s\na,b\n", segment(axis="Frequency", names="a\tb")],
)
def test_a_doubtful_step_is_not_used(read, above):
    assert not read(above + rows("{a}\t{b}" if "\t" in above else "{a},{b}", 20)).timed


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (LABVIEW + segment(steps="10\t5") + rows("\t{a}\t{b}", 5), "steps of 10 s and 5 s"),
        (LABVIEW + segment() + rows("\t{a}\t{b}", 5) + segment(steps="5\t5") + rows("\t{a}\t{b}", 5), "step changes"),
        ("Name\ta\tName\tb\n" + rows("{ms}\t{a}\t{ms}\t{b}", 5), "--time-format"),
        ("a,b\n" + rows("{a},{b}", 20) + "speed,load\n" + rows("{s},{n}", 5), "line 22: a second table"),
        ("0.Variable;a\n" + rows(";{ms};{a}", 9) + "1.Variable;b\n" + rows(";{ms};{b}", 9), 'rows of "a" and of "b"'),
        (rows("Mar 15 10:00:{n:02} gw a={a} b={b}", 9), "no known time"),
        ("t,a\n" + ",\n" * 50 + "1,2\n" + "\n" * 30 + '2,"3\n3,4\n', "line 83: a quotation mark"),
    ],
    ids=lambda value: value if len(value) < 30 else "",
)
def test_what_is_not_understood_is_refused(refusal, content, words):
    assert words in refusal(content)


def test_a_header_line_counts_the_empty_rows_above_it(read):
    assert read("Title\n" + "\n" * 50 + "101;102\n1;2\n3;4\n", header_line=52).names == ("101", "102")


@pytest.mark.parametrize("above", ["Interval [s];10\nOffset;0\n", "Interval [s];10\nGain;1;1\n"])
def test_a_setting_is_no_header(read, above):
    table = read(above + rows("{a};{b}", 20))
    assert (table.names, table.period_s) == (("column 1", "column 2"), 10)
    assert_array_equal(table.values, values(20))


def test_settings_beside_the_first_rows(read):
    table = read("Record Length,20,40.5,20.25\nSource,CH1,41.5,21.25\n" + rows(",,{a},{b}", 18, 2))
    assert_array_equal(table.values, values(20))


def test_rows_that_begin_with_the_name_of_a_part_are_no_settings(read):
    table = read("part,a,b\n" + rows("P{n},{a},{b}", 12) + rows("{n},{a},{b}", 8, 12))
    assert_array_equal(table.column("a"), np.array(values(20))[:, 0])
