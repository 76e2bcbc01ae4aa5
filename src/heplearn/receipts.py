"""The record of what heplearn wrote into a folder. Only files that it lists, and that are as written, are replaced."""

import hashlib
import json
import re
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path

RECEIPT = ".heplearn.json"
HIDDEN = ".heplearn-"  # how the names of folders of unfinished output begin
UNFINISHED = ".unfinished"
# In JSON, and in the last column of a report's table of models.
_TIMES = re.compile(rb'"(?:seconds|created)": [^,\n]*|<td>\d+\.\d</td></tr>')


@dataclass(frozen=True)
class Receipt:
    """`kind` says what the folder is, such as a run. `files` has the digest of each, by its path in the folder."""

    kind: str
    files: dict[str, str]

    @classmethod
    def read(cls, folder: Path) -> "Receipt | None":
        try:
            stored = json.loads((folder / RECEIPT).read_bytes())
            return cls(str(stored["kind"]), dict(stored["files"]))
        except (OSError, ValueError, LookupError, TypeError):
            return None

    def write(self, folder: Path) -> None:
        (folder / RECEIPT).write_text(json.dumps(asdict(self), indent=1, sort_keys=True) + "\n", encoding="utf-8")

    def vouches_for(self, folder: Path, name: str) -> bool:
        path = folder / name
        return name in self.files and path.is_file() and not path.is_symlink() and self.files[name] == file_digest(path)


def files_in(folder: Path) -> Iterator[str]:
    """Yield all that is not a plain folder, links included, other than heplearn's own receipts and unfinished work."""
    for path in sorted(folder.iterdir()) if folder.is_dir() else ():
        if path.is_symlink() or not path.is_dir():
            if path.name != RECEIPT:
                yield path.name
        elif not (path.name.startswith(HIDDEN) or path.name.endswith(UNFINISHED)):
            yield from (f"{path.name}/{name}" for name in files_in(path))


def digest(name: str, content: bytes) -> str:
    """Times are left out, so that the same results have the same digests."""
    return hashlib.sha256(_TIMES.sub(b"", content) if name.endswith((".json", ".html")) else content).hexdigest()


def file_digest(path: Path) -> str:
    if path.suffix == ".root":  # it is full of dates, and grows with every change
        return f"{path.stat().st_size} bytes"
    if path.suffix in (".json", ".html"):
        return digest(path.name, path.read_bytes())
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
