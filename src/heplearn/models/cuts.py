"""Rectangular cuts: a sequence of ever tighter boxes, so that any cut on the score is one box."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import isotonic_regression
from scipy.special import logit

from heplearn.arrays import Array
from heplearn.errors import InputError
from heplearn.forest import LEAF, Forest, floor_float32
from heplearn.models.base import Classifier
from heplearn.models.problem import Part, Problem
from heplearn.program import Node, apply

_BINS = 200
_SLICE = 0.03  # of the weight in the box
_MOST_STEPS = 250
_NEW_BOUND_COST = 1.5  # standard errors: a bound that the box lacks must earn its place


class Step(NamedTuple):
    """Events must lie on this `side` of `value`: ">" or "<"; or, with side "present", have a value."""

    feature: int
    side: str
    value: float


@dataclass(eq=False, repr=False, kw_only=True)
class CutsClassifier(Classifier):
    """Tightens one bound at a time, always removing the slice that is poorest in signal (as in PRIM).

    An event's score is the signal purity of the slice that removes it. `expression` gives the box.
    """

    def _learn(self, problem: Problem, x: Node) -> Node:
        if problem.task != "binary":
            raise InputError("Only binary classification is supported by rectangular cuts.")
        events = problem.train.sample()
        self._has_gaps = np.asarray(~np.isfinite(events.x).all(axis=0))
        self.steps_, signal, total = _peel(events)
        prior = problem.priors[1]
        purity = isotonic_regression((signal + prior) / (total + 1), weights=total + 1).x
        # Pooled slices are kept in order by a small rise, so that each box has a score of its own.
        self._levels = logit(purity) + 1e-3 * np.arange(len(purity))
        return apply("forest", x.filled(np.float32("nan")), **self._chain(self._levels).arrays())

    def _chain(self, logits: Array) -> Forest:
        """Node 2i tests step i; node 2i + 1 is the leaf of the events that fail it."""
        count = len(self.steps_)
        feature, value = np.full(2 * count + 1, LEAF, np.int32), np.zeros(2 * count + 1)
        threshold, missing_right = np.zeros(len(value), np.float32), np.zeros(len(value), bool)
        left, right = np.zeros((2, len(value)), np.int32)
        for i, step in enumerate(self.steps_):
            node, passes_right = 2 * i, step.side == ">"
            gaps_pass = step.side != "present" and self._has_gaps[step.feature]
            feature[node], threshold[node] = step.feature, floor_float32(np.array(step.value))
            missing_right[node] = passes_right == gaps_pass
            left[node], right[node] = (node + 1, node + 2) if passes_right else (node + 2, node + 1)
        value[1::2], value[-1] = logits[:-1], logits[-1]
        return Forest(feature, threshold, missing_right, left, right, value, *np.zeros((2, 1), np.int32))

    def box(self, score: float) -> list[Step]:
        """Return the bounds that select the events with a signal probability of at least `score`."""
        count = min(int(np.sum(self._levels < logit(score) - 1e-9)), len(self.steps_))
        return sorted({(step.feature, step.side): step for step in self.steps_[:count]}.values())

    def expression(self, score: float = 0.5, names: Sequence[str] | None = None, missing: Sequence[Any] = ()) -> str:
        """Write `box(score)` as a selection for ROOT or heplearn.

        `missing` has the data's sentinels, or a list of them for each feature.
        """
        names = names or list(getattr(self, "feature_names_in_", (f"x{i}" for i in range(self.n_features_in_))))
        box, terms = self.box(score), []
        for feature in sorted({step.feature for step in box}):
            name, own = names[feature], [step for step in box if step.feature == feature]
            bounds = [f"{name} {step.side} {step.value!r}" for step in own if step.side != "present"]
            sentinels = missing[feature] if len(missing) and np.ndim(missing[0]) else missing
            if not self._has_gaps[feature]:
                terms += bounds
            elif len(bounds) < len(own):
                terms += [f"TMath::Finite({name})", *(f"{name} != {value:g}" for value in sentinels), *bounds]
            else:
                gaps = [f"!TMath::Finite({name})", *(f"{name} == {value:g}" for value in sentinels)]
                terms.append(f"({' || '.join(gaps)} || ({' && '.join(bounds)}))")
        return " && ".join(terms) or "1"

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags


def _round_between(low: float, high: float) -> float:
    """Return a short decimal well inside the interval, so that the printed cut is the cut."""
    middle = (low + high) / 2
    return next(
        cut for digits in range(1, 18) if abs((cut := float(f"{middle:.{digits}g}")) - middle) <= (high - low) / 4
    )


def _edges(values: Array) -> Array:
    values = np.sort(values[np.isfinite(values)]).astype(float)
    distinct = np.unique(values)
    if len(distinct) <= _BINS:
        return np.array([_round_between(*pair) for pair in pairwise(distinct)])
    levels = np.concatenate(
        [np.linspace(0, 1, _BINS - 20), np.geomspace(1e-4, 5e-3, 10), 1 - np.geomspace(1e-4, 5e-3, 10)]
    )
    marks = np.unique(np.quantile(values, levels, method="nearest"))
    cuts = np.array([_round_between(*pair) for pair in pairwise(marks)])
    for i in np.flatnonzero(
        np.isin(cuts.astype(np.float32), distinct)
    ):  # never on a value, where rounding would decide
        place = np.searchsorted(distinct, np.float32(cuts[i]))
        cuts[i] = _round_between(*distinct[place : place + 2])
    return np.unique(cuts)


def _peel(events: Part) -> tuple[list[Step], Array, Array]:
    """Return the steps, and the signal and total weight of each slice and of the last box."""
    x = events.x
    edges = [_edges(column) for column in x.T]
    bins = np.column_stack(
        [np.where(np.isfinite(c), np.searchsorted(e, c), _BINS) for e, c in zip(edges, x.T, strict=True)]
    )
    w = events.w / np.mean(events.w, dtype=float)

    def sums(rows: Array) -> Array:
        """Signal weight, weight, squared weight and events: by feature and bin, with gaps in the last."""
        cells = (bins[rows] + np.arange(x.shape[1]) * (_BINS + 1)).ravel()
        terms = (w[rows] * events.y[rows], w[rows], w[rows] ** 2, np.ones(len(rows)))
        size = x.shape[1] * (_BINS + 1)
        return np.array([np.bincount(cells, np.repeat(term, x.shape[1]), size) for term in terms]).reshape(
            4, x.shape[1], -1
        )

    inside = np.arange(len(x))
    held, is_open = sums(inside), np.zeros((3, x.shape[1]), bool)
    steps, slices = list[Step](), []
    usable = np.arange(_BINS) < np.array([len(own) for own in edges])[:, None]
    while len(steps) < _MOST_STEPS and (choice := _best_slice(held, usable, is_open)):
        side, feature, place = choice
        column = bins[inside, feature]
        fails = (column <= place, (column > place) & (column < _BINS), column == _BINS)[side]
        removed = sums(inside[fails])
        steps.append(Step(feature, (">", "<", "present")[side], np.inf if side == 2 else float(edges[feature][place])))
        slices.append(removed[:2, 0].sum(axis=1))
        held, inside, is_open[side, feature] = held - removed, inside[~fails], True
    signal, total = np.array([*slices, held[:2, 0].sum(axis=1)]).T
    return steps, np.clip(signal, 0, total), total


def _best_slice(held: Array, usable: Array, is_open: Array) -> tuple[int, int, int] | None:
    """Return the side (below, above or gaps), the feature and the edge of the slice to remove."""
    box = held[:, 0].sum(axis=1)
    purity = box[0] / box[1]
    if box[3] < 20 or not 1e-9 < purity < 1 - 1e-9:
        return None
    below = np.cumsum(held[..., :_BINS], axis=2)
    gaps = np.broadcast_to(held[..., _BINS:], below.shape)
    signal, weight, squares, count = np.stack([below, below[..., -1:] - below, gaps], axis=1)
    allowed = (count >= 5) & (count <= box[3] - 5) & (weight >= _SLICE * box[1])
    allowed[:2] &= usable
    # Only the thinnest slice that is thick enough competes, so that the box shrinks slowly.
    thinnest = np.where(allowed, weight, np.inf).min(axis=2, keepdims=True)
    allowed &= weight <= thinnest * (1 + 1e-9)
    with np.errstate(all="ignore"):
        error = np.sqrt(purity * (1 - purity) * squares) / weight
        cost = np.where(allowed, signal / weight + error * (1 + _NEW_BOUND_COST * ~is_open[..., None]), np.inf)
    best = np.unravel_index(cost.argmin(), cost.shape)
    return (int(best[0]), int(best[1]), int(best[2])) if np.isfinite(cost[best]) else None
