"""Finds a cycle, such as a day or a part program, in how the targets change."""

import numpy as np
from scipy.signal import correlate, find_peaks

from edge_agent.core.manifest import Manifest
from edge_agent.training.data.samples import Samples

LONGEST, LEAST_CYCLES = 340, 6
LEAST_LIKENESS = 0.12


def find_season(samples: Samples, manifest: Manifest, count: int) -> int:
    """The period in steps, from the first `count` samples, or 0 if there is none."""
    ends, lead = samples.ends[:count] - samples.ends[0], (manifest.steps - 1) // 2
    if not manifest.steps:
        return 0
    likeness = np.zeros(min(LONGEST, count // LEAST_CYCLES) + 2)
    for target in range(len(manifest.targets)):
        moves = np.nan_to_num(samples.labels[:count, target, lead] - samples.newest[:count, target])
        changes = np.zeros(ends[-1] + 1)
        changes[ends] = np.sign(moves) * np.sqrt(np.abs(moves))  # so that a few huge moves do not decide
        found = correlate(changes, changes, method="fft")[len(changes) - 1 :][: len(likeness)]
        likeness += found / max(found[0], 1e-30) / len(manifest.targets)
    chance = np.sqrt(2 * np.square(likeness[: 3 * lead + 5]).sum() / count)  # Bartlett's standard error
    least = max(LEAST_LIKENESS, 4 * chance)
    peaks = find_peaks(likeness, height=least, prominence=least)[0]
    peaks = peaks[peaks > max(2 * lead, 5)]
    return int(peaks[likeness[peaks] >= 0.8 * likeness[peaks].max()][0]) if len(peaks) else 0
