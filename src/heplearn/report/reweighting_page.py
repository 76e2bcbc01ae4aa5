"""The report of a reweighting."""

from collections.abc import Iterable, Iterator

import numpy as np

from heplearn.errors import listing
from heplearn.models.two_sample import LARGEST_TELLING_ERROR
from heplearn.report import canvas, words
from heplearn.report.canvas import COLOURS, Plot
from heplearn.report.comparison import Series, comparison_plots
from heplearn.report.page import Item, Notes, Page
from heplearn.study.inputs import present_values
from heplearn.study.record import config_text
from heplearn.study.reweighting import Reweighting
from heplearn.study.units import independent_events


def verdict(result: Reweighting) -> list[str]:
    before, after = result.before, result.after
    if after.is_told_apart:
        state = "can still be told from the reference"
    elif after.differing:
        state = "still differs from the reference in single features"
    elif after.auc.error < LARGEST_TELLING_ERROR:
        state = "cannot be told from the reference"
    else:
        state = "cannot be told from the reference, but has too few effective events for that to say much"
    return [
        f"The reweighted source {state}: a fresh classifier has an AUC of {words.with_error(*after.auc)}, against "
        f"{words.with_error(*before.auc)} before.",
        *([f"Features that still differ: {listing(after.differing)}."] if after.differing else []),
        f"The source's effective events go from {before.effective_events:,.0f} to {after.effective_events:,.0f}.",
        "Multiply each event's weight by `reweight`. The factors keep the source's yield, and each comes from a "
        "model that never saw the event.",
    ]


def agreement_table(result: Reweighting) -> words.Table:
    rows = [
        [name, *(words.number(value, 2) for value in (*before, *result.after.ks[name]))]
        for name, before in result.before.ks.items()
    ]
    header = ["Feature", "KS distance before", "p before", "KS distance after", "p after"]
    caption = (
        "The smallest p-value is 0.005. The factors were fitted to these samples, so a small p after reweighting "
        "shows a difference, and a large one is expected."
    )
    return words.Table("Agreement of each feature", header, rows, caption)


def _distributions(result: Reweighting) -> Iterator[Plot]:
    events = result.events
    source, reference = (np.flatnonzero((events.y == k) & (events.w != 0)) for k in (0, 1))
    columns = {
        feature.name: [present_values(events, rows, i, result.config.missing) for rows in (source, reference)]
        for i, feature in enumerate(events.features)
    }
    columns |= {
        name: [v[source].astype(float), v[reference].astype(float)]
        for name, v in events.spectators.items()
        if v.dtype != object
    }
    units = independent_events(events)
    source_units, reference_units = (None if units is None else units[rows] for rows in (source, reference))
    series = {
        name: [
            Series("reference", theirs, events.w[reference], reference_units),
            Series("source", ours, events.w[source], source_units),
            Series("reweighted", ours, (events.w * result.factors)[source], source_units),
        ]
        for name, (ours, theirs) in columns.items()
    }
    yield from comparison_plots(series)
    figure, (ax,) = canvas.panels(1, 1)
    logs = np.log10(result.factors[source])
    edges = np.linspace(logs.min() - 0.01, logs.max() + 0.01, 41)
    canvas.steps(ax, edges, np.histogram(logs, edges)[0], COLOURS[0], filled=True)
    ax.set(xlabel="log10 of the factor", ylabel="Source events", ylim=(0, None))
    yield Plot("factors", "Factors", "", figure)


def page(result: Reweighting) -> Page:
    warnings = Notes("Warnings", result.log.warnings, is_warning=True) if result.log.warnings else None
    sections: dict[str, Iterable[Item]] = {
        "": [agreement_table(result), warnings],
        "Distributions": _distributions(result),
        "Events": [
            words.samples_table(result.events),
            words.omitted_listing(result.log),
            Notes("", result.log.notes) if result.log.notes else None,
        ],
        "Config": [words.Listing("Config", config_text(result.config))],
    }
    return Page("heplearn reweighting", verdict(result), sections, [agreement_table(result)])
