import asyncio
import json
import threading

import msgspec
import pytest

from edge_agent.core.events import Estimate, Forecast
from edge_agent.mqtt import connection
from edge_agent.store import log, store
from edge_agent.store.reading.history import HistoryReader
from tests.support.event_loop import on_loop, until
from tests.support.rigs.mqtt_output import START, MqttOutputRig, alarm, backlog, live
from tests.support.servers.broker import Mosquitto
from tests.support.servers.relay import Relay


def statuses(client):
    return [message.payload for message in client.raw("edge/t/status")]


def event_ids(client):
    return list(dict.fromkeys(event["id"] for event in client.payloads("edge/t/events")))


@pytest.mark.parametrize("settings", ['version = "5"', 'version = "3.1.1"'])
@on_loop
async def test_each_kind_of_event_reaches_its_topic(broker, tmp_path, settings):
    client = broker.client()
    path = dict.fromkeys(("horizon_s", "value", "low", "high"), (1.0,))
    async with MqttOutputRig(tmp_path, broker.port, settings) as box:
        reading = box.read({"a": 1.5, "b": None}, faults={"b": "no reply"})  # before the connection is up
        box.publish(Forecast(signal="head.a", time=START, model="m", outlook="safe", time_to_limit_s=None, **path))
        box.publish(Estimate(time=START, model="m", target="acid", value=float("nan"), low=None, high=None))
        box.publish(alarm(1))
        await until(lambda: event_ids(client))
    await until(lambda: statuses(client) == [b"online", b"offline"])
    assert client.payloads("edge/t/readings/head") == [json.loads(msgspec.json.encode(reading))]
    assert client.payloads("edge/t/forecast/head.a")[0]["outlook"] == "safe"
    assert client.payloads("edge/t/estimate/m.acid")[0]["value"] is None
    assert box.announced == [alarm(1)]
    assert not backlog(client)
    late = broker.client()
    retained = await until(lambda: len(late.messages) >= 2 and {message.topic for message in late.messages})
    assert retained == {"edge/t/status", "edge/t/alarm/head.bearing/overheat"}


@on_loop
async def test_an_outage_across_a_restart_is_delivered_in_order_with_alarms_first(broker, tmp_path):
    client = broker.client()
    with Relay(broker.port) as link:
        link.cut()
        missed = []
        for run in range(2):
            async with MqttOutputRig(tmp_path, link.port) as box:
                for second in range(300):
                    missed += [box.read(), box.read({"rpm": second}, "drive")]
                    if second % 50 == 0:
                        box.publish(alarm(run * 300 + second))
                        await box.pass_time(50)
    async with MqttOutputRig(tmp_path, broker.port) as box:
        assert box.health().pending == 1200 + 12
        fresh = box.read()
        await box.drained()
        assert box.health().dropped == 0
    await until(lambda: b"offline" in statuses(client))
    for device in ("head", "drive"):
        sent = [reading for message in client.payloads(f"edge/t/backlog/{device}") for reading in message]
        assert sent == [json.loads(msgspec.json.encode(one)) for one in missed if one.device == device]
    assert live(client) == [fresh.seq]
    assert event_ids(client) == [f"a-{number}" for number in range(0, 600, 50)]
    kinds = [message.topic.split("/")[2] for message in client.messages]
    assert "events" not in kinds[kinds.index("backlog") :]
    async with MqttOutputRig(tmp_path, broker.port) as box:
        assert box.health().pending == 0


@on_loop
async def test_a_broker_restart_loses_nothing_and_restores_what_was_retained(broker, tmp_path):
    async with MqttOutputRig(tmp_path, broker.port) as box:
        box.publish(alarm(1))
        await box.drained()
        broker.stop()
        (broker.folder / "mosquitto.db").unlink()
        await box.connected(False)
        missed = [box.read().seq for _ in range(50)]
        broker.start()
        client = broker.client()  # before the loop runs again, so before the uplink is back
        await until(lambda: backlog(client) == missed)
    assert client.payloads("edge/t/alarm/#")[0]["active"]
    assert statuses(client)[0] == b"online"


