"""Time each command and output, as real processes, at a usual size and at ten times that, on fresh simulated data.

Prints one Markdown table. Each cell ends with the process's peak memory.
"""

import argparse
import contextlib
import functools
import json
import random
import re
import shutil
import socket
import struct
import subprocess
import sys
import tempfile
import time
import timeit
import urllib.request
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import structlog
import uvloop

sys.path.insert(0, str(Path(__file__).parents[1]))

from edge_agent.simulator.plants import machine
from edge_agent.simulator.slaves import Slaves
from edge_agent.simulator.slaves_io import serve_tcp
from edge_agent.training.methods import METHODS
from tests.support.broker import Mosquitto
from tests.support.processes import AGENT, free_port, wait_for
from tests.support.uplink import Box

MODELS = Path(__file__).resolve().parents[1] / "models"
HEAT = ("bearing", "motor", "coolant", "screw")
SEED = random.randrange(10**6)
WATCH_S = 20
Case = Callable[[Path, int], str]  # a scratch folder and a size in; a cell out


def peak_mib(pid: int) -> float:
    """From /proc, since the figure that `wait` gives starts at the parent's."""
    found = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())
    return int(found[1]) / 1024 if found else 0


def command(*words: object) -> str:
    with tempfile.TemporaryFile() as log:
        began, peak = time.perf_counter(), 0.0
        process = subprocess.Popen([*AGENT, *map(str, words)], stdout=log, stderr=log)
        while process.poll() is None:
            peak = max(peak, peak_mib(process.pid))
            time.sleep(0.005)
        log.seek(0)
        assert process.returncode == 0, log.read().decode()[-2000:]
    return f"{time.perf_counter() - began:.2f} s, {peak:.0f} MiB"


@contextlib.contextmanager
def daemon(config: Path) -> Iterator[psutil.Popen]:
    process = psutil.Popen([*AGENT, "run", "--config", config], stderr=subprocess.DEVNULL)
    try:
        yield process
    finally:
        process.terminate()
        assert process.wait() == 0


def shifts(rows: int, seed: int, every: int = 1) -> pd.DataFrame:
    recording = machine.record(SEED + seed, rows * every / 3600 + 0.01)
    times = np.datetime64("2026-01-05", "s") + np.arange(rows) * every
    index = pd.Index(np.datetime_as_string(times, timezone="UTC"), name="time")
    return pd.DataFrame(recording.values[::every][:rows], index, recording.names)


def csv_of(folder: Path, frame: pd.DataFrame) -> Path:
    frame.to_csv(folder / "data.csv")
    return folder / "data.csv"


