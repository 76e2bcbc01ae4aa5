"""Reads the events that `check` compares with those of a run."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from heplearn.arrays import Array
from heplearn.errors import InputError
from heplearn.events.expression import Expression
from heplearn.events.formats import open_sources
from heplearn.events.inputs import Data
from heplearn.events.per_object import as_studied
from heplearn.events.select import chunks_for, finite, passing
from heplearn.events.source import Chunk, Source
from heplearn.events.splits import fold_numbers
from heplearn.metrics.thinning import luck_of, making_up
from heplearn.run.blinding import Blindfold, Blinding
from heplearn.run.trained import Trained
from heplearn.run.varying import Scorer, cut_of, scores_of
from heplearn.study.columns import find_event_id
from heplearn.study.copies import find_copies
from heplearn.study.event_numbers import Runs, within_runs
from heplearn.study.events import Events, FileRead
from heplearn.study.units import independent_events, numbered
from heplearn.study.weighing import Plan, refuse_unknown_mixture

_MOST_EVENTS, _MOST_VALUES = 100_000, 10_000_000


@dataclass(frozen=True)
class Side:
    """Raw features, weights, scores (NaN if the model saw the event), and what the classifier compares.

    `units` numbers the events from 0, and `folds` the model that scored each, if there are several.
    """

    x: Array
    w: Array
    scores: Array
    representation: Array
    units: Array
    folds: Array | None = None

    def column(self, i: int, trained: Trained) -> Array:
        values = self.x[:, i].astype(np.float64)
        return np.where(trained.features[i].is_gap(values, trained.missing), np.nan, values)

    def shared_units(self, rows: Array | slice = slice(None)) -> Array | None:
        """None if each row is an event."""
        return self.units[rows] if self.events < len(self.units) else None

    @property
    def events(self) -> int:
        return int(self.units.max(initial=-1)) + 1


class Region:
    """A cut on both sides. The reference events have only their features and spectators."""

    def __init__(self, cut: str, trained: Trained) -> None:
        self._cut, self._trained = cut, trained
        spectators = {name: trained.arrays[f"spectator{i}"] for i, name in enumerate(trained.spectators)}
        region = self._bound(trained.arrays["reference"], spectators)
        self.holds_reference = self._passes(region)
        self.spectators = {name: text for name, text in trained.spectators.items() if name in region.columns}

    def holds(self, x: Array, spectators: dict[str, Array]) -> Array:
        return self._passes(self._bound(x, spectators))

    def _bound(self, x: Array, spectators: dict[str, Array]) -> Expression:
        trained = self._trained
        columns = {one.name: one.decoded(values) for one, values in zip(trained.features, x.T, strict=False)}
        (source,) = as_studied(open_sources(columns | spectators), None, trained.missing)
        try:
            return Expression(self._cut, source, "cut")
        except InputError as error:
            raise InputError(
                f"{str(error).partition(': ')[2]} The cut must hold for the run's events too, so it can use "
                "only the names of features and spectators."
            ) from None

    @staticmethod
    def _passes(region: Expression) -> Array:
        return np.concatenate([region.passes(chunk) for chunk in chunks_for(region.source, [region])])


@dataclass(frozen=True)
class Selection:
    """The events that pass the study's cut, may be seen, and lie in the region."""

    trained: Trained
    region: Region | None
    blinding: Blinding | None

    def features(self, source: Source) -> Iterator[Array]:
        scorer = Scorer(self.trained, self.trained.model(None), source)
        return (data.x for _, data in self._chunks(source, scorer, []))

    def side(self, plans: Sequence[Plan]) -> Side:
        """Return the events that have a weight, or a random choice of them if they are many."""
        trained, rng, luck_needed, held = self.trained, np.random.default_rng(0), np.inf, dict[str, Array]()
        model = trained.model(None)
        most = int(np.clip(_MOST_VALUES // len(trained.features), _MOST_EVENTS // 5, _MOST_EVENTS))
        for file, plan in enumerate(plans):
            for data, routes, columns in self._weighted(plan):
                columns |= {"luck": luck_of(columns["w"], rng), "file": np.full(len(data), file)}
                rows = np.flatnonzero(columns["luck"] < luck_needed)
                data, columns = data[rows], {name: values[rows] for name, values in columns.items()}
                # A network's reference is that of its first fold.
                routes = np.zeros(len(rows), np.uint64) if routes is None or model.networks else routes[rows]
                scores = scores_of(model, data, routes)
                scores[trained.was_seen(data.x)] = np.nan
                columns |= {"x": data.x, "scores": scores, "representation": trained.representation(data)}
                columns["fold"] = fold_numbers(routes, trained.folds or 1)
                held = {name: np.concatenate([held[name], columns[name]]) for name in held} or columns
                if len(held["luck"]) > most:
                    luck_needed = np.sort(held["luck"])[most - 1]
                    held = {name: values[held["luck"] <= luck_needed] for name, values in held.items()}
        refuse_unknown_mixture(plans, held["w"])
        w = held["w"] * making_up(held["w"], luck_needed)
        units = _units(trained, held, len(plans))
        return Side(held["x"], w, held["scores"], held["representation"], units, held["fold"])

    def _weighted(self, plan: Plan) -> Iterator[tuple[Data, Array | None, dict[str, Array]]]:
        """Yield inputs, the numbers that give their folds, and their weights, entries and ids."""
        source = plan.source
        scorer, event_id = Scorer(self.trained, self.trained.model(None), source), _event_id(self.trained, source)
        weights = [Expression(one.weight, source, "weight") for one in plan.weighings]
        cuts = [cut_of(self.trained, one.cut, source) if one.cut else None for one in plan.weighings]
        runs = Runs(source, event_id.text if event_id else None)
        for chunk, data in self._chunks(source, scorer, [*weights, *cuts, event_id, runs]):
            w = np.zeros(len(chunk))
            for weighing, weight, cut in zip(plan.weighings, weights, cuts, strict=True):
                passes = passing(chunk, [cut])
                w[passes] += weighing.scale * finite(weight, chunk[passes] if cut else chunk)
            ids = np.nan_to_num(event_id.numbers(chunk)) if event_id else chunk.entries
            ids = within_runs(ids.astype(np.int64).astype(np.uint64), runs.keys(chunk))
            columns = {"w": w, "entry": chunk.entries, "id": ids}
            yield data, scorer.routes(chunk, data), columns

    def _chunks(self, source: Source, scorer: Scorer, needed: list[Any]) -> Iterator[tuple[Chunk, Data]]:
        trained, region = self.trained, self.region
        study_cut = cut_of(trained, trained.cut, source) if trained.cut else None
        blindfold = self.blinding and Blindfold(self.blinding, source, trained)
        texts = region.spectators if region else {}
        spectators = {name: Expression(text, source, "spectator") for name, text in texts.items()}
        used = [*scorer.expressions, *needed, study_cut, blindfold, *spectators.values()]
        for chunk in chunks_for(source, used, scorer.features.chunk_size):
            chunk = chunk[passing(chunk, [study_cut, blindfold])]
            data = scorer.features.read(chunk)
            if region:
                values = {name: spectator.scalars(chunk) for name, spectator in spectators.items()}
                rows = np.flatnonzero(region.holds(data.x, values))
                chunk, data = chunk[rows], data[rows]
            yield chunk, data


def _event_id(trained: Trained, source: Source) -> Expression | None:
    """Without folds, new events need not have the study's id."""
    for text in filter(None, [trained.event_id, find_event_id([source])]):
        with suppress(InputError):
            return Expression(text, source, "event id")
    return None


def _units(trained: Trained, held: dict[str, Array], files: int) -> Array:
    if not (count := len(held["w"])):
        return np.empty(0, np.intp)
    nothing = np.zeros(count, np.int16)
    events = Events(
        trained.features[: trained.keyed], [], [], {}, [FileRead("", "", None, None)] * files,
        x=held["x"], y=nothing, w=held["w"], sample=nothing,
        file=held["file"], entry=held["entry"], ids=held["id"], spectators={},
    )  # fmt: skip
    return numbered(independent_events(replace(events, copies=find_copies(events, None))), np.arange(count))
