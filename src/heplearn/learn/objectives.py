"""Losses: each maps outputs (events × outputs) and targets to one number an event.

They take NumPy and JAX arrays alike, so that small fits need no compilation.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from heplearn.arrays import Array

Loss = Callable[[Any, Any], Any]

# Of the margin m = y·f with y = ±1. Each is at least 1 wherever m ≤ 0, and so bounds the 0-1 loss.
_OF_MARGIN: dict[str, Callable[[Any, Any], Any]] = {
    "hinge": lambda xp, m: xp.maximum(1 - m, 0),
    "squared_hinge": lambda xp, m: xp.maximum(1 - m, 0) ** 2,
    # Linear beyond e^20, so that one far outlier cannot overflow.
    "exponential": lambda xp, m: xp.exp(xp.minimum(-m, 20)) * (1 + xp.maximum(-m - 20, 0)),
}
# Of the residual r = prediction − target, and a parameter p.
_OF_RESIDUAL: dict[str, Callable[[Any, Any, Any], Any]] = {
    "squared": lambda xp, r, p: r * r / 2,
    "absolute": lambda xp, r, p: xp.abs(r),
    "huber": lambda xp, r, p: xp.where(xp.abs(r) < p, r * r / 2, p * (xp.abs(r) - p / 2)),
    "quantile": lambda xp, r, p: xp.maximum((1 - p) * r, -p * r),
}
_STEP = 1e-6


@dataclass(frozen=True)
class Objective:
    """A built-in loss. `parameter` is the quantile, or Huber's width for each target.

    For classes, one output is that of class 1, and several are those of all classes: a softmax for the
    logistic loss, and one class against the rest for the others.
    """

    name: str
    parameter: tuple[float, ...] = ()

    def __call__(self, outputs: Any, y: Any) -> Any:
        xp = outputs.__array_namespace__()
        if self.name == "logistic" and outputs.shape[1] > 1:
            shifted = outputs - xp.max(outputs, axis=1, keepdims=True)
            return xp.log(xp.sum(xp.exp(shifted), axis=1)) - xp.sum(shifted * _truth(outputs, y), axis=1)
        return xp.sum(self.terms(outputs, y), axis=1)

    def terms(self, outputs: Any, y: Any) -> Any:
        """Return the loss of each output."""
        xp = outputs.__array_namespace__()
        if self.name in _OF_RESIDUAL:
            return _OF_RESIDUAL[self.name](xp, outputs - y, xp.asarray(self.parameter))
        margin = xp.where(_truth(outputs, y), outputs, -outputs)
        if self.name == "logistic":
            size = xp.abs(margin)  # softplus, in a form whose derivative is right at 0
            return (size - margin) / 2 + xp.log1p(xp.exp(-size))
        return _OF_MARGIN[self.name](xp, margin)

    def slope(self, outputs: Array, y: Array) -> Array:
        """Return the derivative by each output, for float64 NumPy arrays."""
        if self.name != "logistic":  # each output has a term of its own
            return (self.terms(outputs + _STEP, y) - self.terms(outputs - _STEP, y)) / (2 * _STEP)
        if outputs.shape[1] == 1:
            return (1 + np.tanh(outputs / 2)) / 2 - _truth(outputs, y)
        raised = np.exp(outputs - outputs.max(axis=1, keepdims=True))
        return raised / raised.sum(axis=1, keepdims=True) - _truth(outputs, y)

    def bound(self, outputs: Array, y: Array) -> Array:
        """Return a classifier's loss in the units in which it bounds the 0-1 loss."""
        return self(outputs, y) / (math.log(2) if self.name == "logistic" else 1)


def _truth(outputs: Any, y: Any) -> Any:
    return y[:, None] == (np.arange(outputs.shape[1]) if outputs.shape[1] > 1 else 1)


LOGISTIC, SQUARED = Objective("logistic"), Objective("squared")
