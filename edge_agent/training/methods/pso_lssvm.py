"""`pso-lssvm`: a least-squares SVM with a Gaussian kernel, whose penalty c and width sigma a particle swarm finds."""

import dataclasses
from collections.abc import Callable

import numpy as np

from edge_agent.core.arrays import Floats
from edge_agent.training.calibration.embedding import default_embedding
from edge_agent.training.data.features import FeatureMatrix
from edge_agent.training.data.problem import FittedModel, GraphOutputs, Problem
from edge_agent.training.methods.linear_trend import LinearTrend, fit_trend
from edge_agent.training.methods.published import levels
from edge_agent.training.regressors.kernel_machine import fit_machine, thin
from edge_agent.training.regressors.relevance import ITERATIONS, find_relevance
from edge_agent.training.searches.objective import Coordinates, Objective
from edge_agent.training.searches.swarm import PARTICLES, swarm

BOUNDS = ((0.01, 100), (0.01, 50))  # c and sigma
BUDGET, GRAIN = 900, 0.01
CENTRES, MOST_FEATURES = 512, 24
SEARCH_ROWS, SEARCH_CENTRES = 1200, 256  # a candidate is a smaller machine


def fit(problem: Problem) -> FittedModel:
    return fit_by(swarm, _split_at_random(problem).min_max() if problem.options.paper else problem)


def fit_by(search: Callable[[Objective, int], None], problem: Problem) -> FittedModel:
    options, trend = problem.options, fit_trend(problem)
    features, gains = _scaled_inputs(problem, trend)
    learnt = thin(problem.fit, SEARCH_ROWS)
    judged = learnt if options.paper else problem.judged
    x, misses = features.values, trend.misses

    def settings(point: Coordinates) -> Coordinates:
        return point if options.paper else tuple(10**power for power in point)

    def cost(point: Coordinates) -> float:
        c, sigma = settings(point)
        machine = fit_machine(x[learnt], misses[learnt], gains / sigma, 1 / c, SEARCH_CENTRES, trend.reach)
        return problem.error_at(judged, machine.predict(x[judged]) - misses[judged])

    bounds = BOUNDS if options.paper else [(low, high) for low, high in np.log10(BOUNDS).tolist()]
    budget = options.budget or problem.scaled(BUDGET, least=PARTICLES)
    objective = Objective(cost, bounds, GRAIN, budget, lambda share: problem.progress("particle swarm", share))
    search(objective, options.seed)
    c, sigma = settings(objective.best)

    embed = None if options.paper else default_embedding(problem)  # on the features that the kernel has

    def learn(trend: LinearTrend, problem: Problem) -> FittedModel:
        rows = problem.fit
        machine = fit_machine(x[rows], trend.misses[rows], gains / sigma, 1 / c, CENTRES, trend.reach)
        return FittedModel(
            trend.line + machine.predict(x),
            lambda graph: GraphOutputs(
                trend.emit(graph) + machine.emit(features.emit(graph)), embedding=embed(graph) if embed else None
            ),
            None if options.paper else lambda whole: learn(trend.refit(whole), whole),
            problem.scaling,
            curves={"Least error by evaluation of the swarm": {"best": objective.curve}},
            facts={"c": float(f"{c:.3g}"), "sigma": float(f"{sigma:.3g}"), "support vectors": len(machine.centres)},
        )

    return learn(trend, problem)


def _scaled_inputs(problem: Problem, trend: LinearTrend) -> tuple[FeatureMatrix, Floats]:
    """One width for all features lets the many that say nothing drown the few that matter, so each gets a gain."""
    if problem.options.paper:
        features = levels(problem)
        return features, np.ones(features.values.shape[1])
    problem.progress("weighing the inputs", 0)
    features, rows, misses = trend.features, problem.fit, trend.tamed()[problem.fit]
    gains = find_relevance(features.values[rows], misses, (1e-4, 10), problem.scaled(ITERATIONS, least=5)).gains
    kept = np.argsort(-gains * (np.ptp(features.values, axis=0) > 0), kind="stable")[:MOST_FEATURES]
    return features.only(kept), gains[kept] / np.linalg.norm(gains[kept])


def _split_at_random(problem: Problem) -> Problem:
    rows = np.random.default_rng(problem.options.seed).permutation(np.concatenate((problem.fit, problem.check)))
    fit, check = map(np.sort, np.array_split(rows, 2))
    return dataclasses.replace(problem, fit=fit, check=check)
