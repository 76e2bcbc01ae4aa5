"""The ROC curve and the figures read from it. Tied scores pass or fail a cut together."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from heplearn.arrays import Array
from heplearn.metrics.weighted import UNDEFINED, Estimate, checked, quadrature


def signal_mask(y: ArrayLike, score: Array) -> Array:
    y = np.asarray(y)
    if score.ndim != 1 or y.shape != score.shape:
        raise ValueError(f"Give one label and one score an event, not shapes {y.shape} and {score.shape}.")
    if y.dtype.kind not in "biuf" or not (np.isin(y, (0, 1)).all() or np.isin(y, (-1, 1)).all()):
        raise ValueError("Labels must be 1 (or True) for signal and 0 (or -1) for background.")
    return np.asarray(y == 1)


@dataclass(frozen=True)
class Roc:
    """What passes `score >= cut`, for each distinct score from the highest down.

    The first point is an infinite cut, which nothing passes.
    """

    cuts: Array
    signal: Array
    background: Array
    signal_squares: Array
    background_squares: Array

    @property
    def is_defined(self) -> bool:
        return bool(self.signal[-1] > 0 and self.background[-1] > 0)

    @property
    def efficiencies(self) -> tuple[Array, Array]:
        """Of the signal, and of the background."""
        return self.signal / self.signal[-1], self.background / self.background[-1]

    def area(self) -> Estimate:
        """Return the AUC with DeLong's error, for a curve whose events are no longer at hand."""
        if not self.is_defined:
            return UNDEFINED
        signal, background = self.efficiencies
        beats, beaten_by = 1 - (background[1:] + background[:-1]) / 2, (signal[1:] + signal[:-1]) / 2
        area = float(np.diff(signal) @ beats)
        sides = (
            (self.signal_squares / self.signal[-1] ** 2, beats),
            (self.background_squares / self.background[-1] ** 2, beaten_by),
        )
        return Estimate(area, math.sqrt(sum(np.diff(squares) @ (own - area) ** 2 for squares, own in sides)))

    def signal_efficiency(self, background: float) -> Estimate:
        if not self.is_defined:
            return UNDEFINED
        return _read_off(self.background, self.background_squares, self.signal, self.signal_squares, background)

    def background_rejection(self, signal: float) -> Estimate:
        if not self.is_defined:
            return UNDEFINED
        left, error = _read_off(self.signal, self.signal_squares, self.background, self.background_squares, signal)
        return Estimate(1 / left, error / left**2) if left > 0 else UNDEFINED


def _ranked(
    y: ArrayLike, score: ArrayLike, weights: ArrayLike | None, with_squares: bool = True
) -> tuple[Roc, Array, Array, Array]:
    """Return the curve, and for each event its point on it, whether it is signal, and its weight."""
    score, weights = checked(score, weights)
    is_signal = signal_mask(y, score)
    order = np.argsort(score)[::-1]
    ordered = score[order]
    is_first = np.append(True, ordered[1:] != ordered[:-1])[: len(score)]
    point = np.empty(len(score), np.int32)
    point[order] = np.cumsum(is_first, dtype=np.int32)
    cuts, ends = np.append(np.inf, ordered[is_first]), np.append(is_first, True)
    ordered, is_ordered_signal = weights[order], is_signal[order]
    del order

    def running(power: int, side: bool) -> Array:
        sums = np.zeros(len(score) + 1)
        np.cumsum(np.where(is_ordered_signal == side, ordered if power == 1 else ordered**2, 0), out=sums[1:])
        return sums if len(cuts) == len(sums) else sums[ends]

    sums = [running(power, side) for power in ((1, 2) if with_squares else (1,)) for side in (True, False)]
    return Roc(cuts, *(sums if with_squares else 2 * sums)), point, is_signal, weights


def roc_curve(y: ArrayLike, score: ArrayLike, weights: ArrayLike | None = None) -> Roc:
    return _ranked(y, score, weights)[0]


