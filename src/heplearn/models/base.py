"""The scikit-learn contract, written once. A family of models adds only `_learn`."""

import warnings
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from heplearn.arrays import Array
from heplearn.errors import InputError, listing
from heplearn.events.inputs import Data
from heplearn.events.splits import row_keys, separate_common_rows, stratified_parts
from heplearn.learn.objectives import LOGISTIC, SQUARED, Loss, Objective
from heplearn.metrics.roc import auc_and_pulls
from heplearn.models.options import checked_options, event_weights
from heplearn.models.pca import PCA, Components
from heplearn.models.problem import Curve, Part, Problem, Task
from heplearn.models.weights import Cancellation, pose
from heplearn.program import Node, Program, apply, inputs

_FEWEST_VALIDATION_EVENTS = 10
_LINKS = {"binary": "sigmoid", "multiclass": "softmax"}


@dataclass(eq=False, repr=False, kw_only=True)
class Model(BaseEstimator):
    """After fitting, `program_` gives the scores and `learnt_` what `_learn` returned.

    With `pca`, the model sees that many whitened principal components, or that share of the variance.
    """

    pca: Components | None = None
    _input_dtype: ClassVar[type] = np.float32
    _accepts_sparse: ClassVar[bool] = False
    can_stream: ClassVar[bool] = False

    def _learn(self, problem: Problem, x: Node) -> Node:
        """Fit, and return the logits, or the predictions of standardised targets, as a function of `x`."""
        raise NotImplementedError

    def _validation_share(self) -> float:
        return 0.0

    def objective(self, problem: Problem) -> Loss:
        """Return the loss that the model minimises, on standardised targets."""
        return SQUARED if problem.task == "regression" else LOGISTIC

    def asked_loss(self, problem: Problem) -> Loss:
        """Return the loss that a fitted regressor minimised, as a function of the problem's own targets."""
        return SQUARED

    @property
    def has_usual_loss(self) -> bool:
        """Whether the model estimates a mean or a probability."""
        return getattr(self, "loss", "logistic") in ("logistic", "squared")

    @property
    def gives_probability(self) -> bool:
        return self.has_usual_loss

    def learn(self, problem: Problem) -> Self:
        """Fit afresh to events that are already split and weighted."""
        for name in ("_trainer", "_frame", "_standard", "_seen", "coef_error_", "intercept_error_"):
            self.__dict__.pop(name, None)
        self.curve_: Curve | None = None
        self.cautions_: list[str] = []
        self.n_features_in_ = problem.features
        if problem.task == "regression":
            self._target_scale = problem.target_scale()
            problem = problem.with_targets(*self._target_scale)
        x = inputs(problem.features, self._input_dtype)
        if self.pca is None:
            return self._finish(self._learn(problem, x), problem)
        components = apply(
            "float32", PCA(self.pca, whiten=True, standardise=True).learn(problem.train).node(x).clip(-1e30, 1e30)
        )
        program = Program.of(components)
        shared_table = program.run(problem.train.table)

        def projected(part: Part) -> Part:
            return replace(part, table=shared_table if part.table is problem.train.table else program.run(part.table))

        learnt = self._learn(problem.changed(projected), inputs(components.width, self._input_dtype))
        return self._finish(Program.of(learnt)(components), problem)

    def _finish(self, learnt: Node, problem: Problem) -> Self:
        score = learnt = apply("float64", learnt)
        if problem.task == "regression":
            score = learnt * self._target_scale[1] + self._target_scale[0]
        elif self.gives_probability:
            score = apply(_LINKS[problem.task], learnt)
        self.learnt_, self.program_ = Program.of(learnt), Program.of(score)
        return self

    def mean_loss(self, problem: Problem) -> float:
        """Return the fitted model's own loss on a problem's validation events; 1 − AUC if it only ranks them."""
        if problem.task == "regression":
            problem = problem.with_targets(*self._target_scale)
        assert problem.validation is not None
        events, outputs = problem.validation, self.learnt_on(problem, problem.validation)
        if not (self.gives_probability or hasattr(self, "loss")):
            return 1 - auc_and_pulls(events.y, outputs[:, 0] if problem.outputs == 1 else outputs, events.w)[0]
        return float(np.average(self.objective(problem)(outputs, events.y), weights=events.w))

    def learnt_on(self, problem: Problem, events: Part) -> Array:
        """Return the logits, or the standardised predictions, for some of a problem's events."""
        events = self._as_table(problem, events)
        return self.learnt_.run(events.table, events.rows)

    def seeded_copy(self, seed: int) -> Self:
        """Return an unfitted copy, with this seed unless the model has its own."""
        copy: Self = clone(self)
        return copy.set_params(random_state=seed) if getattr(copy, "random_state", 0) is None else copy

    def _seed(self) -> int:
        return int(check_random_state(getattr(self, "random_state", 0)).randint(2**31 - 1))

    def _fit(self, x: Any, y: Array, w: Array, task: Task, outputs: int) -> Self:
        checked_options(type(self), self.get_params(deep=False))
        if sparse.issparse(x) and (self.pca is not None or self._validation_share() or w.min() < 0):
            raise InputError("Sparse input cannot go with `pca`, `patience` or negative weights. Make it dense.")
        events, seed = Part(x, np.arange(len(w)), y, w), self._seed()
        train, validation = self._split(events if w.all() else events[w != 0], task, seed)
        balance = bool(getattr(self, "balance", False))
        problem, cancellation = self._pose(task, outputs, train, validation, balance=balance, seed=seed)
        if len(rows := problem.outliers):
            warnings.warn(
                f"Outlying weights would decide the fit, so they count as ordinary ones: row {listing(rows.tolist())}.",
                stacklevel=3,
            )
        self.cancellation_: Cancellation | None = cancellation
        if cancellation and cancellation.negative_density:
            warnings.warn("The weighted density is negative in places; no model can learn that.", stacklevel=3)
        for caution in self.learn(problem).cautions_:
            warnings.warn(caution, ConvergenceWarning, stacklevel=3)
        return self

    def weighing(self, data: Data | None) -> dict[str, Any]:
        """Return the options of `pose` by which this model's weights differ from those of the others."""
        return {}

    def _pose(self, *args: Any, **options: Any) -> tuple[Problem, Cancellation | None]:
        return pose(*args, **(options | self.weighing(None)))

    def _as_table(self, problem: Problem, events: Part) -> Part:
        """Return events with the table that the model's programs take."""
        return events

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
        options |= {"accept_sparse": "csr" if self._accepts_sparse else False, "ensure_all_finite": sparse.issparse(X)}
        with np.errstate(over="ignore"):
            return validate_data(self, X, y, dtype=[self._input_dtype, np.float32], **options)

    def _validate_targets(self, X: ArrayLike, y: ArrayLike, reset: bool = True) -> tuple[Any, Array]:
        x, targets = self._validate(X, y, multi_output=True, y_numeric=True, reset=reset)
        self._is_flat = targets.ndim == 1
        return x, np.asarray(targets, np.float64).reshape(len(targets), -1)

    def _sparse_outputs(self, x: Any) -> Array:
        """Return a classifier's logits, or a regressor's predictions."""
        raise NotImplementedError

    def _outputs(self, X: ArrayLike, program: str) -> Array:
        check_is_fitted(self, "program_")
        x = self._validate(X, reset=False)
        return self._sparse_outputs(x) if sparse.issparse(x) else getattr(self, program).run(x)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan, tags.input_tags.sparse = True, self._accepts_sparse
        return tags


