"""The report of an exploration."""

from collections.abc import Iterable, Iterator
from itertools import combinations

import numpy as np

from heplearn.arrays import some_rows
from heplearn.report import canvas, input_plots, words
from heplearn.report.canvas import Plot, colour
from heplearn.report.page import Item, Notes, Page
from heplearn.study.exploring import Clustering, Exploration

_TITLES = {"kmeans": "k-means", "mixture": "Gaussian mixture"}


def verdict(found: Exploration) -> list[str]:
    shares, means, mixture = np.cumsum(found.pca.explained_variance_ratio_), *found.clusterings.values()
    silhouette = means.quality.get(means.count, np.nan)
    quality = f" (silhouette {silhouette:.2f})" if np.isfinite(silhouette) else ""
    return [
        f"{np.searchsorted(shares, 0.9) + 1} of {len(shares)} principal components hold 90 % of the variance "
        "of the standardised features.",
        f"k-means has {means.count} cluster(s){quality}{_separation(means, silhouette > 0.5)}.",
        f"The Gaussian mixture has {mixture.count} component(s){_separation(mixture)}.",
    ]


def _separation(found: Clustering, is_compact: bool = False) -> str:
    if found.count == 1:
        return ""
    if found.groups == 1:
        return ", with no clear gap between them: they may be parts of one group"
    if found.groups == found.count:
        return f", which are {'well ' * is_compact}separated by gaps"
    return f", which gaps divide into {found.groups} groups"


def _components(found: Exploration) -> Iterator[Item]:
    shares = found.pca.explained_variance_ratio_
    figure, (ax,) = canvas.panels(1, 1, (5, 2.4))
    numbers = np.arange(len(shares)) + 1
    handles = [
        canvas.steps(ax, np.arange(len(shares) + 1) + 0.5, shares, colour(0), filled=True),
        *ax.plot(numbers, np.cumsum(shares), ".-", color=colour(1)),
    ]
    canvas.legend(ax, handles, ["each", "cumulative"], "center right")
    ax.set(xlabel="Component", ylabel="Share of the variance", ylim=(0, 1.03))
    ax.locator_params(axis="x", integer=True)
    yield Plot("scree", "Scree plot", "", figure)
    rows = [
        [
            f"pc{i}",
            f"{share:.1%}",
            "  ".join(f"{axis[j]:+.2f} {found.columns[j]}" for j in np.argsort(-np.abs(axis))[:4]),
        ]
        for i, (share, axis) in enumerate(zip(shares[:8], found.pca.components_, strict=False), 1)
    ]
    yield words.Table("Largest terms", ["Component", "Variance", "Standardised features"], rows)


def _clusters(found: Exploration) -> Iterator[Item]:
    w, used = found.events.w, np.flatnonzero(found.events.w > 0)
    rows = (
        some_rows(used, 1500)
        if np.ptp(w[used]) == 0
        else np.random.default_rng(0).choice(used, 1500, p=w[used] / w[used].sum())
    )
    pairs = list(combinations(range(min(found.components.shape[1], 3)), 2)) or [(0, 0)]
    for name, own in found.clusterings.items():
        figure, axes = canvas.panels(len(pairs), 3, (2.6, 2.6), left=0.6)
        for ax, pair in zip(axes, pairs, strict=True):
            for k in range(own.count):
                ax.plot(
                    *found.components[rows[own.labels[rows] == k]][:, pair].T,
                    ".",
                    color=colour(k),
                    markersize=2.5,
                    rasterized=True,
                )
            ax.set(xlabel=f"pc{pair[0] + 1}", ylabel=f"pc{pair[1] + 1}")
        canvas.legend(axes[0], axes[0].lines[:10], [str(k) for k in range(min(own.count, 10))], "best")
        tried = "; ".join(f"{k}: {words.number(value, 3)}" for k, value in own.quality.items())
        caption = (
            "Events drawn by weight. "
            + f"{'Silhouette' if name == 'kmeans' else 'BIC'} by number of clusters: {tried}." * bool(tried)
        )
        yield Plot(name, _TITLES[name], caption, figure)
        sizes = zip(np.bincount(own.labels), np.bincount(own.labels, w) / w.sum(), strict=True)
        yield words.Table(
            "",
            ["Cluster", "Events", "Share of weight"],
            [[str(k), f"{n:,}", f"{share:.1%}"] for k, (n, share) in enumerate(sizes)],
        )


def page(found: Exploration) -> Page:
    events, order = found.events, list(range(len(found.events.features)))
    sections: dict[str, Iterable[Item]] = {
        "": [Notes("Warnings", found.log.warnings, is_warning=True) if found.log.warnings else None],
        "Events": [words.samples_table(events), words.omitted_listing(found.log)],
        "Inputs": input_plots.inputs(events, order, found.config.missing),
        "Correlations": input_plots.correlations(events, order, {"all events": found.correlation}),
        "Principal components": _components(found),
        "Clusters": _clusters(found),
    }
    return Page("heplearn exploration", verdict(found), sections)
