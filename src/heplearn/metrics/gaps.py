"""Whether clusters are separate groups, or only slices of one."""

from itertools import combinations

import numpy as np
from scipy import special
from scipy.sparse.csgraph import connected_components

from heplearn.arrays import Array

_LEVEL = 0.005  # low, since clustering puts its borders where events happen to be scarce
_WINDOW = 1 / 3  # of the distance between two centres
_PLACES = np.linspace(_WINDOW, 1 - _WINDOW, 3)


def gap_pvalue(a: Array, b: Array) -> float:
    """Test for fewer points between the centres of two clusters than at either. A single hump has no such place.

    A silhouette cannot tell: the halves of one Gaussian have 0.55.
    """
    start, axis = a.mean(axis=0), b.mean(axis=0) - a.mean(axis=0)
    if not axis.any():
        return 1.0
    along = (np.vstack([a, b]) - start) @ axis / (axis @ axis)
    counts = np.sum(np.abs(along[:, None] - [0, 1, *_PLACES]) < _WINDOW / 2, axis=0)
    at_centre, between = counts[:2].min(), counts[2:].min()
    return min(float(special.bdtr(between, between + at_centre, 0.5)) * len(_PLACES), 1.0)


def separate_groups(points: Array, labels: Array) -> int:
    """Count the groups that are left when clusters with no gap between them are joined."""
    clusters = [points[labels == label].astype(np.float64) for label in np.unique(labels)]
    is_joined = np.zeros((len(clusters),) * 2, bool)
    for (i, a), (j, b) in combinations(enumerate(clusters), 2):
        is_joined[i, j] = gap_pvalue(a, b) > _LEVEL
    return int(connected_components(is_joined, directed=False)[0])
