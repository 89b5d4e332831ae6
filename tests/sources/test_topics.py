import json
import random
import time
from datetime import timedelta

import pytest

from edge_agent.core import faults
from edge_agent.core.errors import UserError
from edge_agent.sources.topics.inputs import BAD_QUALITY, UNDATED, TopicInput
from edge_agent.sources.topics.signals import TopicSignals
from edge_agent.sources.topics.source import TopicSource
from tests.support.configs import config_from
from tests.support.event_loop import on_loop, until
from tests.support.rigs.pipeline import START

TAG = 'field = "values.v"\nwhere = { id = "rpm" }\nquality_field = "values.q"\ntime_field = "values.t"'


def cnc(keys="", more=""):
    return f'[[device]]\nname = "cnc"\n[[device.signal]]\nname = "rpm"\ntopic = "cnc/state"\n{keys}\n{more}'


class Context:
    """Alarms on the value 180, and doubts an 85 until it comes twice."""

    def __init__(self):
        self.checked, self.readings = [], []

    def check(self, _device, values, bad, _sampled):
        self.checked.append(bad.get("rpm", values.get("rpm")))
        if self.checked[-1] == 85 and self.checked[-2:] != [85, 85]:
            values["rpm"], bad["rpm"] = None, faults.JUMP
        return self.checked[-1] == 180

    def publish(self, _device, *reading):
        self.readings.append(reading)


class Feed(Context):
    def __init__(self, keys="", more=""):
        super().__init__()
        self.signals = TopicSignals(self)
        self.signals.configure(config_from(cnc(keys, more)).device, 0)

    def send(self, payload, at=0, retained=False):
        body = payload if isinstance(payload, bytes) else json.dumps(payload).encode()
        self.signals.tick(at)
        self.signals.receive("cnc/state", body, retained, at, START + timedelta(seconds=at))
        return self.checked[-1] if self.checked else None

    def tick(self, at):
        self.signals.tick(at)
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
        ("", b"45.1\0", 45.1),
        ("", b"\xef\xbb\xbf45.1", 45.1),
        ("", b'{"value": 45.1}\0\0', 45.1),
        ("", b'{"value": 45.1, "unit": "\xb0C", "b": nan, "c": -inf, "d": NaN, "e": 1e999}', 45.1),
        ('field = "a nan"', b'{"a nan": 2, "b": nan}', 2),
        ("", b"ON", 1),
        ("", {"value": "False"}, 0),
        ('states = { ACTIVE = 1, "*" = 0 }', b"READY", 0),
        ("fahrenheit = true", b"104", 40),
        ("raw_range = [4, 20]\nrange = [0, 160]", b"12.5", 85),
        ("raw_range = [4, 20]\nrange = [0, 160]\nlive_zero = true", b"0", "loop open: under 3.6 mA"),
        ("fault_words = [-127]", b"-127.00", "fault word -127"),
        ("bit = 2", b"5", 1),
        ('field = "values.DB1.temp"', {"values": {"DB1.temp": 4}}, 4),
        ('field = "1"', [3, 4], 4),
        ('field = "v"\nwhere = { id = 7 }', [{"id": 6, "v": 1}, {"id": "7", "v": 2}, 5], 2),
        ('field = "v"\nwhere = { id = 7 }', {"id": 7, "v": 2}, 2),
        ('field = "v"\nwhere = { id = 7 }', {"id": 6, "v": 2}, None),
        ('field = "d.v"\nwhere = { "tag.name" = "a" }', {"d": [{"tag": {"name": "a"}, "v": 2}]}, 2),
        (
            'field = "plcs.tags.v"\nwhere = { plc = "b", id = "t" }',
            {"plcs": [{"plc": name, "tags": [{"id": "t", "v": value}]} for value, name in enumerate("abc")]},
            1,
        ),
        *(('quality_field = "q"', {"value": 3, "q": good}, 3) for good in (True, 1, 192, "Good", "OK", "true")),
        *(('quality_field = "q"', {"value": 3, "q": bad}, BAD_QUALITY) for bad in (False, 0, 64, "Bad", None)),
        ('quality_field = "q"', {"q": False}, BAD_QUALITY),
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
        *(("", bad, faults.NOT_A_NUMBER) for bad in ("45".encode("utf-16-le"), b"\x005", b'"\\' * 99_999)),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_payload_gives_a_number_or_a_reason(keys, payload, expected):
    assert Feed(keys).send(payload) == expected


