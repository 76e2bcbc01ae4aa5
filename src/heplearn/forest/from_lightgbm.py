"""Turns a LightGBM model into a Forest."""

import re

import numpy as np

from heplearn.arrays import Array
from heplearn.forest import LEAF, Forest, floor_float32

_DEFAULT_LEFT, _SAW_NAN = 2, 8


def from_lightgbm(model_text: str, outputs: int, first_output: int = 0) -> Forest:
    """Read `Booster.model_to_string()` of a model with numerical splits.

    Where training saw no missing value, one goes the way that most training events went.
    """

    def field(name: str, dtype: type = np.int32) -> Array:
        return np.array(" ".join(re.findall(rf"\n{name}=(.*)", model_text)).split(), dtype)

    leaves = field("num_leaves")
    splits = leaves - 1
    root = (np.cumsum(leaves + splits) - leaves - splits).astype(np.int32)
    nodes = int(np.sum(leaves + splits))
    # Each tree holds its splits, in the order that they were made, and then its leaves.
    is_split = np.repeat(np.tile([True, False], len(leaves)), np.column_stack([splits, leaves]).ravel())

    def spread(at_splits: Array, at_leaves: Array | float) -> Array:
        values = np.empty(nodes, at_splits.dtype)
        values[is_split], values[~is_split] = at_splits, at_leaves
        return values

    first_split, first_leaf = np.repeat(root, splits), np.repeat(root + splits, splits)
    left, right = (
        np.where(child >= 0, first_split + child, first_leaf + ~child)
        for child in (field("left_child"), field("right_child"))
    )
    events, flags = spread(field("internal_count"), field("leaf_count")), field("decision_type")
    missing_right = np.where(flags & _SAW_NAN, flags & _DEFAULT_LEFT == 0, events[right] > events[left])
    return Forest(
        feature=spread(field("split_feature"), LEAF),
        threshold=spread(floor_float32(field("threshold", np.float64)), 0),
        missing_right=spread(missing_right, False),
        left=spread(left, 0),
        right=spread(right, 0),
        value=spread(np.zeros(len(left)), field("leaf_value", np.float64)),
        root=root,
        output=(first_output + np.arange(len(root)) % outputs).astype(np.int32),
    )
