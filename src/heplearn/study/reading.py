"""Reads one source of a study, a piece at a time. It needs nothing from the others, so it can run anywhere."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from heplearn.arrays import Array
from heplearn.errors import InputError
from heplearn.events.expression import Expression
from heplearn.events.features import FeatureReader, Vocabulary
from heplearn.events.graphs import Graphs
from heplearn.events.inputs import Data, Feature, Objects
from heplearn.events.objects import GraphReader
from heplearn.events.per_object import ObjectChunk
from heplearn.events.select import chunks_for, event_ids, finite, passing
from heplearn.events.source import Chunk, Source, is_text
from heplearn.run.config import Config
from heplearn.study.labels import Labels
from heplearn.study.opening import Bound
from heplearn.study.sentinel_effects import SentinelEffects

_NO_LABEL = ("nan", "NaN", "<NA>")  # what `astype(str)` makes of a gap


@dataclass(frozen=True)
class Piece:
    """The selected events of a chunk, and its counts before the cut.

    `arrays` has spectators under 1-tuples. Its codes number this source's own `labels`, and `words` by feature,
    which are None for numbers.
    """

    arrays: dict[Any, Array]
    objects: Objects | None
    labels: list[str]
    words: dict[str, list[str] | None]
    entries: int
    rows: int
    sum_weights: float
    sentinel_effects: SentinelEffects


@dataclass(frozen=True)
class Reading:
    """Events that fail the cut which `blindfold` makes are not even counted."""

    config: Config
    features: list[Feature]
    blindfold: Callable[[Source], Any] | None

    def pieces(self, one: Bound) -> Iterator[Piece]:
        config, labels, vocabularies = self.config, Labels(), dict[str, Vocabulary]()
        reader = FeatureReader(self.features, one.source, vocabularies=vocabularies, layout=config.layout)
        blindfold = self.blindfold(one.source) if self.blindfold else one.veil
        used = [*reader.expressions, *one.roles, *one.cuts, *one.flattened, *one.signal_regions, one.runs, blindfold]
        regions = [Expression(region.cut, one.source, "region") for region in config.regions.values() if config.missing]
        for chunk in chunks_for(one.source, [*used, *regions], reader.chunk_size):
            chunk = chunk[blindfold.passes(chunk)] if blindfold else chunk
            weights, keep = one.weight.numbers(chunk).astype(np.float64), passing(chunk, one.cuts)
            selected = chunk if keep.all() else chunk[keep]
            data, effects = reader.read(selected), SentinelEffects()
            for cut in filter(None, one.cuts):
                effects.count(cut, chunk)
            for item in filter(None, [*regions, one.label if config.level == "graph" else None]):
                effects.count(item, selected)
            if config.level != "graph":
                y = self._of_elements(one, selected, reader, data, labels)
            else:
                y = (
                    _label_codes(one, chunk, keep, labels)
                    if config.task == "classification"
                    else self._targets(one, selected)
                )
            arrays: dict[Any, Array] = {
                "x": data.x,
                "y": y,
                "w": finite(one.weight, selected) * one.scale,
                "entry": selected.entries,
            }
            arrays |= {"ids": event_ids(one.event_id, selected)} if one.event_id else {}
            arrays |= {"runs": one.runs.keys(selected)} if one.event_id else {}
            arrays |= {"index": selected.places} if isinstance(selected, ObjectChunk) else {}
            if one.signal_regions:
                arrays["in_signal_region"] = np.any([cut.passes(selected) for cut in one.signal_regions], axis=0)
            if config.has_training_weights:
                arrays["train_w"] = finite(one.train_weight, selected) if one.train_weight else arrays["w"]
                flattened = [item.numbers(selected) for item in one.flattened]
                arrays["flattened"] = np.array(flattened, np.float32).reshape(len(flattened), len(selected)).T
            arrays |= {(name,): item.scalars(selected) for name, item in one.spectators.items()}
            words = {name: list(own.words) if own.can_grow else None for name, own in vocabularies.items()}
            total = float(weights[np.isfinite(weights)].sum()) * one.scale
            yield Piece(arrays, data.objects, labels.words, words, len(chunk.events), len(chunk), total, effects)

    def _of_elements(self, one: Bound, chunk: Chunk, reader: FeatureReader, data: Data, labels: Labels) -> Array:
        config = self.config
        assert isinstance(reader.objects, GraphReader) and isinstance(data.objects, Graphs)
        items = [reader.objects.bind(item.text, item.role) for item in [one.label, *one.targets] if item]
        values = np.column_stack([reader.objects.truth(item, chunk, data.objects, config.level) for item in items])
        if config.log_target and (values <= 0).any():
            raise InputError(f"{one.source.name}: `log_target` needs positive targets.")
        if one.targets:
            return values.astype(np.float64)
        with items[0].blamed():
            return labels.encode(values[:, 0]).astype(np.int16)

    def _targets(self, one: Bound, chunk: Chunk) -> Array:
        targets = [finite(target, chunk) for target in one.targets]
        for target, values in zip(one.targets, targets, strict=True):
            if self.config.log_target:
                target.refuse(values <= 0, chunk, values, "`log_target` needs positive targets: cut that event.")
        return np.column_stack(targets) if targets else np.empty((len(chunk), 0))


def _label_codes(one: Bound, chunk: Chunk, keep: Array, labels: Labels) -> Array:
    """Labels are read before the cut, so that a class which it removes can be named."""
    if one.label is None:
        return np.full(keep.sum(), labels.encode(np.array([one.sample.label], object))[0], np.int16)
    values = one.label.as_scalars(one.label.values(chunk))
    with one.label.blamed():
        codes = labels.encode(np.where(np.isin(values, _NO_LABEL), "", values) if is_text(values) else values)
    one.label.refuse_missing(np.isnan(codes) & keep, chunk, values, "Every event needs a label: mend or cut it.")
    return np.asarray(codes[keep], np.int16)
