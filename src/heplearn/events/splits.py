"""Which events train, validate and test. Every choice follows from an event's own key and the seed."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from heplearn.arrays import Array

TRAIN, VALIDATION, TEST, LEFT_OUT = 0, 1, 2, 3
_BLOCK = 8192  # rows whose keys stay in cache
PART_NAMES = ("train", "validation", "test")


@dataclass(frozen=True)
class Fold:
    """The rows that one model is trained on, makes its choices on, and is tested on."""

    train: Array
    validation: Array
    test: Array

    @classmethod
    def from_parts(cls, parts: Array, used: Array) -> "Fold":
        return cls(*(np.flatnonzero((parts == part) & used).astype(np.int32) for part in (TRAIN, VALIDATION, TEST)))


def scramble(keys: Array, salt: int = 0) -> Array:
    """Map 64-bit integers to evenly spread ones, one to one (the SplitMix64 finaliser)."""
    mixed = keys.astype(np.uint64) + np.uint64((salt + 1) * 0x9E3779B97F4A7C15 % 2**64)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        mixed = (mixed ^ (mixed >> np.uint64(shift))) * np.uint64(factor)
    return np.asarray(mixed ^ (mixed >> np.uint64(31)))


def row_keys(matrix: Array) -> Array:
    """Return a 64-bit key for each row; identical rows get the same one."""
    keys = np.zeros(len(matrix), np.uint64)
    for start in range(0, len(matrix), _BLOCK):
        block, own = matrix[start : start + _BLOCK], keys[start : start + _BLOCK]
        # NaN has many bit patterns, and zero has two.
        for column in np.ascontiguousarray(np.where(np.isnan(block), np.nan, block + 0).T, np.float32):
            own[:] = scramble(own ^ column.view(np.uint32))
    return keys


def common_keys(keys: Array) -> Array:
    values, counts = np.unique(keys, return_counts=True)
    return values[counts > max(10, len(keys) // 100)]


def separate_common_rows(keys: Array, used: Array) -> Array:
    """Give distinct keys to rows that repeat too often to be copies of one event.

    With few, discrete features, keeping those together would hide whole values from training.
    """
    common = np.flatnonzero(used & np.isin(keys, common_keys(keys[used])))
    keys = keys.copy()
    keys[common] ^= scramble(np.arange(len(common)))
    return keys


def stratified_parts(keys: Array, strata: Array | None, shares: Sequence[float], used: Array, seed: int) -> Array:
    """Number each row with a part, so that part i has about `shares[i]` of every stratum.

    Rows with one key stay together. Rows that are not `used` have no effect on the others. Without `strata`,
    a row's part follows from its own key alone.
    """
    order, edges = scramble(keys, seed), np.cumsum(shares)[:-1]
    parts = np.searchsorted(edges, order / 2.0**64).astype(np.int8)
    if strata is None:
        return parts
    distinct, first, group = np.unique(order[used], return_index=True, return_inverse=True)
    sizes, home = np.bincount(group), strata[used][first]
    group_parts = np.empty(len(distinct), np.int8)
    for stratum in np.unique(home):
        members = np.flatnonzero(home == stratum)
        middles = (np.cumsum(sizes[members]) - sizes[members] / 2) / sizes[members].sum()
        group_parts[members] = _with_every_part(np.searchsorted(edges, middles), len(shares))
    nearest = np.minimum(np.searchsorted(distinct, order[~used]), len(distinct) - 1)
    parts[~used] = np.where(distinct[nearest] == order[~used], group_parts[nearest], parts[~used])
    parts[used] = group_parts[group]
    return parts


def _with_every_part(parts: Array, count: int) -> Array:
    """Shift the borders in a sorted sequence of parts so that none is empty, if there are enough groups."""
    if len(parts) < count:
        return np.append(0, parts[1:])
    borders = np.searchsorted(parts, np.arange(1, count))
    room = np.arange(1, count)
    borders = np.maximum.accumulate(np.clip(borders - room, 0, len(parts) - count)) + room
    return np.searchsorted(borders, np.arange(len(parts)), side="right")


def fold_numbers(ids: Array, folds: int) -> Array:
    return np.asarray(ids % np.uint64(folds)).astype(np.int16)


def parts_by_fold(ids: Array, strata: Array | None, folds: int, share: float, used: Array, seed: int) -> list[Array]:
    """Return each event's part in each fold. `share` of a fold's other events validate it.

    No event validates two folds, so the validation events of all folds together are independent.
    """
    own, share = fold_numbers(ids, folds), min(share, 1 / (folds - 1))
    shares = [max(1 - share * (folds - 1), 0), *[share] * (folds - 1)]
    validated = (
        own + stratified_parts(ids, None if strata is None else strata * folds + own, shares, used, seed)
    ) % folds
    return [np.select([own == k, validated == k], [TEST, VALIDATION], TRAIN).astype(np.int8) for k in range(folds)]


def parts_of_copies(keys: Array, tested: Array, share: float, seed: int) -> Array:
    """Return, by family of copies and fold, the part of the members that are not that fold's test events.

    `tested` marks the folds that hold a member. As in `parts_by_fold`, no family validates two folds.
    """
    turn = scramble(keys, seed) / 2.0**64 // min(share, 1 / (tested.shape[1] - 1))
    validates = np.cumsum(~tested, axis=1, dtype=np.int8) - 1 == turn[:, None]
    return np.select([tested, validates], [np.int8(LEFT_OUT), np.int8(VALIDATION)], np.int8(TRAIN))
