"""Opens a config's samples, settles what it left open, and reads the selected events."""

from collections import defaultdict
from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

import numpy as np

from heplearn.arrays import Array
from heplearn.errors import InputError, context, listing
from heplearn.events.expression import Expression
from heplearn.events.features import FeatureReader, Vocabulary, settle_categories
from heplearn.events.formats import open_sources
from heplearn.events.graphs import Graphs
from heplearn.events.inputs import Data, Feature
from heplearn.events.joined import join_hits
from heplearn.events.objects import GraphReader, ImageReader, summary_names
from heplearn.events.select import chunks_for, concatenate, event_ids, finite, passing
from heplearn.events.source import Chunk, Source
from heplearn.run.config import AUTO, Config, Sample
from heplearn.study import columns
from heplearn.study.events import Events, FileRead, Yield
from heplearn.study.labels import Labels
from heplearn.study.log import Log


class _Bound:
    """The expressions of one sample, other than features, bound to one of its sources."""

    def __init__(self, config: Config, sample: Sample, source: Source) -> None:
        def bind(text: str | None, role: str) -> Expression | None:
            return Expression(text, source, role) if text else None

        self.sample, self.source = sample, source
        self.cuts = [bind(config.cut, "cut"), bind(sample.cut, "cut")]
        self.weight = Expression(sample.weight or config.weight or "1", source, "weight")
        self.label = (
            None if (sample.label and config.level == "graph") or config.is_regression else bind(config.label, "label")
        )
        self.event_id = bind(config.event_id, "event id")
        self.targets = [Expression(text, source, "target") for text in (config.target or {}).values()]
        self.spectators = {name: Expression(text, source, "spectator") for name, text in config.spectators.items()}

    @property
    def roles(self) -> list[Expression]:
        """The expressions whose columns are not default features."""
        return list(filter(None, [self.label, *self.targets, self.event_id, *self.spectators.values(), self.weight]))


def load_events(config: Config, folder: Path, log: Log) -> Events:
    """Read the events. The config's `event_id` is settled, and its paths are made absolute."""
    opened = [(sample, _open(sample, folder)) for sample in config.samples]
    sources = [source for _, own in opened for source in own]
    _refuse_double_counting(opened)
    if config.event_id == AUTO:
        config.event_id = columns.find_event_id(sources)
        if config.event_id:
            log.note(f"Column {config.event_id!r} is the event id; `event_id: null` turns that off.")
    _settle_image(config, sources)
    bound = [_Bound(config, sample, source) for sample, own in opened for source in own]
    features = _features(config, bound, log)
    features += [Feature(name, "", is_summary=True) for name in (summary_names(config.layout) if config.layout else ())]
    for sample, own in opened:
        sample.files = [_resolved(source) for source in own]
    return _Collector(config, features, bound).read(log)


def _open(sample: Sample, folder: Path) -> list[Source]:
    with context(f"sample {sample.name!r}"):
        sources = open_sources(sample.files, sample.tree, folder)
        if not sample.hits:
            return sources
        hits = open_sources(sample.hits.files, None, folder)
        sample.hits.files = [_resolved(source) for source in hits]
        return join_hits(sources, hits, sample.hits.key)


def _settle_image(config: Config, sources: Sequence[Source]) -> None:
    """Write out patterns of pixel columns, and find the range of hits if none is given."""
    image = config.image
    if image and image.columns:
        roles = {config.label, *(config.target or {}).values(), config.weight, config.event_id}
        pixels = [name for name in sources[0].columns if name not in roles]
        found = ([name for name in pixels if fnmatchcase(name, pattern)] or [pattern] for pattern in image.columns)
        image.columns = [name for own in found for name in own]
    if image and image.bins and not image.range:
        low, high = np.full(2, np.inf), np.full(2, -np.inf)
        for source in sources:
            reader = ImageReader(config.layout or {}, source)
            for chunk in chunks_for(source, reader.expressions[:2]):
                positions = np.array(reader.positions(chunk)[0][::-1], float)
                low, high = (
                    np.minimum(low, positions.min(axis=1, initial=np.inf)),
                    np.maximum(high, positions.max(axis=1, initial=-np.inf)),
                )
        if not (low < high).all():
            raise InputError("the hits of the image have no spread in `x` or `y`. Give a `range`.")
        image.range = (low[0].item(), high[0].item()), (low[1].item(), high[1].item())


def _resolved(source: Source) -> str:
    return ":".join(filter(None, [str(source.path.resolve()), source.table])) if source.path else source.name


def _refuse_double_counting(opened: Sequence[tuple[Sample, list[Source]]]) -> None:
    owners: dict[tuple[str | None, ...], str] = {}
    for sample, sources in opened:
        for source in (source for source in sources if source.path):
            key = _resolved(source), sample.cut, sample.weight
            if key in owners:
                raise InputError(
                    f"{source.name} is listed twice, in {listing(dict.fromkeys([owners[key], sample.name]))}, "
                    "so its events would count twice. Remove one, or give the samples different cuts."
                )
            owners[key] = sample.name


