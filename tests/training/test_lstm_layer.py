import jax
import jax.numpy as jnp
import numpy as np
import pytest

from edge_agent.training.networks.lstm_layer import lstm_layer


def textbook(driven, recurrent, used, first):
    def cell(state, step):
        admit, forget, emit, new = jnp.split(step[0] + state[0] @ recurrent, 4, axis=1)
        memory = (jax.nn.sigmoid(forget) * state[1] + jax.nn.sigmoid(admit) * jnp.tanh(new)) * step[1]
        hidden = jax.nn.sigmoid(emit) * jnp.tanh(memory)
        return (hidden, memory), hidden

    zero, begun = jnp.zeros(used.shape[1:]), (jnp.arange(len(used)) >= first)[:, None, None]
    return jax.lax.scan(cell, (zero, zero), (driven, used * begun))[1]


def test_the_written_gradient_is_the_one_that_jax_derives():
    random = np.random.default_rng(0)
    driven, recurrent, weights = (random.normal(size=shape).astype("f4") for shape in ((6, 5, 12), (3, 12), (6, 5, 3)))
    used = (random.random(weights.shape) > 0.2).astype("f4")
    ours, theirs = (
        jax.jit(jax.value_and_grad(lambda *given, layer=layer: jnp.sum(layer(*given) * weights), (0, 1)))
        for layer in (lstm_layer, textbook)
    )
    for first in (0, 2, 5):
        found, expected = (jax.tree.leaves(each(driven, recurrent, used, first)) for each in (ours, theirs))
        for part, wanted in zip(found, expected, strict=True):
            assert np.asarray(part) == pytest.approx(np.asarray(wanted), abs=1e-4)
