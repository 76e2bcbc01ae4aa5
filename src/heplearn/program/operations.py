"""The operations that a program may use. Each takes and gives a matrix with a row for each event."""

from collections.abc import Callable
from functools import partial

import numpy as np

from heplearn.arrays import Array
from heplearn.forest import Forest

Operation = Callable[..., Array]


def _sigmoid(x: Array) -> Array:
    result = np.exp(-x)
    result += 1
    return np.asarray(np.reciprocal(result, out=result))


def _softmax(x: Array) -> Array:
    raised = np.exp(x - x.max(axis=1, keepdims=True))
    return np.asarray(raised / raised.sum(axis=1, keepdims=True))


def _matmul(x: Array, matrix: Array) -> Array:
    """Sum in float64: in float32, BLAS rounds an event differently according to its place in the block."""
    return np.asarray(x @ matrix.astype(np.float64, copy=False), np.result_type(x, matrix))


def _grouped_matmul(x: Array, matrices: Array) -> Array:
    """Multiply each group of consecutive columns by its own matrix."""
    groups, width, outputs = matrices.shape
    products = _matmul(x.reshape(len(x), groups, width).transpose(1, 0, 2), matrices)
    return np.asarray(products.transpose(1, 0, 2).reshape(len(x), groups * outputs))


def _interpolate(x: Array, knots: Array, values: Array) -> Array:
    """Map each column through its own piecewise-linear function, which is flat beyond its ends."""
    columns = [np.interp(*triple) for triple in zip(x.T, knots, values, strict=True)]
    return np.stack(columns, axis=1).astype(np.result_type(x, values), copy=False)


ELEMENTWISE: dict[str, Operation] = {
    **{name: getattr(np, name) for name in ("add", "subtract", "multiply", "divide", "maximum", "minimum")},
    **{name: getattr(np, name) for name in ("equal", "greater", "isfinite", "where")},
    **{name: getattr(np, name) for name in ("exp", "log", "sqrt", "cos", "tanh", "floor")},
    "sigmoid": _sigmoid,
    "float32": lambda x: x.astype(np.float32, copy=False),
    "float64": lambda x: x.astype(np.float64, copy=False),
}
_OTHERS: dict[str, Operation] = {
    "constant": lambda value: value,
    "take": lambda x, columns: np.take(x, columns, axis=1),
    "concat": lambda *parts: np.concatenate(parts, axis=1),
    "matmul": _matmul,
    "grouped_matmul": _grouped_matmul,
    "interpolate": _interpolate,
    "softmax": _softmax,
    "python": lambda x, function: function.item()(x),  # a user's own network, which cannot be stored
}


def bind(name: str, data: dict[str, Array]) -> Operation:
    """Return the operation with its fixed arrays filled in."""
    if name == "forest":
        return Forest(**data)
    return partial((ELEMENTWISE | _OTHERS)[name], **data)
