"""CSV and its relatives, gzipped or not, in UTF-8."""

import gzip
import io
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import IO, Any

import awkward as ak
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from heplearn.arrays import Array
from heplearn.errors import InputError, context
from heplearn.events.formats.arrow import from_arrow, to_arrow
from heplearn.events.formats.text_layout import BOOLEANS, GAPS, SPACES, TEXT_GAPS, find_layout
from heplearn.events.remote import Place
from heplearn.events.source import Column, Source, Values, flat_numbers, is_jagged, is_text, ranges

_HEAD_BYTES = 1 << 18
_BLOCK_BYTES = 1 << 23


def tables(path: Place) -> list[str]:
    return []


def open_table(path: Place, table: str | None) -> Source:
    return _Text(path)


@contextmanager
def _open(path: Place, mode: str) -> Iterator[IO[str]]:
    opener: Any = partial(gzip.open, mode=mode + "t") if path.name.lower().endswith(".gz") else io.TextIOWrapper
    with path.open(mode + "b") as handle, opener(handle, encoding="utf-8-sig" if mode == "r" else "utf-8") as stream:
        yield stream


class _Text(Source):
    path: Place

    def __init__(self, path: Place) -> None:
        super().__init__(path)
        with context(self.name):
            self._layout = layout = find_layout(next(self._blocks(_HEAD_BYTES, 0), "").split("\n"))
        self.columns = {
            n: Column((n,), t, int(n in layout.lists)) for n, t in zip(layout.names, layout.dtypes, strict=True)
        }
        if not layout.has_header:
            self.hint = " The file has no header line, so its columns are numbered."

    def count(self) -> int:
        with context(self.name):
            return sum(len(table) for table in self._tables(self._layout.names[:1]))

    def _read(self, fields: Sequence[str], size: int) -> Iterator[Mapping[str, Any]]:
        entry = 0
        with context(self.name):
            for table in self._tables(fields):
                columns = {name: self._convert(name, table[name].combine_chunks(), entry) for name in fields}
                entry += len(table)
                for start, stop in ranges(len(table), size):
                    yield {name: values[start:stop] for name, values in columns.items()}

    def _blocks(self, size: int, skip_lines: int) -> Iterator[str]:
        """Yield whole lines, never ending inside quotes."""
        try:
            with _open(self.path, "r") as stream:
                for _ in range(skip_lines):
                    stream.readline()
                while block := stream.read(size) + stream.readline():
                    lines, is_open = [block], block.count('"') % 2
                    while is_open and len(lines) < 1000 and (line := stream.readline()):
                        lines.append(line)
                        is_open ^= line.count('"') % 2
                    yield "".join(lines)
        except UnicodeDecodeError:
            raise InputError("this is not UTF-8 text. Save it as 'CSV UTF-8'.") from None

    def _tables(self, fields: Sequence[str]) -> Iterator[Any]:
        """Yield the fields as text, so that every cell is converted by one rule."""
        layout = self._layout
        # Blank rows as spreadsheets save them, and comments.
        filler = re.compile(rf"\n(?:[ \t{layout.separator}]+|[ \t]*#([ \t#].*)?)(?=\n)")
        for block in self._blocks(_BLOCK_BYTES, layout.skip_lines):
            block = filler.sub("", f"\n{block}\n")
            if layout.separator == SPACES:
                block = "\n".join(" ".join(line.split()) for line in block.split("\n"))
            if block.isspace():
                continue
            data, ragged = block.encode(), list[Any]()
            try:
                table = csv.read_csv(
                    io.BytesIO(data),
                    csv.ReadOptions(column_names=layout.names, block_size=len(data) + 1, use_threads=False),
                    csv.ParseOptions(
                        delimiter=layout.separator,
                        newlines_in_values=True,
                        invalid_row_handler=partial(_ragged_row, ragged),
                    ),
                    csv.ConvertOptions(include_columns=fields, column_types=dict.fromkeys(fields, pa.string())),
                )
            except pa.ArrowInvalid:
                if not ragged:
                    raise
                raise InputError(
                    f"the line {ragged[0].text[:60]!r} has {ragged[0].actual_columns} cells, not "
                    f"{len(layout.names)}. Mend or remove it; if it is the last, the file may be truncated."
                ) from None
            if '"' in block:
                self._refuse_swallowed_rows(block, len(table))
            yield table

    def _refuse_swallowed_rows(self, block: str, rows: int) -> None:
        lines = [line for line in block.split("\n") if line]
        gaps = len(self._layout.names) - 1
        if len(lines) > rows and all(line.count(self._layout.separator) >= gaps for line in lines):
            line = next((line for line in lines if line.count('"') % 2), lines[0])
            raise InputError(
                f"a quote that is not closed, as in the line {line[:60]!r}, would swallow the rows after it. "
                "Close or remove it."
            )

    def _convert(self, name: str, cells: Any, first_entry: int) -> Values:
        entries = first_entry + np.arange(len(cells))
        if name not in self._layout.lists:
            return self._converted(name, cells, entries)
        inside = pc.utf8_trim(cells, " \t[]")
        lists = pc.split_pattern(pc.if_else(pc.equal(inside, ""), None, inside), ",")
        counts = pc.list_value_length(lists).fill_null(0).to_numpy()
        return ak.unflatten(self._converted(name, lists.flatten(), np.repeat(entries, counts)), counts)

    def _converted(self, name: str, cells: Any, entries: Array) -> Values:
        dtype = self.columns[name].dtype
        if dtype != "text" and not self._layout.decimal_comma and (quick := _numbers(cells, dtype)) is not None:
            return quick
        cells = pc.utf8_trim(cells, ' \t\xa0"' if dtype != "text" else " \t\xa0")
        if dtype == "text":
            return np.asarray(
                pc.if_else(pc.is_in(cells, pa.array(TEXT_GAPS)), "", cells).to_numpy(zero_copy_only=False)
            )
        clean = pc.replace_substring(pc.utf8_ltrim(pc.utf8_lower(cells), "+"), "−", "-")
        clean = pc.if_else(pc.is_in(clean, pa.array(GAPS)), None, clean)
        if self._layout.decimal_comma:  # swapped, so that a point here is refused
            clean = pc.replace_substring(pc.replace_substring(clean, ".", "_"), ",", ".")
        if dtype == "bool":
            for number, word in enumerate(BOOLEANS):
                clean = pc.replace_substring(clean, word, str(number))
        if (values := _numbers(clean, dtype)) is not None:
            return values
        bad = _first_unreadable(clean)
        raise InputError(
            f"column {name!r} holds numbers, but entry {entries[bad]} is {cells[bad].as_py()!r}. "
            "Write a plain number there (no units or thousands separators, and one decimal mark in the "
            "whole file), or leave the cell empty if the value is missing."
        )


