"""The events that a run keeps, to check exports and new events against."""

import numpy as np

from heplearn.arrays import Array, even_chances
from heplearn.study.events import Events

_MOST_VALUES = 3_000_000
_FEWEST, _MOST = 20_000, 100_000


def reference_arrays(events: Events, held_out: Array, used: Array) -> tuple[dict[str, Array], Array]:
    """Return some of the `used` rows in random order, as arrays and by number, with weights that keep all yields.

    Small samples are kept whole, and large ones share the remaining room.
    """
    rng, room = np.random.default_rng(0), int(np.clip(_MOST_VALUES // max(events.x.shape[1], 1), _FEWEST, _MOST))
    labels = events.y if events.classes else np.zeros(len(events), np.int16)
    _, stratum, sizes = np.unique(
        events.sample[used] * np.int64(labels.max() + 1) + labels[used], return_inverse=True, return_counts=True
    )
    chance = even_chances(sizes, room)[stratum]
    kept = rng.permutation(np.flatnonzero(rng.random(len(used)) < chance))
    rows = used[kept]
    arrays = {"reference": events.x[rows], "weight": events.w[rows] / chance[kept], "label": labels[rows]}
    arrays |= {"sample": events.sample[rows], "held_out": held_out[rows]}
    arrays |= {} if events.ids is None else {"ids": events.ids[rows]}
    for i, values in enumerate(events.spectators.values()):
        arrays[f"spectator{i}"] = values[rows].astype(str) if values.dtype == object else values[rows]
    return arrays, rows
