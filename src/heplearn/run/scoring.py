"""Scores files with a stored run: one row out for each row in, in order, a chunk at a time."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import awkward as ak
import numpy as np

from heplearn.arrays import Array
from heplearn.cluster import shared, streamed
from heplearn.errors import InputError, context, listing
from heplearn.events.expression import Expression, lists
from heplearn.events.select import chunks_for, common_dtype
from heplearn.events.source import Source, Values, is_jagged
from heplearn.run.score_columns import Columns, Request, ScoreReader
from heplearn.run.trained import Trained
from heplearn.run.variation_scope import is_data, require_sample, varied_cuts
from heplearn.run.varied_columns import Varied

__all__ = ["Request", "score_chunks"]


def score_chunks(
    trained: Trained, sources: Sequence[Source], request: Request, tell: Callable[[str], None]
) -> Iterator[Columns]:
    """Yield the columns that `apply` writes. Every source is checked before the first is scored."""
    with_id = bool(trained.folds) or all(_has_id(trained, source) for source in sources)
    id_name = str(trained.event_id) if str(trained.event_id).isidentifier() else "event_id"
    keep = [name for name in dict.fromkeys(request.keep) if not (with_id and name == id_name)]
    readers = [ScoreReader(trained, request, source, with_id) for source in sources]
    kept = [{name: Expression(name, reader.source, "kept column") for name in keep} for reader in readers]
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


@dataclass(frozen=True)
class _Job:
    reader: ScoreReader
    kept: dict[str, Expression]
    varied: list[Varied]


@dataclass(frozen=True)
class _Scoring:
    """What all sources share."""

    trained: Trained
    id_name: str | None
    dtypes: dict[str, np.dtype[Any]]
    ranker: Any

    def chunks(self, job: _Job) -> Iterator[Columns | str]:
        """Yield a source's columns, and then any remarks."""
        reader, trained = job.reader, self.trained
        for chunk in reader.chunks([*job.kept.values(), *(one for varied in job.varied for one in varied.needs)]):
            data = reader.scorer.features.read(chunk)
            routes = reader.scorer.routes(chunk, data)
            nominal = reader.scores(chunk, data, routes) | reader.passed(chunk, chunk)
            columns = dict(nominal)
            columns |= {"trained_on": chunk.for_events(trained.was_seen(data.x))} if "seen" in trained.arrays else {}
            columns |= {"novelty": chunk.for_events(self.ranker.pvalues(data))} if self.ranker else {}
            for varied in job.varied:
                columns |= varied.columns(chunk, routes, nominal)
            if clashes := set(job.kept).intersection(columns):
                raise InputError(f"cannot keep {listing(clashes)}: `apply` writes a column of that name itself.")
            first = {self.id_name: reader.ids(chunk)} if self.id_name else {}
            kept = {name: _as_type(one.copied(chunk.events), self.dtypes[name]) for name, one in job.kept.items()}
            yield first | kept | columns
        for varied in job.varied:
            if varied.unmatched:
                lost = f"{varied.unmatched:,} events of {varied.name!r} have no nominal row"
                yield f"{reader.source.name}: {lost}. For them, score its tree on its own."


def _variations(
    trained: Trained, request: Request, readers: list[ScoreReader], tell: Callable[[str], None]
) -> list[list[Varied]]:
    """A variation that none of the files can make is left out, and so are all for data."""
    facts, found = trained.facts, [list[Varied]() for _ in readers]
    require_sample(facts, request.sample)
    variations = {} if request.nominal else facts.get("variations", {})
    if variations and all(is_data(facts, reader.source, request.sample) for reader in readers):
        tell(f"Left out variation {listing(variations)}: data is never varied.")
        return found
    for name, spec in variations.items():
        errors = []
        for reader, of_source in zip(readers, found, strict=True):
            try:
                with context(f"variation {name!r}"):
                    changes_scores = spec.get("columns") or spec.get("tree")
                    cuts = varied_cuts(facts, name, reader.source, request.sample) if changes_scores else []
                    of_source.append(Varied(trained, name, reader, cuts))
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
    found: dict[str, list[Array]] = {name: [] for name in kept[0]}
    depths: dict[str, int] = {}
    for source, expressions in zip(sources, kept, strict=True):
        for chunk in chunks_for(source, expressions.values(), size):
            for name, expression in expressions.items():
                values = expression.copied(chunk)
                if len(values) and depths.setdefault(name, values.ndim) != values.ndim:
                    raise InputError(
                        f"{source.name}: cannot keep {name!r}, for it is not a list in all files, or not of one depth. "
                        "Score these files apart."
                    )
                flat = ak.to_numpy(ak.ravel(values)) if is_jagged(values) else values
                is_whole = len(flat) and flat.dtype.kind in "iu"
                found[name].append(flat[[flat.argmin(), flat.argmax()]] if is_whole else flat[:1].copy())
    return {name: _dtype_of_all(name, extremes) for name, extremes in found.items()}


def _dtype_of_all(name: str, extremes: list[Array]) -> np.dtype[Any]:
    dtype = common_dtype(name, [values.dtype for values in extremes if len(values)] or [extremes[0].dtype])
    if dtype != np.uint64 or all((values >= 0).all() for values in extremes):
        return dtype
    if any((values >= 2**63).any() for values in extremes if values.dtype == np.uint64):
        raise InputError(
            f"cannot keep {name!r}: no integer holds both its negative values and those above 2**63. Score these "
            "files apart."
        )
    return np.dtype(np.int64)


def _as_type(values: Values, dtype: np.dtype[Any]) -> Values:
    if not is_jagged(values):
        return np.ascontiguousarray(values, dtype)
    return lists.elementwise(lambda flat: flat.astype(object if dtype.kind == "U" else dtype, copy=False), values)
