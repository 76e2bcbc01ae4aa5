"""What the features look like, and how much a model leans on each."""

from dataclasses import astuple
from functools import partial
from typing import NamedTuple

import numpy as np

from heplearn.arrays import Array, some_rows
from heplearn.errors import listing
from heplearn.events.splits import Fold
from heplearn.metrics import Estimate, effective_size
from heplearn.models.outliers import outlying
from heplearn.models.weights import Cancellation
from heplearn.parallel import run_jobs
from heplearn.study.events import Events
from heplearn.study.figures import pooled
from heplearn.study.fitting import Fit, Scored
from heplearn.study.log import Log
from heplearn.study.shortfall import Shortfall, shortfall, special_criterion

_MOST_CORRELATION_VALUES = 4_000_000
_FEWEST_TEST_EVENTS = 20
_IMPORTANCE_SCORES = 150_000


class Gaps(NamedTuple):
    nan: int
    infinite: int
    sentinel: int


def gaps_in(events: Events, missing: list[float]) -> dict[str, Gaps]:
    gaps = {}
    for feature, values in zip(events.features, events.x.T, strict=False):
        if feature.is_summary:
            continue
        values = np.ascontiguousarray(values)
        nan, infinite = int(np.isnan(values).sum()), int(np.isinf(values).sum())
        if total := int(feature.is_gap(values, missing).sum()):
            gaps[feature.name] = Gaps(nan, infinite, total - nan - infinite)
    return gaps


def note_gaps(gaps: dict[str, Gaps], log: Log) -> None:
    if gaps:
        counts = [f"{name} ({sum(own):,})" for name, own in gaps.items()]
        more = f" and {len(counts) - 4} more" if len(counts) > 4 else ""
        log.note(f"Missing values, which models treat as information: {', '.join(counts[:4])}{more}.")


def warn_of_few_events(events: Events, folds: list[Fold], log: Log) -> None:
    """Say where figures rest on very few events."""
    test = np.concatenate([fold.test for fold in folds])
    groups = {f"class {name!r}": test[events.y[test] == k] for k, name in enumerate(events.classes)} or {
        "the sample": test
    }
    name, size = min(
        ((name, effective_size(events.w[rows], events.units_of(rows))) for name, rows in groups.items()),
        key=lambda pair: pair[1],
    )
    if size < _FEWEST_TEST_EVENTS:
        log.warn(f"The test events of {name} count as only {size:.1f} unweighted ones, so even the errors are rough.")


def warn_of_heavy_events(events: Events, log: Log) -> None:
    """Name each event whose weight dwarfs all others of its class, whichever part it is in."""
    whole = events.whole or events
    rows = np.flatnonzero(outlying(whole.w, whole.y if whole.classes else None, whole.sample, whole.units))
    places = {(int(whole.file[row]), int(whole.entry[row])): row for row in rows[np.argsort(-np.abs(whole.w[rows]))]}
    for (file, entry), row in places.items():
        peers = whole.y == whole.y[row] if whole.classes else slice(None)
        of = f"class {whole.classes[whole.y[row]]!r}" if whole.classes else "all events"
        log.warn(
            f"{whole.files[file].name}: entry {entry} has the weight {whole.w[row]:.4g}, which is "
            f"{abs(whole.w[row]) / np.abs(whole.w[peers]).sum():.0%} of that of {of}. Training counts it as an "
            "ordinary event, but yields and figures keep its weight. If that weight is a fault, cut the event."
        )


def present_values(events: Events, rows: Array, column: int, missing: list[float]) -> Array:
    """Return a feature's values, with NaN for every kind of gap."""
    values = events.x[rows, column].astype(np.float64)
    return np.where(events.features[column].is_gap(values, missing), np.nan, values)