def test_a_value_expires_after_max_age_and_so_does_silence_from_the_start():
    feed = Feed('max_age = "10s"')
    assert feed.tick(10) == faults.EXPIRED
    assert feed.send(7, at=20) == feed.tick(29.9) == 7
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


@pytest.mark.parametrize(
    "written", [1234, True, "1970-01-01T00:20:34Z", "14:05", "03/04/2026", "yesterday", 1e300, [1], "2099-01-01 00:00"]
)
def test_a_time_that_names_no_moment_costs_only_the_time(written):
    feed = Feed()
    feed.send({"value": 4.2, "time": written})
    assert feed.readings == [({"rpm": 4.2}, {}, {})]


@pytest.fixture
def in_berlin(monkeypatch):
    monkeypatch.setenv("TZ", "CET-1")
    time.tzset()
    yield
    monkeypatch.undo()
    time.tzset()


@pytest.mark.parametrize(
    "written",
    [
        *("2026-03-02T06:00:00+01:00", "2026-03-02 06:00:00", "2026/03/02 05:00:00 UTC", "20260302T050000Z"),
        *("2026-03-02T05:00:00.0000000Z", "Mon, 02 Mar 2026 05:00:00 GMT", "1772427600", "1772427600000"),
        *(1772427600 * 1000**power for power in range(4)),
    ],
)
def test_a_lab_value_may_be_hours_old_however_its_time_is_written(written, in_berlin):
    feed = Feed()
    feed.send({"value": 4.2, "time": written})
    assert feed.readings == [({"rpm": 4.2}, {}, {"rpm": START - timedelta(hours=3)})]


def test_an_older_message_never_overrules_a_newer_one():
    chance = random.Random(1)
    for _ in range(30):
        feed = Feed()
        arrivals = sorted((made + chance.choice([0, 0, chance.uniform(0, 30)]), made) for made in range(60))
        for at, made in arrivals:
            if at < 60:
                feed.send(dated(made, made), at)
        assert feed.checked == sorted(feed.checked)
        assert feed.checked[-1] == max(made for at, made in arrivals if at < 60)


def test_a_buffer_emptied_after_the_live_value_changes_nothing():
    feed = Feed()
    feed.send(dated(90, 0))
    assert {feed.send(dated("nan" if n % 2 else 40, n - 1000), at=n / 50) for n in range(999)} == {90}


@pytest.mark.parametrize(("first", "then", "blind_s"), [(0, -3600, 3), (3600, 0, 0), (-60, -7200, 3)])
def test_a_senders_clock_that_is_set_back_hides_at_most_a_moment(first, then, blind_s):
    feed = Feed('max_age = "1h"')
    feed.send(dated(40, first))
    assert [feed.send(dated(90, then + at), at) for at in range(1, 9)] == [40] * blind_s + [90] * (8 - blind_s)


def test_a_list_of_tags_gives_each_of_the_signals_own_samples_and_no_others():
    def tags(*rows):
        return {"values": [{"id": tag, "v": v, "q": q, "t": START.timestamp() + t} for tag, v, q, t in rows]}

    feed = Feed(TAG)
    feed.send(tags(("load", 1, True, 0)))
    feed.send(tags(("rpm", 2, True, -2), ("load", 3, False, 0), ("rpm", 4, True, -1), ("rpm", 5, True, -9)))
    feed.send(tags(("load", 6, True, 0)))
    feed.send(tags(("rpm", 0, False, 0)))
    assert feed.checked == [2, 4, BAD_QUALITY]


def test_every_message_meets_the_limits_and_one_that_alarms_is_published():
    feed = Feed()
    for step, value in enumerate([40, 41, 180, 42, 43]):
        feed.send(value, at=step / 10)
    feed.tick(2)
    assert feed.checked == [40, 41, 180, 42, 43]
    assert [values["rpm"] for values, *_ in feed.readings] == [40, 180, 43]


