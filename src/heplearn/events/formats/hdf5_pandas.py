"""Where the columns of an HDF5 table lie, for the two layouts of `DataFrame.to_hdf` too.

pandas' own reader unpickles whatever the file holds, and so can run code from it.
"""

import io
import pickle
import re
from dataclasses import dataclass
from typing import Any

import awkward as ak
import h5py
import numpy as np

from heplearn.arrays import Array
from heplearn.events.source import as_values

_PICKLED_NONE = b"N."


@dataclass(frozen=True)
class Stored:
    """A column: a dataset, maybe one member of it, and maybe one position in that.

    `gap` is the text that stands for a missing one.
    """

    dataset: Any
    member: str | None = None
    position: int | None = None
    categories: Array | None = None
    gap: bytes | None = None

    def __len__(self) -> int:
        return len(self.dataset)

    @property
    def list_item(self) -> Any:
        """The type of the numbers in a column of lists of varying length, else None."""
        item = h5py.check_vlen_dtype(self.dataset.dtype[self.member] if self.member else self.dataset.dtype)
        return item if isinstance(item, np.dtype) and self.position is None else None

    def read(self, start: int, stop: int, rows: dict[int, Any]) -> Any:
        """Read some entries. `rows` keeps those of each dataset, for the other columns in it."""
        if id(self.dataset) not in rows:
            rows[id(self.dataset)] = _read_rows(self.dataset, start, stop)
        values = rows[id(self.dataset)]
        values = values[self.member] if self.member else values
        values = values if self.position is None or values.ndim == 1 else values[:, self.position]
        if self.categories is not None:  # the code of a gap is -1
            return np.append(self.categories, np.nan if self.categories.dtype.kind in "biuf" else b"")[values]
        return np.where(values == self.gap, b"", values) if self.gap and values.dtype.kind == "S" else values


def _read_rows(dataset: Any, start: int, stop: int) -> Any:
    is_pandas = isinstance(dataset, h5py.Dataset) and "CLASS" in dataset.attrs
    if not is_pandas or dataset.dtype.hasobject or dataset.id.get_type().get_size() != dataset.dtype.itemsize:
        return dataset[start:stop]
    # Booleans are stored as bit fields, which h5py cannot convert, so the bytes are taken as they are.
    rows = np.empty((stop - start, *dataset.shape[1:]), dataset.dtype)
    if len(rows):
        selection = dataset.id.get_space()
        selection.select_hyperslab((start,) + (0,) * (rows.ndim - 1), rows.shape)
        dataset.id.read(h5py.h5s.create_simple(rows.shape), selection, rows, dataset.id.get_type())
    return rows


class _DataOnly(pickle.Unpickler):
    """Rebuilds lists, text and arrays, and refuses everything that could run code."""

    def find_class(self, module: str, name: str) -> Any:
        if module.partition(".")[0] == "numpy" and name in ("_reconstruct", "ndarray", "dtype"):
            return {"_reconstruct": _blank_array, "ndarray": None, "dtype": np.dtype}[name]
        if module.partition(".")[0] == "pandas" and name == "NA":
            return None
        raise pickle.UnpicklingError(f"it holds pickled {module}.{name} objects, which are not loaded")


def _blank_array(*_: object) -> Array:
    return np.empty(0)


def _unpickle(data: Any) -> Any:
    return _DataOnly(io.BytesIO(bytes(data))).load()


def is_frame(group: Any) -> bool:
    return group.attrs.get("pandas_type") in (b"frame", b"frame_table")


def stored_frame(group: Any) -> dict[str, Stored]:
    return _table_layout(group) if "table" in group else _fixed_layout(group)


def _text(value: Any) -> str:
    return value.decode() if isinstance(value, bytes) else str(value)


def _stands_for_empty(dataset: Any) -> bool:
    """pandas writes an empty array as one element of junk, with the true shape beside it."""
    return "shape" in dataset.attrs and "value_type" in dataset.attrs


def _fixed_layout(group: Any) -> dict[str, Stored]:
    columns: dict[str, Stored] = {}
    for block in range(group.attrs["nblocks"]):
        values, items = group[f"block{block}_values"], group[f"block{block}_items"]
        names = [] if _stands_for_empty(items) else list(map(_text, items[:].tolist()))
        if _stands_for_empty(values):
            kind = _text(values.attrs["value_type"]).lower()
            empty = np.empty(0, kind if re.fullmatch(r"bool|(u?int|float)\d+", kind) else object)
            columns |= dict.fromkeys(names, Stored(empty))
        elif values.attrs.get("PSEUDOATOM") == b"object":
            objects = np.asarray(_unpickle(values[0])).reshape(-1, len(names))
            columns |= {name: Stored(_typed(column)) for name, column in zip(names, objects.T, strict=True)}
        else:
            columns |= {name: Stored(values, None, position) for position, name in enumerate(names)}
    return columns


def _typed(objects: Array) -> Array:
    """Numbers or booleans with None among them are stored as objects, like text."""
    if objects.dtype != object or not all(isinstance(value, int | float | None) for value in objects):
        return objects
    return np.asarray(as_values(ak.Array(objects.tolist())))


def _table_layout(group: Any) -> dict[str, Stored]:
    table, columns = group["table"], dict[str, Stored]()
    for member in _unpickle(group.attrs["values_cols"]):
        categories, gap = None, _text(table.attrs.get(f"{member}_nan_rep", group.attrs.get("nan_rep", "nan"))).encode()
        gap = b"nan" if gap == _PICKLED_NONE else gap
        if table.attrs.get(f"{member}_meta") == b"category":
            lookup = group.get(f"meta/{member}/meta/table")
            categories = np.empty(0) if lookup is None else _read_rows(lookup, 0, len(lookup))["values"]
        for position, name in enumerate(_unpickle(table.attrs[f"{member}_kind"])):
            columns[str(name)] = Stored(table, member, position, categories, gap)
    return columns
