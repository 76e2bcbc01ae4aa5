"""Figures for regression. A residual is the prediction minus the true value."""

import math
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike

from heplearn.arrays import Array
from heplearn.metrics.weighted import (
    UNDEFINED,
    Estimate,
    checked,
    effective_size,
    weighted_mean,
    weighted_quantile,
)


def _residuals(truth: ArrayLike, prediction: ArrayLike) -> Array:
    if np.shape(truth) != np.shape(prediction) or np.ndim(truth) != 1:
        raise ValueError(f"Give one value an event, not shapes {np.shape(truth)} and {np.shape(prediction)}.")
    return np.asarray(prediction, np.float64) - np.asarray(truth, np.float64)


def bias(
    truth: ArrayLike, prediction: ArrayLike, weights: ArrayLike | None = None, units: ArrayLike | None = None
) -> Estimate:
    return weighted_mean(_residuals(truth, prediction), weights, units)


def rmse(
    truth: ArrayLike, prediction: ArrayLike, weights: ArrayLike | None = None, units: ArrayLike | None = None
) -> Estimate:
    square, error = weighted_mean(_residuals(truth, prediction) ** 2, weights, units)
    if not square >= 0:
        return UNDEFINED
    return Estimate(math.sqrt(square), error / (2 * math.sqrt(square)) if square else 0.0)


def unexplained_and_pulls(truth: Array, prediction: Array, weights: Array) -> tuple[float, Array]:
    """Return 1 − R², the mean squared residual as a share of the variance, and how far each event moves it."""
    squares, total = _residuals(truth, prediction) ** 2, weights.sum()
    spreads = (truth - weights @ truth / total) ** 2 if total > 0 else 0 * truth
    if not (variance := weights @ spreads) > 0:
        return math.nan, np.full(len(truth), np.nan)
    share = float(weights @ squares / variance)
    return share, weights * (squares - share * spreads) / variance


@dataclass(frozen=True)
class Profile:
    """The response in bins of the true value: prediction / truth if `is_ratio`, else the residual.

    `width` is half the central 68 % interval.
    """

    is_ratio: bool
    edges: Array
    centre: Array
    median: Array
    median_error: Array
    width: Array
    width_error: Array


def response_profile(
    truth: ArrayLike,
    prediction: ArrayLike,
    weights: ArrayLike | None = None,
    *,
    bins: int = 10,
    units: ArrayLike | None = None,
) -> Profile:
    """Bins hold equal numbers of events. The response is a ratio if all true values are positive."""
    residuals, weights = checked(_residuals(truth, prediction), weights)
    units = None if units is None else np.asarray(units)[weights != 0]
    truth, residuals, weights = (
        np.asarray(truth)[weights != 0],
        residuals[weights != 0],
        weights[weights != 0],
    )
    is_ratio = bool((truth > 0).all())
    response = 1 + residuals / truth if is_ratio else residuals
    edges = np.unique(np.quantile(truth, np.linspace(0, 1, bins + 1), method="nearest"))
    edges = np.repeat(edges, 2) if len(edges) == 1 else edges
    levels, rows = np.array([0.5, 0.158655, 0.841345]), []
    for low, high in pairwise(edges):
        inside = (truth >= low) & ((truth < high) | (high == edges[-1]))
        values, w = response[inside], weights[inside]
        size = effective_size(w, None if units is None else units[inside])
        # Two errors wide, since the slope between a few events is itself noisy.
        shift = np.sqrt(levels * (1 - levels) / max(size, 1))
        ends = np.clip([levels + 2 * shift, levels - 2 * shift], 0, 1)
        (median, lower, upper), above, below = weighted_quantile(values, [levels, *ends], w)
        errors = (above - below) / (ends[0] - ends[1]) * shift
        correlation = levels[1] / levels[2]  # of the two outer quantiles
        width_error = np.sqrt(errors[1] ** 2 + errors[2] ** 2 - 2 * correlation * errors[1] * errors[2]) / 2
        centre = weighted_quantile(truth[inside], 0.5, w)
        rows.append((centre, median, errors[0], (upper - lower) / 2, width_error))
    return Profile(is_ratio, edges, *np.array(rows).T)
