"""What each output costs the real daemon, and what crowds of clients do to its polling. The devices are simulated.

Each device has four signals with limits, all changing, and is polled ten times a second. Polls are timed at the slave.
"""

import argparse
import asyncio
import contextlib
import itertools
import multiprocessing
import statistics
import struct
import tempfile
import time
import urllib.request
from collections.abc import Awaitable, Callable
from pathlib import Path

from benchmarks.rigs.cli import options
from benchmarks.rigs.configs import modbus_server_table, write_config
from benchmarks.rigs.process import core_share, daemon, resident_mib
from edge_agent.modbus.pdu import Read
from edge_agent.outputs.sparkplug.payloads import BOOLEAN, REBIRTH, Metric, encode
from edge_agent.simulator.servers.slaves import Slaves
from edge_agent.simulator.servers.slaves_io import serve_tcp
from tests.support.processes import free_port, wait_for
from tests.support.servers.broker import Mosquitto

WEB, MODBUS = free_port(), free_port()
CROWD = 200
Client = Callable[[asyncio.StreamReader, asyncio.StreamWriter], Awaitable[None]]


def http_client(path: str) -> Client:
    async def ask(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        writer.write(f"GET {path} HTTP/1.1\r\nHost: localhost\r\n\r\n".encode())
        head = await reader.readuntil(b"\r\n\r\n")
        await reader.readexactly(int(head.partition(b"Content-Length: ")[2].split()[0]))

    return ask


async def never_reads(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    writer.write(b"GET /state HTTP/1.1\r\nHost: localhost\r\n\r\n" * 20)
    await writer.drain()
    await asyncio.sleep(1)


async def never_finishes(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    writer.write(b"G")
    await writer.drain()
    await asyncio.sleep(1)


async def modbus_client(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    writer.write(struct.pack(">3H2B2H", 1, 0, 6, 1, 4, 0, 80))
    await reader.readexactly(9 + 160)


def crowd(port: int, clients: list[Client], count: int) -> None:
    async def keep_asking(client: Client) -> None:
        while True:
            with contextlib.suppress(OSError, EOFError):
                reader, writer = await asyncio.open_connection("127.0.0.1", port)
                with contextlib.closing(writer):
                    while True:
                        await client(reader, writer)
            await asyncio.sleep(0.01)

    async def run() -> None:
        await asyncio.gather(*map(keep_asking, itertools.islice(itertools.cycle(clients), count)))

    asyncio.run(run())


def restless_hosts(broker: Mosquitto) -> None:
    client = broker.client("none")
    while True:
        client.publish("spBv1.0/bench/NCMD/t", encode([Metric(REBIRTH, BOOLEAN, True, 1)], None))
        client.publish("homeassistant/status", "online")


def measure(name: str, pid: int, polls: list[float], args: argparse.Namespace) -> None:
    time.sleep(args.settle)
    polls.clear()
    share, times = core_share(pid, args.seconds), list(polls)
    longest = max(later - earlier for earlier, later in itertools.pairwise(times))
    rate, memory = (len(times) - 1) / (times[-1] - times[0]), resident_mib(pid)
    print(f"{name:34} {rate:8.2f} {1000 * longest:14.0f} {100 * share:6.1f} {memory:6.0f}", flush=True)


def time_request(path: str) -> None:
    took = []
    for _ in range(9):
        time.sleep(0.3)  # long enough for a fresh snapshot
        began = time.perf_counter()
        with urllib.request.urlopen(f"http://127.0.0.1:{WEB}{path}") as reply:
            size = len(reply.read())
        took.append(time.perf_counter() - began)
    print(f"  GET {path}: {1000 * statistics.median(took):.1f} ms, {size / 1000:.0f} kB")


def main() -> None:
    args = options(__doc__, devices=4, seconds=4.0, settle=3.0).parse_args()
    devices, units = args.devices, range(1, args.devices + 1)
    outputs = {
        "web": f'[web]\nlisten = "127.0.0.1:{WEB}"\n',
        "home_assistant": "[home_assistant]\n",
        "sparkplug": '[sparkplug]\ngroup = "bench"\n',
        "modbus_server": modbus_server_table(MODBUS, 4 * devices),
    }
    polls: list[float] = []

    def registers(read: Read) -> list[int]:
        if read.unit == devices and read.quantity == 4:
            polls.append(time.monotonic())
        return [400 + int(time.monotonic() * 10) % 5] * read.quantity

    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        broker = stack.enter_context(Mosquitto(folder / "broker"))
        slaves = stack.enter_context(serve_tcp(Slaves(dict.fromkeys(units, registers), "tcp")))
        print(f"{f'{4 * devices} signals':34} {'polls/s':>8} {'longest gap ms':>14} {'CPU %':>6} {'MiB':>6}")
        for name, tables in {"no output": "", **outputs, "all four": "".join(outputs.values())}.items():
            home = Path(tempfile.mkdtemp(dir=folder))
            config = write_config(home, f'tcp = "{slaves}"', broker.port, units, poll_ms=100, more=tables)
            process = stack.enter_context(daemon(config))
            polls.clear()
            wait_for(lambda: polls, "the first poll")
            measure(name, process.pid, polls, args)
            if name != "all four":
                process.terminate()
                process.wait()
        time_request("/state")
        time_request("/metrics")
        busy = [http_client("/state"), http_client("/metrics")]
        for name, target, *arguments in (
            ("100 busy HTTP clients", crowd, WEB, busy, CROWD // 2),
            (f"{CROWD} busy HTTP clients", crowd, WEB, busy, CROWD),
            (f"{CROWD} slow HTTP clients", crowd, WEB, [never_reads, never_finishes], CROWD),
            ("30 busy Modbus clients", crowd, MODBUS, [modbus_client], 30),
            (f"{CROWD} busy Modbus clients", crowd, MODBUS, [modbus_client], CROWD),
            ("endless rebirth requests", restless_hosts, broker),
        ):
            others = multiprocessing.get_context("fork").Process(target=target, args=arguments, daemon=True)
            others.start()
            measure(f"+ {name}", process.pid, polls, args)
            assert others.is_alive(), f"{name}: the clients failed"
            others.kill()
