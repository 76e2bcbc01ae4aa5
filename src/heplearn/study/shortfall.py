"""How far scores are from perfect: the one figure by which models are compared."""

import math
from typing import NamedTuple

import numpy as np

from heplearn.arrays import Array
from heplearn.metrics.regression import unexplained_and_pulls
from heplearn.metrics.roc import auc_and_pulls, auc_error_from
from heplearn.metrics.weighted import statistical_error
from heplearn.models.criterion import Criterion
from heplearn.study.events import Events
from heplearn.study.fitting import Fit, Scored
from heplearn.study.signals import figure_weights, hypothesis_numbers


class Shortfall(NamedTuple):
    """`pulls` say how far each row moves the value, and `units` number the rows' events."""

    value: float
    error: float
    pulls: Array
    weights: Array
    units: Array | None

    def error_of_difference(self, other: "Shortfall") -> float:
        """For other scores of the same rows."""
        return statistical_error(self.pulls - other.pulls, self.weights, self.units)


def special_criterion(fit: Fit) -> Criterion | None:
    """Return the loss of a regressor that R² would misjudge, since it does not estimate the mean."""
    criterion = fit.criterion
    return criterion if criterion and (criterion.name != "squared" or criterion.is_log) else None


def common_criterion(fits: list[Fit]) -> Criterion | None:
    """Return the loss by which models are compared. Those that estimate different things are compared by R²."""
    criteria = [special_criterion(fit) for fit in fits]
    return criteria[0] if len({one and (one.name, one.level) for one in criteria}) == 1 else None


def shortfall(events: Events, scored: Scored, criterion: Criterion | None = None) -> Shortfall:
    """It is 1 − AUC, or 1 − R²; with a `criterion`, the mean loss as a share of that of the best constant."""
    y, w, units = events.y[scored.rows], figure_weights(events, scored.rows), events.units_of(scored.rows)
    if events.task != "regression":
        area, pulls = auc_and_pulls(y, scored.scores[:, 0] if events.task == "binary" else scored.scores, w)
        if len(events.signals) > 1:  # each signal's yield is fixed, so its events pull on its own AUC alone
            numbers = hypothesis_numbers(events, scored.rows)
            sums = np.bincount(numbers, w)
            pulls -= w * (np.bincount(numbers, pulls) / np.where(sums == 0, 1, sums))[numbers]
        return Shortfall(1 - area, auc_error_from(pulls, y, w, units), -pulls, w, units)
    if criterion:
        losses, guessing = (criterion.losses(y, prediction).T for prediction in (scored.scores, criterion.guess))
        each = [_loss_share(*pair, w) for pair in zip(losses, guessing, strict=True)]
    else:
        each = [unexplained_and_pulls(*pair, w) for pair in zip(y.T, scored.scores.T, strict=True)]
    values, each_pulls = zip(*([pair for pair in each if math.isfinite(pair[0])] or each), strict=True)
    pulls = np.mean(each_pulls, axis=0)
    return Shortfall(float(np.mean(values)), statistical_error(pulls, w, units), pulls, w, units)


def _loss_share(losses: Array, guessing: Array, w: Array) -> tuple[float, Array]:
    total = w.sum()
    if min(losses.min(), guessing.min()) < 0:  # such as a log-likelihood, of which only differences mean something
        excess = float(w @ (losses - guessing) / total)
        return 1 + excess, w * (losses - guessing - excess) / total
    if not (scale := w @ guessing) > 0:
        return math.nan, np.full(len(w), np.nan)
    share = float(w @ losses / scale)
    return share, w * (losses - share * guessing) / scale
