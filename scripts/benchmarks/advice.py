"""Does following the advice avoid the overheat, and at what share of the highest safe load? On simulated machines.

Each has two thermal masses and a heat that grows with its load. It runs mixed jobs for 4 to 12 hours, then a job that
would overheat it. A minute after the first advice the operator holds the load there, and later lowers it if so advised.
"""

from datetime import UTC, datetime
from pathlib import Path

import numpy as np

from benchmarks.rigs.cli import options
from edge_agent.config.load import build_config
from edge_agent.core.events import Forecast, Reading
from edge_agent.pipeline.pipeline import Pipeline

ROW_S, LIMIT, REACTION_S, HOURS = 10, 70, 60, 16


def jobs(random: np.random.Generator, safe: float) -> np.ndarray:
    """The load that is asked for, at each row."""
    rows, heavy_from = HOURS * 3600 // ROW_S, int(random.uniform(4, 12) * 3600 / ROW_S)
    levels = random.uniform(0.2, random.uniform(0.8, 0.97), 200) * safe * (random.random(200) > 0.2)
    load = np.repeat(levels, (random.uniform(5, 45, 200) * 60 / ROW_S).astype(int))[:rows]
    load[heavy_from:] = safe * random.uniform(1.1, 1.5)
    return load


def follow_advice(machines: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Whether each machine stayed under its limit, and the load that it ended at over the highest safe one."""
    random = np.random.default_rng(seed)
    safe, power, hall, share = random.uniform([50, 1, 18, 0.3], [80, 2, 30, 0.9], (machines, 4)).T
    lags_s = random.uniform([120, 600], [600, 2700], (machines, 2))
    asked = np.column_stack([jobs(random, each) for each in safe])
    devices = [
        {
            "name": f"m{index}",
            "bus": "none",
            "unit": index + 1,
            "poll": f"{ROW_S}s",
            "signal": [{"name": "load", "address": 0}, heat],
        }
        for index in range(machines)
        for heat in [
            {
                "name": "heat",
                "address": 1,
                "units": "°C",
                "high": LIMIT,
                "drivers": [f"m{index}.load"],
                "advise": f"m{index}.load",
            }
        ]
    ]
    document = {"gateway": {"name": "study"}, "bus": [{"name": "none", "tcp": "localhost:502"}], "device": devices}
    pipeline, time = Pipeline(build_config(document, Path("study.toml"))), datetime.now(UTC)
    masses, peak = np.zeros((machines, 2)), np.zeros(machines)
    cap, advice, acts_at = np.full((3, machines), np.inf)
    for row, wanted in enumerate(asked):
        at = row * ROW_S
        acting = acts_at <= at
        cap[acting], acts_at[acting] = advice[acting], np.inf
        load = np.minimum(wanted, cap)
        masses += (((LIMIT - hall) * (load / safe) ** power)[:, None] - masses) * ROW_S / lags_s
        heat = hall + np.sin(at / 14000 + safe) + share * masses[:, 0] + (1 - share) * masses[:, 1]
        np.maximum(peak, heat, out=peak)
        read = np.column_stack([load * random.normal(1, 0.02, machines), heat + random.normal(0, 0.08, machines)])
        for index, (percent, degrees) in enumerate(read.round(1).tolist()):
            pipeline.feed(Reading(f"m{index}", time, True, row, {"load": percent, "heat": degrees}, {}), at)
        for event in pipeline.tick(at, time):
            if isinstance(event, Forecast) and event.advice:
                index = int(event.signal[1:].partition(".")[0])
                if event.advice.value < advice[index] and acts_at[index] == np.inf:
                    advice[index], acts_at[index] = event.advice.value, at + REACTION_S
    return peak < LIMIT, load / safe


def main() -> None:
    parser = options(__doc__)
    parser.add_argument("--machines", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0, help="the advice was designed on 5000")
    args = parser.parse_args()
    avoided, shares = follow_advice(args.machines, args.seed)
    print(f"Overheats avoided: {avoided.sum()} of {len(avoided)}")
    lowest, tenth, median = np.percentile(shares[avoided], [0, 10, 50])
    print(f"Load over the highest safe: median {median:.2f}, 10th percentile {tenth:.2f}, lowest {lowest:.2f}")