@dataclass(eq=False, repr=False, kw_only=True)
class Classifier(ClassifierMixin, Model):
    """`balance` gives the classes equal sums of weights. Left at None, it is off, or as a study or a blend says."""

    balance: bool | None = None

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit to events with weights of any size and sign. NaN and infinities in X are missing values."""
        x, labels = self._validate(X, y)
        w = event_weights(sample_weight, len(labels))
        self.classes_ = np.unique(labels if w.all() else labels[w != 0])
        check_classification_targets(
            self.classes_ if labels.dtype.kind in "biu" and len(self.classes_) <= 20 else labels
        )
        if (count := len(self.classes_)) < 2:
            raise InputError("The events with a weight hold only one class; a classifier needs two.")
        if count == 2:
            return self._fit(x, (labels == self.classes_[1]).astype(np.intp), w, "binary", 1)
        return self._fit(x, np.searchsorted(self.classes_, labels), w, "multiclass", count)

    def decision_function(self, X: ArrayLike) -> Array:
        margin = self._outputs(X, "learnt_")
        return margin[:, 0] if margin.shape[1] == 1 else margin

    @available_if(lambda self: self.gives_probability)  # type: ignore[untyped-decorator]
    def predict_proba(self, X: ArrayLike) -> Array:
        margin = self._outputs(X, "learnt_")
        is_binary = margin.shape[1] == 1
        p = Program.of(apply(_LINKS["binary" if is_binary else "multiclass"], inputs(margin.shape[1], np.float64))).run(
            margin
        )
        return np.column_stack([1 - p, p]) if is_binary else p

    def _is_class_1(self, margin: Array) -> Array:
        return margin > 0

    def predict(self, X: ArrayLike) -> Array:
        margin = self.decision_function(X)
        return self.classes_[self._is_class_1(margin).astype(int) if margin.ndim == 1 else margin.argmax(axis=1)]

    @property
    def surrogate(self) -> Objective | None:
        """The built-in loss that the model minimises in place of the 0-1 loss."""
        name = getattr(self, "loss", "logistic" if self.gives_probability else None)
        return Objective(name) if isinstance(name, str) else None

    def losses(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> dict[str, float]:
        """Return the mean 0-1 loss, and the surrogate that bounds it (the logistic one in bits)."""
        labels, w = np.asarray(y), event_weights(sample_weight, len(np.asarray(y)))
        result = {"zero_one": float(np.average(self.predict(X) != labels, weights=w))}
        if loss := self.surrogate:
            bounds = loss.bound(self._outputs(X, "learnt_"), np.searchsorted(self.classes_, labels))
            result[loss.name] = float(np.average(bounds, weights=w))
        return result


@dataclass(eq=False, repr=False, kw_only=True)
class Regressor(RegressorMixin, Model):
    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit to events with weights of any size and sign. NaN and infinities in X are missing values."""
        x, targets = self._validate_targets(X, y)
        return self._fit(x, targets, event_weights(sample_weight, len(targets)), "regression", targets.shape[1])

    def predict(self, X: ArrayLike) -> Array:
        prediction = self._outputs(X, "program_")
        return prediction[:, 0] if self._is_flat else prediction

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags
