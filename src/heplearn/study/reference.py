"""The events that a run keeps, to check exports and new events against, and how its samples were weighted."""

from dataclasses import asdict, dataclass
from typing import Any, Self

import numpy as np

from heplearn.arrays import Array, even_chances
from heplearn.run.config import Config
from heplearn.study.events import Events
from heplearn.study.units import numbered

_MOST_VALUES = 3_000_000
_FEWEST, _MOST = 20_000, 100_000


def reference_arrays(events: Events, held_out: Array, used: Array) -> tuple[dict[str, Array], Array]:
    """Return some of the `used` rows in random order, as arrays and by number, with weights that keep all yields."""
    labels = events.y if events.classes else np.zeros(len(events), np.int16)
    kept, chance = kept_rows(events.sample[used], labels[used], events.x.shape[1])
    rows = used[kept]
    arrays = {"reference": events.x[rows], "weight": events.w[rows] / chance, "label": labels[rows]}
    arrays |= {"sample": events.sample[rows], "held_out": held_out[rows]}
    arrays |= {} if events.ids is None else {"ids": events.ids[rows]}
    arrays |= {} if events.units is None else {"unit": numbered(events.units, rows).astype(np.int32)}
    for i, values in enumerate(events.spectators.values()):
        arrays[f"spectator{i}"] = values[rows].astype(str) if values.dtype == object else values[rows]
    return arrays, rows


def kept_rows(sample: Array, labels: Array, width: int) -> tuple[Array, Array]:
    """Return rows, and the chance that each had. Small samples are kept whole, and large ones share the room left."""
    rng, room = np.random.default_rng(0), int(np.clip(_MOST_VALUES // max(width, 1), _FEWEST, _MOST))
    strata = sample * np.int64(labels.max() + 1) + labels
    _, stratum, sizes = np.unique(strata, return_inverse=True, return_counts=True)
    chance = even_chances(sizes, room)[stratum]
    kept = rng.permutation(np.flatnonzero(rng.random(len(sample)) < chance))
    return kept, chance[kept]


@dataclass(frozen=True)
class Weighing:
    """The events that pass `cut` weigh `weight` times `scale`."""

    weight: str = "1"
    scale: float = 1.0
    cut: str | None = None


@dataclass(frozen=True)
class KnownSample:
    """`files` has each address, with its size in bytes if the scale comes from the files' own sum of weights.

    `rows` counts those of simulation before any cut, and is None for data.
    """

    name: str
    weighing: Weighing
    files: dict[str, int | None]
    rows: int | None

    @property
    def is_data(self) -> bool:
        return self.rows is None

    @classmethod
    def from_facts(cls, facts: dict[str, Any]) -> Self:
        return cls(facts["name"], Weighing(**facts["weighing"]), facts["files"], facts["rows"])


def sample_facts(config: Config, events: Events) -> dict[str, Any]:
    """Return what `check` needs to weight the study's own files as the study did."""
    known = []
    for sample in config.samples:
        total = None if sample.is_data else events.samples[sample.name]
        sizes = {file.path: file.bytes for file in events.files if file.path and sample.xsec}
        files = {address: sizes.get(address) or sizes.get(address.rpartition(":")[0]) for address in sample.files}
        weighing = Weighing(config.weight_of(sample) or "1", total.scale if total else sample.scale, sample.cut)
        known.append(asdict(KnownSample(sample.name, weighing, files, total.events if total else None)))
    return {"samples": known}
