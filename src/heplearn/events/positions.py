"""Event ids that only say where a row lies in its file, and so change when the file is skimmed or reordered."""

import numpy as np

from heplearn.arrays import Array
from heplearn.events.splits import row_keys, scramble

FOLD_INDEX = ("fold_keys", "fold_of_key")


def uses_entry(event_id: str | None) -> bool:
    return "Entry$" in (event_id or "")


def _count_rows(ids: Array, file: Array, entry: Array) -> bool:
    """Whether stored ids rise by one an entry in every file, and start at 0 or 1 in some."""
    offsets = ids.astype(np.int64) - entry
    is_steady = (offsets[1:] == offsets[:-1]) | (file[1:] != file[:-1])
    return bool(is_steady.all() and ((offsets == 0) | (offsets == 1)).any())


def are_positions(event_id: str | None, ids: Array, file: Array, entry: Array) -> bool:
    return uses_entry(event_id) or _count_rows(ids, file, entry)


def within_files(ids: Array, file: Array) -> Array:
    """Return keys that are equal only for one id in one file."""
    return np.asarray(scramble(ids) + file.astype(np.uint64))


def fold_index(keys: Array, folds: Array) -> dict[str, Array]:
    """Return the arrays by which a run finds the fold of a row that it knows, from the `row_keys` of its features."""
    order = np.argsort(keys)
    return {"fold_keys": keys[order], "fold_of_key": folds[order].astype(np.uint8)}


def routes_by_features(index: dict[str, Array], x: Array, ids: Array, folds: int, event_id: str | None) -> Array:
    """Return numbers whose remainders are the folds of rows with the nominal features `x`.

    No model saw a row that the index lacks. Its id serves then, unless that would change with the rows before it.
    """
    keys, known, fold_of_key = row_keys(x), index["fold_keys"], index["fold_of_key"]
    order, first = np.argsort(keys), np.empty(len(keys), np.intp)  # sorted, the search stays in cache
    first[order] = np.minimum(np.searchsorted(known, keys[order]), len(known) - 1)
    is_known = known[first] == keys
    routes = np.where(is_known, fold_of_key[first], keys if uses_entry(event_id) else ids).astype(np.uint64)
    # Rows with equal features may lie in several folds, and then only the id can tell them apart.
    shared = np.flatnonzero(is_known & (first + 1 < len(known)) & (known[(first + 1) % len(known)] == keys))
    if len(shared):
        has_twin = np.isin(known, keys[shared])
        pairs = known[has_twin] + fold_of_key[has_twin]
        is_possible = np.isin(keys[shared] + ids[shared] % np.uint64(folds), pairs)
        routes[shared[is_possible]] = ids[shared[is_possible]]
    return routes
