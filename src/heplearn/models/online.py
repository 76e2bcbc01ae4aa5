"""`partial_fit`: learning from a stream, a chunk at a time."""

from dataclasses import replace
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import is_classifier

from heplearn.arrays import Array
from heplearn.errors import InputError
from heplearn.models.base import Model
from heplearn.models.options import checked_options, event_weights
from heplearn.models.outliers import tamed
from heplearn.models.problem import Part, Problem, Task
from heplearn.program import Node, inputs

FEWEST_FOR_SCALING = 20


class Online(Model):
    def _learn_more(self, problem: Problem, x: Node) -> Node:
        """Like `_learn`, but make one pass, and go on from what was learnt before."""
        raise NotImplementedError

    def partial_fit(
        self, X: ArrayLike, y: ArrayLike, classes: ArrayLike | None = None, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Make one pass over these events. A classifier's first call needs all `classes`.

        The first chunk fixes the scaling of features and targets, if it has at least 20 events.
        """
        is_first = not hasattr(self, "program_")
        checked_options(type(self), self.get_params(deep=False))
        if getattr(self, "balance", False) or self.pca is not None:
            raise InputError("`balance` and `pca` need all events at once, so partial_fit cannot use them.")
        task: Task = "regression"
        if is_classifier(self):
            x, labels = self._validate(X, y, reset=is_first)
            targets = self._codes(labels, classes, is_first)
            task, outputs = ("binary", 1) if len(self.classes_) == 2 else ("multiclass", len(self.classes_))
        else:
            x, targets = self._validate_targets(X, y, is_first)
            outputs = targets.shape[1]
        w = event_weights(sample_weight, len(targets))
        rows = np.flatnonzero(w)
        events = Part(x, rows, targets[rows], w[rows])
        problem = self._pose(task, outputs, events, None, balance=False, seed=self._seed())[0]
        if len(problem.outliers):
            w = tamed(w, None if task == "regression" else targets)
        # Weights are scaled by their mean over the whole stream, so that chunks keep their shares.
        self._seen = getattr(self, "_seen", np.zeros(2)) + np.array([w.sum(), len(rows)])
        factor = (w.sum() / len(rows)) / (self._seen[0] / self._seen[1])
        problem = replace(problem, train=replace(problem.train, w=problem.train.w * factor))
        if task == "regression":
            if is_first:
                is_enough = len(rows) >= FEWEST_FOR_SCALING
                self._target_scale = problem.target_scale() if is_enough else (np.zeros(outputs), np.ones(outputs))
            problem = problem.with_targets(*self._target_scale)
        return self._finish(self._learn_more(problem, inputs(problem.features, self._input_dtype)), problem)

    def _codes(self, labels: Array, classes: ArrayLike | None, is_first: bool) -> Array:
        if is_first:
            if classes is None or len(np.unique(np.asarray(classes))) < 2:
                raise InputError("The first call of partial_fit needs `classes`, with two or more.")
            self.classes_ = np.unique(np.asarray(classes))
        if not np.isin(labels, self.classes_).all():
            raise InputError(f"y has labels that are not among the classes {self.classes_.tolist()}.")
        return np.searchsorted(self.classes_, labels)
