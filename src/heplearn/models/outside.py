"""Lets any scikit-learn estimator join a comparison."""

from typing import Any, Self

import numpy as np
from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags
from sklearn.utils.validation import has_fit_parameter

from heplearn.arrays import Array
from heplearn.learn.objectives import SQUARED, Objective
from heplearn.models.problem import Problem
from heplearn.models.scaling import missing_flags, robust_centre_and_scale
from heplearn.program import Program, concat, inputs


def weight_argument(estimator: Any) -> str | None:
    """Return the keyword by which `fit` takes weights, if it does."""
    if isinstance(estimator, Pipeline):
        name, last = estimator.steps[-1]
        inner = weight_argument(last)
        return inner and f"{name}__{inner}"
    return "sample_weight" if has_fit_parameter(estimator, "sample_weight") else None


def asked_loss(estimator: Any) -> Objective:
    """Return the loss that a regressor's options ask for, as scikit-learn, LightGBM and XGBoost spell them."""
    while isinstance(estimator, Pipeline):
        estimator = estimator.steps[-1][1]
    options = estimator.get_params(deep=False)
    name = str(options.get("loss") or options.get("objective") or options.get("criterion") or "")
    if "quantile" in name or (not name and "quantile" in options):
        level = next((options[key] for key in ("quantile", "quantile_alpha", "alpha") if options.get(key)), 0.9)
        return Objective("quantile", (float(level),))
    return Objective("absolute") if "absolute" in name or name in ("l1", "mae", "regression_l1") else SQUARED


class Outside:
    """A fitted copy of a foreign estimator. It cannot be stored, since that would take a pickle."""

    def __init__(self, estimator: Any, seed: int) -> None:
        self._estimator = clone(estimator)
        parameters = self._estimator.get_params()
        unseeded = [name for name, value in parameters.items() if name.endswith("random_state") and value is None]
        self._estimator.set_params(**dict.fromkeys(unseeded, seed))
        self.gives_probability = hasattr(estimator, "predict_proba")
        self.priors: Array | None = None

    def learn(self, problem: Problem) -> Self:
        train, x = problem.train, inputs(problem.features)
        if not get_tags(self._estimator).input_tags.allow_nan:
            medians = robust_centre_and_scale(train)[0].astype(np.float32)
            x = concat([x.filled(medians), *missing_flags(x, train)])
        self._prepare, self._task, self._outputs = Program.of(x), problem.task, problem.outputs
        keyword = weight_argument(self._estimator)
        weights = {keyword: train.w.astype(np.float64)} if keyword and np.ptp(train.w) > 0 else {}
        y = train.y[:, 0] if problem.task == "regression" and problem.outputs == 1 else train.y
        self._estimator.fit(self._prepare.run(train.table, train.rows), y, **weights)
        if problem.task != "regression":
            self.priors = problem.priors if keyword else np.bincount(y) / len(y)
        return self

    def score_rows(self, encode: Program, is_log: bool, x: Array, rows: Array | None) -> Array:
        """Score raw inputs. With `is_log`, it has learnt the logarithm of the target."""
        table = encode.run(x[:, : encode.width], rows)
        scores = self._score(table) if len(table) else np.empty((0, self._outputs))
        return np.exp(scores) if is_log else scores

    def _score(self, x: Array) -> Array:
        x = self._prepare.run(x)
        if self._task == "regression":
            result = self._estimator.predict(x)
        elif self.gives_probability:
            result = self._estimator.predict_proba(x)[:, self._task == "binary" :]
        else:
            result = getattr(self._estimator, "decision_function", self._estimator.predict)(x)
        return np.asarray(result, np.float64).reshape(len(x), -1)
