"""Grows one forest with LightGBM, in stages. Each starts from scores alone, so a checkpoint can fall between two."""

from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np

from heplearn.arrays import Array
from heplearn.models.boosting import dataset, forest_program
from heplearn.models.problem import Curve, Problem
from heplearn.parallel import stop_if_cancelled

STAGE_WORK = 2e9  # events × rounds
_FEWEST_ROUNDS_A_STAGE = 50
_CURVE_EVERY = 20


@dataclass
class _Growth:
    """`stages` are LightGBM's texts, and `losses` those of the validation events in each round."""

    stages: list[str] = field(default_factory=list)
    losses: list[float] = field(default_factory=list)
    steps: list[int] = field(default_factory=list)
    train_losses: list[float] = field(default_factory=list)
    done: int = 0
    best: int = 0
    kept: list[str] = field(default_factory=list)
    is_finished: bool = False


def grow(
    problem: Problem, target: int | None, parameters: dict[str, Any], rounds: int, patience: int | None
) -> tuple[list[str], Curve]:
    """Return the stages up to the best round."""
    checkpoint = problem.checkpoint(target, parameters | {"num_threads": 0}, rounds, patience)
    growth = _Growth(**saved[0]) if checkpoint and (saved := checkpoint.load()) else _Growth()
    grower = None if growth.is_finished else _Grower(problem, target, parameters, growth)
    while grower and not growth.is_finished:
        grower.add_stage(rounds, patience)
        if checkpoint:
            checkpoint.save(asdict(growth), [])
    losses = [growth.losses[i - 1] for i in growth.steps if growth.losses]
    return growth.kept, Curve("round", growth.steps, growth.train_losses, losses, growth.best)


class _Grower:
    def __init__(self, problem: Problem, target: int | None, parameters: dict[str, Any], growth: _Growth) -> None:
        self._problem, self._target, self._parameters, self._growth = problem, target, parameters, growth
        self._sets = [dataset(problem, problem.train, target, parameters)]
        if problem.validation is not None:
            self._sets.append(dataset(problem, problem.validation, target, parameters, self._sets[0]))
        self._scored = 0

    def _booster(self) -> Any:
        import lightgbm as lgb

        problem, stages = self._problem, self._growth.stages
        for text in stages[self._scored :]:
            program = forest_program([[text]], problem.features, self._parameters["num_class"])
            for binned, parts in zip(self._sets, (problem.training_parts(), [problem.validation]), strict=False):
                scores: Array = np.concatenate(
                    [program.run(part.table, part.rows) for part in parts if part is not None]
                )
                scores = scores[:, 0] if scores.shape[1] == 1 else scores
                before = binned.get_init_score()
                binned.set_init_score(scores if before is None else scores + before)
        self._scored = len(stages)
        seeds = dict.fromkeys(
            ["bagging_seed", "feature_fraction_seed"], (self._parameters["seed"] + len(stages)) % 2**31
        )
        booster = lgb.Booster(self._parameters | (seeds if stages else {}), self._sets[0])
        for validation in self._sets[1:]:
            booster.add_valid(validation, "validation")
        return booster

    def add_stage(self, rounds: int, patience: int | None) -> None:
        growth, booster, watch = self._growth, self._booster(), self._problem.watch
        start, losses = growth.done, growth.losses
        while not growth.is_finished and growth.done - start < max(
            STAGE_WORK / self._problem.events, _FEWEST_ROUNDS_A_STAGE
        ):
            stop_if_cancelled()
            booster.update()
            done = growth.done = growth.done + 1
            losses += [float(result[2]) for result in booster.eval_valid()]
            # Gains too small to matter do not count, or separable classes would never stop.
            if not patience or done == 1 or losses[-1] < losses[growth.best - 1] - 1e-6:
                growth.best = done
            growth.is_finished = done == rounds or done - growth.best >= (patience or rounds)
            if done == 1 or done % _CURVE_EVERY == 0 or growth.is_finished:
                if watch and losses and not self._target:
                    watch(done * self._parameters["learning_rate"] / 20, losses[-1])
                growth.steps.append(done)
                growth.train_losses.append(float(booster.eval_train()[0][2]))
        if growth.best > start:
            growth.kept = [*growth.stages, booster.model_to_string(growth.best - start)]
        growth.stages = [] if growth.is_finished else [*growth.stages, booster.model_to_string()]
