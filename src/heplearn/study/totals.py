"""For a study that holds only a subset: one pass over all events, which scores them and adds up the test figures."""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from heplearn.arrays import Array
from heplearn.events.disk import Buckets, Scratch
from heplearn.events.splits import TEST, row_keys
from heplearn.metrics.roc import Roc
from heplearn.metrics.weighted import histogram
from heplearn.study.dividing import Divider
from heplearn.study.events import Events
from heplearn.study.figures import Figures, entries, figures, pooled, roc_figures
from heplearn.study.fitting import Fit, Scored
from heplearn.study.inputs import Gaps, gaps_in
from heplearn.study.log import Log
from heplearn.study.results import Results, Totals
from heplearn.study.score_table import score_columns, write_scores
from heplearn.study.working_point import quoted, signal_samples, tally

_GROUP_SCORES = 1_000_000
_ROC_BINS = 1 << 15


class _TestFigures:
    """One model's figures are the means over large random groups of test events. A ROC curve is summed in fine bins."""

    def __init__(self, events: Events, fits: list[Fit], count: float, folder: Path) -> None:
        self._events, self._fit = events, fits[0]
        self._groups = Buckets(folder, math.ceil(count * len(events.outputs()) / _GROUP_SCORES), 0)
        if events.task == "binary":
            test, levels = pooled([fit.test for fit in fits]), np.linspace(0, 1, _ROC_BINS)
            marks = [np.quantile(test.scores[events.y[test.rows] == k, 0], levels, method="lower") for k in (0, 1)]
            self._edges = np.unique(np.concatenate([[-np.inf, np.inf], *marks]))
            self._sums = np.zeros((2, 2, len(self._edges) - 1))

    def add(self, y: Array, w: Array, scores: Array) -> None:
        self._groups.add([y, w, scores], y if self._events.classes else None)
        for k in (0, 1) if self._events.task == "binary" else ():
            self._sums[k] += histogram(scores[y == k, 0], w[y == k], self._edges)

    def result(self) -> Figures:
        each, sums = [], []
        for group in np.flatnonzero(self._groups.sizes).tolist():
            y, w, scores = self._groups.read(group)
            each.append(
                figures(
                    replace(self._events, y=y, w=w),
                    Scored(np.arange(len(w)), scores),
                    self._fit.is_bounded,
                    self._fit.surrogate,
                )
            )
            sums.append(w.sum())
        result = _combined(each, np.array(sums) / sum(sums))
        if self._events.task == "binary":
            (b, b_squares), (s, s_squares) = np.pad(np.cumsum(self._sums[..., ::-1], axis=-1), ((0, 0), (0, 0), (1, 0)))
            roc = Roc(self._edges[::-1], s, b, s_squares, b_squares)
            result |= entries("auc", roc.area()) | roc_figures(roc)
        return result


def _combined(each: list[Figures], shares: Array) -> Figures:
    def of(key: str) -> Any:
        values = [one[key] for one in each]
        if isinstance(values[0], dict):
            return _combined(values, shares)
        if key == "confusion":
            return np.sum(values, axis=0)
        if key == "rmse":
            return np.sqrt(shares @ np.square(values))
        return np.linalg.norm(shares * values) if key.endswith("_error") else shares @ values

    return {key: of(key) for key in each[0]}


class _Pass:
    def __init__(self, results: Results, folder: Path) -> None:
        events, config = results.events, results.config
        assert events.everything
        count = events.everything.count * (config.split.test or 1)
        chosen = [results.models[name].fits[k] for k, name in enumerate(results.fold_choices)]
        self._results, self._divider = results, Divider(events, config)
        self.tests = {name: _TestFigures(events, model.fits, count, folder) for name, model in results.models.items()}
        self.chosen = (
            self.tests[results.fold_choices[0]]
            if len(set(results.fold_choices)) == 1
            else _TestFigures(events, chosen, count, folder)
        )
        self.tallies: dict[tuple[str, str], Any] = defaultdict(int)
        self.gaps: dict[str, Gaps] = {}
        self.class_counts, self.seen = np.zeros(len(events.classes), np.int64), list[Array]()

    def tables(self, log: Log) -> Iterator[dict[str, Any]]:
        """Yield the rows of scores.parquet."""
        results, events = self._results, self._results.events
        for chunk in events.chunks():
            place = self._divider.place(chunk)
            fold = place if results.config.split.folds else 0 * place
            scores = {name: np.empty((len(chunk), len(events.outputs()))) for name in results.models}
            for k in range(len(results.folds)):
                rows = np.flatnonzero(fold == k)
                for name, model in results.models.items():
                    scores[name][rows] = model.fits[k].scorer(chunk.x, rows)
            self._add(chunk, fold, (chunk.w != 0) & (bool(results.config.split.folds) | (place == TEST)), scores)
            log.advance()
            yield score_columns(chunk, results.config, place, scores)

    def _add(self, chunk: Events, fold: Array, is_test: Array, scores: dict[str, Array]) -> None:
        results, rows = self._results, np.flatnonzero(is_test)
        for name, model in results.models.items():
            self.tests[name].add(chunk.y[rows], chunk.w[rows], scores[name][rows])
            for sample, point in model.working_points.items():
                passes = ~(scores[name][rows, 0] < np.array(point.fold_cuts)[fold[rows]])
                self.tallies[name, sample] += tally(chunk, rows, passes, list(chunk.samples).index(sample))
        if self.chosen not in self.tests.values():
            picked = np.stack([scores[name][rows] for name in results.fold_choices])[fold[rows], np.arange(len(rows))]
            self.chosen.add(chunk.y[rows], chunk.w[rows], picked)
        if not results.config.split.folds:
            self.seen.append(row_keys(chunk.x[(chunk.w != 0) & ~is_test, : len(chunk.features)]))
        self.class_counts += np.bincount(chunk.y, minlength=len(chunk.classes)) if chunk.classes else 0
        for name, own in gaps_in(chunk, results.config.missing).items():
            self.gaps[name] = Gaps(*np.add(own, self.gaps.get(name, 0)).tolist())


def with_totals(results: Results, log: Log) -> Results:
    events, config = results.events, results.config
    assert events.everything
    scratch = Scratch(events.everything.spool.scratch.path.parent)
    found = _Pass(results, scratch.path)
    log.begin("Scoring all events", len(events.everything.spool))
    write_scores(scratch.path / "scores.parquet", found.tables(log))
    models = {}
    for name, model in results.models.items():
        points = {
            sample: quoted(
                events,
                signal_samples(events)[sample],
                found.tallies[name, sample],
                point.recommended_cut,
                point.fold_cuts,
                config.significance,
            )
            for sample, point in model.working_points.items()
        }
        models[name] = replace(
            model, figures=model.figures | {"test": found.tests[name].result()}, working_points=points
        )
    seen = np.concatenate([np.empty(0, np.uint64), *found.seen])
    found.seen.clear()
    seen.sort()
    first = results.fold_choices[0]
    chosen = models[first].figures["test"] if found.chosen is found.tests[first] else found.chosen.result()
    return replace(
        results, models=models, chosen_figures=chosen, gaps=found.gaps, totals=Totals(scratch, found.class_counts, seen)
    )
