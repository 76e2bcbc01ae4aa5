"""The folders that verbs write."""

import os
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from heplearn.outputs import new_folder
from heplearn.run.store import write_json

PathLike = str | os.PathLike[str]

RUN_FILES = (
    *("report.html", "config.yaml", "metrics.json", "provenance.json", "scores.parquet"),
    *("plots/*.pdf", "models/*.json", "models/*.npz", "tuning/*.json", "fit/histograms.root", "fit/workspace*.json"),
)
REPORT_FILES = ("report.html", "metrics.json", "plots/*.pdf")


def reported(
    work: Callable[[Any], Any],
    page: Any,
    out: PathLike | None,
    overwrite: bool,
    verbose: bool,
    files: Sequence[str],
    write_more: Callable[[Any, Path], None] = lambda *_: None,
) -> Any:
    """Do the work, and let the module `page` show its results in `out` and in the terminal."""
    from heplearn.report.terminal import show, study_log

    with nullcontext() if out is None else new_folder(Path(out), overwrite, files) as folder, study_log(verbose) as log:
        results = work(log)
        if folder:
            log.begin("Writing the report")
            write_json(folder / "metrics.json", results.metrics())
            write_more(results, folder)
            page.write_report(results, folder)
    if verbose:
        show(page.summary(results))
    return results
