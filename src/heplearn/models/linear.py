"""Linear models, for dense or sparse input: solved outright, or learnt step by step on the training loop."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import linalg, sparse
from scipy.optimize import minimize

from heplearn.arrays import Array
from heplearn.errors import InputError
from heplearn.events.inputs import Data
from heplearn.learn.objectives import Objective
from heplearn.metrics.weighted import unit_numbers
from heplearn.models import least_squares
from heplearn.models.base import Classifier, Regressor
from heplearn.models.losses import ClassLoss, RegressionLoss
from heplearn.models.moments import Design, Moments, moments, summed
from heplearn.models.network import Network, table_source
from heplearn.models.online import FEWEST_FOR_SCALING, Online
from heplearn.models.options import AUTO, Auto, Count, NotNegative
from heplearn.models.problem import Cancellation, Part, Problem, Task
from heplearn.program import Node

_WARM_START_EVENTS = 30_000
_MOST_STEPS = 500


@dataclass(frozen=True)
class _Frame:
    """Standardised inputs: (design − mean) × unit. Sparse input, and a stream's first few events, stay as they are."""

    design: Design
    mean: Array
    unit: Array
    found: Moments | None = None

    @classmethod
    def of(cls, events: Part, with_targets: bool = False, is_plain: bool = False) -> "_Frame":
        width = events.table.shape[1]
        if is_plain or sparse.issparse(events.table):
            return cls(Design(np.zeros(width)), np.zeros(width), np.ones(width))
        found = moments(events, (lambda block: block.y) if with_targets else None)
        width += len(found.design.flagged)
        spread = found.spread[:width]
        return cls(found.design, found.mean[:width], 1 / np.where(spread > 0, spread, 1), found)


