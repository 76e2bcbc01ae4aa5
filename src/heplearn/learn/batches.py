"""Sources of batches. The loop sees only blocks, so events may lie in memory, on disk or in a graph."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple, Protocol

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import DTypeLike

from heplearn.arrays import Array
from heplearn.learn.devices import on_devices

_MOST_BLOCK_EVENTS = 1 << 19  # short enough to notice Ctrl-C


class Batch(NamedTuple):
    """Inputs, targets, and weights whose mean over all events is 1."""

    x: Any
    y: Any
    w: Any


class Block(Protocol):
    """A pytree of several batches, which the loop runs through in one compiled call."""

    @property
    def steps(self) -> Any: ...

    @property
    def size(self) -> Any:
        """The weight that a batch has on average."""

    def batch(self, step: jax.Array) -> Batch: ...


class Source(Protocol):
    steps: int

    def blocks(self, rng: np.random.Generator | None) -> Iterator[Block]:
        """Yield one epoch: shuffled, or in order if there is no `rng`."""
        ...


def bucket(count: int) -> int:
    """Round a size up to one of four an octave, so that folds and similar samples share a compiled shape.

    >>> bucket(13_000), bucket(13_400)
    (14336, 14336)
    """
    step = 1 << max(count.bit_length() - 3, 0)
    return -(-count // step) * step


def padded_zeros(count: int, shape: tuple[int, ...], dtype: DTypeLike) -> Array:
    """Return room for `count` events and at least one more, aligned so that JAX uses it without a copy."""
    full = (bucket(count + 1), *shape)
    size = math.prod(full) * np.dtype(dtype).itemsize
    raw = np.zeros(size + 64, np.uint8)
    start = -raw.ctypes.data % 64
    return raw[start : start + size].view(dtype).reshape(full)


def padded(values: Array, dtype: DTypeLike = np.float32) -> Array:
    room = padded_zeros(len(values), values.shape[1:], dtype)
    room[: len(values)] = values
    return room


class _RowBlock(eqx.Module):
    events: Batch
    rows: Any
    steps: Any
    size: Any

    def batch(self, step: jax.Array) -> Batch:
        rows = self.rows[step]
        return Batch(
            *jax.tree.map(lambda array: jnp.asarray(array).at[rows].get(mode="promise_in_bounds"), self.events)
        )


class ArraySource:
    """Events on the device, gathered there into batches."""

    def __init__(self, events: Batch, count: int, batch_size: int) -> None:
        """`events` are padded arrays. Row `count` has no weight, and fills up short batches."""
        self._events, self._count = on_devices(events), count
        self._size = min(batch_size, len(events.w))
        self.steps = math.ceil(count / self._size)
        self._block_steps = math.ceil(min(len(events.w), _MOST_BLOCK_EVENTS) / self._size)

    def blocks(self, rng: np.random.Generator | None) -> Iterator[Block]:
        order = np.arange(self._count, dtype=np.int32)
        if rng is not None:
            rng.shuffle(order)
        # The filling is shared out, since a last batch of a few events would be a step on noise.
        filled = np.append(order, np.full(self.steps * self._size - self._count, self._count, np.int32))
        rows = filled.reshape(self._size, self.steps).T
        for first in range(0, self.steps, self._block_steps):
            used = rows[first : first + self._block_steps]
            block = np.zeros((self._block_steps, self._size), np.int32)
            block[: len(used)] = used
            yield _RowBlock(
                self._events, block, np.asarray(len(used), np.int32), np.asarray(self._count / self.steps, np.float32)
            )
