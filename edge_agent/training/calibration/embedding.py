"""What online learning regresses on, for a method that offers nothing of its own."""

from collections.abc import Callable

import numpy as np

from edge_agent.core.arrays import Singles
from edge_agent.training.data.features import FeatureMatrix, FilterBank
from edge_agent.training.data.problem import Problem
from edge_agent.training.graph import Graph, Tensor
from edge_agent.training.regressors.relevance import ITERATIONS, Relevance, find_relevance

Embed = Callable[[Graph], Tensor]
MOST_FOR_FORECASTS, MOST_FOR_ESTIMATES = 96, 24
OWN_ANSWER = 2.0  # an estimator's answer joins its embedding with this weight: like answers have like errors
NOISES = 1e-3, 10.0
COARSE = FilterBank((1, 3, 7), (3, 10, 40))


def default_embedding(problem: Problem) -> Embed:
    if problem.forecasts:
        features = problem.features()
        likeness = np.abs(features.values[problem.fit].T @ np.sign(np.nan_to_num(problem.y[problem.fit]))).sum(axis=1)
        chosen = np.sort(np.argsort(-likeness, kind="stable")[:MOST_FOR_FORECASTS])
        return lambda graph: features.only(chosen).emit(graph).op("Clip", -3, 3)
    features, relevance = feature_relevance(problem)
    gains = relevance.gains * features.values[problem.fit].std(axis=0).clip(max=1)
    chosen = np.sort(np.argsort(-gains, kind="stable")[:MOST_FOR_ESTIMATES])
    mean_square = np.mean(gains[chosen] ** 2)
    gains = gains[chosen] / max(np.sqrt(mean_square), 1e-9)
    return lambda graph: features.only(chosen).emit(graph) * gains


def feature_relevance(problem: Problem) -> tuple[FeatureMatrix, Relevance]:
    """Which of an estimator's features matter, and what part of its target only wanders with time."""
    features = problem.features(COARSE)
    if feature_relevance not in problem.cache:
        problem.cache[feature_relevance] = relevance_of(problem, features)
    return features, problem.cache[feature_relevance]


def steady_targets(problem: Problem) -> Singles:
    """`y` less what only wanders with time. Lab values will supply that, and a model that tries to is often misled."""
    steady = problem.y.copy()
    if not problem.forecasts:
        steady[problem.fit] -= feature_relevance(problem)[1].wander
    return steady


def relevance_of(problem: Problem, features: FeatureMatrix) -> Relevance:
    rows = problem.fit
    clock = problem.samples.at[rows] / (max(5 * problem.label_every, 50) * problem.manifest.step_s)
    return find_relevance(features.values[rows], problem.y[rows], NOISES, problem.scaled(ITERATIONS, least=3), clock)
