"""What a column's values say against it as a default feature."""

import numpy as np

from heplearn.arrays import Array
from heplearn.events.features import MOST_CATEGORIES, is_missing
from heplearn.study.events import Events

_MOST_EVENTS = 200_000
_FEWEST_FOR_A_PATTERN = 20


def uninformative(events: Events, missing: list[float]) -> dict[int, str]:
    """Return the reason against each constant, row number and name. Labels play no part."""
    rows, reasons = np.flatnonzero(events.w), {}
    for i, feature in enumerate(events.features):
        values = _column(events, i, rows, missing)
        categories = len(feature.categories or ())
        if (values == values[0]).all():
            reasons[i] = "constant"
        elif categories > min(MOST_CATEGORIES, max(len(rows) // 2, 10)):
            reasons[i] = "text with too many different values"
        elif not categories and _counts_rows(values, events.file[rows], events.entry[rows]):
            reasons[i] = "a row number"
    return reasons


def _column(events: Events, i: int, rows: Array, missing: list[float]) -> Array:
    values = events.x[rows, i]
    return np.where(is_missing(values, () if events.features[i].categories else missing), np.inf, values)


def _counts_rows(values: Array, file: Array, entry: Array) -> bool:
    """Whole numbers that never repeat within a file, and that rise or that fill their range."""
    values, file, entry = values[:_MOST_EVENTS], file[:_MOST_EVENTS], entry[:_MOST_EVENTS]
    if len(values) < _FEWEST_FOR_A_PATTERN or not np.isfinite(values).all() or (values % 1).any():
        return False
    same_file = file[1:] == file[:-1]
    if not same_file.any() or (np.diff(values[np.lexsort([values, file])])[same_file] == 0).any():
        return False
    return bool((np.diff(values)[same_file] > 0).all() or np.ptp(values) < 3 * max(len(values), entry.max()))


def giving_label_away(events: Events, rows: Array, missing: list[float]) -> dict[int, str]:
    """Return the columns from which alone the label or a target can be read, on the given events."""
    rows = np.random.default_rng(0).permutation(rows)[:_MOST_EVENTS]  # so that ties are in random order
    if len(rows) < _FEWEST_FOR_A_PATTERN:
        return {}
    y, reasons = events.y[rows], {}
    for i in range(len(events.features)):
        ordered = y[np.argsort(_column(events, i, rows, missing), kind="stable")]
        if y.ndim == 2 and any(map(_is_monotonic, ordered.T)):
            reasons[i] = "alone gives the target away"
        elif y.ndim == 1 and _is_sorted_by_class(ordered, _column(events, i, rows, missing)):
            reasons[i] = "alone gives the label away"
    return reasons


def _is_monotonic(target: Array) -> bool:
    steps = np.diff(target)
    return bool(min(np.mean(steps > 0), np.mean(steps < 0)) < 0.001 and steps.any())


def _is_sorted_by_class(labels: Array, values: Array) -> bool:
    """Whether neighbours in a column almost never differ in class, as they would with any real overlap."""
    counts = np.bincount(labels)
    by_chance = len(labels) - counts @ counts / len(labels)
    changes = np.flatnonzero(np.diff(labels))
    distinct = np.unique(values, return_counts=True)[1]
    if len(distinct) * 10 <= len(labels):  # a code, such as a sample's number: only mixed values count
        mixed = np.setdiff1d(changes + 1, np.cumsum(distinct))
        return bool(len(mixed) <= 0.002 * by_chance)
    return bool(len(changes) <= np.count_nonzero(counts) - 1 + 0.002 * by_chance)
