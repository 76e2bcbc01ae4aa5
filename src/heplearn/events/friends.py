"""A table with more columns from parallel files, which have the same events in the same order."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from heplearn.arrays import Array
from heplearn.errors import InputError
from heplearn.events.names import event_id_rank, what_it_numbers
from heplearn.events.select import concatenate
from heplearn.events.source import Chunk, Source, Values, is_text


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
        self._alias, self._keys = alias, keys
        self._theirs = {f"{alias}.{name}" if name in main.columns else name: name for name in friend.columns}
        both = main.columns | {name: friend.columns[stored] for name, stored in self._theirs.items()}
        self.columns = {name: replace(column, path=(name,)) for name, column in both.items()}
        if friend.count() != self._count:
            self._refuse(f"they have {self._count:,} and {friend.count():,} entries")
        if pairs := _counterparts(main, friend, keys):
            self._compare(pairs)

    @property
    def identity(self) -> object:
        return self._main.identity

    def rebuilt(self, reopen: Callable[[Source], Source]) -> Source:
        """A friend with no such table is left out, for its nominal values would pass for varied ones."""
        main = self._main.rebuilt(reopen)
        try:
            friend = reopen(self._friend)
        except InputError as error:
            main.hint += f" Its friend was left out. {error}"
            return main
        joined = _Befriended(main, friend, self._alias, self._keys)
        joined.hint = main.hint
        return joined

    def _refuse(self, cause: str) -> None:
        raise InputError(
            f"{self.name} and its friend {self._friend.name} do not line up: {cause}. Friends are paired in the order "
            "of their lists, and the files of a glob in sorted order."
        )

    def _compare(self, pairs: Mapping[str, str]) -> None:
        cursor = _Cursor(self._friend, list(pairs), None)
        for chunk in self._main.chunks(set(pairs.values())):
            for their_name, theirs in cursor.take(len(chunk)).items():
                name, ours = pairs[their_name], chunk.columns[pairs[their_name]]
                if (differs := _differ(ours, theirs)).any():
                    first, other = differs.argmax(), "" if their_name == name else f"{their_name} is "
                    self._refuse(f"at entry {chunk.entries[first]}, {name} is {ours[first]} and {other}{theirs[first]}")

    def count(self) -> int:
        return self._count

    def _read(self, fields: Sequence[str], size: int) -> Iterator[Mapping[str, Any]]:
        theirs = {name: self._theirs[name] for name in fields if name in self._theirs}
        cursor = _Cursor(self._friend, list(theirs.values()), size)
        for chunk in self._main.chunks([name for name in fields if name not in theirs], size):
            taken = cursor.take(len(chunk)) if theirs else {}
            yield {**chunk.columns, **{name: taken[stored] for name, stored in theirs.items()}}


def _counterparts(main: Source, friend: Source, keys: Collection[str]) -> dict[str, str]:
    """Pair the friend's run, event and other numbers with the main table's, however each is spelt."""

    def numbers(source: Source) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        for name, column in source.columns.items():
            what = what_it_numbers(name) or next((key for key in keys if key.casefold() == name.casefold()), None)
            if what and column.is_scalar:
                found.setdefault(what, []).append(name)
        return found

    ours, pairs = numbers(main), dict[str, str]()
    for what, names in numbers(friend).items():
        if candidates := ours.get(what):
            same = {name: found for name in names if (found := main.find(name)) and found in candidates}
            pairs |= same or {_plainest(names): _plainest(candidates)}
    return pairs


def _plainest(names: Sequence[str]) -> str:
    return min(names, key=lambda name: event_id_rank(name) or 0)


def _differ(ours: Values, theirs: Values) -> Array:
    """Compare numbers at the lower of their two precisions, and text as the numbers that it spells."""
    if is_text(ours) != is_text(theirs):
        ours, theirs = (np.array([str(one).removesuffix(".0") for one in side]) for side in (ours, theirs))
    if floats := [side.dtype for side in (ours, theirs) if side.dtype.kind == "f"]:
        lower = min(floats, key=lambda dtype: dtype.itemsize)
        ours, theirs = ours.astype(lower), theirs.astype(lower)
        return np.asarray((ours != theirs) & ~(np.isnan(ours) & np.isnan(theirs)))
    return np.asarray(ours != theirs)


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
