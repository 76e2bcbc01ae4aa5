"""Scores files with a stored run: one row out for each row in, in order, a chunk at a time."""

from collections.abc import Iterator, Sequence
from typing import Any

import awkward as ak
import numpy as np

from heplearn.errors import InputError, listing
from heplearn.events.expression import Expression
from heplearn.events.features import FeatureReader
from heplearn.events.graphs import Graphs
from heplearn.events.objects import GraphReader
from heplearn.events.select import chunks_for, common_dtype, event_ids
from heplearn.events.source import Chunk, Source, Values, is_jagged
from heplearn.run.store import Trained


class _Reader:
    """All that scoring evaluates on one source."""

    def __init__(
        self,
        trained: Trained,
        inputs: int,
        source: Source,
        keep: Sequence[str],
        cut: str | None,
        with_id: bool,
    ) -> None:
        self.source = source
        self.features = FeatureReader(trained.features[:inputs], source, trained.missing, layout=trained.layout)
        self.kept = {name: Expression(name, source, "kept column") for name in keep}
        self.event_id = self.cut = None
        try:
            hint = "The model has folds, and needs the event id to pick the one that never saw the event."
            self.event_id = Expression(str(trained.event_id), source, "event id") if with_id else None
            hint = "To mark events by another cut, or by none, pass --cut EXPRESSION or --cut 1."
            self.cut = Expression(cut, source, "cut") if cut else None
        except InputError as error:
            raise InputError(f"{error} {hint}") from None

    def chunks(self, size: int | None) -> Iterator[Chunk]:
        used = [*self.features.expressions, *self.kept.values(), self.event_id, self.cut]
        return chunks_for(self.source, used, size or self.features.chunk_size)


def score_chunks(
    trained: Trained,
    sources: Sequence[Source],
    model: str | None = None,
    keep: Sequence[str] = (),
    cut: str | None = None,
    size: int | None = None,
    novelty: bool = False,
) -> Iterator[dict[str, Values]]:
    """Yield the columns that `apply` writes. Every source is checked before the first is scored."""
    stored, cut = trained.model(model), cut or trained.cut
    with_id = bool(trained.folds) or all(_has_id(trained, source) for source in sources)
    id_name = trained.event_id if str(trained.event_id).isidentifier() else "event_id"
    keep = [name for name in dict.fromkeys(keep) if not (with_id and name == id_name)]
    seen = trained.arrays.get("seen")
    written = [*trained.outputs, *["passed"] * bool(cut), *["trained_on"] * (seen is not None), *["novelty"] * novelty]
    if clashes := set(keep).intersection(written):
        raise InputError(f"cannot keep {listing(clashes)}: `apply` writes a column of that name itself.")
    readers = [_Reader(trained, stored.inputs, source, keep, cut, with_id) for source in sources]
    dtypes = _kept_dtypes(readers, size) if keep else {}
    ranker = None
    if novelty:
        from heplearn.run.novelty import Novelty

        ranker = Novelty(trained)
    for reader in readers:
        for chunk in reader.chunks(size):
            data = reader.features.read(chunk)
            ids = event_ids(reader.event_id, chunk) if reader.event_id else None
            columns: dict[str, Values] = {} if ids is None else {str(id_name): ids}
            columns |= {name: _as_type(kept.values(chunk), dtypes[name]) for name, kept in reader.kept.items()}
            scores = np.ascontiguousarray(stored.score(data.x, ids, data.objects).T, np.float64)
            named = dict(zip(trained.outputs, scores, strict=True))
            if isinstance(particles := reader.features.objects, GraphReader) and stored.level != "graph":
                assert isinstance(data.objects, Graphs)
                named = particles.as_lists(chunk, data.objects, stored.level, named)
            columns |= named
            if reader.cut:
                columns["passed"] = reader.cut.passes(chunk)
            if seen is not None:
                columns["trained_on"] = trained.was_seen(data.x)
            if ranker:
                columns["novelty"] = ranker.pvalues(data)
            yield columns


def _has_id(trained: Trained, source: Source) -> bool:
    try:
        return bool(trained.event_id and Expression(trained.event_id, source))
    except InputError:
        return False


def _kept_dtypes(readers: Sequence[_Reader], size: int | None) -> dict[str, np.dtype[Any]]:
    """Look ahead, for a column of integers may turn to floats in a later chunk or file."""
    found: dict[str, list[tuple[bool, np.dtype[Any]]]] = {name: [] for name in readers[0].kept}
    for reader in readers:
        for chunk in chunks_for(reader.source, reader.kept.values(), size):
            for name, kept in reader.kept.items():
                values = kept.values(chunk)
                flat = ak.to_numpy(ak.ravel(values)) if is_jagged(values) else values
                found[name].append((len(chunk) > 0, flat.dtype))
    return {
        name: common_dtype(name, [dtype for has_events, dtype in types if has_events] or [types[0][1]])
        for name, types in found.items()
    }


def _as_type(values: Values, dtype: np.dtype[Any]) -> Values:
    return ak.values_astype(values, dtype) if is_jagged(values) else np.ascontiguousarray(values, dtype)
