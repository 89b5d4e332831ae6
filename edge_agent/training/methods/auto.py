"""`auto`: unlike models, on unlike features, blended by how they do on later rows.

A forecaster's members are weighed live, by their recent errors. An estimator hears its truth too seldom for that, so
its weights are set here, by the error that is left once lab values have corrected each member.
"""

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import NDArray

from edge_agent.core.arrays import Floats, Singles
from edge_agent.training.calibration.blend_weights import weigh_estimators
from edge_agent.training.calibration.embedding import feature_relevance, relevance_of, steady_targets
from edge_agent.training.data.features import FeatureMatrix
from edge_agent.training.data.problem import FittedModel, GraphOutputs, Problem
from edge_agent.training.graph import Affine, Graph
from edge_agent.training.networks.dense import train_dense
from edge_agent.training.networks.descent import DescentSettings
from edge_agent.training.regressors.kernel_machine import fit_machine
from edge_agent.training.regressors.linear import least_absolute, with_constant
from edge_agent.training.regressors.relevance import Relevance
from edge_agent.training.regressors.trees import grow_forests

PENALTY = 0.003
FEW_LAB_VALUES, MOST_CROSSED, FOLDS = 100, 10_000, 4
KERNEL_CENTRES = 512
NETWORK_UPDATES = 1500  # however long the recording
DECAY, FIRM_DECAY = 0.1, 1.0  # of a network's weights; firm where an estimator reads all its lags
PERSISTENCE = 0.95  # the share of an estimator's error that is still there at a later lab value


@dataclass(frozen=True, eq=False)
class Member:
    predictions: Floats
    emit: Callable[[Graph], Affine]


def fit(problem: Problem) -> FittedModel:
    members = _train(problem, _candidates(problem))
    if problem.forecasts:
        return _blend(members, None, lambda whole: _blend(_train(whole, _candidates(whole)), None, None))

    predictions = np.array([member.predictions for member in members.values()])

    def refit(whole: Problem) -> FittedModel:
        rows, answers, crossed = whole.fit[whole.fit >= problem.check[0]], predictions, False
        if rows[-1] - rows[0] < FEW_LAB_VALUES * problem.label_every and len(whole.fit) <= MOST_CROSSED:
            rows, answers, crossed = whole.fit, _cross_predict(whole, predictions), True
        weights = weigh_estimators(problem, answers, rows)
        kept = weights.sum(axis=1) > 0
        candidates = {name: train for (name, train), used in zip(_candidates(whole).items(), kept, strict=True) if used}
        unseen = np.einsum("mso,mo->so", answers, weights) if crossed else None
        return dataclasses.replace(_blend(_train(whole, candidates), weights[kept], None), unseen=unseen)

    return _blend(members, weigh_estimators(problem, predictions, problem.check), refit)


def _cross_predict(whole: Problem, predictions: Floats) -> Floats:
    """Each member's answers with each part of the recording left out in turn, when its end alone is too little."""
    unseen = predictions.copy()
    for part in np.array_split(whole.fit, FOLDS):
        others = dataclasses.replace(whole, fit=np.setdiff1d(whole.fit, part))
        unseen[:, part] = [member.predictions[part] for member in _train(others, _candidates(others)).values()]
    return unseen


def _candidates(problem: Problem) -> dict[str, Callable[[], Member]]:
    features, y = problem.features(), problem.y
    everything, relative = np.ones_like(features.is_level), ~features.is_level
    network, trees = partial(_network, problem), partial(_trees, problem)
    if problem.forecasts:
        return {
            "linear": partial(_linear, problem, features.only(relative), y),
            "network": partial(network, relative, y, 0),
            "network with levels": partial(network, everything, y, 1),
            "trees": partial(trees, features.only(relative), y),
            "trees with levels": partial(trees, features, y),
        }
    steady = steady_targets(problem)
    # The levels, now and after the delays that were found: few lab values can fit only a few weights.
    levels = features.only(features.is_level)
    delayed = features.only(features.is_response) if features.is_response.any() else levels
    return {
        "kernel on delayed inputs": partial(_own_kernel, problem, delayed),
        "linear on levels": partial(_linear, problem, levels, y),
        "kernel on levels": partial(_own_kernel, problem, levels),
        "network on levels": partial(network, features.is_level, y, 2),
        "trees on levels": partial(trees, levels, y),
        "linear, steady": partial(_linear, problem, features, steady),
        "linear on changes": partial(_linear_on_changes, problem, features),
        "kernel, steady": partial(_kernel, problem, *feature_relevance(problem), steady),
        "network": partial(network, everything, y, 0, FIRM_DECAY),
        "network, steady": partial(network, everything, steady, 1, FIRM_DECAY),
        "trees": partial(trees, features, y),
    }


