"""Tables in memory: DataFrames, Awkward arrays, structured arrays and dicts of arrays."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import awkward as ak
import numpy as np

from heplearn.errors import InputError
from heplearn.events.source import Source, columns_of, ranges, type_of


def open_memory(data: Any) -> Source:
    if isinstance(data, ak.Array) and data.fields:
        return _Memory(data, {name: data[name] for name in data.fields})
    if isinstance(data, np.ndarray) and data.dtype.names:
        return _Memory(data, {name: data[name] for name in data.dtype.names})
    if isinstance(data, Mapping) or hasattr(data, "iloc"):
        arrays = {str(name): _array(values) for name, values in data.items()}
        if len(arrays) < len(data.keys()):
            raise InputError("two columns of the table have the same name. Rename one.")
        return _Memory(data, arrays)
    raise InputError(
        f"cannot read events from a {type(data).__name__} without column names. "
        "Give a path, a DataFrame, an Awkward array of records or a dict of arrays."
    )


def _array(values: Any) -> Any:
    if isinstance(values, ak.Array):
        return values
    # pandas would give its integers with gaps as floats.
    has_whole_gaps = getattr(values, "hasnans", False) and values.dtype.kind in "iu"
    array = np.asarray(values, dtype=object if isinstance(values, list) or has_whole_gaps else None)
    if array.dtype != object:
        return array
    import pyarrow as pa

    try:  # Arrow tells whether the objects are numbers, text or lists.
        typed = pa.array(array.tolist(), from_pandas=True)
    except (pa.ArrowException, OverflowError):
        return "it mixes values of different types, such as numbers and words"
    return ak.from_arrow(typed.cast(pa.float64()) if pa.types.is_null(typed.type) else typed)


def _type(array: Any) -> Any:
    if isinstance(array, np.ndarray):
        return type_of(array.dtype, array.shape[1:])
    return array if isinstance(array, str) else array.type.content


class _Memory(Source):
    def __init__(self, table: object, arrays: Mapping[str, Any]) -> None:
        super().__init__(None, "table in memory")
        self._table_id = id(table)
        lengths = {len(array) for array in arrays.values() if not isinstance(array, str)}
        if len(lengths) > 1:
            raise InputError(f"the columns of the table differ in length: {sorted(lengths)}.")
        self._arrays, self._count = arrays, max(lengths, default=0)
        self.columns = columns_of((name, _type(array)) for name, array in arrays.items())

    @property
    def identity(self) -> object:
        return self._table_id

    def count(self) -> int:
        return self._count

    def _read(self, fields: Sequence[str], size: int) -> Iterator[Mapping[str, Any]]:
        for start, stop in ranges(self._count, size):
            yield {name: self._arrays[name][start:stop] for name in fields}
