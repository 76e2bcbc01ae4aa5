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


@partial(jax.custom_vjp, nondiff_argnums=(2,))
def segment_max(x: jax.Array, owners: Any, count: int) -> jax.Array:
    """Return the highest value of each owner in each column, or 0 if none is positive."""
    return jnp.maximum(jax.ops.segment_max(x, owners, count, mode="promise_in_bounds"), 0)


def _segment_max_forward(x: jax.Array, owners: Any, count: int) -> tuple[jax.Array, Any]:
    """One pass finds the value and its row: positive floats are ordered as their bits are, and the row follows those.

    Looking for the row by `x == highest` could find none, for a GPU may compute `x` again with other rounding.
    """
    bits = jax.lax.bitcast_convert_type(jnp.abs(jnp.maximum(x, 0)), jnp.int32)
    with jax.enable_x64():
        keys = bits.astype(jnp.int64) << 32 | jnp.arange(len(x), dtype=jnp.int64)[:, None]
        best = jnp.maximum(jax.ops.segment_max(keys, owners, count, mode="promise_in_bounds"), 0)
        bits, rows = (best >> 32).astype(jnp.int32), best.astype(jnp.int32)
    return jax.lax.bitcast_convert_type(bits, x.dtype), (jnp.where(bits > 0, rows, -1), owners)


def _segment_max_backward(_: int, saved: tuple[jax.Array, Any], gradient: jax.Array) -> tuple[jax.Array, None]:
    winners, owners = saved
    has_won = winners.at[owners].get(mode="promise_in_bounds") == jnp.arange(len(owners))[:, None]
    return jnp.where(has_won, gather(gradient, owners), 0), None


segment_max.defvjp(_segment_max_forward, _segment_max_backward)
gather.defvjp(
    lambda x, rows: (gather(x, rows), (x, rows)),
    lambda saved, gradient: (segment_sum(gradient, saved[1], len(saved[0])), None),
)
segment_sum.defvjp(
    lambda x, owners, count: (segment_sum(x, owners, count), owners),
    lambda _, owners, gradient: (gather(gradient, owners), None),
)
