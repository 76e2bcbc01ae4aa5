"""A study from start to end."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import astuple
from functools import partial
from pathlib import Path

import numpy as np

from heplearn.errors import InputError, listing
from heplearn.metrics import Estimate
from heplearn.metrics.weighted import quadrature
from heplearn.models.blend import Blend
from heplearn.models.cuts import CutsClassifier
from heplearn.models.linear import LinearRegression
from heplearn.models.weights import Cancellation
from heplearn.parallel import run_jobs
from heplearn.run.config import Config
from heplearn.run.encoding import Encoding
from heplearn.study import inputs, overtraining, sculpting
from heplearn.study.diagnosis import Diagnosis, diagnose
from heplearn.study.dividing import divide
from heplearn.study.elements import by_element
from heplearn.study.events import Events
from heplearn.study.figures import averaged, figures, pooled, shortfall
from heplearn.study.fitting import Fit, Fitter
from heplearn.study.loading import load_events
from heplearn.study.log import Log
from heplearn.study.pictures import take_pictures
from heplearn.study.plans import make_plans, refuse_unfit
from heplearn.study.results import ModelResult, Results
from heplearn.study.tuning import Journal
from heplearn.study.working_point import signal_samples, working_point


def conduct(config: Config, folder: Path, log: Log, journal: Journal | None = None) -> Results:
    """Run the study. Whatever the config left open is written into it."""
    if config.task == "exploration":
        raise InputError("to explore events, use `heplearn explore`.")
    plans = make_plans(config)
    events, folds, place = divide(load_events(config, folder, log), config, log)
    if config.level != "graph":
        events, folds, place = by_element(events, folds, place, config)
    refuse_unfit(plans, events)
    _refuse_clashing_names(events, list(plans), config)
    masses = {plan.decorrelate for plan in plans.values()}.difference(config.features or ())
    events = events.with_extra({name: text for name, text in config.spectators.items() if name in masses})
    gaps = inputs.count_gaps(events, config.missing, log)
    correlations = inputs.correlations(events, config.missing, log)
    fitter = Fitter(config, events, folds, log, journal)
    fits = fitter.fit(plans)
    cancellation = _summarise(list(fitter.cancellations.values()), log)
    for name, own in fits.items():
        for caution in own[0].model.cautions_ if own[0].model else ():
            log.warn(f"Model {name!r}: {caution}")
    diagnoses = _diagnoses(fitter, fits, config, log) if config.diagnose else {}
    del fitter

    log.begin("Evaluating")
    jobs = [partial(_evaluate, name, own, events, config) for name, own in fits.items()]
    models = dict(zip(fits, run_jobs(jobs), strict=True))
    best = _choose(events, fits, range(len(folds)))
    choices = [_choose(events, fits, [k]) for k in range(len(folds))]
    chosen = [fits[name][k] for k, name in enumerate(choices)]
    chosen_figures = figures(events, pooled([fit.test for fit in chosen]), chosen[0].is_bounded)
    importance = {} if fits[best][0].network else inputs.permutation_importance(events, fits[best], config.seed)
    nets = {name: own[0] for name, own in fits.items() if config.image}
    pictures = {name: take_pictures(events, fit, fit.network) for name, fit in nets.items() if fit.network}
    return Results(
        config, events, folds, place, models, best, choices, chosen_figures, importance, correlations, gaps,
        cancellation, diagnoses, inputs.score_grid(events, fits, config.missing), pictures, log,
    )  # fmt: skip


def _diagnoses(fitter: Fitter, fits: dict[str, list[Fit]], config: Config, log: Log) -> dict[str, Diagnosis]:
    """Diagnose the models that minimise a loss themselves."""
    models = {
        name: own[0].model
        for name, own in fits.items()
        if hasattr(own[0].model, "patience") and not (own[0].decorrelated or own[0].network)
    }
    if not models:
        log.warn("`diagnose` needs a model of type trees, mlp or linear.")
    log.begin("Diagnosing")
    problem = fitter.pose(0)
    return {name: diagnose(model, problem, config.seed) for name, model in models.items() if model}


def _coefficients(fits: list[Fit], names: list[str]) -> dict[str, Estimate]:
    """Return those of the first fold's least-squares fit of one target."""
    model = fits[0].model
    if (
        not isinstance(model, LinearRegression)
        or not hasattr(model, "coef_error_")
        or model.pca
        or len(model.coef_) > 1
    ):
        return {}
    values, errors = np.append(model.intercept_, model.coef_), np.append(model.intercept_error_, model.coef_error_)
    return {name: Estimate(*pair) for name, *pair in zip(["(intercept)", *names], values, errors, strict=True)}


