"""Logs of keys and values, and several machines in one file. The values are made up."""

from math import nan

import numpy as np
import pytest
from numpy.testing import assert_array_equal

TEN = 1710496800
TEMP = [40.5 + n for n in range(12)]


def lines(form, first=0, **more):
    """`form` has the fields time, unix, temp and rpm."""
    fields = ({"unix": TEN + 10 * (first + n), "temp": temp, "rpm": 8000 + n} for n, temp in enumerate(TEMP))
    return "".join(form.format(time=np.datetime64(each["unix"], "s"), **each, **more) + "\n" for each in fields)


LOGS = [
    "{time}Z|temp|{temp}|mode|AUTO|rpm|{rpm}",
    "{time}Z|temp|{temp}\n{time}Z|rpm|{rpm}\n{time}Z|logic|Warning|E12|3|HIGH|Oil low\n* PONG 10000",
    "{time}Z|rpm|{rpm}|temp|{temp}|\n{time}Z|wave|3|100|1 2 3\n{time}Z|message|17|Tool change",
    "{time},temp,{temp},rpm,{rpm}",
    "{time} temp={temp} rpm={rpm}",
    "{time};temp={temp};rpm={rpm};",
    "{time},temp={temp},rpm={rpm}",
    "[{time}] INFO temp: {temp} °C, rpm: {rpm}",
    "{time} -> temp: {temp}\trpm: {rpm}",
    "{time} temp={temp}\n{time} rpm={rpm}",
    'ts={unix} level=info msg="all well" temp={temp} rpm={rpm}',
    "Time: {time}\ntemp: {temp}\nrpm: {rpm}\n",
    "plant,machine=a temp={temp},rpm={rpm}i {unix}000000000",
    '{{"time": "{time}Z", "temp": {temp}, "rpm": {rpm}, "state": "cut"}}',
    '{time} plant/lathe {{"temp": {temp}, "rpm": {rpm}}}',
]


@pytest.mark.parametrize("form", LOGS)
def test_a_log_of_keys_and_values(read, form):
    table = read(lines(form))
    assert sorted(table.names) == ["rpm", "temp"]
    assert_array_equal([table.column("temp"), table.column("rpm")], [TEMP, range(8000, 8012)])
    assert_array_equal(table.times, TEN + 10 * np.arange(12))


def test_keys_with_spaces_and_no_time(read):
    assert read("Ready\n" + lines("Oil temp: {temp}, Air temp: 20")).names == ("Oil temp", "Air temp")


def test_an_adapters_values_stand_until_they_change_are_lost_or_the_log_falls_silent(read):
    changes = {0: "rpm|500", 30: "rpm|UNAVAILABLE", 50: "rpm|800"}
    content = "".join(f"{np.datetime64(TEN + s, 's')}Z|temp|{s}|{changes.get(s, '')}\n" for s in range(0, 80, 10))
    table = read(content + f"{np.datetime64(TEN + 9000, 's')}Z|temp|7\n")
    assert_array_equal(table.column("rpm"), [500, 500, 500, nan, nan, 800, 800, 800, 800])
    assert (table.times - TEN).tolist() == [*range(0, 80, 10), 9000]
    assert_array_equal(read(content, hold_s=10).column("rpm"), [500, 500, nan, nan, nan, 800, 800, nan])


def test_a_message_names_the_line_of_the_log(refusal):
    assert "line 13: one key has several values" in refusal(lines("{time} a={temp} b=1") + "10:02:00 a=1 a=2\n")


@pytest.mark.parametrize(
    "content",
    [
        "time,tags,temp\n" + lines("{time},host=a,{temp}"),
        "time,temp,note\n" + lines("{time},{temp},speed={rpm}"),
        "time|state|temp\n" + lines("{time}|cut|{temp}"),
        "time,state,temp,mode,rpm\n" + lines("{time},cut,{temp},auto,{rpm}"),
    ],
    ids=lambda content: content.split()[0],
)
def test_a_table_with_text_is_no_log(read, content):
    assert_array_equal(read(content).column("temp"), TEMP)


MACHINES = {
    "InfluxDB": (",result,table,_time,_value,_field,rig", ",,0,{time}Z,{temp},temp,{who}\n,,1,{time}Z,{rpm},rpm,{who}"),
    "InfluxDB, pivoted": ("_time,_measurement,rig,temp,rpm", "{time}Z,plant,{who},{temp},{rpm}"),
    "a column of sensors": ("time,sensor_id,temp,rpm", "{time},{who},{temp},{rpm}"),
    "one tag a row": ("time,host,tag,value", "{time},{who},temp,{temp}\n{time},{who},rpm,{rpm}"),
    "a column of machines": ("time,Machine,temp,rpm", "{time},{who},{temp},{rpm}"),
    "a column of lines": ("time,Line,temp,rpm", "{time},{who},{temp},{rpm}"),
    "line protocol": ("", "{who} temp={temp},rpm={rpm}i {unix}"),
    "keys and values": ("", "{time} machine={who} temp={temp} rpm={rpm}"),
    "one key a line": ("", "{time} machine={who} temp={temp}\n{time} machine={who} rpm={rpm}"),
}


@pytest.mark.parametrize("later", [0, 30], ids=["at once", "in turn"])
@pytest.mark.parametrize(("header", "form"), MACHINES.values(), ids=MACHINES)
def test_machines_never_share_a_column(read, header, form, later):
    table = read(f"{header}\n" + lines(form, who="a") + lines(form, later, who="b"))
    assert sorted(table.names) == ["a.rpm", "a.temp", "b.rpm", "b.temp"]
    for name in ("a.temp", "b.temp"):
        assert_array_equal(table.column(name)[np.isfinite(table.column(name))], TEMP)


@pytest.mark.parametrize("later", [0, 30])
def test_sections_that_each_name_their_machine(read, later):
    head, form = "Machine: {}\ntime,temp,rpm\n", "{time},{temp},{rpm}"
    table = read(head.format("a") + lines(form) + "\n" + head.format("b") + lines(form, later))
    assert table.names == ("a.temp", "a.rpm", "b.temp", "b.rpm")
    assert_array_equal(table.column("b.temp")[-12:], TEMP)


def test_sections_that_each_name_their_tag(read):
    table = read("Tag: temp\ntime,value\n" + lines("{time},{temp}") + "Tag: rpm\ntime,value\n" + lines("{time},{rpm}"))
    assert table.names == ("temp", "rpm")
    assert_array_equal(table.column("temp"), TEMP)


def test_machines_by_number_in_turn(read):
    table = read("time,machine_id,temp\n" + lines("{time},1,{temp}") + lines("{time},2,{rpm}", 30))
    assert table.names == ("1", "2")


def test_machines_under_any_header_that_take_turns_row_by_row(read):
    table = read("time,kde,temp,rpm\n" + lines("{time},a,{temp},{rpm}\n{time}.5,b,1{temp},5"))
    assert_array_equal(table.column("a.temp"), TEMP)


@pytest.mark.parametrize("header", ["time,batch,tag,value", "time,batch,what,temp"])
def test_batches_in_turn_are_one_machine(read, header):
    form = "{time},{who},temp,{temp}"
    assert read(f"{header}\n" + lines(form, who="a") + lines(form, 12, who="b")).names == ("temp",)
