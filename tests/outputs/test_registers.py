import re
import subprocess

import pytest
from msgspec.structs import replace

from edge_agent.outputs.modbus_server.addresses import automatic_address, name_tag
from edge_agent.outputs.modbus_server.output import ModbusServerOutput
from tests.outputs.plant import ACID, BEARING, alarm, estimate, forecast, live_state, reading, signal_state
from tests.outputs.rig import Rig
from tests.support.processes import free_port

AT = automatic_address(BEARING)


def serving(folder, keys=""):
    tables = f'[modbus_server]\nlisten = "127.0.0.1:{free_port()}"\naddresses = {{ "{ACID}" = 16 }}\n{keys}\n'
    return Rig(ModbusServerOutput, live_state(tables, folder))


@pytest.fixture
def rig(tmp_path):
    with serving(tmp_path) as rig:
        rig.post(reading(), forecast(), estimate(), alarm("early-warning"))
        yield rig


def mbpoll(rig, *words):
    port = rig.live.config.modbus_server.listen.port
    command = ["mbpoll", "-0", "-1", "-o", "10", "-p", port, *words]
    return subprocess.run(list(map(str, command)), capture_output=True, text=True)


def read(rig, address, count=1, kind="3", order=("-B",)):
    out = mbpoll(rig, "-t", kind, "-r", address, "-c", count, *order, "127.0.0.1").stdout
    return [text if "nan" in text else float(text) for text in re.findall(r"^\[\d+\]:\s+(\S+)", out, re.MULTILINE)]


def test_mbpoll_reads_a_signal_its_forecast_and_its_tag(rig):
    rig.beat(2)
    assert read(rig, AT, kind="3:float") == [61.5]
    assert read(rig, AT + 2, 6) == [615, 1, 0x4002, 2, 538, 2]
    assert read(rig, AT + 8, 3, "3:float") == [71, 68, 74]
    assert read(rig, AT + 14, 2) == list(divmod(name_tag(BEARING), 65536))


def test_mbpoll_reads_an_estimate_with_its_band(rig):
    assert read(rig, 16, kind="3:float") + read(rig, 24, 3, "3:float") == [48.5, "nan", 46.5, 50.5]
    assert len(read(rig, 0, 32)) == 32  # neighbouring blocks read as one


def test_the_heartbeat_moves_only_with_the_pipeline(rig):
    rig.beat()
    rig.beat()
    assert read(rig, 0, 4) == [0, 2, 0x4002, 1]
    rig.live.clock.at += 60
    assert read(rig, 0, 3) == [0, 2, 0xC002]


@pytest.mark.parametrize(
    ("spoil", "quality"),
    [
        (lambda rig: rig.post(reading(None)), 2),
        (lambda rig: rig.beat(10), 3),
        (lambda rig: setattr(rig.live.clock, "at", 2000), 3),
    ],
    ids=["sensor fault", "no more readings", "pipeline stalled"],
)
def test_a_bad_value_reads_as_the_marker_and_never_as_the_last_good_one(rig, spoil, quality):
    spoil(rig)
    assert read(rig, AT, kind="3:float") + read(rig, AT + 8, 3, "3:float") == ["nan"] * 4
    tenths, code, _, outlook, seconds = read(rig, AT + 2, 5)
    assert (tenths, code, outlook, seconds) == (0x8000, quality, 3, 65535)


def test_a_value_that_does_not_fit_is_marked_and_never_clamped(rig):
    rig.post(reading(-12.3), forecast(None))
    assert read(rig, AT + 2) + read(rig, AT + 5, 2) == [65536 - 123, 1, 65534]
    rig.post(reading(9000))
    assert read(rig, AT, kind="3:float") + read(rig, AT + 2) == [9000, 0x8000]
    rig.post(reading(1e300))
    assert read(rig, AT, kind="3:float") == ["nan"]


def test_an_address_of_no_signal_and_any_write_are_refused(rig):
    assert "Illegal data address" in mbpoll(rig, "-t", "3", "-r", AT + 15, "-c", 2, "127.0.0.1").stderr
    assert "Illegal function" in mbpoll(rig, "-t", "4", "-r", AT, "127.0.0.1", 1).stderr


def test_the_low_word_can_come_first(tmp_path):
    with serving(tmp_path, "low_word_first = true") as rig:
        rig.post(reading())
        assert read(rig, AT, kind="3:float", order=()) == [61.5]


def test_the_outlook_watch_is_code_4_with_no_limit_in_sight(rig):
    rig.post(replace(forecast(None), outlook="watch"))
    assert read(rig, AT + 5, 2) == [4, 65534]


def test_unacknowledged_alarms_have_a_bit_and_a_count(rig):
    rig.post(alarm("early-warning", change="acknowledged"), alarm("disk", "gateway"))
    assert read(rig, AT + 4) + read(rig, 2, 4) == [0x0002, 0x4402, 2, 0x4400, 1]


def test_an_estimate_says_on_which_side_of_its_limits_it_and_its_band_are(rig):
    rig.post(signal_state(ACID, {"low": 40, "high": 50}))
    words = []
    for value in (45, 49, 51, 41, 30, None):
        rig.post(estimate(value))
        words += read(rig, 16 + 5)
    assert words == [3, 0x403, 0x503, 0x803, 0xA03, 3]


def test_an_uncertain_estimate_keeps_its_value_and_has_a_quality_of_its_own(rig):
    rig.post(replace(estimate(), quality="uncertain", caution="lab values are overdue"))
    assert read(rig, 16 + 2, 2) == [485, 5]
