"""What limits a model: its events, or its size. It uses the first fold, and no test events."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from heplearn.arrays import Array
from heplearn.metrics import weighted_mean
from heplearn.models.base import Model
from heplearn.models.problem import Part, Problem
from heplearn.models.resampling import BiasVariance, decompose
from heplearn.parallel import run_jobs

_SHARES = (1 / 16, 1 / 8, 1 / 4, 1 / 2)
_RESAMPLES = 5
_MOST_SCORED = 50_000
_WORTHWHILE = 0.005  # of the loss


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
        w = part.w * factors
        return (
            model.seeded_copy(seed).set_params(**options).learn(replace(problem, train=replace(part, w=w / w.mean())))
        )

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

    order = rng.permutation(len(train))
    subsets = [
        chosen for share in (*_SHARES, 1) if has_all_classes(chosen := np.sort(order[: round(share * len(order))]))
    ]
    by_events = run_jobs([partial(point, chosen, len(chosen), {}) for chosen in subsets or [order]])
    own_size, families = _sizes(model, problem)
    by_size = {
        name: run_jobs([partial(point, np.sort(order), *case) for case in cases]) for name, cases in families.items()
    }
    draws = [
        counts for _ in range(_RESAMPLES) if has_all_classes(np.flatnonzero(counts := rng.poisson(size=len(train))))
    ]
    split = None
    if len(draws) > 1 and (problem.task == "regression" or model.gives_probability):
        classes = np.arange(problem.outputs) if problem.outputs > 1 else 1
        truth = validation.y if problem.task == "regression" else validation.y[:, None] == classes
        split = decompose(run_jobs([partial(resampled, counts) for counts in draws]), truth, validation.w)
    return Diagnosis(by_events, by_size, split, _advice(by_events, by_size, own_size, validation.w))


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


def _advice(by_events: list[Point], by_size: dict[str, list[Point]], own_size: int, w: Array) -> str:
    def gain(better: Point, worse: Point) -> float:
        """The share of the loss that is saved, or 0 if that is small or could be chance."""
        value, error = weighted_mean(worse.losses - better.losses, w)
        return value / worse.validation if value > max(2 * error, _WORTHWHILE * worse.validation) else 0.0

    own, advice = by_events[-1], []
    best = min((one for family in by_size.values() for one in family), key=lambda one: one.validation, default=own)
    if saved := gain(best, own):
        setting = ", ".join(f"{key}: {value}" for key, value in best.options.items() if value)
        advice.append(
            f"Use a {'larger' if best.size > own_size else 'smaller'} model: `{setting}` lowers the "
            f"validation loss by {saved:.1%}."
        )
    if len(by_events) > 1 and (saved := gain(own, by_events[-2])):
        advice.append(f"More events would help: their last doubling lowered the validation loss by {saved:.1%}.")
    limit = "more events would not help; try a more flexible model"
    if by_size:
        limit = "neither more events nor another size would clearly help; look for better features"
    return " ".join(advice) or f"As far as the validation events show, {limit}."
