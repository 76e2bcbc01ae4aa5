"""The array type used in annotations, choices of rows, and lists that are packed end to end."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


def some_rows(rows: Array, most: int) -> Array:
    """Return all rows, or a fixed random choice of them if they are many."""
    return rows if len(rows) <= most else np.sort(np.random.default_rng(0).choice(rows, most, replace=False))


def starts_of(counts: Array) -> Array:
    return np.cumsum(counts) - counts


def ragged_take(starts: Array, counts: Array, rows: Array | slice) -> Array:
    """Return the places of all elements of some lists.

    >>> ragged_take(np.array([0, 2, 3]), np.array([2, 1, 2]), np.array([2, 0]))
    array([3, 4, 0, 1])
    """
    counts = counts[rows]
    return np.repeat(starts[rows] - starts_of(counts), counts) + np.arange(counts.sum())


def even_chances(sizes: Array, room: float) -> Array:
    """Return the share of each group to keep: small ones whole, and the others sharing what is left of `room`.

    >>> even_chances(np.array([10, 1000, 500]), 210)
    array([1. , 0.1, 0.2])
    """
    ordered = np.sort(sizes)
    fair_shares = (room - np.cumsum(ordered) + ordered) / np.arange(len(sizes), 0, -1)
    return np.minimum(fair_shares.max() / sizes, 1)
