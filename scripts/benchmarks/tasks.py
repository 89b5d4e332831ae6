"""Train and predict each task of a data folder with the real commands, and score it beside the peers.

DATA holds tasks/NAME/{task.toml,train.csv,test.csv}, truth.csv for an estimate, and peers.csv. The error is the mean
absolute error over that of "no change", on every row that can be scored. With --scorer, that program is run instead
as `FILE TASK_DIR PREDICTIONS.csv`, and the JSON that it prints is used.
"""

import argparse
import json
import math
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

import pandas as pd

from benchmarks.rigs.cli import options
from benchmarks.rigs.process import command
from edge_agent.backtest.accuracy import score_predictions
from edge_agent.backtest.predict import predict_table
from edge_agent.tables.read import read_table


def output_of(*words: object) -> str:
    return subprocess.run([sys.executable, *map(str, words)], check=True, stdout=subprocess.PIPE, text=True).stdout


def score_task(folder: Path, args: argparse.Namespace, work: Path) -> dict[str, float]:
    task, model = tomllib.loads((folder / "task.toml").read_text()), work / folder.name
    words = ["--target", ",".join(task["targets"]), "--inputs", ",".join(task["inputs"]), "--out", model]
    words += ["--steps", task["steps"]] if "steps" in task else ["--label-every", task["label_every"]]
    words += ["--per-row"] * task.get("per_row", False)
    cost = command("train", folder / "train.csv", "--method", args.method, "--seed", args.seed, *words)
    figures = {"train_s": cost.seconds}
    if args.scorer:
        limit, out = ["--high", task["limit"]] if "limit" in task else [], work / f"{folder.name}.csv"
        command("predict", model, folder / "test.csv", "--out", out, *limit)
        return figures | json.loads(output_of(args.scorer, folder, out))
    test = read_table([folder / "test.csv"])
    truth = test if "steps" in task else read_table([folder / "truth.csv"])
    scores = score_predictions(predict_table(model, test), truth, test)
    return figures | {name: sum(getattr(each, name) for each in scores) / len(scores) for name in ("error", "coverage")}


def main() -> None:
    parser = options(__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--method", default="auto")
    parser.add_argument("--tasks", help="names, with commas between (default: all)")
    parser.add_argument("--seed", default="0")
    parser.add_argument("--scorer", type=Path)
    parser.add_argument("--keep", type=Path, metavar="DIR", help="leave the models and predictions here")
    args = parser.parse_args()
    peers = pd.read_csv(args.data / "peers.csv", index_col="task").min(axis=1)
    ratios = []
    with tempfile.TemporaryDirectory() as scratch:
        for name in args.tasks.split(",") if args.tasks else peers.index:
            figures = score_task(args.data / "tasks" / name, args, args.keep or Path(scratch))
            ratios.append(figures["error"] / peers[name])
            figures |= {"best_peer": peers[name], "ratio": ratios[-1]}
            shown = ("error", "best_peer", "ratio", "coverage", "warning_f1", "train_s")
            print(f"{name:12}", *(f"{key} {figures[key]:.3f} " for key in shown if key in figures), flush=True)
    print(f"geometric mean of the ratios {math.prod(ratios) ** (1 / len(ratios)):.3f}, worst {max(ratios):.3f}")
