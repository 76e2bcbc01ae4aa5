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
from heplearn.learn.devices import on_devices
from heplearn.nets.hardware import on_gpu
from heplearn.nets.linear import SparseRows
from heplearn.parallel import ahead

_MOST_STEPS = 8

Pack = Callable[[list[Array], np.random.Generator | None], list[Batch]]


class _Stacked(eqx.Module):
    batches: Batch
    steps: Any
    size: Any

    def batch(self, step: jax.Array) -> Batch:
        return jax.tree.map(lambda array: jnp.asarray(array)[step], self.batches)


class _Single(eqx.Module):
    only: Batch
    size: Any
    steps = None

    def batch(self, step: jax.Array) -> Batch:
        return self.only


class PackedSource:
    """`pack` turns the rows of several batches into batches of one shape. `weight` is that of all rows."""

    def __init__(self, count: int, batch_size: int, pack: Pack, weight: float, one_at_a_time: bool = False) -> None:
        self._count, self._pack, self.steps = count, pack, math.ceil(count / batch_size)
        self._size = np.asarray(weight / self.steps, np.float32)
        self._length = 1 if one_at_a_time else min(self.steps, _MOST_STEPS)
        self._whole = (
            _Single(on_devices(pack([np.arange(count)], None)[0]), self._size)
            if self.steps == 1 and not one_at_a_time
            else None
        )

    def blocks(self, rng: np.random.Generator | None) -> Iterator[Block]:
        if self._whole:
            return iter([self._whole])
        return ahead(map(on_devices, self._packed(rng))) if on_gpu() else self._packed(rng)

    def _packed(self, rng: np.random.Generator | None) -> Iterator[Block]:
        batches = np.array_split(np.arange(self._count) if rng is None else rng.permutation(self._count), self.steps)
        for start in range(0, self.steps, self._length):
            packed = self._pack(batches[start : start + self._length], rng)
            if self._length == 1:
                yield _Single(packed[0], self._size)
            else:
                filled = stacked(packed + packed[:1] * (self._length - len(packed)))
                yield _Stacked(filled, np.asarray(len(packed), np.int32), self._size)


def stacked(batches: list[Batch]) -> Batch:
    return jax.tree.map(lambda *arrays: np.stack(arrays), *batches)


def filled_to(array: Array, length: int, fill: int = 0) -> Array:
    """Pad an array, and give it the 32-bit type of its kind."""
    result = np.full((length, *array.shape[1:]), fill, np.float32 if array.dtype.kind == "f" else np.int32)
    result[: len(array)] = array
    return result


def sparse_source(x: Any, y: Array, w: Array, batch_size: int) -> PackedSource:
    size = min(batch_size, bucket(len(y)))

    def pack(batches: list[Array], _: object) -> list[Batch]:
        parts = [x[rows].tocoo() for rows in batches]
        room = 1 << max(part.nnz for part in parts).bit_length()
        return [
            Batch(
                SparseRows._make([*(filled_to(one, room) for one in (part.row, part.col, part.data)), weights]),
                filled_to(y[rows], size),
                weights,
            )
            for part, rows in zip(parts, batches, strict=True)
            for weights in [filled_to(w[rows], size)]
        ]

    return PackedSource(len(y), batch_size, pack, len(y))
