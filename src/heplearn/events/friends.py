"""A table with more columns from parallel files, which have the same events in the same order."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from heplearn.errors import InputError
from heplearn.events.names import identifies_events
from heplearn.events.select import concatenate
from heplearn.events.source import Chunk, Source, Values


class _Cursor:
    """Hands out a source's entries in pieces of any size."""

    def __init__(self, source: Source, names: Sequence[str], size: int | None) -> None:
        self._chunks, self._held = source.chunks(names, size), source.no_events(names)

    def take(self, count: int) -> dict[str, Values]:
        pieces: list[Chunk] = []
        while count:
            held = self._held if len(self._held) else next(self._chunks)
            pieces.append(held[:count])
            self._held, count = held[count:], count - len(pieces[-1])
        return {name: concatenate(name, [piece.columns[name] for piece in pieces]) for name in pieces[0].columns}


class _Befriended(Source):
    """As in ROOT, a column that both have is the main table's, and the friend's is `alias.name`."""

    def __init__(self, main: Source, friend: Source, alias: str, keys: Collection[str]) -> None:
        super().__init__(main.path, main.table)
        self._main, self._friend, self._count = main, friend, main.count()
        self._theirs = {f"{alias}.{name}" if name in main.columns else name: name for name in friend.columns}
        both = main.columns | {name: friend.columns[own] for name, own in self._theirs.items()}
        self.columns = {name: replace(column, path=(name,)) for name, column in both.items()}
        if friend.count() != self._count:
            self._refuse(f"they have {self._count:,} and {friend.count():,} entries")
        shared = [name for name in friend.columns if name in main.columns and main.columns[name].is_scalar]
        if names := [name for name in shared if name in keys or identifies_events(name)]:
            self._compare(names)

    def _refuse(self, cause: str) -> None:
        raise InputError(
            f"{self.name} and its friend {self._friend.name} do not line up: {cause}. Friends are paired in the order "
            "of their lists, and the files of a glob in sorted order."
        )

    def _compare(self, names: list[str]) -> None:
        cursor = _Cursor(self._friend, names, None)
        for chunk in self._main.chunks(names):
            for name, theirs in cursor.take(len(chunk)).items():
                if (differs := np.asarray(chunk.columns[name] != theirs)).any():
                    first = differs.argmax()
                    self._refuse(
                        f"at entry {chunk.entries[first]}, {name} is {chunk.columns[name][first]} and {theirs[first]}"
                    )

    def count(self) -> int:
        return self._count

    def _read(self, fields: Sequence[str], size: int) -> Iterator[Mapping[str, Any]]:
        theirs = {name: self._theirs[name] for name in fields if name in self._theirs}
        cursor = _Cursor(self._friend, list(theirs.values()), size)
        for chunk in self._main.chunks([name for name in fields if name not in theirs], size):
            taken = cursor.take(len(chunk)) if theirs else {}
            yield {**chunk.columns, **{name: taken[own] for name, own in theirs.items()}}


def join_friends(
    events: Sequence[Source], friends: Sequence[Source], alias: str, keys: Collection[str]
) -> list[Source]:
    """Pair the sources. Those of `keys`, and of the usual run and event numbers, that both have must agree."""
    if len(friends) != len(events):
        raise InputError(
            f"there are {len(events)} files, but {len(friends)} of the friend {alias!r}. Each needs its own."
        )
    return [_Befriended(*pair, alias, keys) for pair in zip(events, friends, strict=True)]


def as_friends(given: Any) -> dict[str, list[Any]]:
    """Friends are lists of files by alias. Files alone are one friend, named `friend`."""
    named = given if isinstance(given, Mapping) else {"friend": given}
    return {alias: list(files) if isinstance(files, list | tuple) else [files] for alias, files in named.items()}
