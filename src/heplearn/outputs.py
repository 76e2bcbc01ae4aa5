"""Outputs appear whole or not at all, replace nothing unasked, and never replace an input or a file of the user's."""

import os
from collections.abc import Callable, Collection, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from heplearn.errors import InputError, listing
from heplearn.reads import mean_to_replace, require_unchanged
from heplearn.receipts import HIDDEN, RECEIPT, Receipt, file_digest, files_in
from heplearn.scratch import ScratchFolder, clear_abandoned


@contextmanager
def whole_file(path: Path) -> Iterator[Path]:
    """Yield a scratch path to write, which becomes `path` if the block succeeds. This is for heplearn's own state."""
    # Beside the target, because a rename is atomic only within one file system.
    with closing(ScratchFolder(path.parent, HIDDEN, path.name)) as scratch:
        yield scratch.path / path.name
        (scratch.path / path.name).replace(path)


@contextmanager
def new_file(path: Path, overwrite: bool = False) -> Iterator[Path]:
    """As `whole_file`, for a file that the user names."""

    def check() -> None:
        if path.exists() and not path.is_file():
            what = "a folder" if path.is_dir() else "not an ordinary file"
            raise InputError(f"{path} is {what}. Give the name of a file to write.")
        mean_to_replace([path])
        if os.path.lexists(path) and not overwrite:
            raise InputError(f"{path} exists. Choose another name, or pass --overwrite.")

    check()
    with whole_file(path) as scratch:
        yield scratch
        require_unchanged()
        check()


@dataclass(frozen=True)
class FolderKind:
    """A kind of output folder. `replaceable` returns the receipt of an earlier output that it may take the place of."""

    name: str
    replaceable: Callable[[Path], Receipt | None]


@contextmanager
def new_folder(path: Path, kind: FolderKind, overwrite: bool, kept: Collection[str] = ()) -> Iterator[Path]:
    """Yield a scratch folder, whose files move to `path` if the block succeeds. Files there named in `kept` stay.

    A folder that exists is filled in place, for it may be a mount point or someone's working folder.
    """
    target = path.resolve()
    if path.exists() and not path.is_dir():
        raise InputError(f"{path} is a file. Give the name of a folder to write.")
    earlier = _Earlier.find(path, kind, kept)
    mean_to_replace(path / name for name in [*earlier.ours, *earlier.others])
    _refuse_losses(path, earlier.others, bool(earlier.ours or kept), overwrite)
    if target.exists():  # a killed process may have begun it from outside
        clear_abandoned(target.parent, HIDDEN, target.name)
    with closing(ScratchFolder(target if target.exists() else target.parent, HIDDEN, target.name)) as scratch:
        (new := scratch.path / "new").mkdir()
        yield new
        require_unchanged()
        names, earlier = list(files_in(new)), _Earlier.find(target, kind, kept)
        # What has come meanwhile, such as a log, costs the work only if it is in the way.
        in_the_way = [name for name in names if os.path.lexists(target / name) and name not in earlier.ours]
        _refuse_losses(path, in_the_way, bool(earlier.ours), overwrite)
        Receipt(kind.name, earlier.kept | {name: file_digest(new / name) for name in names}).write(new)
        if target.exists():
            _exchange(target, earlier.ours, new, names, scratch.path / "old")
        else:
            new.rename(target)


@dataclass(frozen=True)
class _Earlier:
    """What a folder holds. `kept` has the digests of files that stay, as they were when heplearn wrote them."""

    ours: list[str]
    others: list[str]
    kept: dict[str, str]

    @classmethod
    def find(cls, folder: Path, kind: FolderKind, kept: Collection[str]) -> "_Earlier":
        receipt = kind.replaceable(folder) or Receipt(kind.name, {})
        names = [name for name in files_in(folder) if name not in kept]
        ours = [name for name in names if receipt.vouches_for(folder, name)]
        others = sorted(set(names).difference(ours))
        return cls(ours, others, {name: receipt.files[name] for name in kept if name in receipt.files})


def _refuse_losses(path: Path, others: list[str], holds_ours: bool, overwrite: bool) -> None:
    if others:
        raise InputError(
            f"{path} holds files that this command did not write, or that were changed since ({listing(others, 4)}), "
            "so it is not replaced, even with --overwrite. Move them away, or choose another name."
        )
    if holds_ours and not overwrite:
        raise InputError(f"{path} exists and is not empty. Choose another name, or pass --overwrite.")


def _exchange(folder: Path, leaving: list[str], new: Path, coming: list[str], old: Path) -> None:
    """Move the earlier files out and the new ones in, or on failure, all back.

    In this order the folder never mixes two outputs, and its receipt lists all that is there, even if the process dies.
    """
    moves = [(folder / name, old / name) for name in (*leaving, RECEIPT) if (folder / name).exists()]
    moves += [(new / name, folder / name) for name in (RECEIPT, *coming)]
    begun = []
    try:
        for source, destination in moves:
            begun.append((source, destination))
            destination.parent.mkdir(parents=True, exist_ok=True)
            source.rename(destination)
    except BaseException:
        for source, destination in reversed(begun):
            if not source.exists():
                destination.rename(source)
        raise
    finally:
        for emptied in sorted({parent for name in (*leaving, *coming) for parent in Path(name).parents[:-1]})[::-1]:
            with suppress(OSError):
                (folder / emptied).rmdir()
