"""Rebuild the built-in forecaster's network from a seed, on simulated plants alone. It needs the `train` extra."""

import argparse
from pathlib import Path

from edge_agent.pipeline.predictors.builtin.network import FILE
from edge_agent.training.pretraining.build import BATCHES, STEPS, build

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--batches", type=int, default=BATCHES, help="of 128 plants")
    parser.add_argument("--steps", type=int, default=STEPS, help="of gradient descent")
    parser.add_argument("--out", type=Path, default=FILE)
    args = parser.parse_args()
    build(args.out, args.seed, args.batches, args.steps, print)
