"""Means, quantiles and histograms of weighted events."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from heplearn.arrays import Array
from heplearn.metrics.unseen import UNSEEN_EVENTS, two_more_events


class Estimate(NamedTuple):
    """A figure and its statistical error, one standard deviation."""

    value: float
    error: float


UNDEFINED = Estimate(math.nan, math.nan)


def is_clearly_below(a: Estimate, b: Estimate, errors: float) -> bool:
    return b.value - a.value > errors * math.hypot(a.error, b.error)


def checked(values: ArrayLike, weights: ArrayLike | None) -> tuple[Array, Array]:
    """Return finite values and one finite weight for each, as float64."""
    values = np.asarray(values, np.float64)
    weights = np.ones(len(values)) if weights is None else np.asarray(weights, np.float64)
    if weights.shape != values.shape[:1]:
        raise ValueError(f"There are {len(values)} events, but the weights have shape {weights.shape}.")
    if not (np.isfinite(values).all() and np.isfinite(weights).all()):
        raise ValueError("Scores, values and weights must be finite.")
    return values, weights


def unit_numbers(keys: Array) -> Array | None:
    """Number the events from 0, given a key that the rows of one event share. None if each row is its own.

    >>> unit_numbers(np.array([7, 3, 7])).tolist(), unit_numbers(np.array([7, 3]))
    ([1, 0, 1], None)
    """
    ordered = np.sort(keys)
    is_first = np.append(True, ordered[1:] != ordered[:-1])
    return None if is_first.all() else np.searchsorted(ordered[is_first], keys).astype(np.int32)


def by_event(terms: Array, units: ArrayLike | None) -> Array:
    """Add up the terms of rows that share an event. `units` has a key for each row, and None makes each an event."""
    if units is None:
        return terms
    units = np.asarray(units)
    is_numbered = units.dtype.kind == "i" and units.min(initial=0) >= 0 and units.max(initial=0) < 16 * len(units)
    return np.bincount(units if is_numbered else np.unique(units, return_inverse=True)[1], terms)


def effective_size(weights: ArrayLike, units: ArrayLike | None = None) -> float:
    """Return how many unweighted events would give the same relative error on the sum.

    >>> effective_size([2.0, 2.0, 0.0])
    2.0
    """
    weights = by_event(np.asarray(weights, np.float64), units)
    return float(weights.sum() ** 2 / np.square(weights).sum()) if weights.any() else 0.0


def weighted_mean(values: ArrayLike, weights: ArrayLike | None = None, units: ArrayLike | None = None) -> Estimate:
    values, weights = checked(values, weights)
    if (total := weights.sum()) <= 0:
        return UNDEFINED
    mean = np.sum(weights * values) / total
    return Estimate(float(mean), statistical_error(weights * (values - mean) / total, weights, units))


def weighted_share(is_counted: ArrayLike, weights: ArrayLike | None = None, units: ArrayLike | None = None) -> Estimate:
    """Return the share of the weight that is counted. Its error does not vanish where that is all or none."""
    is_counted, weights = checked(is_counted, weights)
    share, error = weighted_mean(is_counted, weights, units)
    if math.isnan(share):
        return UNDEFINED
    sizes = by_event(np.abs(weights), units)
    one_event = np.sum(sizes**2) / sizes.sum() / weights.sum()
    return Estimate(share, max(error, math.sqrt(UNSEEN_EVENTS) * one_event * abs(1 - 2 * min(max(share, 0), 1))))


def statistical_error(pulls: Array, weights: Array, units: ArrayLike | None = None) -> float:
    """Return the error of a figure, given how far each row moves it.

    Where few events dominate it, their sum in quadrature is too small just when the figure is furthest off. So the
    variance of two more such events is added, as Agresti and Coull do for a binomial, which at most doubles it.
    """
    variance = quadrature(pulls, units) ** 2
    return math.sqrt(variance + min(unseen_variance(pulls, weights, units), variance))


def unseen_variance(pulls: Array, weights: Array, units: ArrayLike | None) -> float:
    sizes, pulls = by_event(np.abs(weights), units), by_event(pulls, units)
    return two_more_events(
        sizes, float(sizes @ sizes), np.divide(pulls, sizes, out=np.zeros(len(sizes)), where=sizes > 0) ** 2
    )


def design_effect(weights: Array, units: Array | None) -> float:
    """Return how many times larger than Σw² the variance of Σw is, for rows that share events."""
    return 1.0 if units is None or not weights.any() else (quadrature(weights, units) / quadrature(weights)) ** 2


def quadrature(terms: Array, units: ArrayLike | None = None) -> float:
    return float(np.sqrt(np.sum(np.square(by_event(terms, units)))))


def weighted_quantile(values: ArrayLike, levels: ArrayLike, weights: ArrayLike | None = None) -> Array:
    """Return the lowest value at which the cumulative weight reaches each level."""
    values, weights = checked(values, weights)
    if weights.sum() <= 0:
        return np.full(np.shape(levels), np.nan)
    values, weights = values[weights != 0], weights[weights != 0]
    order = np.argsort(values)
    reached = np.maximum.accumulate(np.cumsum(weights[order])) / weights.sum()
    places = np.searchsorted(reached, np.asarray(levels) - 1e-12)
    return np.asarray(values[order[np.minimum(places, len(order) - 1)]])


def histogram(values: Array, weights: Array, edges: Array) -> tuple[Array, Array]:
    """Return the sums of weights and of their squares. The outer bins take under- and overflow."""
    bins = np.searchsorted(edges[1:-1], values, side="right")
    sums, squares = (np.bincount(bins, terms, len(edges) - 1) for terms in (weights, np.square(weights)))
    return sums.astype(np.float64), squares.astype(np.float64)  # with no events, NumPy gives integers
