"""Reads what a set of expressions needs from a source, and turns it into checked arrays."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import awkward as ak
import numpy as np

from heplearn.arrays import Array
from heplearn.errors import InputError
from heplearn.events.expression import Expression
from heplearn.events.formats import Opener
from heplearn.events.source import Chunk, Source, Values, is_jagged, is_text
from heplearn.parallel import run_jobs


def chunks_for(source: Source, expressions: Iterable[Any], size: int | None = None) -> Iterator[Chunk]:
    """Yield chunks with only the columns that the expressions use; an empty one if there are no events."""
    names = list(dict.fromkeys(name for item in expressions if item for name in item.columns))
    chunk = None
    for chunk in source.chunks(names, size):
        yield chunk
    if chunk is None:
        yield source.no_events(names)


def passing(chunk: Chunk, cuts: Iterable[Any]) -> Array:
    keep = np.ones(len(chunk), bool)
    for cut in filter(None, cuts):
        keep &= cut.passes(chunk)
    return keep


def finite(expression: Expression, chunk: Chunk) -> Array:
    """Evaluate a weight or a target, which no selected event may lack."""
    values = expression.numbers(chunk).astype(np.float64)
    fix = f"A {expression.role} must be a finite number: mend or cut that event."
    expression.refuse_missing(~np.isfinite(values), chunk, values, fix)
    return values


def event_ids(expression: Expression, chunk: Chunk) -> Array:
    """Evaluate event numbers as exact unsigned 64-bit integers."""
    values = expression.as_scalars(expression.unaware(chunk))
    way_out = " Or turn ids off with `event_id: null`." * (expression.role == "event id")
    fix = f"An event id must be an exact whole number: store it as an integer.{way_out}"
    if is_text(values):
        digits = [re.fullmatch(r"([0-9]{1,20})(\.0*)?", text) for text in values]
        numbers = [int(match[1]) if match else 2**64 for match in digits]
        expression.refuse(np.array([number >= 2**64 for number in numbers], bool), chunk, values, fix)
        return np.array(numbers, np.uint64)
    if values.dtype.kind == "f":
        exact = (np.abs(values) < 2.0 ** (np.finfo(values.dtype).nmant + 1)) & (values == np.round(values))
        expression.refuse(~exact, chunk, values, fix)
        is_large = values > 2**25  # float32 holds only every fourth of these
        if (values == values.astype(np.float32)).all() and len(np.unique(values[is_large])) >= 20:
            expression.refuse(is_large, chunk, values, f"These ids were once float32, and have lost digits. {fix}")
    fix = f"An event id may not be negative: use abs() or another column.{way_out}"
    expression.refuse(values < 0, chunk, values, fix)
    return values.astype(np.uint64)


def concatenate(name: str, pieces: Sequence[Values]) -> Values:
    """Join the chunks of a column, whose type may differ from file to file."""
    pieces = [piece for piece in pieces if len(piece)] or pieces[:1]
    if any(map(is_jagged, pieces)):
        return ak.concatenate(pieces)
    return np.concatenate(pieces, dtype=common_dtype(name, [piece.dtype for piece in pieces]), casting="unsafe")


def common_dtype(name: str, dtypes: Sequence[np.dtype[Any]]) -> np.dtype[Any]:
    kinds = {dtype.kind for dtype in dtypes}
    if "O" in kinds and len(kinds) > 1:
        raise InputError(f"{name!r} is text in some files and numbers in others. Store it one way.")
    if kinds == {"i", "u"} and np.result_type(*dtypes).kind == "f":  # 64-bit ids must not pass through floats
        return np.dtype(np.uint64)
    return np.result_type(*dtypes)


def read_columns(
    tables: Sequence[Opener], named: Mapping[str, str] | None, cut: str | None, size: int | None = None
) -> dict[str, Values]:
    """Evaluate named expressions, or the first table's columns, for the events that pass the cut."""
    if not tables:
        raise InputError("no files were given.")

    def read(opener: Opener, texts: Mapping[str, str] | None) -> list[dict[str, Values]]:
        with opener() as source:
            if texts is None:
                texts = {name: name for name, column in source.columns.items() if not column.problem}
            bound = {name: Expression(text, source) for name, text in texts.items()}
            selection = Expression(cut, source, "cut") if cut else None
            chunks = chunks_for(source, [*bound.values(), selection], size)
            selected = (chunk[selection.passes(chunk)] if selection else chunk for chunk in chunks)
            return [{name: expression.values(chunk) for name, expression in bound.items()} for chunk in selected]

    pieces = read(tables[0], named)
    named = named or {name: name for name in pieces[0]}
    pieces += [piece for own in run_jobs([partial(read, table, named) for table in tables[1:]]) for piece in own]
    return dict(
        zip(
            named,
            run_jobs([partial(concatenate, name, [piece[name] for piece in pieces]) for name in named]),
            strict=True,
        )
    )


def as_frame(columns: Mapping[str, Values]) -> Any:
    """Return a DataFrame, or an Awkward array of records if a column is jagged."""
    if any(values.ndim > 1 for values in columns.values()):
        return ak.Array({name: v.astype(str) if is_text(v) else v for name, v in columns.items()})
    import pandas as pd

    return pd.DataFrame(columns, copy=False)
