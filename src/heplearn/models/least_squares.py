"""Weighted least squares in closed form, with the covariance of the coefficients."""

from dataclasses import dataclass

import numpy as np
from scipy import linalg

from heplearn.arrays import Array
from heplearn.models.moments import Design, Moments, inverse, summed
from heplearn.models.problem import Part

_WELL_CONDITIONED = 1e5  # of the normal equations, which then still give 11 digits
_SINGULAR = 1e-13


@dataclass(frozen=True)
class Solution:
    """Row 0 is the intercept. The coefficients' covariance is `variance` × `factor` @ `factor`.T."""

    coefficients: Array
    factor: Array
    variance: Array


def solve(events: Part, found: Moments, origin: Array | None, ridge: float, is_sampling: bool) -> Solution:
    """`found` has the moments of the design and the targets. With `origin`, the fit passes through that point.

    `is_sampling` weights say how often such an event occurs; the others are inverse variances.
    """
    targets, total = events.y.shape[1], events.w.sum(dtype=np.float64)
    width = len(found.mean) - targets
    triangle = _triangle(events, found, total)
    data, y = np.hsplit(triangle, [1 + width])
    # The free parameters: slopes about the fixed point, or about the mean and then the height there.
    free = np.vstack([-(found.mean if origin is None else origin)[:width], np.eye(width)])
    if origin is None:
        free = np.column_stack([np.eye(1 + width)[0], free])
    else:
        y = y - data[:, :1] * origin[width:]
    design = np.vstack([data, np.sqrt(ridge) * np.eye(1 + width)[1:]]) @ free
    unit = inverse(np.linalg.norm(design, axis=0))
    solver, rank = linalg.pinv(design * unit, rtol=_SINGULAR, return_rank=True)
    solver = free @ (unit[:, None] * solver[:, : len(data)])
    coefficients = solver @ y
    if not ridge:  # a step of refinement wins back digits
        coefficients += solver @ (y - data @ coefficients)
    squares = np.sum((data @ coefficients - y) ** 2, axis=0)
    if origin is not None:
        coefficients[0] += origin[width:]
    w = events.w if events.signed is None else events.signed
    if not is_sampling or w.min() == w.max():
        return Solution(
            coefficients, solver, squares / (len(events) - rank) if len(events) > rank else squares * np.nan
        )
    # The sandwich A⁻¹ (Zᵀ W² Z) A⁻¹, since a heavy event is no more precise than a light one.
    to_normal = solver @ solver.T if not ridge else solver @ linalg.pinv(data, rtol=_SINGULAR).T
    meat = summed(lambda block: _weighted_products(found.design, block, to_normal), events)
    values, axes = linalg.eigh(meat * np.outer(scale := inverse(np.sqrt(np.diag(meat))), scale))
    effective = w.sum() ** 2 / np.sum(w**2)
    variance = squares / total / (1 - rank / effective) if effective > rank else squares * np.nan
    return Solution(coefficients, inverse(scale)[:, None] * axes * np.sqrt(np.maximum(values, 0)), variance)


def _weighted_products(design: Design, block: Part, transform: Array) -> Array:
    w = block.w if block.signed is None else block.signed
    rows = (design.matrix(block.x) @ transform[1:] + transform[0]) * w[:, None]
    return rows.T @ rows


def _triangle(events: Part, found: Moments, total: float) -> Array:
    """Return R of the QR decomposition of the weighted columns [1, design, targets]."""
    unit = inverse(found.spread)
    correlation = found.covariance * np.outer(unit, unit)
    if unit.all() and np.linalg.cond(correlation) < _WELL_CONDITIONED:
        upper = linalg.cholesky(correlation) * found.spread
        return np.sqrt(total) * np.block([[1, found.mean], [np.zeros((len(upper), 1)), upper]])
    triangle = np.empty((0, 1 + len(found.mean)))
    for values, block in found.design.blocks(events):
        rows = np.column_stack([np.ones(len(block)), values, block.y]) * np.sqrt(block.w)[:, None]
        triangle = np.asarray(np.linalg.qr(np.vstack([triangle, rows]), mode="r"))
    return triangle
