"""Batches of varying size, packed on the host and padded to a few shapes."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from heplearn.arrays import Array
from heplearn.learn.batches import Batch, Block, bucket
from heplearn.nets.linear import SparseRows

_MOST_STEPS = 32


class _Stacked(eqx.Module):
    batches: Batch
    steps: Any
    size: Any

    def batch(self, step: jax.Array) -> Batch:
        return jax.tree.map(lambda array: jnp.asarray(array)[step], self.batches)


class PackedSource:
    """`pack` turns the rows of several batches into one Batch, whose arrays have a first axis for them.

    `size` is the total weight that a batch has on average.
    """

    def __init__(
        self, count: int, batch_size: int, pack: Callable[[list[Array]], Batch], size: float | None = None
    ) -> None:
        self._count, self._pack, self.steps = count, pack, math.ceil(count / batch_size)
        self._size = np.asarray((count if size is None else size) / self.steps, np.float32)

    def blocks(self, rng: np.random.Generator | None) -> Iterator[Block]:
        order = np.arange(self._count) if rng is None else rng.permutation(self._count)
        batches, length = np.array_split(order, self.steps), min(1 << (self.steps - 1).bit_length(), _MOST_STEPS)
        for start in range(0, self.steps, length):
            used = batches[start : start + length]
            yield _Stacked(
                self._pack(used + [order[:0]] * (length - len(used))), np.asarray(len(used), np.int32), self._size
            )


def stacked(arrays: list[Array], length: int, fill: int = 0) -> Array:
    """Stack arrays, each padded to `length`."""
    dtype = np.float32 if arrays[0].dtype.kind == "f" else np.int32
    result = np.full((len(arrays), length, *arrays[0].shape[1:]), fill, dtype)
    for row, array in zip(result, arrays, strict=True):
        row[: len(array)] = array
    return result


def sparse_source(x: Any, y: Array, w: Array, batch_size: int) -> PackedSource:
    size = min(batch_size, bucket(len(y)))

    def pack(batches: list[Array]) -> Batch:
        parts = [x[rows].tocoo() for rows in batches]
        room = 1 << max(part.nnz for part in parts).bit_length()
        row, column, value = (stacked([getattr(part, name) for part in parts], room) for name in ("row", "col", "data"))
        targets, weights = (stacked([array[rows] for rows in batches], size) for array in (y, w))
        return Batch(SparseRows(row, column, value, weights), targets, weights)

    return PackedSource(len(y), batch_size, pack)
