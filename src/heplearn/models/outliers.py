"""Finds the few events whose weights would decide a fit on their own.

The heaviest few of a class are outlying if a wide gap lies below them, and each has more variance than all the rest
together. A steep spectrum has no such gap. An event is spared if its weight is usual in its own sample.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from heplearn.arrays import Array

_GAP = 5.0
_MOST_OUTLIERS, _EVENTS_AN_OUTLIER = 10, 200
_FEWEST_EVENTS = 30

Stratum = tuple[int, int]  # a class and a sample


def outlying(w: Array, classes: Array | None = None, samples: Array | None = None, units: Array | None = None) -> Array:
    """Mark the rows whose weights training lowers. The other arrays number each row's class, sample and event.

    >>> np.flatnonzero(outlying(np.append(np.ones(3000), 1e5))).tolist()
    [3000]
    """
    return np.asarray(tamed(w, classes, samples, units) != w)


def tamed(w: Array, classes: Array | None = None, samples: Array | None = None, units: Array | None = None) -> Array:
    """Return the weights, with each outlying one as large as the heaviest ordinary one of its class."""
    size = np.abs(w)
    if not len(w) or size.max() <= _GAP * size.min():
        return w
    census = Census()
    census.add(w, classes, samples, units)
    return limited(w, classes, samples, census.limits())


def limited(w: Array, classes: Array | None, samples: Array | None, limits: dict[Stratum, float]) -> Array:
    for stratum, rows in strata(len(w), classes, samples) if limits else ():
        if stratum in limits:
            w = np.where(rows, np.clip(w, -limits[stratum], limits[stratum]), w)
    return w


def strata(count: int, classes: Array | None, samples: Array | None) -> Iterator[tuple[Stratum, Array]]:
    """Yield each class of each sample, with a mask of its rows."""
    classes, samples = (np.zeros(count, np.int8) if numbers is None else numbers for numbers in (classes, samples))
    width = int(samples.max(initial=0)) + 1
    codes = classes.astype(np.int64) * width + samples
    for code in np.flatnonzero(np.bincount(codes)).tolist():
        yield divmod(code, width), codes == code


@dataclass
class _Tail:
    """The sizes of the `heaviest` weights, falling, and the sum of the `squares` of all others."""

    heaviest: Array = field(default_factory=lambda: np.empty(0))
    squares: float = 0.0
    count: int = 0

    def add(self, sizes: Array, squares: float = 0.0, count: int | None = None) -> None:
        self.count += len(sizes) if count is None else count
        sizes = np.append(self.heaviest, sizes)
        others = max(len(sizes) - _MOST_OUTLIERS - 1, 0)
        sizes = np.partition(sizes, others) if others else sizes
        self.heaviest = np.sort(sizes[others:])[::-1]
        self.squares += squares + float(np.sum(np.square(sizes[:others])))

    def limit(self) -> float:
        """Return the heaviest ordinary weight."""
        most = min(max(self.count // _EVENTS_AN_OUTLIER, 1), len(self.heaviest) - 1)
        for outliers in range(most, 0, -1):
            lightest, rest = self.heaviest[outliers - 1], self.heaviest[outliers:]
            if lightest > max(_GAP * rest[0], np.sqrt(self.squares + rest @ rest)):
                return float(rest[0])
        return float(self.heaviest[0])


class Census:
    """Takes note of weights, a chunk at a time."""

    def __init__(self) -> None:
        self._tails: defaultdict[Stratum, _Tail] = defaultdict(_Tail)

    def add(self, w: Array, classes: Array | None, samples: Array | None, units: Array | None) -> None:
        for stratum, rows in strata(len(w), classes, samples):
            used = rows & (w != 0)
            sizes = np.abs(w[used], dtype=np.float64)
            if units is not None:  # the rows of an event that share its weight count once
                events = units[used]
                is_repeat = (np.diff(sizes, prepend=0) == 0) & (events == np.roll(events, 1))
                sizes = sizes[~is_repeat]
            if len(sizes):
                self._tails[stratum].add(sizes)

    def limits(self) -> dict[Stratum, float]:
        """Return the size to which weights are lowered, for each stratum that has outliers."""
        by_class: defaultdict[int, _Tail] = defaultdict(_Tail)
        for (label, _), tail in self._tails.items():
            by_class[label].add(tail.heaviest, tail.squares, tail.count)
        limits = {}
        for (label, sample), tail in self._tails.items():
            limit = max(by_class[label].limit(), tail.limit() if tail.count > 1 else 0)
            if by_class[label].count >= _FEWEST_EVENTS and limit < tail.heaviest[0]:
                limits[label, sample] = limit
        return limits
