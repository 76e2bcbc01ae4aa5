"""Splits a model's squared error into the part that more events would remove, and the rest."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import clone, is_classifier

from heplearn.arrays import Array
from heplearn.models.options import event_weights


class BiasVariance(NamedTuple):
    """`bias_squared` includes the noise of the targets, unless they are the noiseless truth."""

    bias_squared: float
    variance: float


def decompose(predictions: Sequence[Array], targets: Array, w: Array) -> BiasVariance:
    """`predictions` are those of models trained on resampled events, with a column for each target."""
    variance = np.var(predictions, axis=0, ddof=1)
    bias = (np.mean(predictions, axis=0) - targets) ** 2 - variance / len(predictions)
    return BiasVariance(*(float(np.average(term.sum(axis=1), weights=w)) for term in (bias, variance)))


def bias_variance(
    estimator: Any,
    X: ArrayLike,
    y: ArrayLike,
    X_test: ArrayLike,
    y_test: ArrayLike,
    sample_weight: ArrayLike | None = None,
    *,
    resamples: int = 20,
    seed: int = 0,
) -> BiasVariance:
    """Refit on Poisson-resampled events. For two classes, the error is that of the probability of class 1."""
    rng, w, predictions = np.random.default_rng(seed), event_weights(sample_weight, len(np.asarray(y))), []
    for _ in range(resamples):
        model = clone(estimator).fit(X, y, sample_weight=w * rng.poisson(size=len(w)))
        predicted = model.predict_proba(X_test)[:, 1] if is_classifier(model) else model.predict(X_test)
        predictions.append(predicted.reshape(len(predicted), -1))
    return decompose(predictions, np.reshape(y_test, predictions[0].shape), np.ones(len(predictions[0])))
