"""Whether a quantity has moved between two samples whose weights may be of quite different kinds."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from scipy import special

from heplearn.arrays import Array
from heplearn.metrics.weighted import effective_size

_DEGREE = 4
_MOST_CATEGORIES = 20


class Shift(NamedTuple):
    """The new mean less the old, in old standard deviations; the ratio of those; and the KS distance."""

    pvalue: float
    mean_shift: float
    width_ratio: float
    distance: float


def shift_test(
    old: Array, new: Array, old_w: Array, new_w: Array, is_category: bool = False, units: Array | None = None
) -> Shift:
    """Compare the weighted means of polynomials of the rank, and the share of NaN (Neyman's smooth test).

    `units` numbers the events from 0, over the old rows and then the new. Two rows of different sides share a
    number only if they were made as a pair. Permuting events would be wrong here: weighted simulation and
    unweighted data can agree as distributions although their events are not alike.
    """
    if min(old_w.sum(), new_w.sum()) <= 0:
        return Shift(math.nan, math.nan, math.nan, math.nan)
    values, is_new = np.append(old, new), np.arange(len(old) + len(new)) >= len(old)
    w, present = np.append(old_w / old_w.sum(), new_w / new_w.sum()), np.isfinite(values)
    distinct, level = np.unique(np.where(present, values, np.inf), return_inverse=True)
    shares, signed = np.bincount(level, np.abs(w)), np.where(is_new, w, -w)
    if is_category:
        columns = level[:, None] == np.argsort(-shares)[:_MOST_CATEGORIES]
    else:
        rank = (np.cumsum(shares) - shares / 2)[level] / shares[np.isfinite(distinct)].sum() if present.any() else 0 * w
        columns = np.column_stack(
            [np.polynomial.legendre.legvander(2 * rank - 1, _DEGREE)[:, 1:] * present[:, None], ~present]
        )
    size = min(effective_size(w[side], None if units is None else units[side]) for side in (~is_new, is_new))
    pvalue = _pvalue(_whitened(columns, np.abs(w)), signed, units, size)
    steps = np.bincount(level, signed)
    distance = float(np.abs(steps if is_category else np.cumsum(steps)).max())
    (old_mean, old_width), (new_mean, new_width) = (
        _mean_and_width(values[side & present], w[side & present]) for side in (~is_new, is_new)
    )
    if is_category or not old_width > 0:
        return Shift(pvalue, math.nan, math.nan, distance)
    return Shift(pvalue, (new_mean - old_mean) / old_width, new_width / old_width, distance)


def moved(shifts: Mapping[str, Shift], level: float) -> list[str]:
    """Name the quantities that have moved, with a chance of `level` that any is named wrongly."""
    return [name for name, shift in shifts.items() if shift.pvalue < level / len(shifts)]


def _whitened(columns: Array, w: Array) -> Array:
    """Return independent combinations of the columns, with mean 0 and variance 1."""
    columns = columns - np.average(columns, axis=0, weights=w)
    variances, axes = np.linalg.eigh((columns * w[:, None]).T @ columns / w.sum())
    return np.asarray(columns @ (axes[:, variances > 1e-10] / np.sqrt(variances[variances > 1e-10])))


def _pvalue(columns: Array, signed: Array, units: Array | None, size: float) -> float:
    """Test that the columns have the same means on both sides, whose weights have opposite signs."""
    if not (freedom := columns.shape[1]):
        return 1.0
    pulls, weights, typical = columns * signed[:, None], np.abs(signed), np.eye(freedom)
    if units is not None:
        pulls, weights = (
            np.column_stack([np.bincount(units, column) for column in pulls.T]),
            np.bincount(units, weights),
        )
        rows = np.bincount(units)
        typical = (pulls.T * np.divide(rows, weights, out=0 * weights, where=weights > 0)) @ pulls / (rows @ weights)
    difference = signed @ columns
    # Each estimate of the covariance can be too small: the first for rare values, the second for heavy weights.
    covariances = pulls.T @ pulls, typical * (weights @ weights)
    statistic = min(difference @ np.linalg.pinv(covariance) @ difference for covariance in covariances)
    return float(special.fdtrc(freedom, max(size, 1), max(statistic, 0) / freedom))


def _mean_and_width(values: Array, w: Array) -> tuple[float, float]:
    if w.sum() <= 0:
        return math.nan, math.nan
    mean = np.average(values, weights=w)
    return float(mean), math.sqrt(max(np.average((values - mean) ** 2, weights=w), 0))
