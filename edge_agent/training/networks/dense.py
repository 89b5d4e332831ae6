"""A small feed-forward network with a linear skip. Unused features are masked, so that every variant compiles once."""

from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import NDArray
from scipy.linalg import block_diag

from edge_agent.core.arrays import Singles
from edge_agent.training.data.features import FeatureMatrix
from edge_agent.training.data.problem import Problem
from edge_agent.training.graph import Affine, Graph
from edge_agent.training.networks.descent import DescentSettings, descend, predict

NETWORKS, WIDTHS, KEPT = 2, (96, 32), 0.9
SQUASH, GAIN = 2.0, 0.6  # the hidden layers see asinh(2 x), for plant data is mostly still with a few huge moves


@dataclass(frozen=True, eq=False)
class Dense:
    """Several networks from different starts, whose mean is the answer."""

    features: FeatureMatrix
    used: NDArray[np.bool_]
    networks: list[Any]

    def predict(self) -> Singles:
        x = self.features.values * self.used
        return np.mean([predict(_network, weights, x, np.arange(len(x))) for weights in self.networks], axis=0)

    def emit(self, graph: Graph) -> Affine:
        """Side by side, as one wide network: a node costs more than its arithmetic."""
        x, used, count = self.features.emit(graph), self.used[:, None], len(self.networks)
        layer = (x * SQUASH).op("Asinh")
        for depth, layers in enumerate(zip(*(weights["layers"] for weights in self.networks), strict=True)):
            matrices, biases = zip(*layers, strict=True)
            layer = layer @ (block_diag(*matrices) if depth else np.hstack(matrices) * used * GAIN) + np.hstack(biases)
            layer = layer * layer.op("Sigmoid")
        heads, skips, biases = (tuple(weights[name] for weights in self.networks) for name in ("head", "skip", "bias"))
        return Affine([(layer, np.vstack(heads)), (x, sum(skips) * used)], sum(biases)) * (1 / count)


def train_dense(problem: Problem, used: NDArray[np.bool_], y: Singles, schedule: DescentSettings, seed: int) -> Dense:
    """On all of `problem.fit` and for every epoch: dropout, decay and averaging stand in for early stopping."""
    features, random = problem.features(), np.random.default_rng((problem.options.seed, seed))

    def draw(rows: int, columns: int, fan_in: float) -> Singles:
        return (random.normal(size=(rows, columns)) / np.sqrt(fan_in)).astype(np.float32)

    def train() -> Any:
        shapes = zip((len(used), *WIDTHS), WIDTHS, (max(int(used.sum()), 1), *WIDTHS), strict=False)
        weights = {
            "layers": [(draw(*shape), np.zeros(shape[1], np.float32)) for shape in shapes],
            "head": draw(WIDTHS[-1], y.shape[1], 16 * WIDTHS[-1]),
            "bias": np.zeros(y.shape[1], np.float32),
            "skip": np.zeros((len(used), y.shape[1]), np.float32),
        }
        x, rows = features.values * used, problem.fit
        return descend(_network, weights, x, y, rows, rows[:0], schedule, int(random.integers(2**31))).weights

    return Dense(features, used, [train() for _ in range(NETWORKS)])


def _network(weights: Any, x: jax.Array, samples: jax.Array, key: jax.Array | None) -> jax.Array:
    layer = GAIN * jnp.arcsinh(SQUASH * x[samples])
    if key is not None:
        layer *= jax.random.bernoulli(key, KEPT, layer.shape) / KEPT
    for matrix, bias in weights["layers"]:
        layer = jax.nn.silu(layer @ matrix + bias)
    return layer @ weights["head"] + weights["bias"] + x[samples] @ weights["skip"]
