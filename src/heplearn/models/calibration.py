"""Rescales and combines models' outputs on validation events.

Each fit is pulled towards "no change" by a Gaussian prior, so few validation events can do no harm.
"""

from collections.abc import Sequence

import numpy as np
from scipy.optimize import minimize

from heplearn.arrays import Array
from heplearn.learn.objectives import LOGISTIC, SQUARED
from heplearn.metrics import effective_size
from heplearn.models.problem import Part, Problem, Task
from heplearn.program import Node, Program, apply

_MOST_EVENTS = 200_000
_OFFSET_SPREAD = 0.05
_SHARE_SPREAD = 0.25
_NEGLIGIBLE = 0.01


def calibrated(margin: Node, problem: Problem, spread: float = 0.15) -> Node:
    """Return logits that give probabilities. `spread` is how far their scale is expected to be off."""
    return margin if problem.task == "regression" else combined([margin], problem, spread)[0]


def combined(margins: Sequence[Node], problem: Problem, spread: float = 0.15) -> tuple[Node, Array]:
    """Return the best weighted sum of logits, or of standardised predictions, and its weights."""
    weights, offset = np.full(len(margins), 1 / len(margins)), np.zeros(problem.outputs)
    if problem.validation is not None and (len(margins) > 1 or problem.task != "regression"):
        events = problem.validation.sample(_MOST_EVENTS)
        outputs = np.stack([Program.of(margin).run(events.table, events.rows) for margin in margins], dtype=float)
        weights, offset = _fit(outputs, events, problem.task, spread)
    weights = np.where(weights > _NEGLIGIBLE * weights.sum(), weights, 0)
    terms = [
        apply("float64", margin) * float(weight) for margin, weight in zip(margins, weights, strict=True) if weight
    ]
    return sum(terms[1:], terms[0]) + offset, weights


def _fit(outputs: Array, events: Part, task: Task, spread: float) -> tuple[Array, Array]:
    (members, _, width), loss = outputs.shape, SQUARED if task == "regression" else LOGISTIC
    w = events.w.astype(float) * effective_size(events.w) / events.w.sum()
    if task == "regression":  # in units of the residuals' variance, the loss is a log-likelihood too
        variance = min(np.average(np.mean((own - events.y) ** 2, axis=1), weights=w) for own in outputs)
        w /= max(variance, 1e-12)
        spread = _OFFSET_SPREAD / 2

    def objective(values: Array) -> tuple[float, Array]:
        weights, offset = values[:members], values[members:]
        total = np.einsum("m,meo->eo", weights, outputs) + offset
        losses, slopes = loss(total, events.y), w[:, None] * loss.slope(total, events.y)
        scale, shares, shift = (
            (weights.sum() - 1) / spread,
            (weights - weights.mean()) / _SHARE_SPREAD,
            offset / _OFFSET_SPREAD,
        )
        by_weight = np.einsum("meo,eo->m", outputs, slopes) + scale / spread + shares / _SHARE_SPREAD
        penalty = (scale**2 + shares @ shares + shift @ shift) / 2
        return np.sum(w * losses) + penalty, np.append(by_weight, slopes.sum(axis=0) + shift / _OFFSET_SPREAD)

    start = np.append(np.full(members, 1 / members), np.zeros(width))
    bounds = [(1e-4, None)] * members + [(0, 0) if task == "regression" else (None, None)] * width
    values = minimize(objective, start, jac=True, method="L-BFGS-B", bounds=bounds).x
    return values[:members], values[members:]
