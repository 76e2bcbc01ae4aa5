"""Whether a classifier can tell two samples apart."""

import warnings
from functools import partial

import numpy as np

from heplearn.arrays import Array, some_rows
from heplearn.events.splits import row_keys, separate_common_rows, stratified_parts
from heplearn.metrics import Estimate
from heplearn.metrics.roc import auc_and_pulls
from heplearn.metrics.weighted import quadrature
from heplearn.models.trees import TreesClassifier
from heplearn.parallel import run_jobs

_FOLDS = 3
_MOST_VALUES, _FEWEST_EVENTS = 3_000_000, 6000


def classifier_test(x: Array, y: Array, w: Array, seed: int) -> Estimate:
    """Return the out-of-fold AUC of trees on the two samples; 0.5 if they cannot be told apart."""
    each = max(_MOST_VALUES // x.shape[1], _FEWEST_EVENTS) // 2
    rows = np.concatenate([some_rows(np.flatnonzero(y == side), each) for side in (0, 1)])
    x, y, w = (x[rows], y[rows], w[rows]) if len(rows) < len(y) else (x, y, w)
    used = np.ones(len(y), bool)
    fold = stratified_parts(separate_common_rows(row_keys(x), used), y, [1 / _FOLDS] * _FOLDS, used, seed)

    def test(held: Array) -> tuple[float, float]:
        trees = TreesClassifier(learning_rate=0.1, patience=20, balance=True, random_state=seed)
        area, pulls = auc_and_pulls(
            y[held], trees.fit(x[~held], y[~held], w[~held]).decision_function(x[held]), w[held]
        )
        return area, quadrature(pulls)

    with warnings.catch_warnings():  # a classifier that learns badly still gives a valid test
        warnings.filterwarnings("ignore", "The weighted density")
        areas, errors = zip(*run_jobs([partial(test, fold == k) for k in range(_FOLDS)]), strict=True)
    # Each fold's events also train the others' trees, which up to doubles the variance.
    return Estimate(float(np.mean(areas)), np.sqrt(2) * quadrature(np.array(errors)) / _FOLDS)
