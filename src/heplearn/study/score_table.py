"""The columns of scores.parquet, and its writer."""

from collections.abc import Iterable
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from heplearn.arrays import Array
from heplearn.events.splits import PART_NAMES
from heplearn.run.config import Config
from heplearn.study.events import Events


def _named(codes: Array, names: Any) -> Any:
    import pyarrow as pa

    return pa.DictionaryArray.from_arrays(codes.astype(np.int32), list(names))


def score_columns(events: Events, config: Config, place: Array, scores: dict[str, Array]) -> dict[str, Any]:
    columns = event_columns(events) | ({"fold": place} if config.split.folds else {"part": _named(place, PART_NAMES)})
    columns |= {} if events.in_signal_region is None else {"in_signal_region": events.in_signal_region}
    columns |= events.spectators
    for name, own in scores.items():
        columns.update(zip(events.outputs(name), own.T, strict=True))
    return columns


def write_scores(path: Path, pieces: Iterable[Any]) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    tables = map(pa.table, pieces)
    first = next(tables)
    with pq.ParquetWriter(path, first.schema, use_dictionary=["sample", "file", "part", "label"]) as writer:
        for table in chain([first], tables):
            writer.write_table(table.cast(first.schema))


def event_columns(events: Events) -> dict[str, Any]:
    """Return the columns of scores.parquet that say which event a row is."""
    names, number = np.unique([file.name for file in events.files], return_inverse=True)
    columns = {
        "sample": _named(events.sample, events.samples),
        "file": _named(number[events.file], names.tolist()),
    }
    columns |= (
        {"entry": events.entry}
        | ({} if events.index is None else {"index": events.index})
        | ({} if events.ids is None else {"id": events.ids})
    )
    if events.targets:
        columns |= zip(events.outputs("target"), events.y.T, strict=True)
    elif events.classes:
        columns["label"] = events.y if events.task == "binary" else _named(events.y, events.classes)
    return columns | {"weight": events.w}
