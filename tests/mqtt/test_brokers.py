"""Brokers with limits of their own, and peers that misbehave."""

import asyncio
import random
import socket
import time

import pytest

from edge_agent.mqtt import session
from edge_agent.mqtt.connection import Connection
from edge_agent.mqtt.refusals import SIZE_LIMIT_HOLDS_S, SizeLimit
from tests.outputs.plant import health
from tests.support.configs import config_from
from tests.support.event_loop import on_loop, until
from tests.support.rigs.mqtt_output import MqttOutputRig
from tests.support.rigs.pipeline import head
from tests.support.servers.broker import Mosquitto
from tests.support.servers.relay import Relay

CONNACK = b"\x20\x03\x00\x00\x00"
PUBLISH, SUBSCRIBE, UNSUBSCRIBE, PINGREQ = 3, 8, 10, 12


def connection(port, settings="", **options):
    link = Connection(config_from(f"[mqtt]\nport = {port}\n{settings}\n{head()}"), **options)
    link.start()
    return link


class Recorder:
    """Accepts any login, sends `greeting`, answers nothing more, and notes each packet's type, body and time."""

    def __init__(self, greeting=CONNACK):
        self.greeting, self.packets, self.connects = greeting, [], 0

    async def __aenter__(self):
        self.server = await asyncio.start_server(self.serve, sock=socket.create_server(("127.0.0.1", 0)))
        self.port = self.server.sockets[0].getsockname()[1]
        return self

    async def __aexit__(self, *_):
        self.server.close()

    async def serve(self, reader, writer):
        self.connects += 1
        writer.write(self.greeting() if callable(self.greeting) else self.greeting)
        try:
            while True:
                kind, size = await reader.readexactly(2)
                self.packets.append((kind >> 4, await reader.readexactly(size), time.monotonic()))
        except EOFError, OSError:
            writer.close()

    def of(self, kind):
        return [packet for packet in self.packets if packet[0] == kind]


@pytest.mark.parametrize("version", ["5", "3.1.1"])
@pytest.mark.parametrize("limits", ["retain_available false", "max_qos 0", "retain_available false\nmax_qos 0"])
@on_loop
async def test_a_broker_without_retain_or_qos_1_gets_everything_without(tmp_path, logs, limits, version):
    with Mosquitto(tmp_path, f"allow_anonymous true\n{limits}") as broker:
        client = broker.client()
        link = connection(broker.port, f'version = "{version}"', will=lambda: ("will", b"gone"), retain_will=True)
        await until(lambda: link.connected)
        assert await asyncio.gather(*(link.deliver("alarm", b"%d" % n, True) for n in range(300))) == [None] * 300
        await link.stop()
        await until(lambda: len(client.raw("alarm")) == 300)
    said = " ".join(line["event"] for line in logs)
    assert ("retains no" in said, "only QoS 0" in said) == ("retain" in limits, "qos" in limits)
    assert "password" not in str(logs)


@on_loop
async def test_without_qos_1_what_a_dead_link_swallowed_is_still_owed(tmp_path):
    undelivered = []
    with Mosquitto(tmp_path, "allow_anonymous true\nmax_qos 0") as broker, Relay(broker.port) as relay:
        link = connection(relay.port, 'keepalive = "2s"', on_undelivered=undelivered.append)
        link.publish("a", b"", 1, receipt="arrives")
        await until(lambda: link.connected and not link.receipts())
        relay.cut()
        link.publish("a", b"", 1, receipt="swallowed")
        assert await until(lambda: undelivered) == ["swallowed"]
        await link.stop()


@on_loop
async def test_the_brokers_keep_alive_replaces_ours():
    async with Recorder(b"\x20\x06\x00\x00\x03\x13\x00\x01") as broker:  # Server Keep Alive: 1 s
        link = connection(broker.port, 'keepalive = "1h"')
        await until(lambda: broker.of(PINGREQ))
        await link.stop()


@on_loop
async def test_subscriptions_and_messages_stay_within_the_quotas_of_aws_iot(monkeypatch):
    monkeypatch.setattr(session, "GOODBYE_S", 0)
    assert config_from(f'[mqtt]\nhost = "a1-ats.iot.eu-west-1.amazonaws.com"\n{head()}').mqtt.rate_limit == 100
    async with Recorder() as broker:
        link = connection(broker.port, "max_rate = 100")
        undo = link.listen([f"in/{number}" for number in range(20)], print)
        await until(lambda: link.connected)
        undo()
        began = time.monotonic()
        taken = [link.publish("out", b"", 1, receipt="reading") for _ in range(150)]
        await until(lambda: len(broker.of(PUBLISH)) > 30)
        await link.stop()
    for kind in (SUBSCRIBE, UNSUBSCRIBE):
        assert [body.count(b"in/") for _, body, _ in broker.of(kind)] == [8, 8, 4]
    assert broker.of(PUBLISH)[30][2] - began >= 0.3
    assert 100 <= sum(taken) < 150  # about a second's worth waits, and the rest is left to the backlog


