"""The scores and `passed` of one source's chunks, as the columns that `apply` writes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from heplearn.arrays import Array
from heplearn.errors import InputError
from heplearn.events.expression import Expression
from heplearn.events.graphs import Graphs
from heplearn.events.inputs import Data
from heplearn.events.objects import GraphReader
from heplearn.events.per_object import as_studied
from heplearn.events.reordering import Reordering
from heplearn.events.select import chunks_for, event_ids
from heplearn.events.source import Chunk, Source, Values
from heplearn.run.trained import Trained
from heplearn.run.varying import Scorer, cut_of, scores_of

Columns = dict[str, Values]


@dataclass(frozen=True)
class Request:
    """The options of `apply`. `nominal` leaves out the run's variations, and `sample` says whose the files are."""

    model: str | Sequence[str] | None = None
    keep: Sequence[str] = ()
    cut: str | None = None
    chunk_size: int | None = None
    novelty: bool = False
    nominal: bool = False
    sample: str | None = None


class ScoreReader:
    """The columns that a variation may change. With several models, each score's name ends in its model's."""

    def __init__(self, trained: Trained, request: Request, source: Source, with_id: bool) -> None:
        self.request, self.events, self._outputs = request, source, trained.outputs
        (self.source,) = as_studied([source], trained.rows, trained.missing)
        names = [request.model] if isinstance(request.model, str) else list(dict.fromkeys(request.model or ()))
        self._models = {f"_{name}" * (len(names) > 1): trained.model(name) for name in names or [""]}
        widest = max(self._models.values(), key=lambda model: model.inputs)
        self.scorer, self._level = Scorer(trained, widest, self.source, with_id), widest.level
        self.cut = None
        try:
            if request.cut:
                self.cut = Expression(request.cut, self.source, "cut")
            elif trained.cut:
                self.cut = cut_of(trained, trained.cut, self.source)
        except InputError as error:
            raise InputError(
                f"{error} To mark events by another cut, or by none, pass --cut EXPRESSION or --cut 1."
            ) from None
        self.expressions = [*self.scorer.expressions, *filter(None, [self.cut])]
        self.reordering = Reordering(self.source, self.expressions, trained.facts.get("orders"))

    def chunks(self, more: Sequence[Any]) -> Iterator[Chunk]:
        size = self.request.chunk_size or self.scorer.features.chunk_size
        return chunks_for(self.source, [*self.expressions, *more], size)

    def ids(self, chunk: Chunk) -> Array:
        assert self.scorer.event_id
        return event_ids(self.scorer.event_id, chunk.events)

    def scores(self, stored: Chunk, data: Data, routes: Array | None) -> Columns:
        """Lists line up with those of `stored`, however a variation ordered them."""
        named = {
            output + suffix: values
            for suffix, model in self._models.items()
            for output, values in zip(
                self._outputs, np.ascontiguousarray(scores_of(model, data, routes).T), strict=True
            )
        }
        if isinstance(particles := self.scorer.features.objects, GraphReader) and self._level != "graph":
            assert isinstance(data.objects, Graphs)
            return particles.as_lists(stored, data.objects, self._level, named)
        return {name: stored.for_events(values) for name, values in named.items()}

    def passed(self, stored: Chunk, varied: Chunk) -> Columns:
        return {"passed": stored.for_events(self.cut.passes(varied))} if self.cut else {}
