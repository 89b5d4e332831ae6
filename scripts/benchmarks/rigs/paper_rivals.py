"""The methods that the papers measure themselves against, for papers.py. The product has no use for them."""

import itertools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from sklearn.linear_model import LinearRegression
from sklearn.svm import SVR

from edge_agent.core.arrays import Singles
from edge_agent.training.data.problem import FittedModel, Problem
from edge_agent.training.methods import Method, aegru_gpr, bp, fwa_lstm, pso_lssvm
from edge_agent.training.methods.published import levels, without_check
from edge_agent.training.networks.autoencoder import UNITS, Encoder, learn_to_rebuild
from edge_agent.training.searches.objective import Objective
from edge_agent.training.searches.swarm import swarm

GRID = 20  # points along each side


def plain_lstm(problem: Problem) -> FittedModel:
    """The middle of each range that the fireworks search."""
    return fwa_lstm.fit_point(without_check(problem), tuple(np.mean(fwa_lstm.BOUNDS, axis=1)))


def least_squares(problem: Problem) -> FittedModel:
    problem = without_check(problem)
    return _regress(LinearRegression(), levels(problem).values, problem, problem.y[problem.fit])


def svm(problem: Problem, encoder: Encoder) -> FittedModel:
    problem, _ = aegru_gpr.share_rows(problem)
    codes = encoder.encode(aegru_gpr.encoder_inputs(problem).values, problem.samples.age)
    return _regress(SVR(C=5, epsilon=0.001), codes, problem, problem.y[problem.fit, 0])


class PlainEncoder(Encoder):
    def encode(self, x: Singles, age: Any) -> Singles:
        return np.asarray(_dense(self.layers, x))


def train_plain_encoder(problem: Problem, x: Singles) -> Encoder:
    """The same layers, units and training as the GRU autoencoder, with no memory."""
    random, sizes = np.random.default_rng(problem.options.seed), (x.shape[1], *[UNITS] * 4, x.shape[1])
    layers = [
        (random.normal(0, rows**-0.5, (rows, columns)).astype(np.float32), np.zeros(columns, np.float32))
        for rows, columns in itertools.pairwise(sizes)
    ]
    layers, errors = learn_to_rebuild(problem, _misfit, layers, x)
    return PlainEncoder(layers[:2], errors)


def grid(objective: Objective, seed: int) -> None:
    sides = np.linspace(objective.low, objective.high, GRID).T
    objective(np.stack(np.meshgrid(*sides), axis=-1).reshape(-1, len(sides)))


def plain_swarm(objective: Objective, seed: int) -> None:
    swarm(objective, seed, least_activity=0)


def lssvm(search: Callable[[Objective, int], None]) -> Method:
    """Even the paper's form learns from all earlier coils here, where `--paper` would draw half of them."""
    return lambda problem: pso_lssvm.fit_by(search, without_check(problem) if problem.options.paper else problem)


def plain_bp(problem: Problem) -> FittedModel:
    return bp.fit(without_check(problem))


def _regress(model: Any, x: Singles, problem: Problem, y: Singles) -> FittedModel:
    answers = model.fit(x[problem.fit], y).predict(x).reshape(len(x), -1)
    return FittedModel(answers, _no_export, scaling=problem.scaling)


def _no_export(graph: object) -> Any:
    raise NotImplementedError("a rival is only scored")


def _dense(layers: Any, x: Any) -> jax.Array:
    for weights, bias in layers:
        x = jnp.tanh(x @ weights + bias)
    return x


def _misfit(layers: Any, data: Any, samples: jax.Array, key: jax.Array | None) -> jax.Array:
    x = data[0][samples]
    rebuilt = _dense(layers[:-1], x) @ layers[-1][0] + layers[-1][1]
    return jnp.sqrt(jnp.mean((rebuilt - x) ** 2, axis=1, keepdims=True) + 1e-12)
