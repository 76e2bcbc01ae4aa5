"""One pass over a source, which fills the histograms of all its regions and variations."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from heplearn.arrays import Array
from heplearn.errors import context
from heplearn.events.expression import Expression
from heplearn.events.features import FeatureReader
from heplearn.events.inputs import Feature
from heplearn.events.per_object import with_rows
from heplearn.events.reordering import Reordering
from heplearn.events.select import chunks_for, event_ids, finite, passing
from heplearn.events.source import Chunk, Source
from heplearn.metrics.weighted import histogram
from heplearn.run.analysis import NOMINAL, Region, Variation
from heplearn.run.blinding import Blindfold, Blinding
from heplearn.run.config import Config
from heplearn.run.other_trees import varied_tree
from heplearn.run.trained import Trained
from heplearn.run.varying import Scorer, Substitution
from heplearn.study.events import event_keys
from heplearn.study.labels import Labels
from heplearn.study.opening import Bound


class Key(NamedTuple):
    region: str
    sample: str
    is_signal: bool
    variation: str
    quantity: str


@dataclass(frozen=True)
class Booking:
    """What to fill. `edges` are those of the model's outputs, and of the `inputs`, which are filled as nominal only.

    `signal_labels` says of each known label whether it is signal. Without folds, `parts` has the sorted keys of the
    study's events, whether each is a test event, and the share that is.
    """

    trained: Trained
    model: str
    blinding: Blinding | None
    inputs: list[Feature]
    edges: dict[str, Array]
    signal_labels: dict[str, bool]
    parts: tuple[Array, Array, float] | None


@dataclass
class Filled:
    """Each histogram has the rows Σw and Σw² of all events, and then those of the held-out ones.

    `overlaps` has the pairs of regions that share events, and `visible` marks the nominal events that may be seen.
    `orders` has the `Reordering.signs`.
    """

    histograms: dict[Key, Array] = field(default_factory=dict)
    overlaps: set[tuple[str, str]] = field(default_factory=set)
    visible: list[Array] = field(default_factory=list)
    orders: dict[str, int] = field(default_factory=dict)

    def add(self, key: Key, sums: Array) -> None:
        self.histograms[key] = self.histograms.get(key, 0) + sums

    def merge(self, other: "Filled") -> None:
        for item in other.histograms.items():
            self.add(*item)
        self.overlaps |= other.overlaps
        self.visible += other.visible
        self.orders = other.orders | self.orders


class _Change(NamedTuple):
    substitution: Substitution
    weights: list[Expression]

    @property
    def signature(self) -> list[tuple[str, str]]:
        return [(column, item.text) for column, item in self.substitution.expressions.items()]


class Filler:
    """Making one checks every expression, so that a fault shows before any training."""

    def __init__(self, config: Config, one: Bound, number: int, variations: dict[str, Variation | None]) -> None:
        self._config, self._one, self._number = config, one, number
        self._regions = {
            name: Expression(region.cut, one.source, "region") for name, region in regions_of(config).items()
        }
        self._changes = {}
        for name, variation in variations.items():
            with context(f"variation {name!r}"):
                self._changes[name] = _change(variation, one)

    @property
    def source(self) -> Source:
        return self._one.source

    @property
    def selection_columns(self) -> set[str]:
        """The columns that cuts, regions and the weight use, and the varied ones that order a list in use."""
        source, used = self.source, [*self._one.cuts, *self._regions.values(), self._one.weight]
        names = {name for item in used if item for name in item.columns}
        features = (Expression(text, source, "feature") for text in (self._config.features or {}).values())
        in_use = names.union(*(feature.columns for feature in features))
        varied = {name for change in self._changes.values() for name in change.substitution.expressions}
        return names | {name for name in varied - in_use if Reordering(source, ()).moves_any(name, in_use)}

    def fill(self, booking: Booking) -> Filled:
        one, trained, filled = self._one, booking.trained, Filled()
        scorer = Scorer(trained, trained.model(booking.model), one.source)
        inputs = FeatureReader(booking.inputs, one.source, layout=trained.layout) if NOMINAL in self._changes else None
        blindfold = booking.blinding and Blindfold(booking.blinding, one.source, trained)
        used = [*scorer.expressions, *one.cuts, one.label, one.event_id, *self._regions.values()]
        used += [item for change in self._changes.values() for item in change.weights]
        used += inputs.expressions if inputs else ()
        reordering = Reordering(one.source, [*used, *(blindfold.expressions if blindfold else ())])
        substitutions = [change.substitution for change in self._changes.values()]
        for chunk in chunks_for(one.source, [*used, blindfold, one.veil, *substitutions], scorer.features.chunk_size):
            chunk = chunk[one.veil.passes(chunk)] if one.veil else chunk
            if blindfold and one.sample.is_data:  # a hidden event must not even be able to stop the study
                chunk = chunk[passing(chunk, one.cuts)]
                chunk = chunk[blindfold.passes(chunk)]
            known, last = np.full((len(chunk), len(trained.outputs)), np.nan), None
            # Variations of the weight alone share their selection, and all whose inputs are the same share scores.
            for name, change in sorted(self._changes.items(), key=lambda item: item[1].signature):
                if change.signature != last:
                    last = change.signature
                    varied = change.substitution(chunk, reordering)
                    rows = np.flatnonzero(passing(varied, one.cuts))
                    scores = np.full_like(known, np.nan) if scorer.feels(chunk, varied) else known
                    if len(new := rows[np.isnan(scores[rows, 0])]):
                        scores[new] = scorer.score(varied[new], None if scores is known else chunk[new])
                    selection = _Selection(self, booking, varied[rows], scores[rows], blindfold or None)
                values = dict(zip(trained.outputs, selection.scores.T, strict=True))
                if inputs and name == NOMINAL:
                    x = inputs.read(selection.chunk).x
                    values |= {
                        f"input {f.name}": np.where(f.is_gap(own, trained.missing), np.nan, own)
                        for f, own in zip(booking.inputs, x.T, strict=True)
                    }
                    filled.visible += [] if one.sample.is_data else [selection.visible]
                    filled.overlaps |= set() if one.sample.is_data else set(selection.overlaps())
                w = np.prod([finite(item, selection.chunk) for item in change.weights], axis=0) * one.scale
                for (region, is_signal), rows in selection.groups.items():
                    for quantity, own in values.items():
                        chosen, edges = rows[np.isfinite(own[rows])], booking.edges[quantity]
                        sums = np.array(histogram(own[chosen], w[chosen], edges))
                        held = (
                            sums
                            if selection.held is None
                            else histogram(own[chosen], (w * selection.held)[chosen], edges)
                        )
                        filled.add(Key(region, one.sample.name, is_signal, name, quantity), np.vstack([sums, *held]))
        filled.orders = reordering.signs
        return filled


class _Selection:
    """The events of a chunk that pass the cuts, by region and class."""

    def __init__(
        self, filler: Filler, booking: Booking, chunk: Chunk, scores: Array, blindfold: Blindfold | None
    ) -> None:
        one, config, self.chunk, self.scores = filler._one, filler._config, chunk, scores
        self.visible = blindfold.passes(chunk, scores) if blindfold else np.ones(len(chunk), bool)
        is_blind, self._inside = bool(blindfold) and config.has_data, {}
        for name, region in regions_of(config).items():
            if not (one.sample.is_data and is_blind and not region.control):
                # Simulation loses the same part of a control region as data, or the two could not be compared.
                self._inside[name] = filler._regions[name].passes(chunk) & (
                    self.visible if is_blind and region.control else True
                )
        is_signal = _is_signal(one, chunk, booking.signal_labels)
        sides = [False] if one.sample.is_data else np.unique(is_signal).tolist()
        self.groups = {
            (name, side): np.flatnonzero(inside & (is_signal == side))
            for name, inside in self._inside.items()
            for side in sides
        }
        self.held = None
        if booking.parts and not one.sample.is_data:
            known, is_test, share = booking.parts
            keys = event_keys(filler._number, chunk.entries, event_ids(one.event_id, chunk) if one.event_id else None)
            place = np.minimum(np.searchsorted(known, keys), len(known) - 1)
            # An event that only a variation selects was never trained on, and counts as the test share of one.
            self.held = np.where(known[place] == keys, is_test[place], share)

    def overlaps(self) -> Iterator[tuple[str, str]]:
        inside = self._inside
        return ((a, b) for a in inside for b in inside if a != b and (inside[a] & inside[b]).any())


def _is_signal(one: Bound, chunk: Chunk, signal_labels: dict[str, bool]) -> Array:
    if not signal_labels or one.sample.is_data:
        return np.zeros(len(chunk), bool)
    given = one.label.as_scalars(one.label.values(chunk)) if one.label else np.array([one.sample.label], object)
    codes = np.minimum(np.nan_to_num(Labels(list(signal_labels)).encode(given), nan=np.inf), len(signal_labels))
    return np.broadcast_to(np.array([*signal_labels.values(), False])[codes.astype(int)], len(chunk))


def _change(variation: Variation | None, one: Bound) -> _Change:
    if variation is None:
        return _Change(Substitution({}, one.source), [one.weight])
    weight = Expression(variation.weight, one.source, "weight") if variation.weight else one.weight
    factor = [Expression(variation.factor, one.source, "weight")] if variation.factor else []
    return _Change(Substitution(variation.columns, one.source), [weight, *factor])


def regions_of(config: Config) -> dict[str, Region]:
    return config.regions or {"all": Region(cut="1")}


def fillers_for(config: Config, one: Bound, number: int) -> list[Filler]:
    """Return one filler for the source, and one for each other tree that its variations name."""
    by_tree: dict[str | None, dict[str, Variation | None]] = defaultdict(dict, {None: {NOMINAL: None}})
    for name, variation in config.variations.items():
        if not one.sample.is_data and one.sample.name in (variation.samples or [one.sample.name]):
            is_nominal = one.is_sideband and not variation.samples
            by_tree[None if is_nominal else variation.tree][name] = None if is_nominal else variation
    fillers = []
    for tree, variations in by_tree.items():
        with context(f"variation {next(iter(variations))!r}") if tree else nullcontext():
            bound = _on_tree(config, one, tree) if tree else one
        fillers.append(Filler(config, bound, number, variations))
    return fillers


def _on_tree(config: Config, one: Bound, tree: str) -> Bound:
    (source,) = with_rows([varied_tree(one.source, tree, config.event_id)], config.rows)
    data = [sample for sample in config.samples if sample.is_data and one.is_sideband]
    return Bound(config, one.sample, source, one.scale, data)