@on_loop
async def test_a_link_that_dies_without_closing_is_noticed(broker, tmp_path):
    client = broker.client()
    with Relay(broker.port) as link:
        async with MqttOutputRig(tmp_path, link.port, 'keepalive = "2s"\nversion = "5"') as box:
            before = box.read().seq
            await box.drained()
            link.cut()
            swallowed = [box.read().seq for _ in range(30)]  # more than the broker's window
            link.mend()
            await box.pass_time(1)
            await box.pass_time(1)
            assert [one.seq for one in HistoryReader(box.store.folder).readings()] == [before, *swallowed]
            await until(lambda: backlog(client)[-30:] == swallowed)
    assert set(live(client)) <= {before}


@on_loop
async def test_a_burst_past_the_queue_goes_to_the_backlog(broker, tmp_path, monkeypatch):
    monkeypatch.setattr(connection, "MOST_WAITING", 20)
    client = broker.client()
    async with MqttOutputRig(tmp_path, broker.port) as box:
        await box.connected()
        seqs = [box.read().seq for _ in range(500)]
        await until(lambda: sorted(live(client) + backlog(client)) == seqs)
    assert backlog(client) == sorted(backlog(client)) != []
    assert live(client) == sorted(live(client))


@on_loop
async def test_qos_0_applies_to_live_data_only(broker, tmp_path):
    client = broker.client()
    async with MqttOutputRig(tmp_path, broker.port, "qos = 0") as box:
        await box.connected()
        box.read()
        box.publish(alarm(1))
        await until(lambda: event_ids(client))
    assert [client.raw(f"edge/t/{topic}")[0].qos for topic in ("readings/head", "events")] == [0, 1]


@pytest.mark.parametrize(
    ("limit", "version"), [("max_packet_size", "5"), ("max_packet_size", "3.1.1"), ("message_size_limit", "5")]
)
@on_loop
async def test_the_backlog_shrinks_to_the_brokers_size_limit(tmp_path, limit, version):
    with Mosquitto(tmp_path / "broker", f"allow_anonymous true\n{limit} 2000") as broker:
        async with MqttOutputRig(tmp_path, broker.port) as box:
            missed = [box.read().seq for _ in range(300)]
        client = broker.client()
        async with MqttOutputRig(tmp_path, broker.port, f'version = "{version}"'):
            await until(lambda: backlog(client) == missed)


@on_loop
async def test_a_refused_publish_is_named_and_kept_and_blocks_no_other_device(tmp_path, logs):
    acl = tmp_path / "acl"
    acl.write_text("topic read #\ntopic write edge/t/+/drive\ntopic write edge/t/status\n")
    with Mosquitto(tmp_path / "broker", f"allow_anonymous true\nacl_file {acl}") as broker:
        client = broker.client()
        async with MqttOutputRig(tmp_path, broker.port) as box:
            refused, allowed = [box.read().seq], [box.read(device="drive").seq]
        async with MqttOutputRig(tmp_path, broker.port) as box:
            await box.connected()
            refused += [box.read().seq for _ in range(5)]
            box.publish(alarm(1))
            await until(lambda: backlog(client, "drive") == allowed and box.health().pending == 7)
            await until(lambda: any(line.get("topic") == "edge/t/events" for line in logs))
            assert {"Not authorized"} == {line["reason"] for line in logs if "topic" in line}
            assert box.health().refused >= 3
            acl.write_text("topic readwrite #\n")
            broker.process.send_signal(1)
            await until(lambda: sorted(backlog(client)) == refused and event_ids(client) == ["a-1"])
            await until(lambda: client.payloads("edge/t/alarm/#"))


