"""The verbs that start from files."""

import sys
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import nullcontext
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

from heplearn.api.discretion import discreet
from heplearn.api.folders import EXPLORATION, RUN, Output, PathLike
from heplearn.api.run import Run
from heplearn.cluster import cluster
from heplearn.errors import InputError, listing
from heplearn.events.formats import openers
from heplearn.events.select import as_frame, read_columns
from heplearn.reads import protect, recording_reads
from heplearn.run.blinding import Blindfold, Blinding, blinding_of
from heplearn.run.folder import CONFIG, METRICS
from heplearn.run.json_file import write_json
from heplearn.run.provenance import write_provenance
from heplearn.run.store import open_run, save_trained


@recording_reads()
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


@recording_reads()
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
    output = Output(out if leads else None, RUN, overwrite, verbose and leads, settings.style)
    if not isinstance(config, Mapping):
        protect([Path(config)])
        output.kept = [CONFIG] if out is not None and _is_config_of(Path(out), Path(config)) else []
    blind = [sample for sample in settings.samples if sample.is_data and not settings.unblind]
    blind_names = [sample.name for sample in blind]
    with cluster(scheduler, workers), discreet(list(map(_all_files, blind)), blind_names, base):
        if settings.task == "generation":
            from heplearn.report import generation_page
            from heplearn.study.generation import conduct_generation

            return _run(partial(conduct_generation, settings, base), generation_page.page, output)

        from heplearn.report import study_page
        from heplearn.study.concealing import sharing_tables_in_memory
        from heplearn.study.conduct import conduct
        from heplearn.study.workplace import workplace_beside

        with nullcontext() if out is None else workplace_beside(Path(out), resume, leads) as workplace:
            work, journal = partial(conduct, settings, base, workplace=workplace), workplace and workplace.journal
            sharing = sharing_tables_in_memory(settings.samples, blind)
            return _run(work, study_page.page, output, blind_names, journal, sharing)


def _is_config_of(run: Path, config: Path) -> bool:
    return (run / CONFIG).exists() and config.samefile(run / CONFIG)


def _all_files(sample: Any) -> list[Any]:
    return list(chain(sample.files, *(sample.friends or {}).values(), sample.hits.files if sample.hits else ()))


def _leads(uses_cluster: Any) -> bool:
    """Of the processes that train one net together, only the first writes the run."""
    devices = sys.modules.get("heplearn.learn.devices")
    if not (devices and devices.mesh()):
        return True
    if uses_cluster:
        raise InputError("choose a Dask cluster or data-parallel training, not both.")
    return bool(devices.jax.process_index() == 0)


@recording_reads()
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
    `keys` are those of a config: `features`, `exclude`, `spectators`, `cut`, `missing`, `event_id` and `seed`.
    """
    from heplearn.report import reweighting_page
    from heplearn.run.config import load_config
    from heplearn.study.reweighting import conduct_reweighting

    _refuse_other_keys(keys)
    sides = {"source": (source, source_weight), "reference": (reference, reference_weight)}
    samples = [
        {"label": side, "files": files, "weight": weight, "tree": tree} for side, (files, weight) in sides.items()
    ]
    settings, base = load_config({"samples": samples, "signal": "reference", **keys})
    work = partial(conduct_reweighting, settings, base, _blindfold(blind, blind_as))
    blind_sides = list(sides) if blind or blind_as else []
    with discreet([sides[side][0] for side in blind_sides], blind_sides):
        return _run(work, reweighting_page.page, Output(out, RUN, overwrite, verbose), blind_sides)


def _blindfold(expression: str | None, run: PathLike | None) -> Callable[[Any], Any] | None:
    if run is None:
        return partial(Blindfold, Blinding(expression)) if expression else None
    trained = open_run(Path(run))[0]
    if expression or trained.rows or not (blinding := blinding_of(trained)):
        raise InputError(f"give either --blind, or --blind-as with a blind run of whole events, which {run} must be.")
    return partial(Blindfold, blinding, trained=trained)


@recording_reads()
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

    `keys` are those of a config: `features`, `exclude`, `spectators`, `cut`, `missing`, `event_id` and `seed`.
    """
    import pyarrow.parquet as pq

    from heplearn.report import exploration_page
    from heplearn.run.config import load_config
    from heplearn.study.exploring import conduct_exploration

    _refuse_other_keys(keys)
    settings, base = load_config(
        {"task": "exploration", "samples": [{"files": events, "tree": tree}], "weight": weight, **keys}
    )
    found, _ = Output(out, EXPLORATION, overwrite, verbose).reported(
        partial(conduct_exploration, settings, base, clusters),
        exploration_page.page,
        lambda found, folder: pq.write_table(found.table, folder / "events.parquet"),
    )
    return found.table.to_pandas()


def _refuse_other_keys(keys: Mapping[str, Any]) -> None:
    if unknown := set(keys) - {"features", "exclude", "spectators", "cut", "missing", "event_id", "seed"}:
        raise InputError(f"there is no option {listing(sorted(unknown))} here.")


def _run(
    work: Callable[[Any], Any],
    page_of: Callable[[Any], Any],
    output: Output,
    blind_samples: Collection[str] = (),
    journal: Any = None,
    sharing: Collection[str] = (),
) -> Run:
    from heplearn.study.concealing import conceal_counts
    from heplearn.study.record import write_run

    def discreet_work(log: Any) -> Any:
        results = work(log)
        conceal_counts(results, blind_samples, sharing)
        return results

    def write(results: Any, folder: Path) -> None:
        write_run(results, folder)
        if journal:
            journal.copy_to(folder)
        if output.kept and output.out is not None:
            _spare_config(Path(output.out), folder)

    results, metrics = output.reported(discreet_work, page_of, write)
    # The scores of more events than fit in memory have moved from their cache into the run.
    score_table = None if output.run_folder and getattr(results, "totals", None) else results.score_table
    return Run(results.trained(), metrics, output.run_folder, score_table, partial(page_of, results))


def _spare_config(run: Path, new: Path) -> None:
    """The run's config is the input, and stays. The settled one goes beside it, if it differs."""
    if (new / CONFIG).read_bytes() == (run / CONFIG).read_bytes():
        (new / CONFIG).unlink()
    else:
        (new / CONFIG).rename(new / "config.settled.yaml")


@recording_reads()
def import_tmva(weights: PathLike, out: PathLike | None = None, *, overwrite: bool = False) -> Run:
    """Turn the weights file of a TMVA BDT into a run, whose scores are those of TMVA's Reader."""
    from heplearn.export.tmva import import_bdt

    source = Path(weights)
    protect([source])
    trained = import_bdt(source)
    metrics = {"best": trained.best, "task": trained.task, "samples": {}, "models": {trained.best: {}}}
    output = Output(out, RUN, overwrite, verbose=False)
    with output.folder() as folder:
        if folder:
            save_trained(trained, folder)
            write_json(folder / METRICS, metrics)
            write_provenance(folder, [{"path": str(source.resolve()), "bytes": source.stat().st_size}])
    return Run(trained, metrics, output.run_folder)
