"""NumPy archives: each array is a column, and each member of a structured array. A lone .npy is `values`."""

import math
import zipfile
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy

from heplearn.events.remote import Place
from heplearn.events.source import Source, columns_of, ranges, type_of


def tables(path: Place) -> list[str]:
    return []


def open_table(path: Place, table: str | None) -> Source:
    return _Archive(path)


@contextmanager
def _members(path: Place) -> Iterator[dict[str, Callable[[], Any]]]:
    """Yield what opens each array."""
    if path.name.lower().endswith(".npy"):
        yield {"values.npy": partial(path.open, "rb")}
        return
    with path.open("rb") as handle, zipfile.ZipFile(handle) as archive:
        yield {name: partial(archive.open, name) for name in archive.namelist()}


def _header(stream: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
    read = npy.read_array_header_1_0 if npy.read_magic(stream) == (1, 0) else npy.read_array_header_2_0
    return read(stream)


def _pieces(stream: IO[bytes], size: int) -> Iterator[Any]:
    shape, column_major, dtype = _header(stream)
    if column_major:  # an event is not contiguous, so the array is read whole
        whole = np.frombuffer(stream.read(), dtype).reshape(shape, order="F")
        yield from (whole[start:stop] for start, stop in ranges(shape[0], size))
        return
    for start, stop in ranges(shape[0], size):
        piece = (stop - start, *shape[1:])
        yield np.frombuffer(stream.read(math.prod(piece) * dtype.itemsize), dtype).reshape(piece)


def _with_gaps(values: Any) -> Any:
    """An array of text has no gaps, so NumPy writes them out as words."""
    if values.dtype.kind not in "SU":
        return values
    return np.where(np.isin(values, np.array(["nan", "None", "<NA>"], values.dtype.kind)), values.dtype.type(), values)


class _Archive(Source):
    path: Place

    def __init__(self, path: Place) -> None:
        super().__init__(path)
        headers = {}
        with _members(path) as members:
            for file, opener in members.items():
                with opener() as stream:
                    headers[file] = _header(stream)
        lengths = Counter(shape[0] for shape, _, _ in headers.values() if shape)
        self._count = max(lengths, key=lambda length: (lengths[length], length), default=0)
        self._homes: dict[str, tuple[str, str | None]] = {}
        types = {}
        for file, (shape, _, dtype) in headers.items():
            for member in dtype.names or [None]:
                name = member if member and member not in types else ".".join(filter(None, [file[:-4], member]))
                self._homes[name] = file, member
                if dtype.hasobject:
                    types[name] = "it holds pickled objects; save it as numbers or with dtype=str"
                elif shape[:1] != (self._count,):
                    types[name] = f"its shape is {shape}, but other arrays have {self._count} entries"
                else:
                    types[name] = type_of(dtype[member] if member else dtype, shape[1:])
        self.columns = columns_of(types.items())

    def count(self) -> int:
        return self._count

    def _read(self, fields: Sequence[str], size: int) -> Iterator[Mapping[str, Any]]:
        homes = {name: self._homes[name] for name in fields}
        with _members(self.path) as members, ExitStack() as stack:
            files = {file for file, _ in homes.values()}
            streams = {file: _pieces(stack.enter_context(members[file]()), size) for file in files}
            for pieces in zip(*streams.values(), strict=True):
                held = dict(zip(streams, pieces, strict=True))
                yield {name: _with_gaps(held[file][key] if key else held[file]) for name, (file, key) in homes.items()}
