"""Lets any scikit-learn estimator join a comparison."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Self

import numpy as np
from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags
from sklearn.utils.validation import has_fit_parameter

from heplearn.arrays import Array
from heplearn.errors import InputError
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


def takes_one_target_only(estimator: Any, features: int) -> bool:
    """Many estimators that take several do not say so in their tags, so they are tried on a few made-up events."""
    if get_tags(estimator).target_tags.multi_output:
        return False
    x, y = np.split(np.random.default_rng(0).uniform(1, 2, (50, features + 2)), [features], axis=1)

    def learns(targets: Array) -> bool:
        try:
            with warnings.catch_warnings(action="ignore"):
                return bool(np.size(clone(estimator).fit(x, targets).predict(x)) == targets.size)
        except Exception:
            return False

    return not learns(y) and learns(y[:, 0])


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
        table = self._prepare.run(train.table, train.rows)
        with _blamed(self._estimator):
            self._estimator.fit(table, y, **weights)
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
        with _blamed(self._estimator):
            if self._task == "regression":
                result = self._estimator.predict(x)
            elif self.gives_probability:
                result = self._estimator.predict_proba(x)[:, self._task == "binary" :]
            else:
                result = getattr(self._estimator, "decision_function", self._estimator.predict)(x)
            scores = np.asarray(result, np.float64).reshape(len(x), -1)
        if scores.shape[1] != self._outputs:
            raise InputError(
                f"{type(self._estimator).__name__} gives {scores.shape[1]} values an event, and the study needs "
                f"{self._outputs}, one for each class or target. Use another estimator."
            )
        return scores


@contextmanager
def _blamed(estimator: Any) -> Iterator[None]:
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception as error:
        raise InputError(
            f"{type(estimator).__name__} failed with {type(error).__name__}: {str(error).rstrip('.')}. "
            "Check its options, or use another estimator."
        ) from error
