"""The projective likelihood, or naive Bayes: a product of one-dimensional densities."""

from dataclasses import dataclass

import numpy as np
from scipy import linalg
from scipy.ndimage import gaussian_filter1d
from scipy.special import ndtr, ndtri

from heplearn.arrays import Array
from heplearn.metrics import effective_size, weighted_quantile
from heplearn.models.base import Classifier
from heplearn.models.calibration import calibrated
from heplearn.models.moments import moments
from heplearn.models.options import Positive
from heplearn.models.problem import Part, Problem
from heplearn.program import Node, Program, apply

_KNOTS = 64


@dataclass(eq=False, repr=False, kw_only=True)
class LikelihoodClassifier(Classifier):
    """Each class's density of each feature is a smoothed histogram; a gap has a probability of its own.

    `whiten` first removes the linear correlations within classes. `smoothing` scales the kernel's width.
    """

    whiten: bool = False
    smoothing: Positive = 1.0

    def _learn(self, problem: Problem, x: Node) -> Node:
        events, classes = problem.train.sample(), len(problem.priors)
        z = _whitened(x, events, classes) if self.whiten else x
        columns = Program.of(z).run(events.table, events.rows).T
        knots, at_knots, at_gap = map(
            np.array, zip(*(self._densities(c, events, classes) for c in columns), strict=True)
        )
        offset = np.log(problem.priors)
        if problem.task == "binary":
            at_knots, at_gap, offset = np.diff(at_knots, axis=1), np.diff(at_gap, axis=1), np.diff(offset)
        repeated = z.take(np.repeat(np.arange(z.width), problem.outputs))
        smooth = apply(
            "interpolate",
            repeated.filled(0.0),
            knots=np.repeat(knots, problem.outputs, axis=0),
            values=at_knots.reshape(-1, _KNOTS),
        )
        terms = apply("where", apply("isfinite", repeated), smooth, at_gap)
        # Correlated features make the product overconfident, by a factor that is not known beforehand.
        return calibrated(terms @ np.tile(np.eye(problem.outputs), (z.width, 1)) + offset, problem, spread=1.0)

    def _densities(self, values: Array, events: Part, classes: int) -> tuple[Array, Array, Array]:
        """Return knots, and each class's log probability at each knot and for a gap."""
        present = np.isfinite(values)
        knots = np.unique(values[present]).astype(float) if present.any() else np.zeros(1)
        is_discrete = len(knots) <= _KNOTS // 2
        if not is_discrete:
            # Evenly spaced in the Gaussian transform of the ranks, which smooths tails and bulk alike.
            reach = -ndtri(min(3 / present.sum(), 0.05))
            levels = ndtr(np.linspace(-reach, reach, _KNOTS))
            knots = np.unique(weighted_quantile(values[present], levels, events.w[present]))
        bins = np.where(present, np.searchsorted((knots[1:] + knots[:-1]) / 2, values), len(knots))
        sums = np.array([np.bincount(bins, events.w * (events.y == k), len(knots) + 1) for k in range(classes)])
        sizes = np.array([max(effective_size(events.w[events.y == k]), 1) for k in range(classes)])
        shares = sums / np.maximum(sums.sum(axis=1, keepdims=True), 1e-300)
        if not is_discrete:
            width = self.smoothing * 0.7 * sizes.min() ** -0.2 * _KNOTS / (2 * reach)
            # A spike, such as an exact zero, would swamp its neighbours.
            smoothed = np.flatnonzero(shares[:, :-1].mean(axis=0) < 0.15)
            shares[:, smoothed] = gaussian_filter1d(shares[:, smoothed], width, axis=1) if len(smoothed) else 0
        # A few events' worth of the common shape, so that an empty bin vetoes no class.
        common = shares.mean(axis=0) + 1e-12
        logs = np.log((shares + (4 / sizes.min()) * common) / common)
        spare = _KNOTS - len(knots)
        padding = knots[-1] + (1 + abs(knots[-1])) * np.arange(1, spare + 1)
        return np.append(knots, padding), np.pad(logs[:, :-1], ((0, 0), (0, spare)), "edge"), logs[:, -1]


def _whitened(x: Node, events: Part, classes: int) -> Node:
    """Rotate to the axes along which the classes' covariances are both diagonal, or nearest to it."""
    found = moments(events)
    z = found.design.node(x, found.mean)
    values = Program.of(z).run(events.table, events.rows)
    present = [k for k in range(classes) if (events.y == k).any()]
    covariances = [
        np.atleast_2d(np.cov(values[events.y == k].T, aweights=events.w[events.y == k], bias=True)) for k in present
    ]
    within = np.mean(covariances, axis=0)
    unit = 1 / np.sqrt(np.where(np.diag(within) > 0, np.diag(within), np.inf))
    variances, axes = linalg.eigh(within * np.outer(unit, unit))
    kept = variances > 1e-9
    if not kept.any():
        return z
    matrix = unit[:, None] * axes[:, kept] / np.sqrt(variances[kept])
    if len(present) == 2:
        matrix = matrix @ linalg.eigh(matrix.T @ covariances[1] @ matrix)[1]
    return z @ matrix
