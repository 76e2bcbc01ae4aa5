"""Scores files with a stored run: one row out for each row in, in order, a chunk at a time."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import awkward as ak
import numpy as np

from heplearn.arrays import Array
from heplearn.cluster import shared, streamed
from heplearn.errors import InputError, context, listing
from heplearn.events.expression import Expression
from heplearn.events.graphs import Graphs
from heplearn.events.objects import GraphReader
from heplearn.events.per_object import with_rows
from heplearn.events.select import chunks_for, common_dtype, concatenate, event_ids
from heplearn.events.source import Chunk, Source, Values, is_jagged
from heplearn.run.trained import Trained
from heplearn.run.varying import Scorer, Substitution, other_tree

Columns = dict[str, Values]


@dataclass(frozen=True)
class Request:
    """The options of `apply`. `nominal` leaves out the run's variations."""

    model: str | None = None
    keep: Sequence[str] = ()
    cut: str | None = None
    chunk_size: int | None = None
    novelty: bool = False
    nominal: bool = False


class _Reader:
    """The columns that a variation may change, on one source."""

    def __init__(self, trained: Trained, request: Request, source: Source, with_id: bool) -> None:
        (self.source,) = with_rows([source], trained.rows)
        self._outputs, self._model, self._size = trained.outputs, trained.model(request.model), request.chunk_size
        self.scorer = Scorer(trained, self._model, self.source, with_id)
        try:
            self.cut = Expression(cut, source, "cut") if (cut := request.cut or trained.cut) else None
        except InputError as error:
            raise InputError(
                f"{error} To mark events by another cut, or by none, pass --cut EXPRESSION or --cut 1."
            ) from None

    def chunks(self, more: Sequence[Expression] = ()) -> Iterator[Chunk]:
        return chunks_for(
            self.source, [*self.scorer.expressions, self.cut, *more], self._size or self.scorer.features.chunk_size
        )

    def ids(self, chunk: Chunk) -> Array:
        assert self.scorer.event_id
        return event_ids(self.scorer.event_id, chunk.events)

    def scores(self, chunk: Chunk, data: Any = None) -> Columns:
        data = self.scorer.features.read(chunk) if data is None else data
        scores = np.ascontiguousarray(self.scorer.score(chunk, data).T)
        named = dict(zip(self._outputs, scores, strict=True))
        if isinstance(particles := self.scorer.features.objects, GraphReader) and self._model.level != "graph":
            assert isinstance(data.objects, Graphs)
            return particles.as_lists(chunk, data.objects, self._model.level, named)
        return {name: chunk.for_events(values) for name, values in named.items()}

    def passed(self, chunk: Chunk) -> Columns:
        return {"passed": chunk.for_events(self.cut.passes(chunk))} if self.cut else {}


