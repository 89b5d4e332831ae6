"""Stacked LSTMs over a window of feature rows. A search pads window and width, and masks what it does not use.

Live, a window is never run again: one state for each of its starting points is kept, and all but the oldest are
moved on after the answer is out. So the newest sample costs one step of one state.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from edge_agent.core.arrays import Indices, Singles
from edge_agent.training.data.features import FeatureMatrix
from edge_agent.training.data.problem import Problem
from edge_agent.training.graph import Affine, Graph, Tensor, ints
from edge_agent.training.networks.descent import DescentSettings, TrainedWeights, descend, predict


@dataclass(frozen=True)
class LstmShape:
    window: int = 8
    hidden: int = 32
    layers: int = 1
    dropout: float = 0.0  # after each layer
    skip: bool = True  # a linear path from the newest features to the outputs
    window_pad: int = 0  # the largest of a search
    hidden_pad: int = 0


@dataclass(frozen=True)
class _Network:
    window: int
    dropout: float

    def __call__(self, weights: Any, data: Any, samples: jax.Array, key: jax.Array | None) -> jax.Array:
        x, age, window, units = data
        back = jnp.arange(self.window)[::-1, None]
        used = ((back <= age[samples]) & (back < window))[..., None] * units
        rows = x[jnp.maximum(samples - back, 0)]
        for depth, (inward, recurrent, bias) in enumerate(weights["layers"]):
            rows = _layer(rows @ inward + bias, recurrent, used)
            if key is not None and self.dropout:
                kept = jax.random.bernoulli(jax.random.fold_in(key, depth), 1 - self.dropout, rows.shape[1:])
                rows = rows * kept / (1 - self.dropout)
        outputs = rows[-1] @ weights["head"] + weights["bias"]
        return outputs + x[samples] @ weights["skip"] if "skip" in weights else outputs


def _layer(driven: jax.Array, recurrent: jax.Array, used: jax.Array) -> jax.Array:
    """The hidden states, time x batch x units, which are zero where `used` is. `driven` is the inputs' part."""
    half = np.repeat(np.array((0.5, 0.5, 0.5, 1), np.float32), len(recurrent))

    def cell(state: Any, step: Any) -> Any:
        gates = jnp.tanh((step[0] + state[0] @ recurrent) * half) * half + (1 - half)  # a sigmoid is a tanh
        admit, forget, emit, new = jnp.split(gates, 4, axis=1)
        memory = (forget * state[1] + admit * new) * step[1]
        hidden = emit * jnp.tanh(memory)
        return (hidden, memory), hidden

    zero = jnp.zeros(used.shape[1:])
    return jax.lax.scan(cell, (zero, zero), (driven, used))[1]


def train_lstm(
    problem: Problem,
    features: FeatureMatrix,
    y: Singles,
    shape: LstmShape,
    schedule: DescentSettings,
    seed: int,
    progress: Callable[[float], None] = lambda share: None,
) -> TrainedWeights:
    """All that a search needs: the result has the error on the check samples."""
    random, width = np.random.default_rng(seed), max(shape.hidden, shape.hidden_pad)
    inputs, outputs = features.values.shape[1], problem.y.shape[1]

    def draw(rows: int, columns: int, fan_in: int) -> Singles:
        return (random.uniform(-1, 1, (rows, columns)) / np.sqrt(fan_in)).astype(np.float32)

    bias = np.repeat(np.array((0, 1, 0, 0), np.float32), width)
    weights = {
        "layers": [
            (draw(rows, 4 * width, fan_in), draw(width, 4 * width, shape.hidden), bias)
            for rows, fan_in in [(inputs, inputs)] + [(width, shape.hidden)] * (shape.layers - 1)
        ],
        "head": draw(width, outputs, shape.hidden) / 4,
        "bias": np.zeros(outputs, np.float32),
    }
    if shape.skip:
        weights["skip"] = np.zeros((inputs, outputs), np.float32)
    network, data = _bind(problem, features, shape)
    judged = problem.judged
    return descend(
        network, weights, data, y, problem.fit, judged, schedule, seed, progress, partial(problem.error_at, judged)
    )


def run_lstm(problem: Problem, features: FeatureMatrix, shape: LstmShape, weights: Any, samples: Indices) -> Singles:
    network, data = _bind(problem, features, shape)
    return predict(network, weights, data, samples)


def _bind(problem: Problem, features: FeatureMatrix, shape: LstmShape) -> tuple[_Network, Any]:
    units = (np.arange(max(shape.hidden, shape.hidden_pad)) < shape.hidden).astype(np.float32)
    data = features.values, problem.samples.age, shape.window, units
    return _Network(max(shape.window, shape.window_pad), shape.dropout), data


def emit_lstm(graph: Graph, x: Tensor, weights: Any, shape: LstmShape) -> Affine:
    size, younger = shape.hidden, shape.window - 1
    units = (np.arange(4)[:, None] * len(weights["head"]) + np.arange(size)).ravel()
    newest = others = x
    for depth, (inward, recurrent, bias) in enumerate(weights["layers"]):
        inward, recurrent, bias = inward[: size if depth else None, units], recurrent[:size, units], bias[units]
        driven = newest @ inward + bias
        if not younger:  # a window of one has nothing to carry
            newest, _ = _cell(driven, None, size)
            continue
        # The oldest state is kept with its recurrent product already taken.
        ready, memory = graph.state(4 * size), graph.state(size)
        newest, _ = _cell(driven + ready, memory, size)
        driven = others @ inward + bias if depth else driven.reshape(1, -1)
        products, memories = graph.state(younger, 4 * size), graph.state(younger, size)
        others, remembered = _cell(driven + products, memories, size)
        for oldest, rest, moved in ((ready, products, others @ recurrent), (memory, memories, remembered)):
            graph.carry(oldest, moved.take(0, axis=1))
            graph.carry(rest, moved.op("Pad", ints(0, -1, 0, 0, 1, 0)))
    outputs = Affine([(newest, weights["head"][:size])], weights["bias"])
    return outputs + Affine([(x, weights["skip"])]) if shape.skip else outputs


def _cell(gates: Tensor, memory: Tensor | None, size: int) -> tuple[Tensor, Tensor]:
    opened = gates.op("Sigmoid")
    admitted = opened.cut(0, size) * gates.cut(3 * size).op("Tanh")
    memory = opened.cut(size, 2 * size) * memory + admitted if memory else admitted
    return opened.cut(2 * size, 3 * size) * memory.op("Tanh"), memory
