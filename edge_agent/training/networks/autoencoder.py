"""An autoencoder of two GRU layers in and two out. Its encoder carries its state from sample to sample."""

import dataclasses
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from edge_agent.core.arrays import Singles
from edge_agent.training.data.problem import Problem
from edge_agent.training.graph import Graph, Tensor
from edge_agent.training.networks.descent import DescentSettings, ForwardPass, descend
from edge_agent.training.regressors.kernel_machine import thin

UNITS = 10
STRETCH = 8  # samples through which the gradient flows
BATCH, STEPS = 32, 4000
EPOCHS_A_TURN, TURNS = 100, 30  # the paper's way: so many epochs on each mini-batch in turn


@dataclass(frozen=True, eq=False)
class Encoder:
    layers: Any
    errors: list[float]  # of the reconstruction, as training went

    def encode(self, x: Singles, age: Any) -> Singles:
        return np.asarray(_encode(self.layers, x[:, None], (age > 0)[:, None, None]))[:, 0]

    def emit(self, graph: Graph, x: Tensor) -> Tensor:
        for inward, recurrent, bias in self.layers:
            state = graph.state(UNITS)
            driven, recalled = x @ inward + bias, state @ recurrent
            gates = (driven + recalled).op("Sigmoid")
            new = (driven.cut(2 * UNITS) + gates.cut(0, UNITS) * recalled.cut(2 * UNITS)).op("Tanh")
            x = new + gates.cut(UNITS, 2 * UNITS) * (state - new)
            graph.carry(state, x)
        return x


def train_encoder(problem: Problem, x: Singles) -> Encoder:
    random = np.random.default_rng(problem.options.seed)

    def draw(rows: int, columns: int) -> Singles:
        return random.normal(0, 1 / np.sqrt(rows), (rows, columns)).astype(np.float32)

    # The update gates start nearly shut to the past, so the features first describe the newest sample.
    bias = np.repeat(np.array((0, -2, 0), np.float32), UNITS)
    layers = [(draw(rows, 3 * UNITS) / 2, draw(UNITS, 3 * UNITS) / 4, bias) for rows in (x.shape[1], *[UNITS] * 3)]
    weights = {"layers": layers, "head": draw(UNITS, x.shape[1]), "bias": x[problem.fit].mean(axis=0)}
    weights, errors = learn_to_rebuild(problem, _misfit, weights, x)
    return Encoder(weights["layers"][:2], errors)


def learn_to_rebuild(problem: Problem, misfit: ForwardPass, weights: Any, x: Singles) -> tuple[Any, list[float]]:
    """`misfit` answers with each sample's RMS error of reconstruction, which is then driven to zero."""
    rows, seed = problem.fit, problem.options.seed
    data, zeros = (x, problem.samples.age), np.zeros((len(x), 1), np.float32)
    schedule = DescentSettings(batch=BATCH, rate=0.01, loss="squared")
    if problem.options.paper:
        batches = np.array_split(rows, -(-len(rows) // BATCH))
        turns = problem.scaled(TURNS)
        plan = [(batches[index], EPOCHS_A_TURN) for index in np.resize(thin(np.arange(len(batches)), turns), turns)]
        schedule = dataclasses.replace(schedule, rate=0.001, averaged=False)
    else:
        rows = thin(rows, BATCH * STEPS // 20)
        plan = [(rows, problem.scaled(STEPS // -(-len(rows) // BATCH)))]
    errors: list[float] = []
    for turn, (batch, epochs) in enumerate(plan):

        def progress(share: float, turn: int = turn) -> None:
            problem.progress("autoencoder", (turn + share) / len(plan))

        course = dataclasses.replace(schedule, epochs=epochs)
        descent = descend(misfit, weights, data, zeros, batch, batch[:0], course, seed, progress)
        weights, errors = descent.weights, errors + descent.curves["fit"]
    return weights, errors


def _misfit(weights: Any, data: Any, samples: jax.Array, key: jax.Array | None) -> jax.Array:
    x, age = data
    stretch = jnp.maximum(samples - jnp.arange(STRETCH)[::-1, None], 0)
    rebuilt = _encode(weights["layers"], x[stretch], (age[stretch] > 0)[..., None]) @ weights["head"] + weights["bias"]
    return jnp.sqrt(jnp.mean((rebuilt - x[stretch]) ** 2, axis=(0, 2)) + 1e-12)[:, None]


@jax.jit
def _encode(layers: Any, rows: jax.Array, follows: jax.Array) -> jax.Array:
    """Time is the first axis. The state is zero before a row that follows no other."""
    for inward, recurrent, bias in layers:

        def cell(state: jax.Array, step: Any, recurrent: jax.Array = recurrent) -> tuple[jax.Array, jax.Array]:
            state *= step[1]
            driven, recalled = jnp.split(step[0], 3, axis=1), jnp.split(state @ recurrent, 3, axis=1)
            new = jnp.tanh(driven[2] + jax.nn.sigmoid(driven[0] + recalled[0]) * recalled[2])
            state = new + jax.nn.sigmoid(driven[1] + recalled[1]) * (state - new)
            return state, state

        _, rows = jax.lax.scan(cell, jnp.zeros((rows.shape[1], UNITS)), (rows @ inward + bias, follows))
    return rows
