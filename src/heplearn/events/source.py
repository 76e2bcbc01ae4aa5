"""A table of events, whatever its format: named columns, read in chunks."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import dataclass, field
from typing import Any

import awkward as ak
import numpy as np

from heplearn.errors import InputError, listing, suggest
from heplearn.events.remote import Place, is_url

Values = Any
"""One value an event: a NumPy array (of `str` objects for text), or an Awkward array if jagged."""

CHUNK_VALUES = 4_000_000
MOST_CHUNK_ENTRIES = 100_000
EXACT_IN_FLOATS = 2**53


@dataclass(frozen=True)
class Column:
    """What a column holds, and where: a stored field, then the members of nested records."""

    path: tuple[str, ...]
    dtype: str = "text"
    depth: int = 0
    problem: str | None = None

    @property
    def is_scalar(self) -> bool:
        return self.depth == 0 and self.problem is None

    @property
    def is_integer(self) -> bool:
        return self.is_scalar and "int" in self.dtype


@dataclass(frozen=True)
class Chunk:
    """Some columns of some events, with the entry number of each event in its source.

    A column that a variation computed has NaN where it is missing, and in `sentinels` the one that it stands for.
    """

    entries: Any
    columns: Mapping[str, Values]
    sentinels: Mapping[str, Values] = field(default_factory=dict, kw_only=True)

    def __len__(self) -> int:
        return len(self.entries)

    def __getitem__(self, rows: Any) -> "Chunk":
        return Chunk(
            self.entries[rows],
            {name: values[rows] for name, values in self.columns.items()},
            sentinels={name: values[rows] for name, values in self.sentinels.items()},
        )

    @property
    def events(self) -> "Chunk":
        """The whole events, which expressions are evaluated on. Here, they are the rows."""
        return self

    def for_rows(self, values: Values) -> Values:
        return values

    def for_events(self, values: Any) -> Values:
        return values


class Source(ABC):
    """One table. Once released, it keeps no file open between reads, since a sample may have thousands.

    `missing` are the declared sentinels, which hold for every expression that is bound to it.
    """

    columns: dict[str, Column]
    missing: Sequence[float] = ()
    hint = ""
    not_one_a_row = "not one number or text an event"

    def __init__(self, path: Place | None, table: str | None = None) -> None:
        self.path, self.table = path, table
        self.findings: dict[Any, Any] = {}  # what a look at the events showed, so that it is taken once

    def __getstate__(self) -> dict[str, Any]:
        """A worker has its own working folder."""
        return vars(self) | {"path": self.path and self.path.absolute()}

    @property
    def name(self) -> str:
        return ":".join(str(part) for part in (self.path, self.table) if part)

    @property
    def address(self) -> str:
        """The name by which it can be opened from any folder."""
        return ":".join(filter(None, [str(self.path.resolve()), self.table])) if self.path else self.name

    @property
    def identity(self) -> object:
        """Equal for two sources of the same stored events."""
        return self.address

    def rebuilt(self, reopen: Callable[["Source"], "Source"]) -> "Source":
        """Return the same view of other tables, which `reopen` gives for each one that it reads."""
        return reopen(self)

    @abstractmethod
    def count(self) -> int:
        """Return the number of entries."""

    @abstractmethod
    def _read(self, fields: Sequence[str], size: int) -> Iterator[Mapping[str, Any]]:
        """Yield the stored fields, at most `size` entries at a time, as NumPy or Awkward arrays."""

    def release(self) -> None:  # noqa: B027
        """Close a file that was left open for the first read."""

    def has_one_a_row(self, name: str) -> bool:
        return self.columns[name].is_scalar

    def is_of_objects(self, name: str) -> bool:
        """Whether the rows are objects, and this list has an element for each."""
        return False

    def no_events(self, names: Iterable[str]) -> Chunk:
        def no_values(column: Column) -> Values:
            text = str if column.depth else object
            values: Values = np.empty(0, text if column.dtype == "text" else column.dtype)
            for _ in range(column.depth):
                values = ak.unflatten(values, np.arange(0))
            return values

        return Chunk(np.arange(0), {name: no_values(self.columns[name]) for name in names})

    def find(self, name: str) -> str | None:
        """Return the column called `name`, or else the only one that differs in case alone."""
        if name in self.columns:
            return name
        alike = [column for column in self.columns if column.strip().casefold() == name.casefold()]
        return alike[0] if len(alike) == 1 else None

    def require(self, name: str) -> str:
        found = self.find(name)
        if found is None:
            raise InputError(f"there is no column {name!r}. {suggest(name, self.columns)}{self.hint}")
        if problem := self.columns[found].problem:
            raise InputError(f"column {found!r} cannot be read: {problem}.")
        return found

    def chunks(self, names: Iterable[str], size: int | None = None) -> Iterator[Chunk]:
        """Yield the named columns in order of entry."""
        paths = {name: self.columns[name].path for name in names}
        fields = list(dict.fromkeys(path[0] for path in paths.values()))
        size = size or min(MOST_CHUNK_ENTRIES, CHUNK_VALUES // max(len(fields), 1) + 1)
        with unreadable(self.name):
            if not fields:
                for first, stop in ranges(self.count(), size):
                    yield Chunk(np.arange(first, stop), {})
                return
            start = 0
            for stored in self._read(fields, size):
                entries = np.arange(start, start + len(stored[fields[0]]))
                start += len(entries)
                if len(entries):
                    yield Chunk(entries, {name: self._member(stored, path) for name, path in paths.items()})

    def _member(self, stored: Mapping[str, Any], path: tuple[str, ...]) -> Values:
        values = stored[path[0]]
        for member in path[1:]:
            values = values[member]
        try:  # not `context`, whose cost shows with thousands of small files
            return as_values(values)
        except InputError as error:
            raise InputError(f"{self.name}: column {'.'.join(path)!r}: {error}") from None


class HeldSource(Source):
    """Its file stays open until `release`, since parsing the description can take longer than reading the events."""

    path: Place

    def _hold(self, stored: Any, stack: ExitStack) -> None:
        """Take over what `stack` would have closed."""
        self._held: tuple[Any, ExitStack] | None = stored, stack.pop_all()

    def release(self) -> None:
        if self._held:
            self._held[1].close()
        self._held = None

    def _stored(self) -> AbstractContextManager[Any]:
        return nullcontext(self._held[0]) if self._held else self._opened()

    @abstractmethod
    def _opened(self) -> AbstractContextManager[Any]:
        """Open the library's object for this table."""


