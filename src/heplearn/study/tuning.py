"""Searches a model's options with Optuna, on one fold's training and validation events."""

import itertools
import math
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import Field, model_validator

import heplearn
from heplearn.checkpoints import digest
from heplearn.cluster import shared, spread
from heplearn.errors import Diverged, InputError, needs_extra
from heplearn.models.base import Model
from heplearn.models.options import checked_options
from heplearn.models.problem import Problem
from heplearn.outputs import new_file
from heplearn.run.store import damaged, read_json, write_json
from heplearn.sections import Section, validated

MOST_TRIALS = 10_000
_DEFAULT_TRIALS = 40
_CHECKPOINTS = 20
_ROUND = 4


class Range(Section):
    low: int | float
    high: int | float
    log: bool = False

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if not self.low < self.high or (self.log and self.low <= 0):
            raise ValueError("`low` must be below `high`, and above 0 with `log`")
        return self


class Search(Section):
    """`space` gives each option a range or a list of values. Lists alone, with no budget, are a grid."""

    trials: Annotated[int, Field(ge=1, le=MOST_TRIALS)] | None = None
    seconds: Annotated[float, Field(gt=0)] | None = None
    space: dict[str, Range | Annotated[list[Any], Field(min_length=1)]] = Field(default_factory=dict)

    @property
    def is_grid(self) -> bool:
        return not (self.trials or self.seconds)

    def written_out(self) -> dict[str, Any]:
        return self.model_dump(exclude_none=True)


def _between(low: float, high: float, log: bool = True) -> Range:
    return Range(low=low, high=high, log=log)


_SPACES: dict[str, dict[str, Range | list[Any]]] = {
    "trees": {
        "learning_rate": _between(0.015, 0.15),
        "leaves": _between(4, 255),
        "min_leaf_events": _between(2, 300),
        "l2": _between(0.01, 100.0),
        "event_share": _between(0.5, 1.0, log=False),
        "feature_share": _between(0.3, 1.0, log=False),
    },
    "mlp": {
        "hidden": [(64, 64), (64, 64, 64), (128, 128), (128, 128, 128), (256, 256, 256)],
        "learning_rate": _between(0.001, 0.03),
        "weight_decay": _between(0.003, 1.0),
        "dropout": _between(0.01, 0.4, log=False),
    },
    "cnn": {"learning_rate": _between(0.0005, 0.01), "dropout": _between(0.01, 0.5, log=False), "residual": [0, 1]},
    "gnn": {"learning_rate": _between(0.001, 0.02), "width": [32, 64, 128], "rounds": [2, 3, 4]},
    "linear": {"l2": _between(0.01, 1000.0), "ridge": _between(0.001, 1000.0)},
    "fisher": {"shrinkage": _between(1e-6, 1.0)},
    "likelihood": {"whiten": [False, True], "smoothing": _between(0.2, 5.0)},
}


def split_search(kind: str, estimator: type, options: dict[str, Any]) -> tuple[dict[str, Any], Search | None]:
    """Take the search out of a model's options: `tune`, and any list of values where one value belongs."""
    given = options.get("tune")
    listed = {
        name: values for name, values in options.items() if name != "tune" and _is_choice(estimator, name, values)
    }
    fixed = {name: value for name, value in options.items() if name != "tune" and name not in listed}
    if given in (None, False) and not listed:
        return fixed, None
    search = validated(Search, {} if given in (None, False, True) else given, "tune")
    space = search.space | listed
    if search.is_grid and not (space and all(isinstance(values, list) for values in space.values())):
        search.trials = _DEFAULT_TRIALS
    if not search.is_grid and not search.space:
        space = {
            name: values
            for name, values in _SPACES.get(kind, {}).items()
            if name not in fixed and hasattr(estimator, name)
        } | space
    if not space:
        raise InputError("there is nothing to tune. Give `tune` a `space`.")
    search.space = {name: _checked(estimator, name, values) for name, values in space.items()}
    if search.is_grid and math.prod(len(v) for v in search.space.values() if isinstance(v, list)) > MOST_TRIALS:
        raise InputError(f"the grid has over {MOST_TRIALS:,} points. Give `tune: {{trials: N}}` to sample it.")
    _optuna()
    return fixed, search


def _is_choice(estimator: type, name: str, values: Any) -> bool:
    try:
        checked_options(estimator, {name: values})
    except InputError:
        return isinstance(values, list) and len(values) > 1
    return False


def _checked(estimator: type, name: str, values: Range | list[Any]) -> Range | list[Any]:
    """Check every value, and give it the option's own type, which decides whether a range is of integers."""
    listed = [values.low, values.high] if isinstance(values, Range) else values
    typed = [checked_options(estimator, {name: value})[name] for value in listed]
    return Range(low=typed[0], high=typed[1], log=values.log) if isinstance(values, Range) else typed


def _optuna() -> Any:
    with needs_extra("tune", "tuning"):
        import optuna
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    return optuna


@dataclass(frozen=True)
class Trial:
    """`drawn` is what Optuna drew: a number, or a place in a list. A pruned trial has no `loss`."""

    drawn: dict[str, Any]
    loss: float | None
    checkpoints: list[tuple[int, float]]
    seconds: float


@dataclass(frozen=True)
class Tuned:
    trials: list[Trial]
    options: dict[str, Any]


@dataclass(frozen=True)
class Journal:
    """Finished trials on disk, named by a digest of the events and settings that they are valid for.

    They lie in `folder` while a study runs, and so outlast an interruption, and then in the run's `final`.
    """

    folder: Path
    final: Path
    _written: set[Path] = field(default_factory=set)

    def read(self, key: str) -> list[Trial]:
        for path in (self.folder / f"{key}.json", self.final / f"{key}.json"):
            if path.exists():
                with damaged(path):
                    return [Trial(**trial) for trial in read_json(path)]
        return []

    def write(self, key: str, trials: list[Trial]) -> None:
        with new_file(self.folder / f"{key}.json", overwrite=True) as scratch:
            write_json(scratch, [asdict(trial) for trial in trials])
        self._written.add(self.folder / f"{key}.json")

    def close(self) -> None:
        for path in self._written:
            self.final.mkdir(exist_ok=True)
            path.replace(self.final / path.name)
        if self._written and not any(self.folder.iterdir()):
            self.folder.rmdir()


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
        optuna = _optuna()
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
        search, key = self._search, self._digest()
        grid = (
            list(itertools.product(*(range(len(v)) for v in search.space.values() if isinstance(v, list))))
            if search.is_grid
            else []
        )
        count, seconds = (
            search.trials or len(grid) or MOST_TRIALS,
            (search.seconds or math.inf) * seconds_share,
        )
        trials, best = (journal.read(key) if journal else [])[:count], None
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

    def _digest(self) -> str:
        settings = (
            heplearn.__version__,
            sorted(self._estimator.get_params(deep=False).items()),
            self._search.space,
            self._search.is_grid,
        )
        parts = filter(None, (self._problem.train, self._problem.validation))
        return digest(
            settings,
            self._problem.events,
            [digest(block.x, block.y, block.w) for part in parts for block in part.blocks()],
        )

    def _options(self, drawn: dict[str, Any]) -> dict[str, Any]:
        space = self._search.space
        return {
            name: values[value] if isinstance(values := space[name], list) else value for name, value in drawn.items()
        }

    def _study(self, trials: list[Trial], number: int = 0) -> Any:
        """Seeded by the trial's number, so that a resumed search draws what an unbroken one would."""
        optuna = _optuna()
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
        return model.learn(replace(self._problem, watch=watch, checkpoints=None))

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
