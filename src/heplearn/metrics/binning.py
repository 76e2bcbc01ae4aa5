"""Edges of histograms."""

import math

import numpy as np

from heplearn.arrays import Array

_FINE_BINS = 200


def fine_edges(scores: Array, is_signal: Array) -> Array:
    """Return many edges, closest where either class is dense and in the background's upper tail."""
    levels = np.append(np.linspace(0, 1, _FINE_BINS + 1), 1 - np.geomspace(1e-6, 0.01, 40))
    marks = [np.quantile(own, levels) for own in (scores[is_signal], scores[~is_signal]) if len(own)]
    edges = np.unique(np.concatenate(marks))
    return edges if len(edges) > 1 else edges + np.array([0, 1])


def merged_bins(signal: Array, background: Array, never_negative: Array, bins: int, fewest: float) -> Array:
    """Return the places of the fine edges to keep. `background` has the rows Σw and Σw².

    From the highest score down, a bin closes once it has its share of signal and background together, `fewest`
    effective background events, and no negative sum in any row of `never_negative`.
    """
    shares = [own / own.sum() for own in (signal, background[0]) if own.sum() > 0]
    rows = np.vstack([np.mean(shares, axis=0) if shares else 0 * signal, background, never_negative])
    below = np.pad(np.cumsum(rows, axis=1), ((0, 0), (1, 0)))
    noise = 1e-12 * np.abs(rows).sum(axis=1)

    def is_sound(low: int, high: int) -> bool:
        _, total, squares, *others = below[:, high] - below[:, low]
        return bool(total > noise[1] and total**2 >= (1 - 1e-9) * fewest * squares and (others >= -noise[3:]).all())

    kept = [len(signal)]
    for low in range(len(signal) - 1, 0, -1):
        if len(kept) < bins and below[0, kept[-1]] - below[0, low] >= 0.97 / bins and is_sound(low, kept[-1]):
            kept.append(low)
    while len(kept) > 1 and not is_sound(0, kept[-1]):
        kept.pop()
    return np.array([0, *kept[::-1]])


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
