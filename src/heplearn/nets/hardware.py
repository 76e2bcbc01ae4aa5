"""Which kind of processor JAX computes on."""

import jax


def on_gpu() -> bool:
    return jax.default_backend() != "cpu"
