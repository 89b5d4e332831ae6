"""How long Chromium takes to draw a long simulated history, and what that and `review` do to polling.

The history has a reading a second of each signal, and an overheat every six hours. Polls are timed at the slave.
"""

import contextlib
import itertools
import json
import tempfile
import time
import urllib.request
from collections.abc import Callable
from pathlib import Path

import msgspec
import numpy as np
from msgspec.structs import replace

from benchmarks.rigs.cli import options, show
from benchmarks.rigs.configs import HEAT, write_config
from benchmarks.rigs.process import command, cpu_s, daemon, resident_mib
from edge_agent.config.load import load_config
from edge_agent.config.settings import Config
from edge_agent.modbus.pdu import Read
from edge_agent.outputs.web.view import MOST_POINTS
from edge_agent.simulator.servers.slaves import Slaves
from edge_agent.simulator.servers.slaves_io import serve_tcp
from edge_agent.store.formats.codec import ReadingBlock, pack, to_blocks
from edge_agent.store.formats.database import Batch, Database
from edge_agent.store.reading import overview
from tests.outputs.browser import Browser
from tests.support import stored_history
from tests.support.processes import free_port, wait_for
from tests.support.servers.broker import Mosquitto

BATCH_S = 120
DRAWN = "[...document.querySelectorAll('#history svg')].filter((svg) => svg.querySelector('.trend')).length"


def write_history(config: Config, days: float) -> None:
    """Two minutes of noise, repeated on a daily swing."""
    start, noise = time.time() - days * 86400, np.random.default_rng(0)
    alarms = [
        replace(stored_history.alarm(at + after, change, signal="d1.bearing"), occurrence=str(at))
        for at in np.arange(start, time.time() - 600, 6 * 3600).tolist()
        for after, change in ((0, "raised"), (300, "cleared"))
    ]
    stored_history.record(config, *alarms)
    readings = (
        stored_history.readings(
            range(BATCH_S), device, **{name: noise.normal(45, 0.2, BATCH_S).round(1) for name in HEAT}
        )
        for device in config.devices
    )
    blocks = to_blocks(map(msgspec.json.encode, itertools.chain(*readings)))
    size, database = BATCH_S * len(blocks), Database(config.gateway.state_dir, writable=True)
    with contextlib.closing(database.sql), database.sql:
        for number in range(int(days * 86400 / BATCH_S)):
            at, swing = int(1e6 * (start + number * BATCH_S)), round(100 * np.sin(number * BATCH_S / 86400 * 2 * np.pi))
            moved: list[ReadingBlock] = [
                replace(one, start=at, firsts=[n + swing for n in one.firsts]) for one in blocks
            ]
            database.put("readings", Batch(number * size, size, 0, at, at + (BATCH_S - 1) * 10**6, pack(moved)))


def main() -> None:
    args = options(__doc__, days=30.0, signals=64).parse_args()
    units, port = range(1, args.signals // len(HEAT) + 1), free_port()
    url = f"http://127.0.0.1:{port}/"
    polls: list[float] = []

    def registers(read: Read) -> list[int]:
        if read.unit == 1:
            polls.append(time.monotonic())
        return [450 + len(polls) % 3] * read.quantity

    def measure(name: str, action: Callable[[], object]) -> None:
        first, began, cpu = len(polls), time.monotonic(), cpu_s(process.pid)
        action()
        figures = {"seconds": time.monotonic() - began, "daemon_cpu_s": cpu_s(process.pid) - cpu}
        done = len(polls)
        wait_for(lambda: len(polls) > done)
        gap_s = float(np.diff(polls[first - 1 :]).max())
        show(name, figures | {"longest_poll_gap_ms": 1000 * gap_s, "daemon_mib": resident_mib(process.pid)})

    def indexed() -> bool:
        time.sleep(5)
        with urllib.request.urlopen(
            f"{url}series?since={time.time() - 86400 * args.days}&until={time.time()}"
        ) as reply:
            return bool(json.load(reply)["whole"])

    def draw(span_s: float) -> None:
        browser.open(f"{url}#history?last={span_s}")
        wait_for(lambda: browser.evaluate(DRAWN) == min(len(units) * len(HEAT), MOST_POINTS), "the charts", 100)

    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True)))
        broker = stack.enter_context(Mosquitto(folder / "broker"))
        slaves = stack.enter_context(serve_tcp(Slaves(dict.fromkeys(units, registers), "tcp")))
        more = f'[web]\nlisten = "127.0.0.1:{port}"\n[history]\nmax_size = "10GB"\n'
        file = write_config(folder, f'tcp = "{slaves}"', broker.port, units, poll_ms=100, more=more)
        write_history(config := load_config(file), args.days)
        browser = stack.enter_context(Browser(folder / "browser"))
        browser.resize(1280, 900)
        process = stack.enter_context(daemon(file))
        wait_for(lambda: len(polls) > 5, "the first polls")
        measure("indexing the history, once", lambda: wait_for(indexed, "the overview", 3600))
        measure("at rest, polling every 100 ms", lambda: time.sleep(2))
        for hours in (8, 23, 24 * args.days):
            browser.open("about:blank")
            measure(f"opening {hours:g} h", lambda: draw(3600 * hours))  # noqa: B023
        measure("review", lambda: command("review", "--config", file, "--report", folder / "review.html"))
        sizes = {name: (config.gateway.state_dir / name).stat().st_size / 1e6 for name in ("history.db", overview.FILE)}
        show("MB", sizes)
