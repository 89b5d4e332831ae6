"""One LSTM layer over time, with its gradient written out.

JAX cannot differentiate a loop whose length is not fixed, so a search would pay for the longest window at every
candidate. Written out, the loop skips the padding, and the weights' gradient is one product after it.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np


@jax.custom_vjp
def lstm_layer(driven: jax.Array, recurrent: jax.Array, used: jax.Array, first: jax.Array) -> jax.Array:
    """The hidden states, time x batch x units. They are zero before the step `first`, and where `used` is.

    `driven` is the inputs' part of the gates, in the order admit, forget, emit, new.
    """
    return _forward(driven, recurrent, used, first)[0]


def _forward(driven: jax.Array, recurrent: jax.Array, used: jax.Array, first: jax.Array) -> tuple[jax.Array, Any]:
    steps, batch, _ = driven.shape
    half = np.repeat(np.array((0.5, 0.5, 0.5, 1), np.float32), len(recurrent))

    def step(time: int, carried: Any) -> Any:
        hidden, memory, hiddens, memories, gates = carried
        opened = jnp.tanh((driven[time] + hidden @ recurrent) * half) * half + (1 - half)  # a sigmoid is a tanh
        admit, forget, emit, new = jnp.split(opened, 4, axis=1)
        memory = (forget * memory + admit * new) * used[time]
        hidden = emit * jnp.tanh(memory)
        return (
            hidden,
            memory,
            _put(hiddens, time + 1, hidden),
            _put(memories, time + 1, memory),
            _put(gates, time, opened),
        )

    zeros = jnp.zeros((steps + 1, batch, len(recurrent)))
    *_, hiddens, memories, gates = jax.lax.fori_loop(
        first, steps, step, (zeros[0], zeros[0], zeros, zeros, jnp.zeros_like(driven))
    )
    return hiddens[1:], (hiddens, memories, gates, recurrent, used, first)


def _backward(saved: Any, by_hiddens: jax.Array) -> Any:
    hiddens, memories, gates, recurrent, used, first = saved
    backwards = recurrent.T

    def step(count: int, carried: Any) -> Any:
        (by_hidden, by_memory, by_gates), time = carried, len(gates) - 1 - count
        admit, forget, emit, new = jnp.split(gates[time], 4, axis=1)
        by_hidden, squashed = by_hidden + by_hiddens[time], jnp.tanh(memories[time + 1])
        by_memory = (by_memory + by_hidden * emit * (1 - squashed**2)) * used[time]
        parts = (
            by_memory * new * admit * (1 - admit),
            by_memory * memories[time] * forget * (1 - forget),
            by_hidden * squashed * emit * (1 - emit),
            by_memory * admit * (1 - new**2),
        )
        by_gate = jnp.concatenate(parts, axis=1)
        return by_gate @ backwards, by_memory * forget, _put(by_gates, time, by_gate)

    zero = jnp.zeros_like(hiddens[0])
    *_, by_gates = jax.lax.fori_loop(0, len(gates) - first, step, (zero, zero, jnp.zeros_like(gates)))
    return by_gates, jnp.tensordot(hiddens[:-1], by_gates, ((0, 1), (0, 1))), None, None


def _put(stack: jax.Array, time: int, value: jax.Array) -> jax.Array:
    return jax.lax.dynamic_update_index_in_dim(stack, value, time, 0)


lstm_layer.defvjp(_forward, _backward)
