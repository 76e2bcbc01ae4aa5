"""HDF5 files. A table is a group of datasets, a structured dataset, or a pandas frame."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

import awkward as ak
import h5py
import numpy as np

from heplearn.events.formats.hdf5_pandas import Stored, is_frame, stored_frame
from heplearn.events.remote import Place, Remote
from heplearn.events.source import (
    Source,
    Values,
    choose_table,
    columns_of,
    flat_numbers,
    is_jagged,
    is_text,
    ranges,
    type_of,
    without_in_names,
)


def _tables(group: Any) -> Iterator[str]:
    name = group.name.strip("/") or "/"
    if is_frame(group):
        yield name
        return
    if _plain_datasets(group):
        yield name
    for key, item in group.items():
        if isinstance(item, h5py.Group) and isinstance(group.get(key, getlink=True), h5py.HardLink):
            yield from _tables(item)
        elif isinstance(item, h5py.Dataset) and item.dtype.names:
            yield item.name.strip("/")


def _plain_datasets(group: Any) -> dict[str, Any]:
    datasets = {name: item for name, item in group.items() if isinstance(item, h5py.Dataset)}
    return {name: item for name, item in datasets.items() if item.shape and not item.dtype.names}


@contextmanager
def _open(path: Place) -> Iterator[Any]:
    with path.open("rb") if isinstance(path, Remote) else nullcontext(path) as place, h5py.File(place) as file:
        yield file


def tables(path: Place) -> list[str]:
    with _open(path) as file:
        return list(_tables(file))


def open_table(path: Place, table: str | None) -> Source:
    with _open(path) as file:
        table = choose_table(path, table and (table.strip("/") or "/"), list(_tables(file)), "table")
        return _Table(path, table, _stored(file[table]))


def _stored(item: Any) -> dict[str, Stored]:
    if isinstance(item, h5py.Dataset):
        return {name: Stored(item, member=name) for name in item.dtype.names}
    if is_frame(item):
        return stored_frame(item)
    return {name: Stored(dataset) for name, dataset in _plain_datasets(item).items()}


class _Table(Source):
    path: Place

    def __init__(self, path: Place, table: str, stored: Mapping[str, Stored]) -> None:
        super().__init__(path, table)
        lengths = Counter(len(column) for column in stored.values())
        self._count = max(lengths, key=lambda length: (lengths[length], length), default=0)
        self.columns = columns_of((name, self._type(column)) for name, column in stored.items())

    def _type(self, column: Stored) -> Any:
        if len(column) != self._count:
            return f"it has {len(column)} entries, but other datasets have {self._count}"
        if (item := column.list_item) is not None:
            return ak.types.ListType(type_of(item))
        empty = column.read(0, 0, {})
        return type_of(empty.dtype, empty.shape[1:])

    def count(self) -> int:
        return self._count

    def _read(self, fields: Sequence[str], size: int) -> Iterator[Mapping[str, Any]]:
        with _open(self.path) as file:
            stored = _stored(file[self.table])
            for start, stop in ranges(self._count, size):
                rows: dict[int, Any] = {}
                yield {name: _with_lists(stored[name], stored[name].read(start, stop, rows)) for name in fields}


def _with_lists(column: Stored, values: Any) -> Any:
    if column.list_item is None:
        return values
    return ak.unflatten(np.concatenate(values), [len(row) for row in values])


def _as_rows(name: str, values: Values) -> tuple[Any, np.dtype[Any]]:
    """Lists become arrays of varying length."""
    if not is_jagged(values):
        return np.ascontiguousarray(values), h5py.string_dtype() if is_text(values) else values.dtype
    flat = flat_numbers(name, values)
    rows = np.empty(len(values), h5py.vlen_dtype(flat.dtype))
    for i, row in enumerate(np.split(flat, np.cumsum(ak.to_numpy(ak.num(values))))[:-1]):
        rows[i] = row
    return rows, rows.dtype


class Writer:
    """Writes one dataset a column at the top of the file."""

    def __init__(self, path: Path, table: str) -> None:
        # With a cache, a failed write would come when a dataset is freed, where h5py cannot raise it.
        self._file = h5py.File(path, "w", track_order=True, rdcc_nbytes=0)

    def write(self, columns: Mapping[str, Values]) -> None:
        for name, values in without_in_names("/", columns).items():
            rows, dtype = _as_rows(name, values)
            if name not in self._file:
                rest = rows.shape[1:]
                self._file.create_dataset(
                    name, (0, *rest), dtype, maxshape=(None, *rest), chunks=(16384 // math.prod(rest) + 1, *rest)
                )
            dataset = self._file[name]
            start = len(dataset)
            dataset.resize(start + len(rows), axis=0)
            if len(rows):  # not by assignment, which takes lists of one length for a matrix
                dataset.write_direct(rows, dest_sel=np.s_[start:])

    def close(self) -> None:
        try:
            self._file.close()
        except RuntimeError as error:  # as h5py reports a full disk
            raise OSError(" ".join(str(error).split())[:200]) from None
