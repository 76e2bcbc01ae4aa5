"""The trials of a search, kept on disk so that it can be resumed."""

import shutil
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from heplearn.outputs import whole_file
from heplearn.run.folder import damaged
from heplearn.run.json_file import read_json, write_json


@dataclass(frozen=True)
class Trial:
    """`drawn` is what Optuna drew: a number, or a place in a list. A pruned trial has no `loss`."""

    drawn: dict[str, Any]
    loss: float | None
    checkpoints: list[tuple[int, float]]
    seconds: float


@dataclass(frozen=True)
class Journal:
    """Finished trials on disk, named by a digest of the events and settings that they are valid for.

    They lie in `folder` while a study runs, and so outlast an interruption, and then in the run's `final`.
    """

    folder: Path
    final: Path
    _written: set[Path] = field(default_factory=set)

    def read(self, key: str) -> list[Trial]:
        for path in (self.folder / f"{key}.json", self.final / f"{key}.json"):
            if path.exists():
                with damaged(path):
                    return [Trial(**trial) for trial in read_json(path)]
        return []

    def write(self, key: str, trials: list[Trial]) -> None:
        with whole_file(self.folder / f"{key}.json") as scratch:
            write_json(scratch, [asdict(trial) for trial in trials])
        self._written.add(self.folder / f"{key}.json")

    def copy_to(self, run: Path) -> None:
        """Put this study's trials into the run that is being written."""
        for path in self._written:
            (run / self.final.name).mkdir(exist_ok=True)
            shutil.copy(path, run / self.final.name)

    def remove_written(self) -> None:
        for path in self._written:
            path.unlink(missing_ok=True)