def _ragged_row(seen: list[Any], row: Any) -> str:
    if row.text.lstrip().startswith("#"):
        return "skip"
    seen.append(row)
    return "error"


def _numbers(cells: Any, dtype: str) -> Values | None:
    """Convert text to numbers, integers exactly; None if some cell is not a number."""
    whole = [] if dtype == "float64" else [pa.int64(), pa.uint64()]
    for kind in (*whole, pa.float64()):
        try:
            return from_arrow(cells.cast(kind))
        except pa.ArrowInvalid:
            continue
    return None


def _first_unreadable(cells: Any) -> int:
    low, high = 0, len(cells)
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (low, middle) if _numbers(cells[low:middle], "float64") is None else (middle, high)
    return low


class Writer:
    def __init__(self, path: Path, table: str) -> None:
        self._stack = ExitStack()
        self._stream = self._stack.enter_context(_open(path, "w"))
        self._separator = "\t" if ".tsv" in path.name.lower() else ","
        self._has_header = False

    def write(self, columns: Mapping[str, Values]) -> None:
        columns = {name: _list_cells(name, values) if is_jagged(values) else values for name, values in columns.items()}
        flat = {
            f"{name}{i}" if values.ndim > 1 else name: own
            for name, values in columns.items()
            for i, own in enumerate(values.T if values.ndim > 1 else [values])
        }
        inert = {
            _inert(name): np.array([_inert(cell) for cell in values], object) if is_text(values) else values
            for name, values in flat.items()
        }
        buffer = io.BytesIO()
        options = csv.WriteOptions(include_header=not self._has_header, delimiter=self._separator)
        csv.write_csv(to_arrow(inert), buffer, options)
        self._stream.write(buffer.getvalue().decode())
        self._has_header = True

    def close(self) -> None:
        self._stack.close()


def _list_cells(name: str, values: Values) -> Array:
    """Write each list in one cell, as `[1,2]`."""
    offsets = np.append(0, np.cumsum(ak.to_numpy(ak.num(values))))
    lists = pa.ListArray.from_arrays(offsets, pa.array(flat_numbers(name, values)).cast(pa.string()))
    cells = pc.binary_join_element_wise("[", pc.binary_join(lists, ","), "]", "")
    return np.asarray(cells.to_numpy(zero_copy_only=False))


def _inert(cell: str) -> str:
    """Keep a spreadsheet from running text as a formula."""
    return f"'{cell}" if cell.startswith(("=", "+", "-", "@", "\t", "\r")) else cell
