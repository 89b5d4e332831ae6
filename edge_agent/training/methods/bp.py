"""`bp`: one sigmoid layer, trained by backpropagation with an adaptive learning rate."""

import math
from functools import partial

import numpy as np

from edge_agent.core.arrays import Singles
from edge_agent.training.data.features import NEWEST, FilterBank
from edge_agent.training.data.problem import FittedModel, GraphOutputs, Problem
from edge_agent.training.graph import Affine, Graph
from edge_agent.training.methods.feature_choice import Choose, fit_sparingly
from edge_agent.training.networks.backpropagation import ITERATIONS, Perceptron, backpropagate
from edge_agent.training.regressors.linear import with_constant

EXTRA_UNITS = 10  # hidden units = sqrt(inputs + outputs) + a constant from 1 to 10
PAPER_PAST = 10
MOST_ROWS = 12_000
LOOK_EVERY = 10


def fit(problem: Problem, adaptive: bool = True) -> FittedModel:
    if problem.options.paper:
        return _fit_as_published(problem, adaptive)
    return fit_sparingly(problem, lambda choose: _fit(choose, problem.scaled(ITERATIONS), adaptive, problem))


def _fit(choose: Choose, iterations: int, adaptive: bool, problem: Problem) -> FittedModel:
    """Changes in and out, a linear skip, an absolute error, and the iteration that did best on later rows."""
    features, rows = choose(problem), problem.fit[:: -(-len(problem.fit) // MOST_ROWS)]
    whiten = _whitening(features.values[rows])
    x = with_constant(features.values @ whiten)
    random, (inputs, outputs) = np.random.default_rng(problem.options.seed), (x.shape[1], problem.y.shape[1])
    hidden = round(math.sqrt(inputs + outputs)) + EXTRA_UNITS
    inward = random.normal(0, 2 / math.sqrt(inputs), (inputs, hidden)).astype(np.float32)
    start = Perceptron(
        inward, *(np.zeros(shape, np.float32) for shape in ((hidden, outputs), outputs, (inputs, outputs)))
    )
    checked: list[tuple[float, int, Perceptron]] = []
    later = x[problem.check]

    def watch(iteration: int, network: Perceptron) -> None:
        if iteration % LOOK_EVERY == 0:
            problem.progress("bp", iteration / iterations)
            if len(later):
                checked.append((problem.error(network.answer(later)[0]), iteration, network))

    network, errors = backpropagate(start, x[rows], problem.y[rows], iterations, adaptive, watch)
    _, best, network = min(checked, default=(0, len(errors) - 1, network))

    def emit(graph: Graph) -> GraphOutputs:
        assert network.skip is not None
        given = features.emit(graph)
        layer = (given @ (whiten @ network.inward[:-1]) + network.inward[-1]).op("Sigmoid")
        bias = network.bias + network.skip[-1] - network.outward.sum(axis=0) / 2
        return GraphOutputs(Affine([(layer, network.outward), (given, whiten @ network.skip[:-1])], bias))

    curves = {"Training error by iteration": {"fit": errors}}
    facts = {"network": f"{inputs - 1}-{hidden}-{outputs}", "iterations": best}
    return FittedModel(network.answer(x)[0], emit, partial(_fit, choose, best, adaptive), curves=curves, facts=facts)


def _whitening(x: Singles) -> Singles:
    """One rate for all weights needs inputs that do not move together. The faintest directions stay faint."""
    variances, directions = np.linalg.eigh(x.T.astype(float) @ x / len(x))
    return (directions / np.sqrt(np.maximum(variances, 0) + 0.05)).astype(np.float32)


def _fit_as_published(problem: Problem, adaptive: bool) -> FittedModel:
    """Ten past levels in and levels out, between 0 and 1; weights that start between 0 and 1; squared error."""
    problem = problem.min_max()
    bank = FilterBank(tuple(range(1, PAPER_PAST)), (), raw=True) if problem.forecasts else NEWEST
    features = problem.features(bank, min_max=True)
    features = features.only(
        features.columns < len(problem.manifest.targets if problem.forecasts else problem.manifest.inputs)
    )
    x = with_constant(features.values)
    random, (inputs, outputs) = np.random.default_rng(problem.options.seed), (x.shape[1], problem.y.shape[1])
    hidden = round(math.sqrt(inputs - 1 + outputs)) + 1
    start = Perceptron(*(random.random(shape, np.float32) for shape in ((inputs, hidden), (hidden, outputs), outputs)))
    network, errors = backpropagate(start, x[problem.fit], problem.y[problem.fit], problem.scaled(ITERATIONS), adaptive)

    def emit(graph: Graph) -> GraphOutputs:
        layer = (features.emit(graph) @ network.inward[:-1] + network.inward[-1]).op("Sigmoid")
        return GraphOutputs(Affine([((layer @ network.outward + network.bias).op("Sigmoid"), np.eye(outputs))]))

    curves = {"Training error by iteration": {"fit": errors}}
    facts = {"network": f"{inputs - 1}-{hidden}-{outputs}", "iterations": len(errors) - 1}
    return FittedModel(network.answer(x)[0], emit, scaling=problem.scaling, curves=curves, facts=facts)
