"""The expected significance of a counting experiment, and the cut that gives the most."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from heplearn.arrays import Array
from heplearn.metrics.roc import Passing, Roc, roc_curve
from heplearn.metrics.unseen import with_unseen
from heplearn.metrics.weighted import Estimate

_BLOCK = 1 << 15


def asimov_significance(s: ArrayLike, b: ArrayLike, sigma: ArrayLike = 0.0) -> Any:
    """Return the median discovery significance of `s` events over `b`, with `b` uncertain by `sigma`.

    It is 0 where `s` is not positive, and NaN where `b` is not.

    >>> round(float(asimov_significance(10, 100)), 5), round(float(asimov_significance(10, 100, 10)), 5)
    (0.98399, 0.6902)
    """
    s, b, variance = np.maximum(s, 0.0), np.where(np.asarray(b) > 0, b, np.nan), np.square(sigma, dtype=float)
    # The likelihood ratio as two Poisson terms, which loses no digits where s is far below b.
    with np.errstate(divide="ignore", invalid="ignore"):
        pull = s * variance / (b * (b + variance))
        constraint = np.where(variance > 0, b**2 / variance * (pull - np.log1p(pull)), 0.0)
        fitted = b * (1 + pull)
        excess = (s - b * pull) / fitted
        main = np.where(excess < 1e-4, excess**2 / 2 - excess**3 / 6, (1 + excess) * np.log1p(excess) - excess)
        return np.sqrt(2 * (fitted * main + constraint))


def significance_estimate(s: Estimate, b: Estimate, uncertainty: float = 0.0) -> Estimate:
    """Propagate the statistical errors of the yields. `uncertainty` is relative to the background."""

    def z(signal: float, background: float) -> float:
        return float(asimov_significance(signal, background, uncertainty * background))

    # A whole error downwards in the background, where the significance changes most; but never half of it or more.
    value, step = z(s.value, b.value), min(0.5 * b.value / b.error, 1) if min(b) > 0 else 1
    from_background = (z(s.value, b.value - step * b.error) - value) / step
    return Estimate(value, math.hypot(z(s.value + s.error, b.value) - value, from_background))


@dataclass(frozen=True)
class CutScan:
    """Yields and significance for `score >= cut`. `allowed` marks cuts that leave enough background."""

    cuts: Array
    signal: Array
    background: Array
    significance: Array
    allowed: Array
    background_variance: Array


def cut_scan(
    y: ArrayLike,
    score: ArrayLike,
    weights: ArrayLike | None = None,
    *,
    uncertainty: float = 0.0,
    min_background: float = 10.0,
    units: ArrayLike | None = None,
) -> CutScan:
    """Scan all cuts. `min_background` is a floor on the effective number of background events."""
    roc = roc_curve(y, score, weights, units)
    background = Passing(roc.background, _background_squares(roc))
    s, b, variance = roc.signal[1:], roc.background[1:], with_unseen(background.squares, background.unseen)[1:]
    allowed = (b > 0) & (b**2 >= (1 - 1e-9) * min_background * variance)
    blocks = [slice(start, start + _BLOCK) for start in range(0, len(s) + 1, _BLOCK)]  # to bound its temporaries
    z = np.concatenate([asimov_significance(s[block], b[block], uncertainty * b[block]) for block in blocks])
    return CutScan(roc.cuts[1:], s, b, z, allowed, variance)


def _background_squares(roc: Roc) -> Array:
    """Return the sum over events of the square of their weight above each cut."""
    if not roc.rows or roc.rows.units is None:
        return roc.background_squares
    point, weights, units = (
        values[~roc.rows.is_signal] for values in (roc.rows.point, roc.rows.weights, roc.rows.units)
    )
    order = np.lexsort([point, units])
    point, weights, units = point[order], weights[order], units[order]
    before = np.cumsum(weights) - weights
    before -= before[np.searchsorted(units, units)]
    return np.cumsum(np.bincount(point, weights * (2 * before + weights), len(roc.cuts)))


def best_cut(scan: CutScan) -> float:
    """Return the allowed cut with the highest significance; NaN if none is allowed."""
    if not scan.allowed.any():
        return math.nan
    best = int(np.where(scan.allowed, scan.significance, -1.0).argmax())
    if best == len(scan.cuts) - 1:
        return float(scan.cuts[best])
    # Half way to the next score, so that rounding in an exported model moves no tied events across it.
    return float(scan.cuts[best : best + 2].mean())
