"""One module a file format. Each has `tables(path)`, `open_table(path, table)` and maybe `Writer`."""

import glob
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

from heplearn.errors import InputError, listing
from heplearn.events.remote import Place, Remote, is_url
from heplearn.events.source import Source, unreadable
from heplearn.reads import watch, watch_file

_MODULES = {
    ".root": "root",
    ".parquet": "arrow",
    ".pq": "arrow",
    ".h5": "hdf5",
    ".hdf5": "hdf5",
    ".hdf": "hdf5",
    ".npz": "npz",
    ".npy": "npz",
    **{text + packed: "text" for text in (".csv", ".tsv", ".txt") for packed in ("", ".gz")},
}


def format_of(path: Place) -> ModuleType:
    if (module := _module_name(str(path))) is None:
        raise InputError(f"{path}: the suffix names no known format. Use one of {listing(_MODULES, 20)}.")
    return import_module(f"{__name__}.{module}")


def _module_name(path: str) -> str | None:
    path = str(Remote(path)) if is_url(path) else path
    return next((module for suffix, module in _MODULES.items() if path.lower().endswith(suffix)), None)


def names_events(path: str) -> bool:
    return _module_name(path) is not None


def split_table(spec: str) -> tuple[str, str | None]:
    """Split `file:table`. Other colons belong to the path.

    >>> split_table("run:2/f.root:dir/Events"), split_table("12:30.csv")
    (('run:2/f.root', 'dir/Events'), ('12:30.csv', None))
    """
    path, _, table = spec.rpartition(":")
    return (path, table or None) if _module_name(path) and not _module_name(spec) else (spec, None)


def find_files(spec: str, folder: Path = Path()) -> tuple[Sequence[Place], str | None]:
    """Return the files that a path or glob names, in sorted order, and the table after its colon.

    They become inputs of the command, which may neither replace them nor finish if they change.
    """
    pattern, table = split_table(spec)
    places = _matches(pattern, folder)
    for place in places:
        if isinstance(place, Remote):
            with unreadable(str(place)):
                watch(str(place), partial(place.differs_from, place.version))
        else:
            watch_file(place)
    return places, table


def _matches(pattern: str, folder: Path) -> Sequence[Place]:
    if is_url(pattern):
        with unreadable(str(Remote(pattern))):
            if found := Remote(pattern).matches():
                return found
        raise InputError(f"{Remote(pattern)}: no file matches this pattern.")
    literal = folder / Path(pattern).expanduser()
    if literal.is_dir():
        raise InputError(f"{literal} is a folder. Name its files, as in '{literal / '*.root'}'.")
    if literal.exists():
        return [literal]
    matches = glob.glob(str(Path(pattern).expanduser()), root_dir=folder, recursive=True)  # noqa: PTH207
    if not matches:
        cause = "no file matches this pattern" if glob.has_magic(pattern) else "there is no such file"
        raise InputError(f"{literal}: {cause}. Check the path; in a config it is relative to the config.")
    return [folder / match for match in sorted(matches)]


Opener = Callable[[], AbstractContextManager[Source]]


@contextmanager
def _opened(path: Place, table: str | None) -> Iterator[Source]:
    module = format_of(path)
    with unreadable(str(path)):
        source = module.open_table(path, table)
    try:
        yield source
    finally:
        source.release()


def openers(spec: Any, table: str | None = None, folder: Path = Path()) -> list[Opener]:
    """Find the tables of a path, a glob, a table in memory, or a list of those, without opening them yet."""
    if isinstance(spec, list | tuple):
        return [one for item in spec for one in openers(item, table, folder)]
    spec = spec.url if isinstance(spec, Remote) else spec
    if not isinstance(spec, str | os.PathLike):
        from heplearn.events.formats.memory import open_memory

        return [lambda: nullcontext(open_memory(spec))]
    paths, named = find_files(os.fspath(spec), folder)
    return [partial(_opened, path, named or table) for path in paths]


def names_of(spec: Any, folder: Path = Path()) -> list[str]:
    """Return what messages call the files or tables of a spec, as `openers` takes it."""
    if isinstance(spec, list | tuple):
        return [name for item in spec for name in names_of(item, folder)]
    if isinstance(spec, str | os.PathLike):
        return [str(place) for place in _matches(split_table(os.fspath(spec))[0], folder)]
    return [source.name for source in open_sources(spec)]


def _released(opener: Opener) -> Source:
    with opener() as source:
        return source


def open_sources(spec: Any, table: str | None = None, folder: Path = Path()) -> list[Source]:
    return [_released(opener) for opener in openers(spec, table, folder)]


def open_every_table(spec: str) -> list[Source]:
    """Open the table that `spec` names, or else all the tables of its files."""
    paths, named = find_files(spec)
    sources = []
    for path in paths:
        module = format_of(path)
        with unreadable(str(path)):
            tables = [named] if named else module.tables(path) or [None]
        sources += [_released(partial(_opened, path, table)) for table in tables]
    return sources
