"""What a column's values say against it as a default feature."""

import numpy as np

from heplearn.arrays import Array, some_rows
from heplearn.events.features import MOST_CATEGORIES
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
    return np.where(events.features[i].is_gap(values, missing), np.inf, values)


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
    rows = some_rows(rows, _MOST_EVENTS)
    if len(rows) < _FEWEST_FOR_A_PATTERN:
        return {}
    y, reasons = events.y[rows], {}
    for i in range(len(events.features)):
        values = _column(events, i, rows, missing)
        if y.ndim == 2 and any(_is_monotonic(values, sign * target) for target in y.T for sign in (1, -1)):
            reasons[i] = "alone gives the target away"
        elif y.ndim == 1 and _is_sorted_by_class(values, y):
            reasons[i] = "alone gives the label away"
    return reasons


def _is_monotonic(values: Array, target: Array) -> bool:
    """Whether the target almost never falls as the column rises. Ties count against it."""
    steps = np.diff(target[np.lexsort([-target, values])])
    return bool(np.sum(steps < 0) < 0.001 * np.sum(steps != 0))


def _is_sorted_by_class(values: Array, labels: Array) -> bool:
    """Whether neighbours in a column almost never differ in class, as they would with any real overlap."""
    counts = np.bincount(labels)
    by_chance = len(labels) - counts @ counts / len(labels)
    _, group, sizes = np.unique(values, return_inverse=True, return_counts=True)
    cells, cell_sizes = np.unique(group * len(counts) + labels, return_counts=True)
    # Events with one value have no order, so this is how often neighbours among them would differ.
    changes = len(labels) - np.sum(cell_sizes**2 / sizes[cells // len(counts)])
    if len(sizes) * 10 > len(labels):  # not so for a code, such as a sample's number, whose order means nothing
        changes += np.count_nonzero(np.diff(cells % len(counts))) - (np.count_nonzero(counts) - 1)
    return bool(changes <= 0.002 * by_chance)