def test_a_jump_waits_for_the_next_message_and_is_believed_if_none_comes():
    feed = Feed()
    for at, value in enumerate([41, 85, 41, 85]):
        feed.send(value, at)
    assert feed.tick(4.9) == faults.JUMP
    assert 85 not in [values["rpm"] for values, *_ in feed.readings]
    assert feed.tick(5) == 85
    assert feed.tick(63) == faults.EXPIRED


def test_a_lost_broker_faults_its_signals_at_once_and_only_evidence_restores_them():
    def after_outage(keys, retained=None):
        feed = Feed(keys)
        feed.send(0)
        feed.signals.lose(5)
        assert feed.tick(5) == faults.BUS_DOWN
        feed.signals.regain(10)
        if retained is not None:
            feed.send(retained, 10, retained=True)
        return feed.tick(12), feed.tick(60)

    assert after_outage("") == (faults.BUS_DOWN, faults.EXPIRED)
    assert after_outage("", retained=0) == (0, faults.EXPIRED)
    assert after_outage("", retained=8000) == (UNDATED, faults.EXPIRED)
    assert after_outage('max_age = "12h"') == (0, 0)


@pytest.mark.parametrize(
    ("keys", "payload"),
    [
        ('topic = "t/{}"', b"1"),
        ('topic = "t/7", field = "tags.s{}"', b'{"tags": {"s7": 1}}'),
        ('topic = "t/7", field = "tags.v", where = {{ id = {} }}', b'{"tags": [{"id": 7, "v": 1}]}'),
    ],
)
def test_a_message_is_shown_only_to_its_own_signals(keys, payload, monkeypatch):
    signals = ",".join(f'{{ name = "s{number}", {keys.format(number)} }}' for number in range(200))
    feed, shown = TopicSignals(Context()), []
    feed.configure(config_from(f'[[device]]\nname = "d"\nsignal = [{signals}]').device, 0)
    monkeypatch.setattr(TopicInput, "take", lambda one, *_: shown.append(one.signal.name))
    feed.receive("t/7", payload, False, 0, START)
    assert shown == ["s7"]


@pytest.mark.parametrize("topic", ["a/+", "", "a\\u0001", "$share/g/a", "spBv1.0/g/DDATA/n/d", "a/" * 201])
def test_a_topic_that_could_never_give_a_value_is_refused(topic):
    with pytest.raises(UserError, match="topic"):
        config_from(cnc().replace("cnc/state", topic))


def test_a_flood_gives_one_reading_a_poll_but_no_lab_result_is_lost():
    feed = Feed()
    for step in range(300):
        feed.send(dated(1000 + step, step / 100), at=step / 100)
    feed.tick(3)
    assert [values["rpm"] for values, *_ in feed.readings] == [1000, 1099, 1199, 1299]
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
async def test_values_come_through_a_broker_and_go_with_it(broker):
    client, context = broker.client(), Context()
    client.publish("cnc/state", "1", retain=True)
    config = config_from(f"[mqtt]\nport = {broker.port}\n" + cnc().replace('"cnc"', '"cnc"\npoll = "10ms"'))
    source = TopicSource(config, None, config.device)
    source.start(context)
    await until(lambda: context.checked == [UNDATED])
    client.publish("cnc/state", "8000", retain=True)
    await until(lambda: ({"rpm": 8000}, {}, {}) in context.readings)
    broker.stop()
    await until(lambda: context.readings[-1][1] == {"rpm": faults.BUS_DOWN})
    broker.start()
    await until(lambda: context.readings[-1][0] == {"rpm": 8000})
    await source.stop()
    assert context.checked == [UNDATED, 8000, faults.BUS_DOWN, 8000]


def test_a_reload_hands_on_a_fresh_value_without_lengthening_its_life():
    feed = Feed('max_age = "60s"')
    feed.send(1200)
    feed.signals.configure(config_from(cnc("high = 1000")).device, 30)
    assert (feed.tick(30), feed.checked) == (1200, [1200, 1200])
    assert feed.tick(60) == faults.EXPIRED
