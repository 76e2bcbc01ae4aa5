"""Trees and networks combined, with weights chosen on validation events."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar, Self

from heplearn.errors import InputError
from heplearn.models.base import Classifier, Model, Regressor
from heplearn.models.calibration import combined
from heplearn.models.mlp import MLPClassifier, MLPRegressor
from heplearn.models.options import Rate
from heplearn.models.problem import Problem
from heplearn.models.trees import TreesClassifier, TreesRegressor
from heplearn.parallel import run_jobs
from heplearn.program import Node


@dataclass(eq=False, repr=False, kw_only=True)
class Blend(Model):
    members: Sequence[Any] | None = None
    validation: Rate = 0.15
    random_state: Any = None

    can_stream: ClassVar[bool] = True

    def _validation_share(self) -> float:
        return self.validation

    def learn_from(self, fitted: Sequence[Model], problem: Problem) -> Self:
        """Combine `members` with models that have already learnt this problem."""
        self._fitted = fitted
        return self.learn(problem)

    def _learn(self, problem: Problem, x: Node) -> Node:
        fitted = self.__dict__.pop("_fitted", [])
        kinds = (MLPRegressor, TreesRegressor) if problem.task == "regression" else (MLPClassifier, TreesClassifier)
        members = self.members or ([] if fitted else [kind() for kind in kinds])
        if not all(isinstance(member, Model) for member in members):
            raise InputError("the members of a blend must be heplearn estimators.")
        fresh = run_jobs([partial(member.seeded_copy(self._seed()).learn, problem) for member in members])
        margin, self.weights_ = combined([member.learnt_(x) for member in (*fitted, *fresh)], problem)
        return margin


@dataclass(eq=False, repr=False, kw_only=True)
class BlendClassifier(Classifier, Blend):
    """A weighted sum of the logits of `members`, by default a network and trees."""


@dataclass(eq=False, repr=False, kw_only=True)
class BlendRegressor(Regressor, Blend):
    """A weighted sum of the predictions of `members`, by default a network and trees."""
