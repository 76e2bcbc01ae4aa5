"""The ROC curve and the figures read from it. Tied scores pass or fail a cut together."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from heplearn.arrays import Array
from heplearn.metrics.unseen import UNSEEN_EVENTS, two_more_events, typical_weights, unseen_weights, with_unseen
from heplearn.metrics.weighted import (
    UNDEFINED,
    Estimate,
    by_event,
    checked,
    effective_size,
    quadrature,
    unseen_variance,
)

FEWEST_PASSING = 3.0
"""A point of the curve that fewer effective background events pass cannot be measured."""


def signal_mask(y: ArrayLike, score: Array) -> Array:
    y = np.asarray(y)
    if score.ndim != 1 or y.shape != score.shape:
        raise ValueError(f"Give one label and one score an event, not shapes {y.shape} and {score.shape}.")
    if y.dtype.kind not in "biuf" or not (np.isin(y, (0, 1)).all() or np.isin(y, (-1, 1)).all()):
        raise ValueError("Labels must be 1 (or True) for signal and 0 (or -1) for background.")
    return np.asarray(y == 1)


class _Rows(NamedTuple):
    """Each row's point on the curve, class, weight and event."""

    point: Array
    is_signal: Array
    weights: Array
    units: Array | None = None


@dataclass(frozen=True)
class Passing:
    """Σw and Σw² of one class above each cut, starting with none."""

    sums: Array
    squares: Array

    @cached_property
    def unseen(self) -> Array:
        steps = np.diff(self.sums)
        return np.append(0, unseen_weights(steps, typical_weights(steps, np.diff(self.squares))))

    @cached_property
    def reached(self) -> Array:
        """Negative weights let the curve turn back, so it is read where it first gets to an efficiency."""
        return np.maximum.accumulate(self.sums / self.sums[-1])

    def place_of(self, efficiency: float) -> float:
        """Return where the curve reaches an efficiency, counted in points."""
        i = int(np.clip(np.searchsorted(self.reached, efficiency, side="right"), 1, len(self.sums) - 1))
        before, after = self.sums[i - 1 : i + 1] / self.sums[-1]
        return i - 1 + (float(np.clip((efficiency - before) / (after - before), 0, 1)) if after > before else 1.0)

    def efficiency(self, place: float) -> float:
        return _at(self.sums, place) / self.sums[-1]

    def is_measurable(self, place: float) -> bool:
        passing, variance = _at(self.sums, place), with_unseen(_at(self.squares, place), _at(self.unseen, place))
        return bool(passing > 0 and passing**2 >= (1 - 1e-9) * FEWEST_PASSING * variance)

    def variance(self, place: float, pulls: Array | None) -> float:
        """Of the efficiency. `pulls` are those of whole events, if rows share them."""
        share, total, squares = self.efficiency(place), self.sums[-1], _at(self.squares, place)
        seen = squares * (1 - share) ** 2 + (self.squares[-1] - squares) * share**2 if pulls is None else pulls @ pulls
        failing = typical_weights(self.sums[-1:], self.squares[-1:])[0]
        unseen = (_at(self.unseen, place) * (1 - share)) ** 2 + (failing * share) ** 2
        return float(seen + UNSEEN_EVENTS * unseen) / total**2


def _at(values: Array, place: float) -> float:
    i = min(int(place), len(values) - 2)
    return float(values[i] + (place - i) * (values[i + 1] - values[i]))


