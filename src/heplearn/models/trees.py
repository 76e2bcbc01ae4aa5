"""Gradient-boosted trees. LightGBM grows them, and they are kept as a Forest."""

from dataclasses import dataclass
from typing import Annotated, Any, ClassVar

import numpy as np
from pydantic import Field

from heplearn.errors import InputError
from heplearn.learn.objectives import Objective
from heplearn.metrics import effective_size
from heplearn.models.base import Classifier, Model, Regressor
from heplearn.models.boosting import common_parameters, forest_program
from heplearn.models.calibration import calibrated
from heplearn.models.growing import grow
from heplearn.models.losses import RegressionLoss
from heplearn.models.options import AUTO, Auto, Count, NotNegative, Positive, Rate, Share, settled
from heplearn.models.problem import Curve, Problem
from heplearn.program import Node


@dataclass(eq=False, repr=False, kw_only=True)
class _Trees(Model):
    rounds: Count | Auto = AUTO
    learning_rate: Positive | Auto = AUTO
    leaves: Annotated[int, Field(ge=2, le=4096)] | Auto = AUTO
    depth: Count | None = None
    min_leaf_events: Count | Auto = AUTO
    l2: NotNegative = 1.0
    event_share: Share = 0.8
    feature_share: Share = 0.8
    patience: Count | None = 50
    validation: Rate = 0.15
    random_state: Any = None

    can_stream: ClassVar[bool] = True

    def _validation_share(self) -> float:
        return self.validation if self.patience else 0.0

    def _parameters(self, problem: Problem) -> dict[str, Any]:
        events = problem.events
        leaves = np.clip(24 * (effective_size(problem.train.w) * events / len(problem.train) / 12_000) ** 0.45, 6, 255)
        loss = self.objective(problem)
        if not isinstance(loss, Objective):
            raise InputError("trees take only the built-in losses. Give your own to an MLP or a linear model.")
        rate = np.clip(0.025 * max(events / 20_000, 1) ** 0.35 * problem.outputs**0.5, 0, 0.15).item()
        return common_parameters(self._seed()) | {
            "objective": {"logistic": problem.task, "squared": "l2", "absolute": "l1"}.get(loss.name, loss.name),
            "alpha": float(np.mean(loss.parameter or 0.5)),
            "num_class": problem.outputs if problem.task == "multiclass" else 1,
            "learning_rate": settled(self.learning_rate, rate),
            "num_leaves": settled(self.leaves, min(2**self.depth, 4096) if self.depth else round(leaves)),
            "max_depth": self.depth or -1,
            "min_data_in_leaf": settled(self.min_leaf_events, int(np.clip(events // 25, 1, 20))),
            "max_bin": 127 if events < 50_000 and problem.task != "regression" else 255,
            "min_data_in_bin": 1 if events < 1000 else 3,
            "lambda_l2": self.l2,
            "bagging_fraction": self.event_share if events >= 20 else 1.0,
            "bagging_freq": 1,
            "feature_fraction_bynode": self.feature_share,
        }

    def _learn(self, problem: Problem, x: Node) -> Node:
        is_regression = problem.task == "regression"
        grown = [self._grow(problem, target) for target in (range(problem.outputs) if is_regression else [None])]
        self.curve_ = grown[0][1]
        margin = forest_program(
            [stages for stages, _ in grown], problem.features, 1 if is_regression else problem.outputs
        )(x)
        return calibrated(margin, problem) if self.patience else margin

    def _grow(self, problem: Problem, target: int | None) -> tuple[list[str], Curve]:
        parameters = self._parameters(problem)
        self.leaves_ = parameters["num_leaves"]
        patience = self.patience if problem.validation is not None else None
        return grow(problem, target, parameters, settled(self.rounds, 3000 if patience else 200), patience)


@dataclass(eq=False, repr=False, kw_only=True)
class TreesClassifier(Classifier, _Trees):
    """Gradient-boosted trees for two or more classes. docs/models.md lists the options."""


@dataclass(eq=False, repr=False, kw_only=True)
class TreesRegressor(Regressor, RegressionLoss, _Trees):
    """Gradient-boosted trees for one or more targets. docs/models.md lists the options."""
