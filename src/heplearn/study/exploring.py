"""Looks for structure in unlabelled events: principal components and clusters."""

import warnings
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import silhouette_score
from sklearn.mixture import GaussianMixture

from heplearn.arrays import Array
from heplearn.errors import InputError
from heplearn.metrics.gaps import separate_groups
from heplearn.models.encoding import Encoding
from heplearn.models.outliers import tamed
from heplearn.models.pca import PCA
from heplearn.models.problem import Part
from heplearn.models.weights import pose
from heplearn.program import Program, inputs
from heplearn.run.config import Config
from heplearn.run.json_file import jsonable
from heplearn.study.dividing import with_informative_features
from heplearn.study.events import Events
from heplearn.study.inputs import correlations, warn_of_heavy_events
from heplearn.study.loading import load_events
from heplearn.study.log import Log
from heplearn.study.score_table import event_columns
from heplearn.study.units import drawn_by_weight, independent_events

MOST_CLUSTERS, _PATIENCE = 10, 3
_KEPT_VARIANCE, _MOST_COMPONENTS = 0.99, 30
_EVENTS_TO_CHOOSE, _EVENTS_TO_MIX, _EVENTS_TO_FIT = 4000, 20_000, 100_000
_FEWEST_DRAWN = 2 * MOST_CLUSTERS


@dataclass(frozen=True)
class Clustering:
    """Clusters are numbered from the heaviest. `quality` is the criterion for each number that was tried.

    `groups` counts what is left when clusters with no gap between them are joined.
    """

    labels: Array
    count: int
    quality: dict[int, float]
    groups: int


@dataclass(frozen=True)
class Exploration:
    """`clusterings` has "kmeans", judged by its silhouette, and "mixture", judged by its BIC."""

    config: Config
    events: Events
    columns: list[str]
    pca: PCA
    components: Array
    correlation: Array
    clusterings: dict[str, Clustering]
    log: Log

    def metrics(self) -> dict[str, Any]:
        return jsonable(
            {"samples": {name: asdict(total) for name, total in self.events.samples.items()}, "columns": self.columns}
            | {"explained_variance_ratio": self.pca.explained_variance_ratio_, "components": self.pca.components_}
            | {
                name: {"clusters": found.count, "groups": found.groups}
                | {"quality": {str(k): value for k, value in found.quality.items()}}
                for name, found in self.clusterings.items()
            }
            | self.log.as_metrics()
        )

    @cached_property
    def table(self) -> Any:
        import pyarrow as pa

        columns = event_columns(self.events) | self.events.spectators
        columns |= {name: own.labels for name, own in self.clusterings.items()}
        return pa.table(columns | {f"pc{i}": values for i, values in enumerate(self.components.T, 1)})


def conduct_exploration(config: Config, folder: Path, clusters: int | None, log: Log) -> Exploration:
    events = with_informative_features(load_events(config, folder, log), config, log)
    encoding, rows = Encoding(events.features, config.missing), np.flatnonzero(events.w)
    if len(rows) < max(10, 2 * (clusters or 0)) or (clusters is not None and clusters < 1):
        raise InputError(f"{len(rows)} events cannot be split into {clusters or 'several'} clusters.")
    log.begin("Finding components and clusters")
    warn_of_heavy_events(events, log)
    units = independent_events(events)
    w = tamed(events.w, None, events.sample, units)[rows]
    signed = Part(encoding.table(events.x), rows, np.zeros(len(rows), np.int8), w)
    pca = PCA(standardise=True).learn(signed)
    kept = min(int(np.searchsorted(np.cumsum(pca.explained_variance_ratio_), _KEPT_VARIANCE)) + 1, _MOST_COMPONENTS)
    projection = pca.node(inputs(pca.n_features_in_)).take(range(min(max(kept, 3), pca.n_features_in_)))
    components = Program.of(projection).run(signed.table).astype(np.float32)
    problem = pose("binary", 1, signed, None, balance=False, seed=config.seed, units=units, keep_outliers=True)[0]
    positive = problem.train.sample(_EVENTS_TO_FIT)
    # Mixtures, silhouettes and gaps take no weights, so they get independent events that are drawn by weight.
    rng = np.random.default_rng(config.seed)
    drawn = positive.rows[drawn_by_weight(positive.w, None if units is None else units[positive.rows], rng)]
    if len(drawn) < _FEWEST_DRAWN and np.ptp(positive.w) > 0:
        log.warn("A few events carry nearly all the weight, so the Gaussian mixture and the silhouettes ignore it.")
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        found = _cluster(components, positive, drawn, clusters, config.seed)
    (correlation,) = correlations(events, config.missing, log).values()
    tested = drawn[:_EVENTS_TO_MIX]
    clusterings = {
        name: _by_weight(labels, quality, events.w, separate_groups(components[tested], labels[tested]))
        for name, (labels, quality) in found.items()
    }
    return Exploration(config, events, encoding.expressions(), pca, components, correlation, clusterings, log)


def _cluster(
    points: Array, events: Part, drawn_rows: Array, count: int | None, seed: int
) -> dict[str, tuple[Array, dict[int, float]]]:
    x = points[events.rows].astype(np.float64)
    drawn = points[drawn_rows].astype(np.float64) if len(drawn_rows) >= max(_FEWEST_DRAWN, count or 0) else x
    few, most = (
        drawn[:_EVENTS_TO_CHOOSE],
        min(MOST_CLUSTERS, len(np.unique(drawn[:_EVENTS_TO_CHOOSE], axis=0)), len(drawn) // 5),
    )

    def k_means(k: int) -> KMeans:
        return KMeans(k, n_init=4, random_state=seed)

    def mixture(k: int) -> GaussianMixture:  # the floor keeps a component from collapsing onto a discrete value
        return GaussianMixture(k, reg_covar=1e-3, n_init=2, random_state=seed)

    silhouettes = {
        k: silhouette_score(few, k_means(k).fit_predict(few))
        for k in ([count] if count else range(2, most + 1))
        if 1 < k <= most
    }
    criteria: dict[int, float] = {}
    for k in [] if count else range(1, most + 1):
        criteria[k] = mixture(k).fit(few).bic(few)
        if k - min(criteria, key=criteria.__getitem__) >= _PATIENCE:
            break
    means = k_means(count or max(silhouettes, key=silhouettes.__getitem__, default=1)).fit(x, sample_weight=events.w)
    mixed = mixture(count or min(criteria, key=criteria.__getitem__, default=1)).fit(drawn[:_EVENTS_TO_MIX])

    def labels(model: Any) -> Array:
        return np.concatenate(
            [model.predict(block.astype(np.float64)) for block in np.array_split(points, len(points) // 50_000 + 1)]
        )

    return {"kmeans": (labels(means), silhouettes), "mixture": (labels(mixed), criteria)}


def _by_weight(labels: Array, quality: dict[int, float], w: Array, groups: int) -> Clustering:
    used, labels = np.unique(labels, return_inverse=True)
    numbers = np.argsort(np.argsort(-np.bincount(labels, w)))
    return Clustering(numbers[labels].astype(np.int32), len(used), quality, groups)
