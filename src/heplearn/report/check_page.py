"""The report of a check for distribution shift."""

from collections.abc import Iterable

import numpy as np

from heplearn.errors import listing
from heplearn.report.comparison import Series, comparison_plots
from heplearn.report.page import Item, Notes, Page
from heplearn.report.words import Table, number, with_error
from heplearn.study.checking import Check


def verdict(check: Check) -> list[str]:
    sizes = f"{len(check.new.w):,} new events and {len(check.reference.w):,} of the run ({check.against})"
    told = f"A classifier tells them apart with an AUC of {with_error(*check.auc)}; 0.5 would be no better than chance."
    if not check.shifted:
        return [f"No shift was found between {sizes}: p = {number(check.pvalue, 2)}.", told]
    moved = (
        f"Features that moved: {listing(check.moved)}."
        if check.moved
        else "No single feature moved clearly; the score or the correlations did."
    )
    return [f"The events have shifted: p = {number(check.pvalue, 2)}, for {sizes}.", moved, told]


def shifts_table(check: Check, most: int | None = None) -> Table:
    shifts = [*list(check.features.items())[:most], *list(check.scores.items())[:most]]
    rows = [
        [name, *(number(value, 3) for value in (*shift[1:], shift.pvalue)), "yes" * (name in check.moved)]
        for name, shift in shifts
    ]
    caption = "Only shapes are compared. Each p-value is that of one test; the verdict allows for their number."
    return Table("Shifts", ["Quantity", "Mean shift / σ", "Width ratio", "KS distance", "p", "Moved"], rows, caption)


def page(check: Check) -> Page:
    sides, names = {"reference": check.reference, "new events": check.new}, [f.name for f in check.trained.features]
    series = {
        name: [
            Series(label, side.scores[fresh, k], side.w[fresh])
            for label, side in sides.items()
            for fresh in [np.isfinite(side.scores[:, k])]
        ]
        for k, name in enumerate(list(check.scores)[:3])
    }
    series |= {
        name: [Series(label, side.column(names.index(name), check.trained), side.w) for label, side in sides.items()]
        for name in check.features
    }
    sections: dict[str, Iterable[Item]] = {
        "": [shifts_table(check, 12), Notes("", check.log.notes) if check.log.notes else None],
        "Distributions": comparison_plots(series),
        "All shifts": [shifts_table(check)] if len(check.features) > 12 else [],
    }
    return Page("heplearn check", verdict(check), sections, [shifts_table(check, 5)])
