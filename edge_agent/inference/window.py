"""How samples enter a model's window. Training and the daemon both follow these rules.

The window has one row for each of the model's columns and a last one for the pause before each sample.
"""

import math

import numpy as np

from edge_agent.core.arrays import Singles
from edge_agent.core.manifest import Manifest

RESTART = 0
LONGEST_PAUSE = 6.0  # as a logarithm of steps
BREAK = math.log(3)  # a row that takes longer than this was a stoppage, which no forecast is asked to foresee
_WEEK_S = 7 * 86400


def measure_gap(manifest: Manifest, elapsed_s: float) -> tuple[int, float]:
    """How many steps a sample lies after the one before (`RESTART` if too many to matter), and its pause."""
    steps = elapsed_s / manifest.step_s
    if manifest.per_row:
        if elapsed_s > max(_WEEK_S, 5 * manifest.step_s):
            return RESTART, LONGEST_PAUSE
        return 1, min(math.log(max(steps, 1)), LONGEST_PAUSE)
    if steps < 1.5:
        return 1, 0.0
    if steps > manifest.window:
        return RESTART, LONGEST_PAUSE
    return round(steps), min(math.log(round(steps)), LONGEST_PAUSE)


def stride(manifest: Manifest, steps: int, pause: float) -> int:
    """How far a sample moves the forecasts that wait for their truth: past them all, if the process was broken off."""
    return manifest.steps + 1 if steps == RESTART or (manifest.per_row and pause > BREAK) else steps


def filler(last: Singles, newest: Singles, steps: int, window: int) -> Singles:
    """The samples to insert before `newest`: a straight line across a gap, a flat past after a restart."""
    if steps == RESTART:
        samples = np.tile(newest, (window - 1, 1))
    else:
        samples = np.linspace(last, newest, steps + 1, dtype=np.float32)[1:-1]
    samples[:, -1] = 0
    return samples
