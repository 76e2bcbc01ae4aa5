"""The report of a study: what goes in it, in which order."""

from collections.abc import Iterable, Iterator

from heplearn.report import (
    analysis_plots,
    diagnosis_plots,
    image_plots,
    input_plots,
    model_plots,
    physics_plots,
    rejection_plots,
    words,
)
from heplearn.report.page import Item, Notes, Page
from heplearn.report.verdict import verdict
from heplearn.study.record import config_text
from heplearn.study.results import Results


def page(results: Results) -> Page:
    events = results.events
    if events.targets:
        title = f"Regression of {', '.join(events.targets)}"
    else:
        title = " against ".join(events.classes[::-1]) if events.task == "binary" else f"{len(events.classes)} classes"
    sections: dict[str, Iterable[Item]] = {
        "": _summary(results),
        "Events": _events(results),
        "Inputs": _inputs(results),
        "Performance": _performance(results),
        "Rejection": rejection_plots.rejection(results),
        "Regions": analysis_plots.regions(results),
        "Variations": analysis_plots.variations(results),
        "Images": image_plots.pictures(results),
        "Sculpting": physics_plots.sculpting(results),
        "Training": _training(results),
        "Tuning": physics_plots.tuning(results),
        "Importance": input_plots.importance(results),
        "Diagnosis": diagnosis_plots.diagnosis(results),
        "Config": [words.Listing("Config", config_text(results.config))],
    }
    return Page(
        f"heplearn study: {title}",
        verdict(results),
        sections,
        list(_brief(results)),
    )


def _summary(results: Results) -> Iterator[Item]:
    yield words.models_table(results)
    yield words.cuts_table(results)
    yield analysis_plots.significance_table(results)
    yield from words.selections(results)
    if results.log.warnings:
        yield Notes("Warnings", results.log.warnings, is_warning=True)


def _events(results: Results) -> Iterator[Item]:
    yield words.samples_table(results.events)
    yield words.classes_table(results)
    cut = [f"Cut: {results.config.cut}"] if results.config.cut else []
    yield Notes("How the events were used", [*cut, f"Split: {words.split_in_words(results)}.", *results.log.notes])


def _inputs(results: Results) -> Iterator[Item]:
    order = input_plots.ranking(results)
    yield from input_plots.inputs(results.events, order, results.config.missing)
    yield from input_plots.correlations(results.events, order, results.correlations)
    yield words.gaps_table(results)
    yield words.omitted_listing(results.log)


def _performance(results: Results) -> Iterator[Item]:
    if results.events.targets:
        yield from model_plots.residuals(results)
    else:
        yield from model_plots.roc(results)
        if results.models[results.best].working_points:
            yield from model_plots.cut_scans(results)
        yield from physics_plots.calibration(results)
        yield from model_plots.confusion(results)
    yield from diagnosis_plots.boundaries(results)
    yield words.figures_table(results)
    yield from words.coefficient_tables(results)


def _training(results: Results) -> Iterator[Item]:
    yield from model_plots.overlays(results)
    yield words.overtraining_table(results)
    yield from model_plots.losses(results)


def _brief(results: Results) -> Iterator[str | words.Table | None]:
    yield from (f"{name}: {found.advice}" for name, found in results.diagnoses.items())
    yield from (
        words.models_table(results),
        words.cuts_table(results),
        analysis_plots.significance_table(results),
        rejection_plots.table(results),
        analysis_plots.yields_table(results),
    )
    yield from (f"{one.title}:\n{one.text}" for one in words.selections(results))
