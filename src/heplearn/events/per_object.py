"""A source seen as one row for each jet, or other object, of its events.

Expressions are still evaluated on whole events, so `Jet_pt / Sum$(Jet_pt)` means what it always does.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import awkward as ak
import numpy as np

from heplearn.arrays import Array, starts_of
from heplearn.errors import InputError, suggest
from heplearn.events.collections import is_of_another_collection
from heplearn.events.source import Chunk, Source, Values, as_values, is_jagged


@dataclass(frozen=True)
class ObjectChunk(Chunk):
    """`columns` are those of whole events, which have `counts` objects. The rows are the `picked` ones of those."""

    event_entries: Array
    counts: Array
    picked: Array

    def __getitem__(self, rows: Any) -> "ObjectChunk":
        return replace(self, entries=self.entries[rows], picked=self.picked[rows])

    @property
    def events(self) -> Chunk:
        return Chunk(self.event_entries, self.columns, sentinels=self.sentinels)

    @property
    def places(self) -> Array:
        """Each object's index in its event."""
        return self.picked - np.repeat(starts_of(self.counts), self.counts)[self.picked]

    def for_rows(self, values: Values) -> Values:
        if not is_jagged(values):
            return np.repeat(values, self.counts)[self.picked]
        if not np.array_equal(ak.num(values), self.counts):
            raise InputError("its lists are not those of the objects in `rows`. Index or reduce it.")
        flat = ak.flatten(values)[self.picked]
        return flat if flat.ndim > 1 else as_values(flat)

    def for_events(self, values: Array) -> Values:
        full = np.zeros(self.counts.sum(), values.dtype)
        full[self.picked] = values
        return ak.unflatten(full, self.counts)


class PerObject(Source):
    not_one_a_row = "not a number of each object"

    def __init__(self, events: Source, collection: str) -> None:
        super().__init__(events.path, events.table)
        self._events, self.columns, self.hint, self.missing = events, events.columns, events.hint, events.missing
        self._prefixes = (f"{collection}_", f"{collection}.")
        lists = [name for name, column in events.columns.items() if column.depth == 1 and not column.problem]
        self._members = [name for name in lists if name == collection or name.startswith(self._prefixes)]
        if not self._members:
            stems = {name.replace(".", "_").partition("_")[0] for name in lists}
            raise InputError(
                f"{self.name}: `rows` is {collection!r}, but no list is named like {collection}_pt. "
                f"{suggest(collection, stems)}"
            )

    def has_one_a_row(self, name: str) -> bool:
        return name in self._members

    def is_of_objects(self, name: str) -> bool:
        return name.startswith(self._prefixes) or are_of_one_collection(self._events, name, self._members[0])

    def rebuilt(self, reopen: Callable[[Source], Source]) -> Source:
        """Return whole events."""
        return self._events.rebuilt(reopen)

    def count(self) -> int:
        return self._events.count()

    def _read(self, fields: Sequence[str], size: int) -> Iterator[Mapping[str, Any]]:
        return self._events._read(fields, size)

    def _with_counter(self, names: Iterable[str]) -> list[str]:
        names = list(names)
        return list(dict.fromkeys([next((name for name in names if name in self._members), self._members[0]), *names]))

    def chunks(self, names: Iterable[str], size: int | None = None) -> Iterator[Chunk]:
        return map(_by_object, self._events.chunks(self._with_counter(names), size))

    def no_events(self, names: Iterable[str]) -> Chunk:
        return _by_object(self._events.no_events(self._with_counter(names)))


def are_of_one_collection(source: Source, name: str, other: str) -> bool:
    """Whether two lists are equally long in every event of the source, and their names allow it."""
    if is_of_another_collection(name, other, source):
        return False
    if (key := ("same lengths", name, other)) not in source.findings:
        source.findings[key] = name == other or all(
            np.array_equal(ak.num(chunk.columns[name]), ak.num(chunk.columns[other]))
            for chunk in source.chunks([name, other])
        )
    return bool(source.findings[key])


def _by_object(chunk: Chunk) -> ObjectChunk:
    counts = ak.to_numpy(ak.num(next(iter(chunk.columns.values()))))
    return ObjectChunk(np.repeat(chunk.entries, counts), chunk.columns, chunk.entries, counts, np.arange(counts.sum()))


def with_rows(sources: Sequence[Source], collection: str | None) -> list[Source]:
    return [PerObject(source, collection) if collection else source for source in sources]


def as_studied(sources: Sequence[Source], rows: str | None, missing: Sequence[float]) -> list[Source]:
    """Declare a study's sentinels on the sources, and return those with its rows."""
    for source in sources:
        source.missing = tuple(missing)
    return with_rows(sources, rows)
