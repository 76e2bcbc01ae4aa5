"""What a study's figures allow one to say: which model to use, how good it is, and what to worry about."""

import math
from collections.abc import Iterator
from typing import Any

from heplearn.report.words import figure, headline, number, with_error
from heplearn.study.agreement import Agreement
from heplearn.study.results import ModelResult, Results
from heplearn.study.shortfall import special_criterion

_DISAGREEMENT_LEVEL = 0.02  # for all regions together


def verdict(results: Results) -> list[str]:
    best = results.models[results.best]
    if not beats_guessing(best.figures["test"]):
        advice = [
            f"Use none of these models. {results.best} does best on validation events, and {_achievement(results)}. "
            "That is no better than guessing: these features and events do not support a model."
        ]
        return [*advice, *_auc_range(results), *_of_data(results)]
    parts = _advice, _of_each, _auc_range, _of_others, _of_cut, _of_sculpting, _of_data, _of_fit
    return [line for part in parts for line in part(results)]


def beats_guessing(test: dict[str, Any]) -> bool:
    key = next(key for key in ("skill", "r2", "auc") if key in test)
    if key == "r2" and "targets" in test:
        return any(map(beats_guessing, test["targets"].values()))
    return bool(test[key] - 0.5 * (key == "auc") > 2 * test[f"{key}_error"])


def _achievement(results: Results) -> str:
    best = results.models[results.best]
    (key, label), test = headline(results), best.figures["test"]
    if key == "skill":
        return _skill(best)
    return f"its {label} on test events is {figure(test, key)}"


def _skill(model: ModelResult) -> str:
    criterion, test = model.fits[0].criterion, model.figures["test"]
    assert criterion
    loss = f"{criterion.name} loss" + " in the logarithm" * criterion.is_log
    return f"by its {loss}, its skill on test events is {figure(test, 'skill')}, where the best constant has 0"


def _advice(results: Results) -> Iterator[str]:
    name, best = results.best, results.models[results.best]
    check = best.overtraining
    why = "it is the best decorrelated model" if best.decorrelated else "no model clearly beats it"
    if check.verdict == "overtrained":
        yield f"{name} does best on validation events, and {_achievement(results)}."
        yield f"But it is overtrained: {check.reason}. Give it more events or less freedom before you rely on it."
    else:
        yield f"Use {name}: {why} on validation events, and {_achievement(results)}."
        mild = "Its test figures hold for new events like these, but do not reuse its training events"
        yield f"{mild if check.verdict == 'mild' else 'It is not overtrained'}: {check.reason}."
    test = best.figures["test"]
    if results.events.task == "binary" and 0.9999 < test["auc"] < 1.0001 and test["auc_error"] < 0.01:
        yield "It is nearly perfect. Make sure that no feature gives the label away."
    if name != results.best_stored:
        yield f"{name} is a foreign estimator, which a run cannot store, so `apply` uses {results.best_stored}."
    elif best.fits[0].program is None:
        yield f"{name} is a foreign estimator, so the stored run cannot score with it."


def _of_each(results: Results) -> Iterator[str]:
    test = results.models[results.best].figures["test"]
    if each := test.get("signals"):
        measured = sorted(
            (name for name in each if math.isfinite(each[name]["auc"])), key=lambda name: each[name]["auc"]
        )
        ends = [f"{figure(each[name], 'auc')} for {name}" for name in (measured[0], measured[-1])]
        span = f"from {ends[0]} to {ends[1]}" if len(measured) > 1 else f"{ends[0]}, and undefined for the rest"
        yield f"The {len(each)} signals are alternatives, each with its own AUC: {span}."
    if "targets" in test and "skill" not in test:
        for name, target in test["targets"].items():
            if not beats_guessing(target):
                yield f"For {name}, its R² is {figure(target, 'r2')}, which is no better than guessing."


def _auc_range(results: Results) -> Iterator[str]:
    shown = [model.figures[part] for model in results.models.values() for part in ("train", "test")]
    shown += [each for figures in shown for each in figures.get("signals", {}).values()]
    if any(not -1e-9 < figures.get("auc", 0.5) < 1 + 1e-9 and math.isfinite(figures["auc"]) for figures in shown):
        yield (
            "An AUC here lies outside 0 to 1. Negative weights can do that: they cancel other events only on "
            "average, and a model can tell apart the very events that it was trained on."
        )


