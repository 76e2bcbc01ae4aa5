"""Learns weights that make simulation look like data, and measures how well they do."""

import time
from collections.abc import Callable
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from heplearn import metrics
from heplearn.arrays import Array, some_rows
from heplearn.events.source import Source
from heplearn.events.splits import fold_numbers
from heplearn.metrics import Estimate
from heplearn.metrics.two_sample import KSResult
from heplearn.models.encoding import Encoding
from heplearn.models.reweighter import Reweighter
from heplearn.models.two_sample import classifier_test
from heplearn.parallel import run_jobs
from heplearn.run.config import Config
from heplearn.run.json_file import jsonable
from heplearn.run.trained import Parts, StoredModel, Trained
from heplearn.study.dividing import with_informative_features
from heplearn.study.events import Events
from heplearn.study.figures import entries
from heplearn.study.inputs import present_values
from heplearn.study.loading import load_events
from heplearn.study.log import Log
from heplearn.study.score_table import event_columns

NAME = "reweight"
MEANING = "the factor on the event's weight that makes the source look like the reference; the source's yield is kept"
_MOST_TESTED = 200_000


@dataclass(frozen=True)
class Agreement:
    """How well a fresh classifier, and each feature alone, tell the source from the reference."""

    auc: Estimate
    ks: dict[str, KSResult]
    effective_events: float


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
    log: Log

    def metrics(self) -> dict[str, Any]:
        def figures(agreement: Agreement) -> dict[str, Any]:
            ks = {name: result._asdict() for name, result in agreement.ks.items()}
            return entries("auc", agreement.auc) | {"effective_events": agreement.effective_events, "ks": ks}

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

        return pa.table(
            event_columns(self.events) | {"fold": self.folds} | self.events.spectators | {NAME: self.factors}
        )

    def trained(self) -> Trained:
        config, events = self.config, self.events
        arrays = {"reference": events.x[some_rows(np.flatnonzero(events.y == 0), 2000)]}
        return Trained.plain(
            "reweighting",
            events.features,
            [NAME],
            {NAME: self.model},
            missing=config.missing,
            cut=config.cut,
            arrays=arrays,
        )


def conduct_reweighting(
    config: Config, folder: Path, blindfold: Callable[[Source], Any] | None, log: Log
) -> Reweighting:
    if blindfold:
        log.note("Blinded events are left out of both samples, so factors for such events are an extrapolation.")
    events = with_informative_features(load_events(config, folder, log, blindfold), config, log)
    encoding, reweighter = Encoding(events.features, config.missing), Reweighter(random_state=config.seed)
    log.begin("Training", reweighter.folds)
    start = time.perf_counter()
    reweighter.learn(events.x, events.y, events.w, encoding.output, log.advance)
    seconds = time.perf_counter() - start
    model = StoredModel(
        NAME, MEANING, None, len(events.features), lambda: Parts(reweighter.programs_, reweighter.router_)
    )
    factors = np.where(events.y == 0, model.score(events.x, None)[:, 0], 1)
    log.begin("Evaluating")
    table = encoding.table(events.x)
    before, after = run_jobs([partial(_agreement, events, table, w, config) for w in (events.w, events.w * factors)])
    if after.effective_events < 0.1 * before.effective_events:
        log.warn("A few source events carry most of the new weight: the source barely covers the reference.")
    folds = fold_numbers(model.routes(events.x, None), reweighter.folds)
    return Reweighting(config, events, factors, folds, before, after, seconds, model, log)


def _agreement(events: Events, table: Array, w: Array, config: Config) -> Agreement:
    rows, ks = some_rows(np.flatnonzero(w), _MOST_TESTED), {}
    for i, feature in enumerate(events.features):
        values = present_values(events, rows, i, config.missing)
        source, reference = ((events.y[rows] == k) & np.isfinite(values) for k in (0, 1))
        ks[feature.name] = metrics.ks_test(
            values[source], values[reference], w[rows][source], w[rows][reference], permutations=199
        )
    auc = classifier_test(table[rows], events.y[rows], w[rows], config.seed)
    return Agreement(auc, ks, metrics.effective_size(w[events.y == 0]))
