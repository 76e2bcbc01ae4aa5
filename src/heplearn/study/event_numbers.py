"""Tells from the run, luminosity-block and event numbers of a file which of its rows are one event."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from heplearn.arrays import Array
from heplearn.errors import InputError
from heplearn.events.expression import Expression
from heplearn.events.names import event_id_rank, restarts_event_numbers
from heplearn.events.select import chunks_for, passing
from heplearn.events.source import Chunk, Source, is_text
from heplearn.events.splits import scramble
from heplearn.study.columns import find_event_id

if TYPE_CHECKING:
    from heplearn.study.opening import Bound

_MOST_SHARED = 0.02  # a few equal numbers arise by chance, and do no harm
_FEW_ROWS = 10
_SPACING = np.uint64(0x9E3779B97F4A7C15)


class Runs:
    """The numbers of a source's runs, luminosity blocks and productions, in which event numbers may start again.

    Any other id names the groups that the user wants, whatever their runs.
    """

    def __init__(self, source: Source, event_id: str | None) -> None:
        names = source.columns if event_id_rank(event_id or "") is not None else ()
        self._numbers = [
            Expression(name, source, "run number")
            for name in names
            if restarts_event_numbers(name) and source.columns[name].is_scalar
        ]
        self.columns = [name for number in self._numbers for name in number.columns]

    def keys(self, chunk: Chunk) -> Array:
        """Return a number that the rows of one run and block share."""
        keys = np.zeros(len(chunk), np.uint64)
        for number in self._numbers:
            keys = scramble(keys ^ _as_keys(number, chunk))
        return keys.astype(np.uint32)


def _as_keys(number: Expression, chunk: Chunk) -> Array:
    """Unlike an event id, a number that only tells rows apart may have any value."""
    values = number.as_scalars(number.unaware(chunk))
    if is_text(values):
        from pandas.util import hash_array

        return np.asarray(hash_array(values.astype(object)))
    return values.astype(np.float64).view(np.uint64) if values.dtype.kind == "f" else values.astype(np.uint64)


def within_runs(ids: Array, runs: Array | None) -> Array:
    """Return keys that are equal only for one id in one run."""
    return ids if runs is None else ids + runs.astype(np.uint64) * _SPACING


def refuse_ungrouped_rows(bound: Sequence["Bound"], is_blind: bool) -> None:
    """The samples have no event id in common. Stop if one has its own, by which several rows are one event."""
    tables = dict[object, list["Bound"]]()
    for one in bound:  # samples that are cut from one file share its events
        tables.setdefault((one.source.address if one.source.path else id(one), one.sample.is_data), []).append(one)
    for parts in tables.values():
        first = parts[0]
        if (name := find_event_id([first.source])) and _share_of_further_rows(parts, name, is_blind) > _MOST_SHARED:
            other = next((one for one in bound if not one.source.find(name)), None)
            if other is None:
                cause = "it is no event number in all files"
            else:
                spelt = find_event_id([other.source])
                cause = f"sample {other.sample.name!r} " + (f"calls it {spelt!r}" if spelt else "has no such column")
            raise InputError(
                f"sample {first.sample.name!r} has several rows for one {name!r}, but {cause}, so it cannot be the "
                "event id. Rows of one event would be trained and tested on, and count as independent. Give every "
                f"file the column {name!r} (a friend can add it, and row numbers will do where each row is an event), "
                "cut to one row an event, or write `event_id: null` if those rows are separate events."
            )


def _share_of_further_rows(parts: Sequence["Bound"], name: str, is_blind: bool) -> float:
    """Return the share of a table's selected entries that are not the first of their event."""
    entries, keys = [], []
    for one in parts:
        number, runs = Expression(name, one.source, "event id"), Runs(one.source, name)
        hidden = one.signal_regions if is_blind and one.sample.is_data else []
        for chunk in chunks_for(one.source, [number, runs, one.veil, *one.cuts, *hidden]):
            chunk = chunk[passing(chunk, [one.veil])]
            chunk = chunk[np.all([passing(chunk, one.cuts), *(~region.passes(chunk) for region in hidden)], axis=0)]
            entries.append(chunk.entries)
            keys.append(within_runs(_as_keys(number, chunk), runs.keys(chunk)))
    rows = np.unique(np.concatenate(entries), return_index=True)[1]
    sizes = np.unique(np.concatenate(keys)[rows], return_counts=True)[1]
    is_filler = sizes > max(_FEW_ROWS, len(rows) / 10)
    return float(np.sum(sizes[~is_filler] - 1) / max(len(rows), 1))
