"""A table of events, with a table of hits joined to it as lists."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import awkward as ak
import numpy as np

from heplearn.arrays import Array, ragged_take
from heplearn.errors import InputError, context
from heplearn.events.expression import Expression
from heplearn.events.select import concatenate, event_ids
from heplearn.events.source import Column, Source


class _Hits:
    """The hits of a sample, in memory and sorted by their event's id."""

    def __init__(self, sources: Sequence[Source], key: str) -> None:
        self.sources, self._columns = sources, dict[str, Array]()
        ids = np.concatenate([_ids(source, key) for source in sources])
        self._order = np.argsort(ids, kind="stable")
        self._ids = ids[self._order]

    def lists(self, name: str, ids: Array) -> Any:
        if name not in self._columns:
            pieces = []
            for source in self.sources:
                with context(source.name):
                    found = source.require(name)
                pieces += [chunk.columns[found] for chunk in source.chunks([found])]
            self._columns[name] = concatenate(name, pieces or [np.empty(0)])[self._order]
        starts = np.searchsorted(self._ids, ids)
        counts = np.searchsorted(self._ids, ids, side="right") - starts
        return ak.unflatten(self._columns[name][ragged_take(starts, counts, slice(None))], counts)


def _ids(source: Source, key: str) -> Array:
    expression = Expression(key, source, "key of the hits")
    return np.concatenate(
        [np.empty(0, np.uint64), *(event_ids(expression, chunk) for chunk in source.chunks(expression.columns))]
    )


class _Joined(Source):
    def __init__(self, events: Source, hits: _Hits, ids: Array) -> None:
        super().__init__(events.path, events.table)
        self._events, self._hits, self._ids = events, hits, ids
        numbers = {
            name: column
            for name, column in hits.sources[0].columns.items()
            if column.is_scalar and column.dtype != "text"
        }
        self.columns = {name: Column((name,), column.dtype, 1) for name, column in numbers.items()}
        self.columns |= {name: replace(column, path=(name,)) for name, column in events.columns.items()}

    @property
    def identity(self) -> object:
        return self._events.identity

    def count(self) -> int:
        return len(self._ids)

    def _read(self, fields: Sequence[str], size: int) -> Iterator[Mapping[str, Any]]:
        for chunk in self._events.chunks([name for name in fields if name in self._events.columns], size):
            ids = self._ids[chunk.entries]
            yield {
                name: chunk.columns[name] if name in chunk.columns else self._hits.lists(name, ids) for name in fields
            }


def join_hits(events: Sequence[Source], hits: Sequence[Source], key: str) -> list[Source]:
    """Give each event the hits with its `key`. A column that both tables have is the event's."""
    ids = [_ids(source, key) for source in events]
    distinct, counts = np.unique(np.concatenate(ids), return_counts=True)
    if (counts > 1).any():
        raise InputError(f"{key} = {distinct[counts.argmax()]} names several events, so its hits cannot be assigned.")
    table = _Hits(hits, key)
    if len(distinct) and not np.isin(distinct, table._ids).any():
        raise InputError(f"no hit has the {key} of any event. Check that the files belong together.")
    return [_Joined(source, table, own) for source, own in zip(events, ids, strict=True)]