def ranges(count: int, size: int) -> Iterator[tuple[int, int]]:
    return ((start, min(start + size, count)) for start in range(0, count, size))


@contextmanager
def unreadable(name: str) -> Iterator[None]:
    """Turn whatever a format's library raises on a damaged file into one message."""
    try:
        yield
    except (InputError, MemoryError):
        raise
    except NotImplementedError as error:
        raise InputError(f"{name}: a column is stored in a form that cannot be read ({error}).") from error
    except PermissionError:
        raise InputError(f"{name}: you have no permission to read this file.") from None
    except Exception as error:
        cause = " ".join(str(error).split())[:200] or type(error).__name__
        if is_url(name):  # the library's own words may hold the URL's secrets
            cause = (
                "there is no such file, or no answer" if isinstance(error, FileNotFoundError) else type(error).__name__
            )
            raise InputError(
                f"{name}: cannot be read ({cause}). The connection failed, the server does not send parts of files, "
                "or the file is damaged. Try again, or copy the file here."
            ) from None
        raise InputError(
            f"{name}: cannot be read ({cause}). The file is truncated or damaged, or is not of the "
            "format that its suffix names. Copy or write it again."
        ) from error


def choose_table(path: Place, wanted: str | None, tables: Sequence[str], noun: str) -> str:
    """Return the table that the user named, or the only one in the file."""
    if wanted is not None:
        if wanted in tables:
            return wanted
        raise InputError(f"{path}: there is no {noun} {wanted!r}. {suggest(wanted, tables)}")
    if len(tables) > 1:
        raise InputError(f"{path}: holds several {noun}s ({listing(tables)}). Name one, as in {path.name}:{tables[0]}")
    if not tables:
        raise InputError(f"{path}: holds no {noun}, so there are no events to read.")
    return tables[0]


def columns_of(fields: Iterable[tuple[str, Any]]) -> dict[str, Column]:
    """Describe fields from their Awkward types; a text in place of a type says why it is unreadable."""
    leaves = (leaf for name, kind in fields for leaf in _leaves((name,), kind, 0))
    return {".".join(leaf.path): leaf for leaf in leaves}


def type_of(dtype: np.dtype[Any], shape: tuple[int, ...] = ()) -> Any:
    """Return the Awkward type of one event of a NumPy array."""
    if dtype.kind in "OSUT" and not shape:
        return ak.types.ListType(ak.types.NumpyType("uint8"), parameters={"__array__": "string"})
    if dtype.base.kind not in "biuf":
        return f"it holds {dtype}, not numbers or text"
    return (
        ak.types.NumpyType(dtype.base.name)
        if not (shape := shape + dtype.shape)
        else (ak.types.RegularType(type_of(dtype.base, shape[1:]), shape[0]))
    )


