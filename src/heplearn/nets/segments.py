"""Taking rows by number, and summing rows by owner. Each is the other's gradient.

A GPU adds in any order, so floats would round differently in each run. It sums integers instead.
"""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp

from heplearn.nets.hardware import on_gpu


@jax.custom_vjp
def gather(x: jax.Array, rows: Any) -> jax.Array:
    return jnp.asarray(x).at[rows].get(mode="promise_in_bounds")


@partial(jax.custom_vjp, nondiff_argnums=(2,))
def segment_sum(x: jax.Array, owners: Any, count: int) -> jax.Array:
    add = partial(jax.ops.segment_sum, segment_ids=owners, num_segments=count, mode="promise_in_bounds")
    if not on_gpu():
        return add(x)
    # The finest power of two in which no sum can overflow; NaN if a value is not finite, so that divergence shows.
    largest = jnp.max(jnp.abs(x), initial=2.0**-60)
    exponent = jnp.frexp(largest)[1] + len(x).bit_length() - 62
    unit = jnp.where(jnp.isfinite(largest), jax.lax.bitcast_convert_type((exponent + 127) << 23, x.dtype), jnp.nan)
    with jax.enable_x64():
        return add(jnp.rint(x / unit).astype(jnp.int64)).astype(x.dtype) * unit


gather.defvjp(
    lambda x, rows: (gather(x, rows), (x, rows)),
    lambda saved, gradient: (segment_sum(gradient, saved[1], len(saved[0])), None),
)
segment_sum.defvjp(
    lambda x, owners, count: (segment_sum(x, owners, count), owners),
    lambda _, owners, gradient: (gather(gradient, owners), None),
)
