"""For a study that holds only a subset: one pass over all events, which scores them and adds up the test figures."""

import math
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from heplearn.arrays import Array
from heplearn.events.disk import Buckets, Scratch
from heplearn.events.splits import TEST, row_keys
from heplearn.metrics.roc import Roc
from heplearn.metrics.significance import CutScan, scan_of
from heplearn.metrics.weighted import design_effect, histogram
from heplearn.run.config import Significance
from heplearn.study.dividing import Divider
from heplearn.study.events import Events
from heplearn.study.figures import Figures, entries, figures, of_each_signal, pooled, roc_figures
from heplearn.study.fitting import Fit, Scored
from heplearn.study.inputs import Gaps, gaps_in
from heplearn.study.log import Log
from heplearn.study.results import Results, Totals
from heplearn.study.score_table import score_columns, write_scores
from heplearn.study.signals import equal_shares, hypothesis_numbers
from heplearn.study.working_point import absent_weight, quoted, sides

_GROUP_SCORES = 1_000_000
_ROC_BINS = 1 << 15


class _Curves:
    """Σw and Σw² of one model's test scores in fine bins, for the background and each signal.

    They are kept for all events, and for those in the signal region.
    """

    def __init__(self, events: Events, fits: list[Fit], cuts: list[float]) -> None:
        test, levels = pooled([fit.test for fit in fits]), np.linspace(0, 1, _ROC_BINS)
        marks = [np.quantile(test.scores[events.y[test.rows] == k, 0], levels, method="lower") for k in (0, 1)]
        self._edges = np.unique(
            np.concatenate([[-np.inf, np.inf], [cut for cut in cuts if math.isfinite(cut)], *marks])
        )
        self._events, self._sums = events, np.zeros((2, len(events.signals) + 1, 2, len(self._edges) - 1))

    def add(self, chunk: Events, rows: Array, score: Array) -> None:
        numbers, w = hypothesis_numbers(chunk, rows), chunk.w[rows]
        for number in np.flatnonzero(np.bincount(numbers)):
            chosen = numbers == number
            self._sums[0, number] += (sums := histogram(score[chosen], w[chosen], self._edges))
            if chunk.in_signal_region is not None:
                chosen &= chunk.in_signal_region[rows]
                sums = histogram(score[chosen], w[chosen], self._edges)
            self._sums[1, number] += sums

    def figures(self) -> Figures:
        (background, *signals), names = self._sums[0], self._events.signals
        factors = equal_shares(self._events, self._sums[0, :, 0].sum(axis=1))[1:]
        roc = self._roc(background, np.sum(list(map(_scaled, signals, factors)), axis=0))
        each = {
            name: entries("auc", self._roc(background, sums).area()) for name, sums in zip(names, signals, strict=True)
        }
        return entries("auc", roc.area()) | roc_figures(roc) | ({"signals": each} if len(each) > 1 else {})

    def scan(self, signal: str, settings: Significance) -> CutScan:
        events, scaled = self._events, []
        for number, side in zip((0, list(events.signals).index(signal) + 1), sides(events, signal), strict=True):
            sums = self._sums[1, number] * [[1], [design_effect(events.w[side], events.units_of(side))]]
            held = self._sums[0, number, 0].sum()
            whole = events.w[hypothesis_numbers(events, slice(None)) == number].sum()
            scaled.append(_scaled(sums, whole / held if held > 0 else 0))
        return scan_of(self._roc(*scaled), **settings.model_dump())

    def _roc(self, background: Array, signal: Array) -> Roc:
        above = np.cumsum(np.array([background, signal])[..., ::-1], axis=-1)
        (b, b_squares), (s, s_squares) = np.pad(above, ((0, 0), (0, 0), (1, 0)))
        return Roc(self._edges[::-1], s, b, s_squares, b_squares)


def _scaled(sums: Array, factor: float) -> Array:
    return sums * [[factor], [factor**2]]


class _TestFigures:
    """One model's figures are the means over large random groups of test events, but for those of its `curves`."""

    def __init__(self, events: Events, fits: list[Fit], cuts: list[float], count: float, folder: Path) -> None:
        self._events, self._fits = events, fits
        self._groups = Buckets(folder, math.ceil(count * len(events.outputs()) / _GROUP_SCORES), 0)
        self.curves = _Curves(events, fits, cuts) if events.task == "binary" else None
        if len(events.signals) > 1:
            self._factors = equal_shares(events, np.bincount(hypothesis_numbers(events, slice(None)), events.w))

    def add(self, chunk: Events, rows: Array, scores: Array) -> None:
        y, w = chunk.y[rows], chunk.w[rows]
        w = w * self._factors[hypothesis_numbers(chunk, rows)] if len(chunk.signals) > 1 else w
        self._groups.add([y, w, scores], y if chunk.classes else None)
        if self.curves:
            self.curves.add(chunk, rows, scores[:, 0])

    def result(self) -> Figures:
        each, sums, fit = [], [], self._fits[0]
        for group in np.flatnonzero(self._groups.sizes).tolist():
            y, w, scores = self._groups.read(group)
            rows = _independent(replace(self._events, y=y, w=w, signals={}))
            each.append(figures(rows, Scored(np.arange(len(w)), scores), fit))
            sums.append(w.sum())
        result = _combined(each, np.array(sums) / sum(sums)) | (self.curves.figures() if self.curves else {})
        if self._events.units is None:
            return result
        # The groups cut through events, so the subset tells how much larger the errors are for whole ones.
        test = pooled([one.test for one in self._fits])
        by_event, by_row = (
            figures(events, test, fit) | of_each_signal(events, test)
            for events in (self._events, _independent(self._events))
        )
        return _with_errors_scaled(result, by_event, by_row)


def _independent(events: Events) -> Events:
    """Return events in which each row counts as one."""
    return replace(events, ids=None, copies=None, file=np.zeros(len(events), np.uint8), entry=np.arange(len(events)))


def _with_errors_scaled(found: Figures, wanted: Figures, given: Figures) -> Figures:
    def of(key: str, value: Any) -> Any:
        if isinstance(value, dict):
            return _with_errors_scaled(value, wanted[key], given[key])
        if not key.endswith("_error"):
            return value
        key = key if min(wanted[key], given[key]) > 0 and math.isfinite(wanted[key] + given[key]) else "auc_error"
        return value * wanted[key] / given[key] if given.get(key) else value

    return {key: of(key, value) for key, value in found.items()}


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
        self.tests = {
            name: _TestFigures(events, model.fits, [one.cut for one in model.working_points.values()], count, folder)
            for name, model in results.models.items()
        }
        self.chosen = (
            self.tests[results.fold_choices[0]]
            if len(set(results.fold_choices)) == 1
            else _TestFigures(events, chosen, [], count, folder)
        )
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
        for name, test in self.tests.items():
            test.add(chunk, rows, scores[name][rows])
        if self.chosen not in self.tests.values():
            picked = np.stack([scores[name][rows] for name in results.fold_choices])[fold[rows], np.arange(len(rows))]
            self.chosen.add(chunk, rows, picked)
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
        curves, settings, rows = found.tests[name].curves, config.significance, model.pooled("test").rows
        points = {
            signal: quoted(curves.scan(signal, settings), point.cut, absent_weight(events, rows, signal), settings)
            for signal, point in model.working_points.items()
            if curves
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
