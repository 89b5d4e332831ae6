"""`linear`: the least absolute error, on changes and distances to exponential averages."""

from functools import partial

from edge_agent.training.data.problem import FittedModel, GraphOutputs, Problem
from edge_agent.training.graph import Graph
from edge_agent.training.methods.feature_choice import Choose, fit_sparingly
from edge_agent.training.regressors.linear import least_absolute, with_constant

PENALTIES = (0.0003, 0.005, 0.08)


def fit(problem: Problem) -> FittedModel:
    def best(choose: Choose) -> FittedModel:
        tried = (_fit(choose, penalty, problem) for penalty in PENALTIES)
        return min(tried, key=lambda fitted: problem.error(fitted.predictions[problem.check]))

    problem.progress("linear", 0)
    return fit_sparingly(problem, best)


def _fit(choose: Choose, penalty: float, problem: Problem) -> FittedModel:
    features = choose(problem)
    x = with_constant(features.values)
    weights = least_absolute(x[problem.fit], problem.y[problem.fit], penalty)

    def emit(graph: Graph) -> GraphOutputs:
        return GraphOutputs(features.times(graph, weights[:-1]) + weights[-1])

    return FittedModel(x @ weights, emit, partial(_fit, choose, penalty), facts={"penalty": penalty})
