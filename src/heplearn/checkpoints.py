"""The state of unfinished fits, as plain arrays. Each is named by a digest of all that it follows from."""

import hashlib
import json
import time
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from heplearn.arrays import Array
from heplearn.outputs import whole_file

SECONDS_APART = 20.0
_DIGITS = 24
ANY_DIGEST = "[0-9a-f]" * _DIGITS  # as a glob


def digest(*things: Any) -> str:
    total = hashlib.sha256()
    for thing in things:
        total.update(
            np.ascontiguousarray(thing).reshape(-1).view(np.uint8).data
            if isinstance(thing, np.ndarray)
            else repr(thing).encode()
        )
    return total.hexdigest()[:_DIGITS]


@dataclass(frozen=True)
class Checkpoint:
    """Earlier states are read only to `resume`."""

    folder: Path
    resume: bool
    name: str = ""

    def of(self, *things: Any) -> "Checkpoint":
        return replace(self, name=digest(self.name, *things))

    def load(self) -> tuple[Any, list[Array]] | None:
        if not (self.resume and (path := self.folder / f"{self.name}.npz").exists()):
            return None
        with np.load(path, allow_pickle=False) as archive:
            facts, *arrays = archive.values()
        return json.loads(facts.tobytes()), arrays

    def save(self, facts: Any, arrays: list[Array]) -> None:
        # A worker may not see the folder, and can train all the same.
        with suppress(OSError), whole_file(self.folder / f"{self.name}.npz") as scratch:
            np.savez(scratch, np.frombuffer(json.dumps(facts).encode(), np.uint8), *arrays)

    def remove_all(self) -> None:
        for path in self.folder.glob(f"{ANY_DIGEST}.npz"):
            path.unlink(missing_ok=True)


class Timer:
    """Says when a checkpoint is due."""

    def __init__(self) -> None:
        self._last = time.monotonic()

    def is_due(self) -> bool:
        if is_due := time.monotonic() - self._last >= SECONDS_APART:
            self._last = time.monotonic()
        return is_due
