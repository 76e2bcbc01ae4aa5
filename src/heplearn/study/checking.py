"""Tests whether new events look like those that a run was trained on."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from scipy.special import ndtr

from heplearn import metrics
from heplearn.arrays import Array
from heplearn.errors import InputError, suggest
from heplearn.events.expression import Expression
from heplearn.events.features import FeatureReader
from heplearn.events.formats import open_sources
from heplearn.events.inputs import Data
from heplearn.events.per_object import with_rows
from heplearn.events.select import chunks_for, event_ids, finite, passing
from heplearn.events.source import Source
from heplearn.metrics import Estimate
from heplearn.metrics.shift import Shift, shift_test
from heplearn.models.two_sample import classifier_test
from heplearn.run.blinding import Blindfold, Blinding, blinding_of
from heplearn.run.json_file import jsonable
from heplearn.run.trained import Trained
from heplearn.study.columns import refuse_unused_weights
from heplearn.study.log import Log

ALARM_LEVEL = 0.05
# How the level is shared out; the rest is a margin for the tests' approximations.
_FEATURES_SHARE, _SCORE_SHARE, _CLASSIFIER_SHARE = 0.6, 0.1, 0.2
_MOST_EVENTS, _MOST_VALUES = 100_000, 10_000_000
_FEWEST_EVENTS = 30


@dataclass(frozen=True)
class Side:
    """Raw features, weights, scores (NaN if the model saw the event), and what the classifier compares."""

    x: Array
    w: Array
    scores: Array
    representation: Array

    def column(self, i: int, trained: Trained) -> Array:
        values = self.x[:, i].astype(np.float64)
        return np.where(trained.features[i].is_gap(values, trained.missing), np.nan, values)


@dataclass(frozen=True)
class Check:
    """`features` are ranked, the one that moved most surely first. Each p-value is that of one test alone."""

    trained: Trained
    against: str
    reference: Side
    new: Side
    features: dict[str, Shift]
    scores: dict[str, Shift]
    auc: Estimate
    log: Log

    @property
    def moved(self) -> list[str]:
        level = ALARM_LEVEL * _FEATURES_SHARE / len(self.features)
        return [name for name, shift in self.features.items() if shift.pvalue < level]

    @property
    def auc_pvalue(self) -> float:
        return float(ndtr((0.5 - self.auc.value) / max(self.auc.error, 1e-9)))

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
    if "weight" not in trained.arrays:
        raise InputError("this run keeps no labelled events to check against.")
    stored, blinding = trained.arrays, None if unblind else blinding_of(trained)
    if blinding and not stored["visible"].any():
        raise InputError(
            "the run is blind everywhere. Give its study a control region; for simulation, pass --unblind."
        )
    if blinding:
        log.note("The run is blind, so only the events that it may show are compared, on both sides.")
    rows = np.flatnonzero(
        _chosen(trained, against) & _in_region(trained, cut) & (stored["visible"] if blinding else True)
    )
    sources = with_rows(sources, trained.rows)
    x, ids = stored["reference"][rows], stored["ids"][rows] if trained.folds else None
    model = trained.model(None)
    given = stored["scores"][rows] if "scores" in stored else model.score(x[:, : model.inputs], ids)
    reference = Side(
        x,
        stored["weight"][rows],
        np.where(stored["held_out"][rows, None], given, np.nan),
        trained.reference_representation(rows),
    )
    _require_enough(reference, "the run's reference events")
    log.begin("Reading")
    weights = {list(trained.sample_weights.values())[k] for k in np.unique(stored["sample"][rows])}
    new = _some_events(
        trained, _selected(trained, sources, cut, weight or _study_weight(weights, sources, trained, log), blinding)
    )
    _require_enough(new, "the new events")
    log.begin("Comparing")
    features = {
        feature.name: shift_test(
            reference.column(i, trained), new.column(i, trained), reference.w, new.w, bool(feature.categories)
        )
        for i, feature in enumerate(trained.features[: trained.keyed])
    }
    fresh = [np.isfinite(side.scores[:, 0]) for side in (reference, new)]
    scores = {
        name: shift_test(reference.scores[fresh[0], k], new.scores[fresh[1], k], reference.w[fresh[0]], new.w[fresh[1]])
        for k, name in enumerate(trained.outputs)
        if min(reference.w[fresh[0]].sum(), new.w[fresh[1]].sum()) > 0
    }
    both = np.vstack([reference.representation, new.representation])
    is_new = np.repeat([0, 1], [len(reference.w), len(new.w)])
    auc = classifier_test(both, is_new, np.append(reference.w / reference.w.mean(), new.w / new.w.mean()), 0)
    ranked = dict(sorted(features.items(), key=lambda item: (item[1].pvalue, -item[1].distance)))
    return Check(trained, against or "all events", reference, new, ranked, scores, auc, log)


def _require_enough(side: Side, what: str) -> None:
    if side.w.sum() <= 0 or metrics.effective_size(side.w) < _FEWEST_EVENTS:
        raise InputError(
            f"{what} are too few to compare: {len(side.w):,} pass the cuts, and {_FEWEST_EVENTS} effective "
            "ones are needed."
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


def _in_region(trained: Trained, cut: str | None) -> Array:
    """Apply a cut to the reference events, which have only their features and spectators."""
    if not cut:
        return np.ones(len(trained.arrays["weight"]), bool)
    return _passes(cut, _reference_columns(trained))


def _reference_columns(trained: Trained) -> dict[str, Array]:
    spectators = {name: trained.arrays[f"spectator{i}"] for i, name in enumerate(trained.spectators)}
    return _named(trained, trained.arrays["reference"]) | spectators


def _region(cut: str, columns: dict[str, Array]) -> Expression:
    (source,) = open_sources(columns)
    try:
        return Expression(cut, source, "cut")
    except InputError as error:
        raise InputError(
            f"{str(error).partition(': ')[2]} The cut must hold for the run's events too, so it can use "
            "only the names of features and spectators."
        ) from None


def _passes(cut: str, columns: dict[str, Array]) -> Array:
    region = _region(cut, columns)
    return np.concatenate([region.passes(chunk) for chunk in chunks_for(region.source, [region])])


def _named(trained: Trained, x: Array) -> dict[str, Array]:
    return {feature.name: feature.decoded(values) for feature, values in zip(trained.features, x.T, strict=False)}


def _study_weight(weights: set[str], sources: Sequence[Source], trained: Trained, log: Log) -> str:
    """Use the reference events' own weight expression if the new files can, as simulation can and data cannot."""
    try:
        (text,) = weights
        if all([Expression(text, source).columns for source in sources]):  # noqa: C419
            log.note(f"The new events are weighted by {text!r}, as in the study; --weight gives another weight.")
            return text
    except ValueError:
        pass
    if weights != {"1"}:
        refuse_unused_weights("new", sources, {feature.expression: "a feature" for feature in trained.features})
    return "1"


