"""The short paths in the paho subclass, held against paho's own."""

import contextlib
import random
import socket

import pytest
from paho.mqtt.client import Client as Paho

from edge_agent.mqtt.client import LARGEST_PAYLOAD, Client


@pytest.fixture(params=[True, False], ids=["5", "3.1.1"])
def pair(request):
    ours, theirs = socket.socketpair()
    with ours, theirs:
        acks, messages = [], []
        client = Client(ours, "id", request.param, lambda mid, code: acks.append((mid, code)))
        client.on_message = lambda _client, _data, message: messages.append((message.topic, bytes(message.payload)))
        client.connect("unused")
        theirs.setblocking(False)
        theirs.recv(1000)
        yield client, theirs, acks, messages


def written(client, theirs):
    data = b""
    while True:
        client.loop_write()
        try:
            data += theirs.recv(1 << 20)
        except BlockingIOError:
            return data


@pytest.mark.parametrize("qos", [0, 1])
def test_packets_are_pahos_byte_for_byte_even_when_the_socket_is_full(pair, qos):
    client, theirs, *_ = pair
    payloads = [random.Random(size).randbytes(size) for size in (0, 1, 110, 120, 130, 16_380, 2_100_000, 5)]
    for number, payload in enumerate(payloads):
        client.send("主轴/x".encode(), payload, qos, number % 2 == 0)
    assert client.unwritten
    ours = written(client, theirs)
    client._last_mid = 0
    for number, payload in enumerate(payloads):
        Paho.publish(client, "主轴/x", payload, qos, number % 2 == 0)
    assert ours == written(client, theirs)


def test_packet_ids_wrap_past_zero(pair):
    client, *_ = pair
    client._last_mid = 65534
    assert [client.send(b"t", b"", 1, False) for _ in range(3)] == [65535, 1, 2]


def test_packets_are_found_however_the_stream_is_cut(pair):
    client, theirs, acks, messages = pair
    chance, stream, sent_acks, sent_messages = random.Random(1), b"", [], []
    for mid in range(1, 300):
        if chance.random() < 0.7:
            sent_acks.append((mid, chance.choice([0, 0x10, 0x87])))
            code = bytes([sent_acks[-1][1]]).strip(b"\0")
            stream += bytes([0x40, 2 + len(code)]) + mid.to_bytes(2) + code
        else:
            sent_messages.append(("a/b", chance.randbytes(chance.choice([0, 5, 200, 1000]))))
            client.send(b"a/b", sent_messages[-1][1], 0, False)
            stream += written(client, theirs)
    while stream:
        size = chance.choice([1, 1, 2, 3, 50, 700])
        theirs.send(stream[:size])
        stream = stream[size:]
        client.receive()
    assert (acks, messages) == (sent_acks, sent_messages)


def test_an_oversized_message_is_cut_short_and_the_next_is_whole(pair):
    client, theirs, _, messages = pair
    client.send(b"big", b"x" * 3_000_000, 0, False)
    client.send(b"small", b"1", 0, False)
    stream = written(client, theirs)
    for start in range(0, len(stream), 16_000):
        theirs.send(stream[start : start + 16_000])
        client.receive()
    assert LARGEST_PAYLOAD < len(messages[0][1]) < 2 * LARGEST_PAYLOAD
    assert messages[1:] == [("small", b"1")]


@pytest.mark.parametrize("v5", [True, False])
def test_noise_never_raises(v5):
    chance, closed = random.Random(2), 0
    for _ in range(400):
        ours, theirs = socket.socketpair()
        with ours, theirs:
            client = Client(ours, "id", v5, lambda *_: None)
            client.connect("unused")
            size = chance.randrange(6)
            with contextlib.suppress(OSError):
                theirs.send(bytes([chance.randrange(16) << 4, size]) + chance.randbytes(size + chance.randrange(6)))
            client.receive()
            closed += client.socket() is None
    assert closed > 100
