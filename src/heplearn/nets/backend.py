"""The operations on images and graphs, in JAX.

A network that is written against these runs here, and also writes its own ONNX with the exporter's version of them.
"""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp

from heplearn.nets import convolution, segments
from heplearn.nets.layers import Noise, dropout, jax_operation


class Jax:
    """Holds the noise of one training step, if any."""

    apply = staticmethod(jax_operation)
    convolve = staticmethod(convolution.convolve)
    convolve_and_take_highest = staticmethod(convolution.convolve_and_take_highest)
    gather = staticmethod(segments.gather)
    in_pieces = staticmethod(convolution.in_pieces)
    pool = staticmethod(convolution.pool)

    def __init__(self, noise: Noise | None) -> None:
        self._noise, self._streams = noise, 0

    def dropout(self, x: jax.Array) -> jax.Array:
        self._streams += 1
        return dropout(x, self._noise, self._streams)

    def concat(self, parts: Sequence[jax.Array]) -> jax.Array:
        return jnp.concatenate(parts, axis=-1)

    def channel(self, x: jax.Array, index: int) -> jax.Array:
        return x[..., index : index + 1]

    def flatten(self, x: jax.Array) -> jax.Array:
        return x.reshape(len(x), -1)

    def ones(self, like: jax.Array) -> jax.Array:
        return jnp.ones((len(like), 1))

    def segment_sum(self, x: jax.Array, owners: Any, like: jax.Array) -> jax.Array:
        return segments.segment_sum(x, owners, len(like))

    def segment_max(self, x: jax.Array, owners: Any, like: jax.Array) -> jax.Array:
        """Never below 0, which is also the result for none."""
        return segments.segment_max(x, owners, len(like))
