"""CPU time of `replay` and `predict` as real processes, on fresh simulated data.

With --beside, another `edge-agent` runs the same jobs in turns, and the ratio says how many times faster this one is.
Give it a --model that both can read, or a --beside-model for the other.
"""

import resource
import shlex
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

from benchmarks.commands import MODELS, config_of, four_machines, shifts
from benchmarks.rigs.cli import add_scenarios, options, show
from tests.support.processes import AGENT


def replay(folder: Path, share: float, _: Path) -> list[object]:
    """A day of 16 signals at 1 Hz, each with a limit."""
    four_machines(round(86_400 * share)).to_csv(folder / "day.csv")
    return ["replay", "--config", config_of(folder, 16), folder / "day.csv"]


def predict(folder: Path, share: float, model: Path) -> list[object]:
    """50,000 rows, each a step of an LSTM that forecasts 30."""
    shifts(round(50_000 * share), 0, 20).to_csv(folder / "rows.csv")
    return ["predict", model, folder / "rows.csv", "--out", folder / "out.csv"]


JOBS = {"replay": replay, "predict": predict}


def cpu_of(agent: Sequence[str], words: list[object]) -> float:
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    subprocess.run([*agent, *map(str, words)], stdout=subprocess.DEVNULL, check=True)
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def main() -> None:
    parser = options(__doc__, size=1.0, rounds=3, beside="", model=str(MODELS / "machine-lstm"))
    parser.add_argument("--beside-model", help="default: --model")
    add_scenarios(parser, JOBS)
    args = parser.parse_args()
    agents = {"cpu_s": AGENT} | ({"beside_cpu_s": shlex.split(args.beside)} if args.beside else {})
    for name in args.scenarios:
        with tempfile.TemporaryDirectory() as folder:
            words = JOBS[name](Path(folder), args.size, Path(args.model))
            theirs = [args.beside_model or word if word == Path(args.model) else word for word in words]
            rounds = [
                {key: cpu_of(agent, words if agent is AGENT else theirs) for key, agent in agents.items()}
                for _ in range(args.rounds)
            ]
        least = {key: min(each[key] for each in rounds) for key in agents}
        show(name, least | ({"times_faster": least["beside_cpu_s"] / least["cpu_s"]} if args.beside else {}))
