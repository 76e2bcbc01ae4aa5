"""The columns that `apply` writes for one variation of one source."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import awkward as ak
import numpy as np

from heplearn.arrays import Array
from heplearn.errors import InputError
from heplearn.events.expression import Expression
from heplearn.events.select import concatenate
from heplearn.events.source import Chunk, Values, is_jagged
from heplearn.run.other_trees import varied_tree
from heplearn.run.score_columns import Columns, ScoreReader
from heplearn.run.trained import Trained
from heplearn.run.varying import Substitution


class Varied:
    """It holds for the events that pass one of `cuts`, which all do if that is None. The others stay nominal."""

    def __init__(self, trained: Trained, name: str, reader: ScoreReader, cuts: Sequence[str | None]) -> None:
        self.name, self._reader, self._holds_for_all = name, reader, None in cuts
        self._cuts = [Expression(cut, reader.source, "cut") for cut in cuts if cut]
        spec = trained.facts["variations"][name]
        self._tree = _OtherTree(trained, spec, reader) if cuts and spec.get("tree") else None
        columns = spec.get("columns", {}) if cuts and not self._tree else {}
        self._substitution = Substitution(columns, reader.source, trained)
        self.needs = [self._substitution, *self._cuts]

    @property
    def unmatched(self) -> int:
        return self._tree.unmatched if self._tree and self._holds_for_all else 0

    def columns(self, chunk: Chunk, routes: Array | None, nominal: Columns) -> Columns:
        reader = self._reader
        if self._tree:
            columns = self._tree.columns(reader.ids(chunk))
        else:
            varied = self._substitution(chunk, reader.reordering)
            columns = nominal | reader.passed(chunk, varied)
            if reader.scorer.feels(chunk, varied):
                columns |= reader.scores(chunk, reader.scorer.features.read(varied), routes)
        if self._cuts and not self._holds_for_all:
            holds = chunk.for_events(np.any([cut.passes(chunk) for cut in self._cuts], axis=0))
            holds = ak.to_numpy(ak.any(holds, axis=1)) if self._tree and is_jagged(holds) else holds
            columns = {name: _chosen(holds, values, nominal[name]) for name, values in columns.items()}
        return {f"{name}__{self.name}": values for name, values in columns.items()}


def _chosen(holds: Values, varied: Values, nominal: Values) -> Values:
    if is_jagged(holds):
        return ak.where(holds, varied, nominal)
    return concatenate("score", [nominal, varied])[np.arange(len(holds)) + holds * len(holds)]


class _OtherTree:
    """Its events are matched to the nominal ones by id."""

    def __init__(self, trained: Trained, spec: Mapping[str, Any], nominal: ScoreReader) -> None:
        tree = varied_tree(nominal.events, spec["tree"], trained.event_id)
        self._reader = ScoreReader(trained, nominal.request, tree, with_id=True)
        self._substitution = Substitution(spec.get("columns", {}), self._reader.source, trained)
        self.unmatched = 0

    def columns(self, wanted: Array) -> Columns:
        ids, table, is_used = self._table
        place = np.searchsorted(ids, wanted)
        place[(place == len(ids)) | (np.append(ids, np.uint64(0))[place] != wanted)] = len(ids)
        is_used[place] = True
        self.unmatched = int(np.sum(~is_used[:-1]))
        return {name: values[place] for name, values in table.items()}

    @cached_property
    def _table(self) -> tuple[Array, Columns, Array]:
        """The sorted ids, and the columns, with one more row for an event that the tree lacks."""
        reader, ids, pieces = self._reader, [], []
        for chunk in reader.chunks([self._substitution]):
            varied = self._substitution(chunk, reader.reordering)
            ids.append(reader.ids(chunk))
            scores = reader.scores(chunk, reader.scorer.features.read(varied), reader.scorer.routes(chunk))
            pieces.append(scores | reader.passed(chunk, varied))
        distinct, first, counts = np.unique(np.concatenate(ids), return_index=True, return_counts=True)
        if (counts > 1).any():
            raise InputError(
                f"{reader.source.name}: the id {distinct[counts.argmax()]} is there twice, so its events cannot be "
                "matched to the nominal ones. Pass --nominal, and score this tree on its own."
            )
        table = {name: concatenate(name, [piece[name] for piece in pieces])[first] for name in pieces[0]}
        return (
            distinct,
            {name: _with_blank(values) for name, values in table.items()},
            np.zeros(len(distinct) + 1, bool),
        )


def _with_blank(values: Values) -> Values:
    if is_jagged(values):
        return ak.unflatten(ak.flatten(values), np.append(ak.num(values), 0))
    return np.append(values, False if values.dtype == bool else np.nan)
