"""For each event, a p-value for being like the events of the study."""

import numpy as np
from sklearn.neighbors import NearestNeighbors

from heplearn.arrays import Array
from heplearn.errors import InputError
from heplearn.events.inputs import Data
from heplearn.events.repeats import places_among
from heplearn.events.splits import row_keys
from heplearn.metrics.weighted import by_event
from heplearn.run.trained import Trained

_NEIGHBOURS = 3
_MOST_EVENTS = 20_000
_SHRINKAGE = 0.1
_EVENTS_TO_WHITEN = 20
_GAP_DISTANCE = 3.0
_FAR = 1e4


class Novelty:
    """Ranks an event's distance to its nearest known neighbours among those of the known events themselves.

    Distances are measured after whitening within classes. An exact match is no neighbour, nor is another row of the
    same event, so the study's own events get the same p-values as new ones like them would.
    """

    def __init__(self, trained: Trained) -> None:
        if "weight" not in trained.arrays:
            raise InputError("this run keeps no labelled events, so it cannot tell how novel an event is.")
        self._represent = trained.representation
        rows = np.arange(min(len(trained.arrays["weight"]), _MOST_EVENTS))  # they are stored in random order
        x, w = np.ascontiguousarray(trained.reference_representation(rows), np.float64), trained.arrays["weight"][rows]
        units = trained.arrays["unit"][rows] if "unit" in trained.arrays else rows
        # Whitening draws its own events together. If they are few for their features, others must set the ranks.
        is_scarce = 4 <= len(np.unique(units)) < _EVENTS_TO_WHITEN * x.shape[1] ** 1.5
        whitens, ranks = (units % 2 == 0, units % 2 == 1) if is_scarce else (rows, rows)
        self._has_gaps = ~np.isfinite(x).all(axis=0)
        self._learn_whitening(x[whitens], trained.arrays["label"][rows][whitens])
        # One row stands for its event, so at most one neighbour of any row is of the same event.
        known = np.unique(units, return_index=True)[1]
        known = known[np.unique(x[known].view(f"V{x.strides[0]}"), return_index=True)[1]]
        self._index = NearestNeighbors(n_neighbors=min(_NEIGHBOURS + 1, len(known)), algorithm="brute")
        self._index.fit(self._placed(x[known]))
        self._keys, first = np.unique(row_keys(x), return_index=True)
        self._unit_of_key, self._unit_of_known = units[first], units[known]
        self._rank(self._distances(x[ranks]), w[ranks], units[ranks])

    def _learn_whitening(self, x: Array, labels: Array) -> None:
        present = np.isfinite(x)
        self._centre = np.where(present, x, 0).sum(axis=0) / np.maximum(present.sum(axis=0), 1)
        residuals = np.where(present, x - self._centre, 0)
        spread = residuals.std(axis=0)
        self._spread = np.where(spread > 0, spread, 1e-3 * np.abs(self._centre) + 1e-12)
        for label in np.unique(labels):
            residuals[labels == label] -= residuals[labels == label].mean(axis=0)
        variances, axes = np.linalg.eigh(np.atleast_2d(np.cov((residuals / self._spread).T)))
        self._whiten = axes / np.sqrt(variances + _SHRINKAGE)

    def _rank(self, distances: Array, w: Array, units: Array) -> None:
        order = np.argsort(distances)
        tail = np.maximum(np.append(np.cumsum(w[order][::-1])[::-1], 0), 0)
        # The event in question counts as one more, of typical weight.
        typical = np.sum(by_event(w, units) ** 2) / (tail[0] or np.abs(w).sum())
        self._sorted = distances[order]
        self._pvalues = np.maximum.accumulate(((tail + typical) / (tail[0] + typical))[::-1])[::-1]

    def _placed(self, x: Array) -> Array:
        gaps = ~np.isfinite(x)
        z = np.where(gaps, 0, (x - self._centre) / self._spread).clip(-_FAR, _FAR) @ self._whiten
        unseen_gap = gaps[:, ~self._has_gaps].any(axis=1)
        return np.column_stack([z, _GAP_DISTANCE * gaps[:, self._has_gaps], _FAR * unseen_gap])

    def _distances(self, x: Array) -> Array:
        near, which = self._index.kneighbors(self._placed(x))
        stored = places_among(self._keys, row_keys(x))[:, None]
        is_same_event = (near < 1e-5) | ((stored >= 0) & (self._unit_of_key[stored] == self._unit_of_known[which]))
        left_out = np.where(is_same_event.any(axis=1), is_same_event.argmax(axis=1), near.shape[1] - 1)
        return np.asarray(near.sum(axis=1, where=np.arange(near.shape[1]) != left_out[:, None]).round(6))

    def pvalues(self, data: Data) -> Array:
        if not len(data):
            return np.empty(0)
        return np.minimum(
            self._pvalues[np.searchsorted(self._sorted, self._distances(self._represent(data).astype(np.float64)))], 1
        )
