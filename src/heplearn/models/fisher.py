"""Fisher's linear discriminant."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy import linalg

from heplearn.models.base import Classifier
from heplearn.models.calibration import calibrated
from heplearn.models.moments import inverse, moments
from heplearn.models.options import NotNegative
from heplearn.models.problem import Problem
from heplearn.program import Node


@dataclass(eq=False, repr=False, kw_only=True)
class FisherDiscriminant(Classifier):
    """Linear discriminant analysis: Gaussian classes with one covariance.

    `shrinkage` is added to the diagonal of the correlation matrix within classes.
    """

    shrinkage: NotNegative = 1e-6
    _input_dtype: ClassVar[type] = np.float64

    def _learn(self, problem: Problem, x: Node) -> Node:
        priors = problem.priors
        found = moments(problem.train, lambda block: block.y[:, None] == np.arange(len(priors)))
        width = len(found.mean) - len(priors)
        means = found.covariance[width:, :width] / priors[:, None]  # of each class, from the overall mean
        unit = inverse(found.spread[:width])
        within = (found.covariance[:width, :width] - means.T @ (priors[:, None] * means)) * np.outer(unit, unit)
        slopes = unit[:, None] * (linalg.pinvh(within + self.shrinkage * np.eye(width)) @ (means * unit).T)
        offsets = np.log(priors) - np.sum(means.T * slopes, axis=0) / 2 - found.mean[:width] @ slopes
        if problem.task == "binary":
            slopes, offsets = np.diff(slopes, axis=1), np.diff(offsets)
        return calibrated(found.design.node(x, found.mean) @ slopes + offsets, problem, spread=0.5)
