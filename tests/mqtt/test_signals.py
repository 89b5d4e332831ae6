import json
from datetime import timedelta
from types import SimpleNamespace

import pytest

from edge_agent.core import faults
from edge_agent.mqtt.signals import UNDATED, TopicSignals
from edge_agent.sources.topics import TopicSource
from tests.support.configs import config_from
from tests.support.uplink import START, Box, on_loop, until


def cnc(keys="", more=""):
    return f'[[device]]\nname = "cnc"\n[[device.signal]]\nname = "rpm"\ntopic = "cnc/state"\n{keys}\n{more}'


class Feed:
    def __init__(self, keys="", more=""):
        self.readings = []
        self.signals = TopicSignals(lambda _device, *reading: self.readings.append(reading))
        self.signals.configure(config_from(cnc(keys, more)).device, 0)

    def send(self, payload, at=0, retained=False):
        body = payload if isinstance(payload, bytes) else json.dumps(payload).encode()
        self.signals.receive("cnc/state", body, retained, at, START + timedelta(seconds=at))
        return self.latest

    def tick(self, at):
        self.signals.tick(at)
        return self.latest

    @property
    def latest(self):
        values, bad, _ = self.readings[-1]
        assert (values["rpm"] is None) == ("rpm" in bad)
        return bad.get("rpm", values["rpm"])


def dated(value, seconds):
    return {"value": value, "time": (START + timedelta(seconds=seconds)).isoformat()}


@pytest.mark.parametrize(
    ("keys", "payload", "expected"),
    [
        ("", b"8000", 8000),
        ("", b" +012.5\r\n", 12.5),
        ("", b'"12.5"', 12.5),
        ("", b"true", 1),
        ("", {"value": 3}, 3),
        ("scale = 0.1\noffset = 1", b"234", 24.4),
        ('field = "spindle.speeds.1"', {"spindle": {"speeds": [1, 2]}}, 2),
        ('field = "a.b"', {"a.b": 4}, 4),
        ('field = "rpm"', b"5", 'no field "rpm" in the message'),
        ("", {"rpm": 3}, 'no field "value" in the message'),
        ("", b" " * 300_000 + b"1", "message too large"),
        *(
            ("", bad, faults.NOT_A_NUMBER)
            for bad in (b"nan", b"1e999", b"9" * 400, b"12,5", b"null", b"[1]", b"\xff", b"[" * 99_999, b"UNAVAILABLE")
        ),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_payload_gives_a_number_or_a_reason(keys, payload, expected):
    assert Feed(keys).send(payload) == expected


def test_a_value_expires_after_max_age_and_so_does_silence_from_the_start():
    feed = Feed('max_age = "10s"')
    assert feed.tick(10) == faults.EXPIRED
    assert feed.send(7, at=20) == feed.tick(29.9) == 7
    assert feed.signals.due == 30
    assert feed.tick(30) == faults.EXPIRED
    assert len(feed.readings) == 3


def test_a_retained_message_is_fresh_only_by_its_own_time():
    assert Feed().send(7, retained=True) == UNDATED
    assert Feed().send(dated(7, -61), retained=True) == faults.EXPIRED
    assert Feed().send(dated(7, 365 * 86400), retained=True) == faults.EXPIRED
    feed = Feed()
    assert feed.send(dated(7, -50), retained=True) == 7
    assert feed.send(dated(7, -50), at=5, retained=True) == 7  # again, after a reconnect
    assert feed.tick(10) == faults.EXPIRED


def test_a_retained_message_neither_spoils_nor_prolongs_a_live_value():
    feed = Feed()
    feed.send(7)
    assert feed.send(7, at=50, retained=True) == 7
    assert feed.tick(60) == faults.EXPIRED


@pytest.mark.parametrize("live", [7, dated(7, 0)])
def test_a_retained_message_replaces_a_live_value_only_if_it_is_newer(live):
    feed = Feed()
    feed.send(live)
    assert feed.send(dated(5, -20), at=5, retained=True) == 7
    assert feed.send(dated(9, 8), at=10, retained=True) == 9


@pytest.mark.parametrize("time", [1234, True, "1970-01-01T00:20:34Z"])
def test_a_counter_or_an_unset_clock_is_no_time(time):
    feed = Feed()
    feed.send({"value": 4.2, "time": time})
    assert feed.readings == [({"rpm": 4.2}, {}, {})]


@pytest.mark.parametrize("time", ["2026-03-02T06:00:00+01:00", 1772427600, 1772427600_000])
def test_a_lab_value_may_be_hours_old(time):
    feed = Feed()
    feed.send({"value": 4.2, "time": time})
    assert feed.readings == [({"rpm": 4.2}, {}, {"rpm": START - timedelta(hours=3)})]


@pytest.mark.parametrize("time", ["2026-03-02T06:00:00", "yesterday", 1e300, [1]])
def test_a_time_that_is_unclear_is_a_fault(time):
    assert "its time" in Feed().send({"value": 1, "time": time})
    assert Feed("time_field = ''").send({"value": 1, "time": time}) == 1


def test_a_flood_gives_one_reading_a_poll_but_no_lab_result_is_lost():
    feed = Feed()
    for step in range(300):
        feed.send(dated(step, step / 100), at=step / 100)
    feed.tick(3)
    assert [values["rpm"] for values, *_ in feed.readings] == [0, 100, 200, 299]
    feed = Feed()
    for hour in range(4):
        feed.send(dated(hour, (hour - 5) * 3600))
    feed.tick(1)
    assert [values["rpm"] for values, *_ in feed.readings] == [0, 1, 2, 3]


def test_a_message_without_a_field_leaves_that_signal_to_age():
    feed = Feed('field = "rpm"', '[[device.signal]]\nname = "load"\ntopic = "cnc/state"\nfield = "load"')
    feed.send({"rpm": 1, "load": 2})
    feed.send({"load": 3}, at=30)
    feed.tick(60)
    assert [values for values, *_ in feed.readings[1:]] == [{"rpm": 1, "load": 3}, {"rpm": None, "load": 3}]


@on_loop
async def test_values_come_through_a_broker_and_expire(broker, tmp_path):
    client = broker.client()
    client.publish("cnc/state", "1", retain=True)
    async with Box(tmp_path, broker.port) as box:
        await box.connected()
        config = config_from(cnc('max_age = "300ms"').replace('"cnc"', '"cnc"\npoll = "10ms"'))
        context = SimpleNamespace(emit=lambda *values: box.values.append(values), broker=box.uplink.connection)
        TopicSource(config, None, config.device).start(context)
        await until(lambda: any(bad == {"rpm": UNDATED} for _, _, bad, _ in box.values))
        client.publish("cnc/state", "8000", retain=True)
        await until(lambda: ("cnc", {"rpm": 8000}, {}, {}) in box.values)
        await until(lambda: box.values[-1][2] == {"rpm": faults.EXPIRED})


def test_a_reload_hands_on_a_fresh_value_without_lengthening_its_life():
    feed = Feed('max_age = "60s"')
    feed.send(1200)
    feed.signals.configure(config_from(cnc('max_age = "60s"')).device, 30)
    assert (feed.tick(30), len(feed.readings)) == (1200, 2)
    assert feed.tick(60) == faults.EXPIRED
