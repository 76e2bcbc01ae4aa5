"""The selected events of a study, in memory."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from heplearn.arrays import Array
from heplearn.events.disk import Spool
from heplearn.events.features import renumbered
from heplearn.events.inputs import Data, Feature, Objects
from heplearn.events.positions import within_files
from heplearn.events.repeats import places_among
from heplearn.events.source import Source
from heplearn.metrics.weighted import unit_numbers
from heplearn.study.event_numbers import within_runs

if TYPE_CHECKING:
    from heplearn.models.problem import Task


@dataclass
class Yield:
    """A sample's events and summed weights, before and after the cut. `scale` is the factor on its weights."""

    label: str | None
    events: int = 0
    sum_weights_before_cut: float = 0.0
    passed: int = 0
    sum_weights: float = 0.0
    sum_weights_error: float = 0.0
    negative: int = 0
    scale: float = 1.0


@dataclass
class FileRead:
    sample: str
    name: str
    path: str | None
    bytes: int | None
    entries: int | None = None

    @classmethod
    def of(cls, sample: str, source: Source) -> "FileRead":
        place, size = (str(source.path.resolve()), source.path.stat().st_size) if source.path else (None, None)
        return cls(sample, source.name, place, size)


@dataclass(frozen=True)
class Everything:
    """All `count` selected events on disk, with what turns them into `Events`.

    For each row of the subset that is in memory, it has the `position` among all, and how many it `stands_for`.
    """

    spool: Spool
    count: int
    columns: list[str]
    lookups: dict[int, Array]
    class_of: Array | None
    position: Array
    stands_for: Array


@dataclass(frozen=True)
class Copies:
    """Families of events that are copies of each other.

    `members` has the sorted keys of those events, and `family` each one's number. A family has a key in `names`,
    and a row of `tested`, which marks the folds that its members lie in.
    """

    members: Array
    family: Array
    names: Array
    tested: Array

    def among(self, event_keys: Array) -> tuple[Array, Array]:
        """Return the rows that belong to a family, and its number."""
        places = places_among(self.members, event_keys)
        rows = np.flatnonzero(places >= 0)
        return rows, self.family[places[rows]]


def columns_as_fields(arrays: dict[Any, Array], labels: list[str], class_of: Array | None) -> dict[str, Any]:
    """Return the fields of `Events` that have a value for each row."""
    names = "x", "y", "w", "sample", "file", "entry", "ids", "runs", "index", "train_w", "flattened"
    fields: dict[str, Any] = {name: arrays.get(name) for name in (*names, "in_signal_region")}
    fields["spectators"] = {key[0]: own for key, own in arrays.items() if isinstance(key, tuple)}
    return fields if class_of is None else fields | {"y": class_of[arrays["y"]], "kinds": (labels, arrays["y"])}


