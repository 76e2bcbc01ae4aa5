"""What a model takes of an event. This imports no reader, so that a stored run opens quickly."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from heplearn.arrays import Array
from heplearn.events.graphs import Graphs
from heplearn.events.images import Images

Layout = dict[str, Any]
Objects = Images | Graphs


@dataclass
class Feature:
    """An input. Text is fed to models as its position in `categories`. `is_column` if it is no formula.

    A summary has no expression: it is computed from the event's image or particles. A feature that `is_computed`
    is NaN where it is missing, so its values are never taken for sentinels.
    """

    name: str
    expression: str
    categories: list[str] | None = None
    is_column: bool = False
    is_summary: bool = False
    is_computed: bool = False

    def sentinels(self, declared: Sequence[float]) -> Sequence[float]:
        """Return the values that mean "missing" in this feature. The code of a category never does."""
        return () if self.categories or self.is_computed else declared

    def is_gap(self, values: Array, sentinels: Sequence[float]) -> Array:
        return is_missing(values, self.sentinels(sentinels))

    def decoded(self, values: Array) -> Array:
        """Return categories as their text."""
        if self.categories is None:
            return values
        return np.array([*self.categories, ""], object)[np.nan_to_num(values, nan=-1).astype(int)]


@dataclass(frozen=True)
class Data:
    """All that a model may take of some events: their raw features, and maybe their images or graphs."""

    x: Array
    objects: Objects | None = None

    def __len__(self) -> int:
        return len(self.x)

    def __getitem__(self, rows: Array | slice) -> "Data":
        return Data(self.x[rows], None if self.objects is None else self.objects[rows])


def is_missing(values: Array, sentinels: Sequence[float]) -> Array:
    """Mark NaN, infinities and declared sentinels, also in values that were float32 before."""
    with np.errstate(over="ignore"):
        return np.asarray(~np.isfinite(values) | np.isin(values, [*sentinels, *np.array(sentinels, np.float32)]))
