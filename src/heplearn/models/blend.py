"""Trees and networks combined, with weights chosen on validation events."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar, Self

from heplearn.errors import InputError
from heplearn.learn.objectives import Loss
from heplearn.models.base import Classifier, Model, Regressor
from heplearn.models.calibration import combined
from heplearn.models.mlp import MLPClassifier, MLPRegressor
from heplearn.models.options import Rate, given_options
from heplearn.models.problem import Problem
from heplearn.models.structured import Structured
from heplearn.models.subclasses import bypassed_changes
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

    def _fit(self, *args: Any) -> Self:
        refuse_unblendable(self.members or ())
        for member in self.members or ():
            for name in {"balance", "validation"}.intersection(given_options(member)):
                if getattr(member, name) != (getattr(self, name) or False):
                    raise InputError(f"the members of a blend share its `{name}`. Give it to the blend.")
        return super()._fit(*args)

    def learn_from(self, fitted: Sequence[Model], problem: Problem) -> Self:
        """Combine `members` with models that have already learnt this problem."""
        self._fitted = fitted
        return self.learn(problem)

    def _learn(self, problem: Problem, x: Node) -> Node:
        fitted = self.__dict__.pop("_fitted", [])
        is_regression = problem.task == "regression"
        kinds = (MLPRegressor, TreesRegressor) if is_regression else (MLPClassifier, TreesClassifier)
        members = self.members or ([] if fitted else [kind() for kind in kinds])
        refuse_unblendable([*fitted, *members])
        given = problem
        if is_regression:  # a member's `huber_width` and own loss are meant for the real targets
            mean, spread = self._target_scale
            given = problem.with_targets(-mean / spread, 1 / spread)
        fresh = run_jobs([partial(member.seeded_copy(self._seed()).learn, given) for member in members])
        first, *others = everyone = [*fitted, *fresh]
        self._losses: tuple[Loss, Loss] | None = None
        if is_regression and not first.has_usual_loss and all(_estimand(one) == _estimand(first) for one in others):
            self._losses = first.objective(problem), first.asked_loss(given)
            problem = replace(problem, validation=None)  # equal shares, for least squares would pull towards the mean
        margin, self.weights_ = combined([member.learnt_(x) for member in everyone], problem)
        return margin

    def objective(self, problem: Problem) -> Loss:
        return self._losses[0] if self._losses else super().objective(problem)

    def asked_loss(self, problem: Problem) -> Loss:
        return self._losses[1] if self._losses else super().asked_loss(problem)


def _estimand(model: Model) -> Any:
    """Return the level of a quantile, or else the loss."""
    loss = getattr(model, "loss", "squared")
    return 0.5 if loss == "absolute" else model.quantile if loss == "quantile" else loss


def refuse_unblendable(members: Sequence[Any]) -> None:
    """Means and medians may be mixed, since all estimate the centre."""
    if any(not isinstance(one, Model) or isinstance(one, Structured) or bypassed_changes(one) for one in members):
        raise InputError("the members of a blend must be heplearn's estimators for tables, as they come.")
    estimands = [_estimand(member) for member in members if isinstance(member, Regressor)]
    if len({"centre" if one in ("squared", "huber", 0.5) else one for one in estimands}) > 1:
        raise InputError(
            "the members estimate different things, so their sum would mean nothing. "
            "Give them all the same `loss` and `quantile`."
        )


@dataclass(eq=False, repr=False, kw_only=True)
class BlendClassifier(Classifier, Blend):
    """A weighted sum of the logits of `members`, by default a network and trees."""


@dataclass(eq=False, repr=False, kw_only=True)
class BlendRegressor(Regressor, Blend):
    """A weighted sum of the predictions of `members`, by default a network and trees."""
