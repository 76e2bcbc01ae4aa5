"""Declared stand-ins for a missing value, such as -999."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from heplearn.arrays import Array


def is_sentinel(values: Array, sentinel: float) -> Any:
    """Compare at the column's own precision."""
    if values.dtype.kind not in "iuf":
        return np.zeros(values.shape, bool)
    with np.errstate(over="ignore"):
        return values == (values.dtype.type(sentinel) if values.dtype.kind == "f" else np.float64(sentinel))


def without_sentinels(values: Array, declared: Sequence[float]) -> Array:
    found = np.any([is_sentinel(values, sentinel) for sentinel in declared], axis=0)
    return np.where(found, np.nan, values) if found.any() else values


def which_sentinel(values: Array, declared: Sequence[float]) -> Array:
    """Return the declared sentinel that each value is, or NaN."""
    return np.select([is_sentinel(values, sentinel) for sentinel in declared], declared, np.nan)


def with_sentinels(values: Array, sentinels: Array) -> Array:
    found = ~np.isnan(sentinels)
    return np.where(found, sentinels, values) if found.any() else values


def blanked(values: Array, sentinels: Array) -> Array:
    found = ~np.isnan(sentinels)
    return np.where(found, np.nan, values) if found.any() else values
