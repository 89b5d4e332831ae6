"""Lets validation decide whether a method gets all features, or only those that hold up on any plant."""

import dataclasses
from collections.abc import Callable

from edge_agent.training.data.features import FeatureMatrix
from edge_agent.training.data.problem import FittedModel, Problem

Choose = Callable[[Problem], FeatureMatrix]
WORTHWHILE = 0.98


def essentials(problem: Problem) -> FeatureMatrix:
    """A forecaster's changes, or an estimator's levels. The rest are zeroed, so that a network's shape is the same."""
    features = problem.features()
    used = features.is_level != problem.forecasts
    return dataclasses.replace(
        features, values=features.values * used, everything=lambda graph: features.everything(graph) * used
    )


def fit_sparingly(problem: Problem, fit: Callable[[Choose], FittedModel]) -> FittedModel:
    few, every = fit(essentials), fit(Problem.features)
    errors = [problem.error(fitted.predictions[problem.check]) for fitted in (few, every)]
    fitted, used = (every, "used") if errors[1] < WORTHWHILE * errors[0] else (few, "not used")
    return dataclasses.replace(
        fitted, facts=fitted.facts | {"absolute levels" if problem.forecasts else "past inputs": used}
    )
