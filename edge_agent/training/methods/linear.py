"""`linear`: the least absolute error, on changes and distances to exponential averages."""

from functools import partial

from edge_agent.training.features import Features
from edge_agent.training.graph import Graph
from edge_agent.training.problem import Fitted, Outputs, Problem
from edge_agent.training.regression import least_absolute, with_constant

PENALTIES = (0.0003, 0.005, 0.08)


def fit(problem: Problem) -> Fitted:
    features = problem.features()
    errors: dict[tuple[bool, float], float] = {}
    for levels in (False, True) if problem.forecasts else (True,):
        x = with_constant(_chosen(features, levels).values)
        for penalty in PENALTIES:
            problem.progress("linear", len(errors) / len(PENALTIES) / 2)
            weights = least_absolute(x[problem.fit], problem.y[problem.fit], penalty)
            errors[levels, penalty] = problem.error(x[problem.check] @ weights)
    return _fit(*min(errors, key=errors.__getitem__), problem)


def _chosen(features: Features, levels: bool) -> Features:
    return features if levels else features.only(~features.is_level)


def _fit(levels: bool, penalty: float, problem: Problem) -> Fitted:
    features = _chosen(problem.features(), levels)
    x = with_constant(features.values)
    weights = least_absolute(x[problem.fit], problem.y[problem.fit], penalty)

    def emit(graph: Graph) -> Outputs:
        return Outputs(features.emit(graph) @ weights[:-1] + weights[-1])

    facts = {"absolute levels": "used" if levels else "not used", "penalty": penalty}
    return Fitted(x @ weights, emit, partial(_fit, levels, penalty), facts=facts)