def config_of(folder: Path, signals: int, slaves: object = "127.0.0.1:502", port: int = 1883, more: str = "") -> Path:
    """Four temperatures a device, each with a limit, polled once a second."""
    text = f'[gateway]\nname = "t"\n[mqtt]\nport = {port}\n[[bus]]\nname = "line"\ntcp = "{slaves}"\n'
    for unit in range(1, signals // 4 + 1):
        text += f'[[device]]\nname = "d{unit}"\nbus = "line"\nunit = {unit}\n'
        for address, name in enumerate(HEAT):
            text += f'[[device.signal]]\nname = "{name}"\naddress = {address}\nscale = 0.1\nhigh = 70\n'
    (folder / "agent.toml").write_text(text + more)
    return folder / "agent.toml"


def four_machines(rows: int) -> pd.DataFrame:
    return pd.concat([shifts(rows, unit)[list(HEAT)].add_prefix(f"d{unit}.") for unit in range(1, 5)], axis=1)


def scan(_: Path, units: int) -> str:
    with serve_tcp(Slaves({unit: {0: 1} for unit in range(1, units + 1)}, "tcp")) as slaves:
        return command("scan", "--tcp", slaves, "--units", f"1-{units}")


def train(method: str, folder: Path, rows: int) -> str:
    job = ["--target", "bearing", "--inputs", "motor,coolant,rpm,load", "--steps", 10, "--method", method]
    return command("train", csv_of(folder, shifts(rows, 0, 30)), *job, "--out", folder / "model")


def predict(folder: Path, rows: int) -> str:
    return command("predict", MODELS / "machine-lstm", csv_of(folder, shifts(rows, 0, 20)), "--out", folder / "out.csv")


def store_unsent(folder: Path, seconds: int) -> None:
    async def record() -> None:
        async with Box(folder, free_port()) as box:
            for second, row in enumerate(np.tile(four_machines(seconds).to_numpy(), 4).reshape(-1, 16, 4).tolist()):
                box.at = second
                for unit, cells in enumerate(row, 1):
                    box.read(dict(zip(HEAT, cells, strict=True)), f"d{unit}")
                if second % 120 == 0:
                    await box.store.tick()

    uvloop.run(record())


def history(folder: Path, seconds: int) -> str:
    store_unsent(folder, seconds)
    return command("history", "--config", config_of(folder, 64), "--out", folder / "out.csv")


def drain(folder: Path, seconds: int) -> str:
    store_unsent(folder, seconds)
    counts: list[int] = []
    with Mosquitto(folder / "broker") as broker, serve_tcp(Slaves({}, "tcp")) as slaves:
        client = broker.client("edge/t/backlog/+")
        client.paho.on_message = lambda _client, _data, message: counts.append(len(json.loads(message.payload)))
        began = time.perf_counter()
        with daemon(config_of(folder, 64, slaves, broker.port)) as process:
            wait_for(lambda: sum(counts) >= 16 * seconds, "the backlog", timeout=600)
            return f"{time.perf_counter() - began:.1f} s, {peak_mib(process.pid):.0f} MiB"


def running(folder: Path, signals: int, more: str = "", ask: Callable[[], object] | None = None) -> str:
    def registers(read) -> list[int]:
        return [round(random.gauss(400, 1)) for _ in range(read.quantity)]

    slaves = Slaves(dict.fromkeys(range(1, signals // 4 + 1), registers), "tcp")
    with (
        Mosquitto(folder / "broker") as broker,
        serve_tcp(slaves) as address,
        daemon(config_of(folder, signals, address, broker.port, more)) as process,
    ):
        time.sleep(4)
        before = cpu_s(process)
        time.sleep(WATCH_S)
        share = (cpu_s(process) - before) / WATCH_S
        answer = f"{1000 * timeit.timeit(ask, lambda: time.sleep(1), number=1):.1f} ms a request, " if ask else ""
        return f"{100 * share:.2f}% of a core, {answer}{peak_mib(process.pid):.0f} MiB"


def cpu_s(process: psutil.Popen) -> float:
    """To the nanosecond; psutil's figure has steps of 10 ms."""
    return sum(int(path.read_text().split()[0]) for path in Path(f"/proc/{process.pid}/task").glob("*/schedstat")) / 1e9


def page(folder: Path, signals: int) -> str:
    address = f"127.0.0.1:{free_port()}"
    table = f'[web]\nlisten = "{address}"'
    return running(folder, signals, table, lambda: urllib.request.urlopen(f"http://{address}/state").read())


def modbus_server(folder: Path, signals: int) -> str:
    port = free_port()

    def ask() -> None:
        with socket.create_connection(("127.0.0.1", port)) as link:
            link.sendall(struct.pack(">3H2B2H", 1, 0, 6, 1, 4, 0, 80))
            assert len(link.recv(1024)) == 169

    places = ", ".join(f'"d{1 + n // 4}.{HEAT[n % 4]}" = {16 * (n + 1)}' for n in range(signals))
    return running(folder, signals, f'[modbus_server]\nlisten = "127.0.0.1:{port}"\naddresses = {{ {places} }}', ask)


def models(folder: Path, count: int) -> str:
    """Each is a folder of its own, so none shares a session with another."""
    tables = ""
    for unit in range(1, count + 1):
        shutil.copytree(MODELS / "machine-lstm", folder / f"m{unit}")
        names = zip(("bearing", "motor", "coolant", "rpm", "load"), (*HEAT, "screw"), strict=True)
        tables += f'[[model]]\npath = "m{unit}"\n[model.signals]\n'
        tables += "".join(f'{theirs} = "d{unit}.{ours}"\n' for theirs, ours in names)
    return running(folder, 4 * count, tables)


# Name -> what is counted, the usual count, and the case.
CASES: dict[str, tuple[str, int, Case]] = {
    "--help": ("", 0, lambda *_: command("--help")),
    "check": ("signals", 64, lambda folder, size: command("check", "--config", config_of(folder, size))),
    "scan": ("TCP units", 24, scan),
    "inspect": ("rows of 9", 100_000, lambda folder, size: command("inspect", csv_of(folder, shifts(size, 0)))),
    "predict": ("rows", 5000, predict),
    "replay": (
        "rows of 16",
        86_400,
        lambda folder, size: command("replay", "--config", config_of(folder, 16), csv_of(folder, four_machines(size))),
    ),
    "history": ("s of 64 signals", 8640, history),
    "backlog": ("s of 64 signals", 8640, drain),
    "run": ("signals at 1 Hz", 16, running),
    "run-models": ("LSTM", 1, models),
    "run-page": ("signals", 16, page),
    "run-sparkplug": ("signals", 16, lambda folder, size: running(folder, size, '[sparkplug]\ngroup = "g"')),
    "run-modbus-server": ("signals", 16, modbus_server),
    **{f"train-{method}": ("rows", 2000, functools.partial(train, method)) for method in METHODS},
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="CASE", help=f"or how its name begins: {', '.join(CASES)}")
    names = tuple(parser.parse_args().names or [""])
    structlog.configure(logger_factory=structlog.ReturnLoggerFactory())
    print("| Case | Usual size | Usual | Ten times |\n|---|---|---|---|")
    for name, (counted, usual, case) in CASES.items():
        if name.startswith(names):
            cells = [f"`{name}`", f"{usual:,} {counted}" if usual else "", "", ""]
            for column, size in enumerate(sorted({usual, 10 * usual}), 2):
                with tempfile.TemporaryDirectory() as folder:
                    cells[column] = case(Path(folder), size)
            print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