def _some_events(trained: Trained, selected: Iterator[tuple[Data, Array, Array]]) -> Side:
    """Return the selected events, or a random choice of them if they are many."""
    rng, held, model, luck_needed = np.random.default_rng(0), list[Array](), trained.model(None), 1.0
    most = int(np.clip(_MOST_VALUES // len(trained.features), _MOST_EVENTS // 5, _MOST_EVENTS))
    for data, w, ids in selected:
        luck = rng.random(len(w))
        rows = np.flatnonzero((luck <= luck_needed) & (w != 0))
        data = data[rows]
        routes = 0 * ids if model.networks else ids  # a network's reference is that of its first fold
        scores = model.score(data.x[:, : model.inputs], routes[rows], data.objects)
        scores[trained.was_seen(data.x)] = np.nan
        arrays = [data.x, w[rows], scores, trained.representation(data), luck[rows]]
        held = [np.concatenate(pair) for pair in zip(held, arrays, strict=True)] if held else arrays
        if len(held[-1]) > most:
            luck_needed = np.sort(held[-1])[most - 1]
            held = [array[held[-1] <= luck_needed] for array in held]
    return Side(*held[:-1])


def _selected(
    trained: Trained, sources: Sequence[Source], cut: str | None, weight: str, blinding: Blinding | None
) -> Iterator[tuple[Data, Array, Array]]:
    inputs = trained.features[: max(trained.model(None).inputs, trained.keyed)]
    in_cut = _region(cut, _reference_columns(trained)).columns if cut else []
    for source in sources:
        features = FeatureReader(inputs, source, trained.missing, layout=trained.layout)
        weigh, study_cut = (
            Expression(weight, source, "weight"),
            Expression(trained.cut, source, "cut") if trained.cut else None,
        )
        event_id = Expression(str(trained.event_id), source, "event id") if trained.folds else None
        named = {
            name: Expression(text, source, "spectator") for name, text in trained.spectators.items() if name in in_cut
        }
        blindfold = blinding and Blindfold(blinding, source, trained)
        for chunk in chunks_for(
            source, [*features.expressions, weigh, study_cut, event_id, blindfold, *named.values()], features.chunk_size
        ):
            chunk = chunk[passing(chunk, [study_cut, blindfold])]
            data = features.read(chunk)
            if cut:
                rows = np.flatnonzero(
                    _passes(cut, _named(trained, data.x) | {name: one.scalars(chunk) for name, one in named.items()})
                )
                chunk, data = chunk[rows], data[rows]
            yield (
                data,
                finite(weigh, chunk),
                event_ids(event_id, chunk) if event_id else np.zeros(len(chunk), np.uint64),
            )
