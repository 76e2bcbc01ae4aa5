"""Where a study keeps its unfinished work: beside its output, until that is whole."""

import shutil
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from heplearn.checkpoints import Checkpoint
from heplearn.study.journal import Journal


@dataclass(frozen=True)
class Workplace:
    folder: Path
    checkpoint: Checkpoint
    journal: Journal

    @classmethod
    def beside(cls, out: Path, resume: bool) -> "Workplace":
        folder = Path(f"{out.resolve()}.unfinished")
        return cls(folder, Checkpoint(folder / "checkpoints", resume), Journal(folder / "tuning", out / "tuning"))

    def tidy(self, is_finished: bool) -> None:
        """Remove caches, which are always built anew, and once the run is whole, the checkpoints too."""
        if is_finished:
            self.journal.close()
        for path in [*self.folder.glob("heplearn-cache-*"), *[self.checkpoint.folder] * is_finished]:
            shutil.rmtree(path, ignore_errors=True)
        with suppress(OSError):
            self.folder.rmdir()
