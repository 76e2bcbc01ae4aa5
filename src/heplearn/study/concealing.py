"""Takes out of a study's books what could tell how many events are hidden."""

from collections.abc import Collection, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from heplearn.events.formats import split_table
from heplearn.run.folder import SCORES
from heplearn.study.score_table import write_scores

_NO_ENTRY = -1


def sharing_tables_in_memory(samples: Sequence[Any], blind: Sequence[Any]) -> list[str]:
    """Name the samples that hold a table of a blind one. Once a study is open, all such tables have one name."""
    tables = {id(table) for sample in blind for table in sample.files if not isinstance(table, str | PathLike)}
    return [sample.name for sample in samples if tables.intersection(map(id, sample.files))]


def conceal_counts(results: Any, blind_samples: Collection[str], sharing: Collection[str] = ()) -> None:
    """Blank the sizes of the blind samples' files, friends included, whichever sample reads them.

    A sample that trains on some of those events, such as a sideband, also loses its entry numbers and its totals
    before the cut.
    """
    config, events = results.config, results.events
    paths = {file.path for file in events.files if file.sample in blind_samples}
    tables = {table for sample in config.samples if sample.name in blind_samples for table in sample.files}
    tables = {table for table in tables if split_table(table)[0] in paths}  # those in memory all have one name
    sidebands = [
        sample.name
        for sample in config.simulated
        if sample.name not in blind_samples and (sample.name in sharing or tables.intersection(sample.files))
    ]
    for file in events.files:
        file.bytes = None if file.path in paths else file.bytes
        file.entries = None if file.sample in (*blind_samples, *sidebands) else file.entries
    for name in set(blind_samples).intersection(events.samples):  # its last digits follow the borders of chunks
        total = events.samples[name]
        total.sum_weights_before_cut = float(f"{total.sum_weights_before_cut:.10g}")
    for name in sidebands:
        total = events.samples[name]
        total.events, total.sum_weights_before_cut = total.passed, total.sum_weights
        events.entry[events.sample == list(events.samples).index(name)] = _NO_ENTRY
    if sidebands and (totals := getattr(results, "totals", None)):
        _blank_entries(totals.scratch.path / SCORES, sidebands)


def _blank_entries(scores: Path, samples: list[str]) -> None:
    """Rewrite a table of scores that is too large for memory."""
    import pyarrow.parquet as pq

    def blanked(batch: Any) -> dict[str, Any]:
        columns = dict(zip(batch.schema.names, batch.columns, strict=True))
        is_blind = np.isin(columns["sample"].to_pylist(), samples)
        return columns | {"entry": np.where(is_blind, _NO_ENTRY, columns["entry"])}

    numbered = scores.rename(scores.with_suffix(".numbered"))
    with pq.ParquetFile(numbered) as file:
        write_scores(scores, map(blanked, file.iter_batches()))
    numbered.unlink()
