"""Whether the data in a control region is what the simulated background predicts."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import special

from heplearn.arrays import Array
from heplearn.metrics import Estimate


@dataclass(frozen=True)
class Agreement:
    """`ratio` is data over simulation, and `pvalue` its test, with statistical errors only.

    `systematic` is the share by which the variations together move the simulated yield towards the data.
    `shape_pvalue` tests the score's distribution, whatever the yield, and allows for the variations.
    """

    ratio: Estimate
    pvalue: float
    systematic: float
    shape_pvalue: float


def agreement(data: Array, expected: Array, variance: Array, shifts: list[Array], effect: float) -> Agreement | None:
    """`data` has the rows Σw and Σw², and `shifts` are each nuisance parameter's two changes of `expected`.

    `effect` is the factor on the data's variance for rows that share events.
    """
    if not (expected > 0).all():
        return None
    count, total = max(data[0].sum(), 0), expected.sum()
    ratio = count / total
    # The data is counted in effective events, whose square root has a fixed error even if they are few.
    unit = effect * (data[1].sum() / count if count else 1.0)
    error = math.sqrt(max(count, unit) * unit + ratio**2 * variance.sum()) / total
    pull = (_root(count / unit) - _root(total / unit)) / math.sqrt(1 + variance.sum() / total / unit)
    systematic = math.hypot(*(max(0, *np.sign(ratio - 1) * shift.sum(axis=1)) for shift in shifts)) / total
    shifts = [(up - down) / 2 for up, down in shifts]
    shape = _shape_pvalue(data[0] / unit, expected, variance, shifts) if count and len(expected) > 1 else math.nan
    return Agreement(Estimate(ratio, error), float(special.erfc(abs(pull) / math.sqrt(2))), systematic, shape)


def _root(count: Array | float) -> Array:
    """Anscombe's transform, after which a Poisson count has the error 1."""
    return np.asarray(2 * np.sqrt(np.maximum(count, 0) + 3 / 8))


def _shape_pvalue(counts: Array, expected: Array, variance: Array, shifts: list[Array]) -> float:
    scale = counts.sum() / expected.sum()
    slope = scale / np.sqrt(scale * expected + 3 / 8)
    covariance = np.diag(1 + slope**2 * variance) + sum(np.outer(slope * shift, slope * shift) for shift in shifts)
    residuals, free = _root(counts) - _root(scale * expected), slope * expected
    precision = np.linalg.inv(covariance)
    chi_square = residuals @ precision @ residuals - (free @ precision @ residuals) ** 2 / (free @ precision @ free)
    return float(special.chdtrc(len(counts) - 1, max(chi_square, 0)))
