"""From a seed to the network's file."""

import hashlib
import multiprocessing
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from itertools import repeat
from pathlib import Path

import numpy as np

from edge_agent.pipeline.predictors.builtin.features.trends import STEPS as HORIZON
from edge_agent.training.pretraining.examples import Examples, simulate
from edge_agent.training.pretraining.fit import fit
from edge_agent.training.pretraining.network import export
from edge_agent.training.pretraining.plants import LIFE

BATCHES, STEPS = 400, 26_000
DRIVERS = (0, 1, 0, 2, 1, 0, 3, 0)
WATCHED = (LIFE, LIFE, 16 * HORIZON)  # a third are watched only while young, as every gateway is at first


def simulate_batch(seed: int, batch: int) -> Examples:
    return simulate([seed, batch], DRIVERS[batch % len(DRIVERS)], WATCHED[batch % len(WATCHED)])


def build(file: Path, seed: int, batches: int, steps: int, say: Callable[[str], None]) -> None:
    say("Simulating plants")
    with ProcessPoolExecutor(mp_context=multiprocessing.get_context("spawn")) as pool:
        parts = zip(*pool.map(simulate_batch, repeat(seed), range(batches)), strict=True)
    examples = Examples(*map(np.concatenate, parts))
    say(f"Training on {len(examples.signal):,} moments")
    content = export(fit(examples, seed, steps)).SerializeToString()
    file.write_bytes(content)
    file.with_suffix(".sha256").write_text(hashlib.sha256(content).hexdigest() + "\n")
    say(f"Wrote {file}")
