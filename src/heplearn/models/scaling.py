"""Brings features to a common scale, with no gaps, for the models that need that."""

import numpy as np

from heplearn.arrays import Array
from heplearn.models.problem import Part
from heplearn.program import Node, apply, concat

_FAR = 1e6


def missing_flags(x: Node, events: Part) -> list[Node]:
    """Return a 0/1 column for each distinct pattern of gaps, because a gap is information."""
    return flags_for(x, gappy_columns(events))


def flags_for(x: Node, columns: tuple[int, ...]) -> list[Node]:
    return [apply("where", apply("isfinite", x.take(columns)), 0.0, 1.0)] if columns else []


def gappy_columns(events: Part) -> tuple[int, ...]:
    """Return one column for each distinct pattern of gaps."""
    width = events.table.shape[1]
    patterns: dict[int, int] = {}
    hashes, gaps = np.zeros(width, np.uint64), np.zeros(width, np.int64)
    rng = np.random.default_rng(0)
    for block in events.blocks():
        if (absent := ~np.isfinite(block.x)).any():
            hashes += rng.integers(2**63, size=len(block), dtype=np.uint64) @ absent
            gaps += absent.sum(axis=0)
    for column in np.flatnonzero((gaps > 0) & (gaps < len(events))):
        patterns.setdefault(int(hashes[column]), int(column))
    return tuple(patterns.values())


def robust_centre_and_scale(events: Part) -> tuple[Array, Array]:
    """Return each column's median, and the inverse of its spread; 0 for a constant column."""
    x = np.array(events.sample().x.T, order="C")
    x[~np.isfinite(x)] = np.nan
    x.sort(axis=1)
    last = np.maximum(np.isfinite(x).sum(axis=1) - 1, 0)[:, None]
    places = np.rint(last * np.array([0, 0.01, 0.25, 0.5, 0.75, 0.99, 1])).astype(int)
    least, low, first, median, third, high, most = np.nan_to_num(np.take_along_axis(x, places, axis=1).T).astype(float)
    # A column that is mostly one value has little or nothing between its quartiles.
    spread = np.where(third > first, np.maximum(third - first, (high - low) / 20), (high - low) / 2)
    spread = np.where(spread > 0, spread, (most - least) / 2)
    return median, np.divide(1, spread, out=np.zeros_like(spread), where=spread > 1e-37)


def for_networks(x: Node, events: Part, with_flags: bool = True, constant_scale: float = 0.0) -> Node:
    """Centre, scale, and bend far tails in, so that no outlier dominates a gradient."""
    centre, scale = (array.astype(np.float32) for array in robust_centre_and_scale(events))
    scale[scale == 0] = constant_scale
    z = ((x.filled(centre) / 2 - centre / 2) * (2 * scale)).clip(-_FAR, _FAR)  # halved, so that it cannot overflow
    return concat([z / apply("sqrt", z * z / 9 + 1), *(missing_flags(x, events) if with_flags else [])])
