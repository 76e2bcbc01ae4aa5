"""The scikit-learn contract, written once. A family of models adds only `_learn`."""

import warnings
from dataclasses import dataclass
from functools import cache
from typing import Annotated, Any, ClassVar, Literal, Self, TypeVar, get_type_hints

import numpy as np
from numpy.typing import ArrayLike
from pydantic import ConfigDict, Field, TypeAdapter, ValidationError
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, clone
from sklearn.utils import check_array, check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from heplearn.arrays import Array
from heplearn.errors import InputError, suggest
from heplearn.events.splits import row_keys, separate_common_rows, stratified_parts
from heplearn.models.problem import Curve, Part, Problem, Task
from heplearn.models.weights import Cancellation, pose
from heplearn.program import Node, Program, apply, inputs

Count = Annotated[int, Field(ge=1)]
Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]
NotNegative = Annotated[float, Field(ge=0, allow_inf_nan=False)]
Share = Annotated[float, Field(gt=0, le=1)]
Rate = Annotated[float, Field(ge=0, lt=1)]

Auto = Literal["auto"]
AUTO: Auto = "auto"
T = TypeVar("T")

_FEWEST_VALIDATION_EVENTS = 10


def settled(option: T | Auto, default: T) -> T:
    """Return an option's value, or the default that stands behind "auto"."""
    return default if isinstance(option, str) and option == AUTO else option


@dataclass(eq=False, repr=False, kw_only=True)
class Model(BaseEstimator):
    """After fitting, `program_` gives the scores and `learnt_` what `_learn` returned."""

    _input_dtype: ClassVar[type] = np.float32

    def _learn(self, problem: Problem, x: Node) -> Node:
        """Fit, and return the logits, or the predictions of standardised targets, as a function of `x`."""
        raise NotImplementedError

    def _validation_share(self) -> float:
        return 0.0

    def learn(self, problem: Problem) -> Self:
        """Fit to events that are already split and weighted."""
        self.curve_: Curve | None = None
        self.n_features_in_ = problem.features
        x = inputs(problem.features, self._input_dtype)
        if problem.task == "regression":
            mean, spread = problem.target_scale()
            learnt = self._learn(problem.with_targets(mean, spread), x)
            margin = learnt * spread + mean
        else:
            margin = learnt = apply("float64", self._learn(problem, x))
        self.learnt_ = Program.of(learnt)
        link = {"binary": "sigmoid", "multiclass": "softmax"}.get(problem.task)
        self.program_ = Program.of(apply(link, margin) if link else margin)
        return self

    def seeded_copy(self, seed: int) -> Self:
        """Return an unfitted copy, with this seed unless the model has its own."""
        copy: Self = clone(self)
        return copy.set_params(random_state=seed) if getattr(copy, "random_state", 0) is None else copy

    def _seed(self) -> int:
        return int(check_random_state(getattr(self, "random_state", 0)).randint(2**31 - 1))

    def _fit(self, x: Array, y: Array, w: Array, task: Task, outputs: int) -> Self:
        checked_options(type(self), self.get_params(deep=False))
        rows, seed = np.flatnonzero(w), self._seed()
        events = Part(x, rows, y[rows], w[rows])
        train, validation = self._split(events, task, seed)
        balance = getattr(self, "balance", False)
        problem, cancellation = pose(task, outputs, train, validation, balance=balance, seed=seed)
        self.cancellation_: Cancellation | None = cancellation
        if cancellation and cancellation.negative_density:
            warnings.warn("The weighted density is negative in places; no model can learn that.", stacklevel=3)
        return self.learn(problem)

    def _split(self, events: Part, task: Task, seed: int) -> tuple[Part, Part | None]:
        share = self._validation_share()
        if share * len(events) < _FEWEST_VALIDATION_EVENTS:
            return events, None
        everything = np.ones(len(events), bool)
        keys = separate_common_rows(row_keys(events.table)[events.rows], everything)
        strata = np.zeros(len(events), int) if task == "regression" else events.y
        held = stratified_parts(keys, strata, [1 - share, share], everything, seed) == 1
        usable = held.any() and len(np.unique(strata[~held])) == len(np.unique(strata))
        return (events[~held], events[held]) if usable else (events, None)

    def _validate(self, X: Any, y: Any = "no_validation", **options: Any) -> Any:
        with np.errstate(over="ignore"):
            return validate_data(self, X, y, dtype=self._input_dtype, ensure_all_finite=False, **options)

    def _run(self, program: str, X: ArrayLike) -> Array:
        check_is_fitted(self, "program_")
        return np.asarray(getattr(self, program).run(self._validate(X, reset=False)), np.float64)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


