"""Links each particle to its nearest neighbours within its event."""

import math

import numba
import numpy as np

from heplearn.arrays import Array

TURN = 2 * math.pi


def nearest_neighbours(counts: Array, coordinates: Array, periodic: Array, k: int) -> tuple[Array, Array, Array]:
    """Return each event's number of edges, their (sender, receiver), and their offsets and length as features.

    All that tie with the k-th neighbour are linked too, so the graph does not depend on the order of particles.
    """
    points = np.ascontiguousarray(coordinates.T, np.float64)
    return _search(counts.astype(np.int64), points, periodic.astype(np.bool_), k)


@numba.njit(cache=True, nogil=True)  # type: ignore[untyped-decorator]
def _search(counts: Array, points: Array, periodic: Array, k: int) -> tuple[Array, Array, Array]:
    axes, most = len(points), counts.max() if len(counts) else 0
    links, features = (
        np.empty((points.shape[1] * k, 2), np.int32),
        np.empty((points.shape[1] * k, axes + 1), np.float32),
    )
    offsets, squares, nearest = np.empty((axes, most)), np.empty(most), np.empty(k)
    edge_counts, start, edges = np.zeros(len(counts), np.int64), 0, 0
    for event, count in enumerate(counts):
        for receiver in range(count):
            squares[:count] = 0
            for axis in range(axes):
                for i in range(count):
                    offset = points[axis, start + i] - points[axis, start + receiver]
                    if periodic[axis]:
                        offset -= TURN * np.floor(offset / TURN + 0.5)
                    offsets[axis, i] = offset
                    squares[i] += offset * offset
            squares[receiver], nearest[:] = np.inf, np.inf
            for i in range(count):
                place = k - 1
                if squares[i] < nearest[place]:
                    while place and nearest[place - 1] > squares[i]:
                        nearest[place], place = nearest[place - 1], place - 1
                    nearest[place] = squares[i]
            if edges + count > len(links):
                links = np.concatenate((links, np.empty((len(links) + count, 2), np.int32)))
                features = np.concatenate((features, np.empty((len(features) + count, axes + 1), np.float32)))
            for sender in range(count):
                if sender != receiver and squares[sender] <= nearest[k - 1]:
                    links[edges, 0], links[edges, 1], features[edges, axes] = sender, receiver, np.sqrt(squares[sender])
                    for axis in range(axes):
                        features[edges, axis] = offsets[axis, sender]
                    edges += 1
                    edge_counts[event] += 1
        start += count
    return edge_counts, links[:edges].copy(), features[:edges].copy()
