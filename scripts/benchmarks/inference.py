"""Time one inference step of each method beside the usual ONNX Runtime code on the same files.

The usual code keeps a deque of rows, makes an array of it, and calls `run` on a default session. The models are
trained on the simulated machine. "answer" runs from the last sample to the network's outputs; "in all" adds what is
done ahead of time for the next step; "of 32" is a stream's share of the answer in a batch. Times are medians, in
microseconds. With --memory, a real daemon then runs ten copies of each model, and its resident memory is shown.
"""

import socket
import statistics
import tempfile
import time
from collections import deque
from collections.abc import Callable
from pathlib import Path

import numpy as np
from onnxruntime import InferenceSession

from benchmarks.rigs.cli import options
from benchmarks.rigs.configs import model_tables, write_config
from benchmarks.rigs.process import daemon, resident_mib
from edge_agent.core.manifest import AHEAD_FILE, MODEL_FILE, read_manifest
from edge_agent.inference.runner import NEXT, WINDOW, Runner
from edge_agent.simulator.plants import machine
from edge_agent.simulator.servers.slaves import Slaves
from edge_agent.simulator.servers.slaves_io import serve_tcp
from edge_agent.training.methods import METHODS
from edge_agent.training.options import TrainingOptions

ROUNDS, CALLS, BATCH, COPIES = 15, 40, 32, 10
SAMPLE = [55.0, 9000.0, 40.0, 22.0]
Step = tuple[Callable[[], object], Callable[[], object]]  # the answer, and what follows it


def build(method: str, folder: Path) -> None:
    from edge_agent.training.train import train

    inputs, effort = ("rpm", "load", "ambient"), 1 if method == "auto" else 0.05  # only auto's size depends on it
    options = TrainingOptions(
        targets=("bearing",), inputs=inputs, steps=10, step_s=30, method=method, effort=effort, select="none"
    )
    train(machine.record(0, hours=16).table(), options, folder)


def usual(folder: Path) -> Step:
    window = read_manifest(folder).window
    rows = deque([[*SAMPLE, 0.0]] * window, maxlen=window)
    sessions = [InferenceSession(folder / name) for name in (MODEL_FILE, AHEAD_FILE) if (folder / name).exists()]
    ports = [
        ([port.name for port in each.get_inputs()], [port.name for port in each.get_outputs()]) for each in sessions
    ]
    arrays = {port.name: np.zeros((1, *port.shape[1:]), np.float32) for each in sessions for port in each.get_inputs()}

    def answer() -> None:
        rows.append([*SAMPLE, 0.0])
        arrays[WINDOW] = np.array(rows, np.float32).T[None]
        for session, (inputs, outputs) in zip(sessions, ports, strict=True):
            results = session.run(None, {name: arrays[name] for name in inputs})
            arrays.update(zip((name.removeprefix(NEXT) for name in outputs), results, strict=True))

    return answer, lambda: None


def ours(folder: Path, streams: int) -> Step:
    runner = Runner(folder, read_manifest(folder), streams)
    samples = np.array([[*SAMPLE, 0.0]] * streams, np.float32)
    runner.window[:] = samples[..., None]

    def answer() -> None:
        runner.newest[:] = samples
        runner.run()

    return answer, runner.advance


def time_steps(*steps: Step) -> list[tuple[float, float]]:
    """They take turns, so that a busy machine slows all alike."""
    times: list[list[tuple[int, int]]] = [[] for _ in steps]
    for _ in range(ROUNDS):
        for (answer, after), spent in zip(steps, times, strict=True):
            for _ in range(CALLS):
                start = time.perf_counter_ns()
                answer()
                answered = time.perf_counter_ns()
                after()
                spent.append((answered - start, time.perf_counter_ns() - start))
    return [tuple(statistics.median(part) / 1000 for part in zip(*spent, strict=True)) for spent in times]


def daemon_mib(folder: Path, work: Path) -> float:
    names = [column.name for column in read_manifest(folder).columns]
    units = range(1, COPIES + 1)
    slaves = Slaves({unit: dict(enumerate(map(int, SAMPLE))) for unit in units}, "tcp")
    with serve_tcp(slaves) as endpoint, socket.socket() as no_broker:
        no_broker.bind(("127.0.0.1", 0))
        signals = [f'name = "{name}", address = {address}' for address, name in enumerate(names)]
        models = model_tables(folder, work, COPIES, {name: name for name in names})
        config = write_config(work, f'tcp = "{endpoint}"', no_broker.getsockname()[1], units, signals, more=models)
        with daemon(config) as process:
            time.sleep(8)
            return resident_mib(process.pid)


def main() -> None:
    parser = options(__doc__)
    parser.add_argument("--methods", default=",".join(METHODS))
    parser.add_argument("--keep", type=Path, metavar="DIR", help="keep the models here, and use those already there")
    parser.add_argument("--memory", action="store_true")
    args = parser.parse_args()
    print(f"{'method':10} {'usual':>7} {'answer':>7} {'ratio':>6} {'in all':>7} {'of 32':>7} {'gain':>6}")
    for method in args.methods.split(","):
        with tempfile.TemporaryDirectory() as scratch:
            folder = (args.keep or Path(scratch)) / method
            if not folder.exists():
                build(method, folder)
            (slow, _), (one, whole), (many, _) = time_steps(usual(folder), ours(folder, 1), ours(folder, BATCH))
            memory = f"  ten models: {daemon_mib(folder, Path(scratch)):.0f} MiB" if args.memory else ""
        figures = (
            f"{slow:7.1f} {one:7.1f} {one / slow:6.2f} {whole:7.1f} {many / BATCH:7.2f} {one * BATCH / many:5.1f}x"
        )
        print(f"{method:10} {figures}{memory}", flush=True)
