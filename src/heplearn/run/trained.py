"""Trained models, with all that scoring needs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from heplearn.arrays import Array
from heplearn.errors import InputError, listing, suggest
from heplearn.events.graphs import Graphs, Level
from heplearn.events.inputs import Data, Feature, Layout, Objects
from heplearn.events.splits import fold_numbers, row_keys
from heplearn.models.encoding import Encoding
from heplearn.models.trained_net import TrainedNet
from heplearn.program import Program, Scorer, run_by_fold


class Parts(NamedTuple):
    """With `networks`, each fold's program only finishes its network's outputs."""

    programs: list[Program]
    router: Program | None = None
    networks: Sequence[TrainedNet] = ()


@dataclass
class StoredModel:
    """One model: a program for each fold, from the first `inputs` raw feature values to scores.

    An event's fold follows from its id, or from the result of `router` if there is one. A foreign
    estimator has no programs, and has `scorers` only in the process that trained it.
    """

    kind: str
    meaning: str
    priors: list[float] | None
    inputs: int
    load: Callable[[], Parts]
    scorers: list[Scorer] = field(default_factory=list)

    @cached_property
    def _loaded(self) -> Parts:
        return self.load()

    def __getstate__(self) -> dict[str, Any]:
        """A worker may not see the run's folder."""
        return vars(self) | {"_loaded": self._loaded, "load": None}

    @property
    def programs(self) -> list[Program]:
        return self._loaded.programs

    @property
    def router(self) -> Program | None:
        return self._loaded.router

    @property
    def networks(self) -> Sequence[TrainedNet]:
        return self._loaded.networks

    @property
    def level(self) -> Level:
        return self.networks[0].level if self.networks else "graph"

    def routes(self, x: Array, ids: Array | None) -> Array:
        """Return the numbers whose remainders are the folds."""
        if self.router:
            return self.router.run(x)[:, 0].astype(np.uint64)
        assert ids is not None
        return ids

    def score(self, x: Array, ids: Array | None, objects: Objects | None = None) -> Array:
        """Score each event, or each of its nodes or edges, with the model that never saw its fold."""
        if self.networks:
            fold = fold_numbers(self.routes(x, ids), len(self.networks)) if self.networks[1:] else np.zeros(len(x))
            each = fold[objects.owners(self.level)] if isinstance(objects, Graphs) else fold
            scores = np.empty((len(each), self.programs[0].output.width))
            for k, (network, finish) in enumerate(zip(self.networks, self.programs, strict=True)):
                if (each == k).any():
                    scores[each == k] = finish.run(network.run(Data(x, objects), np.flatnonzero(fold == k)))
            return scores
        scorers = self.scorers or [program.run for program in self.programs]
        return scorers[0](x, None) if len(scorers) == 1 else run_by_fold(scorers, x, self.routes(x, ids))


@dataclass
class Trained:
    """`outputs` names the columns of scores.

    `arrays` holds `seen`, the sorted keys of the rows that training saw when there are no folds, and
    `reference`, the raw features of some events (see `study.reference`). `features` end with those that only
    some models take; `seen` leaves these out, and is keyed on the first `keyed` features.
    `facts` is plain data that only one task has.
    """

    task: str
    classes: list[str]
    outputs: list[str]
    features: list[Feature]
    missing: list[float]
    cut: str | None
    event_id: str | None
    folds: int | None
    best: str
    models: dict[str, StoredModel]
    arrays: dict[str, Array]
    keyed: int = 0
    spectators: dict[str, str] = field(default_factory=dict)
    sample_weights: dict[str, str] = field(default_factory=dict)
    layout: Layout | None = None
    hit_key: str | None = None
    rows: str | None = None
    facts: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def plain(
        cls, task: str, features: list[Feature], outputs: list[str], models: dict[str, StoredModel], **more: Any
    ) -> "Trained":
        """Return a run with no classes or folds, whose first model is the best unless `more` names another."""
        keys: dict[str, Any] = {"missing": [], "cut": None, "best": next(iter(models)), "arrays": {}} | more
        return cls(task, [], outputs, features, event_id=None, folds=None, models=models, **keys)

    def representation(self, data: Data) -> Array:
        """Return what events are compared by: the best model's learnt representation, or the encoded features."""
        if "representation" in self.arrays:
            return self.model(None).networks[0].run(data, representation=True)
        return self._encoding.run(data.x[:, : self.keyed])

    def reference_representation(self, rows: Array) -> Array:
        stored = self.arrays.get("representation")
        return self.representation(Data(self.arrays["reference"][rows])) if stored is None else stored[rows]

    @cached_property
    def _encoding(self) -> Program:
        return Encoding(self.features[: self.keyed], self.missing).program

    def was_seen(self, x: Array) -> Array:
        """Mark rows whose features are those of a training or validation event; with folds, none."""
        if (seen := self.arrays.get("seen")) is None:
            return np.zeros(len(x), bool)
        keys = row_keys(x[:, : self.keyed])
        order, found = np.argsort(keys), np.empty(len(keys), bool)  # sorted, the search stays in cache
        found[order] = seen[np.minimum(np.searchsorted(seen, keys[order]), len(seen) - 1)] == keys[order]
        return found

    def model(self, name: str | None, stored_only: bool = False) -> StoredModel:
        name = name or self.best
        if name not in self.models:
            raise InputError(f"the run has no model {name!r}. {suggest(name, self.models)}")
        if not self.models[name].programs and (stored_only or not self.models[name].scorers):
            stored = [other for other, model in self.models.items() if model.programs]
            raise InputError(
                f"model {name!r} is a foreign estimator, which a run compares but cannot store. "
                f"Name a stored one with --model: {listing(stored) or 'there is none'}."
            )
        return self.models[name]
