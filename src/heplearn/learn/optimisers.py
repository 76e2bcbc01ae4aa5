"""Optimisers and schedules. The loop applies the learning rate, so a new value needs no compilation."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import optax

_DIRECTIONS: dict[str, Any] = {
    "gd": optax.identity(),
    "sgd": optax.identity(),
    "momentum": optax.trace(0.9),
    "rmsprop": optax.scale_by_rms(),
    "adagrad": optax.scale_by_rss(1e-8),
    "adam": optax.scale_by_adam(b2=0.99),
    "adam_without_momentum": optax.scale_by_adam(b1=0.0, b2=0.9),
    "clipped_adam": optax.chain(optax.clip_by_global_norm(1.0), optax.scale_by_adam(b2=0.99, eps=1e-6)),
}

_WARM_UP = 0.05

# The share of the learning rate, as training goes from 0 to 1.
SCHEDULES: dict[str, Callable[[jax.Array], jax.Array]] = {
    "constant": jnp.ones_like,
    "falling": lambda done: 1 - done,
    "linear": lambda done: jnp.minimum(done / _WARM_UP, 1) * (1 - done),
    "cosine": lambda done: jnp.minimum(done / _WARM_UP, 1) * (1 + jnp.cos(jnp.pi * done)) / 2,
}


def transformation(optimiser: Any) -> Any:
    """Return what turns gradients into a direction, for a name, or into whole updates, for an Optax optimiser."""
    return optax.with_extra_args_support(_DIRECTIONS[optimiser] if isinstance(optimiser, str) else optimiser)