@dataclass(eq=False, repr=False, kw_only=True)
class Classifier(ClassifierMixin, Model):
    balance: bool = False

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit to events with weights of any size and sign. NaN and infinities in X are missing values."""
        x, labels = self._validate(X, y)
        check_classification_targets(labels)
        w = event_weights(sample_weight, len(labels))
        self.classes_ = np.unique(labels[w != 0])
        if (count := len(self.classes_)) < 2:
            raise InputError("The events with a weight hold only one class; a classifier needs two.")
        codes = np.searchsorted(self.classes_, labels)
        return self._fit(x, codes, w, "binary" if count == 2 else "multiclass", 1 if count == 2 else count)

    def decision_function(self, X: ArrayLike) -> Array:
        margin = self._run("learnt_", X)
        return margin[:, 0] if margin.shape[1] == 1 else margin

    def predict_proba(self, X: ArrayLike) -> Array:
        p = self._run("program_", X)
        return np.column_stack([1 - p, p]) if p.shape[1] == 1 else p

    def predict(self, X: ArrayLike) -> Array:
        margin = self.decision_function(X)
        return np.asarray(self.classes_[(margin > 0).astype(int) if margin.ndim == 1 else margin.argmax(axis=1)])


@dataclass(eq=False, repr=False, kw_only=True)
class Regressor(RegressorMixin, Model):
    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit to events with weights of any size and sign. NaN and infinities in X are missing values."""
        x, targets = self._validate(X, y, multi_output=True, y_numeric=True)
        self._is_flat = targets.ndim == 1
        targets = np.asarray(targets, np.float64).reshape(len(targets), -1)
        return self._fit(x, targets, event_weights(sample_weight, len(targets)), "regression", targets.shape[1])

    def predict(self, X: ArrayLike) -> Array:
        prediction = self._run("program_", X)
        return prediction[:, 0] if self._is_flat else prediction

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags


def event_weights(sample_weight: ArrayLike | None, count: int) -> Array:
    if sample_weight is None:
        return np.ones(count)
    w: Array = check_array(sample_weight, ensure_2d=False, dtype=np.float64, input_name="sample_weight")
    if w.shape != (count,):
        raise InputError(f"sample_weight has shape {w.shape}, but there are {count} events.")
    if not w.any():
        raise InputError("Every sample weight is zero; at least one must be non-zero.")
    return w


def checked_options(model: type, options: dict[str, Any]) -> dict[str, Any]:
    """Check options against the annotations of a model's fields, and return them in those types."""
    adapters, checked = _adapters(model), {}
    for name, value in options.items():
        if name not in adapters:
            raise InputError(f"there is no option {name!r}. {suggest(name, adapters)}")
        try:
            checked[name] = adapters[name].validate_python(value)
        except ValidationError as error:
            wanted = ", or ".join(dict.fromkeys(e["msg"].removeprefix("Input should be ") for e in error.errors()))
            raise InputError(f"option {name!r} is {value!r}, but should be {wanted}.") from None
    return checked


@cache
def _adapters(model: Any) -> dict[str, TypeAdapter[Any]]:
    hints, config = get_type_hints(model, include_extras=True), ConfigDict(arbitrary_types_allowed=True)
    return {name: TypeAdapter(hints[name], config=config) for name in model().get_params(deep=False)}