@on_loop
async def test_a_size_limit_that_the_broker_does_not_state_is_learned(tmp_path, logs):
    with Mosquitto(tmp_path, "allow_anonymous true\nmax_packet_size 2000") as broker:
        link = connection(broker.port, 'version = "3.1.1"')
        outcomes = []
        for size in (3000, 3010, 2990, 1500):
            await until(lambda: link.connected)
            outcomes.append(await link.deliver("health", b"x" * size))
        await link.stop()
    assert outcomes == [session.LOST, session.LOST, session.TOO_LARGE, None]
    assert "Raise its size limit" in str(logs)


def test_one_loss_sets_no_size_limit_and_a_limit_is_not_for_ever():
    limit = SizeLimit()
    assert not any(limit.session_ended(*sizes, at=0) for sizes in [(0, 5000), (0, 0), (0, 5000), (6000, 5000)])
    assert [limit.session_ended(0, 10_000, at=0) for _ in range(2)] == [False, True]
    assert (limit.get(1), limit.get(SIZE_LIMIT_HOLDS_S)) == (9000, None)


@on_loop
async def test_a_probed_link_is_given_up_when_it_falls_silent(logs):
    async with Recorder() as broker:
        link = connection(broker.port, 'keepalive = "2s"', probe=True)
        await until(lambda: "acknowledged nothing" in str(logs) or "ping" in str(logs))
        await link.stop()
    assert broker.of(UNSUBSCRIBE)


@on_loop
async def test_a_flood_is_read_in_turns_and_whole():
    count, heard, turns = 10 * session.MESSAGES_PER_TURN, [], set()
    async with Recorder(CONNACK + b"\x30\x05\x00\x01a\x001" * count) as broker:
        link = connection(broker.port)
        link.listen(["a"], lambda *message: heard.append(message))
        while len(heard) < count:
            turns.add(len(heard))
            await asyncio.sleep(0)
        await link.stop()
    assert len(turns) >= 4


@pytest.mark.parametrize("retained", [False, True])
@on_loop
async def test_a_reader_that_stays_behind_drops_the_old_messages_unless_they_are_the_retained(logs, retained):
    heard, packet = [], bytes([0x30 | retained]) + b"\x05\x00\x01a\x001"
    async with Recorder(CONNACK + packet * 30 * session.MESSAGES_PER_TURN) as broker:
        link = connection(broker.port)
        link.listen(["a"], lambda *message: heard.append(message))
        while not heard:
            await asyncio.sleep(0)
        link._session.check(patience_s=0, probe=False)
        assert link.connected == retained
        await link.stop()


@on_loop
async def test_noise_from_the_broker_only_ends_the_session(monkeypatch):
    monkeypatch.setattr("edge_agent.mqtt.connection.RETRY_S", 0)
    chance, escaped = random.Random(2), []
    asyncio.get_running_loop().set_exception_handler(lambda _, context: escaped.append(context))

    def noise():
        size = chance.randrange(6)
        return CONNACK + bytes([chance.randrange(16) << 4, size]) + chance.randbytes(size) + b"\0\0"

    async with Recorder(noise) as broker:
        link = connection(broker.port)
        await until(lambda: broker.connects > 100)
        await link.stop()
    assert not escaped


@pytest.mark.parametrize(
    ("limit", "version"), [("max_packet_size", "5"), ("max_packet_size", "3.1.1"), ("message_size_limit", "5")]
)
@on_loop
async def test_a_health_message_too_large_for_the_broker_goes_without_its_details(tmp_path, limit, version):
    large = health()
    large.models *= 50
    with Mosquitto(tmp_path / "broker", f"allow_anonymous true\n{limit} 2000") as broker:
        client = broker.client("edge/t/health")
        async with MqttOutputRig(tmp_path, broker.port, f'version = "{version}"') as box:
            await until(lambda: client.messages or box.publish(large))
    assert [client.payloads("#")[0][key] for key in ("models", "clock_synced")] == [[], True]
