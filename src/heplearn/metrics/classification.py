"""Figures for classifiers, other than those of the ROC curve."""

import math

import numpy as np
from numpy.typing import ArrayLike

from heplearn.arrays import Array
from heplearn.metrics.roc import signal_mask
from heplearn.metrics.weighted import (
    UNDEFINED,
    Estimate,
    checked,
    effective_size,
    statistical_error,
    weighted_mean,
    weighted_share,
)


def accuracy(
    y: ArrayLike, predicted: ArrayLike, weights: ArrayLike | None = None, units: ArrayLike | None = None
) -> Estimate:
    if np.shape(y) != np.shape(predicted):
        raise ValueError(f"Labels of shape {np.shape(y)} do not match predictions of {np.shape(predicted)}.")
    return weighted_share(np.asarray(y) == np.asarray(predicted), weights, units)


def confusion_matrix(y: ArrayLike, predicted: ArrayLike, weights: ArrayLike | None = None, *, classes: int) -> Array:
    """Return the summed weights by true class (rows) and predicted class (columns), numbered from 0."""
    cells, weights = checked(np.asarray(y, np.int64) * classes + np.asarray(predicted), weights)
    return np.bincount(cells.astype(np.int64), weights, classes**2).reshape(classes, classes)


def log_loss(
    y: ArrayLike, probability: ArrayLike, weights: ArrayLike | None = None, units: ArrayLike | None = None
) -> Estimate:
    """`probability` is that of signal, or has a column for each class."""
    return weighted_mean(-np.log(own_probability(y, probability)), weights, units)


def own_probability(y: ArrayLike, probability: ArrayLike) -> Array:
    p = np.asarray(probability, np.float64)
    own = np.where(signal_mask(y, p), p, 1 - p) if p.ndim == 1 else p[np.arange(len(p)), np.asarray(y)]
    return np.maximum(own, 1e-15)


def separation(
    y: ArrayLike, score: ArrayLike, weights: ArrayLike | None = None, *, bins: int = 40, units: ArrayLike | None = None
) -> Estimate:
    """Return ½ Σ (s − b)² / (s + b) over equal bins of the two unit-area score distributions.

    It is 0 for equal distributions and 1 for disjoint ones. A negative bin counts as empty. Noise in the bins
    only ever raises it, and the error includes that bias.
    """
    score, weights = checked(score, weights)
    is_signal = signal_mask(y, score)
    if min(weights[is_signal].sum(), weights[~is_signal].sum()) <= 0:
        return UNDEFINED
    edges = np.linspace(score[weights != 0].min(), score[weights != 0].max(), bins + 1)
    place, shapes, variances = np.searchsorted(edges[1:-1], score, side="right"), [], []
    shares = weights / np.where(is_signal, weights[is_signal].sum(), weights[~is_signal].sum())
    for chosen in (is_signal, ~is_signal):
        sums = np.maximum(np.bincount(place[chosen], shares[chosen], bins), 0)
        shapes.append(sums / sums.sum())
        variances.append(np.bincount(place[chosen], shares[chosen] ** 2, bins))
    s, b = shapes
    contrast = np.divide(s - b, s + b, out=np.zeros(bins), where=s + b > 0)
    slopes = np.array([-contrast - contrast**2 / 2, contrast - contrast**2 / 2])
    slopes -= np.sum(slopes * [b, s], axis=1, keepdims=True)
    error = statistical_error(shares * slopes[is_signal.astype(np.int8), place], shares, units)
    # A bin of one event has the full contrast by chance, so for the noise each gets one more, of no class.
    milder = np.divide(s**2 - b**2, (s + b) ** 2 + sum(variances), out=np.zeros(bins), where=s + b > 0)
    noise = variances[0] * (1 - milder) ** 2 + variances[1] * (1 + milder) ** 2
    bias = np.minimum(np.divide(noise, s + b, out=np.zeros(bins), where=s + b > 0), s + b).sum() / 2
    # An error only as large as the bias would miss in half of all samples.
    return Estimate(float(contrast @ (s - b) / 2), max(math.hypot(error, bias), 2 * bias))


def calibration_curve(
    y: ArrayLike,
    probability: ArrayLike,
    weights: ArrayLike | None = None,
    *,
    bins: int = 10,
    units: ArrayLike | None = None,
) -> tuple[Array, Array, Array]:
    """Return, for equal bins of the probability with enough events: its mean, the share of signal, and its error."""
    p, weights = checked(probability, weights)
    is_signal, place, rows = signal_mask(y, p), np.minimum((p * bins).astype(int), bins - 1), []
    for inside in (place == k for k in range(bins)):
        w, events = weights[inside], None if units is None else np.asarray(units)[inside]
        if effective_size(w, events) >= 5:
            rows.append((weighted_mean(p[inside], w).value, *weighted_share(is_signal[inside], w, events)))
    mean, share, error = np.reshape(rows, (-1, 3)).T
    return mean, share, error
