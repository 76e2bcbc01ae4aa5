"""Edges of histograms."""

import math
from collections.abc import Sequence

import numpy as np

from heplearn.arrays import Array
from heplearn.metrics.unseen import typical_weights, unseen_weights, with_unseen

_FINE_BINS = 200
_NEGLIGIBLE = 0.3  # of the error of a bin's background


def fine_edges(scores: Array, is_signal: Array) -> Array:
    """Return many edges, closest where either class is dense and in the background's upper tail."""
    levels = np.append(np.linspace(0, 1, _FINE_BINS + 1), 1 - np.geomspace(1e-6, 0.01, 40))
    marks = [np.quantile(own, levels) for own in (scores[is_signal], scores[~is_signal]) if len(own)]
    edges = np.unique(np.concatenate(marks))
    # The last bin includes its upper edge, so the highest score needs one more edge to stand apart.
    return np.unique([*edges, edges[-2:].mean()]) if len(edges) > 1 else edges + np.array([0, 1])


def merged_bins(signals: Sequence[Array], backgrounds: Array, varied: Array, bins: int, fewest: float) -> Array:
    """Return the places of the fine edges to keep. `backgrounds` has the rows Σw and Σw² of each sample.

    From the highest score down, a bin closes once it has its share of the signals and the background together,
    `fewest` effective background events, and no row of `varied` that is negative beyond a small part of its error.
    """
    total = backgrounds[:, 0].sum(axis=0)
    shapes = ([sums / sums.sum() for sums in side if sums.sum() > 0] for side in (signals, [total]))
    shares = np.mean([np.mean(side, axis=0) for side in shapes if side] or [0 * total], axis=0)
    below = np.pad(np.cumsum(np.vstack([shares, total, varied]), axis=1), ((0, 0), (1, 0)))

    def is_sound(low: int, high: int) -> bool:
        sums, variance = below[1:, high] - below[1:, low], bin_variances(backgrounds, low, high).sum()
        has_enough = sums[0] > 1e-12 * np.abs(total).sum() and sums[0] ** 2 >= (1 - 1e-9) * fewest * variance
        return bool(has_enough and sums.min() >= -_NEGLIGIBLE * math.sqrt(variance))

    kept = [len(total)]
    for low in range(len(total) - 1, 0, -1):
        if len(kept) < bins and below[0, kept[-1]] - below[0, low] >= 0.97 / bins and is_sound(low, kept[-1]):
            kept.append(low)
    while len(kept) > 1 and not is_sound(0, kept[-1]):
        kept.pop()
    return np.array([0, *kept[::-1]])


def bin_variances(samples: Array, low: int, high: int) -> Array:
    """Return the variance of each sample's yield in a range of fine bins, allowing for events that it may lack."""
    total, jumps = samples[:, 0].sum(axis=0), typical_weights(samples[:, 0], samples[:, 1])
    unseen = [
        unseen_weights(np.append(np.abs(total[low:high]).sum(), total[side]), np.pad(jumps[:, side], ((0, 0), (1, 0))))
        for side in (np.arange(low)[::-1], np.arange(high, len(total)))
    ]
    return with_unseen(samples[:, 1, low:high].sum(axis=1), np.maximum(unseen[0][:, 0], unseen[1][:, 0]))


def bin_edges(values: Array, bins: int = 40) -> Array:
    """Cover all but the far tails; whole numbers get bins of whole widths."""
    values = values[np.isfinite(values)]
    low, high = np.quantile(values, [0.003, 0.997], method="nearest") if len(values) else (0.0, 0.0)
    if low == high and len(values):
        low, high = values.min(), values.max()
    if not (values % 1).any() and abs(high) + abs(low) < 1e9:
        step = math.ceil((high - low + 1) / bins)
        return np.arange(low - 0.5, high + step, step)
    margin = 0.0 if high - low > 1e-9 * abs(high) else max(abs(high), 1e-12) / 2
    return np.linspace(low - margin, high + margin, bins + 1)


def populated_bins(sums: Array, bins: int) -> Array:
    """Return the places of evenly spaced edges around all but the far tails of a histogram."""
    below = np.cumsum(np.maximum(sums, 0))
    low, high = np.searchsorted(below, np.array([0.003, 0.997]) * below[-1])
    step = math.ceil((high + 1 - low) / bins)
    return np.unique(np.minimum(np.arange(low, high + 1 + step, step), len(sums)))
