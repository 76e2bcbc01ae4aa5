"""The report of a generator."""

from collections.abc import Iterable, Iterator

import numpy as np

from heplearn.errors import listing
from heplearn.models.two_sample import LARGEST_TELLING_ERROR
from heplearn.report import canvas, words
from heplearn.report.canvas import Plot, colour
from heplearn.report.comparison import Series, comparison_plots
from heplearn.report.image_plots import gallery
from heplearn.report.input_plots import draw_matrix
from heplearn.report.page import Item, Notes, Page
from heplearn.report.words import Table, number, with_error
from heplearn.study.generation import Generation
from heplearn.study.record import config_text

_MOST_CORRELATED, _EXAMPLES = 30, 7


def verdict(result: Generation) -> list[str]:
    best = result.models[result.best].test
    found, (auc, error) = best.fidelity, best.auc
    told = "cannot tell" if not best.is_told_apart else "can tell" if auc < 0.7 else "easily tells"
    lines = [
        f"A classifier {told} the events of {result.best} from {len(result.test):,} held-out ones: its AUC is "
        f"{with_error(auc, error)}, where 0.5 is chance."
    ]
    if not (best.is_told_apart or error < LARGEST_TELLING_ERROR):
        lines.append("The held-out events are too few, or their weights too uneven, for that to say much.")
    if best.differing:
        lines.append(f"Distributions that differ: {listing(best.differing)}.")
    lines.append(
        f"Modes are missing: {found.uncovered.value:.1%} of the held-out events lie where hardly any are generated."
        if found.misses_modes
        else "No missing mode was found."
    )
    lines.append(
        f"It copies training events: at least {found.copied.value:.0%} of its events lie nearer to one than new "
        "events would."
        if found.copies
        else "No copying of training events was found."
    )
    return lines


def _models_table(result: Generation) -> Table:
    rows = [
        [
            name,
            *(with_error(*figure) for figure in (own.test.auc, own.test.fidelity.uncovered, own.test.fidelity.copied)),
            f"{own.gan.kept_:,}",
            f"{own.seconds:.1f}",
        ]
        for name, own in result.models.items()
    ]
    caption = "Generated events are no better than the training sample: they do not add to its statistical power."
    return Table(
        "Generators",
        ["Model", "Test AUC", "Share uncovered", "Share copied", "Step kept", "Seconds"],
        rows,
        caption,
        result.best,
    )


def _distributions(result: Generation) -> Iterator[Item]:
    best, test = result.models[result.best].test, result.test
    real, made = (result.columns.compared(x, test.x) for x in (test.x, best.events))
    yield from comparison_plots(
        {
            name: [
                Series("held-out events", real[name], test.w, result.events.units_of(test.rows)),
                Series("generated", made[name], test.w),
            ]
            for name in best.shifts
        }
    )
    rows = [[name, *(number(value, 3) for value in (*shift[1:], shift.pvalue))] for name, shift in best.shifts.items()]
    yield Table("Each column", ["Column", "Mean shift / σ", "Width ratio", "KS distance", "p"], rows)


def _correlations(result: Generation) -> Iterator[Plot]:
    words_ = {feature.name for feature in result.columns.plain if feature.categories}
    names = list(result.columns.compared(result.test.x[:1], result.test.x))
    shown = [i for i, name in enumerate(names) if name not in words_][:_MOST_CORRELATED]
    if len(shown) > 1:
        real, made = (
            own[np.ix_(shown, shown)] for own in (result.correlation, result.models[result.best].test.correlation)
        )
        figure, axes = canvas.panels(2, 2, (3.2, 3.2), 1.4, 1.4, 0.55)
        for ax, title, matrix in zip(axes, ("Held-out events", "Generated"), (real, made), strict=True):
            draw_matrix(ax, matrix, [names[i] for i in shown], "RdBu_r", -1)
            ax.set_title(title)
        yield Plot(
            "correlations", "", f"The largest difference is {np.nan_to_num(np.abs(real - made)).max():.2f}.", figure
        )


def _images(result: Generation) -> Iterator[Plot]:
    shape, test = result.columns.image, result.test
    for name, x in (("Held-out", test.x), ("Generated", result.models[result.best].test.events)) if shape else ():
        pixels = np.nan_to_num(x[:, len(result.columns.plain) :]).reshape(len(x), *shape or ()).sum(axis=3)
        images = [np.average(pixels, axis=0, weights=test.w), *pixels[:: len(pixels) // _EXAMPLES + 1]]
        yield Plot(f"images_{name.lower()}", f"{name} images", "", gallery(images, ["mean", *[""] * _EXAMPLES]))


def _training(result: Generation) -> Iterator[Plot]:
    figure, (ax,) = canvas.panels(1, 1)
    lines = []
    for i, model in enumerate(result.models.values()):
        checks, kept = model.gan.checks_, model.gan.kept_
        aucs, errors = np.transpose(list(checks.values()))
        lines.append(canvas.points(ax, np.array(list(checks)), aucs, errors, colour(i)))
        ax.plot(kept, checks[kept].value, "ko", fillstyle="none", markersize=8)
    ax.axhline(0.5, color="black", linestyle="--", linewidth=0.8)
    canvas.legend(ax, lines, list(result.models))
    ax.set(xlabel="Step", ylabel="AUC against validation events")
    yield Plot(
        "checks", "", "The circled generator is kept: the last that is not clearly worse than an earlier one.", figure
    )


def page(result: Generation) -> Page:
    log = result.log
    sections: dict[str, Iterable[Item]] = {
        "": [_models_table(result), Notes("Warnings", log.warnings, is_warning=True) if log.warnings else None],
        "Images": _images(result),
        "Distributions": _distributions(result),
        "Correlations": _correlations(result),
        "Training": _training(result),
        "Events": [
            words.samples_table(result.events),
            words.omitted_listing(log),
            Notes("", log.notes) if log.notes else None,
        ],
        "Config": [words.Listing("Config", config_text(result.config))],
    }
    return Page("heplearn generator", verdict(result), sections, [_models_table(result)])
