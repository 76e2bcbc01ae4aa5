"""When the events exceed the memory budget, a study holds a random subset of them, and streams the rest."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from heplearn.arrays import Array, even_chances
from heplearn.events.disk import Spool
from heplearn.events.splits import common_keys, scramble
from heplearn.resources import memory_limit
from heplearn.study.events import event_keys, place_keys

DEFAULT_SHARE = 0.7
_LIBRARIES = 700e6
# What a study needs for an event at its peak: so many copies of its arrays, and splits, scores and figures.
_COPIES, _BYTES_BESIDES = 2.7, 200
_SUBSET_SHARE, _FEWEST, _MOST = 0.25, 20_000, 2_000_000


@dataclass(frozen=True)
class Budget:
    """`folder` takes the cache; by default, that for temporary files does."""

    bytes: float
    folder: Path | None

    @classmethod
    def of(cls, memory: int | None, folder: Path | None) -> "Budget":
        return cls(memory or DEFAULT_SHARE * memory_limit(), folder)

    def most_events(self, arrays: dict[Any, Array]) -> int:
        each = sum(own.itemsize * np.prod(own.shape[1:]) for own in arrays.values())
        return max(int((self.bytes - _LIBRARIES) / (_COPIES * each + _BYTES_BESIDES)), _FEWEST)


def _strata(arrays: dict[Any, Array]) -> Array:
    """Number each pair of sample and label; -1 is for events of weight 0."""
    labels = arrays["y"] if arrays["y"].ndim == 1 else 0
    return np.where(arrays["w"] != 0, arrays["sample"].astype(np.int64) * 1000 + labels, -1)


def _lots(arrays: dict[Any, Array]) -> Array:
    """Rows of one event are drawn together. An id that very many rows have is a filler, which must show in the draw."""
    keys = event_keys(arrays["file"], arrays["entry"], arrays.get("ids"))
    return np.where(np.isin(keys, common_keys(keys)), place_keys(arrays["file"], arrays["entry"]), keys)


class Subset:
    """Small samples and classes are kept whole, and large ones share the remaining room."""

    def __init__(self) -> None:
        self._sizes, self._sums = Counter[int](), Counter[int]()

    def count(self, arrays: dict[Any, Array]) -> None:
        strata, which, sizes = np.unique(_strata(arrays), return_inverse=True, return_counts=True)
        self._sizes.update(dict(zip(strata.tolist(), sizes.tolist(), strict=True)))
        self._sums.update(dict(zip(strata.tolist(), np.bincount(which, arrays["w"]).tolist(), strict=True)))

    def drawn(self, spool: Spool, budget: Budget) -> list[dict[Any, Array]]:
        """Return pieces whose weights keep every yield, with each row's `position` and how many it `stands_for`."""
        strata, pieces, start = np.array(sorted(self._sizes)), [], 0
        sizes, wanted = (np.array([own[stratum] for stratum in strata]) for own in (self._sizes, self._sums))
        sums = np.zeros(len(strata))
        for arrays in spool:
            room = np.clip(_SUBSET_SHARE * budget.most_events(arrays), _FEWEST, _MOST)
            which = np.searchsorted(strata, _strata(arrays))
            chance = (even_chances(sizes * (strata >= 0) + (strata < 0), room) * (strata >= 0))[which]
            rows = np.flatnonzero(scramble(_lots(arrays), 1 << 40) / 2.0**64 < chance)
            pieces.append(
                {key: own[rows] for key, own in arrays.items()}
                | {"position": start + rows, "stands_for": 1 / chance[rows]}
            )
            sums += np.bincount(which[rows], arrays["w"][rows] / chance[rows], len(strata))
            start += len(which)
        exact = np.divide(wanted, sums, out=np.ones_like(sums), where=wanted * sums > 0)
        for piece in pieces:
            factor = piece["stands_for"] * exact[np.searchsorted(strata, _strata(piece))]
            piece |= {key: piece[key] * factor for key in ("w", "train_w") if key in piece}
        return pieces
