"""Convolution and 2 × 2 pooling of N × H × W × C images.

On a CPU, XLA's own gradients of both are slow, and so is its convolution of few channels. A GPU gets the plain ones.
"""

from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental.buffer_callback import buffer_callback

from heplearn.nets.hardware import on_gpu
from heplearn.nets.pooled_gradient import pooled_gradients

_FEW_CHANNELS = 4
_PIECE_PIXELS, _MOST_PIECES = 24_000, 8


def _on_cpu() -> bool:
    return not on_gpu() and jax.device_count() == 1


def in_pieces(function: Callable[[jax.Array], jax.Array], x: jax.Array) -> jax.Array:
    """Apply a function to a few images at a time, whose feature maps then stay in a core's cache."""
    pieces = min(max(x[..., 0].size // _PIECE_PIXELS, 1), len(x), _MOST_PIECES) if _on_cpu() else 1
    return jnp.concatenate([function(piece) for piece in jnp.array_split(x, pieces)])


def _plain(x: jax.Array, weight: jax.Array, stride: int, padding: int) -> jax.Array:
    pads = [(padding, padding)] * 2
    return jax.lax.conv_general_dilated(x, weight, (stride, stride), pads, dimension_numbers=("NHWC", "HWIO", "NHWC"))


@partial(jax.custom_vjp, nondiff_argnums=(2,))
def _unstrided(x: jax.Array, weight: jax.Array, padding: int) -> jax.Array:
    return _plain(x, weight, 1, padding)


def _unstrided_backward(
    padding: int, saved: tuple[jax.Array, jax.Array], gradient: jax.Array
) -> tuple[jax.Array, jax.Array]:
    x, weight = saved
    by_input = _plain(gradient, weight[::-1, ::-1].swapaxes(2, 3), 1, len(weight) - 1 - padding)
    return by_input, jax.vjp(lambda own: _plain(x, own, 1, padding), weight)[1](gradient)[0]


_unstrided.defvjp(lambda x, weight, padding: (_plain(x, weight, 1, padding), (x, weight)), _unstrided_backward)


def convolve(x: jax.Array, weight: jax.Array, stride: int, padding: int) -> jax.Array:
    return _unstrided(x, weight, padding) if stride == 1 and _on_cpu() else _plain(x, weight, stride, padding)


def convolve_and_take_highest(x: jax.Array, weight: jax.Array, stride: int, padding: int) -> jax.Array:
    """With few channels, one patch serves all four pixels of a pooling window, by four matrix products."""
    kernel, _, inputs, _ = weight.shape
    height, width = (side + 2 * padding - kernel + 1 for side in x.shape[1:3])
    if inputs > _FEW_CHANNELS and _on_cpu():
        return _pooled(x, weight, stride, padding)
    if stride > 1 or kernel > 5 or height % 2 or width % 2 or not _on_cpu():
        return pool(convolve(x, weight, stride, padding), "max")
    framed, reach = _framed(x, padding), range(kernel + 1)
    patches = jnp.concatenate(
        [framed[:, i : i + height - 1 : 2, j : j + width - 1 : 2] for i in reach for j in reach], axis=-1
    )
    rows = patches.reshape(-1, patches.shape[-1])
    placed = [jnp.pad(weight, ((i, 1 - i), (j, 1 - j), (0, 0), (0, 0))) for i in (0, 1) for j in (0, 1)]
    return _highest([rows @ one.reshape(rows.shape[1], -1) for one in placed]).reshape(*patches.shape[:3], -1)


@partial(jax.custom_vjp, nondiff_argnums=(2, 3))
def _pooled(x: jax.Array, weight: jax.Array, stride: int, padding: int) -> jax.Array:
    return pool(_plain(x, weight, stride, padding), "max")


def _pooled_forward(x: jax.Array, weight: jax.Array, stride: int, padding: int) -> tuple[jax.Array, Any]:
    framed = _framed(x, padding)
    highest, winner = _highest_forward(_corners(_windows(_plain(framed, weight, stride, 0))))
    return highest, (framed, weight, winner)


def _pooled_backward(stride: int, padding: int, saved: Any, gradient: jax.Array) -> tuple[jax.Array, jax.Array]:
    framed, weight, winner = saved
    filters, fill = weight.reshape(-1, weight.shape[3]).T, pooled_gradients(len(weight), weight.shape[2])

    def call(_: object, results: Any, *arrays: Any) -> None:
        fill(*map(np.asarray, (*arrays, *results)), stride)

    by_x, by_filters = buffer_callback(call, (framed, filters))(framed, filters, winner, gradient)
    height, width = framed.shape[1:3]
    return by_x[:, padding : height - padding, padding : width - padding], by_filters.T.reshape(weight.shape)


_pooled.defvjp(_pooled_forward, _pooled_backward)


def _framed(x: jax.Array, padding: int) -> jax.Array:
    return jnp.pad(x, ((0, 0), (padding, padding), (padding, padding), (0, 0)))


@jax.custom_vjp
def _highest(arrays: Sequence[jax.Array]) -> jax.Array:
    return reduce(jnp.maximum, arrays)


def _highest_forward(arrays: Sequence[jax.Array]) -> tuple[jax.Array, jax.Array]:
    """Keep only which array won, a byte a value. The barrier stops XLA from keeping all four instead.

    A GPU may compute an array twice with different rounding, so none is looked for by equality with the highest.
    """
    a, b, c, d = arrays
    first, second = jnp.maximum(a, b), jnp.maximum(c, d)
    winner = jnp.where(second > first, jnp.where(d > c, 3, 2), jnp.where(b > a, 1, 0))
    return jnp.maximum(first, second), jax.lax.optimization_barrier(winner.astype(jnp.int8))


_highest.defvjp(_highest_forward, lambda winner, gradient: ([jnp.where(winner == i, gradient, 0) for i in range(4)],))


def pool(x: jax.Array, kind: str) -> jax.Array:
    return _highest_in(_windows(x)) if kind == "max" else _windows(x).mean(axis=(2, 4))


def _windows(x: jax.Array) -> jax.Array:
    """An odd side keeps its last row or column."""
    count, height, width, channels = x.shape
    x = jnp.pad(x, ((0, 0), (0, height % 2), (0, width % 2), (0, 0)), mode="edge") if height % 2 or width % 2 else x
    return x.reshape(count, -(-height // 2), 2, -(-width // 2), 2, channels)


def _corners(windows: jax.Array) -> list[jax.Array]:
    return [windows[:, :, i, :, j] for i in (0, 1) for j in (0, 1)]


@jax.custom_vjp
def _highest_in(windows: jax.Array) -> jax.Array:
    return reduce(jnp.maximum, _corners(windows))


def _highest_in_backward(winner: jax.Array, gradient: jax.Array) -> tuple[jax.Array]:
    corners = np.arange(4, dtype=np.int8).reshape(2, 1, 2, 1)
    return (jnp.where(winner[:, :, None, :, None] == corners, gradient[:, :, None, :, None], 0),)


_highest_in.defvjp(lambda windows: _highest_forward(_corners(windows)), _highest_in_backward)
