"""The files that a command reads. It may not write over them, and its events may not change while it runs."""

import os
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path

from heplearn.errors import InputError

_END_BYTES = 4096
_Inode = tuple[int, int]


@dataclass
class _Record:
    """`watched` has a function for each name, which says whether that file has changed."""

    inputs: set[_Inode] = field(default_factory=set)
    outputs: dict[_Inode, Path] = field(default_factory=dict)
    watched: dict[str, Callable[[], bool]] = field(default_factory=dict)


_current: ContextVar[_Record | None] = ContextVar("reads", default=None)


@contextmanager
def recording_reads() -> Iterator[None]:
    """Span one command; it also serves as a decorator. A command within another shares its record."""
    token = _current.set(_record())
    try:
        yield
    except Exception:
        require_unchanged()  # the true cause, if a file changed under its reader
        raise
    else:
        require_unchanged()
    finally:
        _current.reset(token)


def _record() -> _Record:
    return _current.get() or _Record()


def protect(paths: Iterable[Path]) -> None:
    """Note files that the command has been given, so that it replaces none of them."""
    record = _record()
    for inode in _inodes(paths):
        record.inputs.add(inode)
        if inode in record.outputs:
            raise _is_input(record.outputs[inode])


def mean_to_replace(paths: Iterable[Path]) -> None:
    """Note files that the command will replace. It is refused as soon as one proves to be an input."""
    record = _record()
    for inode, path in _inodes(paths).items():
        record.outputs[inode] = path
        if inode in record.inputs:
            raise _is_input(path)


def _inodes(paths: Iterable[Path]) -> dict[_Inode, Path]:
    """Links and other spellings of a path all lead to one inode."""
    return {((status := path.stat()).st_dev, status.st_ino): path for path in paths if path.exists()}


def _is_input(path: Path) -> InputError:
    return InputError(f"{path} is one of the input files, so it is not replaced. Write to another place.")


def watch(name: str, has_changed: Callable[[], bool]) -> None:
    """Note events that must stay as they are."""
    _record().watched.setdefault(name, has_changed)


def watch_file(path: Path) -> None:
    protect([path])
    place = path.absolute()
    first = stamp(place)
    watch(str(path), lambda: stamp(place) != first)


def require_unchanged() -> None:
    """Call this when reading is over, and before any result is shown."""
    record = _record()
    watched, record.watched = record.watched, {}
    for name, has_changed in watched.items():
        if has_changed():
            raise InputError(
                f"{name} was changed, replaced or removed while it was in use, so the results could mix two versions "
                "of it. Nothing was written. Run the command again once the file is final."
            )


def stamp(path: Path) -> tuple[int, ...] | None:
    """Return what differs once a file is rewritten, or None if it cannot be read.

    Formats keep their checksums and tables of contents at a file's ends, which so tell even a copy that kept its date.
    """
    try:
        if not path.is_file():
            return None
        with path.open("rb", buffering=0) as file:
            status = os.fstat(file.fileno())
            ends = [os.pread(file.fileno(), _END_BYTES, start) for start in (0, max(status.st_size - _END_BYTES, 0))]
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns, *map(zlib.crc32, ends)