def _features(config: Config, bound: Sequence[_Bound], log: Log) -> list[Feature]:
    used = {
        name: f"the {item.role}" if item.role != "spectator" else "a spectator"
        for one in bound
        for item in reversed(one.roles)
        for name in item.columns
    }
    named = config.features or {}
    conditions = [Expression(text, one.source, "condition") for one in bound for text in config.conditions.values()]
    used |= {name: "a condition" for item in conditions for name in item.columns}
    for one in bound:
        explicit = [Expression(text, one.source, "feature") for text in named.values()]
        for item in filter(None, [one.label, *one.targets]):
            if any(feature.text.strip() == item.text.strip() for feature in explicit):
                raise InputError(f"the {item.role} {item.text!r} is among the features. Remove it from them.")
        if not (one.sample.weight or config.weight):
            chosen = {name: "a feature" for item in explicit for name in item.columns}
            columns.refuse_unused_weights(one.sample.name, [one.source], used | chosen)
    if config.features is None:
        names, omitted = columns.default_features([one.source for one in bound], used, config.exclude)
        for reason, left_out in omitted.items():
            log.omit(left_out, reason)
        named = {name: name for name in names}
    return [
        Feature(name, text, is_column=bool(bound[0].source.find(text)))
        for name, text in (config.conditions | named).items()
    ]


class _Collector:
    """Gathers the selected events of every source, chunk by chunk."""

    def __init__(self, config: Config, features: list[Feature], bound: Sequence[_Bound]) -> None:
        self._config, self._features, self._bound = config, features, bound
        self._labels = Labels()
        self._vocabularies: dict[str, Vocabulary] = {}
        self._pieces: dict[Any, list[Array]] = defaultdict(list)
        self._samples = {sample.name: Yield(sample.label) for sample in config.samples}
        self._files: list[FileRead] = []
        self._objects: list[Any] = []

    def read(self, log: Log) -> Events:
        log.begin("Reading", len(self._bound))
        for one in self._bound:
            self._read_source(one)
            log.advance()
        return self._events(log)

    def _read_source(self, one: _Bound) -> None:
        path, total = one.source.path, self._samples[one.sample.name]
        place, size = (str(path.resolve()), path.stat().st_size) if path else (None, None)
        file = FileRead(one.sample.name, one.source.name, place, size)
        self._files.append(file)
        reader = FeatureReader(
            self._features, one.source, self._config.missing, self._vocabularies, self._config.layout
        )
        for chunk in chunks_for(one.source, [*reader.expressions, *one.roles, *one.cuts], reader.chunk_size):
            weights = one.weight.numbers(chunk).astype(np.float64)
            file.entries += len(chunk)
            total.events += len(chunk)
            total.sum_weights_before_cut += float(weights[np.isfinite(weights)].sum()) * one.sample.scale
            keep = passing(chunk, one.cuts)
            selected = chunk if keep.all() else chunk[keep]
            data = reader.read(selected)
            self._objects += [] if data.objects is None else [data.objects]
            arrays: dict[Any, Array] = {
                "x": data.x,
                "y": self._truth(one, chunk, keep, reader, data),
                "w": finite(one.weight, selected) * one.sample.scale,
                "sample": np.full(
                    len(selected), list(self._samples).index(one.sample.name), np.min_scalar_type(len(self._samples))
                ),
                "file": np.full(len(selected), len(self._files) - 1, np.min_scalar_type(len(self._bound))),
                "entry": selected.entries,
            }
            arrays |= {"ids": event_ids(one.event_id, selected)} if one.event_id else {}
            arrays |= {(name,): item.scalars(selected) for name, item in one.spectators.items()}
            for key, values in arrays.items():
                self._pieces[key].append(values)

    def _truth(self, one: _Bound, chunk: Chunk, keep: Array, reader: FeatureReader, data: Data) -> Array:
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

    def _targets(self, one: _Bound, chunk: Chunk) -> Array:
        targets = [finite(target, chunk, self._config.missing) for target in one.targets]
        for target, values in zip(one.targets, targets, strict=True):
            if self._config.log_target:
                target.refuse(values <= 0, chunk, values, "`log_target` needs positive targets: cut that event.")
        return np.column_stack(targets) if targets else np.empty((len(chunk), 0))

    def _label_codes(self, one: _Bound, chunk: Chunk, keep: Array) -> Array:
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
        )  # fmt: skip


def cuts_in_words(config: Config) -> str:
    cuts = dict.fromkeys(filter(None, [config.cut, *(sample.cut for sample in config.samples)]))
    return f" after the cut {listing(cuts, 3)}" if cuts else ""