def correlations(events: Events, missing: list[float], log: Log) -> dict[str, Array]:
    """Return the weighted correlations of the features: for each of two classes, or else for all events."""
    used = events.w != 0
    groups = (
        {name: used & (events.y == k) for k, name in enumerate(events.classes)}
        if events.task == "binary"
        else {"all events": used}
    )
    result = {}
    for name, chosen in groups.items():
        rows = some_rows(np.flatnonzero(chosen), max(_MOST_CORRELATION_VALUES // len(events.features), 5000))
        x = np.column_stack([present_values(events, rows, i, missing) for i in range(len(events.features))])
        result[name], variance = weighted_correlation(x, events.w[rows] / np.abs(events.w[rows]).mean())
        is_text = np.array([feature.categories is not None for feature in events.features])
        result[name][is_text], result[name][:, is_text] = np.nan, np.nan
        if negative := [feature.name for feature, v in zip(events.features, variance, strict=True) if v < 0]:
            log.warn(
                f"Negative weights give feature {listing(negative)} a negative variance ({name}), so its "
                "correlations are undefined. The sample is too small for its weights there."
            )
    return result


def weighted_correlation(x: Array, w: Array) -> tuple[Array, Array]:
    """Correlate each pair of columns on the events that have both. Also return the variances."""
    present = np.isfinite(x)
    x = np.where(present, x - x[present.argmax(axis=0), np.arange(x.shape[1])], 0)
    both = present * w[:, None]
    with np.errstate(all="ignore"):
        total = present.T @ both
        mean = x.T @ both / total
        variance = (x * x).T @ both / total - mean**2
        covariance = x.T @ (x * w[:, None]) / total - mean * mean.T
        is_defined = (variance > 0) & (variance.T > 0) & (total > 0)
        return np.where(is_defined, np.clip(covariance / np.sqrt(variance * variance.T), -1, 1), np.nan), np.diag(
            variance
        )


def permutation_importance(events: Events, fits: list[Fit], seed: int) -> dict[str, Estimate]:
    """Return how much worse test events score when one feature is shuffled among them."""
    most = max(_IMPORTANCE_SCORES // len(events.features), 1000) // len(fits)
    classes = events.y if events.classes else np.zeros(len(events), np.int16)
    chosen, count = [], len(events.classes) or 1
    for fit in fits:  # a rare class keeps its events
        own = classes[fit.test.rows]
        each = max(most // count, 10)
        chosen.append(np.concatenate([some_rows(fit.test.rows[own == k], each) for k in range(count)]))

    def score(column: int | None) -> Shortfall:
        rng, parts = np.random.default_rng([seed, 0 if column is None else column]), []
        for fit, rows in zip(fits, chosen, strict=True):
            x = events.x[rows]
            if column is not None:
                x[:, column] = rng.permutation(x[:, column])
            parts.append(Scored(rows, fit.scorer(x, None)))
        return shortfall(events, pooled(parts), special_criterion(fits[0]))

    base, *shuffled = run_jobs([partial(score, i) for i in [None, *range(len(events.features))]])
    return {
        feature.name: Estimate(found.value - base.value, found.error_of_difference(base))
        for feature, found in zip(events.features, shuffled, strict=True)
    }


def score_grid(
    events: Events, fits: dict[str, list[Fit]], missing: list[float]
) -> tuple[Array, Array, dict[str, Array]] | None:
    """For classes and two numeric features, return two axes and the first fold's scores over them."""
    if (
        events.objects is not None
        or not events.classes
        or len(events.features) != 2
        or any(feature.categories for feature in events.features)
    ):
        return None
    columns = [present_values(events, some_rows(np.flatnonzero(events.w), 20_000), i, missing) for i in (0, 1)]
    if not all(np.isfinite(column).any() and np.nanstd(column) > 0 for column in columns) or events.extra:
        return None
    ends = np.nanquantile(columns, [0.005, 0.995], axis=1) + 0.2 * np.outer([-1, 1], np.nanstd(columns, axis=1))
    xs, ys = np.linspace(ends[0], ends[1], 100).T
    points = np.stack(np.meshgrid(xs, ys), axis=-1).reshape(-1, 2).astype(np.float32)
    return xs, ys, {name: own[0].scorer(points, None).reshape(100, 100, -1) for name, own in fits.items()}


def summarise_cancellation(each: list[Cancellation], log: Log) -> Cancellation | None:
    if not each:
        return None
    mean = Cancellation(*np.mean(sorted(map(astuple, each)), axis=0).tolist())
    log.note(
        f"{mean.event_share:.1%} of the events have negative weights. For training they are cancelled against "
        f"similar positive events, which misplaces {mean.floor_share:.2%} of the weight. Every figure keeps the signs."
    )
    if mean.negative_density:
        log.warn(
            f"The weighted density is truly negative in places ({mean.negative_density:.1%} of the net weight). "
            "No model can learn that: those regions are treated as empty."
        )
    return mean
