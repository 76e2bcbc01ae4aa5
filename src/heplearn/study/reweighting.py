"""Learns weights that make simulation look like data, and measures how well they do."""

import time
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from heplearn import metrics
from heplearn.arrays import Array, some_rows
from heplearn.events.source import Source
from heplearn.events.splits import fold_numbers
from heplearn.metrics import Estimate
from heplearn.metrics.shift import moved, shift_test
from heplearn.metrics.thinning import thinned
from heplearn.metrics.two_sample import KSResult
from heplearn.metrics.weighted import unit_numbers
from heplearn.models.encoding import Encoding
from heplearn.models.outliers import outlying
from heplearn.models.reweighter import Reweighter
from heplearn.models.two_sample import auc_pvalue, classifier_test
from heplearn.parallel import run_jobs
from heplearn.run.config import Config, Split
from heplearn.run.json_file import jsonable
from heplearn.run.trained import Parts, StoredModel, Trained
from heplearn.study.dividing import with_informative_features
from heplearn.study.events import Events
from heplearn.study.figures import entries
from heplearn.study.inputs import present_values, warn_of_heavy_events
from heplearn.study.loading import load_events
from heplearn.study.log import Log
from heplearn.study.score_table import event_columns
from heplearn.study.spread import check_spread
from heplearn.study.units import has_filler_id, independent_events, numbered

NAME = "reweight"
MEANING = "the factor on the event's weight that makes the source look like the reference; the source's yield is kept"
ALARM_LEVEL = 0.025  # for the classifier, and again for all features together
_MOST_TESTED = 200_000


@dataclass(frozen=True)
class Agreement:
    """How well a fresh classifier, and each feature alone, tell the source from the reference."""

    auc: Estimate
    ks: dict[str, KSResult]
    differing: list[str]
    effective_events: float

    @property
    def is_told_apart(self) -> bool:
        return auc_pvalue(self.auc) < ALARM_LEVEL


@dataclass(frozen=True)
class Reweighting:
    """`factors` is 1 for reference events, which have `events.y` = 1."""

    config: Config
    events: Events
    factors: Array
    folds: Array
    before: Agreement
    after: Agreement
    seconds: float
    model: StoredModel
    is_blind: bool
    log: Log

    def metrics(self) -> dict[str, Any]:
        def figures(agreement: Agreement) -> dict[str, Any]:
            ks = {name: result._asdict() for name, result in agreement.ks.items()}
            more = {"effective_events": agreement.effective_events, "ks": ks, "differing": agreement.differing}
            return entries("auc", agreement.auc) | more

        result: dict[str, Any] = jsonable({
            "best": NAME,
            "task": "reweighting",
            "samples": {name: asdict(total) for name, total in self.events.samples.items()},
            "models": {NAME: {"seconds": self.seconds, "before": figures(self.before), "after": figures(self.after)}},
            **self.log.as_metrics(),
        })  # fmt: skip
        return result

    def score_table(self) -> Any:
        import pyarrow as pa

        columns = event_columns(self.events)
        if self.is_blind:  # its gaps would count the hidden events
            del columns["entry"]
        return pa.table(columns | {"fold": self.folds} | self.events.spectators | {NAME: self.factors})

    def trained(self) -> Trained:
        config, events = self.config, self.events
        arrays = {"reference": events.x[some_rows(np.flatnonzero(events.y == 0), 2000)]}
        trained = Trained.plain(
            "reweighting",
            events.features,
            [NAME],
            {NAME: self.model},
            missing=config.missing,
            cut=config.cut,
            arrays=arrays,
        )
        return replace(trained, event_id=config.event_id, folds=config.split.folds) if config.split.folds else trained


def conduct_reweighting(
    config: Config, folder: Path, blindfold: Callable[[Source], Any] | None, log: Log
) -> Reweighting:
    if blindfold:
        log.note("Blinded events are left out of both samples, so factors for such events are an extrapolation.")
    events = with_informative_features(load_events(config, folder, log, blindfold), config, log)
    if not blindfold:
        warn_of_heavy_events(events, log)
    elif outlying(events.w, events.y).any():  # its entry would count hidden events
        log.warn("An event's weight dwarfs all others. Training counts it as an ordinary event, and figures do not.")
    encoding, reweighter = Encoding(events.features, config.missing), Reweighter(random_state=config.seed)
    ids = events.ids if _rows_share_ids(events) else None
    if ids is not None:
        config.split = Split(folds=reweighter.folds)
        check_spread(events, config)
        log.note(f"Rows share events, so each row's fold follows from its {config.event_id!r}, here and in `apply`.")
    log.begin("Training", reweighter.folds)
    start = time.perf_counter()
    reweighter.learn(events.x, events.y, events.w, encoding.output, log.advance, ids)
    seconds = time.perf_counter() - start
    model = StoredModel(
        NAME, MEANING, None, len(events.features), lambda: Parts(reweighter.programs_, reweighter.router_)
    )
    factors = np.where(events.y == 0, model.score(events.x, ids)[:, 0], 1)
    log.begin("Evaluating")
    before, after = _agreements(events, factors, reweighter, ids, encoding, config)
    if after.effective_events < 0.1 * before.effective_events:
        log.warn("A few source events carry most of the new weight: the source barely covers the reference.")
    folds = fold_numbers(model.routes(events.x, ids), reweighter.folds)
    return Reweighting(config, events, factors, folds, before, after, seconds, model, bool(blindfold), log)


def _rows_share_ids(events: Events) -> bool:
    return unit_numbers(events.event_keys) is not None and not has_filler_id(events).any()


def _agreements(
    events: Events, factors: Array, reweighter: Reweighter, ids: Array | None, encoding: Encoding, config: Config
) -> list[Agreement]:
    """Compare the samples before and after the reweighting."""
    (rows, making_up), units = (
        thinned(events.w / np.bincount(events.y, events.w)[events.y], _MOST_TESTED),
        independent_events(events),
    )
    x, y, w, tested_units = events.x[rows], events.y[rows], events.w[rows] * making_up, numbered(units, rows)
    table, folds = encoding.table(x), fold_numbers(reweighter.training_ids(events.x, events.w, ids), reweighter.folds)

    def agreement(weights: Array, by_fold: Array) -> Agreement:
        auc = classifier_test(table, y, by_fold, config.seed, tested_units, folds[rows])
        ks, shifts, tested = {}, {}, weights[rows] * making_up
        for i, feature in enumerate(events.features):
            values = present_values(events, rows, i, config.missing)
            a, b = ((y == side) & np.isfinite(values) for side in (0, 1))
            ks[feature.name] = metrics.ks_test(
                values[a], values[b], tested[a], tested[b],
                units_a=tested_units[a], units_b=tested_units[b], permutations=199,
            )  # fmt: skip
            a, b = y == 0, y == 1
            in_order = np.append(tested_units[a], tested_units[b])
            shifts[feature.name] = shift_test(
                values[a], values[b], tested[a], tested[b], bool(feature.categories), in_order
            )
        source = np.flatnonzero(events.y == 0)
        size = metrics.effective_size(weights[source], numbered(units, source))
        return Agreement(auc, ks, moved(shifts, ALARM_LEVEL), size)

    of_folds = np.column_stack([np.where(y == 0, program.run(x)[:, 0], 1) for program in reweighter.programs_])
    cases = (events.w, np.ones_like(of_folds)), (events.w * factors, of_folds)
    return run_jobs([partial(agreement, weights, w[:, None] * by_fold) for weights, by_fold in cases])
