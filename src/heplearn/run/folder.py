"""A run's folder. Its manifest ties its files together, so that those of two runs are never used as one."""

import json
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from heplearn.errors import InputError
from heplearn.reads import protect, stamp, watch_file
from heplearn.receipts import digest, file_digest, files_in
from heplearn.run.json_file import MOST_JSON_BYTES, read_json, read_within, write_json

MANIFEST, METRICS, SCORES, FIGURES = "models/_manifest.json", "metrics.json", "scores.parquet", "figures.json"
CONFIG = "config.yaml"
MOST_ARCHIVE_BYTES = 4 << 30
_LIMITS = {".json": MOST_JSON_BYTES, ".npz": MOST_ARCHIVE_BYTES}


def _tied_files(run: Path) -> list[str]:
    """Return the files that heplearn reads again, other than the manifest."""
    names = [METRICS, SCORES, FIGURES, *(f"models/{name}" for name in files_in(run / "models"))]
    return [name for name in names if name != MANIFEST and (run / name).is_file()]


def tie_files(run: Path) -> dict[str, str]:
    """Finish a run by writing its files' digests into its manifest, and return them."""
    digests = {name: file_digest(run / name) for name in _tied_files(run)}
    write_json(run / MANIFEST, read_json(run / MANIFEST) | {"files": digests})
    return digests


@dataclass(frozen=True)
class RunFolder:
    """Gives a run's files as they were when it was opened, or refuses.

    `marks` has each file's digest. Format 1 has no digests, so there it has the stamp that the file had on opening.
    """

    path: Path
    marks: dict[str, Any]
    has_digests: bool = True

    @classmethod
    def of(cls, run: Path, manifest: dict[str, Any]) -> "RunFolder":
        if manifest["format"] == 1:
            return cls(run.absolute(), {name: stamp(run / name) for name in (*_tied_files(run), CONFIG)}, False)
        return cls(run.absolute(), dict(manifest["files"]))

    def has(self, name: str) -> bool:
        return name in self.marks and (self.path / name).is_file()

    def read(self, name: str) -> bytes:
        path = self.path / name
        if not self.has(name):
            raise InputError(
                f"{self.path}: the run is damaged or incomplete, or was replaced since it was opened: it has no {name}."
            )
        with damaged(self.path):
            content = read_within(path, _LIMITS[path.suffix]) if path.suffix in _LIMITS else path.read_bytes()
        self._require(name, digest(name, content) if self.has_digests else stamp(path))
        return content

    def _require(self, name: str, mark: Any) -> None:
        if mark != self.marks[name]:
            raise InputError(
                f"{self.path}: {name} is not the file that this run wrote: it is damaged, was edited, or is of another "
                "run. If the run was replaced, load it again; if not, copy it again, whole."
            )

    def hold_still(self) -> None:
        """Require a run of format 1 to be as it was opened, until the present command ends."""
        for name in () if self.has_digests else self.marks:
            watch_file(self.path / name)
            self._require(name, stamp(self.path / name))

    def read_json(self, name: str) -> Any:
        with damaged(self.path):
            return json.loads(self.read(name))

    def protect(self) -> None:
        """Keep the present command from writing over the run."""
        protect(self.path / name for name in (MANIFEST, *self.marks, "fit/histograms.root"))


@contextmanager
def damaged(run: Path) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (
        OSError,
        ValueError,
        LookupError,
        TypeError,
        ArithmeticError,
        AttributeError,
        EOFError,
        MemoryError,
        RecursionError,
        zipfile.BadZipFile,
    ) as error:
        raise InputError(f"{run}: the run is damaged or incomplete ({error}). Copy it again, whole.") from error
