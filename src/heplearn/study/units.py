"""The independent events among rows, for jobs that test or draw them but train no folds."""

from dataclasses import replace

import numpy as np

from heplearn.arrays import Array
from heplearn.events.splits import scramble
from heplearn.study.copies import find_copies
from heplearn.study.events import Events, place_keys

_FEW_ROWS = 10
_LOST_WEIGHT = 0.05


def has_filler_id(events: Events) -> Array:
    """Mark the rows whose id is too common to name one event, as 0 is in some simulations."""
    if events.ids is None:
        return np.zeros(len(events), bool)
    _, event, sizes = np.unique(events.event_keys, return_inverse=True, return_counts=True)
    most = np.minimum(np.bincount(events.file)[events.file] / 2, len(events) / 10)
    return np.asarray(sizes[event] > np.maximum(most, _FEW_ROWS))


def independent_events(events: Events) -> Array | None:
    """Return `events.units`, but do not trust filler ids."""
    if events.ids is None or not (is_filler := has_filler_id(events)).any():
        return events.units
    # Ranks, since the gaps between entries would count blinded events.
    ranks = np.unique(place_keys(events.file, events.entry), return_inverse=True)[1]
    events = replace(events, ids=np.where(is_filler, scramble(ranks), events.ids))
    return replace(events, copies=find_copies(events, None)).units


def numbered(units: Array | None, rows: Array) -> Array:
    """Number the events of some rows from 0, as they first occur. No trace is left of entries that blinding hides.

    >>> numbered(np.array([9, 4, 9, 7]), np.array([0, 2, 3])).tolist()
    [0, 0, 1]
    """
    if units is None:
        return np.arange(len(rows))
    _, first, event = np.unique(units[rows], return_index=True, return_inverse=True)
    return np.argsort(np.argsort(first))[event]


def _one_row_each(w: Array, units: Array | None, rng: np.random.Generator) -> tuple[Array, Array]:
    """Return one row of each event, chosen by its positive weight, and the weights of the events."""
    if units is None:
        return np.arange(len(w)), w
    order = np.argsort(rng.exponential(size=len(w)) / w)
    _, first, event = np.unique(units[order], return_index=True, return_inverse=True)
    return order[first], np.bincount(event, w[order])


def drawn_by_weight(w: Array, units: Array | None, rng: np.random.Generator) -> Array:
    """Return independent rows that need no weights, in random order. `w` are positive.

    Each event is kept with a chance that follows its weight. That is capped, so that a few heavy events do not leave
    too few others.
    """
    rows, w = _one_row_each(w, units, rng)
    ordered = np.sort(w)
    lost = np.cumsum(ordered[::-1])[::-1] - ordered * np.arange(len(w), 0, -1)
    cap = ordered[np.argmax(lost <= _LOST_WEIGHT * w.sum())]
    return rng.permutation(rows[rng.random(len(w)) * cap < w])
