"""The report of a check for distribution shift."""

from collections.abc import Iterable

import numpy as np

from heplearn.errors import listing
from heplearn.models.two_sample import LARGEST_TELLING_ERROR
from heplearn.report.comparison import Series, comparison_plots
from heplearn.report.page import Item, Notes, Page
from heplearn.report.words import Table, number, with_error
from heplearn.study.checking import Check
from heplearn.study.new_events import Side
from heplearn.study.weighing import in_words


def verdict(check: Check) -> list[str]:
    sizes = f"{_size(check.new, 'new events')} and {_size(check.reference, 'events of the run')} ({check.against})"
    told = f"A classifier that tries to tell them apart has an AUC of {with_error(*check.auc)}, where 0.5 is chance."
    if not check.shifted:
        lines = [f"No shift was found between {sizes}: p = {number(check.pvalue, 2)}.", told]
        if not check.auc.error < LARGEST_TELLING_ERROR:
            lines.append("With so few effective events, only a large shift would show.")
        return lines + _weighting(check)
    if check.moved:
        moved = f"Features that moved: {listing(check.moved)}."
    else:
        moved = f"No single feature moved clearly; {'the score' if check.moved_scores else 'their combination'} did."
    lines = [f"The events have shifted: p = {number(check.pvalue, 2)}, for {sizes}.", moved, told]
    lines += _weighting(check)
    if not all(plan.is_normalised for plan in check.plans):
        lines.append(
            "Those weights lack the scales of the study's samples. If the events are simulation of several processes, "
            "check each alone with --against SAMPLE, or give --weight the whole weight."
        )
    return lines


def _weighting(check: Check) -> list[str]:
    lines = in_words(check.plans)
    if len(lines) > 2 and all(plan.samples for plan in check.plans):
        return ["Each file is weighted as in the study, with the weight, scale and cut of its sample."]
    return lines


def _size(side: Side, what: str) -> str:
    return f"{len(side.w):,} rows of " * (side.events < len(side.w)) + f"{side.events:,} {what}"


def shifts_table(check: Check, most: int | None = None) -> Table:
    shifts = [*list(check.features.items())[:most], *list(check.scores.items())[:most]]
    moved = {*check.moved, *check.moved_scores}
    rows = [
        [name, *(number(value, 3) for value in (*np.round(shift[1:], 9) + 0.0, shift.pvalue)), "yes" * (name in moved)]
        for name, shift in shifts
    ]
    caption = "Only shapes are compared. Each p-value is that of one test; the verdict allows for their number."
    return Table("Shifts", ["Quantity", "Mean shift / σ", "Width ratio", "KS distance", "p", "Moved"], rows, caption)


def page(check: Check) -> Page:
    sides, names = {"reference": check.reference, "new events": check.new}, [f.name for f in check.trained.features]
    series = {
        name: [
            Series(label, side.scores[fresh, k], w[fresh], side.shared_units(fresh))
            for (label, side), w in zip(sides.items(), (check.score_weights, check.new.w), strict=True)
            for fresh in [np.isfinite(side.scores[:, k])]
        ]
        for k, name in enumerate(list(check.scores)[:3])
    }
    series |= {
        name: [
            Series(label, side.column(names.index(name), check.trained), side.w, side.shared_units())
            for label, side in sides.items()
        ]
        for name in check.features
    }
    sections: dict[str, Iterable[Item]] = {
        "": [shifts_table(check, 12), Notes("", check.log.notes) if check.log.notes else None],
        "Distributions": comparison_plots(series),
        "All shifts": [shifts_table(check)] if len(check.features) > 12 else [],
    }
    return Page("heplearn check", verdict(check), sections, [shifts_table(check, 5)])
