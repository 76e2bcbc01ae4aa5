"""Losses: each maps a batch of outputs (events × outputs) and targets to one number an event."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import optax

Loss = Callable[[jax.Array, jax.Array], jax.Array]


def cross_entropy(logits: jax.Array, y: jax.Array) -> jax.Array:
    """One output is the logit of class 1; several are those of all classes."""
    if logits.shape[1] == 1:
        return jnp.asarray(optax.sigmoid_binary_cross_entropy(logits[:, 0], y))
    return jnp.asarray(optax.softmax_cross_entropy(logits, jax.nn.one_hot(y.astype(int), logits.shape[1])))


def squared(prediction: jax.Array, y: jax.Array) -> jax.Array:
    return jnp.mean(jnp.square(prediction - y), axis=1)
