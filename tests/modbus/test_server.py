import asyncio
import contextlib
import socket
import struct

import pytest
import uvloop

from edge_agent.config.values import Endpoint
from edge_agent.core.errors import UserError
from edge_agent.modbus import server
from edge_agent.modbus.framing import Tcp
from tests.support.processes import free_port

READ = bytes.fromhex("04 0001 0002")


def serve(scenario):
    """Run `scenario(connect)` against a server whose first 200 registers hold their own address."""
    endpoint, writers = Endpoint(("127.0.0.1", free_port())), []

    def read(address, quantity):
        return struct.pack(f">{quantity}H", *range(address, address + quantity)) if address + quantity <= 200 else None

    async def connect():
        reader, writer = await asyncio.open_connection(*endpoint)
        writers.append(writer)
        return reader, writer

    async def main():
        registers = server.RegisterServer(endpoint, read)
        await registers.start()
        try:
            await scenario(connect)
        finally:
            await registers.stop()
            for writer in writers:
                writer.close()

    uvloop.run(main())


async def ask(client, pdu, unit=1):
    reader, writer = client
    writer.write(Tcp().wrap(unit, pdu, 77))
    number, _, length, replier = Tcp.HEADER.unpack(await reader.readexactly(7))
    assert (number, replier) == (77, unit)
    return (await reader.readexactly(length - 1)).hex()


@pytest.mark.parametrize(
    ("pdu", "unit", "reply"),
    [
        ("04 0001 0002", 1, "040400010002"),
        ("03 0001 0001", 255, "03020001"),
        ("04 00c7 0002", 1, "8402"),
        ("04 0000 007e", 1, "8403"),
        ("04 00", 1, "8403"),
        ("06 0001 0002", 1, "8601"),
        ("10 0001 0001 02 0000", 1, "9001"),
        ("04 0001 0002", 9, "840a"),
    ],
)
def test_it_answers_reads_and_refuses_the_rest(pdu, unit, reply):
    async def scenario(connect):
        assert await ask(await connect(), bytes.fromhex(pdu), unit) == reply

    serve(scenario)


def test_idle_clients_make_room_and_a_working_one_keeps_its_place():
    async def scenario(connect):
        working = await connect()
        await ask(working, READ)
        idle = [await connect() for _ in range(server.MOST_CLIENTS + 5)]
        assert await ask(idle[-1], READ) == await ask(working, READ) == "040400010002"
        with contextlib.suppress(ConnectionResetError):
            assert await idle[0][0].read() == b""

    serve(scenario)


def test_a_flood_is_paced_and_nonsense_is_dropped_while_others_are_served():
    async def scenario(connect):
        (flood_reader, flood), (lost_reader, lost) = await connect(), await connect()
        flood.write(Tcp().wrap(1, READ) * 100_000)
        lost.write(b"GET / HTTP/1.1\r\n\r\n")
        assert await lost_reader.read() == b""
        assert await ask(await connect(), READ) == "040400010002"
        assert await flood_reader.readexactly(13 * 50) == Tcp().wrap(1, bytes.fromhex("040400010002")) * 50

    serve(scenario)


def test_a_port_in_use_is_the_users_error():
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(UserError, match="cannot listen"):
        uvloop.run(server.RegisterServer(Endpoint(taken.getsockname()), lambda *_: None).start())
