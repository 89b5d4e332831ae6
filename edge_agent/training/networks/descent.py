"""Minibatch Adam with early stopping, for any JAX network. Settings are traced, so a search compiles once."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

import jax
import jax.numpy as jnp
import numpy as np
import optax

from edge_agent.core.arrays import Indices, Singles

# Weights, data, sample numbers and a random key (none when predicting) -> those samples' outputs.
ForwardPass = Callable[[Any, Any, jax.Array, jax.Array | None], jax.Array]
EPOCH_SAMPLES = 16_384  # a longer recording is drawn from, so that an epoch's cost is bounded
_PREDICTED = 1024
_OPTIMISER = optax.chain(optax.clip_by_global_norm(1.0), optax.scale_by_adam())


@dataclass(frozen=True)
class DescentSettings:
    epochs: int = 30
    patience: int = 5  # epochs without a better error on the check samples
    batch: int = 128
    batch_pad: int = 0  # the largest batch of a search
    rate: float = 0.003
    decay: float = 0.0  # of the weights, in proportion to the rate
    loss: Literal["absolute", "squared"] = "absolute"
    averaged: bool = True  # answer with a running mean of the weights over about an epoch


@dataclass(frozen=True, eq=False)
class TrainedWeights:
    weights: Any  # as NumPy arrays, from the best epoch
    epochs: int
    error: float  # on the check samples
    curves: dict[str, list[float]]


def descend(
    network: ForwardPass,
    weights: Any,
    data: Any,
    y: Singles,
    fit: Indices,
    check: Indices,
    schedule: DescentSettings,
    seed: int,
    progress: Callable[[float], None] = lambda share: None,
    error: Callable[[Singles], float] = lambda misses: float(np.nanmean(np.abs(misses))),
) -> TrainedWeights:
    """`network` must be hashable and equal between calls, or it is compiled again. With no `check`, run every epoch."""
    random, batch = np.random.default_rng(seed), min(schedule.batch, len(fit))
    pad, count = max(schedule.batch_pad, schedule.batch), min(len(fit), EPOCH_SAMPLES)
    batches = -(-count // batch)
    settings = batch, batches, schedule.rate, schedule.decay, 1 / max(batches, 4) if schedule.averaged else 1.0
    data, truth = jax.device_put((data, y))
    state = jax.device_put((weights, weights, _OPTIMISER.init(weights)))
    curves: dict[str, list[float]] = {"fit": [], "check": []}
    best, best_epoch, least = weights, 0, np.inf
    for epoch in range(1, schedule.epochs + 1):
        order = np.resize(random.permutation(fit), min(len(y), EPOCH_SAMPLES) + 2 * pad)
        key = jax.random.key(random.integers(2**31))
        state, loss = _epoch(network, schedule.loss, pad, state, data, truth, order, key, *settings)
        curves["fit"].append(float(loss))
        progress(epoch / schedule.epochs)
        if not len(check):
            best, best_epoch = state[1], epoch
            continue
        curves["check"].append(error(predict(network, state[1], data, check) - y[check]))
        if curves["check"][-1] < least:
            best, best_epoch, least = state[1], epoch, curves["check"][-1]
        elif epoch - best_epoch >= schedule.patience:
            break
    return TrainedWeights(jax.device_get(best), best_epoch, least, curves)


def predict(network: ForwardPass, weights: Any, data: Any, samples: Indices) -> Singles:
    size = _PREDICTED if len(samples) > _PREDICTED // 8 else _PREDICTED // 8
    weights, data = jax.device_put((weights, data))
    chunks = np.resize(samples, (-(-len(samples) // size), size))
    return np.concatenate([_answer(network, weights, data, chunk) for chunk in chunks])[: len(samples)]


@partial(jax.jit, static_argnums=0)
def _answer(network: ForwardPass, weights: Any, data: Any, samples: jax.Array) -> jax.Array:
    return network(weights, data, samples, None)


@partial(jax.jit, static_argnums=(0, 1, 2))
def _epoch(
    network: ForwardPass,
    kind: str,
    pad: int,
    state: Any,
    data: Any,
    y: jax.Array,
    order: jax.Array,
    key: jax.Array,
    batch: int,
    batches: int,
    rate: float,
    decay: float,
    blend: float,
) -> tuple[Any, jax.Array]:
    def loss(weights: Any, index: int) -> jax.Array:
        samples = jax.lax.dynamic_slice_in_dim(order, index * batch, pad)
        counted = jnp.isfinite(y[samples]) & (jnp.arange(pad) < batch)[:, None]
        squares = (network(weights, data, samples, jax.random.fold_in(key, index)) - jnp.nan_to_num(y[samples])) ** 2
        losses = squares if kind == "squared" else jnp.sqrt(squares + 1e-4)
        return jnp.sum(losses * counted) / jnp.maximum(counted.sum(), 1)

    def step(index: int, carried: Any) -> Any:
        (weights, mean, moments), total = carried
        value, gradient = jax.value_and_grad(loss)(weights, index)
        direction, moments = _OPTIMISER.update(gradient, moments)
        weights = jax.tree.map(lambda weight, move: weight - rate * (move + decay * weight), weights, direction)
        return (weights, optax.incremental_update(weights, mean, blend), moments), total + value

    state, total = jax.lax.fori_loop(0, batches, step, (state, jnp.float32(0)))
    return state, total / batches
