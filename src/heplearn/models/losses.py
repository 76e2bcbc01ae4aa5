"""The options by which a model is given another loss."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field

from heplearn.arrays import Array
from heplearn.learn.objectives import Loss, Objective
from heplearn.models.base import Model
from heplearn.models.options import AUTO, Auto, Positive, settled
from heplearn.models.problem import Problem


@dataclass(eq=False, repr=False, kw_only=True)
class ClassLoss(Model):
    loss: Literal["logistic", "hinge", "squared_hinge", "exponential"] | Callable[..., Any] = "logistic"

    def objective(self, problem: Problem) -> Loss:
        return Objective(self.loss) if isinstance(self.loss, str) else self.loss


@dataclass(eq=False, repr=False, kw_only=True)
class RegressionLoss(Model):
    """`huber_width` is in the target's units."""

    loss: Literal["squared", "absolute", "huber", "quantile"] | Callable[..., Any] = "squared"
    quantile: Annotated[float, Field(gt=0, lt=1)] = 0.5
    huber_width: Positive | Auto = AUTO

    def objective(self, problem: Problem) -> Loss:
        if not isinstance(self.loss, str):
            return _InTargetUnits(self.loss, *(tuple(array.tolist()) for array in self._target_scale))
        if self.loss != "huber":
            return Objective(self.loss, (self.quantile,))
        return Objective("huber", tuple(self._huber_widths(problem).tolist()))

    def _huber_widths(self, standardised: Problem) -> Array:
        y, spread = standardised.train.sample().y, self._target_scale[1]
        typical = np.median(np.abs(y - np.median(y, axis=0)), axis=0)
        return settled(self.huber_width, np.where(typical > 0, typical / 2, 0.3) * spread) / spread

    def asked_loss(self, problem: Problem) -> Loss:
        if not isinstance(self.loss, str):
            return self.loss
        if self.loss != "huber":
            return self.objective(problem)
        widths = self._huber_widths(problem.with_targets(*self._target_scale))
        return Objective("huber", tuple((widths * self._target_scale[1]).tolist()))


@dataclass(frozen=True)
class _InTargetUnits:
    """Models learn standardised targets, but a user's loss is written for the real ones."""

    loss: Loss
    mean: tuple[float, ...]
    spread: tuple[float, ...]

    def __call__(self, outputs: Any, y: Any) -> Any:
        mean, spread = np.array(self.mean, np.float32), np.array(self.spread, np.float32)
        return self.loss(outputs * spread + mean, y * spread + mean)