def _train(problem: Problem, candidates: dict[str, Callable[[], Member]]) -> dict[str, Member]:
    members: dict[str, Member] = {}
    for name, train in candidates.items():
        problem.progress(name if len(problem.check) else f"{name}, on all rows", len(members) / len(candidates))
        members[name] = train()
    return members


def _blend(
    members: dict[str, Member], weights: Floats | None, refit: Callable[[Problem], FittedModel] | None
) -> FittedModel:
    """`weights` are members x outputs; without them the graph gives each member, and their mean."""
    answers = np.array([member.predictions for member in members.values()])
    shares = np.full(answers[:, 0].shape, 1 / len(members)) if weights is None else weights

    def emit(graph: Graph) -> GraphOutputs:
        parts = [member.emit(graph) for member in members.values()]
        value = Affine.side_by_side(parts) @ np.vstack([np.diag(share) for share in shares])
        return GraphOutputs(value, members=parts if weights is None else ())

    facts = {
        f"weight of {name}": "set live" if weights is None else round(float(share.mean()), 2)
        for name, share in zip(members, shares, strict=True)
    }
    return FittedModel(np.einsum("mso,mo->so", answers, shares), emit, refit, facts=facts)


def _linear(problem: Problem, features: FeatureMatrix, y: Singles) -> Member:
    return _line(features, least_absolute(with_constant(features.values[problem.fit]), y[problem.fit], PENALTY))


def _linear_on_changes(problem: Problem, features: FeatureMatrix) -> Member:
    """Fitted to the change since an earlier value of the same run, which is what lab values leave a model to tell."""
    x, y, rows = with_constant(features.values), problem.y, problem.fit
    lags = np.unique(np.ceil(problem.label_every * np.array((0.2, 0.5, 0.8))))
    now = np.tile(rows, len(lags))
    before = rows[np.maximum(np.searchsorted(rows, now - np.repeat(lags, len(rows)), "right") - 1, 0)]
    # The first value of a run has none before it, and is fitted as it is.
    shares = np.float32(PERSISTENCE) * ((before < now) & (now - before <= problem.samples.age[now]))[:, None]
    weights = least_absolute(x[now] - shares * x[before], y[now] - shares * y[before], PENALTY)
    weights[-1] += np.nanmedian(y[rows] - x[rows] @ weights, axis=0)
    return _line(features, weights)


def _line(features: FeatureMatrix, weights: Singles) -> Member:
    predictions = with_constant(features.values) @ weights
    return Member(predictions, lambda graph: features.times(graph, weights[:-1]) + weights[-1])


def _trees(problem: Problem, features: FeatureMatrix, y: Singles) -> Member:
    forests = grow_forests(problem, features, y, problem.scaled(40 if problem.forecasts else 90), problem.options.seed)
    return Member(forests.predict(), forests.emit)


def _network(problem: Problem, used: NDArray[np.bool_], y: Singles, seed: int, decay: float = DECAY) -> Member:
    epochs = int(np.clip(NETWORK_UPDATES * DescentSettings.batch / len(problem.fit), 20, 80))
    dense = train_dense(problem, used, y, DescentSettings(problem.scaled(epochs), decay=decay), seed)
    return Member(dense.predict(), dense.emit)


def _own_kernel(problem: Problem, features: FeatureMatrix) -> Member:
    relevance, steady = relevance_of(problem, features), problem.y.copy()
    steady[problem.fit] -= relevance.wander
    return _kernel(problem, features, relevance, steady)


def _kernel(problem: Problem, features: FeatureMatrix, relevance: Relevance, y: Singles) -> Member:
    """Kernel regression on what a straight line leaves, since far from its rows a kernel says nothing."""
    line, rows = _linear(problem, features, y), problem.fit
    misses = (y - line.predictions)[rows]
    noise, reach = relevance.noise / relevance.signal, np.nanmean(np.abs(misses), axis=0)
    machine = fit_machine(features.values[rows], misses, relevance.gains, noise, KERNEL_CENTRES, reach)
    predictions = line.predictions + machine.predict(features.values)
    return Member(predictions, lambda graph: line.emit(graph) + machine.emit(features.emit(graph)))
