"""Train the kernel methods on short and long simulated recordings: time, peak memory, and the cost of a live step."""

import tempfile
import timeit
from pathlib import Path

from benchmarks.rigs.cli import options
from benchmarks.rigs.process import command
from edge_agent.core.manifest import read_manifest
from edge_agent.inference.runner import Runner
from edge_agent.simulator.plants import hot_rolling
from edge_agent.simulator.recorded_file import write_csv

COILS_AN_HOUR = 24


def step_us(folder: Path, sample: list[float]) -> float:
    runner = Runner(folder, read_manifest(folder), 1)
    runner.window[0, :-1].T[:] = sample

    def step() -> None:
        runner.newest[0, :-1] = sample
        runner.run()
        runner.advance()

    return min(timeit.repeat(step, number=200, repeat=5)) / 200 * 1e6


def main() -> None:
    args = options(__doc__, rows="10000,100000", methods="linear,aegru-gpr,pso-lssvm").parse_args()
    for rows in map(int, args.rows.split(",")):
        recording = hot_rolling.record(1, rows / COILS_AN_HOUR)
        inputs = [name for name in recording.names if name not in ("coil", "force")]
        with tempfile.TemporaryDirectory() as scratch:
            coils, model = Path(scratch, "coils.csv"), Path(scratch, "model")
            with coils.open("w", encoding="utf-8", newline="") as file:
                write_csv(recording, file)
            for method in args.methods.split(","):
                words = [coils, "--method", method, "--target", "force", "--inputs", ",".join(inputs), "--per-row"]
                cost = command("train", *words, "--out", model)
                step = step_us(model, [recording.column(name)[0] for name in inputs])
                print(f"{method:10} {len(recording.seconds):7} rows: {cost}, {step:.0f} µs a step", flush=True)
