"""Outputs appear whole or not at all, and replace nothing unasked."""

import tempfile
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

from heplearn.errors import InputError, listing


@contextmanager
def new_file(path: Path, overwrite: bool = False) -> Iterator[Path]:
    """Yield a scratch path to write, which becomes `path` if the block succeeds."""

    def check() -> None:
        if path.is_dir():
            raise InputError(f"{path} is a folder. Give the name of a file to write.")
        if path.exists() and not overwrite:
            raise InputError(f"{path} exists. Choose another name, or pass --overwrite.")

    check()
    with _scratch_beside(path) as scratch:
        yield scratch / path.name
        check()
        (scratch / path.name).replace(path)


@contextmanager
def new_folder(path: Path, overwrite: bool, ours: Collection[str]) -> Iterator[Path]:
    """Yield a scratch folder to fill, which becomes `path` if the block succeeds.

    A folder is replaced only if all its files match the glob patterns in `ours`.
    """

    def check() -> None:
        if path.is_file():
            raise InputError(f"{path} is a file. Give the name of a folder to write.")
        held = {file for file in path.rglob("*") if not file.is_dir()}
        if held and not overwrite:
            raise InputError(f"{path} exists and is not empty. Choose another name, or pass --overwrite.")
        if foreign := held.difference(*(path.glob(pattern) for pattern in ours)):
            names = listing(sorted(file.relative_to(path) for file in foreign), most=4)
            raise InputError(
                f"{path} holds files that this command would not write again ({names}), so it is not "
                "replaced. Move them away, or choose another name."
            )

    check()
    target = path.resolve()
    with _scratch_beside(target) as scratch:
        new, old = scratch / "new", scratch / "old"
        new.mkdir()
        yield new
        check()
        try:
            if target.exists():
                target.rename(old)
            new.rename(target)
        finally:
            if old.exists() and not target.exists():
                old.rename(target)


@contextmanager
def _scratch_beside(path: Path) -> Iterator[Path]:
    # Beside the target, because a rename is atomic only within one file system.
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".heplearn-", dir=path.parent) as name:
        yield Path(name)
