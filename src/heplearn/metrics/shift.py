"""Whether a quantity has moved between two samples whose weights may be of quite different kinds."""

import math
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


def shift_test(old: Array, new: Array, old_w: Array, new_w: Array, is_category: bool = False) -> Shift:
    """Compare the weighted means of polynomials of the rank, and the share of NaN (Neyman's smooth test).

    Permuting events would be wrong here: weighted simulation and unweighted data can agree as distributions
    although their events are not alike.
    """
    values, is_new = np.append(old, new), np.arange(len(old) + len(new)) >= len(old)
    w, present = np.append(old_w / old_w.sum(), new_w / new_w.sum()), np.isfinite(np.append(old, new))
    distinct, level = np.unique(np.where(present, values, np.inf), return_inverse=True)
    shares, signed = np.bincount(level, np.abs(w)), np.where(is_new, w, -w)
    if is_category:
        columns = level[:, None] == np.argsort(-shares)[:_MOST_CATEGORIES]
    else:
        rank = (np.cumsum(shares) - shares / 2)[level] / shares[np.isfinite(distinct)].sum() if present.any() else 0 * w
        columns = np.column_stack(
            [np.polynomial.legendre.legvander(2 * rank - 1, _DEGREE)[:, 1:] * present[:, None], ~present]
        )
    columns = columns - np.average(columns, axis=0, weights=np.abs(w))
    variances, axes = np.linalg.eigh((columns * np.abs(w)[:, None]).T @ columns / np.abs(w).sum())
    columns = columns @ (axes[:, variances > 1e-10] / np.sqrt(variances[variances > 1e-10]))
    difference, pulls = signed @ columns, columns * w[:, None]
    # Each estimate of the covariance can be too small: the first for rare values, the second for heavy weights.
    statistic = min(difference @ np.linalg.pinv(pulls.T @ pulls) @ difference, difference @ difference / np.sum(w**2))
    size, freedom = min(effective_size(old_w), effective_size(new_w)), columns.shape[1]
    pvalue = float(special.fdtrc(freedom, max(size, 1), statistic / freedom)) if freedom else 1.0
    steps = np.bincount(level, signed)
    distance = float(np.abs(steps if is_category else np.cumsum(steps)).max())
    (old_mean, old_width), (new_mean, new_width) = (
        _mean_and_width(values[own & present], w[own & present]) for own in (~is_new, is_new)
    )
    if is_category or not old_width > 0:
        return Shift(pvalue, math.nan, math.nan, distance)
    return Shift(pvalue, (new_mean - old_mean) / old_width, new_width / old_width, distance)


def _mean_and_width(values: Array, w: Array) -> tuple[float, float]:
    if w.sum() <= 0:
        return math.nan, math.nan
    mean = np.average(values, weights=w)
    return float(mean), math.sqrt(max(np.average((values - mean) ** 2, weights=w), 0))
