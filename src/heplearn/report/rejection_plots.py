"""The rejection of each other class, overall and against the spectators."""

from collections.abc import Iterator

import numpy as np

from heplearn.report import canvas
from heplearn.report.canvas import Plot, colour, short
from heplearn.report.page import Item
from heplearn.report.words import Table, with_error
from heplearn.study.results import Results

_MOST_SPECTATORS = 6


def table(results: Results) -> Table | None:
    if not (found := results.models[results.best].rejections):
        return None
    rows = [
        [own.kept, own.other, *(with_error(*model.rejections[i].overall) for model in results.models.values())]
        for i, own in enumerate(found)
    ]
    caption = "1 / efficiency of the other class, on test events. It is undefined where none of that class passes."
    return Table(
        f"Rejection at {found[0].efficiency:.0%} efficiency", ["Kept", "Rejected", *results.models], rows, caption
    )


def rejection(results: Results) -> Iterator[Item]:
    yield table(results)
    found = results.models[results.best].rejections
    for number, kept in enumerate(dict.fromkeys(own.kept for own in found if own.binned), 1):
        others = [own for own in found if own.kept == kept]
        names = list(others[0].binned)[:_MOST_SPECTATORS]
        figure, axes = canvas.panels(len(names), 2, (3.9, 2.4))
        for ax, name in zip(axes, names, strict=True):
            lines = []
            for i, own in enumerate(others):
                edges, (values, errors) = own.binned[name][0], np.transpose(own.binned[name][1])
                ax.hlines(values, edges[:-1], edges[1:], color=colour(i), linewidth=0.9)
                lines.append(canvas.points(ax, (edges[1:] + edges[:-1]) / 2, values, errors, colour(i)))
            ax.set(xlabel=short(name), ylabel="Rejection", ylim=(0, 1.15 * ax.get_ylim()[1]))
        canvas.legend(axes[0], lines, [own.other for own in others], "best")
        yield Plot(
            f"rejection_{number}",
            f"Keeping {kept}",
            f"For {results.best}. Each bin has its own cut, at the same efficiency.",
            figure,
        )
