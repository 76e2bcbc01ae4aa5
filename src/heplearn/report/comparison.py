"""Distributions of several samples beside a reference, with ratio panels."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from heplearn.arrays import Array
from heplearn.metrics.binning import bin_edges
from heplearn.report import canvas
from heplearn.report.canvas import Plot

_PAGE, _MOST = 12, 48


class Series(NamedTuple):
    name: str
    values: Array
    weights: Array
    units: Array | None = None

    def shape(self, edges: Array) -> tuple[Array, Array]:
        """Like `canvas.shape`, but the rows of an event that share a bin count as one in its error."""
        if self.units is None:
            return canvas.shape(self.values, self.weights, edges)
        bins = np.where(np.isfinite(self.values), np.searchsorted(edges[1:-1], self.values, side="right"), len(edges))
        cells = self.units.astype(np.int64) * (len(edges) + 1) + bins
        _, first, cell = np.unique(cells, return_index=True, return_inverse=True)
        return canvas.shape(self.values[first], np.bincount(cell, self.weights), edges)


def comparison_plots(columns: Mapping[str, Sequence[Series]]) -> Iterator[Plot]:
    """Draw each column's series with unit area, and their ratios to the first, which is drawn as points."""
    names = list(columns)[:_MOST]
    for page, start in enumerate(range(0, len(names), _PAGE), 1):
        figure, axes = canvas.panels(len(names[start : start + _PAGE]), 3, (2.7, 2.3), left=0.45, below=0.34)
        for ax, name in zip(axes, names[start:], strict=False):
            reference, *others = columns[name]
            ratio = canvas.ratio_panel(ax)
            edges = bin_edges(reference.values, 25)
            centres, (base, errors) = (edges[1:] + edges[:-1]) / 2, reference.shape(edges)
            handles, divisor = (
                [canvas.points(ax, centres, base, errors, "black")],
                np.where(base > 0, base, np.nan),
            )
            for series, tint in zip(others, canvas.BACKGROUND_AND_SIGNAL[-len(others) :], strict=True):
                heights, own_errors = series.shape(edges)
                handles.append(canvas.steps(ax, edges, heights, tint))
                canvas.points(
                    ratio,
                    centres,
                    heights / divisor,
                    np.hypot(own_errors, errors * heights / divisor) / divisor,
                    tint,
                )
            ratio.set_xlim(ax.get_xlim())
            ax.set(title=canvas.short(name), yticks=[], ylim=(0, None))
            if ax is axes[0]:
                canvas.legend(ax, handles, [series.name for series in columns[name]])
        caption = f"Each has unit area. Lower panels show the ratio to the {reference.name}."
        caption += f" These are the first {_MOST} of {len(columns)} columns." * (len(columns) > _MOST)
        yield Plot(f"distributions_{page}", "", caption if page == 1 else "", figure)
