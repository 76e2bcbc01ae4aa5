"""Writes chunks of columns to a file of the format that its suffix names."""

from collections.abc import Iterable, Mapping
from contextlib import closing
from pathlib import Path

from heplearn.errors import InputError
from heplearn.events.formats import format_of
from heplearn.events.source import Values
from heplearn.outputs import new_file


def write_table(
    path: Path, chunks: Iterable[Mapping[str, Values]], table: str = "scores", overwrite: bool = False
) -> int:
    """Write the chunks, which must agree in their columns' types, and return the number of rows.

    A column may also be a NumPy matrix, which text files get as a numbered column each.
    """
    writer_class = getattr(format_of(path), "Writer", None)
    if writer_class is None:
        raise InputError(f"{path}: this format is only read. Write .root, .parquet, .h5 or .csv.")
    rows = 0
    with new_file(path, overwrite) as scratch, closing(writer_class(scratch, table)) as writer:
        for columns in chunks:
            writer.write(columns)
            rows += len(next(iter(columns.values())))
    return rows
