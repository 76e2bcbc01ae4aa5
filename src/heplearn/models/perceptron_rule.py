"""One epoch of the perceptron's rule, compiled. Each function returns how many events it got wrong."""

from typing import Any

import numba

from heplearn.arrays import Array

_compiled: Any = numba.njit(cache=True, nogil=True, fastmath={"reassoc"})


@_compiled  # type: ignore[untyped-decorator]
def _update(
    values: Array, columns: Array | None, label: int, rate: float, weights: Array, late: Array, step: int
) -> int:
    """`late` sums each change times its step's number, from which the mean of the weights follows."""
    outputs, bias, is_wrong = len(weights), weights.shape[1] - 1, 0
    for k in range(outputs):
        total = 0.0
        for j in range(len(values)):
            total += weights[k, j if columns is None else columns[j]] * values[j]
        error = (1 if label == (k if outputs > 1 else 1) else -1) - (1 if total + weights[k, bias] >= 0 else -1)
        if error:
            is_wrong, change = 1, rate * error
            for j in range(len(values)):
                column = j if columns is None else columns[j]
                weights[k, column] += change * values[j]
                late[k, column] += step * change * values[j]
            weights[k, bias] += change
            late[k, bias] += step * change
    return is_wrong


@_compiled  # type: ignore[untyped-decorator]
def dense_pass(x: Array, order: Array, y: Array, rates: Array, weights: Array, late: Array, steps: int) -> int:
    errors = 0
    for step, i in enumerate(order):
        errors += _update(x[i], None, y[i], rates[i], weights, late, steps + step)
    return errors


@_compiled  # type: ignore[untyped-decorator]
def sparse_pass(
    data: Array,
    columns: Array,
    starts: Array,
    order: Array,
    y: Array,
    rates: Array,
    weights: Array,
    late: Array,
    steps: int,
) -> int:
    errors = 0
    for step, i in enumerate(order):
        row = slice(starts[i], starts[i + 1])
        errors += _update(data[row], columns[row], y[i], rates[i], weights, late, steps + step)
    return errors
