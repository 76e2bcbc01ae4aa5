"""Parquet files, and the Arrow arrays that they and CSV are read into."""

import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any

import awkward as ak
import pyarrow as pa
import pyarrow.parquet as pq

from heplearn.events.remote import Place, Remote
from heplearn.events.source import Column, HeldSource, Source, Values, columns_of, is_text, ranges

_FEWEST_FOR_THREADS = 20_000
_MOST_COLUMNS_AT_ONCE, _MOST_VALUES_AT_ONCE = 128, 10_000_000


def tables(path: Place) -> list[str]:
    return []


def open_table(path: Place, table: str | None) -> Source:
    return _Parquet(path)


class _Parquet(HeldSource):
    def __init__(self, path: Place) -> None:
        super().__init__(path)
        with ExitStack() as stack:
            file = stack.enter_context(self._opened())
            self._count: int = file.metadata.num_rows
            self.columns = dict(_columns(file.schema_arrow.remove_metadata()))
            self._hold(file, stack)

    def count(self) -> int:
        return self._count

    @contextmanager
    def _opened(self) -> Iterator[Any]:
        # Buffered, not prefetched: otherwise a whole row group is held at once.
        with self.path.open("rb") if isinstance(self.path, Remote) else pa.OSFile(str(self.path)) as handle:
            yield pq.ParquetFile(handle, pre_buffer=False, buffer_size=1 << 18)

    def _read(self, fields: Sequence[str], size: int) -> Iterator[Mapping[str, Any]]:
        is_large = self._count >= _FEWEST_FOR_THREADS
        with self._stored() as file:
            if len(fields) > _MOST_COLUMNS_AT_ONCE and len(fields) * self._count > _MOST_VALUES_AT_ONCE:
                batches = _through_disk(file, fields, size)
            else:
                batches = ([batch] for batch in file.iter_batches(size, columns=fields, use_threads=is_large))
            for parts in batches:
                yield {name: from_arrow(part[name]) for part in parts for name in part.schema.names}
        if is_large:
            pa.default_memory_pool().release_unused()


def _through_disk(file: Any, fields: Sequence[str], size: int) -> Iterator[Sequence[Any]]:
    """Yield batches in parts. Arrow holds megabytes for each column that it decodes, so it gets a few at a time."""
    for group in range(file.num_row_groups):
        with ExitStack() as stack:
            streams = []
            for start, stop in ranges(len(fields), _MOST_COLUMNS_AT_ONCE // 4):
                spill, writer = stack.enter_context(tempfile.TemporaryFile()), None
                for batch in file.iter_batches(size, [group], fields[start:stop], use_threads=False):
                    writer = writer or pa.ipc.new_stream(spill, batch.schema)
                    writer.write_batch(batch)
                if writer:
                    writer.close()
                    spill.seek(0)
                    streams.append(pa.ipc.open_stream(spill))
            yield from zip(*streams, strict=True)


@lru_cache(16)
def _columns(schema: Any) -> dict[str, Column]:
    return columns_of((field.name, _type_of(field.type)) for field in schema)


@lru_cache(1000)
def _type_of(kind: Any) -> Any:
    try:
        return ak.from_arrow(_decoded(pa.array([], kind))).type.content
    except (NotImplementedError, TypeError, ValueError):
        return f"it holds {kind}, not numbers or text"


def _decoded(array: Any) -> Any:
    array = array.dictionary_decode() if pa.types.is_dictionary(array.type) else array
    return array.cast(pa.float64()) if pa.types.is_null(array.type) else array


def from_arrow(array: Any) -> Any:
    array = _decoded(array)
    is_whole = pa.types.is_integer(array.type) and not array.null_count
    if is_whole or pa.types.is_floating(array.type) or pa.types.is_string(array.type):
        return array.to_numpy(zero_copy_only=False)
    return ak.from_arrow(array)


def to_arrow(columns: Mapping[str, Values]) -> Any:
    def convert(values: Values) -> Any:
        if values.ndim > 1:
            return ak.to_arrow(ak.to_packed(values), extensionarray=False)
        return pa.array(values, pa.string() if is_text(values) else None)

    return pa.table({name: convert(values) for name, values in columns.items()})


class Writer:
    def __init__(self, path: Path, table: str) -> None:
        self._path = path
        self._writer: Any = None

    def write(self, columns: Mapping[str, Values]) -> None:
        table = to_arrow(columns)
        if self._writer is None:
            repetitive = [name for name, values in columns.items() if is_text(values)]
            self._writer = pq.ParquetWriter(str(self._path), table.schema, use_dictionary=repetitive)
        self._writer.write_table(table.cast(self._writer.schema))

    def close(self) -> None:
        if self._writer is not None:
            self._writer.close()
