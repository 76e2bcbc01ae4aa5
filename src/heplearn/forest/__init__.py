"""Trees as arrays: the one form in which forests are scored, stored and exported."""

from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

import numpy as np

from heplearn.arrays import Array

LEAF = -1


@dataclass(frozen=True, eq=False)
class Forest:
    """Nodes of all trees, one after another, each parent before its children.

    An event goes right if its float32 value is above `threshold`, or is NaN and `missing_right` is set.
    The forest's output k is the sum of the leaf values of the trees whose `output` is k.
    """

    feature: Array
    threshold: Array
    missing_right: Array
    left: Array
    right: Array
    value: Array
    root: Array
    output: Array

    def __post_init__(self) -> None:
        """Check the structure, for the compiled scorer does not check its indices."""
        nodes, inner = len(self.feature), np.flatnonzero(self.feature != LEAF)
        per_node = (self.feature, self.threshold, self.missing_right, self.left, self.right, self.value)
        if any(array.shape != (nodes,) for array in per_node) or self.output.shape != self.root.shape:
            raise ValueError("the arrays of a forest differ in length")
        children = np.stack([self.left[inner], self.right[inner]])
        once_each = np.array_equal(np.sort(np.append(children, self.root)), np.arange(nodes))
        in_order = len(self.root) and self.root[0] == 0 and (np.diff(self.root) > 0).all()
        if not (once_each and in_order and (children > inner).all()):
            raise ValueError("the nodes of a forest do not form trees")
        in_range = self.feature.min() >= LEAF and 0 <= self.output.min() <= self.output.max() < len(self.root)
        if not in_range or (self.tree[children] != self.tree[inner]).any() or np.isnan(self.threshold).any():
            raise ValueError("an index or a threshold of a forest is out of range")

    @cached_property
    def tree(self) -> Array:
        """The tree that each node belongs to."""
        return np.searchsorted(self.root, np.arange(len(self.feature)), side="right") - 1

    @cached_property
    def outputs(self) -> int:
        return int(self.output.max()) + 1

    @cached_property
    def inputs(self) -> int:
        return int(self.feature.max()) + 1

    def arrays(self) -> dict[str, Array]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def __getstate__(self) -> dict[str, Array]:
        return self.arrays()

    @cached_property
    def _scorer(self) -> Any:
        from heplearn.forest.scoring import Scorer  # Numba is slow to import

        return Scorer(self)

    def __call__(self, x: Array) -> Array:
        if x.shape[1] < self.inputs:
            raise ValueError(f"a forest of {self.inputs} inputs was given {x.shape[1]}")
        return np.asarray(self._scorer(x)) if len(x) else np.empty((0, self.outputs))


def join(forests: list[Forest]) -> Forest:
    """Return one forest with the trees of all."""
    arrays = [forest.arrays() for forest in forests]
    starts = np.cumsum([0, *(len(forest.feature) for forest in forests)], dtype=np.int32)
    for held, start in zip(arrays, starts, strict=False):
        held.update({name: held[name] + start for name in ("left", "right", "root")})
    return Forest(**{name: np.concatenate([held[name] for held in arrays]) for name in arrays[0]})


def floor_float32(values: Array) -> Array:
    """Return the largest float32 at or below each value: float32 inputs compare the same with both."""
    largest = np.finfo(np.float32).max
    rounded = np.clip(values, -largest, largest).astype(np.float32)
    with np.errstate(over="ignore"):
        return np.where(rounded > values, np.nextafter(rounded, np.float32(-np.inf)), rounded)
