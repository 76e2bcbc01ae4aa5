"""Plots of the features: their distributions, correlations and importance."""

from collections.abc import Iterator, Sequence

import numpy as np
from matplotlib.axes import Axes

from heplearn.arrays import Array, some_rows
from heplearn.metrics.binning import bin_edges
from heplearn.report import canvas
from heplearn.report.canvas import Plot, short
from heplearn.report.words import headline
from heplearn.study.events import Events
from heplearn.study.inputs import present_values
from heplearn.study.results import Results

_PAGE, _MOST_INPUTS = 20, 100
_MOST_CORRELATED, _MOST_RANKED = 40, 30
_MOST_CURVES = 6


def ranking(results: Results) -> list[int]:
    """Feature numbers, the most important first."""
    if not results.importance:
        return list(range(len(results.events.features)))
    return np.argsort([-estimate.value for estimate in results.importance.values()], kind="stable").tolist()


def inputs(events: Events, order: list[int], missing: list[float]) -> Iterator[Plot]:
    shown = order[:_MOST_INPUTS]
    rows = some_rows(np.flatnonzero(events.w), 500_000)
    caption = "Each curve has unit area; the outer bins hold the tails, and missing values are left out."
    if len(events.classes) > _MOST_CURVES:
        caption += " Each row is a class, in the order of the table of classes, and darker is denser."
    if len(shown) < len(events.features):
        caption += f" These are {len(shown)} of {len(events.features)} features."
    for page, start in enumerate(range(0, len(shown), _PAGE), 1):
        columns = shown[start : start + _PAGE]
        figure, axes = canvas.panels(len(columns), 4, (2.2, 1.35), left=0.15, below=0.34, right=0.15)
        for ax, column in zip(axes, columns, strict=True):
            _draw_input(ax, events, missing, rows, column, with_legend=ax is axes[0])
        is_first = page == 1
        yield Plot(f"inputs_{page}", "Inputs" if is_first else "", caption if is_first else "", figure)


def _draw_input(ax: Axes, events: Events, missing: list[float], rows: Array, column: int, with_legend: bool) -> None:
    feature = events.features[column]
    values, w = present_values(events, rows, column, missing), events.w[rows]
    words = feature.categories
    edges = np.arange(len(words) + 1) - 0.5 if words else bin_edges(values, 30)
    groups = [events.y[rows] == k for k in range(len(events.classes))] or [np.ones(len(rows), bool)]
    shapes = np.array([canvas.shape(values[chosen], w[chosen], edges)[0] for chosen in groups])
    ax.set_title(short(feature.name))
    if len(groups) > _MOST_CURVES:
        ax.imshow(shapes, cmap="Blues", aspect="auto", interpolation="none", extent=(edges[0], edges[-1], 0, 1))
    else:
        tints = canvas.BACKGROUND_AND_SIGNAL if len(groups) == 2 else canvas.COLOURS
        lines = [canvas.steps(ax, edges, heights, tint) for heights, tint in zip(shapes, tints, strict=False)]
        ax.set_ylim(min(shapes.min(), 0), max(shapes.max(), 1e-9) * (1.45 if with_legend and events.classes else 1.08))
        if with_legend and events.classes:
            canvas.legend(ax, lines, events.classes)
    ax.set_yticks([])
    if words and len(words) <= 6:
        ax.set_xticks(range(len(words)), [short(word, 36 // len(words) + 1) for word in words], fontsize=6.5)


def draw_matrix(ax: Axes, matrix: Array, names: Sequence[str], colours: str, low: float) -> None:
    """Draw values between `low` and 1, in per cent if there is room."""
    size = min(8.0, 250 / len(names))
    image = ax.imshow(matrix, cmap=colours, vmin=low, vmax=1, interpolation="none", aspect="auto")
    labels = [short(name, 20) for name in names]
    ax.set_xticks(
        range(len(names)),
        labels,
        rotation=90 if max(map(len, labels)) * len(names) > 36 else 0,
        fontsize=size,
    )
    ax.set_yticks(range(len(names)), labels, fontsize=size)
    ax.tick_params(length=0)
    if len(names) <= 6 or (len(names) <= 12 and low == 0):
        for (row, column), value in np.ndenumerate(matrix):
            if np.isfinite(value):
                ax.text(
                    column,
                    row,
                    f"{value:.0%}",
                    ha="center",
                    va="center",
                    fontsize=8,
                    color="white" if abs(value) > 0.6 else "black",
                )
    else:
        ax.figure.colorbar(image, cax=ax.inset_axes((1.02, 0, 0.03, 1)), ticks=np.linspace(low, 1, 3))


def correlations(events: Events, order: list[int], matrices: dict[str, Array]) -> Iterator[Plot]:
    features = events.features
    shown = sorted([i for i in order if features[i].categories is None][:_MOST_CORRELATED])
    if len(shown) < 2:
        return
    names = [features[i].name for i in shown]
    margin = 0.25 + min(max(map(len, names)), 20) * 0.065
    figure, axes = canvas.panels(len(matrices), 2, (3.5, 3.5), margin, margin, 0.55)
    for ax, (group, matrix) in zip(axes, matrices.items(), strict=True):
        draw_matrix(ax, matrix[np.ix_(shown, shown)], names, "RdBu_r", -1)
        ax.set_title(short(group))
    which = f" of the {len(shown)} leading features" if len(shown) == _MOST_CORRELATED else ""
    yield Plot("correlations", "Correlations", f"Weighted linear correlations{which}.", figure)


def importance(results: Results) -> Iterator[Plot]:
    if not results.importance:
        return
    shown = ranking(results)[:_MOST_RANKED]
    names = [results.events.features[i].name for i in shown]
    values, errors = np.array([results.importance[name] for name in names]).T
    figure, (ax,) = canvas.panels(1, 1, (5, 0.3 + 0.18 * len(shown)), left=2.3)
    ax.barh(range(len(shown)), values, xerr=errors, color=canvas.COLOURS[0], error_kw={"linewidth": 0.9})
    ax.set_yticks(range(len(shown)), [short(name, 32) for name in names])
    ax.set_ylim(len(shown) - 0.4, -0.6)
    ax.set_xlabel(f"Loss of {headline(results)[1].replace('RMSE', 'R²')} when shuffled")
    caption = (
        f"How much worse {results.best} does on test events when one feature is shuffled. Correlated features "
        "can stand in for each other, so a small value does not show that a feature is useless."
    )
    yield Plot("importance", "Permutation importance", caption, figure)
