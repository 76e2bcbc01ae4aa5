"""For each event, a p-value for being like the events of the study."""

import numpy as np
from sklearn.neighbors import NearestNeighbors

from heplearn.arrays import Array
from heplearn.errors import InputError
from heplearn.events.inputs import Data
from heplearn.run.trained import Trained

_NEIGHBOURS = 3
_MOST_EVENTS = 20_000
_SHRINKAGE = 0.1
_GAP_DISTANCE = 3.0
_FAR = 1e4


class Novelty:
    """Ranks an event's distance to its nearest known neighbours among those of the known events themselves.

    Distances are measured after whitening within classes. An exact match is no neighbour, so the study's own
    events get the same p-values as new ones like them would.
    """

    def __init__(self, trained: Trained) -> None:
        if "weight" not in trained.arrays:
            raise InputError("this run keeps no labelled events, so it cannot tell how novel an event is.")
        self._represent = trained.representation
        rows = np.arange(min(len(trained.arrays["weight"]), _MOST_EVENTS))  # they are stored in random order
        x, w = np.ascontiguousarray(trained.reference_representation(rows), np.float64), trained.arrays["weight"][rows]
        labels = trained.arrays["label"][rows]
        present = np.isfinite(x)
        self._centre = np.where(present, x, 0).sum(axis=0) / np.maximum(present.sum(axis=0), 1)
        residuals = np.where(present, x - self._centre, 0)
        spread = residuals.std(axis=0)
        self._spread = np.where(spread > 0, spread, 1e-3 * np.abs(self._centre) + 1e-12)
        for label in np.unique(labels):
            residuals[labels == label] -= residuals[labels == label].mean(axis=0)
        variances, axes = np.linalg.eigh(np.atleast_2d(np.cov((residuals / self._spread).T)))
        self._whiten, self._has_gaps = axes / np.sqrt(variances + _SHRINKAGE), ~present.all(axis=0)
        known = np.unique(x.view(f"V{x.strides[0]}")).view(x.dtype).reshape(-1, x.shape[1])
        self._index = NearestNeighbors(n_neighbors=min(_NEIGHBOURS + 1, len(known)), algorithm="brute").fit(
            self._placed(known)
        )
        distances = self._distances(x)
        order = np.argsort(distances)
        tail = np.append(np.cumsum(w[order][::-1])[::-1], 0)
        # The event in question counts as one more, of typical weight.
        own = np.sum(w**2) / w.sum()
        self._sorted, self._pvalues = (
            distances[order],
            np.maximum.accumulate(((np.maximum(tail, 0) + own) / (w.sum() + own))[::-1])[::-1],
        )

    def _placed(self, x: Array) -> Array:
        gaps = ~np.isfinite(x)
        z = np.where(gaps, 0, (x - self._centre) / self._spread).clip(-_FAR, _FAR) @ self._whiten
        unseen_gap = gaps[:, ~self._has_gaps].any(axis=1)
        return np.column_stack([z, _GAP_DISTANCE * gaps[:, self._has_gaps], _FAR * unseen_gap])

    def _distances(self, x: Array) -> Array:
        near = self._index.kneighbors(self._placed(x))[0]
        return np.where(near[:, 0] < 1e-5, near[:, 1:].sum(axis=1), near[:, :-1].sum(axis=1)).round(6)

    def pvalues(self, data: Data) -> Array:
        if not len(data):
            return np.empty(0)
        return np.minimum(
            self._pvalues[np.searchsorted(self._sorted, self._distances(self._represent(data).astype(np.float64)))], 1
        )
