"""Reads the selected events of a study."""

from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from heplearn.arrays import Array
from heplearn.errors import InputError, listing
from heplearn.events.expression import Expression
from heplearn.events.features import FeatureReader, Vocabulary, settle_categories
from heplearn.events.graphs import Graphs
from heplearn.events.inputs import Data
from heplearn.events.objects import GraphReader
from heplearn.events.per_object import ObjectChunk
from heplearn.events.select import chunks_for, concatenate, event_ids, finite, passing
from heplearn.events.source import Chunk, Source
from heplearn.run.config import Config
from heplearn.study.events import Events, FileRead, Yield
from heplearn.study.labels import Labels
from heplearn.study.log import Log
from heplearn.study.opening import Bound, Opened, open_study


def load_events(config: Config, folder: Path, log: Log, blindfold: Callable[[Source], Any] | None = None) -> Events:
    """Events that fail the cut which `blindfold` makes are not even counted."""
    return read_events(config, open_study(config, folder, log), log, blindfold)


def read_events(config: Config, opened: Opened, log: Log, blindfold: Callable[[Source], Any] | None = None) -> Events:
    return _Collector(config, opened, blindfold).read(log)


class _Collector:
    """Gathers the selected events of every source, chunk by chunk."""

    def __init__(self, config: Config, opened: Opened, blindfold: Callable[[Source], Any] | None) -> None:
        self._config, self._features, self._bound, self._blindfold = (
            config,
            opened.features,
            opened.simulation,
            blindfold,
        )
        self._labels = Labels()
        self._vocabularies: dict[str, Vocabulary] = {}
        self._pieces: dict[Any, list[Array]] = defaultdict(list)
        self._samples = {sample.name: Yield(sample.label) for sample in config.simulated}
        self._files: list[FileRead] = []
        self._objects: list[Any] = []

    def read(self, log: Log) -> Events:
        log.begin("Reading", len(self._bound))
        for one in self._bound:
            self._read_source(one)
            log.advance()
        return self._events(log)

    def _read_source(self, one: Bound) -> None:
        total, file = self._samples[one.sample.name], FileRead.of(one.sample.name, one.source)
        total.scale, file.entries, blindfold = one.scale, 0, self._blindfold and self._blindfold(one.source)
        self._files.append(file)
        reader = FeatureReader(
            self._features, one.source, self._config.missing, self._vocabularies, self._config.layout
        )
        for chunk in chunks_for(
            one.source, [*reader.expressions, *one.roles, *one.cuts, *one.flattened, blindfold], reader.chunk_size
        ):
            chunk = chunk[blindfold.passes(chunk)] if blindfold else chunk
            weights = one.weight.numbers(chunk).astype(np.float64)
            file.entries += len(chunk.events)
            total.events += len(chunk)
            total.sum_weights_before_cut += float(weights[np.isfinite(weights)].sum()) * one.scale
            keep = passing(chunk, one.cuts)
            selected = chunk if keep.all() else chunk[keep]
            data = reader.read(selected)
            self._objects += [] if data.objects is None else [data.objects]
            arrays: dict[Any, Array] = {
                "x": data.x,
                "y": self._truth(one, chunk, keep, reader, data),
                "w": finite(one.weight, selected) * one.scale,
                "sample": np.full(
                    len(selected), list(self._samples).index(one.sample.name), np.min_scalar_type(len(self._samples))
                ),
                "file": np.full(len(selected), len(self._files) - 1, np.min_scalar_type(len(self._bound))),
                "entry": selected.entries,
            }
            arrays |= {"ids": event_ids(one.event_id, selected)} if one.event_id else {}
            arrays |= {"index": selected.places} if isinstance(selected, ObjectChunk) else {}
            if self._config.has_training_weights:
                arrays["train_w"] = finite(one.train_weight, selected) if one.train_weight else arrays["w"]
                flattened = [item.numbers(selected, self._config.missing) for item in one.flattened]
                arrays["flattened"] = np.array(flattened, np.float32).reshape(len(flattened), len(selected)).T
            arrays |= {(name,): item.scalars(selected) for name, item in one.spectators.items()}
            for key, values in arrays.items():
                self._pieces[key].append(values)

    def _truth(self, one: Bound, chunk: Chunk, keep: Array, reader: FeatureReader, data: Data) -> Array:
        config = self._config
        if config.level == "graph":
            return (
                self._label_codes(one, chunk, keep)
                if config.task == "classification"
                else self._targets(one, chunk[keep])
            )
        assert isinstance(reader.objects, GraphReader) and isinstance(data.objects, Graphs)
        items = one.targets or [Expression(str(config.label), one.source, "label")]
        values = np.column_stack(
            [reader.objects.truth(item, chunk[keep], data.objects, config.level) for item in items]
        )
        if config.log_target and (values <= 0).any():
            raise InputError(f"{one.source.name}: `log_target` needs positive targets.")
        if one.targets:
            return values.astype(np.float64)
        codes = self._labels.encode(values[:, 0])
        with items[0].blamed():
            self._labels.check_count()
        return codes.astype(np.int16)

    def _targets(self, one: Bound, chunk: Chunk) -> Array:
        targets = [finite(target, chunk, self._config.missing) for target in one.targets]
        for target, values in zip(one.targets, targets, strict=True):
            if self._config.log_target:
                target.refuse(values <= 0, chunk, values, "`log_target` needs positive targets: cut that event.")
        return np.column_stack(targets) if targets else np.empty((len(chunk), 0))

    def _label_codes(self, one: Bound, chunk: Chunk, keep: Array) -> Array:
        """Labels are read before the cut, so that a class which it removes can be named."""
        if one.label is None:
            return np.full(keep.sum(), self._labels.encode(np.array([one.sample.label], object))[0], np.int16)
        values = one.label.scalars(chunk)
        codes = self._labels.encode(values)
        one.label.refuse(np.isnan(codes) & keep, chunk, values, "Every event needs a label: mend or cut it.")
        with one.label.blamed():
            self._labels.check_count()
        return np.asarray(codes[keep], np.int16)

    def _events(self, log: Log) -> Events:
        config, pieces = self._config, self._pieces
        joined = {key: concatenate(key[0], pieces.pop(key)) for key in list(pieces) if key != "x"}
        y, w, cuts = joined["y"], joined["w"], cuts_in_words(config)
        if not w.any():
            counted = sum(total.events for total in self._samples.values())
            raise InputError(
                f"none of the {counted:,} events is left with a weight{cuts}. Check the cut and the weight."
            )
        objects = type(self._objects[0]).join(self._objects) if self._objects else None
        each_w = w if config.level == "graph" or objects is None else np.repeat(w, objects.counts(config.level))
        kinds = self._labels.kinds(y) if config.task == "classification" and config.level == "graph" else None
        classes, y = (
            self._labels.classes(y, each_w, config.signal, cuts, log) if config.task == "classification" else ([], y)
        )
        targets, elements = list(config.target or ()), None
        if config.level != "graph":
            classes, targets, y, elements = [], [], np.empty((len(w), 0)), (classes, y)
        for number, (name, total) in enumerate(self._samples.items()):
            own = w[joined["sample"] == number]
            total.passed, total.negative = len(own), int(np.sum(own < 0))
            total.sum_weights, total.sum_weights_error = float(own.sum()), float(np.linalg.norm(own))
            if not len(own):
                log.warn(f"Sample {name!r} has no events{cuts}.")
        x, stop = np.empty((len(w), len(self._features)), np.float32), len(w)
        while pieces["x"]:  # each piece is freed as it is copied
            piece = pieces["x"].pop()
            x[stop - len(piece) : stop], stop = piece, stop - len(piece)
        settle_categories(self._features, self._vocabularies, x)
        return Events(
            self._features, classes, targets, self._samples, self._files, x, y, w,
            joined["sample"], joined["file"], joined["entry"], joined.get("ids"),
            {name: joined[name,] for name in config.spectators}, objects=objects, elements=elements,
            kinds=kinds, index=joined.get("index"), train_w=joined.get("train_w"), flattened=joined.get("flattened"),
        )  # fmt: skip


def cuts_in_words(config: Config) -> str:
    cuts = dict.fromkeys(filter(None, [config.cut, *(sample.cut for sample in config.samples)]))
    return f" after the cut {listing(cuts, 3)}" if cuts else ""
