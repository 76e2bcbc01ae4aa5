"""Another tree of the same file, and whether its ids name the same events as those of the nominal tree."""

from functools import partial

import numpy as np

from heplearn.arrays import Array
from heplearn.errors import InputError
from heplearn.events.expression import Expression
from heplearn.events.formats import open_sources
from heplearn.events.positions import uses_entry
from heplearn.events.select import chunks_for, event_ids
from heplearn.events.source import Source

_MOST_COLUMNS, _BLOCK = 10, 200
_ALIKE = 0.3  # over three standard deviations of the correlation in a block of unrelated rows
_ADVICE = "Store the event number in both trees and name it as `event_id`, or give the variation as `columns`."


def other_tree(source: Source, tree: str) -> Source:
    (other,) = open_sources(source.path, tree) if source.path else [source]
    if (other.table or "").strip("/") != tree.strip("/"):
        raise InputError(f"{source.name}: there is no tree {tree!r}, for this format holds only one table.")
    other.missing = source.missing
    return other


def varied_tree(nominal: Source, tree: str, event_id: str | None) -> Source:
    """Open the tree of a variation, if its events can be told by their id."""
    if not event_id:
        raise InputError(f"its own `tree` needs an `event_id`, to tell which events were trained on. {_ADVICE}")
    if uses_entry(event_id):
        raise InputError(
            f"the event id {event_id!r} is only a position, which names other events in the tree {tree!r} as soon "
            f"as that lacks one. {_ADVICE}"
        )
    other = nominal.rebuilt(partial(other_tree, tree=tree))
    other.missing = nominal.missing
    start = _start_of_count(other, event_id)
    if start in (0, 1) and start == _start_of_count(nominal, event_id) and not _line_up(nominal, other):
        raise InputError(
            f"{nominal.name}: the event id {event_id!r} only counts the rows, here and in the tree {tree!r}, and "
            f"rows with one id are not the same event. {_ADVICE}"
        )
    return other


def _start_of_count(source: Source, event_id: str) -> int | None:
    """Return the first id, if the ids rise by one an entry."""
    expression, offsets = Expression(event_id, source, "event id"), set[int]()
    for chunk in chunks_for(source, [expression]):
        found = event_ids(expression, chunk.events).astype(np.int64) - chunk.events.entries
        offsets |= {found.min(), found.max()} if len(found) else set()
        if len(offsets) > 1:
            return None
    return min(offsets, default=None)


def _line_up(nominal: Source, other: Source) -> bool:
    """Whether, all along the two trees, some column rises and falls from row to row in both alike."""
    names = [
        name
        for name, column in nominal.columns.items()
        if "float" in column.dtype and not column.problem and other.columns.get(name) == column
    ]
    steps = [_steps(source, names[:_MOST_COLUMNS]) for source in (nominal, other)]
    shared = min(map(len, steps))
    blocks = (np.array_split(rows[:shared], max(shared // _BLOCK, 1)) for rows in steps)
    return not shared or all(map(_are_alike, *blocks))


def _steps(source: Source, names: list[str]) -> Array:
    sums = [Expression(f"Sum$(`{name}`)", source) for name in names]
    pieces = [
        np.array([one.unaware(chunk.events) for one in sums], np.float32).reshape(len(sums), len(chunk.events)).T
        for chunk in chunks_for(source, sums)
    ]
    values = np.concatenate(pieces)
    return (values[1:] > values[:-1]).astype(np.int8) - (values[1:] < values[:-1])


def _are_alike(a: Array, b: Array) -> bool:
    a, b = a - a.mean(axis=0), b - b.mean(axis=0)
    scale = np.sqrt((a**2).sum(axis=0) * (b**2).sum(axis=0))
    return bool(not scale.any() or ((a * b).sum(axis=0) > _ALIKE * scale).any())
