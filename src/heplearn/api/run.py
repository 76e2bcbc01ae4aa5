"""A run in Python."""

import json
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np

from heplearn.api.discretion import discreet
from heplearn.api.folders import REPORT, Output, PathLike
from heplearn.cluster import cluster
from heplearn.errors import InputError
from heplearn.events.formats import open_sources, split_table
from heplearn.events.friends import as_friends, join_friends
from heplearn.events.joined import join_hits
from heplearn.events.select import as_frame, concatenate
from heplearn.events.source import Source
from heplearn.events.write import write_table
from heplearn.reads import protect, recording_reads
from heplearn.run.blinding import blinding_of
from heplearn.run.folder import FIGURES, METRICS, SCORES, RunFolder, damaged
from heplearn.run.generating import generated_chunks
from heplearn.run.json_file import read_json
from heplearn.run.scoring import Request, score_chunks
from heplearn.run.store import open_run
from heplearn.run.trained import Trained
from heplearn.run.varying import caution_on_sentinels

Models = str | Sequence[str] | None


class Run:
    """Trained models and their figures. `train` and `load` return one."""

    def __init__(
        self,
        trained: Trained,
        metrics: dict[str, Any],
        folder: RunFolder | None,
        score_table: Callable[[], Any] | None = None,
        page: Callable[[], Any] | None = None,
    ) -> None:
        """`score_table` and `page` make those from a study in memory. Without them, they come from the `folder`."""
        self._trained, self._folder, self._score_table, self._page = trained, folder, score_table, page
        self._figures_json: str | None = None
        self.metrics, self.path = metrics, folder.path if folder else None

    def __getstate__(self) -> dict[str, Any]:
        """A study cannot be pickled, so its scores and plots go as data, unless the folder has them."""
        if self._folder is None and self._score_table:
            _ = self.scores
        if self._folder is None and self._page and not self._figures_json:
            from heplearn.report import stored_figures

            self._figures_json = stored_figures.as_json(self.plots())
        return vars(self) | {"_score_table": None, "_page": None}

    def __repr__(self) -> str:
        return f"<heplearn run: {self._trained.task}, models {self.models}, best {self.best!r}>"

    def _repr_html_(self) -> str:
        from heplearn.report.notebook import run_html

        return run_html(self.metrics)

    def plots(self, style: str | None = None) -> dict[str, Any]:
        """Return the report's plots by name, as new Matplotlib figures. `style` names one of mplhep's, such as
        "CMS".
        """
        from heplearn.report import stored_figures

        if self._page:
            return self._page().figures(style)
        if self._folder and "verdict" in self.metrics:
            with damaged(self._folder.path):
                return stored_figures.drawn(self._folder.read_json(FIGURES), style)
        return stored_figures.drawn(json.loads(self._figures_json or "{}"), style)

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
        import pyarrow as pa
        import pyarrow.parquet as pq

        if self._score_table:
            return self._score_table().to_pandas()
        if not (self._folder and SCORES in self._folder.marks):
            raise InputError("this run has no table of scores.")
        with damaged(self._folder.path):
            return pq.read_table(pa.BufferReader(self._folder.read(SCORES))).to_pandas()

    @contextmanager
    def _command(self) -> Iterator[None]:
        """Span a command that has this run among its inputs, and with it the files that it was trained on."""
        with recording_reads():
            protect(map(Path, self._training_files()))
            if self._folder:
                self._folder.protect()
            yield

    def _training_files(self) -> list[str]:
        files = [split_table(name)[0] for sample in self._trained.facts.get("samples", ()) for name in sample["files"]]
        if self._folder:
            with suppress(OSError, ValueError, LookupError, TypeError, InputError):  # a run works without this file
                files += [
                    file["path"] for file in read_json(self._folder.path / "provenance.json")["inputs"] if file["path"]
                ]
        return files

    def predict(self, events: Any, model: Models = None, **options: Any) -> Any:
        """Return what `apply` writes, for files or a table in memory. A DataFrame keeps its index.

        The options are `tree`, `hits`, `friends`, `keep`, `cut`, `novelty`, `nominal`, `sample`, `chunk_size`,
        `scheduler` and `workers`.
        """
        with self._command():
            chunks = list(self._scored(events, model, partial(warnings.warn, stacklevel=2), **options))
        frame = as_frame({name: concatenate(name, [chunk[name] for chunk in chunks]) for name in chunks[0]})
        if hasattr(events, "iloc") and hasattr(frame, "iloc"):
            frame.index = events.index
        return frame

    def apply(
        self, events: Any, out: PathLike, model: Models = None, *, overwrite: bool = False, **options: Any
    ) -> int:
        """Score files into `out`, a chunk at a time, and return the number of rows. The options are those of
        `predict`.
        """
        if caution := caution_on_sentinels(self._trained):
            print(caution)
        with self._command():
            return write_table(Path(out), self._scored(events, model, print, **options), overwrite=overwrite)

    def _scored(
        self,
        events: Any,
        model: Models,
        tell: Callable[[str], None],
        *,
        tree: str | None = None,
        hits: Any = None,
        friends: Any = None,
        keep: Sequence[str] = (),
        scheduler: Any = None,
        workers: int | None = None,
        **options: Any,
    ) -> Iterator[dict[str, Any]]:
        request = Request(model, [keep] if isinstance(keep, str) else keep, **options)
        with cluster(scheduler, workers):
            yield from score_chunks(self._trained, self._open(events, tree, hits, friends), request, tell)

    def sample(
        self,
        n: int | None = None,
        model: str | None = None,
        *,
        conditions: Any = None,
        tree: str | None = None,
        seed: int | None = None,
    ) -> Any:
        """Return what `generate` writes."""
        with self._command():
            chunks = list(generated_chunks(self._trained, model, n, conditions, tree, seed))
        return as_frame({name: np.concatenate([chunk[name] for chunk in chunks]) for name in chunks[0]})

    def generate(
        self,
        out: PathLike,
        n: int | None = None,
        model: str | None = None,
        *,
        conditions: Any = None,
        tree: str | None = None,
        seed: int | None = None,
        overwrite: bool = False,
    ) -> int:
        """Write `n` generated events, or one for each row of `conditions`, and return their number."""
        with self._command():
            chunks = generated_chunks(self._trained, model, n, conditions, tree, seed)
            return write_table(Path(out), chunks, "Events", overwrite)

    def export(self, path: PathLike, model: str | None = None, *, overwrite: bool = False) -> str:
        """Write a model as .onnx or .hpp if it agrees with Python. Return a sentence on how it was checked."""
        from heplearn.export import export_model

        with self._command():
            checked = export_model(self._trained, model, Path(path), overwrite)
        return f"Wrote {model or self.best} to {path}. {checked}"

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
        friends: Any = None,
        unblind: bool = False,
        overwrite: bool = False,
        verbose: bool = True,
    ) -> dict[str, Any]:
        """Test whether events look like the run's own, or like its class or sample `against`. See `shifted`."""
        from heplearn.report import check_page
        from heplearn.study.checking import conduct_check

        given = [events, *([] if hits is None else [hits]), *({} if friends is None else as_friends(friends)).values()]
        with self._command(), discreet(given if blinding_of(self._trained) and not unblind else []):
            sources = self._open(events, tree, hits, friends)
            if self._folder:  # format 1 has what `check` needs of its samples only in its other files
                self._folder.hold_still()
            work = partial(conduct_check, self._trained, sources, against, cut, weight, unblind, folder=self.path)
            return Output(out, REPORT, overwrite, verbose).reported(work, check_page.page)[1]

    def _open(self, events: Any, tree: str | None, hits: Any, friends: Any) -> list[Source]:
        trained = self._trained
        if use := {"generation": "`generate`", "control": "`agent --policy`"}.get(trained.task):
            raise InputError(f"this run scores no events. Use it with {use} or `export`.")
        if hits is not None and not trained.hit_key:
            raise InputError("this run was not trained with a table of hits.")
        sources = open_sources(events, tree)
        others = {
            alias: open_sources(files) for alias, files in ({} if friends is None else as_friends(friends)).items()
        }
        tables = [] if hits is None else open_sources(hits)
        for alias, own in others.items():
            sources = join_friends(sources, own, alias, [trained.event_id or ""])
        return join_hits(sources, tables, trained.hit_key) if tables and trained.hit_key else sources

    def meaning(self, model: str | None = None) -> str:
        """Say what a model's score is."""
        return self._trained.model(model).meaning


def load(run: PathLike) -> Run:
    """Open a stored run. It holds only data, so no code in it can run."""
    trained, folder = open_run(Path(run).absolute())
    return Run(trained, folder.read_json(METRICS), folder)


def plots(folder: PathLike, style: str | None = None) -> dict[str, Any]:
    """Return the plots of any folder with a report, by name, as new Matplotlib figures."""
    from heplearn.report import stored_figures

    return stored_figures.read(Path(folder), style)
