"""The straight line under a kernel or a recurrent network, which then learns only what the line leaves.

A kernel fades away from its rows, and a network needs many lab values to find even a line. The line carries on.
"""

import itertools
from dataclasses import dataclass

import numpy as np

from edge_agent.core.arrays import Floats, Singles
from edge_agent.training.calibration.embedding import steady_targets
from edge_agent.training.data.features import FeatureMatrix
from edge_agent.training.data.problem import Problem
from edge_agent.training.graph import Affine, Graph
from edge_agent.training.methods.linear import PENALTIES
from edge_agent.training.regressors.linear import least_absolute, with_constant

WORTHWHILE = 0.97  # of the error without them, for more features to be used


@dataclass(frozen=True, eq=False)
class LinearTrend:
    features: FeatureMatrix
    penalty: float
    weights: Singles
    line: Floats  # samples x outputs
    misses: Floats  # what is left to learn
    reach: Floats  # for each output: a larger miss counts as an outlier

    def refit(self, whole: Problem) -> LinearTrend:
        return _fit_line(whole, self.features, self.penalty)

    def emit(self, graph: Graph) -> Affine:
        return self.features.times(graph, self.weights[:-1]) + self.weights[-1]

    def tamed(self) -> Floats:
        """The misses, for a fit that cannot weigh outliers itself."""
        return np.clip(self.misses, -4 * self.reach, 4 * self.reach)


def fit_trend(problem: Problem) -> LinearTrend:
    """In a paper's own form, the line is zero and nothing is an outlier."""
    features, y = problem.features(), problem.y.astype(float)
    if problem.options.paper:
        weights = np.zeros((len(features.columns) + 1, y.shape[1]), np.float32)
        return LinearTrend(features, 0, weights, np.zeros(y.shape), y, np.full(y.shape[1], np.inf))
    # What a line learns by chance from needless features, the kernel cannot take back.
    few = features.only(features.is_level != problem.forecasts)

    def error(choice: tuple[FeatureMatrix, float]) -> float:
        return problem.error(_fit_line(problem, *choice).line[problem.check]) * (WORTHWHILE if choice[0] is few else 1)

    return _fit_line(problem, *min(itertools.product((few, features), PENALTIES), key=error))


def _fit_line(problem: Problem, features: FeatureMatrix, penalty: float) -> LinearTrend:
    x = with_constant(features.values)
    weights = least_absolute(x[problem.fit], steady_targets(problem)[problem.fit], penalty)
    line = (x @ weights).astype(float)
    misses = steady_targets(problem) - line
    return LinearTrend(features, penalty, weights, line, misses, np.nanmean(np.abs(misses[problem.fit]), axis=0))