@dataclass(frozen=True)
class Roc:
    """What passes `score >= cut`, for each distinct score from the highest down.

    The first point is an infinite cut, which nothing passes. `rows` are kept only if some share an event.
    """

    cuts: Array
    signal: Array
    background: Array
    signal_squares: Array
    background_squares: Array
    rows: _Rows | None = None

    @cached_property
    def passing(self) -> tuple[Passing, Passing]:
        """Of the background, and of the signal."""
        return Passing(self.background, self.background_squares), Passing(self.signal, self.signal_squares)

    @property
    def is_defined(self) -> bool:
        return bool(self.signal[-1] > 0 and self.background[-1] > 0)

    @property
    def efficiencies(self) -> tuple[Array, Array]:
        """Of the signal, and of the background."""
        return self.signal / self.signal[-1], self.background / self.background[-1]

    def area(self) -> Estimate:
        """Return the AUC with its error, for a curve whose events are no longer at hand."""
        if not self.is_defined:
            return UNDEFINED
        signal, background = self.efficiencies
        beats, beaten_by = 1 - (background[1:] + background[:-1]) / 2, (signal[1:] + signal[:-1]) / 2
        area = float(np.diff(signal) @ beats)
        variance = 0.0
        for side, wins in zip(self.passing, (beaten_by, beats), strict=True):
            sizes, squares = np.abs(np.diff(side.sums)) / side.sums[-1], np.diff(side.squares) / side.sums[-1] ** 2
            deviations = (wins - area) ** 2
            variance += squares @ deviations + two_more_events(sizes, squares.sum(), deviations)
        return Estimate(area, math.sqrt(variance))

    def signal_efficiency(self, background: float) -> Estimate:
        return self._read_off(background, fixed_side=0)

    def background_rejection(self, signal: float) -> Estimate:
        """The error is the upward one, which is the larger."""
        left, error = self._read_off(signal, fixed_side=1)
        return Estimate(1 / left, 1 / (left - error) - 1 / left) if left > error else UNDEFINED

    def _read_off(self, level: float, fixed_side: int) -> Estimate:
        """Return one class's efficiency where the other's first exceeds `level`."""
        if not 0 < level < 1:
            raise ValueError(f"An efficiency must lie between 0 and 1, not {level}.")
        if not self.is_defined:
            return UNDEFINED
        fixed, read = self.passing[fixed_side], self.passing[1 - fixed_side]
        place = fixed.place_of(level)
        if not self.passing[0].is_measurable(place):
            return UNDEFINED
        fixed_pulls, read_pulls = (self._pulls(side, place) for side in (fixed_side, 1 - fixed_side))
        value, shift = read.efficiency(place), math.sqrt(fixed.variance(place, fixed_pulls))
        # Two errors wide, since the slope between a few events is itself noisy.
        above, below = (read.efficiency(fixed.place_of(level + step * shift)) for step in (2, -2))
        slope = (above - below) / (min(level + 2 * shift, 1) - max(level - 2 * shift, 0))
        variance = read.variance(place, read_pulls) + (slope * shift) ** 2
        if fixed_pulls is not None and read_pulls is not None:
            variance -= 2 * slope * (fixed_pulls @ read_pulls) / (fixed.sums[-1] * read.sums[-1])
        return Estimate(value, math.sqrt(max(variance, 0)))

    def _pulls(self, side: int, place: float) -> Array | None:
        if not (rows := self.rows):
            return None
        passes = np.clip(place + 1 - rows.point, 0, 1)
        weights = rows.weights * (rows.is_signal == side)
        return by_event(weights * (passes - self.passing[side].efficiency(place)), rows.units)


def _ranked(y: ArrayLike, score: ArrayLike, weights: ArrayLike | None, with_squares: bool = True) -> tuple[Roc, _Rows]:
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
    return Roc(cuts, sums[0], sums[1], sums[-2], sums[-1]), _Rows(point, is_signal, weights)


def roc_curve(y: ArrayLike, score: ArrayLike, weights: ArrayLike | None = None, units: ArrayLike | None = None) -> Roc:
    """Rows with the same value of `units` belong to one event, and count as one in the errors."""
    roc, rows = _ranked(y, score, weights)
    return roc if units is None else replace(roc, rows=rows._replace(units=np.asarray(units)))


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
    roc, (point, is_signal, weights, _) = _ranked(y, score, weights, with_squares=False)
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


def auc_error(
    y: ArrayLike, score: ArrayLike, weights: ArrayLike | None = None, units: ArrayLike | None = None
) -> float:
    return auc_error_from(auc_and_pulls(y, score, weights)[1], np.asarray(y), checked(y, weights)[1], units)


def auc_error_from(pulls: Array, y: Array, weights: Array, units: ArrayLike | None) -> float:
    """Return DeLong's error, with two more events in each class, of the weight and the pull that dominate it.

    A high AUC rests on the few events in the overlap of the classes, and the heavy ones among them may be absent
    by chance. With many events this changes nothing.
    """
    variance, effective = quadrature(pulls, units) ** 2, []
    for label in np.flatnonzero(np.bincount(labels := np.maximum(y, 0).astype(np.int16))):
        rows = np.flatnonzero((labels == label) & (weights != 0))
        events = None if units is None else np.asarray(units)[rows]
        variance += unseen_variance(pulls[rows], weights[rows], events)
        effective.append(effective_size(np.abs(weights[rows]), events))
    # Classes that happen not to overlap have no pulls, but a few more events might make them overlap.
    least = 1 / (min(effective) * math.sqrt(max(effective))) if len(effective) == 2 and min(effective) else 0.0
    return float(np.maximum(math.sqrt(variance), least))


def signal_efficiency(
    y: ArrayLike,
    score: ArrayLike,
    weights: ArrayLike | None = None,
    *,
    background: float,
    units: ArrayLike | None = None,
) -> Estimate:
    """Return the share of signal kept by the cut that keeps the given share of background."""
    return roc_curve(y, score, weights, units).signal_efficiency(background)


def background_rejection(
    y: ArrayLike, score: ArrayLike, weights: ArrayLike | None = None, *, signal: float, units: ArrayLike | None = None
) -> Estimate:
    """Return 1 / (background efficiency) at the cut that keeps the given share of signal."""
    return roc_curve(y, score, weights, units).background_rejection(signal)
