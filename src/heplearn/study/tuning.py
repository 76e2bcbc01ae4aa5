"""Searches a model's options with Optuna, on one fold's training and validation events."""

import itertools
import math
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from heplearn.checkpoints import digest
from heplearn.cluster import shared, spread
from heplearn.errors import Diverged, InputError
from heplearn.models.base import Model
from heplearn.models.problem import Problem
from heplearn.models.subclasses import described
from heplearn.study.journal import Journal, Trial
from heplearn.study.search import MOST_TRIALS, Search, load_optuna

_CHECKPOINTS = 20
_ROUND = 4


@dataclass(frozen=True)
class Tuned:
    trials: list[Trial]
    options: dict[str, Any]


class _Pruned(Exception):
    pass


class Tuner:
    def __init__(self, estimator: Model, search: Search, problem: Problem, seed: int) -> None:
        self._estimator, self._search, self._problem, self._seed = (
            estimator.seeded_copy(seed),
            search,
            problem,
            seed,
        )
        optuna = load_optuna()
        self._distributions = {
            name: optuna.distributions.CategoricalDistribution(range(len(values)))
            if isinstance(values, list)
            else (
                optuna.distributions.IntDistribution
                if isinstance(values.low, int)
                else optuna.distributions.FloatDistribution
            )(values.low, values.high, log=values.log)
            for name, values in search.space.items()
        }

    def tune(self, seconds_share: float, journal: Journal | None) -> tuple[Model, Tuned]:
        """Return the best model. Outside a grid, the first trial is the model as it was given."""
        search = self._search
        settings = described(self._estimator, list(search.space.items()), search.is_grid, self._seed)
        key = digest(self._problem.digest(), settings or list(search.space))
        grid = (
            list(itertools.product(*(range(len(v)) for v in search.space.values() if isinstance(v, list))))
            if search.is_grid
            else []
        )
        count, seconds = (
            search.trials or len(grid) or MOST_TRIALS,
            (search.seconds or math.inf) * seconds_share,
        )
        trials, best = (journal.read(key) if journal and settings else [])[:count], None
        common = shared(self)

        def has_time() -> bool:
            return sum(trial.seconds for trial in trials) < seconds

        while len(trials) < count and has_time():
            # The trials of a round know only those of earlier rounds, so a cluster can run them at once.
            first = len(trials) // _ROUND * _ROUND
            earlier, numbers = (
                [] if grid else trials[:first],
                range(len(trials), count if grid else min(first + _ROUND, count)),
            )
            drawn = (dict(zip(search.space, grid[i], strict=True)) if grid else self._draw(earlier, i) for i in numbers)
            for model, trial in spread(Tuner._try, ((own, earlier) for own in drawn), common):
                trials.append(trial)
                best = model if trial is _best(trials) else best
                if journal:
                    journal.write(key, trials)
                if not has_time():
                    break
        if journal:
            journal.write(key, trials)
        if _best(trials).loss is None:
            raise InputError("training diverged in every trial. Search lower values of `learning_rate`.")
        options = self._options(_best(trials).drawn)
        return best or self._fit(options, None), Tuned(trials, options)

    def _options(self, drawn: dict[str, Any]) -> dict[str, Any]:
        space = self._search.space
        return {
            name: values[value] if isinstance(values := space[name], list) else value for name, value in drawn.items()
        }

    def _study(self, trials: list[Trial], number: int = 0) -> Any:
        """Seeded by the trial's number, so that a resumed search draws what an unbroken one would."""
        optuna = load_optuna()
        sampler = optuna.samplers.TPESampler(seed=(self._seed + number) % 2**32, n_startup_trials=8)
        study = optuna.create_study(
            sampler=sampler, pruner=optuna.pruners.PercentilePruner(75, n_startup_trials=4, n_warmup_steps=4)
        )
        states = optuna.trial.TrialState
        study.add_trials(
            optuna.trial.create_trial(
                state=states.PRUNED if trial.loss is None else states.COMPLETE, value=trial.loss, params=trial.drawn,
                distributions={name: self._distributions[name] for name in trial.drawn},
                intermediate_values=dict(trial.checkpoints),
            )
            for trial in trials
        )  # fmt: skip
        return study

    def _draw(self, trials: list[Trial], number: int) -> dict[str, Any]:
        return dict(self._study(trials, number).ask(self._distributions).params) if number else {}

    def _fit(self, options: dict[str, Any], watch: Callable[[float, float], None] | None) -> Model:
        model: Model = self._estimator.seeded_copy(self._seed).set_params(**options)
        return model.learn(replace(self._problem, watch=watch, checkpoints=None, folds=1))

    def _try(self, job: tuple[dict[str, Any], list[Trial]]) -> tuple[Model | None, Trial]:
        drawn, earlier = job
        start, running, checkpoints = time.perf_counter(), self._study(earlier).ask(), dict[int, float]()

        def watch(progress: float, loss: float) -> None:
            if (step := int(progress * _CHECKPOINTS)) not in checkpoints and math.isfinite(loss):
                checkpoints[step] = loss
                running.report(loss, step)
                if running.should_prune():
                    raise _Pruned

        model, loss = None, None
        try:
            model = self._fit(self._options(drawn), watch)
            loss = model.mean_loss(self._problem)
        except (_Pruned, Diverged):
            pass
        return model, Trial(drawn, loss, list(checkpoints.items()), time.perf_counter() - start)


def _best(trials: list[Trial]) -> Trial:
    return min(trials, key=lambda trial: math.inf if trial.loss is None else trial.loss)
