"""The public verbs. Each joins a study, its report and the run folder."""

import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from heplearn.errors import InputError, listing
from heplearn.events.formats import open_sources
from heplearn.events.joined import join_hits
from heplearn.events.select import as_frame, concatenate, read_columns
from heplearn.events.source import Source
from heplearn.events.write import write_table
from heplearn.outputs import new_folder
from heplearn.run.provenance import write_provenance
from heplearn.run.scoring import score_chunks
from heplearn.run.store import Trained, damaged, read_json, write_json

PathLike = str | os.PathLike[str]

RUN_FILES = (
    *("report.html", "config.yaml", "metrics.json", "provenance.json", "scores.parquet"),
    *("plots/*.pdf", "models/*.json", "models/*.npz", "tuning/*.json"),
)
REPORT_FILES = ("report.html", "metrics.json", "plots/*.pdf")


class Run:
    """Trained models and their figures. `train` and `load` return one."""

    def __init__(
        self, trained: Trained, metrics: dict[str, Any], score_table: Callable[[], Any], path: Path | None
    ) -> None:
        self._trained, self._score_table = trained, score_table
        self.metrics, self.path = metrics, path

    def __repr__(self) -> str:
        return f"<heplearn run: {self._trained.task}, models {self.models}, best {self.best!r}>"

    @property
    def best(self) -> str:
        return self._trained.best

    @property
    def models(self) -> list[str]:
        return list(self._trained.models)

    @property
    def features(self) -> list[str]:
        return [feature.name for feature in self._trained.features]

    @cached_property
    def scores(self) -> Any:
        """The content of scores.parquet, as a DataFrame."""
        return self._score_table().to_pandas()

    def predict(
        self,
        events: Any,
        model: str | None = None,
        *,
        keep: Sequence[str] = (),
        tree: str | None = None,
        hits: Any = None,
        cut: str | None = None,
        chunk_size: int | None = None,
        novelty: bool = False,
    ) -> Any:
        """Return what `apply` writes, for files or a table in memory. A DataFrame keeps its index."""
        chunks = list(
            score_chunks(self._trained, self._open(events, tree, hits), model, _listed(keep), cut, chunk_size, novelty)
        )
        frame = as_frame({name: concatenate(name, [chunk[name] for chunk in chunks]) for name in chunks[0]})
        if hasattr(events, "iloc") and hasattr(frame, "iloc"):
            frame.index = events.index
        return frame

    def apply(
        self,
        events: Any,
        out: PathLike,
        model: str | None = None,
        *,
        keep: Sequence[str] = (),
        tree: str | None = None,
        hits: Any = None,
        cut: str | None = None,
        chunk_size: int | None = None,
        novelty: bool = False,
        overwrite: bool = False,
    ) -> int:
        """Score files into `out`, a chunk at a time, and return the number of rows."""
        sources, path = self._open(events, tree, hits), Path(out)
        if path.exists():
            inputs = sources if hits is None else [*sources, *open_sources(hits)]
            if any(source.path and source.path.samefile(path) for source in inputs):
                raise InputError(f"{path} is one of the input files. Write the scores to a new file.")
        chunks = score_chunks(self._trained, sources, model, _listed(keep), cut, chunk_size, novelty)
        return write_table(path, chunks, overwrite=overwrite)

    def export(self, path: PathLike, model: str | None = None, *, overwrite: bool = False) -> str:
        """Write a model as .onnx or .hpp if it agrees with Python. Return a sentence on how it was checked."""
        from heplearn.export import export_model

        return f"Wrote {model or self.best} to {path}. {export_model(self._trained, model, Path(path), overwrite)}"

    def check(
        self,
        events: Any,
        out: PathLike | None = None,
        *,
        against: str | None = None,
        cut: str | None = None,
        weight: str | None = None,
        tree: str | None = None,
        hits: Any = None,
        overwrite: bool = False,
        verbose: bool = True,
    ) -> dict[str, Any]:
        """Test whether events look like the run's own, or like its class or sample `against`. See `shifted`."""
        from heplearn.report import check_page
        from heplearn.study.checking import conduct_check

        work = partial(conduct_check, self._trained, self._open(events, tree, hits), against, cut, weight)
        return _reported(work, check_page, out, overwrite, verbose, REPORT_FILES).metrics()

    def _open(self, events: Any, tree: str | None, hits: Any) -> list[Source]:
        sources, key = open_sources(events, tree), self._trained.hit_key
        if hits is not None and not key:
            raise InputError("this run was not trained with a table of hits.")
        return sources if hits is None or not key else join_hits(sources, open_sources(hits), key)

    def meaning(self, model: str | None = None) -> str:
        """Say what a model's score is."""
        return self._trained.model(model).meaning


