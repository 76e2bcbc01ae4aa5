"""Finds the events of a study that are copies of each other, as oversampling makes them."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable

import numpy as np

from heplearn.arrays import Array, some_rows
from heplearn.events.repeats import Rarity, common_multiple, object_keys, places_among, repeated_keys
from heplearn.events.splits import fold_numbers, row_keys
from heplearn.study.events import Copies, Events

_MOST_SAMPLED_VALUES = 2_000_000
_MOST_MIXED = 0.05
_MOST_ORIGINALS = 10  # more different events than this with the same values are a category


def find_copies(events: Events, folds: int | None) -> Copies | None:
    """Look through all events, those on disk too. None if no two are copies."""
    pieces = _keyed_pieces(events)
    keys, count = np.empty(events.everything.count if events.everything else len(events), np.uint64), 0
    for chunk, value_keys in pieces():
        found = value_keys[chunk.w != 0]
        keys[count : count + len(found)], count = found, count + len(found)
    repeated, counts = repeated_keys(keys[:count])
    del keys
    if not len(repeated):
        return None
    sampled = some_rows(np.flatnonzero(events.w), max(_MOST_SAMPLED_VALUES // len(events.features), 2000))
    rarity = Rarity(events.x[sampled, : len(events.features)], count - int(counts.sum()) + len(counts))
    is_wholesale = _repeated_wholesale(pieces(), repeated)
    suspects = (_suspects(*piece, repeated, is_wholesale, rarity, folds) for piece in pieces())
    group, event, outcome, fold, is_certain = map(np.concatenate, zip(*suspects, strict=True))
    # Different events with the same values often differ in their label or target, and copies do not.
    doubtful = np.bincount(group[~is_certain], minlength=len(repeated)) > 0
    if np.sum(_varies(outcome, group, len(repeated)) & doubtful) > _MOST_MIXED * doubtful.sum():
        group, event, fold = group[is_certain], event[is_certain], fold[is_certain]
    rows = _varies(event, group, len(repeated))[group]
    return _joined(repeated[group[rows]], event[rows], fold[rows], folds) if rows.any() else None


def _keyed_pieces(events: Events) -> Callable[[], Iterable[tuple[Events, Array]]]:
    """Return what makes a pass over all events, with a key for each row's values."""
    if events.everything:
        return lambda: ((chunk, _value_keys(chunk)) for chunk in events.chunks())
    keys = _value_keys(events)
    return lambda: [(events, keys)]


def _value_keys(events: Events) -> Array:
    keys = row_keys(events.x[:, : len(events.features)])
    if events.objects is None or not len(repeated_keys(keys.copy())[0]):
        return keys
    return np.asarray(keys ^ object_keys(events.objects))


def _repeated_wholesale(pieces: Iterable[tuple[Events, Array]], repeated: Array) -> Array:
    """Mark the `repeated` rows of each class of a sample that was repeated as a whole, in itself or in another."""
    found, singles = defaultdict[int, list[Array]](list), Counter[int]()
    totals = np.zeros(len(repeated), int)
    for chunk, keys in pieces:
        used = np.flatnonzero(chunk.w)
        used = used[np.unique((keys ^ chunk.event_keys)[used], return_index=True)[1]]  # an event's equal rows are one
        strata = chunk.sample.astype(np.int64) * len(chunk.classes) + chunk.y if chunk.classes else chunk.sample
        group, strata = places_among(repeated, keys[used]), strata[used]
        for k in np.unique(strata[group >= 0]).tolist():
            found[k].append(np.array(np.unique(group[(strata == k) & (group >= 0)], return_counts=True), np.int32))
        totals += np.bincount(group[group >= 0], minlength=len(repeated))
        singles.update(dict(enumerate(np.bincount(strata[group < 0]).tolist())))
    marks = np.zeros(len(repeated), bool)
    for k, tallies in found.items():
        group, rows = np.hstack(tallies)
        groups, which = np.unique(group, return_inverse=True)
        # Chance may add rows of others to a group, so the rows of this class are also counted alone.
        for sizes in (totals[groups], np.bincount(which, rows).astype(int)):
            if times := common_multiple(sizes, len(sizes) + singles[k]):
                marks[groups] |= (sizes >= times) & (sizes <= _MOST_ORIGINALS * times)
    return marks


def _suspects(
    events: Events, keys: Array, repeated: Array, is_wholesale: Array, rarity: Rarity, folds: int | None
) -> tuple[Array, Array, Array, Array, Array]:
    """For the rows that may be copies: their group in `repeated`, event, label or target, fold, and certainty."""
    group = places_among(repeated, keys)
    rows = np.flatnonzero((group >= 0) & (events.w != 0))
    _, first, which = np.unique(group[rows], return_index=True, return_inverse=True)
    is_unlikely, is_impossible = rarity.judge(events.x[rows[first], : len(events.features)])
    is_copy = is_impossible[which] | is_wholesale[group[rows]]
    is_suspect = is_unlikely[which] | is_copy
    rows = rows[is_suspect]
    outcome = row_keys(events.y[rows, None] if events.y.ndim == 1 else events.y[rows])
    fold = fold_numbers(events.ids[rows], folds) if folds and events.ids is not None else np.zeros(len(rows), np.int16)
    return group[rows], events.event_keys[rows], outcome, fold, is_copy[is_suspect]


def _varies(values: Array, group: Array, groups: int) -> Array:
    """Mark the groups whose values are not all the same."""
    one_of_each = np.zeros(groups, values.dtype)
    one_of_each[group] = values
    return np.bincount(group[values != one_of_each[group]], minlength=groups) > 0


def _joined(value_keys: Array, event_keys: Array, fold: Array, folds: int | None) -> Copies:
    """Events that share a row are one family, and so are those that a chain of such events links."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    members, member = np.unique(event_keys, return_inverse=True)
    _, first, group = np.unique(value_keys, return_index=True, return_inverse=True)
    links = coo_array((np.ones(len(member), bool), (member, member[first[group]])), shape=(len(members),) * 2)
    count, family = connected_components(links, directed=False)
    # A name that comes from the values does not depend on the order of the rows.
    names = np.full(count, np.iinfo(np.uint64).max, np.uint64)
    np.minimum.at(names, family[member], value_keys)
    tested = np.zeros((count, folds or 1), bool)
    tested[family[member], fold] = True
    return Copies(members, family, names, tested)
