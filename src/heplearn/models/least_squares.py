"""Weighted least squares in closed form, with the covariance of the coefficients."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg

from heplearn.arrays import Array
from heplearn.metrics import effective_size
from heplearn.models.moments import Design, Moments, inverse, summed
from heplearn.models.problem import Part

_WELL_CONDITIONED = 1e5  # of the normal equations, which then still give 11 digits
_SINGULAR, _ROUNDING = 1e-13, 1e-10
_EVENTS_A_COLUMN = 5
_MOST_ROWS_FOR_NOISE, _ROWS_A_COLUMN_FOR_NOISE, _CLEARLY = 20_000, 25, 4.0


@dataclass(frozen=True)
class Solution:
    """Row 0 is the intercept. `factors` has a matrix F for each target, whose coefficients' covariance is F Fᵀ."""

    coefficients: Array
    factors: Array


def takes_signs(events: Part, found: Moments) -> bool:
    """Whether the sum of squares with these signed weights has a minimum, and enough events to fix it."""
    unit = inverse(np.sqrt(np.abs(np.diag(found.covariance))))
    lowest = linalg.eigvalsh(found.covariance * np.outer(unit, unit))[0]
    return bool(lowest > -_ROUNDING and effective_size(events.w) > _EVENTS_A_COLUMN * len(unit))


def solve(
    events: Part, found: Moments, origin: Array | None, ridge: float, is_sampling: bool, units: Array | None
) -> Solution:
    """`found` has the moments of the design and the targets. With `origin`, the fit passes through that point.

    `is_sampling` weights say how often such an event occurs; the others are inverse variances. `units` numbers the
    event of each row of the table.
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
    signed = events if events.signed is None else replace(events, w=events.signed)
    w, to_normal = signed.w, solver @ solver.T if not ridge else solver @ linalg.pinv(data, rtol=_SINGULAR).T
    influence = _Influence(found.design, coefficients, to_normal, rank)
    if units is not None:
        return Solution(coefficients, influence.of_events(signed, units))
    if is_sampling and influence.has_uneven_noise(some := signed.sample(_MOST_ROWS_FOR_NOISE)):
        return Solution(coefficients, influence.of_events(some, None) * np.sqrt(np.sum(w**2) / np.sum(some.w**2)))
    if not is_sampling or w.min() == w.max():
        variance = squares / (len(events) - rank) if len(events) > rank else squares * np.nan
        return Solution(coefficients, np.sqrt(variance)[:, None, None] * solver)
    # The sandwich A⁻¹ (Zᵀ W² Z) A⁻¹, since a heavy event is no more precise than a light one.
    meat = summed(lambda block: (levers := influence.of_rows(block)[0]).T @ levers, signed)
    values, axes = linalg.eigh(meat * np.outer(scale := inverse(np.sqrt(np.diag(meat))), scale))
    effective = w.sum() ** 2 / np.sum(w**2)
    variance = squares / total / (1 - rank / effective) if effective > rank else squares * np.nan
    factor = inverse(scale)[:, None] * axes * np.sqrt(np.maximum(values, 0))
    return Solution(coefficients, np.sqrt(variance)[:, None, None] * factor)


@dataclass(frozen=True)
class _Influence:
    """How far events move the coefficients, which gives errors whatever the noise. `to_normal` is (Zᵀ W Z)⁻¹."""

    design: Design
    coefficients: Array
    to_normal: Array
    rank: int

    def of_rows(self, rows: Part) -> tuple[Array, Array]:
        """Return each row's lever on each coefficient, and its residual for each target."""
        z = self.design.matrix(rows.x)
        levers = (z @ self.to_normal[1:] + self.to_normal[0]) * rows.w[:, None]
        return levers, rows.y - z @ self.coefficients[1:] - self.coefficients[0]

    def of_events(self, events: Part, units: Array | None) -> Array:
        """Return the pulls, as targets × coefficients × events; a little enlarged, since the fit follows the noise."""
        present, event = np.unique(events.rows if units is None else units[events.rows], return_inverse=True)
        count, start = len(present), 0
        pulls = np.zeros((count, events.y.shape[1], len(self.coefficients)))
        for block in events.blocks():
            levers, residuals = self.of_rows(block)
            np.add.at(pulls, event[start : start + len(block)], residuals[:, :, None] * levers[:, None])
            start += len(block)
        enlargement = np.sqrt(count / (count - 2 * self.rank)) if count > 2 * self.rank else np.nan
        return pulls.transpose(1, 2, 0) * enlargement

    def has_uneven_noise(self, events: Part) -> bool:
        """Whether the residuals are clearly larger, or smaller, where the levers are long."""
        if len(events) < _ROWS_A_COLUMN_FOR_NOISE * self.rank:
            return False
        levers, squares = (values**2 - np.mean(values**2, axis=0) for values in self.of_rows(events))
        chance = np.outer(np.linalg.norm(levers, axis=0), squares.std(axis=0))
        return bool((np.abs(levers.T @ squares) > _CLEARLY * chance).any())


def _triangle(events: Part, found: Moments, total: float) -> Array:
    """Return a small matrix with the same products of columns as the weighted [1, design, targets]."""
    unit = inverse(found.spread)
    correlation = found.covariance * np.outer(unit, unit)
    root = None
    if unit.all() and np.linalg.cond(correlation) < _WELL_CONDITIONED:
        root = linalg.cholesky(correlation)
    elif events.w.min() < 0:  # such weights have no square roots
        values, axes = linalg.eigh(correlation)
        root = (axes * np.sqrt(np.where(values > _ROUNDING, values, 0))).T
    if root is not None:
        return np.sqrt(total) * np.block([[1, found.mean], [np.zeros((len(root), 1)), root * found.spread]])
    triangle = np.empty((0, 1 + len(found.mean)))
    for values, block in found.design.blocks(events):
        rows = np.column_stack([np.ones(len(block)), values, block.y]) * np.sqrt(block.w)[:, None]
        triangle = np.asarray(np.linalg.qr(np.vstack([triangle, rows]), mode="r"))
    return triangle
