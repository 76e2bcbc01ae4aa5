"""The figures of one set of scores, as they stand in metrics.json."""

from typing import Any

import numpy as np

from heplearn import metrics
from heplearn.arrays import Array
from heplearn.metrics import Estimate
from heplearn.metrics.classification import own_probability
from heplearn.metrics.regression import unexplained_and_pulls
from heplearn.metrics.roc import Roc, auc_and_pulls, auc_error_from
from heplearn.metrics.weighted import statistical_error, weighted_share
from heplearn.study.events import Events
from heplearn.study.fitting import Fit, Scored
from heplearn.study.shortfall import shortfall, special_criterion
from heplearn.study.signals import figure_weights, hypothesis_numbers

Figures = dict[str, Any]

BACKGROUND_LEVELS = (1, 10, 30)
SIGNAL_LEVELS = (30, 50, 80)


def pooled(parts: list[Scored]) -> Scored:
    return Scored(np.concatenate([part.rows for part in parts]), np.concatenate([part.scores for part in parts]))


def entries(name: str, estimate: Estimate) -> Figures:
    return {name: estimate.value, f"{name}_error": estimate.error}


def figures(events: Events, scored: Scored, fit: Fit) -> Figures:
    """`fit` says what kind of scores these are."""
    found = shortfall(events, scored)
    explained = Estimate(1 - found.value, found.error)
    if events.task == "regression":
        return _of_targets(events, scored, fit) | entries("r2", explained) | _of_own_loss(events, scored, fit)
    return entries("auc", explained) | _of_classes(events, scored, fit)


def _of_targets(events: Events, scored: Scored, fit: Fit) -> Figures:
    """Targets have their own units, so only their R² is ever averaged."""
    w, units, each = events.w[scored.rows], events.units_of(scored.rows), {}
    for name, truth, prediction in zip(events.targets, events.y[scored.rows].T, scored.scores.T, strict=True):
        unexplained, pulls = unexplained_and_pulls(truth, prediction, w)
        each[name] = entries("rmse", metrics.rmse(truth, prediction, w, units))
        each[name] |= entries("bias", metrics.bias(truth, prediction, w, units))
        each[name] |= entries("r2", Estimate(1 - unexplained, statistical_error(pulls, w, units)))
        if fit.criterion and fit.criterion.level is not None:
            each[name] |= entries("share_below", weighted_share(truth < prediction, w, units))
    return each[events.targets[0]] if len(each) == 1 else {"targets": each}


def _of_own_loss(events: Events, scored: Scored, fit: Fit) -> Figures:
    if not (criterion := special_criterion(fit)):
        return {}
    found, losses = shortfall(events, scored, criterion), criterion.losses(events.y[scored.rows], scored.scores)
    result = entries("skill", Estimate(1 - found.value, found.error))
    if losses.shape[1] == 1:
        mean = metrics.weighted_mean(losses[:, 0], events.w[scored.rows], found.units)
        result |= entries(f"{criterion.name}_loss", mean)
    return result


def _of_classes(events: Events, scored: Scored, fit: Fit) -> Figures:
    y, w, units = events.y[scored.rows], figure_weights(events, scored.rows), events.units_of(scored.rows)
    scores = scored.scores
    score = scores[:, 0] if events.task == "binary" else scores
    predicted = scores.argmax(axis=1) if score.ndim == 2 else (score > (0.5 if fit.is_bounded else 0)).astype(int)
    accuracy = metrics.accuracy(y, predicted, w, units)
    result = entries("accuracy", accuracy)
    result |= entries("balanced_accuracy", metrics.accuracy(y, predicted, w / np.bincount(y, w)[y], units))
    result |= entries("zero_one_loss", Estimate(1 - accuracy.value, accuracy.error))
    if surrogate := fit.surrogate:
        bounds = -np.log2(own_probability(y, score)) if surrogate.name == "logistic" else surrogate.bound(scores, y)
        result |= entries(f"{surrogate.name}_loss", metrics.weighted_mean(bounds, w, units))
    result["confusion"] = metrics.confusion_matrix(y, predicted, w, classes=len(events.classes))
    if events.task == "binary":
        result |= roc_figures(metrics.roc_curve(y, score, w, units))
        result |= entries("separation", metrics.separation(y, score, w, units=units))
    return result


def of_each_signal(events: Events, scored: Scored) -> Figures:
    """Return the AUC of each of several signals against the background."""
    if len(events.signals) < 2:
        return {}
    numbers, each = hypothesis_numbers(events, scored.rows), {}
    for number, name in enumerate(events.signals, 1):
        chosen = (numbers == 0) | (numbers == number)
        rows = scored.rows[chosen]
        each[name] = entries("auc", auc_estimate(events, rows, scored.scores[chosen, 0]))
    return {"signals": each}


def auc_estimate(events: Events, rows: Array, score: Array) -> Estimate:
    y, w = events.y[rows], events.w[rows]
    area, pulls = auc_and_pulls(y, score, w)
    return Estimate(area, auc_error_from(pulls, y, w, events.units_of(rows)))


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
