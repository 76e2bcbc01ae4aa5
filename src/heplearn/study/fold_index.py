"""What a run keeps to find an event's fold when its id is only a position."""

import numpy as np

from heplearn.arrays import Array
from heplearn.events.positions import are_positions, continuous_columns, fold_index, rough_index, rough_keys, uses_entry
from heplearn.events.splits import fold_numbers, row_keys
from heplearn.run.config import Config
from heplearn.study.events import Events


def fold_index_of(events: Events, config: Config) -> dict[str, Array]:
    """Return arrays for `Trained`; none if the ids can be trusted in any file."""
    events = events.whole or events
    if not config.split.folds or events.ids is None:
        return {}
    if not are_positions(config.event_id, events.ids, events.file, events.entry):
        return {}
    columns = continuous_columns(events.x[:, : len(events.features) * uses_entry(config.event_id)])
    keys, rough, folds = [], [], []
    for chunk in events.chunks() if events.everything else [events]:
        assert chunk.ids is not None
        keys.append(row_keys(chunk.x[:, : len(events.features)]))
        rough += [rough_keys(chunk.x[:, columns])] if len(columns) else []
        folds.append(fold_numbers(chunk.ids, config.split.folds))
    index = fold_index(np.concatenate(keys), np.concatenate(folds))
    return index | (rough_index(columns, np.concatenate(rough), np.concatenate(folds)) if rough else {})
