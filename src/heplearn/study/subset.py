"""When the events exceed the memory budget, a study holds a random subset of them, and streams the rest."""

from collections import Counter
from dataclasses import replace
from typing import Any

import numpy as np

from heplearn.arrays import Array, even_chances
from heplearn.events.disk import Spool
from heplearn.events.splits import common_keys, scramble
from heplearn.study.events import Events, event_keys, place_keys


def _strata(arrays: dict[Any, Array]) -> Array:
    """Number each pair of sample and label; -1 is for events of weight 0."""
    labels = arrays["y"] if arrays["y"].ndim == 1 else 0
    return np.where(arrays["w"] != 0, arrays["sample"].astype(np.int64) * 1000 + labels, -1)


def _lots(arrays: dict[Any, Array], known: Events | None) -> Array:
    """Rows of one event are drawn together. An id that very many rows have is a filler, which must show in the draw."""
    names: dict[str, Any] = {name: arrays.get(name) for name in ("file", "entry", "ids", "runs")}
    keys = event_keys(**names) if known is None else replace(known, **names).unit_keys
    return np.where(np.isin(keys, common_keys(keys)), place_keys(arrays["file"], arrays["entry"]), keys)


class Subset:
    """Small samples and classes are kept whole, and large ones share the remaining room."""

    def __init__(self) -> None:
        self._sizes, self._sums = Counter[int](), Counter[int]()

    def count(self, arrays: dict[Any, Array]) -> None:
        strata, which, sizes = np.unique(_strata(arrays), return_inverse=True, return_counts=True)
        self._sizes.update(dict(zip(strata.tolist(), sizes.tolist(), strict=True)))
        self._sums.update(dict(zip(strata.tolist(), np.bincount(which, arrays["w"]).tolist(), strict=True)))

    def drawn(self, spool: Spool, room: float, known: Events | None = None) -> list[dict[Any, Array]]:
        """Draw about `room` rows, each with its `position` and how many it `stands_for`. Weights keep every yield.

        The copies that are `known` are drawn together.
        """
        strata, pieces, start = np.array(sorted(self._sizes)), [], 0
        sizes, wanted = (np.array([own[stratum] for stratum in strata]) for own in (self._sizes, self._sums))
        sums = np.zeros(len(strata))
        for arrays in spool:
            which = np.searchsorted(strata, _strata(arrays))
            chance = (even_chances(sizes * (strata >= 0) + (strata < 0), room) * (strata >= 0))[which]
            rows = np.flatnonzero(scramble(_lots(arrays, known), 1 << 40) / 2.0**64 < chance)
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
