"""Where the columns of an HDF5 table lie, for the two layouts of `DataFrame.to_hdf` too.

pandas' own reader unpickles whatever the file holds, and so can run code from it.
"""

import io
import pickle
from dataclasses import dataclass
from typing import Any

import h5py
import numpy as np

from heplearn.arrays import Array


@dataclass(frozen=True)
class Stored:
    """A column: a dataset, maybe one member of it, and maybe one position in that."""

    dataset: Any
    member: str | None = None
    position: int | None = None
    categories: Array | None = None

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
        if self.categories is None:
            return values
        gap: Any = np.nan if self.categories.dtype.kind in "iuf" else b""
        return np.where(values < 0, gap, self.categories[values])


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
        raise pickle.UnpicklingError(f"it holds pickled {module}.{name} objects, which are not loaded")


def _blank_array(*_: object) -> Array:
    return np.empty(0)


def _unpickle(data: Any) -> Any:
    return _DataOnly(io.BytesIO(bytes(data))).load()


def is_frame(group: Any) -> bool:
    return group.attrs.get("pandas_type") in (b"frame", b"frame_table")


def stored_frame(group: Any) -> dict[str, Stored]:
    return _table_layout(group) if "table" in group else _fixed_layout(group)


def _fixed_layout(group: Any) -> dict[str, Stored]:
    columns = {}
    for block in range(group.attrs["nblocks"]):
        values, names = group[f"block{block}_values"], group[f"block{block}_items"][:].tolist()
        if values.attrs.get("PSEUDOATOM") == b"object":
            values = np.asarray(_unpickle(values[0])).reshape(-1, len(names))
        for position, name in enumerate(names):
            columns[name.decode() if isinstance(name, bytes) else str(name)] = Stored(values, None, position)
    return columns


def _table_layout(group: Any) -> dict[str, Stored]:
    table, columns = group["table"], {}
    for member in _unpickle(group.attrs["values_cols"]):
        lookup = group.get(f"meta/{member}/meta/table")
        categories = None if lookup is None else _read_rows(lookup, 0, len(lookup))["values"]
        for position, name in enumerate(_unpickle(table.attrs[f"{member}_kind"])):
            columns[str(name)] = Stored(table, member, position, categories)
    return columns