def _leaves(path: tuple[str, ...], kind: Any, depth: int) -> Iterator[Column]:
    if isinstance(kind, str):
        yield Column(path, problem=kind)
    elif kind.parameter("__array__") in ("string", "bytestring"):
        yield Column(path, "text", depth)
    elif isinstance(kind, ak.types.OptionType):
        yield from _leaves(path, kind.content, depth)
    elif isinstance(kind, ak.types.ListType | ak.types.RegularType):
        yield from _leaves(path, kind.content, depth + 1)
    elif isinstance(kind, ak.types.RecordType) and kind.fields:
        for member, content in zip(kind.fields, kind.contents, strict=True):
            yield from _leaves((*path, member), content, depth)
    elif isinstance(kind, ak.types.UnknownType):  # nothing but gaps
        yield Column(path, "float64", depth)
    elif isinstance(kind, ak.types.NumpyType) and np.dtype(kind.primitive).kind in "biuf":
        yield Column(path, kind.primitive, depth)
    else:
        yield Column(path, problem=f"it holds {kind}, not numbers or text")


def as_values(array: Any) -> Values:
    """Bring a library's array to the form of `Values`: a gap is NaN, empty text or an empty list."""
    if isinstance(array, ak.Array):
        if array.ndim > 1:
            for axis in range(array.ndim - 1):
                array = ak.fill_none(array, [], axis=axis)
            if "string" in str(array.type) or "bytes" in str(array.type):
                return _lists_of_text(array)
            if has_gaps := ak.any(ak.is_none(array, axis=-1)):
                _require_exact(ak.to_numpy(ak.flatten(array, axis=None)))
            return ak.from_regular(ak.fill_none(array, np.nan) if has_gaps else ak.drop_none(array), axis=None)
        array = ak.to_numpy(array)
    if isinstance(array, np.ma.MaskedArray):
        is_text = array.dtype.kind in "OSU"
        if np.ma.is_masked(array):
            _require_exact(array.compressed())
            array = array.filled("") if is_text else np.ma.filled(array.astype(np.float64), np.nan)
        array = np.asarray(array)
    if array.dtype.kind in "OSUT":
        return np.array([_text(value) for value in array.tolist()], dtype=object)
    array = array.astype(array.dtype.newbyteorder("="), copy=False)
    return array if array.ndim == 1 else ak.from_regular(ak.from_numpy(array), axis=None)


def _lists_of_text(array: Any) -> Values:
    inner = as_values(ak.flatten(array))
    return ak.unflatten(inner.astype(str) if is_text(inner) else inner, ak.num(array))


def _require_exact(present: Any) -> None:
    if present.dtype.kind in "iu" and ((present > EXACT_IN_FLOATS) | (present < -EXACT_IN_FLOATS)).any():
        raise InputError(
            "it has gaps, so it would become floats, and its integers above 2**53 would lose digits. Fill the gaps or "
            "leave it out; or, for a list, compute first and index last, as in (bits & 1)[0]."
        )


def _text(value: object) -> str:
    if isinstance(value, bytes):
        return value.decode().strip()
    return "" if value is None or value != value else str(value).strip()


def flat_numbers(name: str, lists: Values) -> Any:
    """Return the elements of a column of lists, for a format that holds only plain lists of numbers."""
    if lists.ndim > 2 or (flat := ak.to_numpy(ak.flatten(lists))).dtype.kind == "U":
        raise InputError(f"column {name!r} has lists of lists or of text, which only .parquet can hold.")
    return flat


def without_in_names(characters: str, columns: Mapping[str, Values]) -> dict[str, Values]:
    """Put `_` for the characters that a format reads as its own syntax: `Jet_pt[0]` becomes `Jet_pt_0`."""
    table = dict.fromkeys(map(ord, characters), "_")
    renamed = {name.rstrip(characters).translate(table): values for name, values in columns.items()}
    if len(renamed) < len(columns):
        raise InputError(f"in this format, two of the columns {listing(columns)} would have one name. Keep only one.")
    return renamed


def is_text(values: Values) -> bool:
    return isinstance(values, np.ndarray) and values.dtype == object


def is_jagged(values: Values) -> bool:
    return isinstance(values, ak.Array)
