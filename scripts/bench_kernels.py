"""Train the kernel methods on short and long simulated recordings: time, peak memory, and the cost of a live step.

python scripts/bench_kernels.py [--rows 10000,100000]
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
import timeit
from pathlib import Path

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
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rows", default="10000,100000")
    for rows in map(int, parser.parse_args().rows.split(",")):
        recording = hot_rolling.record(1, rows / COILS_AN_HOUR)
        inputs = [name for name in recording.names if name not in ("coil", "force")]
        with tempfile.TemporaryDirectory() as scratch:
            coils, model = Path(scratch, "coils.csv"), Path(scratch, "model")
            with coils.open("w", encoding="utf-8", newline="") as file:
                write_csv(recording, file)
            for method in ("linear", "aegru-gpr", "pso-lssvm"):
                words = [coils, "--method", method, "--target", "force", "--inputs", ",".join(inputs), "--per-row"]
                started = time.perf_counter()
                command = [sys.executable, "-m", "edge_agent", "train", *words, "--out", model]
                _, status, usage = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL).pid, 0)
                took = time.perf_counter() - started
                if status:
                    sys.exit(f"{method} failed")
                step = step_us(model, [recording.column(name)[0] for name in inputs])
                figures = f"{took:.0f} s, {usage.ru_maxrss / 1024:.0f} MiB, {step:.0f} µs a step"
                print(f"{method:10} {len(recording.seconds):7} rows: {figures}", flush=True)


if __name__ == "__main__":
    main()
