"""`aegru-gpr`: a GRU autoencoder gives ten features, and a Gaussian process maps them to a value and a variance."""

import dataclasses
from collections.abc import Callable

import numpy as np

from edge_agent.core.arrays import Singles
from edge_agent.training.calibration.embedding import default_embedding
from edge_agent.training.data.features import FeatureMatrix
from edge_agent.training.data.problem import FittedModel, GraphOutputs, Problem
from edge_agent.training.graph import Graph, concat
from edge_agent.training.methods.linear_trend import LinearTrend, fit_trend
from edge_agent.training.methods.published import levels, without_check
from edge_agent.training.networks.autoencoder import Encoder, train_encoder
from edge_agent.training.regressors.kernel_machine import KernelMachine, fit_machine
from edge_agent.training.regressors.relevance import ITERATIONS, find_relevance

NOISE = 0.001  # its variance: the paper's, and by default the least
CENTRES = 768
OWN_FEATURES = 0.5  # their weight in online learning
# Times the likeliest noise: neighbouring rows share their errors, which hides noise.
NOISE_FACTORS = (1, 5, 25, 125, 3000)


def fit(problem: Problem, train: Callable[[Problem, Singles], Encoder] = train_encoder) -> FittedModel:
    paper = problem.options.paper
    problem, for_encoder = share_rows(problem)
    features = encoder_inputs(problem)
    encoder = train(for_encoder, features.values)
    codes = encoder.encode(features.values, problem.samples.age)
    centre, scale = codes[problem.fit].mean(axis=0), codes[problem.fit].std(axis=0) + np.float32(1e-3)
    codes = (codes - centre) / scale

    trend = fit_trend(problem)
    problem.progress("gaussian process", 0)
    noises = NOISE, NOISE if paper else 10
    found = find_relevance(codes[problem.fit], trend.tamed()[problem.fit], noises, problem.scaled(ITERATIONS, least=5))

    def regress(trend: LinearTrend, problem: Problem, factor: float) -> KernelMachine:
        rows, noise = problem.fit, factor * found.noise / found.signal
        return fit_machine(codes[rows], trend.misses[rows], found.gains, noise, CENTRES, trend.reach)

    def error(factor: float) -> float:
        rows = problem.judged
        return problem.error_at(rows, regress(trend, problem, factor).predict(codes[rows]) - trend.misses[rows])

    factor = 1 if paper else min(NOISE_FACTORS, key=error)
    embed = None if paper else default_embedding(problem)

    def learn(trend: LinearTrend, problem: Problem) -> FittedModel:
        machine = regress(trend, problem, factor)

        def emit(graph: Graph) -> GraphOutputs:
            given = (encoder.emit(graph, features.emit(graph)) - centre) / scale
            spread = machine.emit_deviation(given) * np.full(problem.y.shape[1], (found.signal / factor) ** 0.5)
            mean_square = np.mean(found.gains**2)
            embedding = given * (found.gains / np.sqrt(mean_square))
            if embed:  # ten features alone tell two rows apart less well than the inputs do
                embedding = concat((embedding * OWN_FEATURES, embed(graph)))
            return GraphOutputs(trend.emit(graph) + machine.emit(given), spread, embedding)

        return FittedModel(
            trend.line + machine.predict(codes),
            emit,
            # The encoder stays as it is, so that its features keep the meaning that online learning was tuned to.
            None if paper else lambda whole: learn(trend.refit(whole), whole),
            problem.scaling,
            curves={"Autoencoder's error by epoch": {"fit": encoder.errors}},
            facts={"noise variance": float(f"{found.noise * factor:.3g}"), "kernel centres": len(machine.centres)},
        )

    return learn(trend, problem)


def share_rows(problem: Problem) -> tuple[Problem, Problem]:
    """For the regression and for the autoencoder. The paper gives the first third to the autoencoder alone."""
    if not problem.options.paper:
        return problem, problem
    problem = without_check(problem)
    first, rest = np.split(problem.fit, [len(problem.fit) // 3])
    return dataclasses.replace(problem, fit=rest), dataclasses.replace(problem, fit=first)


def encoder_inputs(problem: Problem) -> FeatureMatrix:
    if problem.options.paper:
        return levels(problem)
    features = problem.features()
    return features.only(features.is_level != problem.forecasts)
