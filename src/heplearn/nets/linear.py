"""A linear model as a network, for dense or sparse rows; and a user's own network."""

from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from heplearn.arrays import Array
from heplearn.nets.compiling import compiled
from heplearn.nets.layers import Noise
from heplearn.nets.segments import gather, segment_sum
from heplearn.program import Node, apply


class SparseRows(NamedTuple):
    """The entries of a batch, padded with zeros. `rows` only carries the batch's length."""

    row: Any
    column: Any
    value: Any
    rows: Any


class Linear(eqx.Module):
    """`l2` is the penalty on half of each weight's square. With `through`, inputs and outputs, there is no bias."""

    weight: Any
    bias: Any
    l2: tuple[float, ...] = eqx.field(static=True)
    through: tuple[tuple[float, ...], tuple[float, ...]] | None = eqx.field(static=True)

    def __call__(self, x: Any, noise: Noise | None = None) -> jax.Array:
        bias = (
            self.bias if self.through is None else np.array(self.through[1]) - np.array(self.through[0]) @ self.weight
        )
        if isinstance(x, SparseRows):
            return segment_sum(x.value[:, None] * gather(self.weight, x.column), x.row, len(x.rows)) + bias
        return x @ self.weight + bias

    def penalty(self) -> jax.Array:
        return jnp.sum(np.array(self.l2)[:, None] * self.weight**2) / 2


class ForEachEvent(eqx.Module):
    """Runs a module that takes one event, as Equinox's own do, on a batch."""

    module: Any

    def __call__(self, x: jax.Array, noise: Noise | None = None) -> jax.Array:
        if noise is None:
            return jax.vmap(eqx.nn.inference_mode(self.module))(x).reshape(len(x), -1)
        keys = jax.random.split(jax.random.key(noise.seed), len(x))
        return jax.vmap(lambda event, key: self.module(event, key=key))(x, keys).reshape(len(x), -1)

    def score(self, x: Array) -> Array:
        rows = 1 << max(len(x) - 1, 1023).bit_length()  # few shapes to compile
        return np.asarray(_call(self, np.pad(x, ((0, rows - len(x)), (0, 0)))))[: len(x)]

    def describe(self, x: Node) -> Node:
        return apply("python", x, function=np.array(self.score, object))

    @property
    def is_random(self) -> bool:
        layers = jax.tree.leaves(self.module, is_leaf=lambda part: isinstance(part, eqx.nn.Dropout))
        return any(isinstance(layer, eqx.nn.Dropout) for layer in layers)


@compiled
def _call(net: ForEachEvent, x: Array) -> jax.Array:
    with jax.default_matmul_precision("highest"):
        return net(jnp.asarray(x))
