"""Learns the mean sign of weights from images or graphs, whose patterns a few summaries cannot show."""

from dataclasses import replace

import numpy as np

from heplearn.arrays import Array
from heplearn.events.graphs import Graphs, Level
from heplearn.events.inputs import Data
from heplearn.models.base import Model
from heplearn.models.options import AUTO
from heplearn.models.problem import Part, Problem
from heplearn.models.signs import MeanSign, learn_signs, sign_folds

_FEWEST_IN_A_HALF = 20
_NEGLIGIBLE_SHARE = 0.005  # of a class's absolute weight
_SUREST = 1 - 1e-4


def learn_signs_by_network(
    model: Model, data: Data, events: Part, with_target: bool, seed: int, units: Array | None
) -> MeanSign:
    """A network like `model` learns the signs of each half of the events from the other half.

    Its logits are combined with those from the table of summaries, which is all that counts if it finds nothing.
    """
    from sklearn.linear_model import LogisticRegression

    by_table, size = learn_signs(events, with_target, seed), np.abs(events.w)
    half = sign_folds(events.rows if units is None else units[events.rows], seed, 2)
    is_negligible = size @ (events.w < 0) < _NEGLIGIBLE_SHARE * size.sum()
    if is_negligible or np.bincount(half, minlength=2).min() < _FEWEST_IN_A_HALF:
        return by_table
    data = _with_targets(data, getattr(model, "level", "graph"), events) if with_target else data
    signs = Part(events.table, events.rows, (events.w > 0).astype(np.intp), size / size.mean())
    logits = np.column_stack([2 * np.arctanh(by_table(events).clip(-_SUREST, _SUREST)), np.zeros(len(events))])
    for k in (0, 1):
        problem = Problem("binary", 1, signs[half != k], held := signs[half == k], data=data)
        learner = model.seeded_copy(seed + k).set_params(loss="logistic", patience=AUTO).learn(problem)
        logits[half == k, 1] = learner.learnt_on(problem, held)[:, 0]
    combined = LogisticRegression().fit(logits, signs.y, signs.w)
    by_row = np.ones(len(events.table))
    by_row[events.rows] = np.tanh(combined.decision_function(logits) / 2)
    return lambda part: by_row[part.rows]


def _with_targets(data: Data, level: Level, events: Part) -> Data:
    """Make the targets further features of their events, nodes or edges."""
    targets = np.full((len(events.table), events.y.shape[1]), np.nan, np.float32)
    targets[events.rows] = events.y
    if not isinstance(graphs := data.objects, Graphs) or level == "graph":
        return replace(data, x=np.hstack([data.x, targets]))
    if level == "node":
        return replace(data, objects=replace(graphs, nodes=np.hstack([graphs.nodes, targets])))
    return replace(data, objects=replace(graphs, edges=np.hstack([graphs.edges, targets])))
