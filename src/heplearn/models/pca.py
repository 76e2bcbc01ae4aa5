"""Principal component analysis of weighted events."""

import warnings
from dataclasses import dataclass
from typing import Annotated, Any, Self

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field
from scipy import linalg
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import check_array
from sklearn.utils.validation import check_is_fitted, validate_data

from heplearn.arrays import Array
from heplearn.errors import InputError
from heplearn.metrics import effective_size
from heplearn.models.moments import inverse, moments
from heplearn.models.options import checked_options, event_weights
from heplearn.models.problem import Part
from heplearn.program import Node, Program, inputs

Components = Annotated[int, Field(ge=1, strict=True)] | Annotated[float, Field(gt=0, le=1)]


@dataclass(eq=False, repr=False)
class PCA(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """Keeps `n_components` axes, or as many as explain that share of the variance.

    `standardise` first divides each feature by its spread, as features of different units need. `whiten`
    gives each component unit variance. A gap counts as the feature's mean. After fitting there are `mean_`,
    `covariance_`, `components_` (one in each row), `explained_variance_` and `explained_variance_ratio_`.
    """

    n_components: Components | None = None
    whiten: bool = False
    standardise: bool = False

    def fit(self, X: ArrayLike, y: Any = None, sample_weight: ArrayLike | None = None) -> Self:
        x = validate_data(self, X, dtype=[np.float64, np.float32], ensure_all_finite=False)
        w = event_weights(sample_weight, len(x))
        rows = np.flatnonzero(w) if sample_weight is not None else np.arange(len(x))
        return self.learn(Part(x, rows, rows, w if len(rows) == len(w) else w[rows]))

    def learn(self, events: Part) -> Self:
        checked_options(type(self), self.get_params())
        size, width = effective_size(events.w), events.table.shape[1]
        if events.w.sum() <= 0 or size <= 1:
            raise InputError("PCA needs more than 1 sample, and weights with a positive sum.")
        found = moments(events, with_flags=False)
        self.mean_, self.covariance_ = found.design.origin + found.mean, found.covariance * size / (size - 1)
        spread = np.sqrt(np.maximum(np.diag(self.covariance_), 0))
        self.scale_ = np.where(spread > 0, spread, 1) if self.standardise else np.ones(width)
        variances, axes = linalg.eigh(self.covariance_ / np.outer(self.scale_, self.scale_))
        if variances[0] < -1e-9 * abs(variances[-1]):
            warnings.warn("Negative weights give an axis a negative variance, which is taken as 0.", stacklevel=3)
        variances, axes = np.where(variances > 1e-15 * variances[-1], variances, 0)[::-1], axes.T[::-1]
        shares, wanted = variances / (variances.sum() or 1), self.n_components or width
        if isinstance(wanted, float):
            wanted = min(int(np.searchsorted(np.cumsum(shares), wanted - 1e-12)) + 1, width)
        if wanted > width:
            raise InputError(f"n_components is {wanted}, but there are only {width} feature(s).")
        signs = np.sign(axes[np.arange(width), np.abs(axes).argmax(axis=1)])
        self.components_, self.n_components_ = (axes * signs[:, None])[:wanted], wanted
        self.explained_variance_, self.explained_variance_ratio_ = variances[:wanted], shares[:wanted]
        self.n_features_in_, self._n_features_out = width, wanted
        return self

    def node(self, x: Node) -> Node:
        factors = inverse(np.sqrt(self.explained_variance_)) if self.whiten else 1
        return (x - self.mean_).filled(0.0) @ ((self.components_ / self.scale_).T * factors)

    def transform(self, X: ArrayLike) -> Array:
        check_is_fitted(self, "components_")
        x = validate_data(self, X, dtype=[np.float64, np.float32], ensure_all_finite=False, reset=False)
        return Program.of(self.node(inputs(x.shape[1], np.float64))).run(x)

    def inverse_transform(self, X: ArrayLike) -> Array:
        check_is_fitted(self, "components_")
        factors = np.sqrt(self.explained_variance_) if self.whiten else 1
        return (check_array(X) * factors) @ self.components_ * self.scale_ + self.mean_

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags
