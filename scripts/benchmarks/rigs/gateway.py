"""A gateway seen from outside: emulated slaves in, a real Mosquitto out, all on loopback. Needs mosquitto-clients.

Every register value encodes its unit, address and read count, so each published value is traced to the reply it came
from. One published again as a new reading is stale, and counts as wrong.
"""

import argparse
import contextlib
import json
import shlex
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Self

from benchmarks.rigs.configs import write_config
from benchmarks.rigs.fieldbus import Bus, RtuLine, trace, traceable
from benchmarks.rigs.process import daemon
from tests.support.processes import AGENT
from tests.support.servers.broker import Mosquitto

BLOCK = 8
TRACED = BLOCK // 2  # the odd registers of a block carry its read count
BASELINE = [sys.executable, str(Path(__file__).with_name("baseline_script.py"))]
now = time.monotonic
Sample = tuple[int, int, int]  # unit, read count, address


def add_agent(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--agent", default=AGENT, type=shlex.split, help="another command that takes `run --config`")
    parser.add_argument("--baseline", dest="agent", action="store_const", const=BASELINE, help="the plain script")


class Run:
    """A broker, a subscriber and the gateway, alive for a `with` block; the figures are read after it."""

    def __init__(self, command: list[str], bus: Bus, poll_ms: int, blocks: Sequence[int] = (0,)) -> None:
        self.command, self.bus, self.poll_ms, self.blocks = command, bus, poll_ms, blocks
        self.arrived: dict[Sample, float] = {}
        self.published_as: dict[Sample, int | None] = {}
        self.wrong = self.forecasts = 0

    def start_gateway(self) -> None:
        self.gateway = self.stack.enter_context(daemon(self.config, self.command))

    def wait(self, seconds: float) -> float:
        time.sleep(seconds)
        if self.gateway.poll() is not None:
            raise SystemExit("the gateway exited")
        return now()

    def __enter__(self) -> Self:
        with contextlib.ExitStack() as self.stack:
            folder = Path(self.stack.enter_context(tempfile.TemporaryDirectory()))
            self.stack.enter_context(self.bus)
            settings = "allow_anonymous true\nqueue_qos0_messages true\nmax_inflight_messages 1000"
            self.broker = self.stack.enter_context(Mosquitto(folder / "broker", settings))
            self.config, self.heard = self.write_config(folder), folder / "heard.log"
            self.subscribe()
            started = now()
            self.start_gateway()
            while not self.heard.stat().st_size:
                if self.wait(0.02) > started + 60:
                    raise SystemExit("nothing was published in a minute")
            self.first_message_s = now() - started
            self.stack = self.stack.pop_all()
        return self

    def write_config(self, folder: Path) -> Path:
        if isinstance(self.bus, RtuLine):
            link = f'serial = "{self.bus.path}"\nbaud = {round(10 / self.bus.char)}'
        else:
            link = f'tcp = "127.0.0.1:{self.bus.port}"'
        addresses = [first + n for first in self.blocks for n in range(BLOCK)]
        signals = [f'name = "r{n}", address = {n}, type = "uint16"' for n in addresses]
        signals[0] += ", high = 65534"
        link += '\ntimeout = "200ms"'
        return write_config(folder, link, self.broker.port, self.bus.faults, signals, self.poll_ms)

    def subscribe(self) -> None:
        """In a process of its own, so that it takes no time from the slaves' thread."""
        words = f"mosquitto_sub -h 127.0.0.1 -p {self.broker.port} -c -i judge -q 1 -F '%U %t %p'"
        words += " -t edge/+/readings/+ -t edge/+/backlog/+ -t edge/+/forecast/+"
        with self.heard.open("wb") as out:
            subscriber = self.stack.enter_context(subprocess.Popen(shlex.split(words), stdout=out, stderr=out))
        self.stack.callback(subscriber.kill)
        time.sleep(0.3)

    def __exit__(self, *_: object) -> None:
        with self.stack:
            lines = self.heard.read_text().split("\n")[:-1]
        self.replies = {
            (reply.unit, reply.seq, address): reply
            for reply in self.bus.replies
            for address in range(reply.address | 1, reply.address + reply.count, 2)
        }
        wall_offset = time.time() - now()
        for stamp, topic, body in (line.split(" ", 2) for line in lines if line[:1].isdigit()):
            if "/forecast/" in topic:
                self.forecasts += 1
                continue
            payload = json.loads(body)
            for reading in payload if "/backlog/" in topic else [payload]:
                self.judge(int(topic.rpartition("/d")[2]), reading, float(stamp) - wall_offset)

    def judge(self, unit: int, reading: dict, at: float) -> None:
        values = {int(name[1:]): int(value) for name, value in reading["values"].items() if value is not None}
        for address, value in values.items():
            if address % 2 == 0:
                self.wrong += value != traceable(unit, address, 0)
                continue
            sample, seq = (unit, trace(unit, address, value), address), reading.get("seq")
            if sample in self.replies and self.published_as.setdefault(sample, seq) == seq:
                self.arrived.setdefault(sample, at)
            else:
                self.wrong += 1

    def served(self, start: float, end: float) -> list[Sample]:
        return [sample for sample, reply in self.replies.items() if start <= reply.at < end]

    def delivered(self, start: float, end: float) -> list[Sample]:
        return [sample for sample in self.served(start, end) if sample in self.arrived]