@dataclass(frozen=True)
class Events:
    """`x` holds raw feature values and `w` signed physical weights.

    `y` numbers `classes`, with signal as 1 if there are two, or has a column for each of `targets`.
    `sample` and `file` number `samples` and `files`. After the features, `x` holds the `extra` inputs.
    In a task on nodes or edges, `elements` has their classes and `y`; the rows then become those, and `whole`
    has the events. `kinds` has the labels as given, before any were merged into signal and background, and each row's.
    If the rows are objects, `index` is their place in their event. With `everything`, the rows are a subset.
    `signals` has the samples of each signal hypothesis. Rows with one id are different events if their `runs` differ.
    """

    features: list[Feature]
    classes: list[str]
    targets: list[str]
    samples: dict[str, Yield]
    files: list[FileRead]
    x: Array
    y: Array
    w: Array
    sample: Array
    file: Array
    entry: Array
    ids: Array | None
    spectators: dict[str, Array]
    extra: tuple[Feature, ...] = ()
    objects: Objects | None = None
    elements: tuple[list[str], Array] | None = None
    whole: "Events | None" = None
    kinds: tuple[list[str], Array] | None = None
    index: Array | None = None
    runs: Array | None = None
    train_w: Array | None = None
    flattened: Array | None = None
    in_signal_region: Array | None = None
    everything: Everything | None = None
    copies: Copies | None = None
    spectator_features: dict[str, Feature] = field(default_factory=dict)
    signals: dict[str, list[int]] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.w)

    @property
    def task(self) -> "Task":
        return "regression" if not self.classes else "binary" if len(self.classes) == 2 else "multiclass"

    def outputs(self, stem: str | None = None) -> list[str]:
        """Name the columns of scores: `score`, or `score_CLASS`, or the same with another stem."""
        stem = stem or ("prediction" if self.targets else "score")
        names = self.targets or (self.classes if self.task == "multiclass" else [])
        return [f"{stem}_{name}" for name in names] if len(names) > 1 else [stem]

    @property
    def data(self) -> Data:
        """The inputs of whole events."""
        return Data((self.whole or self).x, self.objects)

    @property
    def keys(self) -> Array:
        """A number for each row that rows of one id share, or else those of one entry."""
        return event_keys(self.file, self.entry, self.ids)

    @property
    def event_keys(self) -> Array:
        """A number for each row that rows of one event share. Samples that are cut from one table share its events."""
        first_use: dict[object, int] = {}
        tables = [
            first_use.setdefault((file.path, file.name) if file.path else i, i) for i, file in enumerate(self.files)
        ]
        return event_keys(np.array(tables)[self.file], self.entry, self.ids, self.runs)

    @property
    def unit_keys(self) -> Array:
        """Like `event_keys`, but copies share one too. Unlike `units`, they mean the same in every chunk."""
        keys = self.event_keys
        if self.copies:
            rows, family = self.copies.among(keys)
            keys[rows] = self.copies.names[family]
        return keys

    @cached_property
    def units(self) -> Array | None:
        """Number the independent events, which errors and tests count. None if each row is one."""
        return unit_numbers(self.unit_keys)

    @property
    def make_up(self) -> Array | None:
        """A factor on each row's weight in training and validation, for the folds that leave it out as a copy."""
        if not self.copies or (others := self.copies.tested.shape[1] - 1) == 0:
            return None
        factors, (rows, family) = np.ones(len(self)), self.copies.among(self.event_keys)
        factors[rows] = others / np.maximum(np.sum(~self.copies.tested, axis=1), 1)[family]
        return factors

    def units_of(self, rows: Array) -> Array | None:
        return None if self.units is None else self.units[rows]

    @property
    def inputs(self) -> list[Feature]:
        return [*self.features, *self.extra]

    def chunks(self) -> Iterator["Events"]:
        """Yield `everything` in order, with the inputs that these events have."""
        assert self.everything
        return (self.from_spool(arrays) for arrays in self.everything.spool if len(arrays["w"]))

    def from_spool(self, arrays: dict[Any, Array]) -> "Events":
        """Return rows of `everything`, which are given as they were stored."""
        everything, x = self.everything, arrays["x"]
        assert everything
        kept = [everything.columns.index(feature.name) for feature in self.features]
        for i, lookup in everything.lookups.items():
            x[:, i] = renumbered(x[:, i], lookup)
        arrays["x"] = x if len(kept) == x.shape[1] else x.take(kept, axis=1)
        arrays |= {(name,): arrays[name,].astype(held.dtype, copy=False) for name, held in self.spectators.items()}
        fields = columns_as_fields(arrays, self.kinds[0] if self.kinds else [], everything.class_of)
        return replace(self, everything=None, **fields).with_extra([one.name for one in self.extra])

    def with_extra(self, spectators: Collection[str]) -> "Events":
        """Make spectators inputs for the models that need them."""
        if not spectators:
            return self
        x = np.column_stack([self.x, *(self.spectators[name].astype(np.float32) for name in spectators)])
        return replace(self, x=x, extra=tuple(self.spectator_features[name] for name in spectators))

    def without(self, columns: Collection[int]) -> "Events":
        kept = [i for i in range(len(self.features)) if i not in columns]
        return (
            replace(self, features=[self.features[i] for i in kept], x=self.x.take(kept, axis=1)) if columns else self
        )


def place_keys(file: Array | int, entry: Array) -> Array:
    return np.asarray(file, np.uint64) << np.uint64(40) | entry.astype(np.uint64)


def event_keys(file: Array | int, entry: Array, ids: Array | None, runs: Array | None = None) -> Array:
    """An id names an event within its file only, for most simulations number each file from 1."""
    return place_keys(file, entry) if ids is None else within_files(within_runs(ids, runs), np.asarray(file))