@on_loop
async def test_an_alarm_is_on_disk_before_it_is_announced(broker, tmp_path, monkeypatch):
    monkeypatch.setattr(store, "ALARM_WAITS_S", 60)
    client = broker.client()
    async with MqttOutputRig(tmp_path, broker.port) as box:
        await box.connected()
        disk = threading.Event()
        box.store._writer._disk_thread.run(disk.wait)
        box.publish(alarm(1))
        box.read()
        await until(lambda: live(client))
        assert not (box.announced or client.raw("edge/t/alarm/#") or event_ids(client))
        disk.set()
        await until(lambda: box.announced)
        assert len(list(HistoryReader(box.store.folder).payloads("events"))) == 1


@on_loop
async def test_a_hung_disk_holds_up_neither_alarms_nor_readings(broker, tmp_path, monkeypatch):
    monkeypatch.setattr(store, "MOST_HELD_BYTES", 1000)
    monkeypatch.setattr(store, "TICK_S", 0.02)
    client = broker.client()
    async with MqttOutputRig(tmp_path, broker.port) as box:
        disk = threading.Event()
        box.store._writer._disk_thread.run(disk.wait)
        box.publish(alarm(1))
        box.publish(alarm(2, change="cleared"))
        await until(lambda: event_ids(client) == ["a-1", "a-2"])
        seqs = [box.read().seq for _ in range(50)]
        box.at += 60
        await until(lambda: live(client) == seqs and box.conditions[-1].active and box.store.dropped == 50)
        assert "does not answer" in box.conditions[-1].message
        disk.set()
        await until(lambda: not box.conditions[-1].active)


@on_loop
async def test_more_events_than_memory_holds_arrive_in_order(broker, tmp_path, monkeypatch):
    monkeypatch.setattr(log, "MOST_HELD_EVENTS", 10)
    client = broker.client()
    broker.stop()
    async with MqttOutputRig(tmp_path, broker.port) as box:
        for number in range(130):
            box.publish(alarm(number))
        await box.store.flush()
        broker.start()
        await until(lambda: event_ids(client) == [f"a-{number}" for number in range(130)])
        assert box.health().dropped == 0


@on_loop
async def test_retained_alarms_that_are_removed_or_unknown_are_cleared(broker, tmp_path):
    client = broker.client()
    client.publish("edge/t/alarm/forgotten.signal/overheat", {"active": True}, retain=True)
    async with MqttOutputRig(tmp_path, broker.port) as box:
        box.publish(alarm(1, "head.old"))
        box.publish(alarm(2))
        await box.drained()
        await until(lambda: client.raw("edge/t/alarm/forgotten.signal/overheat")[-1].payload == b"")
    async with MqttOutputRig(tmp_path, broker.port) as box:  # it stops before it has connected
        box.store.append(alarm(3, "head.old", "removed"))
    async with MqttOutputRig(tmp_path, broker.port) as box:
        assert box.store.standing_alarms() == [alarm(2)]
        await box.drained()
    late = broker.client()
    late.publish("end", "1")
    await until(lambda: late.raw("end"))
    assert [message.topic for message in late.raw("edge/t/alarm/#")] == ["edge/t/alarm/head.bearing/overheat"]


@on_loop
async def test_a_reload_reconnects_only_when_it_must_and_leaves_nothing_under_an_old_name(broker, tmp_path):
    client = broker.client()
    async with MqttOutputRig(tmp_path, broker.port) as box:
        box.publish(alarm(1))
        await box.drained()
        await box.reconfigure(box.configured('commands = ["test-alarm"]'))
        await asyncio.to_thread(client.publish, "edge/t/command/test-alarm", "")
        await until(lambda: box.commands)
        assert statuses(client) == [b"online"]
        await box.reconfigure(box.configured(name="new"))
        await until(lambda: client.payloads("edge/new/alarm/#"))
        late = broker.client()
        late.publish("end", "1")
        await until(lambda: late.raw("end"))
        assert not [(message.topic, message.payload) for message in late.raw("edge/t/#")]
        assert late.raw("edge/new/status")[0].payload == b"online"
