"""Takes out of a study's books what could tell how many events are hidden."""

from collections.abc import Collection

from heplearn.events.formats import split_table
from heplearn.run.config import Config
from heplearn.study.events import Events

_NO_ENTRY = -1


def conceal_counts(config: Config, events: Events, blind_samples: Collection[str]) -> None:
    """Blank the sizes of the blind samples' files, friends included, whichever sample reads them.

    A sample that trains on some of those events, such as a sideband, also loses its entry numbers and its totals
    before the cut.
    """
    paths = {file.path for file in events.files if file.sample in blind_samples}
    tables = {table for sample in config.samples if sample.name in blind_samples for table in sample.files}
    tables = {table for table in tables if split_table(table)[0] in paths}  # those in memory all have one name
    sidebands = [
        sample.name
        for sample in config.simulated
        if sample.name not in blind_samples and tables.intersection(sample.files)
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
