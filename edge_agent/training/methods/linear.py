"""`linear`: the least absolute error, on changes and distances to exponential averages."""

from functools import partial

from edge_agent.training.graph import Graph
from edge_agent.training.parsimony import Choose, fit_sparingly
from edge_agent.training.problem import Fitted, Outputs, Problem
from edge_agent.training.regression import least_absolute, with_constant

PENALTIES = (0.0003, 0.005, 0.08)


def fit(problem: Problem) -> Fitted:
    def best(choose: Choose) -> Fitted:
        tried = (_fit(choose, penalty, problem) for penalty in PENALTIES)
        return min(tried, key=lambda fitted: problem.error(fitted.predictions[problem.check]))

    problem.progress("linear", 0)
    return fit_sparingly(problem, best)


def _fit(choose: Choose, penalty: float, problem: Problem) -> Fitted:
    features = choose(problem)
    x = with_constant(features.values)
    weights = least_absolute(x[problem.fit], problem.y[problem.fit], penalty)

    def emit(graph: Graph) -> Outputs:
        return Outputs(features.emit(graph) @ weights[:-1] + weights[-1])

    return Fitted(x @ weights, emit, partial(_fit, choose, penalty), facts={"penalty": penalty})
