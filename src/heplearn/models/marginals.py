"""Maps each column to a standard Gaussian by its quantiles, and back to values that the column can have."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import ndtr, ndtri

from heplearn.arrays import Array
from heplearn.program import Node, apply

_QUANTILES = ndtr(np.linspace(-4, 4, 161))
_GAPS = 12
_COMMON_SHARE, _FEWEST_COMMON = 0.002, 5
_MOST_DISCRETE = 256
_EDGE = 1e-7


@dataclass(frozen=True)
class Marginals:
    """`low` and `high` are the shares of the weight below each training value, and up to and including it."""

    low: Array
    high: Array
    knots: Array
    values: Array
    is_whole: Array

    @classmethod
    def of(cls, x: Array, w: Array, is_category: Array, sentinels: Sequence[Sequence[float]]) -> "Marginals":
        low, high, maps = np.empty(x.shape, np.float32), np.empty(x.shape, np.float32), []
        for i, column in enumerate(x.T):
            distinct, which, counts = np.unique(
                np.where(np.isfinite(column), column, np.nan), return_inverse=True, return_counts=True
            )
            edges = np.append(0, np.cumsum(np.bincount(which, w))) / w.sum(dtype=np.float64)
            low[:, i], high[:, i] = edges[which], edges[which + 1]
            is_mass = (
                is_category[i] | _point_masses(distinct, counts) | np.isin(distinct, np.array(sentinels[i], x.dtype))
            )
            maps.append(_knots(distinct.astype(np.float64), edges, is_mass))
        size = max(own.shape[1] for own in maps) + 1
        knots, values = np.stack([np.pad(own, ((0, 0), (0, size - own.shape[1])), "edge") for own in maps], axis=1)
        knots[:, -1] += 1
        return cls(low, high, knots, values, (~np.isfinite(x) | (x == np.floor(x))).all(axis=0))

    def gaussian(self, rows: Array, rng: np.random.Generator) -> Array:
        """Return training events as Gaussians. A value that many share is spread at random over its whole range."""
        low = self.low[rows]
        return to_gaussian(low + rng.random(low.shape, np.float32) * (self.high[rows] - low))

    def restored(self, z: Node) -> Node:
        x = apply("interpolate", apply("float64", z), knots=self.knots, values=self.values)
        return apply("float32", apply("where", self.is_whole, apply("floor", x + 0.5), x) if self.is_whole.any() else x)


def to_gaussian(shares: Array) -> Array:
    return ndtri(shares.clip(_EDGE, 1 - _EDGE))


def _point_masses(distinct: Array, counts: Array) -> Array:
    """Mark gaps, common values, repeated extremes, and all the values of a column that has only a few."""
    is_mass = np.isnan(distinct) | (counts >= max(_FEWEST_COMMON, _COMMON_SHARE * counts.sum()))
    ends: Any = np.flatnonzero(~np.isnan(distinct))[[0, -1]] if not np.isnan(distinct[0]) else []
    is_mass[ends] |= counts[ends] > 1
    return is_mass | (len(distinct) <= _MOST_DISCRETE and np.sum(counts == 1) <= 0.01 * counts.sum())


def _knots(distinct: Array, edges: Array, is_mass: Array) -> Array:
    """Return knots and their values. The map is flat over a point mass, and jumps at both of its ends."""
    is_start, is_end = is_mass | np.append(True, is_mass[:-1]), is_mass | np.append(is_mass[1:], True)
    widest = np.argsort(-np.nan_to_num(np.diff(distinct)))[:_GAPS]  # so that few events land between two peaks
    inner = np.unique(np.concatenate([np.searchsorted(edges[1:-1], _QUANTILES), widest, widest + 1]))
    inner = inner[~(is_start | is_end)[inner]]
    starts, ends = np.flatnonzero(is_start), np.flatnonzero(is_end)
    which = np.concatenate([starts, inner, ends])
    shares = np.concatenate([edges[starts], (edges[inner] + edges[inner + 1]) / 2, edges[ends + 1]])
    order = np.argsort(which, kind="stable")
    return np.array([to_gaussian(shares[order]), distinct[which[order]]])
