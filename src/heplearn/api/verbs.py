"""The verbs that start from files."""

import sys
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from heplearn.api.folders import REPORT_FILES, RUN_FILES, Output, PathLike
from heplearn.api.run import Run, no_scores, stored_scores
from heplearn.cluster import cluster
from heplearn.errors import InputError, listing
from heplearn.events.formats import openers
from heplearn.events.select import as_frame, read_columns
from heplearn.outputs import new_folder
from heplearn.run.blinding import Blindfold, Blinding, blinding_of
from heplearn.run.json_file import write_json
from heplearn.run.provenance import write_provenance
from heplearn.run.store import load_trained, save_trained


def read(
    events: Any,
    expressions: Sequence[str] | Mapping[str, str] | None = None,
    *,
    cut: str | None = None,
    tree: str | None = None,
    chunk_size: int | None = None,
) -> Any:
    """Evaluate expressions (by default, every column) for the events that pass the cut.

    Returns a DataFrame, or an Awkward array of records if any of them has several values an event.
    """
    if expressions is not None and not isinstance(expressions, Mapping):
        expressions = {text: text for text in ([expressions] if isinstance(expressions, str) else expressions)}
    return as_frame(read_columns(openers(events, tree), expressions, cut, chunk_size))


def train(
    config: PathLike | Mapping[str, Any],
    out: PathLike | None = None,
    *,
    unblind: bool = False,
    resume: bool = False,
    memory: int | str | None = None,
    style: str | None = None,
    scheduler: Any = None,
    workers: int | None = None,
    overwrite: bool = False,
    verbose: bool = True,
) -> Run:
    """Run the study that a YAML file or a dict describes. With `out`, write the run and its report there.

    `scheduler` is a Dask `Client` or an address; `workers` starts a cluster here.
    """
    from heplearn.run.config import load_config

    settings, base = load_config(config, {"unblind": unblind, "memory": memory, "style": style})
    leads = _leads(scheduler or workers)
    output = Output(out if leads else None, RUN_FILES, overwrite, verbose and leads, settings.style)
    with cluster(scheduler, workers):
        if settings.task == "generation":
            from heplearn.report import generation_page
            from heplearn.study.generation import conduct_generation

            return _run(partial(conduct_generation, settings, base), generation_page.page, output)

        from heplearn.report import study_page
        from heplearn.study.conduct import conduct
        from heplearn.study.workplace import Workplace

        workplace, run = None if out is None else Workplace.beside(Path(out), resume), None
        try:
            run = _run(lambda log: conduct(settings, base, log, workplace), study_page.page, output)
        finally:
            if workplace and leads:
                workplace.tidy(is_finished=run is not None)
        return run


def _leads(uses_cluster: Any) -> bool:
    """Of the processes that train one net together, only the first writes the run."""
    devices = sys.modules.get("heplearn.learn.devices")
    if not (devices and devices.mesh()):
        return True
    if uses_cluster:
        raise InputError("choose a Dask cluster or data-parallel training, not both.")
    return bool(devices.jax.process_index() == 0)


def reweight(
    source: Any,
    reference: Any,
    out: PathLike | None = None,
    *,
    source_weight: str | None = None,
    reference_weight: str | None = None,
    tree: str | None = None,
    blind: str | None = None,
    blind_as: PathLike | None = None,
    overwrite: bool = False,
    verbose: bool = True,
    **keys: Any,
) -> Run:
    """Learn factors that make the source look like the reference; the run's `predict` gives them.

    Events that pass `blind`, or that the run `blind_as` would hide, are left out.
    `keys` are those of a config: `features`, `exclude`, `spectators`, `cut`, `missing` and `seed`.
    """
    from heplearn.report import reweighting_page
    from heplearn.run.config import load_config
    from heplearn.study.reweighting import conduct_reweighting

    _refuse_other_keys(keys)
    sides = {"source": (source, source_weight), "reference": (reference, reference_weight)}
    samples = [
        {"label": side, "files": files, "weight": weight, "tree": tree} for side, (files, weight) in sides.items()
    ]
    settings, base = load_config({"samples": samples, "signal": "reference", "event_id": None, **keys})
    work = partial(conduct_reweighting, settings, base, _blindfold(blind, blind_as))
    return _run(work, reweighting_page.page, Output(out, RUN_FILES, overwrite, verbose))


def _blindfold(expression: str | None, run: PathLike | None) -> Callable[[Any], Any] | None:
    if run is None:
        return partial(Blindfold, Blinding(expression)) if expression else None
    trained = load_trained(Path(run))
    if expression or trained.rows or not (blinding := blinding_of(trained)):
        raise InputError(f"give either --blind, or --blind-as with a blind run of whole events, which {run} must be.")
    return partial(Blindfold, blinding, trained=trained)


def explore(
    events: Any,
    out: PathLike | None = None,
    *,
    clusters: int | None = None,
    weight: str | None = None,
    tree: str | None = None,
    overwrite: bool = False,
    verbose: bool = True,
    **keys: Any,
) -> Any:
    """Find principal components and clusters, and return each event's as a DataFrame.

    `keys` are those of a config: `features`, `exclude`, `spectators`, `cut`, `missing` and `seed`.
    """
    import pyarrow.parquet as pq

    from heplearn.report import exploration_page
    from heplearn.run.config import load_config
    from heplearn.study.exploring import conduct_exploration

    _refuse_other_keys(keys)
    settings, base = load_config(
        {"task": "exploration", "samples": [{"files": events, "tree": tree}], "weight": weight, **keys}
    )
    found, _ = Output(out, (*REPORT_FILES, "events.parquet"), overwrite, verbose).reported(
        partial(conduct_exploration, settings, base, clusters),
        exploration_page.page,
        lambda found, folder: pq.write_table(found.table, folder / "events.parquet"),
    )
    return found.table.to_pandas()


def _refuse_other_keys(keys: Mapping[str, Any]) -> None:
    if unknown := set(keys) - {"features", "exclude", "spectators", "cut", "missing", "seed"}:
        raise InputError(f"there is no option {listing(sorted(unknown))} here.")


def _run(work: Callable[[Any], Any], page_of: Callable[[Any], Any], output: Output) -> Run:
    from heplearn.study.record import write_run

    (results, metrics), path = (
        output.reported(work, page_of, write_run),
        None if output.out is None else Path(output.out),
    )
    scores = partial(stored_scores, path.absolute()) if path and results.score_table else results.score_table
    return Run(results.trained(), metrics, scores or no_scores, path, partial(page_of, results))


def import_tmva(weights: PathLike, out: PathLike | None = None, *, overwrite: bool = False) -> Run:
    """Turn the weights file of a TMVA BDT into a run, whose scores are those of TMVA's Reader."""
    from heplearn.export.tmva import import_bdt

    source = Path(weights)
    trained = import_bdt(source)
    metrics = {"best": trained.best, "task": trained.task, "samples": {}, "models": {trained.best: {}}}
    if out is not None:
        with new_folder(Path(out), overwrite, RUN_FILES) as folder:
            save_trained(trained, folder)
            write_json(folder / "metrics.json", metrics)
            write_provenance(folder, [{"path": str(source.resolve()), "bytes": source.stat().st_size}])
    return Run(trained, metrics, no_scores, None if out is None else Path(out))
