"""Rosenblatt's perceptron."""

from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
from pydantic import Field
from scipy import sparse

from heplearn.arrays import Array
from heplearn.models.base import Classifier
from heplearn.models.moments import Design, inverse, moments
from heplearn.models.online import Online
from heplearn.models.options import Count, Positive
from heplearn.models.problem import Curve, Part, Problem
from heplearn.parallel import stop_if_cancelled
from heplearn.program import Node


@dataclass(eq=False, repr=False, kw_only=True)
class Perceptron(Classifier, Online):
    """Event by event, Δw = η (y − ŷ) x, with labels ±1, a bias, and ŷ = +1 on a tie.

    An event's weight, scaled to a mean of 1, multiplies its step. Many classes get a perceptron each,
    against the rest. `errors_` counts the mistakes in each epoch; training stops at `max_errors` or fewer,
    and then `converged_` is true. With `average`, the weights are their mean over all steps, which settles
    down where the classes overlap.
    """

    learning_rate: Positive = 0.5
    max_epochs: Count = 100
    max_errors: Annotated[int, Field(ge=0)] = 0
    start: Literal["zero", "random"] = "zero"
    shuffle: bool = False
    standardise: bool = False
    average: bool = False
    random_state: Any = None
    _input_dtype: ClassVar[type] = np.float64
    _accepts_sparse: ClassVar[bool] = True

    @property
    def gives_probability(self) -> bool:
        return False

    def _learn(self, problem: Problem, x: Node) -> Node:
        self._begin(problem)
        table = self._prepared(problem.train)
        while not self.converged_ and len(self.errors_) < self.max_epochs:
            self._epoch(table, problem.train)
        if not self.converged_:
            self.cautions_.append(
                f"The perceptron did not converge: it still made {self.errors_[-1]} errors in epoch {self.max_epochs}. "
                "The classes may not be linearly separable."
            )
        shares = [errors / len(problem.train) for errors in self.errors_]
        self.curve_ = Curve("epoch", list(range(1, len(shares) + 1)), shares, [], len(shares))
        return self._keep(x)

    def _learn_more(self, problem: Problem, x: Node) -> Node:
        if not hasattr(self, "errors_"):
            self._begin(problem)
        self._epoch(self._prepared(problem.train), problem.train)
        return self._keep(x)

    def _begin(self, problem: Problem) -> None:
        width, self._rng = problem.features, np.random.default_rng(self._seed())
        self._design, self._mean, self._unit = Design(np.zeros(width)), np.zeros(width), np.ones(width)
        if not sparse.issparse(problem.train.table):
            found = moments(problem.train, with_flags=False)
            means = found.design.origin + found.mean
            self._design = Design(means * self.standardise, means)
            self._mean = means - self._design.origin
            self._unit = inverse(found.spread) if self.standardise else self._unit
        # The last column is the bias.
        self._weights = self._rng.normal(0, 0.01 * (self.start == "random"), (problem.outputs, width + 1))
        self._late_steps, self._steps = np.zeros_like(self._weights), 0
        self.errors_: list[int] = []
        self.converged_ = False

    def _prepared(self, events: Part) -> Any:
        x: Any = events.x
        if sparse.issparse(x) and not self.standardise:
            return x
        x = x.toarray() if sparse.issparse(x) else x
        return self._design.matrix(x) * self._unit if self.standardise or not np.isfinite(x.sum()) else x

    def _epoch(self, table: Any, events: Part) -> None:
        from heplearn.models.perceptron_rule import dense_pass, sparse_pass

        stop_if_cancelled()
        order = self._rng.permutation(len(events)) if self.shuffle else np.arange(len(events))
        state = (
            order,
            events.y.astype(np.int64),
            self.learning_rate * events.w.astype(np.float64),
            self._weights,
            self._late_steps,
            self._steps,
        )
        if sparse.issparse(table):
            errors = sparse_pass(table.data, table.indices, table.indptr, *state)
        else:
            errors = dense_pass(np.ascontiguousarray(table, np.float64), *state)
        self._steps += len(events)
        self.errors_.append(errors)
        self.converged_ = errors <= self.max_errors

    def _keep(self, x: Node) -> Node:
        is_averaged = self.average and self.errors_[-1] > 0
        weights = self._weights - self._late_steps / self._steps if is_averaged else self._weights.copy()
        self.coef_ = weights[:, :-1] * self._unit
        self.intercept_ = weights[:, -1] - self.coef_ @ self._design.origin
        return self._design.node(x, self._mean) @ self.coef_.T + weights[:, -1]

    def _sparse_outputs(self, x: Any) -> Array:
        return x @ self.coef_.T + self.intercept_

    def _is_class_1(self, margin: Array) -> Array:
        return margin >= 0