class _Varied:
    """One variation of one source. The events of another tree are matched to the nominal ones by id."""

    def __init__(self, name: str, spec: dict[str, Any], nominal: _Reader, bind: Callable[[Source], _Reader]) -> None:
        self._name, self._nominal = name, nominal
        self._own = bind(other_tree(nominal.source, spec["tree"])) if spec.get("tree") else nominal
        self._substitution = Substitution(spec.get("columns", {}), self._own.source)
        self.expressions = list(self._substitution.expressions.values()) if self._own is nominal else []
        self.unmatched = 0

    def columns(self, chunk: Chunk, scores: Columns) -> Columns:
        if self._own is self._nominal:
            varied = self._substitution(chunk)
            columns = (
                self._own.scores(varied) if self._own.scorer.feels(self._substitution) else scores
            ) | self._own.passed(varied)
        else:
            ids, table, is_used = self._table
            wanted = self._nominal.ids(chunk)
            place = np.searchsorted(ids, wanted)
            place[(place == len(ids)) | (np.append(ids, np.uint64(0))[place] != wanted)] = len(ids)
            is_used[place] = True
            columns, self.unmatched = (
                {name: values[place] for name, values in table.items()},
                int(np.sum(~is_used[:-1])),
            )
        return {f"{name}__{self._name}": values for name, values in columns.items()}

    @cached_property
    def _table(self) -> tuple[Array, Columns, Array]:
        """The other tree's sorted ids, and its columns, with one more row for an event that it lacks."""
        own, ids, pieces = self._own, [], []
        for chunk in map(self._substitution, own.chunks(list(self._substitution.expressions.values()))):
            ids.append(own.ids(chunk))
            pieces.append(own.scores(chunk) | own.passed(chunk))
        distinct, first, counts = np.unique(np.concatenate(ids), return_index=True, return_counts=True)
        if (counts > 1).any():
            raise InputError(
                f"{own.source.name}: the id {distinct[counts.argmax()]} is there twice, so its events cannot be "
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


def score_chunks(
    trained: Trained, sources: Sequence[Source], request: Request, tell: Callable[[str], None]
) -> Iterator[Columns]:
    """Yield the columns that `apply` writes. Every source is checked before the first is scored."""
    with_id = bool(trained.folds) or all(_has_id(trained, source) for source in sources)
    id_name = str(trained.event_id) if str(trained.event_id).isidentifier() else "event_id"
    keep = [name for name in dict.fromkeys(request.keep) if not (with_id and name == id_name)]
    readers = [_Reader(trained, request, source, with_id) for source in sources]
    kept = [{name: Expression(name, source, "kept column") for name in keep} for source in sources]
    variations = _variations(trained, request, readers, tell)
    dtypes = _kept_dtypes(sources, kept, request.chunk_size) if keep else {}
    ranker = None
    if request.novelty:
        from heplearn.run.novelty import Novelty

        ranker = Novelty(trained)
    jobs = (_Job(reader, copied, variations.pop(0)) for reader, copied in zip(readers, kept, strict=True))
    for results in streamed(
        _Scoring.chunks, jobs, shared(_Scoring(trained, id_name if with_id else None, dtypes, ranker))
    ):
        for result in results:
            if isinstance(result, str):
                tell(result)
            else:
                yield result


class _Job(NamedTuple):
    reader: _Reader
    kept: dict[str, Expression]
    varied: dict[str, _Varied]


@dataclass(frozen=True)
class _Scoring:
    """What all sources share."""

    trained: Trained
    id_name: str | None
    dtypes: dict[str, np.dtype[Any]]
    ranker: Any

    def chunks(self, job: _Job) -> Iterator[Columns | str]:
        """Yield a source's columns, and then any remarks."""
        (reader, kept, varied), trained = job, self.trained
        for chunk in reader.chunks([*kept.values(), *(one for own in varied.values() for one in own.expressions)]):
            data = reader.scorer.features.read(chunk)
            scores = reader.scores(chunk, data)
            columns = scores | reader.passed(chunk)
            columns |= {"trained_on": chunk.for_events(trained.was_seen(data.x))} if "seen" in trained.arrays else {}
            columns |= {"novelty": chunk.for_events(self.ranker.pvalues(data))} if self.ranker else {}
            for own in varied.values():
                columns |= own.columns(chunk, scores)
            if clashes := set(kept).intersection(columns):
                raise InputError(f"cannot keep {listing(clashes)}: `apply` writes a column of that name itself.")
            first = {self.id_name: reader.ids(chunk)} if self.id_name else {}
            yield (
                first
                | {name: _as_type(one.values(chunk.events), self.dtypes[name]) for name, one in kept.items()}
                | columns
            )
        for name, own in varied.items():
            if own.unmatched:
                lost = f"{own.unmatched:,} events of {name!r} have no nominal row"
                yield f"{reader.source.name}: {lost}. For them, score its tree on its own."


def _variations(
    trained: Trained, request: Request, readers: list[_Reader], tell: Callable[[str], None]
) -> list[dict[str, _Varied]]:
    """A variation that none of the files can make, as data cannot, is left out."""
    found: list[dict[str, _Varied]] = [{} for _ in readers]
    for name, spec in ({} if request.nominal else trained.facts.get("variations", {})).items():
        errors = []
        for reader, own in zip(readers, found, strict=True):
            try:
                with context(f"variation {name!r}"):
                    own[name] = _Varied(name, spec, reader, lambda source: _Reader(trained, request, source, True))
            except InputError as error:
                errors.append(error)
        if len(errors) == len(readers):
            tell(f"Left out {errors[0]}")
        elif errors:
            raise InputError(f"{errors[0]} Other files have it. Score these apart, or pass --nominal.")
    return found


def _has_id(trained: Trained, source: Source) -> bool:
    try:
        return bool(trained.event_id and Expression(trained.event_id, source))
    except InputError:
        return False


def _kept_dtypes(
    sources: Sequence[Source], kept: list[dict[str, Expression]], size: int | None
) -> dict[str, np.dtype[Any]]:
    """Look ahead, for a column of integers may turn to floats in a later chunk or file."""
    found: dict[str, list[tuple[bool, np.dtype[Any]]]] = {name: [] for name in kept[0]}
    for source, expressions in zip(sources, kept, strict=True):
        for chunk in chunks_for(source, expressions.values(), size):
            for name, expression in expressions.items():
                values = expression.values(chunk)
                flat = ak.to_numpy(ak.ravel(values)) if is_jagged(values) else values
                found[name].append((len(chunk) > 0, flat.dtype))
    return {
        name: common_dtype(name, [dtype for has_events, dtype in types if has_events] or [types[0][1]])
        for name, types in found.items()
    }


def _as_type(values: Values, dtype: np.dtype[Any]) -> Values:
    return ak.values_astype(values, dtype) if is_jagged(values) else np.ascontiguousarray(values, dtype)
