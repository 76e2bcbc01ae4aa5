"""The folders that verbs write."""

import os
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from heplearn.outputs import new_folder
from heplearn.run.json_file import jsonable, write_json

PathLike = str | os.PathLike[str]

REPORT_FILES = ("report.html", "metrics.json", "figures.json", "plots/*.pdf")
RUN_FILES = (
    *REPORT_FILES,
    *("config.yaml", "provenance.json", "scores.parquet"),
    *("models/*.json", "models/*.npz", "tuning/*.json", "fit/histograms.root", "fit/workspace*.json"),
)


@dataclass(frozen=True)
class Output:
    """Where and how a verb shows its results. `files` are those that it may replace in the folder `out`."""

    out: PathLike | None
    files: Sequence[str]
    overwrite: bool
    verbose: bool
    style: str | None = None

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
        with (
            nullcontext() if self.out is None else new_folder(Path(self.out), self.overwrite, self.files) as folder,
            study_log(self.verbose) as log,
        ):
            results = work(log)
            page = page_of(results)
            metrics = jsonable(results.metrics()) | {"verdict": list(page.verdict)}
            if folder:
                log.begin("Writing the report")
                write_json(folder / "metrics.json", metrics)
                write_more(results, folder)
                page.write(folder, self.style)
        if self.verbose:
            show([*page.verdict, *filter(None, page.brief)])
        return results, metrics
