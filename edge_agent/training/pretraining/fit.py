"""Gradient descent on two losses: the pinball loss of the path, and the likelihood of when the limit was reached."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax

from edge_agent.pipeline.predictors.builtin.features.features import GAIN
from edge_agent.pipeline.predictors.builtin.network import AHEAD, WITHIN
from edge_agent.training.pretraining.examples import FAULT_SAMPLING, Examples
from edge_agent.training.pretraining.network import FARTHEST, Weights, layers, shapes

BATCH, RATE, DECAY = 2048, 5e-3, 0.05
CAUTION = 1.5  # a fault that is not seen coming costs so much more than a warm-up that is feared
QUANTILES = np.array([[0.5], [0.05], [0.95]])
EMPHASIS = np.outer([2, 4, 4], 0.5 + 3.0 * (AHEAD[-1] == AHEAD))  # on the band's edges, and on the horizon itself


def loss(weights: Weights, batch: Examples) -> Any:
    signal, limit, change, size, crossing, crossed, faulty = (part.astype(jnp.float32) for part in batch)
    path, hazard = layers(weights, signal, limit, jax.nn.silu, jnp.concatenate)
    value, below, above = jnp.split(path, 3, axis=1)
    quantiles = jnp.stack([value, value - jax.nn.softplus(below), value + jax.nn.softplus(above)], axis=1)
    miss = jnp.where(
        jnp.isnan(change)[:, None], 0, jnp.nan_to_num(change).clip(-FARTHEST, FARTHEST)[:, None] - quantiles
    )
    pinball = (jnp.maximum(QUANTILES * miss, (QUANTILES - 1) * miss) * EMPHASIS).mean(axis=(1, 2))
    # Squashing makes all misses alike, but one in a large move is more degrees than one in a small move.
    stakes = jax.lax.stop_gradient(jnp.clip(size * jnp.cosh(jnp.clip(value[:, -1], -5, 5)) / GAIN, 0.1, 6)) ** 0.7
    came = (crossed[:, None] > 0) & (np.append(0, WITHIN[:-1]) < crossing[:, None]) & (crossing[:, None] <= WITHIN)
    at_risk = came | (crossing[:, None] >= WITHIN)
    surprise = (optax.sigmoid_binary_cross_entropy(hazard, came) * at_risk).sum(axis=1)
    return (stakes * pinball / FAULT_SAMPLING**faulty + surprise * CAUTION**faulty).mean()


def fit(examples: Examples, seed: int, steps: int) -> Weights:
    random = np.random.default_rng(seed)
    weights = {
        name: (jnp.array(random.normal(size=shape) / np.sqrt(shape[0]), jnp.float32), jnp.zeros(shape[1]))
        for name, shape in shapes(examples.signal.shape[1], examples.limit.shape[1]).items()
    }
    schedule = optax.warmup_cosine_decay_schedule(0, RATE, steps // 30, steps)
    optimiser = optax.chain(optax.clip_by_global_norm(1), optax.contrib.muon(schedule, weight_decay=DECAY, ns_steps=4))

    @jax.jit
    def step(weights: Weights, state: Any, batch: Examples) -> tuple[Weights, Any]:
        updates, state = optimiser.update(jax.grad(loss)(weights, batch), state, weights)
        return optax.apply_updates(weights, updates), state

    state = optimiser.init(weights)
    for _ in range(steps):
        rows = random.integers(len(examples.signal), size=BATCH)
        weights, state = step(weights, state, Examples(*(part[rows] for part in examples)))
    return jax.tree.map(np.asarray, weights)