def auc_and_pulls(y: ArrayLike, score: ArrayLike, weights: ArrayLike | None = None) -> tuple[float, Array]:
    """Return the AUC and how far each event moves it.

    Their sum in quadrature is DeLong's error; that of the differences between two models' pulls is the
    error of the difference of their AUCs. With a column of scores for each class, and labels that number
    the columns, the AUC is the mean over classes of one against the rest.
    """
    score = np.asarray(score)
    if score.ndim == 2:
        labels = np.asarray(y)
        if not np.isin(labels, np.arange(score.shape[1])).all():
            raise ValueError("With a column of scores for each class, labels must be 0, 1, 2, ...")
        area, pulls = 0.0, np.zeros(len(score))
        for k, column in enumerate(score.T):
            one_area, one_pulls = auc_and_pulls(labels == k, column, weights)
            area, pulls = area + one_area, pulls + one_pulls
        return area / score.shape[1], pulls / score.shape[1]
    roc, point, is_signal, weights = _ranked(y, score, weights, with_squares=False)
    if not roc.is_defined:
        return math.nan, np.full(len(score), np.nan)
    # An event's share of the other class that it beats, or is beaten by, with ties counting half.
    pulls = np.empty(len(score))
    for chosen, other, sign in ((is_signal, roc.background, -1), (~is_signal, roc.signal, 1)):
        own = point[chosen]
        pulls[chosen] = (sign < 0) + sign * (other[own] + other[own - 1]) / (2 * other[-1])
    area = float(weights[is_signal] @ pulls[is_signal] / roc.signal[-1])
    pulls -= area
    pulls *= weights
    pulls /= np.where(is_signal, roc.signal[-1], roc.background[-1])
    return area, pulls


def auc(y: ArrayLike, score: ArrayLike, weights: ArrayLike | None = None) -> float:
    """Return the weighted share of signal-background pairs in which the signal scores higher.

    >>> auc([0, 0, 1, 1], [0.1, 0.4, 0.4, 0.8])
    0.875
    """
    return auc_and_pulls(y, score, weights)[0]


def auc_error(y: ArrayLike, score: ArrayLike, weights: ArrayLike | None = None) -> float:
    return quadrature(auc_and_pulls(y, score, weights)[1])


def signal_efficiency(
    y: ArrayLike, score: ArrayLike, weights: ArrayLike | None = None, *, background: float
) -> Estimate:
    """Return the share of signal kept by the cut that keeps the given share of background."""
    return roc_curve(y, score, weights).signal_efficiency(background)


def background_rejection(
    y: ArrayLike, score: ArrayLike, weights: ArrayLike | None = None, *, signal: float
) -> Estimate:
    """Return 1 / (background efficiency) at the cut that keeps the given share of signal."""
    return roc_curve(y, score, weights).background_rejection(signal)


def _read_off(fixed: Array, fixed_squares: Array, read: Array, read_squares: Array, level: float) -> Estimate:
    """Return one class's efficiency where the other's first exceeds `level`."""
    if not 0 < level < 1:
        raise ValueError(f"An efficiency must lie between 0 and 1, not {level}.")
    # Negative weights let the curve turn back, so it is read where it first gets there.
    reached = np.maximum.accumulate(fixed / fixed[-1])

    def at(values: Array, target: float) -> float:
        i = int(np.clip(np.searchsorted(reached, target, side="right"), 1, len(reached) - 1))
        before, after = fixed[i - 1 : i + 1] / fixed[-1]
        step = np.clip((target - before) / (after - before), 0, 1) if after > before else 1.0
        return float((values[i - 1] + step * (values[i] - values[i - 1])) / values[-1])

    def error(efficiency: float, sums: Array, squares: Array) -> float:
        share = at(squares, level)
        variance = squares[-1] * (share * (1 - efficiency) ** 2 + (1 - share) * efficiency**2)
        return float(np.sqrt(variance) / sums[-1])

    value, shift = at(read, level), error(level, fixed, fixed_squares)
    from_cut = (at(read, level + shift) - at(read, level - shift)) / 2
    return Estimate(value, math.hypot(error(value, read, read_squares), from_cut))
