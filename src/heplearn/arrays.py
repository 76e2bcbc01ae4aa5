"""The array type used in annotations, and lists that are packed end to end."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


def starts_of(counts: Array) -> Array:
    return np.cumsum(counts) - counts


def ragged_take(starts: Array, counts: Array, rows: Array | slice) -> Array:
    """Return the places of all elements of some lists.

    >>> ragged_take(np.array([0, 2, 3]), np.array([2, 1, 2]), np.array([2, 0]))
    array([3, 4, 0, 1])
    """
    counts = counts[rows]
    return np.repeat(starts[rows] - starts_of(counts), counts) + np.arange(counts.sum())
