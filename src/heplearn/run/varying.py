"""Scores events under systematic variations, with no more work than each one needs."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from heplearn.arrays import Array
from heplearn.errors import InputError, context
from heplearn.events.expression import Expression
from heplearn.events.features import FeatureReader
from heplearn.events.formats import open_sources
from heplearn.events.inputs import Data
from heplearn.events.select import event_ids
from heplearn.events.source import Chunk, Source
from heplearn.run.trained import StoredModel, Trained


class Substitution:
    """Puts expressions in the place of columns. They all see the columns as stored."""

    def __init__(self, columns: Mapping[str, str], source: Source) -> None:
        with context(source.name):
            names = [source.require(name) for name in columns]
        self.expressions = {
            name: Expression(text, source, "variation") for name, text in zip(names, columns.values(), strict=True)
        }

    def __call__(self, chunk: Chunk) -> Chunk:
        new = {name: expression.values(chunk.events) for name, expression in self.expressions.items()}
        return replace(chunk, columns={**chunk.columns, **new})


def other_tree(source: Source, tree: str) -> Source:
    (other,) = open_sources(source.path, tree) if source.path else [source]
    if (other.table or "").strip("/") != tree.strip("/"):
        raise InputError(f"{source.name}: there is no tree {tree!r}, for this format holds only one table.")
    other.missing = source.missing
    return other


class Scorer:
    """One model on the chunks of one source."""

    def __init__(self, trained: Trained, model: StoredModel, source: Source, with_id: bool = False) -> None:
        self._model = model
        self.features = FeatureReader(
            trained.features[: max(model.inputs, trained.keyed)], source, trained.missing, layout=trained.layout
        )
        try:
            self.event_id = Expression(str(trained.event_id), source, "event id") if with_id or trained.folds else None
        except InputError as error:
            raise InputError(
                f"{error} The model has folds, and needs the event id to pick the one that never saw the event."
            ) from None
        self.expressions = [*self.features.expressions, *filter(None, [self.event_id])]

    def ids(self, chunk: Chunk) -> Array | None:
        return event_ids(self.event_id, chunk) if self.event_id else None

    def score(self, chunk: Chunk, data: Data | None = None) -> Array:
        data = self.features.read(chunk) if data is None else data
        return np.asarray(self._model.score(data.x[:, : self._model.inputs], self.ids(chunk), data.objects), np.float64)

    def feels(self, substitution: Substitution) -> bool:
        return any(name in substitution.expressions for expression in self.expressions for name in expression.columns)
