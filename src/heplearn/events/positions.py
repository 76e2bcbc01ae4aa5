"""Event ids that only say where a row lies in its file, and so change when the file is skimmed or reordered."""

import numpy as np

from heplearn.arrays import Array
from heplearn.events.splits import row_keys, scramble

FOLD_INDEX = ("fold_keys", "fold_of_key", "rough_columns", "rough_keys", "fold_of_rough_key")
_ROUGH_BITS = (14, 10, 8, 7)  # of each value, for 1 to 4 features: the fewer they are, the more each must tell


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


def continuous_columns(x: Array) -> Array:
    """Return the places of the few features that best tell rows apart."""
    some = x[:: len(x) // 2000 + 1]
    distinct = np.array([len(np.unique(values[np.isfinite(values)])) for values in some.T])
    best = np.argsort(-distinct, kind="stable")[: len(_ROUGH_BITS)]
    return best[distinct[best] > len(some) / 2]


def rough_keys(x: Array) -> Array:
    """Return keys that nearly all rows keep when they are saved with six digits."""
    mantissa, exponent = np.frexp(x.astype(np.float32))
    steps = np.float32(2 ** (_ROUGH_BITS[x.shape[1] - 1] + 1))
    with np.errstate(over="ignore"):
        return row_keys(np.ldexp(np.round(mantissa * steps) / steps, exponent))


def rough_index(columns: Array, keys: Array, folds: Array) -> dict[str, Array]:
    """As `fold_index`, from the `rough_keys` of some features."""
    distinct, first = np.unique(keys, return_index=True)
    return {"rough_columns": columns, "rough_keys": distinct, "fold_of_rough_key": folds[first].astype(np.uint8)}


def routes_by_features(index: dict[str, Array], x: Array, ids: Array, folds: int, event_id: str | None) -> Array:
    """Return numbers whose remainders are the folds of rows with the nominal features `x`.

    No model saw a row that the index lacks. Its id serves then, unless that would change with the rows before it.
    """
    keys, known, fold_of_key = row_keys(x), index["fold_keys"], index["fold_of_key"]
    order, first = np.argsort(keys), np.empty(len(keys), np.intp)  # sorted, the search stays in cache
    first[order] = np.minimum(np.searchsorted(known, keys[order]), len(known) - 1)
    is_known = known[first] == keys
    routes = np.where(is_known, fold_of_key[first], keys if uses_entry(event_id) else ids).astype(np.uint64)
    if "rough_keys" in index and len(new := np.flatnonzero(~is_known)):  # a chance match costs a new event nothing
        rough = rough_keys(x[new][:, index["rough_columns"]])
        places = np.minimum(np.searchsorted(index["rough_keys"], rough), len(index["rough_keys"]) - 1)
        is_found = index["rough_keys"][places] == rough
        routes[new[is_found]] = index["fold_of_rough_key"][places[is_found]]
    # Rows with equal features may lie in several folds, and then only the id can tell them apart.
    shared = np.flatnonzero(is_known & (first + 1 < len(known)) & (known[(first + 1) % len(known)] == keys))
    if len(shared):
        has_twin = np.isin(known, keys[shared])
        pairs = known[has_twin] + fold_of_key[has_twin]
        is_possible = np.isin(keys[shared] + ids[shared] % np.uint64(folds), pairs)
        routes[shared[is_possible]] = ids[shared[is_possible]]
    return routes
