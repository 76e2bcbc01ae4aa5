"""A collection that was stored in the order of a column is put in the order of that column's varied values."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import partial

import awkward as ak
import numpy as np

from heplearn.arrays import Array, starts_of
from heplearn.errors import InputError
from heplearn.events.collections import are_named_alike, is_of_another_collection, is_pt, pt_beside, stem_of
from heplearn.events.expression import Expression, lists
from heplearn.events.per_object import ObjectChunk
from heplearn.events.source import Chunk, Source, Values, is_jagged

_SURVEY_ENTRIES, _SURVEY_PAIRS = 2000, 1000
_FEWEST_PAIRS = 20  # in order by chance once in a million
_SHARE_IN_ORDER = 0.99  # a correction after sorting may have swapped a few


@dataclass(frozen=True)
class _Order:
    """`sign` is 1 if the column rises along each list, and -1 if it falls. `members` are the collection's columns."""

    sign: int
    members: frozenset[str]


class Reordering:
    """For the chunks of one source, which `expressions` will be evaluated on.

    `known` has the `signs` that were found in training, for a source with too few events to show its order.
    """

    def __init__(self, source: Source, expressions: Iterable[object], known: Mapping[str, int] | None = None) -> None:
        self._source, self._known, self._orders = source, known or {}, dict[str, _Order | None]()
        self._expressions = [one for one in expressions if isinstance(one, Expression)]
        self._pointers = [pair for one in self._expressions for pair in one.pointers]

    @property
    def signs(self) -> dict[str, int]:
        """For each varied list so far: 1 if it was stored rising, -1 if falling, and 0 if it orders nothing."""
        return {name: order.sign if order else 0 for name, order in self._orders.items()}

    def moves_any(self, name: str, others: Iterable[str]) -> bool:
        """Whether varying a column can move the elements of some of the others."""
        order = _is_sortable(self._source, name) and _surveyed(self._source, name, others, self._known)
        return bool(order and order.members)

    def __call__(self, stored: Chunk, varied: Chunk, changed: Iterable[str]) -> Chunk:
        """The rows stay the same objects, in the same order."""
        settled: set[str] = set()
        for name in sorted(changed, key=lambda name: (not is_pt(name), len(name))):
            if name in settled or not (order := self._order_of(name, stored)):
                continue
            settled |= order.members
            varied = self._sorted(stored, varied, name, order)
            # Positions that were stored rising, as those of the selected jets are, rise again.
            for pointer in stored.columns:
                is_free = pointer not in settled and self._points_into(name, order, pointer)
                if is_free and (listed := self._order_of(pointer, stored)) and listed.sign > 0:
                    settled |= listed.members
                    varied = self._sorted(stored, varied, pointer, listed)
        return varied

    def _order_of(self, name: str, stored: Chunk) -> _Order | None:
        if name not in self._orders and _is_sortable(self._source, name):
            self._orders[name] = order = _surveyed(self._source, name, stored.columns, self._known)
            self._refuse_shifted_pointers(name, order.members if order else frozenset())
        return self._orders.get(name)

    def _refuse_shifted_pointers(self, key: str, members: frozenset[str]) -> None:
        for expression in self._expressions:
            for pointer in (pointer for pointer, target in expression.shifted_pointers() if target in members):
                with expression.blamed():
                    raise InputError(
                        f"varying {key} reorders its collection, and a position computed from {pointer} cannot follow. "
                        "Store the positions counted from 0, or select by a mask."
                    )

    def _sorted(self, stored: Chunk, varied: Chunk, key: str, order: _Order) -> Chunk:
        before, after = (Expression(key, self._source).values(chunk.events) for chunk in (stored, varied))
        taken = _permutation(before, after, order.sign) if _has_lengths(after, ak.num(before)) else None
        return varied if taken is None else self._permuted(varied, key, order, taken)

    def _permuted(self, chunk: Chunk, key: str, order: _Order, taken: Array) -> Chunk:
        counts = ak.to_numpy(ak.num(chunk.columns[key]))
        moved_to = np.empty_like(taken)
        moved_to[taken] = np.arange(len(taken))

        def permuted(name: str, values: Values) -> Values:
            is_member = name in order.members and _has_lengths(values, counts)
            return ak.unflatten(ak.flatten(values)[taken], counts) if is_member else values

        columns = {name: permuted(name, values) for name, values in chunk.columns.items()}
        for name in filter(partial(self._points_into, key, order), columns):
            follow = partial(_followed, moved_to)
            columns[name] = lists.elementwise(follow, columns[name], starts_of(counts), counts)
        chunk = replace(
            chunk, columns=columns, sentinels={name: permuted(name, values) for name, values in chunk.sentinels.items()}
        )
        if isinstance(chunk, ObjectChunk) and self._source.is_of_objects(key):
            return replace(chunk, picked=moved_to[chunk.picked])
        return chunk

    def _points_into(self, key: str, order: _Order, name: str) -> bool:
        """By its use in an expression, or by a name like Muon_jetIdx."""
        if any(pointer == name and target in order.members for pointer, target in self._pointers):
            return True
        stem = re.escape(stem_of(key))
        start = "[_.]" if name in order.members else "(^|[_.])"
        return bool(stem and re.search(f"{start}{stem}_?(idx|index)", name, re.IGNORECASE))


