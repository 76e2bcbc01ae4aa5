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
_SMOOTHING, _GRID = 0.7, 200  # in the logarithm of the background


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
    from_background = min((z(s.value, b.value - step * b.error) - value) / step, value)
    return Estimate(value, math.hypot(z(s.value + s.error, b.value) - value, from_background))


@dataclass(frozen=True)
class CutScan:
    """Yields and significance for `score >= cut`. `allowed` marks cuts that leave enough background."""

    cuts: Array
    signal: Array
    background: Array
    significance: Array
    allowed: Array
    signal_variance: Array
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
    return scan_of(roc_curve(y, score, weights, units), uncertainty=uncertainty, min_background=min_background)


def scan_of(roc: Roc, *, uncertainty: float, min_background: float) -> CutScan:
    background = Passing(roc.background, _squares_by_event(roc, is_signal=False))
    s, b, variance = roc.signal[1:], roc.background[1:], with_unseen(background.squares, background.unseen)[1:]
    allowed = (b > 0) & (b**2 >= (1 - 1e-9) * min_background * variance)
    blocks = [slice(start, start + _BLOCK) for start in range(0, len(s) + 1, _BLOCK)]  # to bound its temporaries
    z = np.concatenate([asimov_significance(s[block], b[block], uncertainty * b[block]) for block in blocks])
    return CutScan(roc.cuts[1:], s, b, z, allowed, _squares_by_event(roc, is_signal=True)[1:], variance)


def _squares_by_event(roc: Roc, is_signal: bool) -> Array:
    """Return the sum over events of the square of their weight above each cut."""
    if not (rows := roc.rows) or rows.units is None:
        return roc.signal_squares if is_signal else roc.background_squares
    chosen = np.flatnonzero(rows.is_signal == is_signal)
    chosen = chosen[np.lexsort([rows.point[chosen], rows.units[chosen]])]
    weights, units = rows.weights[chosen], rows.units[chosen]
    before = np.cumsum(weights) - weights
    before -= before[np.searchsorted(units, units)]
    return np.maximum(np.cumsum(np.bincount(rows.point[chosen], weights * (2 * before + weights), len(roc.cuts))), 0)


def best_cut(scan: CutScan) -> float:
    """Return the allowed cut with the highest significance; NaN if none is allowed.

    The very highest point is mostly one where the background fluctuated down. So among the cuts that could be the
    best, this takes the top of the smoothed curve.
    """
    allowed = np.flatnonzero(scan.allowed)
    if not len(allowed) or not scan.signal[-1] > 0:
        return math.nan
    z, b = scan.significance[allowed], scan.background[allowed]
    top = z.argmax()
    could_be_best = z >= z[top] * (1 - math.sqrt(scan.background_variance[allowed[top]]) / b[top])
    smooth = np.where(could_be_best, _smoothed(np.log(np.maximum.accumulate(b)), z), -np.inf)
    best = allowed[np.flatnonzero(smooth == smooth.max())[-1]]
    lowest_kept = float(scan.cuts[best])
    next_score = (
        float(scan.cuts[best + 1]) if best + 1 < len(scan.cuts) else lowest_kept - 0.01 * (abs(lowest_kept) or 1)
    )
    return _short_number_between(next_score, lowest_kept)


def _short_number_between(low: float, high: float) -> float:
    """Return one that prints in full, and is near the middle, so that rounding in an export moves no event across it.

    >>> _short_number_between(0.88213, 0.88391)
    0.883
    """
    middle = (low + high) / 2
    rounded = (float(f"{middle:.{digits}g}") for digits in range(1, 18))
    return next(value for value in rounded if abs(value - middle) <= (high - low) / 4)


def _smoothed(x: Array, y: Array) -> Array:
    """Fit a line around each point, with Gaussian weights. `x` rises."""
    if x[-1] - x[0] < 1e-6:
        return y
    grid = np.linspace(x[0], x[-1], _GRID)
    offsets = grid - grid[:, None]
    kernel = np.exp(-0.5 * (offsets / _SMOOTHING) ** 2)
    first, second = (np.sum(kernel * offsets**power, axis=1, keepdims=True) for power in (1, 2))
    kernel *= second - offsets * first
    return np.interp(x, grid, kernel @ np.interp(grid, x, y) / kernel.sum(axis=1))
