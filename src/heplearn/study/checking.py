"""Tests whether new events look like those that a run was trained on."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from heplearn import metrics
from heplearn.arrays import Array
from heplearn.errors import InputError, suggest
from heplearn.events.per_object import as_studied
from heplearn.events.source import Source
from heplearn.events.splits import fold_numbers
from heplearn.metrics import Estimate
from heplearn.metrics.shift import Shift, moved, shift_test
from heplearn.models.two_sample import auc_pvalue, classifier_test
from heplearn.run.blinding import blinding_of
from heplearn.run.json_file import jsonable
from heplearn.run.trained import Trained
from heplearn.study import format1
from heplearn.study.log import Log
from heplearn.study.new_events import Region, Selection, Side
from heplearn.study.reference import KnownSample
from heplearn.study.units import numbered
from heplearn.study.weighing import Plan, Planner, in_words

ALARM_LEVEL = 0.05
# How the level is shared out; the rest is a margin for the tests' approximations.
_FEATURES_SHARE, _SCORE_SHARE, _CLASSIFIER_SHARE = 0.6, 0.1, 0.2
_FEWEST_EVENTS = 30


@dataclass(frozen=True)
class Check:
    """`features` are ranked, the one that moved most surely first. Each p-value is that of one test alone.

    `score_weights` are those with which the reference's scores are compared.
    """

    trained: Trained
    against: str
    reference: Side
    new: Side
    score_weights: Array
    plans: list[Plan]
    features: dict[str, Shift]
    scores: dict[str, Shift]
    auc: Estimate
    log: Log

    @property
    def moved(self) -> list[str]:
        return moved(self.features, ALARM_LEVEL * _FEATURES_SHARE)

    @property
    def moved_scores(self) -> list[str]:
        return moved(self.scores, ALARM_LEVEL * _SCORE_SHARE)

    @property
    def auc_pvalue(self) -> float:
        return auc_pvalue(self.auc)

    @property
    def pvalue(self) -> float:
        """Of all tests together, by Bonferroni's rule."""
        families = ((self.features, _FEATURES_SHARE), (self.scores, _SCORE_SHARE))
        each = [shift.pvalue * len(shifts) / share for shifts, share in families for shift in shifts.values()]
        return float(np.nanmin([1.0, self.auc_pvalue / _CLASSIFIER_SHARE, *each]))

    @property
    def shifted(self) -> bool:
        return self.pvalue < ALARM_LEVEL

    def metrics(self) -> dict[str, Any]:
        return jsonable(
            {"shifted": self.shifted, "pvalue": self.pvalue, "against": self.against, "moved": self.moved}
            | {"events": {"reference": len(self.reference.w), "new": len(self.new.w)}}
            | {"independent_events": {"reference": self.reference.events, "new": self.new.events}}
            | {"weighting": in_words(self.plans)}
            | {
                key: {name: shift._asdict() for name, shift in getattr(self, key).items()}
                for key in ("features", "scores")
            }
            | {"classifier": {"auc": self.auc.value, "auc_error": self.auc.error, "pvalue": self.auc_pvalue}}
        )


def conduct_check(
    trained: Trained,
    sources: Sequence[Source],
    against: str | None,
    cut: str | None,
    weight: str | None,
    unblind: bool,
    log: Log,
    folder: Path | None = None,
) -> Check:
    """`folder` is the run's."""
    if "weight" not in trained.arrays:
        raise InputError("this run keeps no labelled events to check against.")
    stored, blinding = trained.arrays, None if unblind else blinding_of(trained)
    if blinding and not stored["visible"].any():
        raise InputError(
            "the run is blind everywhere. Give its study a control region; for simulation, pass --unblind."
        )
    if blinding:
        log.note("The run is blind, so only the events that it may show are compared, on both sides.")
    region = Region(cut, trained) if cut else None
    is_chosen = _chosen(trained, against) & (stored["visible"] if blinding else True)
    rows = np.flatnonzero(is_chosen & region.holds_reference if region else is_chosen)
    samples, units = _origins(trained, folder)
    reference = _reference(trained, rows, units)
    _require_enough(reference, "the run's reference events")
    log.begin("Reading")
    planner = Planner(
        trained, samples, np.unique(stored["sample"][rows]), units, Selection(trained, None, blinding).features
    )
    plans = planner.plans(as_studied(sources, trained.rows, trained.missing), weight)
    new = Selection(trained, region, blinding).side(plans)
    _require_enough(new, "the new events")
    log.begin("Comparing")
    score_weights = _with_folds_of(new, reference)
    compared = _compared(trained, reference, new, score_weights)
    return Check(trained, against or "all events", reference, new, score_weights, plans, *compared, log)


