"""Time each command and output, as real processes, at a usual size and at ten times that, on fresh simulated data.

Prints one Markdown table. Each cell ends with the process's peak memory.
"""

import functools
import json
import random
import socket
import struct
import tempfile
import time
import timeit
import urllib.request
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
import uvloop

from benchmarks.rigs.cli import options
from benchmarks.rigs.configs import HEAT, modbus_server_table, model_tables, write_config
from benchmarks.rigs.process import Cost, command, core_share, daemon, peak_mib
from edge_agent.simulator.plants import machine
from edge_agent.simulator.servers.slaves import Slaves
from edge_agent.simulator.servers.slaves_io import serve_tcp
from edge_agent.training.methods import METHODS
from tests.support.processes import free_port, wait_for
from tests.support.rigs.mqtt_output import MqttOutputRig
from tests.support.servers.broker import Mosquitto

MODELS = Path(__file__).resolve().parents[2] / "models"
SEED = random.randrange(10**6)
WATCH_S = 20
Case = Callable[[Path, int], object]  # a scratch folder and a size in; a cell out


def shifts(rows: int, seed: int, every: int = 1) -> pd.DataFrame:
    recording = machine.record(SEED + seed, rows * every / 3600 + 0.01)
    times = np.datetime64("2026-01-05", "s") + np.arange(rows) * every
    index = pd.Index(np.datetime_as_string(times, timezone="UTC"), name="time")
    return pd.DataFrame(recording.values[::every][:rows], index, recording.names)


def csv_of(folder: Path, frame: pd.DataFrame) -> Path:
    frame.to_csv(folder / "data.csv")
    return folder / "data.csv"


def config_of(folder: Path, signals: int, slaves: object = "127.0.0.1:502", port: int = 1883, more: str = "") -> Path:
    return write_config(folder, f'tcp = "{slaves}"', port, range(1, signals // 4 + 1), more=more)


def four_machines(rows: int) -> pd.DataFrame:
    return pd.concat([shifts(rows, unit)[list(HEAT)].add_prefix(f"d{unit}.") for unit in range(1, 5)], axis=1)


def scan(_: Path, units: int) -> Cost:
    with serve_tcp(Slaves({unit: {0: 1} for unit in range(1, units + 1)}, "tcp")) as slaves:
        return command("scan", "--tcp", slaves, "--units", f"1-{units}")


def train(method: str, folder: Path, rows: int) -> Cost:
    job = ["--target", "bearing", "--inputs", "motor,coolant,rpm,load", "--steps", 10, "--method", method]
    return command("train", csv_of(folder, shifts(rows, 0, 30)), *job, "--out", folder / "model")


def predict(folder: Path, rows: int) -> Cost:
    return command("predict", MODELS / "machine-lstm", csv_of(folder, shifts(rows, 0, 20)), "--out", folder / "out.csv")


def store_unsent(folder: Path, seconds: int) -> None:
    async def record() -> None:
        async with MqttOutputRig(folder, free_port()) as box:
            for second, row in enumerate(np.tile(four_machines(seconds).to_numpy(), 4).reshape(-1, 16, 4).tolist()):
                box.at = second
                for unit, cells in enumerate(row, 1):
                    box.read(dict(zip(HEAT, cells, strict=True)), f"d{unit}")
                if second % 120 == 0:
                    await box.store.tick()

    uvloop.run(record())


def history(folder: Path, seconds: int) -> Cost:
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
        share = core_share(process.pid, WATCH_S)
        answer = f"{1000 * timeit.timeit(ask, lambda: time.sleep(1), number=1):.1f} ms a request, " if ask else ""
        return f"{100 * share:.2f}% of a core, {answer}{peak_mib(process.pid):.0f} MiB"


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

    return running(folder, signals, modbus_server_table(port, signals), ask)


def models(folder: Path, count: int) -> str:
    names = dict(zip(("bearing", "motor", "coolant", "rpm", "load"), (*HEAT, "screw"), strict=True))
    return running(folder, 4 * count, model_tables(MODELS / "machine-lstm", folder, count, names))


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
    parser = options(__doc__)
    parser.add_argument("names", nargs="*", metavar="CASE", help=f"or how its name begins: {', '.join(CASES)}")
    parser.add_argument("--usual", action="store_true", help="leave out the large size")
    args = parser.parse_args()
    names = tuple(args.names or [""])
    print("| Case | Usual size | Usual | Ten times |\n|---|---|---|---|")
    for name, (counted, usual, case) in CASES.items():
        if name.startswith(names):
            cells = [f"`{name}`", f"{usual:,} {counted}" if usual else "", "", ""]
            for column, size in enumerate(sorted({usual} if args.usual else {usual, 10 * usual}), 2):
                with tempfile.TemporaryDirectory() as folder:
                    cells[column] = str(case(Path(folder), size))
            print(f"| {' | '.join(cells)} |", flush=True)
