"""The figures of one set of scores, as they stand in metrics.json."""

from typing import Any

import numpy as np

from heplearn import metrics
from heplearn.arrays import Array
from heplearn.learn.objectives import Objective
from heplearn.metrics import Estimate
from heplearn.metrics.classification import own_probability
from heplearn.metrics.roc import Roc, auc_and_pulls
from heplearn.metrics.weighted import quadrature
from heplearn.study.events import Events
from heplearn.study.fitting import Scored

Figures = dict[str, Any]

BACKGROUND_LEVELS = (1, 10, 30)
SIGNAL_LEVELS = (30, 50, 80)


def pooled(parts: list[Scored]) -> Scored:
    return Scored(np.concatenate([part.rows for part in parts]), np.concatenate([part.scores for part in parts]))


def entries(name: str, estimate: Estimate) -> Figures:
    return {name: estimate.value, f"{name}_error": estimate.error}


def shortfall(events: Events, scored: Scored) -> tuple[float, Array]:
    """Return how far scores are from perfect, and how far each event moves that.

    It is 1 − AUC, or the mean squared error as a share of the variance. Models are compared by it.
    """
    y, w = events.y[scored.rows], events.w[scored.rows]
    if events.task != "regression":
        area, pulls = auc_and_pulls(y, scored.scores[:, 0] if events.task == "binary" else scored.scores, w)
        return 1 - area, -pulls
    squares = np.mean((scored.scores - y) ** 2 / _variance(y, np.abs(w)), axis=1)
    mean = metrics.weighted_mean(squares, w).value
    return mean, w * (squares - mean) / w.sum()


def _variance(y: Array, w: Array) -> Array:
    variance = np.average((y - np.average(y, axis=0, weights=w)) ** 2, axis=0, weights=w)
    return np.where(variance > 0, variance, 1.0)


def figures(events: Events, scored: Scored, is_bounded: bool, surrogate: Objective | None = None) -> Figures:
    """`is_bounded` scores lie between 0 and 1, and the others divide two classes at 0."""
    y, w, scores = events.y[scored.rows], events.w[scored.rows], scored.scores
    value, pulls = shortfall(events, scored)
    explained = Estimate(1 - value, quadrature(pulls))
    if events.task == "regression":
        each = {
            name: entries("rmse", metrics.rmse(truth, score, w)) | entries("bias", metrics.bias(truth, score, w))
            for name, truth, score in zip(events.targets, y.T, scores.T, strict=True)
        }
        if len(each) == 1:
            return each[events.targets[0]] | entries("r2", explained)
        mean_square, error = metrics.weighted_mean(np.mean((scores - y) ** 2, axis=1), w)
        root = np.sqrt(mean_square) if mean_square > 0 else np.nan
        return entries("rmse", Estimate(root, error / (2 * root))) | entries("r2", explained) | {"targets": each}
    score = scores[:, 0] if events.task == "binary" else scores
    predicted = scores.argmax(axis=1) if score.ndim == 2 else (score > (0.5 if is_bounded else 0)).astype(int)
    result = entries("auc", explained) | entries("accuracy", metrics.accuracy(y, predicted, w))
    result |= entries("balanced_accuracy", metrics.accuracy(y, predicted, w / np.bincount(y, w)[y]))
    result |= entries("zero_one_loss", metrics.weighted_mean(predicted != y, w))
    if surrogate:
        bounds = -np.log2(own_probability(y, score)) if surrogate.name == "logistic" else surrogate.bound(scores, y)
        result |= entries(f"{surrogate.name}_loss", metrics.weighted_mean(bounds, w))
    result["confusion"] = metrics.confusion_matrix(y, predicted, w, classes=len(events.classes))
    if events.task == "binary":
        result |= roc_figures(metrics.roc_curve(y, score, w))
        result |= entries("separation", metrics.separation(y, score, w))
    return result


def roc_figures(roc: Roc) -> Figures:
    result: Figures = {}
    for level in BACKGROUND_LEVELS:
        result |= entries(f"signal_efficiency_at_{level}", roc.signal_efficiency(level / 100))
    for level in SIGNAL_LEVELS:
        result |= entries(f"background_rejection_at_{level}", roc.background_rejection(level / 100))
    return result


def averaged(each: list[Figures]) -> Figures:
    """Average figures, and their errors, over folds whose events overlap."""
    return {
        key: averaged([one[key] for one in each])
        if isinstance(first, dict)
        else np.mean([one[key] for one in each], axis=0)
        for key, first in each[0].items()
    }
