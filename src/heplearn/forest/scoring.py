"""Scores a block of events at a time, without branches.

Walking a tree event by event mispredicts a branch at every other level. Here each value is first replaced
by its rank among its feature's thresholds, which fits a byte. Each split then passes over the whole block
and relabels the events that it sends right, so the processor handles up to 64 events an instruction.
"""

from typing import TYPE_CHECKING

import numba
import numpy as np

from heplearn.arrays import Array

if TYPE_CHECKING:
    from heplearn.forest import Forest

_BLOCK = 1024


class Scorer:
    def __init__(self, forest: "Forest") -> None:
        inner = np.flatnonzero(forest.feature >= 0)
        # A lane is a feature with one rule for missing values.
        lanes, lane = np.unique(2 * forest.feature[inner] + forest.missing_right[inner], return_inverse=True)
        values, by_value = np.unique(forest.threshold[inner], return_inverse=True)
        pairs, by_pair = np.unique(lane * len(values) + by_value, return_inverse=True)
        pair_lane, pair_value = np.divmod(pairs, max(len(values), 1))
        pair_rank = np.arange(len(pairs)) - np.searchsorted(pair_lane, pair_lane)
        most_ranks = int(pair_rank.max(initial=0)) + 1
        edges = np.full((len(lanes), 1 << most_ranks.bit_length()), np.inf, np.float32)
        edges[pair_lane, pair_rank] = values[pair_value]

        # A left child keeps its parent's label, and a right child gets the number of the split.
        first_split = np.searchsorted(inner, np.append(forest.root, len(forest.feature)))
        label, heir = np.zeros(len(forest.feature), np.int64), np.arange(len(forest.feature))
        label[forest.right[inner]] = np.arange(len(inner)) - first_split[forest.tree[inner]] + 1
        heir[forest.left[inner]] = inner
        while not np.array_equal(heir, further := heir[heir]):
            heir = further
        label = label[heir]
        leaves = np.flatnonzero(forest.feature < 0)
        leaf_values = np.empty(len(leaves))
        leaf_values[first_split[forest.tree[leaves]] + forest.tree[leaves] + label[leaves]] = forest.value[leaves]

        small = np.uint8 if max(most_ranks, label.max()) < 256 else np.uint32
        splits = np.stack([pair_rank[by_pair], label[inner], label[forest.right[inner]]], axis=1)
        self._outputs = forest.outputs
        self._tables = (
            lanes.astype(np.int64), edges, lane.astype(np.int64), np.ascontiguousarray(splits, small),
            first_split, leaf_values, forest.output.astype(np.int64),
        )  # fmt: skip

    def __call__(self, x: Array) -> Array:
        x = np.require(x, np.float32, ["C", "W"])
        lanes, _, _, splits, *_ = self._tables
        result = np.zeros((self._outputs, len(x)))
        ranks = _aligned(len(lanes) + 1, splits.dtype)
        _score(x, *self._tables, ranks[1:], ranks[0], result)
        return result.T


def _aligned(rows: int, dtype: np.dtype[np.generic]) -> Array:
    """Rows that start on a cache line, so that no vector load straddles two."""
    raw = np.empty(rows * _BLOCK * dtype.itemsize + 64, np.uint8)
    start = -raw.ctypes.data % 64
    return raw[start : start + len(raw) - 64].view(dtype).reshape(rows, _BLOCK)


@numba.njit(cache=True, nogil=True)  # type: ignore[untyped-decorator]
def _score(
    x: Array,
    lanes: Array,
    edges: Array,
    lane_of_split: Array,
    splits: Array,
    first_split: Array,
    leaf_values: Array,
    output: Array,
    ranks: Array,
    labels: Array,
    result: Array,
) -> None:
    column, found = np.empty(_BLOCK, np.float32), np.empty(_BLOCK, np.uint32)
    for start in range(0, len(x), _BLOCK):
        count = min(_BLOCK, len(x) - start)
        for lane in range(len(lanes)):
            own, step = edges[lane], np.uint32(edges.shape[1] >> 1)
            for i in range(count):
                column[i], found[i] = x[start + i, lanes[lane] >> 1], 0
            while step:  # a binary search for all events at once
                for i in range(count):
                    found[i] += step * (column[i] > own[np.uint32(found[i] + step - 1)])
                step = np.uint32(step >> 1)
            missing = (edges.shape[1] - 1) * (lanes[lane] & 1)
            for i in range(count):
                ranks[lane, i] = found[i] if column[i] == column[i] else missing
        for tree in range(len(output)):
            for i in range(count):
                labels[i] = 0
            for split in range(first_split[tree], first_split[tree + 1]):
                lane = lane_of_split[split]
                cut, parent, child = splits[split, 0], splits[split, 1], splits[split, 2]
                for i in range(count):
                    # A child's label is above its parent's, so max() relabels without a masked store.
                    labels[i] = max(
                        labels[i],
                        child if (labels[i] == parent) & (ranks[lane, i] > cut) else parent ^ parent,
                    )
            values, sums = leaf_values[first_split[tree] + tree :], result[output[tree], start:]
            for i in range(count):
                sums[i] += values[labels[i]]