def _origins(trained: Trained, folder: Path | None) -> tuple[list[KnownSample], Array | None]:
    """Return the study's samples, and for each reference row a key that rows of one event share."""
    if "samples" in trained.facts:
        return [KnownSample.from_facts(facts) for facts in trained.facts["samples"]], trained.arrays.get("unit")
    assert folder
    return format1.known_samples(trained, folder), format1.reference_units(trained, folder)


def _reference(trained: Trained, rows: Array, units: Array | None) -> Side:
    stored, model = trained.arrays, trained.model(None)
    x, ids = stored["reference"][rows], stored["ids"][rows] if trained.folds else None
    scores = stored["scores"][rows] if "scores" in stored else model.score(x[:, : model.inputs], ids)
    fresh = np.where(stored["held_out"][rows, None], scores, np.nan)
    folds = None if ids is None or model.networks else fold_numbers(ids, trained.folds or 1)
    return Side(x, stored["weight"][rows], fresh, trained.reference_representation(rows), numbered(units, rows), folds)


def _with_folds_of(new: Side, old: Side) -> Array:
    """Weight the reference so that each fold's model scores the same share of both sides, for the models differ."""
    if old.folds is None or new.folds is None:
        return old.w
    count = max(old.folds.max(), new.folds.max()) + 1
    has, wanted = np.bincount(old.folds, np.abs(old.w), count), np.bincount(new.folds, np.abs(new.w), count)
    return np.asarray(old.w * wanted[old.folds] / has[old.folds] * has.sum() / wanted.sum())


def _compared(
    trained: Trained, old: Side, new: Side, score_weights: Array
) -> tuple[dict[str, Shift], dict[str, Shift], Estimate]:
    """Return the shifts of the features, ranked, those of the scores, and a classifier's AUC."""
    is_new = np.repeat([0, 1], [len(old.w), len(new.w)])
    units = np.append(old.units, old.events + new.units) if old.events + new.events < len(is_new) else None
    features = {
        one.name: shift_test(old.column(i, trained), new.column(i, trained), old.w, new.w, bool(one.categories), units)
        for i, one in enumerate(trained.features[: trained.keyed])
    }
    i, j = np.isfinite(old.scores[:, 0]) & (score_weights != 0), np.isfinite(new.scores[:, 0])
    fresh_units = None if units is None else units[np.append(i, j)]
    scores = {
        name: shift_test(old.scores[i, k], new.scores[j, k], score_weights[i], new.w[j], units=fresh_units)
        for k, name in enumerate(trained.outputs)
        if min(score_weights[i].sum(), new.w[j].sum()) > 0
    }
    both, w = np.vstack([old.representation, new.representation]), np.append(old.w / old.w.mean(), new.w / new.w.mean())
    ranked = dict(sorted(features.items(), key=lambda item: (item[1].pvalue, -item[1].distance)))
    return ranked, scores, classifier_test(both, is_new, w, 0, units)


def _require_enough(side: Side, what: str) -> None:
    if (size := metrics.effective_size(side.w, side.units) * (side.w.sum() > 0)) < _FEWEST_EVENTS:
        raise InputError(
            f"{what} are too few to compare: {side.events:,} independent ones pass the cuts and have a weight. They "
            f"count as {int(size)} effective events, and {_FEWEST_EVENTS} are needed."
        )


def _chosen(trained: Trained, against: str | None) -> Array:
    if against is None:
        return np.ones(len(trained.arrays["weight"]), bool)
    for key, names in (("label", trained.classes), ("sample", list(trained.sample_weights))):
        if against in names:
            return trained.arrays[key] == names.index(against)
    if against in ("background", "signal") and trained.task == "binary":
        return trained.arrays["label"] == (against == "signal")
    raise InputError(
        f"the run has no class or sample {against!r}. {suggest(against, [*trained.classes, *trained.sample_weights])}"
    )