def _listed(names: Sequence[str]) -> Sequence[str]:
    return [names] if isinstance(names, str) else names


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
    sources = open_sources(events, tree)
    if expressions is None:
        expressions = [name for name, column in sources[0].columns.items() if not column.problem]
    named = expressions if isinstance(expressions, Mapping) else {text: text for text in _listed(expressions)}
    return as_frame(read_columns(sources, named, cut, chunk_size))


def train(
    config: PathLike | Mapping[str, Any],
    out: PathLike | None = None,
    *,
    overwrite: bool = False,
    verbose: bool = True,
) -> Run:
    """Run the study that a YAML file or a dict describes. With `out`, write the run and its report there."""
    from heplearn.run.config import load_config

    settings, base = load_config(config)
    from heplearn.report import study_page
    from heplearn.study.conduct import conduct
    from heplearn.study.tuning import Journal

    journal = None if out is None else Journal(Path(f"{Path(out).resolve()}.tuning"), Path(out) / "tuning")
    run = _run(lambda log: conduct(settings, base, log, journal), study_page, out, overwrite, verbose)
    if journal:
        journal.close()
    return run


def reweight(
    source: Any,
    reference: Any,
    out: PathLike | None = None,
    *,
    source_weight: str | None = None,
    reference_weight: str | None = None,
    tree: str | None = None,
    overwrite: bool = False,
    verbose: bool = True,
    **keys: Any,
) -> Run:
    """Learn factors that make the source look like the reference; the run's `predict` gives them.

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
    return _run(lambda log: conduct_reweighting(settings, base, log), reweighting_page, out, overwrite, verbose)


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
    found = _reported(
        partial(conduct_exploration, settings, base, clusters),
        exploration_page,
        out,
        overwrite,
        verbose,
        (*REPORT_FILES, "events.parquet"),
        lambda found, folder: pq.write_table(found.table(), folder / "events.parquet"),
    )
    return found.table().to_pandas()


def _refuse_other_keys(keys: Mapping[str, Any]) -> None:
    if unknown := set(keys) - {"features", "exclude", "spectators", "cut", "missing", "seed"}:
        raise InputError(f"there is no option {listing(sorted(unknown))} here.")


def _reported(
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


def _run(work: Callable[[Any], Any], page: Any, out: PathLike | None, overwrite: bool, verbose: bool) -> Run:
    from heplearn.study.record import write_run

    results = _reported(work, page, out, overwrite, verbose, RUN_FILES, write_run)
    return Run(results.trained(), results.metrics(), results.score_table, None if out is None else Path(out))


def import_tmva(weights: PathLike, out: PathLike | None = None, *, overwrite: bool = False) -> Run:
    """Turn the weights file of a TMVA BDT into a run, whose scores are those of TMVA's Reader."""
    from heplearn.export.tmva import import_bdt

    source = Path(weights)
    trained = import_bdt(source)
    metrics = {"best": trained.best, "task": trained.task, "samples": {}, "models": {trained.best: {}}}
    if out is not None:
        with new_folder(Path(out), overwrite, RUN_FILES) as folder:
            trained.save(folder)
            write_json(folder / "metrics.json", metrics)
            write_provenance(folder, [{"path": str(source.resolve()), "bytes": source.stat().st_size}])
    return Run(trained, metrics, _no_scores, None if out is None else Path(out))


def _no_scores() -> Any:
    raise InputError("this run has no table of scores.")


def load(run: PathLike) -> Run:
    """Open a stored run. It holds only data, so no code in it can run."""
    path = Path(run).absolute()
    trained = Trained.load(path)

    def score_table() -> Any:
        import pyarrow.parquet as pq

        with damaged(path):
            return pq.read_table(path / "scores.parquet")

    with damaged(path):
        return Run(
            trained,
            read_json(path / "metrics.json"),
            score_table if (path / "scores.parquet").exists() else _no_scores,
            path,
        )
