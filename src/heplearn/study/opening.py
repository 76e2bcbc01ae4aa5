"""Opens a config's samples, and settles what it left open."""

from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

import numpy as np

from heplearn.errors import InputError, context, listing
from heplearn.events.expression import Expression
from heplearn.events.features import feature_of
from heplearn.events.formats import open_sources
from heplearn.events.friends import join_friends
from heplearn.events.inputs import Feature
from heplearn.events.joined import join_hits
from heplearn.events.objects import ImageReader, summary_names
from heplearn.events.per_object import as_studied
from heplearn.events.select import chunks_for
from heplearn.events.source import Source
from heplearn.run.config import AUTO, Config, Sample
from heplearn.study import columns
from heplearn.study.event_numbers import Runs, refuse_ungrouped_rows
from heplearn.study.log import Log
from heplearn.study.normalisation import normalisation
from heplearn.study.sidebands import Veil, data_samples_of
from heplearn.study.true_values import spell_out_true_values


class Bound:
    """The expressions of one sample, other than features, bound to one of its sources.

    If samples of `data` read that source too, this one is a sideband.
    """

    def __init__(
        self, config: Config, sample: Sample, source: Source, scale: float, data: Sequence[Sample] = ()
    ) -> None:
        def bind(text: str | None, role: str) -> Expression | None:
            return Expression(text, source, role) if text else None

        def for_training(text: str | None, role: str) -> Expression | None:
            return None if sample.is_data else bind(text, role)

        self.sample, self.source, self.scale = sample, source, scale
        self.is_sideband = bool(data)
        self.veil = Veil(config, sample, source, data) if data and not config.unblind else None
        self.cuts = [bind(config.cut, "cut"), bind(sample.cut, "cut")]
        self.weight = Expression(config.weight_of(sample) or "1", source, "weight")
        self.train_weight = for_training(sample.train_weight or config.train_weight, "training weight")
        has_own_label = (sample.label and config.level == "graph") or config.is_regression
        self.label = None if has_own_label else for_training(config.label, "label")
        self.event_id = bind(config.event_id, "event id")
        self.runs = Runs(source, config.event_id)
        self.targets = [own for text in (config.target or {}).values() if (own := for_training(text, "target"))]
        self.signal_regions = [
            Expression(region.cut, source, "region") for region in config.regions.values() if not region.control
        ]
        self.flattened = [
            own
            for text in config.flatten
            if (own := for_training((config.spectators | (config.features or {})).get(text, text), "flattened value"))
        ]
        self.spectators = {
            name: own for name, text in config.spectators.items() if (own := for_training(text, "spectator"))
        }

    @property
    def roles(self) -> list[Expression]:
        """The expressions whose columns are not default features."""
        own = [self.label, *self.targets, self.event_id, *self.spectators.values(), self.weight, self.train_weight]
        return list(filter(None, own))


@dataclass(frozen=True)
class Opened:
    """`friends` are the sources that only add columns, by sample."""

    simulation: list[Bound]
    data: list[Bound]
    features: list[Feature]
    friends: dict[str, list[Source]]
    spectators: dict[str, Feature]


def open_study(config: Config, folder: Path, log: Log) -> Opened:
    """The config's `event_id` is settled, and its paths are made absolute."""
    friends = {sample.name: list[Source]() for sample in config.samples}
    opened = [(sample, _open(sample, config, folder, friends[sample.name])) for sample in config.samples]
    sources = [source for _, own in opened for source in own]
    as_studied(sources, None, config.missing)
    _refuse_double_counting(opened)
    if seeks_id := config.event_id == AUTO:
        config.event_id = columns.find_event_id(sources)
        if config.event_id:
            log.note(f"Column {config.event_id!r} is the event id; `event_id: null` turns that off.")
    _settle_image(config, [source for sample, own in opened for source in own if not sample.is_data])
    data_of = data_samples_of(opened)
    varied = _texts_of_variations(config)
    spell_out_true_values(config, opened)
    bound = []
    for sample, own in opened:
        with context(f"sample {sample.name!r}"):
            scale = normalisation(sample, config.lumi, own)
        for source, rows in zip(own, as_studied(own, config.rows, config.missing), strict=True):
            bound.append(Bound(config, sample, rows, scale, data_of.get(source, ())))
        if data_of.keys() & own:
            log.note(
                f"Sample {sample.name!r} reads the data. It takes no hidden event, and only variations that name it."
            )
        sample.files = [source.address for source in own]
    if seeks_id and not config.event_id:
        refuse_ungrouped_rows(bound, not config.unblind)
    features = _features(config, bound, varied, log)
    features += [Feature(name, "", is_summary=True) for name in (summary_names(config.layout) if config.layout else ())]
    simulation, data = ([one for one in bound if one.sample.is_data == side] for side in (False, True))
    spectators = {name: feature_of(name, text, simulation[0].source) for name, text in config.spectators.items()}
    return Opened(simulation, data, features, friends, spectators)


def _open(sample: Sample, config: Config, folder: Path, friends: list[Source]) -> list[Source]:
    with context(f"sample {sample.name!r}"):
        sources = open_sources(sample.files, sample.tree, folder)
        for alias, files in (sample.friends or {}).items():
            own = open_sources(files, None, folder)
            sources, files[:] = join_friends(sources, own, alias, [config.event_id or ""]), [one.address for one in own]
            friends += own
        if not sample.hits:
            return sources
        hits = open_sources(sample.hits.files, None, folder)
        sample.hits.files = [source.address for source in hits]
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


def _refuse_double_counting(opened: Sequence[tuple[Sample, list[Source]]]) -> None:
    owners: dict[tuple[str | None, ...], str] = {}
    for sample, sources in opened:
        for source in (source for source in sources if source.path):
            key = source.address, sample.cut, sample.weight
            if key in owners:
                raise InputError(
                    f"{source.name} is listed twice, in {listing(dict.fromkeys([owners[key], sample.name]))}, "
                    "so its events would count twice. Remove one, or give the samples different cuts."
                )
            owners[key] = sample.name


def _texts_of_variations(config: Config) -> list[str]:
    texts = (text for one in config.variations.values() for text in (one.weight, one.factor, *one.columns.values()))
    return [text.strip() for text in texts if text]


def _features(config: Config, bound: Sequence[Bound], varied: Sequence[str], log: Log) -> list[Feature]:
    used = {
        name: f"the {item.role}" if item.role != "spectator" else "a spectator"
        for one in bound
        for item in reversed(one.roles)
        for name in item.columns
    }
    named = config.features or {}
    conditions = [Expression(text, one.source, "condition") for one in bound for text in config.conditions.values()]
    used |= {name: "a condition" for item in conditions for name in item.columns}
    used |= dict.fromkeys(varied, "a variation")
    for one in bound:
        explicit = [Expression(text, one.source, "feature") for text in named.values()]
        for item in filter(None, [one.label, *one.targets]):
            if any(feature.text.strip() == item.text.strip() for feature in explicit):
                raise InputError(f"the {item.role} {item.text!r} is among the features. Remove it from them.")
        if not config.weight_of(one.sample):
            chosen = {name: "a feature" for item in explicit for name in item.columns}
            columns.refuse_unused_weights(one.sample.name, [one.source], used | chosen)
    if config.features is None:
        names, omitted = columns.default_features([one.source for one in bound], used, config.exclude)
        for reason, left_out in omitted.items():
            log.omit(left_out, reason)
        named = {name: name for name in names}
    return [feature_of(name, text, bound[0].source) for name, text in (config.conditions | named).items()]
