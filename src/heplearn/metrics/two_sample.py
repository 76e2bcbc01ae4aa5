"""Whether two weighted samples come from one distribution."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from heplearn.arrays import Array
from heplearn.metrics.weighted import checked

_ENOUGH_EXCEEDANCES = 30


class KSResult(NamedTuple):
    statistic: float
    pvalue: float


def ks_test(
    a: ArrayLike,
    b: ArrayLike,
    weights_a: ArrayLike | None = None,
    weights_b: ArrayLike | None = None,
    *,
    permutations: int = 999,
    seed: int = 0,
) -> KSResult:
    """Return the unbinned Kolmogorov-Smirnov distance, and its p-value from permutations.

    Each value keeps its weight when events change sides, so weights may be signed and may depend on the
    value. The overall size of either sample's weights does not matter. The smallest p-value is
    1 / (permutations + 1); a large one is settled early (Besag and Clifford's sequential test).
    """
    samples = [checked(a, weights_a), checked(b, weights_b)]
    if min(weights.sum() for _, weights in samples) <= 0:
        return KSResult(math.nan, math.nan)
    samples = sorted(((x[w != 0], w[w != 0]) for x, w in samples), key=lambda sample: len(sample[0]))
    values = np.concatenate([x for x, _ in samples])
    order = np.argsort(values)
    weights = np.concatenate([w / np.abs(w).mean() for _, w in samples])[order]
    distance = _Distance(values[order], weights)
    size = len(samples[0][0])
    observed = distance(np.flatnonzero(order < size))
    rng, exceeded = np.random.default_rng(seed), 0
    for drawn in range(1, permutations + 1):
        exceeded += not distance(rng.choice(len(values), size, replace=False, shuffle=False)) < observed - 1e-12
        if exceeded == _ENOUGH_EXCEEDANCES:
            return KSResult(observed, exceeded / drawn)
    return KSResult(observed, (exceeded + 1) / (permutations + 1))


class _Distance:
    """The largest gap between the distributions of some of the sorted events and of the rest."""

    def __init__(self, values: Array, weights: Array) -> None:
        self._weights, self._total = weights, weights.sum()
        is_last_of_tie = np.append(values[1:] != values[:-1], True)
        self._steps = slice(None) if is_last_of_tie.all() else np.flatnonzero(is_last_of_tie)

    def __call__(self, chosen: Array) -> float:
        own = self._weights[chosen]
        rest = self._total - own.sum()
        if min(own.sum(), rest) <= 0:
            return math.inf
        terms = self._weights * (-1 / rest)
        terms[chosen] = own / own.sum()
        gaps = np.cumsum(terms, out=terms)[self._steps]
        return float(max(gaps.max(), -gaps.min()))


def jensen_shannon(a: ArrayLike, b: ArrayLike) -> float:
    """Return the distance, in bits, between two histograms' shapes: 0 if equal, 1 if disjoint.

    A negative bin counts as empty.
    """
    counts = np.maximum(np.array([a, b], np.float64), 0)
    if not counts.sum(axis=1).all():
        return math.nan
    shapes = counts / counts.sum(axis=1, keepdims=True)
    ratios = np.divide(shapes, shapes.mean(axis=0), out=np.ones_like(shapes), where=shapes > 0)
    return math.sqrt(max(np.sum(shapes * np.log2(ratios)) / 2, 0))
