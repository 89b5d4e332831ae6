"""A small feed-forward network with a linear skip. Unused features are masked, so that every variant compiles once."""

from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import NDArray

from edge_agent.inference.window import Singles
from edge_agent.training.descent import Descent, Schedule, descend, predict
from edge_agent.training.features import Features
from edge_agent.training.graph import Graph, Tensor
from edge_agent.training.problem import Problem

WIDTHS, KEPT = (96, 32), 0.9
SQUASH = 2.0  # the hidden layers see asinh(2 x), for plant data is mostly still with a few huge moves


@dataclass(frozen=True, eq=False)
class Dense:
    features: Features
    used: NDArray[np.bool_]
    descent: Descent

    def predict(self) -> Singles:
        x = self.features.values * self.used
        return predict(_network, self.descent.weights, x, np.arange(len(x)))

    def emit(self, graph: Graph) -> Tensor:
        x, weights, used = self.features.emit(graph), self.descent.weights, self.used[:, None]
        layer = (x * SQUASH).op("Asinh")
        for depth, (matrix, bias) in enumerate(weights["layers"]):
            layer = layer @ (matrix if depth else matrix * used * 0.6) + bias
            layer = layer * layer.op("Sigmoid")
        return layer @ weights["head"] + weights["bias"] + x @ (weights["skip"] * used)


def train_dense(
    problem: Problem, features: Features, used: NDArray[np.bool_], y: Singles, schedule: Schedule, seed: int
) -> Dense:
    random, sizes = np.random.default_rng(seed), (len(used), *WIDTHS)

    def draw(rows: int, columns: int, fan_in: float) -> Singles:
        return (random.normal(size=(rows, columns)) / np.sqrt(fan_in)).astype(np.float32)

    fan_ins = max(used.sum(), 1), *WIDTHS
    weights = {
        "layers": [
            (draw(*sizes[i : i + 2], fan_ins[i]), np.zeros(width, np.float32)) for i, width in enumerate(WIDTHS)
        ],
        "head": draw(WIDTHS[-1], y.shape[1], 16 * WIDTHS[-1]),
        "bias": np.zeros(y.shape[1], np.float32),
        "skip": np.zeros((len(used), y.shape[1]), np.float32),
    }
    x = features.values * used
    return Dense(features, used, descend(_network, weights, x, y, problem.fit, problem.check, schedule, seed))


def _network(weights: Any, x: jax.Array, samples: jax.Array, key: jax.Array | None) -> jax.Array:
    layer = 0.6 * jnp.arcsinh(SQUASH * x[samples])
    if key is not None:
        layer *= jax.random.bernoulli(key, KEPT, layer.shape) / KEPT
    for matrix, bias in weights["layers"]:
        layer = jax.nn.silu(layer @ matrix + bias)
    return layer @ weights["head"] + weights["bias"] + x[samples] @ weights["skip"]