@dataclass(eq=False, repr=False, kw_only=True)
class _Linear(Online, Network):
    """After fitting, `coef_` and `intercept_` apply to raw features, in which a gap counts as the mean."""

    patience: Count | Auto | None = None
    _input_dtype: ClassVar[type] = np.float64
    _accepts_sparse: ClassVar[bool] = True

    def _penalties(self, frame: _Frame) -> Array:
        """Return the factor on half of each standardised coefficient's square, beside the summed loss."""
        raise NotImplementedError

    def _origin(self, frame: _Frame) -> Array | None:
        """Return the point, in design and targets, that the fit must pass through if it has no intercept."""
        return None

    def _learn(self, problem: Problem, x: Node) -> Node:
        frame, objective = _Frame.of(problem.train), self.objective(problem)
        if self.optimiser == AUTO and isinstance(objective, Objective) and self._origin(frame) is None:
            return self._keep(x, frame, *self._minimise(problem, frame, objective))
        rng, source = np.random.default_rng(self._seed()), self._source(x, frame, problem.train)
        validation = self._source(x, frame, problem.validation) if problem.validation and self.patience else None
        settings = self._settings(problem, epochs=max(2000 // source.steps, 5), learning_rate=0.03)
        net, self.curve_ = self._train(self._net(frame, problem), (source, validation), settings, rng, problem)
        return self._keep(x, frame, net.weight, net.bias)

    def _learn_more(self, problem: Problem, x: Node) -> Node:
        frame = getattr(self, "_frame", None) or _Frame.of(
            problem.train, is_plain=len(problem.train) < FEWEST_FOR_SCALING
        )
        source = self._source(x, frame, problem.train)
        net = self._step_on(self._net(frame, problem, is_stream=True), source, problem, learning_rate=0.01)
        return self._keep(x, frame, net.weight, net.bias)

    def _net(self, frame: _Frame, problem: Problem, is_stream: bool = False) -> Any:
        from heplearn.nets.linear import Linear

        start = np.zeros((len(frame.unit), problem.outputs)), np.zeros(problem.outputs)
        weight, bias = getattr(self, "_standard", start)
        # A stream has no number of events to share a penalty among; `weight_decay` serves there.
        l2 = tuple((self._penalties(frame) / len(problem.train)).tolist()) if not is_stream else (0.0,)
        l2 = l2[:1] if len(set(l2)) == 1 else l2
        origin = self._origin(frame)
        through = (
            None
            if origin is None
            else (tuple((origin[: len(weight)] - frame.mean) * frame.unit), tuple(origin[len(weight) :]))
        )
        return Linear(weight.astype(np.float32), bias.astype(np.float32), l2, through)

    def _source(self, x: Node, frame: _Frame, events: Part) -> Any:
        size = self._batch_size(len(events), 64 if len(events) < 100_000 else 1024)
        if sparse.issparse(events.table) and frame.found is None:
            from heplearn.learn.packed import sparse_source

            return sparse_source(events.x, events.y, events.w, size)
        return table_source((frame.design.node(x, frame.mean) - frame.mean) * frame.unit, events, size)

    def _minimise(self, problem: Problem, frame: _Frame, objective: Objective) -> tuple[Array, Array]:
        """L-BFGS, along axes on which the features are uncorrelated, and first on a part of many events."""
        penalties, count = self._penalties(frame)[:, None], len(problem.train)
        axes: Any = sparse.eye_array(len(frame.unit))
        if frame.found:
            variances, axes = linalg.eigh(frame.found.covariance * np.outer(frame.unit, frame.unit))
            axes = axes / np.sqrt(np.maximum(variances, 0) + penalties.mean() / count + 1e-10)
        step = 2.0 if objective.name == "logistic" else 1.0  # its curvature is at most 1/4

        def unpacked(values: Array) -> tuple[Array, Array]:
            table = step * values.reshape(-1, problem.outputs)
            return axes @ table[1:], table[0]

        def loss(values: Array, events: Part) -> tuple[float, Array]:
            weight, bias = unpacked(values)
            slopes = weight * frame.unit[:, None]
            offset = bias - frame.mean @ slopes

            def sums(block: Part) -> Array:
                z = frame.design.matrix(block.x) if frame.found else block.x
                outputs = z @ slopes + offset
                pulls = objective.slope(outputs, block.y) * block.w[:, None]
                return np.vstack(
                    [np.full(len(bias), block.w @ objective(outputs, block.y)), pulls.sum(axis=0), z.T @ pulls]
                )

            total = summed(sums, events) / events.w.sum(dtype=np.float64)
            by_weight = (total[2:] - np.outer(frame.mean, total[1])) * frame.unit[:, None] + penalties * weight / count
            value = total[0, 0] + np.sum(penalties * weight**2) / (2 * count)
            return value, step * np.vstack([total[1], axes.T @ by_weight]).ravel()

        def descend(start: Array, events: Part, reach: float, tolerance: float) -> Array:
            """L-BFGS's first step has length 1, so distances are measured in units of the expected `reach`."""

            def scaled(move: Array) -> tuple[float, Array]:
                value, gradient = loss(start + reach * move, events)
                return value, reach * gradient

            options = {"gtol": tolerance * reach, "ftol": 1e-13, "maxiter": _MOST_STEPS}
            result = minimize(scaled, 0 * start, jac=True, method="L-BFGS-B", options=options)
            if result.nit >= _MOST_STEPS and np.abs(result.jac).max() > 1e-2 * reach:
                self.cautions_.append(f"The fit did not converge in {_MOST_STEPS} steps. Give it a larger penalty.")
            return start + reach * result.x

        values, reach = np.zeros((1 + len(frame.unit)) * problem.outputs), 1.0
        if count > 3 * _WARM_START_EVENTS and frame.found:
            values = descend(values, problem.train.sample(_WARM_START_EVENTS), reach, 1e-4)
            reach = np.sqrt(len(values) / _WARM_START_EVENTS)
        # The gradient's own statistical noise is near 1 / √count, so this is far inside the errors.
        values = descend(values, problem.train, reach, 0.02 / np.sqrt(count) if count > _WARM_START_EVENTS else 1e-8)
        return unpacked(values)

    def _keep(self, x: Node, frame: _Frame, weight: Array, bias: Array) -> Node:
        """Record standardised coefficients, and return the model."""
        self._frame, self._standard = frame, (weight, bias)
        slopes, origin = weight * frame.unit[:, None], self._origin(frame)
        offset = (
            bias - frame.mean @ slopes if origin is None else origin[len(slopes) :] - origin[: len(slopes)] @ slopes
        )
        mean, spread = getattr(self, "_target_scale", (0.0, 1.0))
        self.coef_ = (slopes[: x.width] * spread).T
        self.intercept_ = (offset - frame.design.origin @ slopes[: x.width]) * spread * (origin is None) + mean * (
            origin is None
        )
        if getattr(self, "_is_flat", False):
            self.coef_, self.intercept_ = self.coef_[0], self.intercept_[0]
        return frame.design.node(x, frame.mean) @ slopes + offset

    def _sparse_outputs(self, x: Any) -> Array:
        return np.reshape(x @ self.coef_.T + self.intercept_, (x.shape[0], -1))


@dataclass(eq=False, repr=False, kw_only=True)
class LinearClassifier(Classifier, ClassLoss, _Linear):
    """Logistic regression, or another `loss`. `l2` is 1 / C, on standardised features (sparse ones as they are)."""

    l2: NotNegative = 1.0

    def _penalties(self, frame: _Frame) -> Array:
        return np.full(len(frame.unit), self.l2)


@dataclass(eq=False, repr=False, kw_only=True)
class LinearRegression(Regressor, RegressionLoss, _Linear):
    """Weighted least squares in closed form, with `coef_error_` and `intercept_error_`.

    With another `loss`, an `optimiser` or sparse input, it is fitted by iteration, and has no errors.
    `ridge` multiplies the sum of the squared coefficients. `weight_meaning` matters for the errors alone:
    "sampling" for event weights, and "precision" for inverse variances.
    """

    ridge: NotNegative = 0.0
    fit_intercept: bool = True
    weight_meaning: Literal["sampling", "precision"] = "sampling"

    def _penalties(self, frame: _Frame) -> Array:
        return self.ridge * frame.unit**2

    def fit(
        self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None, *, event_id: ArrayLike | None = None
    ) -> Self:
        """Rows with one `event_id`, such as the jets of an event, count as one in the errors."""
        self._event_id = event_id
        return super().fit(X, y, sample_weight)

    def _pose(
        self, task: Task, outputs: int, train: Part, *args: Any, **options: Any
    ) -> tuple[Problem, Cancellation | None]:
        if (ids := self.__dict__.pop("_event_id", None)) is not None:
            if np.shape(ids) != train.table.shape[:1]:
                raise InputError(f"event_id has shape {np.shape(ids)}, but there are {train.table.shape[0]} rows.")
            options["units"] = unit_numbers(np.asarray(ids))
        return super()._pose(task, outputs, train, *args, **options)

    def weighing(self, data: Data | None) -> dict[str, Any]:
        return {"keep_outliers": True} if self.weight_meaning == "precision" else {}

    def _origin(self, frame: _Frame) -> Array | None:
        mean, spread = self._target_scale
        flags = np.zeros(len(frame.design.flagged))
        return None if self.fit_intercept else np.concatenate([-frame.design.origin, flags, -mean / spread])

    def _learn(self, problem: Problem, x: Node) -> Node:
        if self.optimiser != AUTO or self.loss != "squared" or sparse.issparse(problem.train.table):
            return super()._learn(problem, x)
        # A closed form needs no cancelling, and its errors are then those of the very fit.
        events = problem.train if problem.train.signed is None else replace(problem.train, w=problem.train.signed)
        frame = _Frame.of(events, with_targets=True)
        if events is not problem.train and frame.found and not least_squares.takes_signs(events, frame.found):
            frame = _Frame.of(events := problem.train, with_targets=True)
        assert frame.found is not None
        is_sampling = self.weight_meaning == "sampling"
        solution = least_squares.solve(events, frame.found, self._origin(frame), self.ridge, is_sampling, problem.units)
        offset, slopes = solution.coefficients[0], solution.coefficients[1:]
        factors = solution.factors[:, : 1 + x.width]
        factors[:, 0] = (factors[:, 0] - frame.design.origin @ factors[:, 1:]) * self.fit_intercept
        errors = self._target_scale[1][:, None] * np.linalg.norm(factors, axis=2)
        errors = errors[0] if getattr(self, "_is_flat", False) else errors
        self.intercept_error_, self.coef_error_ = errors[..., 0][()], errors[..., 1:]
        return self._keep(x, frame, slopes / frame.unit[:, None], offset + frame.mean @ slopes)
