"""Whether two weighted samples come from one distribution."""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from heplearn.arrays import Array
from heplearn.metrics.weighted import checked, effective_size, unit_numbers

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
    units_a: ArrayLike | None = None,
    units_b: ArrayLike | None = None,
    permutations: int = 999,
    seed: int = 0,
) -> KSResult:
    """Return the unbinned Kolmogorov-Smirnov distance, and its p-value from `permutations` random draws.

    Weights may be signed, may depend on the value, and may be of different kinds in the two samples. Their overall
    size does not matter. `units_a` and `units_b` have a key that the rows of one event share; without them each row
    is an event. The smallest p-value is 1 / (permutations + 1); a large one is settled early (Besag and Clifford's
    sequential test).
    """
    samples = [_Sample.of(a, weights_a, units_a), _Sample.of(b, weights_b, units_b)]
    if min(sample.weights.sum() for sample in samples) <= 0:
        return KSResult(math.nan, math.nan)
    gaps, rng, exceeded = _Gaps(*sorted(samples, key=lambda sample: len(sample.values))), np.random.default_rng(seed), 0
    draw = gaps.after_shuffling if all(sample.is_plain for sample in samples) else gaps.after_flipping
    for drawn in range(1, permutations + 1):
        exceeded += draw(rng) >= gaps.largest - 1e-12
        if exceeded == _ENOUGH_EXCEEDANCES:
            return KSResult(gaps.largest, exceeded / drawn)
    return KSResult(gaps.largest, (exceeded + 1) / (permutations + 1))


class _Sample(NamedTuple):
    """The rows that have a weight. `units` numbers their events from 0."""

    values: Array
    weights: Array
    units: Array | None

    @classmethod
    def of(cls, values: ArrayLike, weights: ArrayLike | None, units: ArrayLike | None) -> "_Sample":
        values, weights = checked(values, weights)
        if units is not None and np.shape(units) != weights.shape:
            raise ValueError(f"There are {len(values)} rows, but the units have shape {np.shape(units)}.")
        used = weights != 0
        return cls(values[used], weights[used], None if units is None else unit_numbers(np.asarray(units)[used]))

    @property
    def is_plain(self) -> bool:
        return self.units is None and np.ptp(self.weights) == 0


class _Gaps:
    """The `largest` gap between two samples' cumulative distributions, and those that chance alone would give."""

    def __init__(self, small: _Sample, large: _Sample) -> None:
        self._small, self._large = small, large
        values = np.append(small.values, large.values)
        self._order = np.argsort(values)
        is_last_of_tie = np.append(np.diff(values[self._order]) != 0, True)
        self._steps = slice(None) if is_last_of_tie.all() else np.flatnonzero(is_last_of_tie)
        self._terms = self._combined(1, -1)
        self._gaps = np.cumsum(self._terms)[self._steps]
        self.largest = _extreme(self._gaps)

    def after_shuffling(self, rng: np.random.Generator) -> float:
        """Deal the events to the two sides anew, which is exact if they are all alike."""
        size = len(self._small.values)
        terms = np.full(len(self._terms), -1 / len(self._large.values))
        terms[rng.choice(len(terms), size, replace=False, shuffle=False)] = 1 / size
        return _extreme(np.cumsum(terms, out=terms)[self._steps])

    def after_flipping(self, rng: np.random.Generator) -> float:
        """Give a random sign to each event's departure from the common distribution (a wild bootstrap).

        Every event stays on its side, for weighted simulation can agree with data although its events are not alike.
        """
        count = len(self._terms)
        flipped = np.unpackbits(np.frombuffer(rng.bytes(count // 8 + 1), np.uint8), count=count)
        terms = self._terms * (flipped if self._units is None else flipped.take(self._units))
        sums = np.cumsum(terms, out=terms)[self._steps]
        sums -= sums[-1] * self._common
        return _extreme(self._gaps - 2 * sums)

    def _combined(self, small: float, large: float) -> Array:
        """Return the weights in the order of the values, scaled so that each side has the given sum."""
        sides = ((self._small.weights, small), (self._large.weights, large))
        return np.concatenate([weights * (total / weights.sum()) for weights, total in sides])[self._order]

    @cached_property
    def _common(self) -> Array:
        sizes = np.array([effective_size(side.weights, side.units) for side in (self._small, self._large)])
        return np.cumsum(self._combined(*sizes / sizes.sum()))[self._steps]

    @cached_property
    def _units(self) -> Array | None:
        if self._small.units is None and self._large.units is None:
            return None
        small, large = (
            np.arange(len(side.values)) if side.units is None else side.units for side in (self._small, self._large)
        )
        return np.append(small, large + len(small)).astype(np.intp)[self._order]


def _extreme(gaps: Array) -> float:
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
