"""Whether a classifier can tell two samples apart."""

import math
from functools import partial

import numpy as np
from scipy.special import ndtr

from heplearn.arrays import Array
from heplearn.events.splits import row_keys, separate_common_rows, stratified_parts
from heplearn.metrics import Estimate
from heplearn.metrics.roc import auc_and_pulls
from heplearn.metrics.thinning import thinned
from heplearn.metrics.weighted import UNDEFINED, effective_size, quadrature, unit_numbers
from heplearn.models.problem import Part
from heplearn.models.trees import TreesClassifier
from heplearn.models.weights import pose
from heplearn.parallel import run_jobs

LARGEST_TELLING_ERROR = 0.03
"""With a larger error on the AUC, plain differences between the samples can go unseen."""

_FOLDS = 3
_MOST_VALUES, _FEWEST_EVENTS = 3_000_000, 6000
_VALIDATION, _FEWEST_VALIDATED = 0.15, 10
_LARGEST_GROUP = 0.1
_DOUBTING_EVENTS = 10  # an AUC from so few may be far from 0.5 by chance, which must not shrink its error


def classifier_test(
    x: Array, y: Array, w: Array, seed: int, units: Array | None = None, folds: Array | None = None
) -> Estimate:
    """Return the out-of-fold AUC of trees on the two samples; 0.5 if they cannot be told apart.

    Rows that share a number in `units` are one event, or were made as a pair. Trees that had seen one row of a pair
    would expect its side of the other, and the AUC would fall below 0.5. Weights that were themselves fitted in
    `folds` do that too, so `w` then has a column for each fold: the weights of the fit that never saw it.
    """
    each = max(_MOST_VALUES // x.shape[1], _FEWEST_EVENTS) // 2
    sizes = w if folds is None else w[:, 0]
    sides = [np.flatnonzero(y == side) for side in (0, 1)]
    kept, factors = zip(*(thinned(sizes[side], each) for side in sides), strict=True)
    rows = np.concatenate([side[chosen] for side, chosen in zip(sides, kept, strict=True)])
    x, y, units = x[rows], y[rows], None if units is None else units[rows]
    by_fold = np.concatenate(factors) * (np.tile(w[rows], (_FOLDS, 1)) if folds is None else w[rows].T)
    groups = _groups(x, units)
    fold = _parts(groups, y, [1 / _FOLDS] * _FOLDS, seed) if folds is None else folds[rows]

    def test(held: Array, weights: Array) -> Estimate | None:
        if not _has_both_sides(y[held], weights[held]):
            return None
        others = np.flatnonzero(~held & (weights != 0))
        scores = _scores(Part(x, others, y[others], weights[others]), groups, x[held], seed)
        return _area(y[held], scores, weights[held], None if units is None else units[held])

    found = [area for area in run_jobs([partial(test, fold == k, one) for k, one in enumerate(by_fold)]) if area]
    if not found:
        return UNDEFINED
    areas, errors = np.transpose(found)
    # Each fold's events also train the others' trees, which up to doubles the variance.
    return Estimate(float(areas.mean()), math.sqrt(2) * quadrature(errors) / len(found))


def auc_pvalue(auc: Estimate) -> float:
    """Return how often samples of one distribution would be told apart as well."""
    return float(ndtr((0.5 - auc.value) / max(auc.error, 1e-9)))


def _groups(x: Array, units: Array | None) -> Array:
    """Return a key for rows that stay together: those of one event, and equal ones, which both samples may hold."""
    keys = separate_common_rows(row_keys(x), np.ones(len(x), bool))
    if units is None:
        return keys
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    event, value = (np.unique(one, return_inverse=True)[1] for one in (units, keys))
    links = coo_array((np.ones(len(x), bool), (event, len(x) + value)), shape=(2 * len(x),) * 2)
    groups = connected_components(links, directed=False)[1][event]
    # Rows that are equal only by chance chain most events together.
    return np.asarray(groups if np.bincount(groups).max() < _LARGEST_GROUP * len(x) else event)


def _parts(groups: Array, y: Array, shares: list[float], seed: int) -> Array:
    return stratified_parts(groups, y, shares, np.ones(len(y), bool), seed)


def _has_both_sides(y: Array, w: Array) -> bool:
    return bool(np.bincount(y, w, 2).min() > 0)


def _scores(events: Part, groups: Array, x: Array, seed: int) -> Array:
    """Score `x` with trees that learn from `events`. If their weights cancel, there is nothing to learn."""
    if not _has_both_sides(events.y, events.w):
        return np.zeros(len(x))
    stops = _parts(groups[events.rows], events.y, [1 - _VALIDATION, _VALIDATION], seed) == 1
    parts = events[~stops], events[stops]
    can_stop = stops.sum() >= _FEWEST_VALIDATED and all(_has_both_sides(part.y, part.w) for part in parts)
    train, validation = parts if can_stop else (events, None)
    problem = pose("binary", 1, train, validation, balance=True, seed=seed, units=unit_numbers(groups))[0]
    trees = TreesClassifier(learning_rate=0.1, patience=20, random_state=seed).learn(problem)
    return trees.learnt_.run(x)[:, 0]


def _area(y: Array, scores: Array, w: Array, units: Array | None) -> Estimate:
    area, pulls = auc_and_pulls(y, scores, w)
    # A few heavy events set the AUC, so their own pulls understate how far it could move.
    inverse_size = sum(1 / effective_size(w[y == side]) for side in (0, 1))
    plausible = np.clip(0.5 + (area - 0.5) / (1 + _DOUBTING_EVENTS * inverse_size), 0, 1)
    return Estimate(area, max(quadrature(pulls, units), math.sqrt(plausible * (1 - plausible) / 3 * inverse_size)))
