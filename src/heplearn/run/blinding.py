"""Which events may be looked at."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from heplearn.arrays import Array
from heplearn.events.expression import Expression
from heplearn.events.select import passing
from heplearn.events.source import Chunk, Column, Source
from heplearn.run.trained import Trained
from heplearn.run.varying import Scorer, cut_of


@dataclass(frozen=True)
class Blinding:
    """An event is hidden if it passes `expression` or a cut of `hidden`, or if `shown` has cuts and it passes none.

    The expression may use the outputs of `model`. It also hides an event that it cannot judge, for a missing value.
    """

    expression: str | None = None
    hidden: list[str] = field(default_factory=list)
    shown: list[str] = field(default_factory=list)
    model: str | None = None


class Blindfold:
    """A blinding bound to one source. It serves as a cut, which the events that may be seen pass."""

    def __init__(
        self, blinding: Blinding, source: Source, trained: Trained | None = None, outputs: Sequence[str] = ()
    ) -> None:
        """Before there is a `trained` model, its `outputs` are missing values."""
        self._outputs = trained.outputs if trained else outputs
        scored = copy.copy(source)
        scored.path = source.path
        scored.columns = source.columns | {name: Column((name,), "float64") for name in self._outputs}
        self._blind = Expression(blinding.expression, scored, "blind") if blinding.expression else None
        bind = partial(cut_of, trained) if trained else Expression
        self._hidden, self._shown = (
            [bind(cut, source, "region") for cut in cuts] for cuts in (blinding.hidden, blinding.shown)
        )
        in_blind = self._blind.columns if self._blind else []
        needs_score = trained and set(in_blind) & set(self._outputs)
        self._scorer = Scorer(trained, trained.model(blinding.model), source) if trained and needs_score else None
        self.expressions = [*self._hidden, *self._shown, *(self._scorer.expressions if self._scorer else ())]
        self.columns = [name for name in in_blind if name not in self._outputs]
        self.columns += [name for one in self.expressions for name in one.columns]
        self.expressions += filter(None, [self._blind])

    def passes(self, chunk: Chunk, scores: Array | None = None) -> Array:
        is_seen = np.any([cut.passes(chunk) for cut in self._shown], axis=0) if self._shown else passing(chunk, [])
        for cut in self._hidden:
            is_seen &= ~cut.passes(chunk)
        if self._blind:
            # An event that the regions hide is not even scored, so that no fault in it can show.
            rows = np.flatnonzero(np.isin(chunk.entries, chunk.entries[is_seen]))
            chunk = chunk[rows]
            if self._scorer:
                scores = self._scorer.score(chunk) if scores is None else scores[rows]
            else:
                scores = np.full((len(chunk), len(self._outputs)), np.nan)
            named = {name: chunk.for_events(values) for name, values in zip(self._outputs, scores.T, strict=True)}
            chunk = replace(chunk, columns={**chunk.columns, **named})
            is_seen[rows] &= ~self._blind.may_pass(chunk)
        return np.asarray(is_seen)


def blinding_of(trained: Trained) -> Blinding | None:
    facts = trained.facts.get("blinding")
    return Blinding(**facts) if facts else None
