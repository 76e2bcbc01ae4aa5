"""Gradient-boosted trees. LightGBM grows them, and they are kept as a Forest."""

from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from heplearn.errors import InputError
from heplearn.learn.objectives import Objective
from heplearn.metrics import effective_size
from heplearn.models.base import Classifier, Model, Regressor
from heplearn.models.boosting import common_parameters, forest_program, watch_for_cancel
from heplearn.models.calibration import calibrated
from heplearn.models.losses import RegressionLoss
from heplearn.models.options import AUTO, Auto, Count, NotNegative, Positive, Rate, Share, settled
from heplearn.models.problem import Curve, Part, Problem
from heplearn.program import Node

_CURVE_EVERY = 20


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

    def _validation_share(self) -> float:
        return self.validation if self.patience else 0.0

    def _parameters(self, problem: Problem) -> dict[str, Any]:
        events = len(problem.train)
        leaves = np.clip(24 * (effective_size(problem.train.w) / 12_000) ** 0.45, 6, 255)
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
        boosters = [booster for booster, _ in grown]
        margin = forest_program(boosters, problem.features, 1 if is_regression else problem.outputs)(x)
        return calibrated(margin, problem) if self.patience else margin

    def _grow(self, problem: Problem, target: int | None) -> tuple[Any, Curve]:
        import lightgbm as lgb

        parameters = self._parameters(problem)
        self.leaves_ = parameters["num_leaves"]

        def dataset(part: Part, reference: Any = None) -> Any:
            values = part.x.astype(np.float32, copy=False)
            values = np.where(np.isinf(values), np.nan, values) if np.isinf(values).any() else values
            y = part.y if target is None else part.y[:, target]
            return lgb.Dataset(values, y, weight=part.w, reference=reference, params=parameters).construct()

        train = dataset(problem.train)
        booster = lgb.Booster(parameters, train)
        if problem.validation is not None:
            booster.add_valid(dataset(problem.validation, train), "validation")
        can_stop = self.patience is not None and problem.validation is not None
        rounds = settled(self.rounds, 3000 if can_stop else 200)
        steps, train_losses, losses, best = [], [], [], 0
        for done in range(1, rounds + 1):
            watch_for_cancel(None)
            booster.update()
            losses += [float(result[2]) for result in booster.eval_valid()]
            # Gains too small to matter do not count, or separable classes would never stop.
            if not can_stop or done == 1 or losses[-1] < losses[best - 1] - 1e-6:
                best = done
            is_last = done == rounds or done - best >= (self.patience or rounds)
            if done == 1 or done % _CURVE_EVERY == 0 or is_last:
                if problem.watch and losses and not target:
                    problem.watch(done * parameters["learning_rate"] / 20, losses[-1])
                steps.append(done)
                train_losses.append(float(booster.eval_train()[0][2]))
            if is_last:
                break
        booster.best_iteration = best
        booster.free_dataset()
        return booster, Curve("round", steps, train_losses, [losses[i - 1] for i in steps if losses], best)


@dataclass(eq=False, repr=False, kw_only=True)
class TreesClassifier(Classifier, _Trees):
    """Gradient-boosted trees for two or more classes. docs/models.md lists the options."""


@dataclass(eq=False, repr=False, kw_only=True)
class TreesRegressor(Regressor, RegressionLoss, _Trees):
    """Gradient-boosted trees for one or more targets. docs/models.md lists the options."""
