"""Ranks the inputs of any model, by how far its answer moves when one of them is taken from another time."""

from pathlib import Path

import numpy as np

from edge_agent.core.arrays import Floats
from edge_agent.inference.runner import Runner
from edge_agent.inference.window import RESTART
from edge_agent.training.data.problem import Problem

STRETCHES, STEPS = 48, 8  # a stretch is several steps long, so that carried state feels the change too


def reliance(problem: Problem, folder: Path) -> Floats:
    """Inputs x targets, in the targets' units."""
    manifest, samples = problem.manifest, problem.samples
    inputs = np.arange(len(manifest.inputs))
    columns = inputs + len(manifest.columns) - len(inputs)
    runner = Runner(folder, manifest, len(inputs) + 1)  # the last stream is left as it was
    starts = np.linspace(0, len(samples) - STEPS, STRETCHES).astype(int)
    moves = []
    for start, other in zip(starts, np.random.default_rng(0).permutation(starts), strict=True):
        for stream in range(len(inputs) + 1):
            runner.bridge(stream, RESTART)
        for step in range(STEPS):
            runner.window[:], swapped = samples.windows(np.array([start, other]) + step)
            runner.window[inputs, columns] = swapped[columns]
            runner.run()
            runner.advance()
        moves.append(np.abs(runner.value[:-1] - runner.value[-1]))
    return np.mean(moves, axis=0).reshape(len(inputs), len(manifest.targets), max(manifest.steps, 1)).mean(axis=2)
