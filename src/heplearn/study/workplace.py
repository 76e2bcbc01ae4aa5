"""Where a study keeps its unfinished work: beside its output, until that is whole."""

from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from heplearn.checkpoints import Checkpoint
from heplearn.events.disk import CACHE
from heplearn.receipts import HIDDEN, UNFINISHED
from heplearn.scratch import ScratchFolder, clear_abandoned
from heplearn.study.journal import Journal


@dataclass(frozen=True)
class Workplace:
    """`folder` is for caches, which are always built anew."""

    folder: Path
    checkpoint: Checkpoint
    journal: Journal


@contextmanager
def workplace_beside(out: Path, resume: bool, leads: bool) -> Iterator[Workplace]:
    """Checkpoints and trials outlast a study that stops. Once it is done, the process that `leads` removes them."""
    out = out.resolve()
    unfinished = Path(f"{out}{UNFINISHED}")
    checkpoint, journal = Checkpoint(unfinished / "checkpoints", resume), Journal(unfinished / "tuning", out / "tuning")
    try:
        with closing(ScratchFolder(unfinished, CACHE, out.name if leads else None)) as caches:
            yield Workplace(caches.path, checkpoint, journal)
        if leads:
            checkpoint.remove_all()
            journal.remove_written()
    finally:
        for folder in (checkpoint.folder, journal.folder, unfinished):
            clear_abandoned(folder, HIDDEN)
            with suppress(OSError):
                folder.rmdir()
