"""Gathers the selected events of a study: in memory, or on disk if they exceed its budget."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from heplearn.arrays import Array
from heplearn.cluster import shared, streamed
from heplearn.errors import InputError, context, listing
from heplearn.events.disk import Spool
from heplearn.events.features import Vocabulary, renumbered, settle_categories
from heplearn.events.select import concatenate
from heplearn.events.source import Source
from heplearn.run.config import Config
from heplearn.study.budget import Budget, Footprint
from heplearn.study.events import Events, Everything, FileRead, Yield, columns_as_fields
from heplearn.study.labels import Labels
from heplearn.study.log import Log
from heplearn.study.opening import Bound, Opened, open_study
from heplearn.study.reading import Piece, Reading
from heplearn.study.sentinel_effects import SentinelEffects
from heplearn.study.subset import Subset

_FEW_COPIES = 0.01


def load_events(config: Config, folder: Path, log: Log, blindfold: Callable[[Source], Any] | None = None) -> Events:
    """Read all events into memory."""
    budget = Budget.of(config.memory, None)
    return read_events(config, open_study(config, folder, log), log, budget, blindfold, may_spill=False)


def read_events(
    config: Config,
    opened: Opened,
    log: Log,
    budget: Budget,
    blindfold: Callable[[Source], Any] | None = None,
    may_spill: bool = True,
) -> Events:
    """Events that `may_spill` go to disk if they exceed the budget, unless they are images or graphs."""
    footprint = Footprint(budget, config, opened)
    if may_spill := may_spill and not config.layout:  # otherwise, only reading tells what the least budget is
        footprint.refuse_too_little()
    collector = _Collector(config, opened, footprint, may_spill)
    reading = shared(Reading(config, opened.features, blindfold))
    effects = SentinelEffects()
    log.begin("Reading", len(opened.simulation))
    for one, pieces in zip(opened.simulation, streamed(Reading.pieces, opened.simulation, reading), strict=True):
        collector.files.append(replace(FileRead.of(one.sample.name, one.source), entries=0))
        for piece in pieces:
            effects.add(piece.sentinel_effects)
            with context(one.source.name):
                collector.add(one, piece)
        log.advance()
    effects.tell(config.missing, log)
    return collector.events(log)


def with_whole_families(events: Events) -> Events:
    """Draw a subset anew, with all copies of each event or none, so that it shows what they do to errors."""
    everything, subset = events.everything, Subset()
    if not (everything and events.copies and len(events.copies.members) > _FEW_COPIES * everything.count):
        return events
    for arrays in everything.spool:
        subset.count(arrays)
    joined = _joined(subset.drawn(everything.spool, len(events), events))
    everything = replace(everything, position=joined["position"], stands_for=joined["stands_for"])
    return replace(events.from_spool(joined), everything=everything)


class _Collector:
    def __init__(self, config: Config, opened: Opened, footprint: Footprint, may_spill: bool) -> None:
        self._config, self._features, self._footprint, self._may_spill = config, opened.features, footprint, may_spill
        self._spectators = opened.spectators
        self._samples = {sample.name: Yield(sample.label) for sample in config.simulated}
        self._types = np.min_scalar_type(len(self._samples)), np.min_scalar_type(len(opened.simulation))
        self._labels, self._vocabularies = Labels(), dict[str, Vocabulary]()
        self._held: list[dict[Any, Array]] = []
        self._objects: list[Any] = []
        self._spool: Spool | None = None
        self._subset, self._count, self.files = Subset(), 0, list[FileRead]()

    def add(self, one: Bound, piece: Piece) -> None:
        arrays, total, file = piece.arrays, self._samples[one.sample.name], self.files[-1]
        w, numbers = arrays["w"], (list(self._samples).index(one.sample.name), len(self.files) - 1)
        file.entries = (file.entries or 0) + piece.entries
        total.scale, total.events, total.passed = one.scale, total.events + piece.rows, total.passed + len(w)
        total.sum_weights_before_cut += piece.sum_weights
        total.sum_weights = _added(total.sum_weights, w)
        total.sum_weights_error = float(np.hypot.reduce(w, initial=total.sum_weights_error))
        total.negative += int(np.sum(w < 0))
        arrays["sample"], arrays["file"] = (np.full(len(w), *pair) for pair in zip(numbers, self._types, strict=True))
        self._renumber(piece)
        self._objects += [] if piece.objects is None else [piece.objects]
        self._held.append(arrays)
        self._count += len(w)
        self._footprint.measure(arrays)
        if self._may_spill and self._count > self._footprint.most_events():
            self._spool = Spool(self._footprint.budget.folder) if self._spool is None else self._spool
            while self._held:
                self._subset.count(self._held[0])
                self._spool.add(self._held.pop(0))

    def _renumber(self, piece: Piece) -> None:
        """Turn a source's own codes into the study's."""
        if piece.labels:
            piece.arrays["y"] = self._labels.encode(np.array(piece.labels, object)).astype(np.int16)[piece.arrays["y"]]
        for feature, values in zip(self._features, piece.arrays["x"].T, strict=True):
            if feature.name not in piece.words:
                continue
            words = piece.words[feature.name]
            known = self._vocabularies.setdefault(feature.name, Vocabulary([], can_grow=words is not None))
            if known.can_grow and words is not None:
                values[:] = renumbered(values, known.encode(np.array(words, object)))
            elif words is not None or (known.can_grow and not np.isnan(values).all()):
                kinds = ("numbers", "text") if known.can_grow else ("text", "numbers")
                raise InputError("feature {!r} holds {} here, but {} in the other files.".format(feature.name, *kinds))

    def events(self, log: Log) -> Events:
        config, cuts = self._config, cuts_in_words(self._config)
        if self._spool:
            self._held = self._subset.drawn(self._spool, self._footprint.subset_size(self._count))
        elif not self._may_spill:
            arrays = (array for piece in self._objects for array in vars(piece).values())
            self._footprint.require_room_for(self._count, sum(getattr(array, "nbytes", 0) for array in arrays))
        joined = _joined(self._held)
        y, w = joined["y"], joined["w"]
        if not w.any():
            counted = sum(total.events for total in self._samples.values())
            raise InputError(
                f"none of the {counted:,} events is left with a weight{cuts}. Check the cut and the weight."
            )
        for name in (name for name, total in self._samples.items() if not total.passed):
            log.warn(f"Sample {name!r} has no events{cuts}.")
        objects = type(self._objects[0]).join(self._objects) if self._objects else None
        each_w = w if config.level == "graph" or objects is None else np.repeat(w, objects.counts(config.level))
        classes, class_of = (
            self._labels.classes(y, each_w, config.signal, cuts, log) if config.task == "classification" else ([], None)
        )
        lookups = settle_categories(self._features, self._vocabularies, joined["x"])
        fields = columns_as_fields(joined, self._labels.words, class_of)
        fields |= {"objects": objects, "spectator_features": self._spectators}
        events = Events(self._features, classes, list(config.target or ()), self._samples, self.files, **fields)
        if config.level != "graph":
            return replace(
                events, classes=[], targets=[], y=np.empty((len(w), 0)), kinds=None, elements=(classes, events.y)
            )
        if not self._spool:
            return events
        names = [feature.name for feature in self._features]
        return replace(
            events,
            everything=Everything(
                self._spool, self._count, names, lookups, class_of, joined["position"], joined["stands_for"]
            ),
        )


def _added(total: float, values: Array) -> float:
    """Add in order, so that the last digits do not depend on where chunks end."""
    return float(np.cumsum(np.append(total, values))[-1])


def _joined(pieces: list[dict[Any, Array]]) -> dict[Any, Array]:
    """Empty the list, so that each piece is freed as it is copied."""
    columns = defaultdict(list)
    while pieces:
        for key, values in pieces.pop(0).items():
            columns[key].append(values)
    tables = columns.pop("x")
    joined = {key: concatenate(key[0], columns.pop(key)) for key in list(columns)}
    x = joined["x"] = np.empty((stop := len(joined["w"]), tables[0].shape[1]), np.float32)
    while tables:
        piece = tables.pop()
        x[stop - len(piece) : stop], stop = piece, stop - len(piece)
    return joined


def cuts_in_words(config: Config) -> str:
    cuts = dict.fromkeys(filter(None, [config.cut, *(sample.cut for sample in config.samples)]))
    return f" after the cut {listing(cuts, 3)}" if cuts else ""
