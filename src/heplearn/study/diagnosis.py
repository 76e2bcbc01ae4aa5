"""What limits a model: its events, or its size. It uses the first fold, and no test events."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from scipy.special import ndtri

from heplearn.arrays import Array
from heplearn.metrics import weighted_mean
from heplearn.models.base import Model
from heplearn.models.problem import Part, Problem
from heplearn.models.resampling import BiasVariance, decompose
from heplearn.parallel import run_jobs

_SHARES = (1 / 16, 1 / 8, 1 / 4, 1 / 2)
_RESAMPLES = 5
_MOST_SCORED = 50_000
_WORTHWHILE, _LARGE = 0.005, 0.05  # of the loss
_CHANCE = 0.023  # of advice that rests on luck: two errors


@dataclass(frozen=True)
class Point:
    """`size` counts events, leaves or parameters. `losses` are those of each validation event."""

    size: int
    options: dict[str, Any]
    train: float
    validation: float
    losses: Array


@dataclass(frozen=True)
class Diagnosis:
    by_events: list[Point]
    by_size: dict[str, list[Point]]
    split: BiasVariance | None
    advice: str


def diagnose(model: Model, problem: Problem, seed: int) -> Diagnosis:
    """`model` has learnt `problem`. Every loss is the model's own, with the weights of training."""
    rng, train = np.random.default_rng(seed), problem.train
    standard = problem.with_targets(*problem.target_scale()) if problem.task == "regression" else problem
    assert problem.validation is not None and standard.validation is not None
    validation, loss = standard.validation.sample(_MOST_SCORED), model.objective(standard)

    def outputs(fitted: Model, events: Part) -> Array:
        if problem.task != "regression":
            return fitted.learnt_.run(events.table, events.rows)
        mean, spread = problem.target_scale()
        return (fitted.program_.run(events.table, events.rows) - mean) / spread

    def fit(chosen: Array, factors: Any = 1, **options: Any) -> Model:
        part = train[chosen]
        factors = factors / np.mean(part.w * factors)
        part = replace(part, w=part.w * factors, signed=None if part.signed is None else part.signed * factors)
        return model.seeded_copy(seed).set_params(**options).learn(replace(problem, train=part))

    def point(chosen: Array, size: int, options: dict[str, Any]) -> Point:
        fitted = fit(chosen, **options) if options or len(chosen) < len(train) else model
        seen = standard.train[chosen].sample(_MOST_SCORED)
        own, held = (np.asarray(loss(outputs(fitted, events), events.y)) for events in (seen, validation))
        return Point(size, options, np.average(own, weights=seen.w), np.average(held, weights=validation.w), held)

    def resampled(counts: Array) -> Array:
        fitted = fit(np.flatnonzero(counts), counts[counts > 0])
        return (
            outputs(fitted, validation)
            if problem.task == "regression"
            else fitted.program_.run(validation.table, validation.rows)
        )

    def has_all_classes(chosen: Array) -> bool:
        return len(chosen) >= 10 and (
            problem.task == "regression" or len(np.unique(train.y[chosen])) == len(problem.priors)
        )

    # Events are drawn whole, with all their rows.
    everyone = np.arange(len(train))
    event = everyone if problem.units is None else np.unique(problem.units[train.rows], return_inverse=True)[1]
    count = event.max() + 1
    place = np.argsort(rng.permutation(count))[event]
    subsets = [chosen for share in _SHARES if has_all_classes(chosen := np.flatnonzero(place < round(share * count)))]
    by_events = run_jobs([partial(point, chosen, len(chosen), {}) for chosen in [*subsets, everyone]])
    own_size, families = _sizes(model, problem)
    by_size = {name: run_jobs([partial(point, everyone, *case) for case in cases]) for name, cases in families.items()}
    draws = [
        counts for _ in range(_RESAMPLES) if has_all_classes(np.flatnonzero(counts := rng.poisson(size=count)[event]))
    ]
    split = None
    if len(draws) > 1 and (problem.task == "regression" or model.gives_probability):
        classes = np.arange(problem.outputs) if problem.outputs > 1 else 1
        truth = validation.y if problem.task == "regression" else validation.y[:, None] == classes
        split = decompose(run_jobs([partial(resampled, counts) for counts in draws]), truth, validation.w)
    units = None if problem.units is None else problem.units[validation.rows]
    return Diagnosis(by_events, by_size, split, advise(by_events, by_size, own_size, validation.w, units))


def _sizes(model: Model, problem: Problem) -> tuple[int, dict[str, list[tuple[int, dict[str, Any]]]]]:
    """Return the model's own size, and the sizes and options to try, by family."""

    def parameters(hidden: Any) -> int:
        widths = np.array([problem.features, *hidden, problem.outputs])
        return int((widths[:-1] + 1) @ widths[1:])

    if hasattr(model, "leaves_"):
        return model.leaves_, {
            "leaves": [(count, {"leaves": count, "depth": None}) for count in (2, 4, 8, 16, 32, 64, 128)]
        }
    if hasattr(model, "hidden") and model.network is None:
        shapes = {"wide: 1 layer": [[8], [64], [512]], "deep: 4 layers": [[8] * 4, [48] * 4, [192] * 4]}
        return parameters(model.hidden), {
            name: [(parameters(h), {"hidden": h}) for h in own] for name, own in shapes.items()
        }
    return 0, {}


def advise(
    by_events: list[Point], by_size: dict[str, list[Point]], own_size: int, w: Array, units: Array | None
) -> str:
    """`w` and `units` are the weights and the events of the validation rows."""
    current, sizes = by_events[-1], [one for family in by_size.values() for one in family]
    advice, could_hide = [], 0.0

    def gain(better: Point, worse: Point, tried: int = 1) -> float:
        """The share of the loss that is saved, or 0 if that is small or could be luck among those tried."""
        nonlocal could_hide
        value, error = np.divide(weighted_mean(worse.losses - better.losses, w, units), abs(worse.validation) or 1)
        most_luck = -ndtri(_CHANCE / tried) * error
        could_hide = max(could_hide, value + most_luck)
        return float(value) if value > max(most_luck, _WORTHWHILE) else 0.0

    best = min(sizes, key=lambda one: one.validation, default=current)
    if saved := gain(best, current, len(sizes) or 1):
        setting = ", ".join(f"{key}: {value}" for key, value in best.options.items() if value)
        advice.append(
            f"Use a {'larger' if best.size > own_size else 'smaller'} model: `{setting}` lowers the "
            f"validation loss by {saved:.1%}."
        )
    if len(by_events) > 1 and (saved := gain(current, by_events[-2])):
        advice.append(f"More events would help: their last doubling lowered the validation loss by {saved:.1%}.")
    if advice:
        return " ".join(advice)
    if could_hide > _LARGE or len(by_events) < 2:
        return f"There are too few events to tell whether more events{' or another size' * bool(by_size)} would help."
    limit = "more events would not help; try a more flexible model"
    if by_size:
        limit = "neither more events nor another size would clearly help; look for better features"
    return f"As far as the validation events show, {limit}."
