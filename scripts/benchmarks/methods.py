"""Each published method, with its defaults, beside `linear` on the simulated plant that it was made for.

Both are trained on one history and run, through the daemon's pipeline with its lab values, over a later stretch of it.
The figure is the method's mean absolute error over that of `linear`, for each seed.
"""

import dataclasses
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.rigs.cli import options
from edge_agent.backtest.accuracy import score_predictions
from edge_agent.backtest.predict import predict_table
from edge_agent.simulator.plants import cold_rolling, hot_rolling, machine, mould, pickling
from edge_agent.tables.table import Table
from edge_agent.training.options import TrainingOptions
from edge_agent.training.train import train

TRAINED_SHARE = 0.7
COUNTERS = ("shot", "coil")
PLANTS = {  # the plant, its hours, and what to learn
    "bp": (machine, 30, {"targets": ("bearing",), "steps": 10, "step_s": 30}),
    "fwa-lstm": (mould, 240, {"targets": ("mould",), "per_row": True}),
    "deep-lstm": (pickling, 1200, {"targets": ("hcl", "iron"), "step_s": 600}),
    "aegru-gpr": (cold_rolling, 130, {"targets": ("force",), "per_row": True}),
    "pso-lssvm": (hot_rolling, 70, {"targets": ("force",), "per_row": True}),
}


def rows_of(table: Table, rows: slice) -> Table:
    return dataclasses.replace(table, values=table.values[rows], times=table.times[rows])


def ratio(method: str, seed: int) -> float:
    plant, hours, settings = PLANTS[method]
    table = plant.record(seed, hours).table()
    cut = round(TRAINED_SHARE * len(table.times))
    inputs = tuple(name for name in table.names if name not in (*settings["targets"], *COUNTERS))
    earlier, later, errors = rows_of(table, slice(cut)), rows_of(table, slice(cut, None)), []
    for name in (method, "linear"):
        with tempfile.TemporaryDirectory() as scratch:
            train(earlier, TrainingOptions(method=name, inputs=inputs, seed=seed, **settings), Path(scratch, "model"))
            errors.append([each.mae for each in score_predictions(predict_table(Path(scratch, "model"), later), later)])
    return float(np.mean(np.divide(*errors)))


def main() -> None:
    parser = options(__doc__)
    parser.add_argument("--methods", type=lambda text: text.split(","), default=list(PLANTS))
    parser.add_argument("--seeds", type=lambda text: [int(seed) for seed in text.split(",")], default=[1, 2, 3])
    args = parser.parse_args()
    for method in args.methods:
        print(f"{method:10}", *(f"{ratio(method, seed):.3f}" for seed in args.seeds), flush=True)
