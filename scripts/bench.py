"""Run a benchmark or a study.

python scripts/bench.py NAME [OPTIONS]    one of them; NAME --help shows its options
python scripts/bench.py all               all that need nothing from outside, at the sizes in the manual
python scripts/bench.py quick [NAME...]   the same at small sizes: it shows that they work, not how fast
"""

import compileall
import importlib
import shlex
import signal
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import structlog


class Benchmark(NamedTuple):
    """Its code is `main()` in benchmarks/NAME.py."""

    summary: str
    quick: str | None  # its options in a quick run; None if it needs data or a package from outside
    full: tuple[str, ...] = ("",)  # its options in each run that the manual quotes


BENCHMARKS = {
    "advice": Benchmark("following the advice, on simulated machines", "--machines 4"),
    "commands": Benchmark("each command and output, at two sizes", "check inspect --usual"),
    "controls": Benchmark("MTConnect and OPC UA beside a script", "--items 100 --seconds 2", ("", "--items 1000")),
    "cost": Benchmark("CPU, memory and delay beside a plain script", "--rounds 1 --seconds 2", ("", "--units 128")),
    "fireworks": Benchmark("the fireworks search beside PyTorch", None),
    "inference": Benchmark("one step of each model beside the usual code", "--methods linear", ("--memory",)),
    "kernels": Benchmark("kernel methods on long recordings", "--rows 500 --methods linear"),
    "methods": Benchmark("each published method beside `linear`, on its own plant", "--methods bp --seeds 1"),
    "machines": Benchmark("untrained warnings on real machines, beside two rules", None),
    "outage": Benchmark("what is lost while the broker is down", "kill --seconds 3"),
    "outputs": Benchmark("each output, and crowds of clients", "--seconds 1 --settle 0.5", ("", "--devices 40")),
    "page": Benchmark("a month on the page, and polling meanwhile", "--days 1.5 --signals 8"),
    "papers": Benchmark("each paper's claims against its own rivals", "--methods bp --seeds 1"),
    "publish": Benchmark("CPU to publish a reading beside plain paho", "--seconds 1"),
    "reading": Benchmark("reading data files beside a pandas script", "--rows 20000"),
    "replay": Benchmark("CPU of replay and predict, beside another version", "--size 0.02 --rounds 1"),
    "spindle": Benchmark("a real spindle's overheat, end to end", None),
    "store": Benchmark("bytes stored and written in a day, and a day's backlog", "--hours 0.1"),
    "tasks": Benchmark("trained models on real recordings, beside their peers", None),
    "topics": Benchmark("a flood of topic messages", "--signals 50 --seconds 1", ("", "--rate 10")),
    "warning_study": Benchmark("early warnings on simulated machines, beside two rules", "--machines 4"),
    "wire": Benchmark("use of the RS485 wire, and faulty slaves", "rtu-19200 late --seconds 2"),
}


def run_each(runs: list[str]) -> int:
    """Each gets a process of its own, so that none inherits another's memory."""
    failed = []
    for run in runs:
        print(f"\n## python scripts/bench.py {run}\n", flush=True)
        if subprocess.run([sys.executable, __file__, *shlex.split(run)]).returncode:
            failed.append(run)
    if failed:
        print("\nFailed:", *failed, sep="\n  ")
    return 1 if failed else 0


def main(name: str = "--help", *words: str) -> int | None:
    if name in BENCHMARKS:
        sys.path.insert(1, str(Path(__file__).resolve().parents[1]))  # for tests.support
        compileall.compile_dir(Path(sys.path[1], "edge_agent"), quiet=1)  # as pip does on installing it
        sys.argv = [f"bench.py {name}", *words]
        structlog.configure(logger_factory=structlog.ReturnLoggerFactory())
        signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))  # so that brokers and daemons are stopped too
        return importlib.import_module(f"benchmarks.{name}").main()
    ready = {key: each for key, each in BENCHMARKS.items() if each.quick is not None}
    if name in ("all", "quick") and set(words) <= ready.keys():
        options = {key: ready[key].full if name == "all" else [ready[key].quick] for key in words or ready}
        return run_each([f"{key} {run}".strip() for key, runs in options.items() for run in runs])
    print(__doc__)
    for key, each in BENCHMARKS.items():
        print(f"  {key:15}{each.summary}{'' if key in ready else ' (not in `all` or `quick`)'}")
    return 0 if name in ("-h", "--help") else 2


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
