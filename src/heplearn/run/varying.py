"""Scores events under systematic variations, with no more work than each one needs."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from heplearn.arrays import Array
from heplearn.errors import InputError, context
from heplearn.events.expression import Expression, lists
from heplearn.events.expression.sentinels import blanked
from heplearn.events.features import FeatureReader
from heplearn.events.inputs import Data
from heplearn.events.positions import FOLD_INDEX, routes_by_features
from heplearn.events.reordering import Reordering
from heplearn.events.select import event_ids
from heplearn.events.source import Chunk, Source
from heplearn.run.trained import StoredModel, Trained


def _takes_sentinels_for_numbers(trained: Trained) -> bool:
    """The cuts and variations of a run of format 1 did, so its histograms and its training events rest on that."""
    return bool(trained.facts.get("cuts_see_sentinels"))


def caution_on_sentinels(trained: Trained) -> str | None:
    varies_columns = any(spec.get("columns") for spec in trained.facts.get("variations", {}).values())
    if not (_takes_sentinels_for_numbers(trained) and trained.missing and varies_columns):
        return None
    return (
        "Warning: this run has format 1, in which variations take sentinels for numbers. Its varied scores agree with "
        "its histograms, and both are wrong for events with missing values. Train it again from its config.yaml."
    )


class Substitution:
    """Puts expressions in the place of columns. They all see the columns as stored.

    `columns` are those that it reads: a list's stored values say how its collection was ordered.
    """

    def __init__(self, columns: Mapping[str, str], source: Source, trained: Trained | None = None) -> None:
        with context(source.name):
            names = [source.require(name) for name in columns]
        self._keeps_sentinels = bool(source.missing) and not (trained and _takes_sentinels_for_numbers(trained))
        self.expressions = {
            name: Expression(text, source, "variation") for name, text in zip(names, columns.values(), strict=True)
        }
        self.columns = [name for expression in self.expressions.values() for name in expression.columns]
        self.columns += [name for name in names if source.columns[name].depth == 1]

    def __call__(self, chunk: Chunk, reordering: Reordering) -> Chunk:
        evaluate = Expression.values if self._keeps_sentinels else Expression.unaware
        new = {name: evaluate(expression, chunk.events) for name, expression in self.expressions.items()}
        sentinels = {}
        if self._keeps_sentinels:
            sentinels = {name: expression.sentinels(chunk.events) for name, expression in self.expressions.items()}
            new = {name: lists.elementwise(blanked, values, sentinels[name]) for name, values in new.items()}
        return reordering(chunk, replace(chunk, columns={**chunk.columns, **new}, sentinels=sentinels), new)


class _CutOnStoredValues(Expression):
    values = Expression.unaware


def cut_of(trained: Trained, text: str, source: Source, role: str = "cut") -> Expression:
    """Bind a cut of a run, which means what it did in training."""
    return (_CutOnStoredValues if _takes_sentinels_for_numbers(trained) else Expression)(text, source, role)


class Scorer:
    """A model on the chunks of one source."""

    def __init__(self, trained: Trained, model: StoredModel, source: Source, with_id: bool = False) -> None:
        self._model, self._folds, self._keyed = model, trained.folds, trained.keyed
        self._fold_index = {name: trained.arrays[name] for name in FOLD_INDEX if name in trained.arrays}
        self.features = FeatureReader(
            trained.features[: max(model.inputs, trained.keyed)], source, layout=trained.layout
        )
        try:
            self.event_id = Expression(str(trained.event_id), source, "event id") if with_id or trained.folds else None
        except InputError as error:
            raise InputError(
                f"{error} The model has folds, and needs the event id to pick the one that never saw the event."
            ) from None
        self.expressions = [*self.features.expressions, *filter(None, [self.event_id])]

    def routes(self, chunk: Chunk, data: Data | None = None) -> Array | None:
        """Return numbers whose remainders are the folds of nominal rows, or None if there are no folds."""
        if not (self._folds and self.event_id):
            return None
        ids = event_ids(self.event_id, chunk)
        if not self._fold_index:
            return ids
        x = (self.features.read(chunk) if data is None else data).x[:, : self._keyed]
        return routes_by_features(self._fold_index, x, ids, self._folds, self.event_id.text)

    def score(self, chunk: Chunk, nominal: Chunk | None = None) -> Array:
        """If the rows are varied, `nominal` has them as stored."""
        data = self.features.read(chunk)
        return scores_of(self._model, data, self.routes(chunk, data) if nominal is None else self.routes(nominal))

    def feels(self, nominal: Chunk, varied: Chunk) -> bool:
        names = (name for expression in self.expressions for name in expression.columns)
        return any(varied.columns[name] is not nominal.columns[name] for name in names)


def scores_of(model: StoredModel, data: Data, routes: Array | None) -> Array:
    return np.asarray(model.score(data.x[:, : model.inputs], routes, data.objects), np.float64)