def _refuse_clashing_names(events: Events, models: list[str], config: Config) -> None:
    names = [
        "sample",
        "file",
        "entry",
        "weight",
        *events.spectators,
        "fold" if config.split.folds else "part",
    ]
    names += (events.outputs("target") if events.targets else ["label"]) + ["id"] * (events.ids is not None)
    names += [column for model in models for column in events.outputs(model)]
    if clashes := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(
            f"{listing(clashes)} would name two columns of scores.parquet. Rename the model, or the "
            f"spectator as in `spectators: [{{my_{clashes[0]}: {clashes[0]}}}]`."
        )


def _summarise(each: list[Cancellation], log: Log) -> Cancellation | None:
    if not each:
        return None
    mean = Cancellation(*np.mean(sorted(map(astuple, each)), axis=0).tolist())
    log.note(
        f"{mean.event_share:.1%} of the events have negative weights. For training they are cancelled against "
        f"similar positive events, which misplaces {mean.floor_share:.2%} of the weight. Every figure keeps the signs."
    )
    if mean.negative_density:
        log.warn(
            f"The weighted density is truly negative in places ({mean.negative_density:.1%} of the net weight). "
            "No model can learn that: those regions are treated as empty."
        )
    return mean


def _evaluate(name: str, fits: list[Fit], events: Events, config: Config) -> ModelResult:
    assert config.models is not None
    of, test = (
        partial(figures, events, is_bounded=fits[0].is_bounded, surrogate=fits[0].surrogate),
        pooled([fit.test for fit in fits]),
    )
    parts = {
        "train": averaged([of(fit.train) for fit in fits]),
        "validation": of(pooled([fit.validation for fit in fits])),
        "test": of(test),
    }
    samples = signal_samples(events) if events.task == "binary" and not events.whole else {}
    points = {sample: working_point(events, fits, number, config.significance) for sample, number in samples.items()}
    weights = [fit.model.weights_ / fit.model.weights_.sum() for fit in fits if isinstance(fit.model, Blend)]
    members = map(str, config.models[name].get("members") or ("mlp", "trees"))
    boxes = [
        fit.model for fit in fits if isinstance(fit.model, CutsClassifier) and not (fit.decorrelated or fit.model.pca)
    ]
    names = Encoding(events.features, config.missing).expressions()
    selections = {
        sample: [
            box.expression(np.nan_to_num(cut), names, config.missing)
            for box, cut in zip(boxes, point.fold_cuts, strict=True)
        ]
        for sample, point in points.items()
        if boxes
    }
    return ModelResult(
        config.models[name]["type"], fits, parts, overtraining.assess(events, fits, config.seed), points,
        sculpting.measure(events, test, config.missing) if samples else {},
        dict(zip(members, np.mean(weights, axis=0).tolist(), strict=True)) if weights else {}, selections,
        _coefficients(fits, names),
    )  # fmt: skip


def _choose(events: Events, fits: dict[str, list[Fit]], folds: Sequence[int]) -> str:
    """Return the model that does best on the validation events of the given folds.

    Decorrelated models give up power on purpose, so if there are any, the choice is among them. A blend is
    the safer bet, and wins unless it is beaten by more than a standard error.
    """
    fits = {name: own for name, own in fits.items() if own[0].decorrelated} or fits
    shortfalls = {name: shortfall(events, pooled([own[k].validation for k in folds])) for name, own in fits.items()}
    ranked = sorted(shortfalls, key=lambda name: shortfalls[name][0])
    lowest, pulls = shortfalls[ranked[0]]
    for name in (name for name in ranked if isinstance(fits[name][0].model, Blend)):
        if shortfalls[name][0] - lowest <= quadrature(shortfalls[name][1] - pulls):
            return name
    return ranked[0]
