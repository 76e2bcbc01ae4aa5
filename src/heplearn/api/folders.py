"""The folders that verbs write."""

import os
from collections.abc import Callable, Collection, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from heplearn.api.unrecorded import inferred_receipt
from heplearn.outputs import FolderKind, new_folder
from heplearn.reads import require_unchanged
from heplearn.receipts import Receipt
from heplearn.run.folder import METRICS, RunFolder, tie_files
from heplearn.run.json_file import jsonable, write_json

PathLike = str | os.PathLike[str]


def _receipt(kinds: Collection[str], folder: Path) -> Receipt | None:
    receipt = Receipt.read(folder) or inferred_receipt(folder)
    return receipt if receipt and receipt.kind in kinds else None


def _demo_receipt(folder: Path) -> Receipt | None:
    """The demo's files, and those of the run among them."""
    demo, run = _receipt(["demo"], folder), _receipt(["run"], folder / "run")
    if not (demo and run):
        return demo
    return Receipt("demo", demo.files | {f"run/{name}": digest for name, digest in run.files.items()})


# A mere report may give way to more, but a slip in `-o` must not cost a run its models.
REPORT = FolderKind("report", partial(_receipt, ["report"]))
EXPLORATION = FolderKind("exploration", partial(_receipt, ["exploration", "report"]))
RUN = FolderKind("run", partial(_receipt, ["run", "report"]))
DEMO = FolderKind("demo", _demo_receipt)


@dataclass
class Output:
    """Where and how a verb shows its results. Files in `out` that are named in `kept` stay as they are.

    Once a run has been written, `run_folder` gives its files.
    """

    out: PathLike | None
    kind: FolderKind
    overwrite: bool
    verbose: bool
    style: str | None = None
    kept: Collection[str] = ()
    run_folder: RunFolder | None = None

    def folder(self) -> AbstractContextManager[Path | None]:
        """Return a context that yields the folder to fill, or None if nothing is to be written."""
        return nullcontext() if self.out is None else self._folder(Path(self.out))

    @contextmanager
    def _folder(self, out: Path) -> Iterator[Path]:
        with new_folder(out, self.kind, self.overwrite, self.kept) as folder:
            yield folder
            if self.kind is RUN:
                self.run_folder = RunFolder(out.absolute(), tie_files(folder))

    def reported(
        self,
        work: Callable[[Any], Any],
        page_of: Callable[[Any], Any],
        write_more: Callable[[Any, Path], None] = lambda *_: None,
    ) -> tuple[Any, dict[str, Any]]:
        """Do the work, show its page in the folder and the terminal, and return its results and metrics."""
        from heplearn.report.canvas import experiment_style
        from heplearn.report.terminal import show, study_log

        experiment_style(self.style)  # a wrong name should not cost a training
        with self.folder() as folder, study_log(self.verbose) as log:
            results = work(log)
            require_unchanged()
            page = page_of(results)
            metrics = jsonable(results.metrics()) | {"verdict": list(page.verdict)}
            if folder:
                log.begin("Writing the report")
                write_json(folder / METRICS, metrics)
                write_more(results, folder)
                page.write(folder, self.style)
        if self.verbose:
            show([*page.verdict, *filter(None, page.brief)])
        return results, metrics
