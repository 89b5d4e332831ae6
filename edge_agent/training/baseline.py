"""The straight line under a kernel method. A Gaussian kernel fades away from its rows; the line carries on."""

from dataclasses import dataclass

import numpy as np

from edge_agent.pipeline.prediction import Floats
from edge_agent.training.graph import Graph, Tensor
from edge_agent.training.methods import linear
from edge_agent.training.problem import Fitted, Problem

REACH = 1.0  # in mean absolute misses of the line


@dataclass(frozen=True, eq=False)
class Baseline:
    line: Fitted | None  # none in a paper's own form
    misses: Floats  # samples x outputs: what is left for the kernel
    reach: Floats  # a larger miss is an outlier

    def refit(self, whole: Problem) -> "Baseline":
        return _beneath(whole, self.line.refit(whole) if self.line and self.line.refit else None)

    def add(self, answers: Floats) -> Floats:
        return answers + self.line.predictions if self.line else answers

    def emit(self, graph: Graph, answers: Tensor) -> Tensor:
        return answers + self.line.emit(graph).value if self.line else answers


def fit_baseline(problem: Problem) -> Baseline:
    return _beneath(problem, None if problem.recipe.paper else linear.fit(problem))


def _beneath(problem: Problem, line: Fitted | None) -> Baseline:
    if not line:
        return Baseline(None, problem.y.astype(float), np.full(problem.y.shape[1], np.inf))
    misses = (problem.y - line.predictions).astype(float)
    return Baseline(line, misses, REACH * np.nanmean(np.abs(misses[problem.fit]), axis=0))