def _is_sortable(source: Source, name: str) -> bool:
    return source.columns[name].depth == 1 and source.columns[name].dtype != "text"


def _followed(moved_to: Array, positions: Array, starts: Array, counts: Array) -> Array:
    is_valid, result = (positions >= 0) & (positions < counts), positions.copy()
    result[is_valid] = moved_to[starts[is_valid] + positions[is_valid].astype(np.int64)] - starts[is_valid]
    return result


def _permutation(before: Values, after: Values, sign: int) -> Array | None:
    """Return the element that each place takes, or None if nothing moves.

    The place of the element that ranked n-th goes to the one that ranks n-th after the variation.
    """
    owner = np.repeat(np.arange(len(before)), ak.to_numpy(ak.num(before)))
    keys = [sign * ak.to_numpy(ak.flatten(values)).astype(np.float64) for values in (before, after)]
    is_in_order = (np.diff(keys[0]) >= 0) & (np.diff(keys[1]) >= 0) | (np.diff(owner) > 0)
    taken, places = np.arange(len(owner)), np.flatnonzero(np.isin(owner, owner[1:][~is_in_order]))
    old, new = (places[np.lexsort((key[places], owner[places]))] for key in keys)
    taken[old] = new
    return None if np.array_equal(old, new) else taken


def _surveyed(source: Source, key: str, names: Iterable[str], known: Mapping[str, int]) -> _Order | None:
    """Look at the start of the source, whatever the size of its chunks."""
    others = [name for name in names if source.columns[name].depth]
    rival = None if is_pt(key) else pt_beside(key, source)
    ranked = {name: Expression(name, source) for name in (key, rival) if name}
    steps: dict[str, list[Array]] = {name: [np.empty(0)] for name in ranked}
    lengths, alike = [np.empty(0, int)], set(others)
    for chunk in source.chunks({*others, *ranked}, _SURVEY_ENTRIES):
        lengths.append(ak.to_numpy(ak.num(chunk.columns[key])))
        alike = {name for name in alike if _has_lengths(chunk.columns[name], lengths[-1])}
        for name, column in ranked.items():
            values = ak.values_astype(column.values(chunk.events), np.float64)
            steps[name].append(ak.to_numpy(ak.flatten(values[:, 1:] - values[:, :-1])))
        if sum(map(len, steps[key])) >= _SURVEY_PAIRS:
            break
    signs = {name: _sign(np.concatenate(found), name, known) for name, found in steps.items()}
    if not signs[key] or (
        rival and signs[rival] and not known.get(key)
    ):  # a mass may follow the pT that the jets are ordered by
        return None
    counts = np.bincount(np.concatenate(lengths), minlength=1)
    if counts.sum() - counts.max() < _FEWEST_PAIRS:  # lengths that hardly vary say nothing, so names must
        is_fixed = counts.max() >= 2 * _FEWEST_PAIRS  # and not just a handful of events
        alike = {
            name
            for name in alike
            if not is_of_another_collection(name, key, source) and (are_named_alike(name, key) or not is_fixed)
        }
    return _Order(signs[key], frozenset(alike))


def _sign(steps: Array, name: str, known: Mapping[str, int]) -> int:
    rises, falls = int(np.sum(steps > 0)), int(np.sum(steps < 0))
    if rises + falls < _FEWEST_PAIRS:
        return known.get(name, -1 if is_pt(name) and not rises else 0)
    return int(np.sign(rises - falls)) if max(rises, falls) >= _SHARE_IN_ORDER * (rises + falls) else 0


def _has_lengths(values: Values, counts: Array) -> bool:
    return is_jagged(values) and np.array_equal(ak.num(values), counts)
