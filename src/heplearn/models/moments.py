"""Weighted means and products of columns, in one pass, for the models with a closed form."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

import numpy as np

from heplearn.arrays import Array
from heplearn.models.problem import Part
from heplearn.models.scaling import flags_for, gappy_columns
from heplearn.parallel import run_jobs, stop_if_cancelled
from heplearn.program import Node, concat

T = TypeVar("T")

_BLOCK_VALUES = 1 << 16  # stays in a core's cache
_BLOCKS_A_JOB = 32


def summed(function: Callable[[Part], Array], events: Part) -> Array:
    """Add up a function of blocks of events, on all cores, in an order that does not depend on their number."""
    size = max(_BLOCK_VALUES // events.table.shape[1], 2048)

    def job(start: int) -> Array:
        stop_if_cancelled()
        starts = range(start, min(start + size * _BLOCKS_A_JOB, len(events)), size)
        with np.errstate(invalid="ignore", over="ignore"):
            return np.sum([function(events[first : first + size]) for first in starts], axis=0)

    return np.sum(run_jobs([partial(job, start) for start in range(0, len(events), size * _BLOCKS_A_JOB)]), axis=0)


@dataclass(frozen=True)
class Design:
    """Features less `origin`, with a gap as the column's mean `fill`, and a 0/1 flag for the gaps of `flagged`."""

    origin: Array
    fill: Array | None = None
    flagged: tuple[int, ...] = ()

    def matrix(self, x: Array) -> Array:
        if self.fill is None:
            return x - self.origin
        present = np.isfinite(x)
        return np.column_stack([np.where(present, x, self.fill) - self.origin, ~present[:, self.flagged]])

    def node(self, x: Node, mean: Array) -> Node:
        """The same as program steps. `mean` is that of the matrix, and stands in for any gap."""
        return concat([(x - self.origin).filled(mean[: x.width]), *flags_for(x, self.flagged)])

    def blocks(self, events: Part) -> Iterator[tuple[Array, Part]]:
        return ((self.matrix(block.x), block) for block in events.blocks())


@dataclass(frozen=True)
class Moments:
    """The weighted mean and covariance of a design's columns, followed by any extra ones."""

    design: Design
    mean: Array
    covariance: Array

    @property
    def spread(self) -> Array:
        return np.sqrt(np.maximum(np.diag(self.covariance), 0))


def inverse(sizes: Array) -> Array:
    """Return 1 / size, and 0 for a constant column."""
    return np.divide(1, sizes, out=np.zeros_like(sizes), where=sizes > 0)


def moments(events: Part, extra: Callable[[Part], Array] | None = None, with_flags: bool = True) -> Moments:
    """Weights may be negative. The origin is a typical event, so that no digits are lost to a large mean."""
    some = events[:: len(events) // 200 + 1].x.astype(np.float64)
    ordered = np.sort(np.where(np.isfinite(some), some, np.nan), axis=0)
    design = Design(np.nan_to_num(ordered[np.isfinite(some).sum(axis=0) // 2, np.arange(some.shape[1])]))
    is_weighted = events.w.min() != events.w.max()

    def products(design: Design, block: Part) -> Array:
        z, w = design.matrix(block.x), block.w
        more = z[:, :0] if extra is None else np.asarray(extra(block), np.float64)
        square = (z * w[:, None]).T @ z if is_weighted else z.T @ z * w[0]
        weighted = np.vstack([w, more.T * w])  # kept apart from z, whose copy would cost as much as its square
        by_z, by_more = weighted @ z, weighted @ more
        return np.block([[by_z[:1], by_more[:1]], [square, by_z[1:].T], [by_z[1:], by_more[1:]]])

    sums = summed(partial(products, design), events)
    if not np.isfinite(sums).all():  # gaps cost a second look only where there are some
        total, weight = summed(partial(_present_sums, design.origin), events)
        fill = design.origin + total * inverse(weight)
        design = Design(design.origin, fill, gappy_columns(events) if with_flags else ())
        sums = summed(partial(products, design), events)
    sums /= events.w.sum(dtype=np.float64)
    return Moments(design, sums[0], sums[1:] - np.outer(sums[0], sums[0]))


def _present_sums(origin: Array, block: Part) -> Array:
    values = block.x - origin
    present = np.isfinite(values)
    return np.stack([block.w @ np.where(present, values, 0), block.w @ present])
