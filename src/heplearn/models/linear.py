"""Linear models with a closed form: Fisher's discriminant and least squares."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy import linalg

from heplearn.arrays import Array
from heplearn.models.base import Classifier, NotNegative, Regressor
from heplearn.models.calibration import calibrated
from heplearn.models.problem import Part, Problem
from heplearn.models.scaling import missing_flags
from heplearn.program import Node, Program, concat


def centred(x: Node, events: Part) -> Node:
    """Subtract each column's weighted mean, put 0 for a gap, and add flags for the gaps."""
    sums, weights = np.zeros(x.width), np.zeros(x.width)
    origin = np.nan_to_num(events[:1].x[0], posinf=0, neginf=0)  # so that a constant column comes out as 0
    for block in events.blocks():
        values = block.x.astype(np.float64) - origin
        present = np.isfinite(values)
        sums, weights = sums + block.w @ np.where(present, values, 0), weights + block.w @ present
    mean = origin + np.divide(sums, weights, out=sums, where=weights > 0)
    return concat([(x - mean).filled(0.0), *missing_flags(x, events)])


def evaluated(node: Node, events: Part) -> Iterator[tuple[Array, Part]]:
    program = Program.of(node)
    return ((program.run(block.table, block.rows), block) for block in events.blocks())


@dataclass(eq=False, repr=False, kw_only=True)
class FisherDiscriminant(Classifier):
    """Linear discriminant analysis: Gaussian classes with one covariance.

    `shrinkage` is added to the diagonal of the correlation matrix within classes.
    """

    shrinkage: NotNegative = 1e-6
    _input_dtype: ClassVar[type] = np.float64

    def _learn(self, problem: Problem, x: Node) -> Node:
        z, priors, total = centred(x, problem.train), problem.priors, problem.train.w.sum()
        means, second = np.zeros((len(priors), z.width)), np.zeros((z.width, z.width))
        for values, block in evaluated(z, problem.train):
            weighted = values * (block.w / total)[:, None]
            means += (block.y == np.arange(len(priors))[:, None]) @ weighted / priors[:, None]
            second += weighted.T @ values
        size = np.sqrt(np.diag(second))
        unit = np.divide(1, size, out=np.zeros_like(size), where=size > 0)
        within = (second - means.T @ (priors[:, None] * means)) * np.outer(unit, unit)
        inverse = linalg.pinvh(within + self.shrinkage * np.eye(z.width))
        slopes = unit[:, None] * (inverse @ (means * unit).T)
        offsets = np.log(priors) - np.sum(means.T * slopes, axis=0) / 2
        if problem.task == "binary":
            slopes, offsets = np.diff(slopes, axis=1), np.diff(offsets)
        return calibrated(z @ slopes + offsets, problem, spread=0.5)


@dataclass(eq=False, repr=False, kw_only=True)
class LinearRegression(Regressor):
    """Weighted least squares, by QR decomposition in float64."""

    _input_dtype: ClassVar[type] = np.float64

    def _learn(self, problem: Problem, x: Node) -> Node:
        z = centred(x, problem.train)
        triangle = np.empty((0, 1 + z.width + problem.outputs))
        for values, block in evaluated(z, problem.train):
            rows = np.column_stack([np.ones(len(block)), values, block.y]) * np.sqrt(block.w)[:, None]
            triangle = np.asarray(np.linalg.qr(np.vstack([triangle, rows]), mode="r"))
        design, targets = np.hsplit(triangle, [1 + z.width])
        size = np.linalg.norm(design, axis=0)
        unit = np.divide(1, size, out=np.zeros_like(size), where=size > 0)
        solution = unit[:, None] * linalg.lstsq(design * unit, targets, cond=1e-13)[0]
        return z @ solution[1:] + solution[0]
