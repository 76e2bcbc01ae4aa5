"""A study from start to end."""

from collections import Counter
from dataclasses import replace
from functools import partial
from pathlib import Path

from pydantic import ByteSize

from heplearn.errors import InputError, listing
from heplearn.parallel import run_jobs
from heplearn.resources import return_free_memory
from heplearn.run.config import Config
from heplearn.study import inputs
from heplearn.study.analysis import Analyst
from heplearn.study.budget import Budget, Footprint
from heplearn.study.diagnosis import Diagnosis, diagnose
from heplearn.study.dividing import divide
from heplearn.study.elements import by_element
from heplearn.study.evaluation import choose, evaluate
from heplearn.study.events import Events, FileRead
from heplearn.study.figures import figures, pooled
from heplearn.study.fitting import MOST_EVENTS_AT_ONCE, Fit, Fitter
from heplearn.study.loading import read_events
from heplearn.study.log import Log
from heplearn.study.opening import open_study
from heplearn.study.pictures import take_pictures
from heplearn.study.plans import Plan, make_plans, refuse_unfit
from heplearn.study.rejection import rejected_classes
from heplearn.study.results import Results
from heplearn.study.signals import find_signals, note_signals, share_out_training
from heplearn.study.spread import check_spread_of_data
from heplearn.study.totals import with_totals
from heplearn.study.workplace import Workplace
from heplearn.study.yields import with_errors_by_event


def conduct(config: Config, folder: Path, log: Log, workplace: Workplace | None = None) -> Results:
    """Run the study. Whatever the config left open is written into it."""
    if config.task == "exploration":
        raise InputError("to explore events, use `heplearn explore`.")
    plans = make_plans(config)
    opened = open_study(config, folder, log)
    budget = Budget.of(
        config.memory, folder / config.cache if config.cache else workplace.folder if workplace else None
    )
    events, folds, place = divide(read_events(config, opened, log, budget), config, log)
    check_spread_of_data(opened.data, events, config)
    if events.everything:
        config.memory = ByteSize(budget.bytes)
        _note_subset(events, plans, log)
    if config.level != "graph":
        events, folds, place = by_element(events, folds, place, config)
    events = with_errors_by_event(replace(events, signals=find_signals(events, config)))
    refuse_unfit(plans, events)
    share_out_training(events, config, log)
    note_signals(events, log)
    _refuse_clashing_names(events, list(plans), config)
    masses = {plan.decorrelate for plan in plans.values()}.difference(config.features or ())
    events = events.with_extra({name: text for name, text in config.spectators.items() if name in masses})
    analyst = Analyst(config, opened, events, list(plans), log) if config.is_analysis else None
    rejected_classes(events, config)
    events.files.extend(FileRead.of(name, one) for name, own in opened.friends.items() for one in own)
    inputs.warn_of_heavy_events(events, log)
    inputs.warn_of_few_events(events, folds, log)
    return_free_memory()
    gaps = inputs.gaps_in(events, config.missing)
    correlations = inputs.correlations(events, config.missing, log)
    fitter = Fitter(config, events, folds, workplace)
    with Footprint(budget, config, opened).pace(events):
        fits = fitter.fit(plans, log)
    cancellation = inputs.summarise_cancellation(list(fitter.cancellations.values()), log)
    for name, own in fits.items():
        for caution in own[0].model.cautions_ if own[0].model else ():
            log.warn(f"Model {name!r}: {caution}")
    diagnoses = _diagnoses(fitter, fits, config, log) if config.diagnose else {}
    del fitter
    return_free_memory()

    log.begin("Evaluating")
    jobs = [partial(evaluate, name, fits, events, config) for name in fits]
    models = dict(
        zip(fits, run_jobs(jobs) if len(events) <= MOST_EVENTS_AT_ONCE else [job() for job in jobs], strict=True)
    )
    best = choose(events, fits, range(len(folds)))
    stored = {name: own for name, own in fits.items() if own[0].program}
    best_stored = best if best in stored or not stored else choose(events, stored, range(len(folds)))
    choices = [choose(events, fits, [k]) for k in range(len(folds))]
    chosen = [fits[name][k] for k, name in enumerate(choices)]
    chosen_figures = figures(events, pooled([fit.test for fit in chosen]), chosen[0])
    importance = {} if fits[best][0].network else inputs.permutation_importance(events, fits[best], config.seed)
    nets = {name: own[0] for name, own in fits.items() if config.image}
    pictures = {name: take_pictures(events, fit, fit.network) for name, fit in nets.items() if fit.network}
    results = Results(
        config=config,
        events=events,
        folds=folds,
        place=place,
        models=models,
        best=best,
        best_stored=best_stored,
        fold_choices=choices,
        chosen_figures=chosen_figures,
        importance=importance,
        correlations=correlations,
        gaps=gaps,
        cancellation=cancellation,
        diagnoses=diagnoses,
        grid=inputs.score_grid(events, fits, config.missing),
        pictures=pictures,
        log=log,
    )
    results = with_totals(results, log) if events.everything else results
    inputs.note_gaps(results.gaps, log)
    if not analyst:
        return results
    model = (config.fit and config.fit.model) or best_stored
    return replace(results, analysis=analyst.analyse(results.scoring(), model, models[model].pooled("test"), folds))


def _note_subset(events: Events, plans: dict[str, Plan], log: Log) -> None:
    assert events.everything
    log.note(
        f"The {events.everything.count:,} events exceed the memory budget, so they are cached on disk. Nets and trees "
        "train on all of theirs, and test figures, yields and scores.parquet cover all. Plots, training and "
        f"validation figures and all choices use a random subset of {len(events):,}."
    )
    if small := [
        name
        for name, plan in plans.items()
        if plan.decorrelate or plan.is_outside or not getattr(plan.estimator, "can_stream", False)
    ]:
        log.note(f"Model {listing(small)} learns from the subset alone.")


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
    if problem.stream:  # its curves are those of the subset
        problem = replace(problem, stream=None)
        models = {name: model and model.seeded_copy(config.seed).learn(problem) for name, model in models.items()}
    return {
        name: diagnose(model, replace(problem, checkpoints=None), config.seed)
        for name, model in models.items()
        if model
    }


def _refuse_clashing_names(events: Events, models: list[str], config: Config) -> None:
    names = [
        "sample",
        "file",
        "entry",
        "weight",
        *events.spectators,
        "fold" if config.split.folds else "part",
    ]
    names += (
        (events.outputs("target") if events.targets else ["label"])
        + ["id"] * (events.ids is not None)
        + ["index"] * bool(config.rows)
        + ["in_signal_region"] * (events.in_signal_region is not None)
    )
    names += [column for model in models for column in events.outputs(model)]
    if clashes := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(
            f"{listing(clashes)} would name two columns of scores.parquet. Rename the model, or the "
            f"spectator as in `spectators: [{{my_{clashes[0]}: {clashes[0]}}}]`."
        )
