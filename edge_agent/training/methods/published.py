"""What the papers have in common, for `--paper`: levels in and out, scaled to between 0 and 1."""

import dataclasses

import numpy as np

from edge_agent.core.arrays import Floats, Indices
from edge_agent.training.data.features import NEWEST, FeatureMatrix
from edge_agent.training.data.problem import Problem


def without_check(problem: Problem) -> Problem:
    """No paper keeps later rows back to stop or choose on."""
    rows = np.concatenate((problem.fit, problem.check))
    return dataclasses.replace(problem, fit=rows, check=rows[:0]).min_max()


def levels(problem: Problem) -> FeatureMatrix:
    features = problem.features(NEWEST, min_max=True)
    return features.only(features.columns < len(problem.manifest.columns))


def percentage_error(problem: Problem, predictions: Floats, rows: Indices) -> float:
    """MAPE, as a share, for a problem in `min_max` form. A truth of zero is skipped."""
    truth = np.abs(problem.truth[rows])
    misses = np.abs(predictions - problem.y[rows]) * problem.scaling.scale
    counted = truth > 0
    return float(np.sum(misses[counted] / truth[counted]) / max(int(counted.sum()), 1))
