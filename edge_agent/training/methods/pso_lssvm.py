"""`pso-lssvm`: a least-squares SVM with a Gaussian kernel, whose penalty c and width sigma a particle swarm finds."""

import dataclasses
from collections.abc import Callable

import numpy as np

from edge_agent.pipeline.predictors.prediction import Floats
from edge_agent.training.baseline import Baseline, fit_baseline
from edge_agent.training.features import Features
from edge_agent.training.kernel_machine import fit_machine, thin
from edge_agent.training.problem import Fitted, Outputs, Problem
from edge_agent.training.published import levels
from edge_agent.training.relevance import ITERATIONS, find_relevance
from edge_agent.training.search.objective import Objective, Point
from edge_agent.training.search.swarm import PARTICLES, swarm

BOUNDS = ((0.01, 100), (0.01, 50))  # c and sigma
BUDGET, GRAIN = 900, 0.01
CENTRES, MOST_FEATURES = 1024, 24
SEARCH_ROWS, SEARCH_CENTRES = 1200, 256  # a candidate is a smaller machine


def fit(problem: Problem) -> Fitted:
    return fit_by(swarm, _split_at_random(problem).min_max() if problem.recipe.paper else problem)


def fit_by(search: Callable[[Objective, int], None], problem: Problem) -> Fitted:
    recipe, baseline = problem.recipe, fit_baseline(problem)
    features, gains = _scaled_inputs(problem, baseline)
    learnt = thin(problem.fit, SEARCH_ROWS)
    judged = learnt if recipe.paper else thin(problem.check, SEARCH_ROWS)
    x, misses = features.values, baseline.misses

    def settings(point: Point) -> Point:
        return point if recipe.paper else tuple(10**power for power in point)

    def cost(point: Point) -> float:
        c, sigma = settings(point)
        machine = fit_machine(x[learnt], misses[learnt], gains / sigma, 1 / c, SEARCH_CENTRES, baseline.reach)
        return float(np.nanmean(np.abs(machine.predict(x[judged]) - misses[judged])))

    bounds = BOUNDS if recipe.paper else np.log10(BOUNDS).tolist()
    budget = recipe.budget or problem.scaled(BUDGET, least=PARTICLES)
    objective = Objective(cost, bounds, GRAIN, budget, lambda share: problem.progress("particle swarm", share))
    search(objective, recipe.seed)
    c, sigma = settings(objective.best)

    def learn(baseline: Baseline, problem: Problem) -> Fitted:
        rows = problem.fit
        machine = fit_machine(x[rows], baseline.misses[rows], gains / sigma, 1 / c, CENTRES, baseline.reach)
        return Fitted(
            baseline.line + machine.predict(x),
            lambda graph: Outputs(baseline.emit(graph) + machine.emit(features.emit(graph))),
            None if recipe.paper else lambda whole: learn(baseline.refit(whole), whole),
            problem.scaling,
            curves={"Least error by evaluation of the swarm": {"best": objective.curve}},
            facts={"c": float(f"{c:.3g}"), "sigma": float(f"{sigma:.3g}"), "support vectors": len(machine.centres)},
        )

    return learn(baseline, problem)


def _scaled_inputs(problem: Problem, baseline: Baseline) -> tuple[Features, Floats]:
    """One width for all features lets the many that say nothing drown the few that matter, so each gets a gain."""
    if problem.recipe.paper:
        features = levels(problem)
        return features, np.ones(features.values.shape[1])
    problem.progress("weighing the inputs", 0)
    features, rows, misses = baseline.features, problem.fit, baseline.tamed()[problem.fit]
    gains = find_relevance(features.values[rows], misses, (1e-4, 10), problem.scaled(ITERATIONS, least=5)).gains
    kept = np.argsort(-gains * (np.ptp(features.values, axis=0) > 0), kind="stable")[:MOST_FEATURES]
    return features.only(kept), gains[kept] / np.linalg.norm(gains[kept])


def _split_at_random(problem: Problem) -> Problem:
    rows = np.random.default_rng(problem.recipe.seed).permutation(np.concatenate((problem.fit, problem.check)))
    fit, check = map(np.sort, np.array_split(rows, 2))
    return dataclasses.replace(problem, fit=fit, check=check)
