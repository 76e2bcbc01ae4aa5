"""Keeps a limited number of weighted rows, and the heavy ones first (Duffield, Lund and Thorup's priority sampling).

Thinning all rows alike could lose a process that has few events and much of the weight.
"""

import numpy as np

from heplearn.arrays import Array


def luck_of(w: Array, rng: np.random.Generator) -> Array:
    """The rows with the lowest numbers are kept. That of a row without weight is infinite."""
    return np.divide(rng.random(len(w)), np.abs(w), out=np.full(len(w), np.inf), where=w != 0)


def making_up(w: Array, luck_needed: float) -> Array:
    """Return the factors by which the kept rows' weights make up for the others."""
    return np.asarray(np.maximum(1 / (np.abs(w) * luck_needed), 1))


def thinned(w: Array, most: int) -> tuple[Array, Array]:
    """Return at most so many of the rows that have a weight, and the factors on their weights.

    >>> rows, factors = thinned(np.append(np.ones(10_000), 1e4), 1000)
    >>> int(rows[-1]), float(factors[-1]), round(factors.sum() / 10_000)
    (10000, 1.0, 1)
    """
    luck = luck_of(w, np.random.default_rng(0))
    luck_needed = np.partition(luck, most)[most] if len(w) > most else np.inf
    rows = np.flatnonzero(luck < luck_needed)
    return rows, making_up(w[rows], luck_needed)