def _of_others(results: Results) -> Iterator[str]:
    best = results.models[results.best]
    for name, model in results.models.items():
        if model is best:
            continue
        if special_criterion(model.fits[0]) and results.meaning(model) != results.meaning(best):
            yield f"{name} estimates {results.meaning(model)}, and so is no rival: {_skill(model)}."
        if model.overtraining.verdict == "overtrained":
            yield f"{name} is overtrained: {model.overtraining.reason}."


def _of_cut(results: Results) -> Iterator[str]:
    points = results.models[results.best].working_points
    where = "" if results.events.in_signal_region is None else " in the signal region"
    if len(points) > 1:
        yield f"The best cut and the expected significance of each signal{where} are tabled below."
    for point in points.values() if len(points) == 1 else ():
        if math.isfinite(point.significance.value):
            yield (
                f"The cut score ≥ {point.cut!r} takes the expected significance{where} from "
                f"{number(point.significance_without_cut, 3)} to {with_error(*point.significance)}."
            )
        else:
            yield f"There are too few simulated events{where} to choose and measure a cut on the score."


def _of_sculpting(results: Results) -> Iterator[str]:
    best = results.models[results.best]
    for name, found in best.sculpting.items():
        if found.peak:
            fix = "" if best.decorrelated == name else f" If you fit {name}, give a model `decorrelate: {name}`."
            low, high = map(number, found.peak)
            yield f"A cut on its score would fake a peak in {name}, from {low} to {high}.{fix}"


def _of_data(results: Results) -> Iterator[str]:
    if not (analysis := results.analysis) or not results.config.has_data:
        return
    blind = "The analysis is blind: data is shown only in control regions."
    yield blind if analysis.is_blind else "The analysis is UNBLINDED."
    compared = {region: found for region in analysis.stacks if (found := analysis.agreement(region))}
    for region, stack in analysis.scores.items():
        background, is_control = stack.total(False)[0].sum(), analysis.is_control(region)
        if region in compared:
            signals = [stack.only(names).total(True)[0].sum() / background for names in analysis.signals.values()]
            level = _DISAGREEMENT_LEVEL / 2 / len(compared)
            yield _of_agreement(region, compared[region], max(signals, default=0), level)
        elif is_control and stack.data is not None and (count := stack.data[0].sum()) > 0:
            yield f"In region {region}, there are {number(count)} events of data, and no simulated background."


def _of_agreement(region: str, found: Agreement, signal: float, level: float) -> str:
    """`signal` is the largest signal's yield, as a share of the background."""
    ratio, error = found.ratio
    shape = f"the shape of its score is not the simulated one (p = {number(max(found.shape_pvalue, 1e-99), 2)})"
    if not found.pvalue < level:
        ending = f", but {shape}" if found.shape_pvalue < level else ", which agrees within errors"
        return f"In region {region}, data is {with_error(ratio, error)} times the simulated background{ending}."
    excess = with_error(100 * abs(ratio - 1), 100 * error)
    line = (
        f"In region {region}, data shows {'an excess' if ratio > 1 else 'a deficit'} of {excess} % against simulation"
    )
    line += f", and {shape}." if found.shape_pvalue < level else "."
    if abs(ratio - 1) < 2 * found.systematic:
        return f"{line} The variations, of {100 * found.systematic:.2g} %, could explain that yield."
    if ratio > 1 and signal > max(ratio - 1 - 2 * error, error):
        return (
            f"{line} Simulated signal would add {100 * signal:.0f} % there, so the region does not test the background."
        )
    return f"{line} The background is mismodelled there: mend that before you trust a significance."


def _of_fit(results: Results) -> Iterator[str]:
    if not (analysis := results.analysis) or not analysis.channels:
        return
    each = {name: with_error(*analysis.significance(name)) for name in analysis.signals}
    given = (
        f"the signal a significance of {next(iter(each.values()))}" if len(each) == 1 else "the tabled significances"
    )
    where = f" in {', '.join(analysis.channels)}" * bool(results.config.regions)
    if all(map(analysis.is_control, analysis.channels)):
        where += ", which leaves out any signal region" + " and all that blinding hides" * analysis.is_blind + ","
    yield (
        f"A fit of {analysis.model}'s score{where} would give {given} if the background were known exactly. "
        "To allow for its uncertainties, fit the workspace in the folder fit."
    )
