"""Makes a score independent of a mass for the background.

The model is first trained on weights that give both classes one mass distribution, so that it has no
reason to learn the mass. Its score is then replaced by its quantile among the background at the same mass.
At any one mass that keeps the order of events, and so all the power to tell signal from background there.
"""

import numpy as np
from scipy.special import expit

from heplearn.arrays import Array, some_rows
from heplearn.metrics import effective_size, weighted_quantile
from heplearn.program import Node, Program, apply, inputs

_LEVELS = np.array([-4.6, -3, -2, -1, 0, 0.75, 1.5, 2.2, 3, 3.8, 4.6])  # logits of the share of background below
_PASSES = 5
_MOST_FOR_TREND = 20_000
_LEAST_GAP = 0.02  # between quantiles: a steeper map would magnify float32 rounding in an export
_LEAST_FACTOR = 1e-6


def overlap_factors(masses: Array, y: Array, w: Array) -> Array:
    """Return factors on the weights that give both classes the mass density s·b / (s + b).

    Unlike a full reweighting of one class to the other, no factor is above 1.
    """
    balanced = w / np.bincount(y, w)[y]
    count = int(np.clip(np.sqrt(min(effective_size(w[y == k]) for k in (0, 1))) / 2, 2, 80))
    marks = weighted_quantile(masses, np.linspace(0, 1, count + 1)[1:-1], balanced)
    edges = np.unique(marks)
    bins = np.searchsorted(edges, masses)
    b, s = (np.maximum(np.bincount(bins, balanced * (y == k), len(edges) + 1), 0) for k in (0, 1))
    filled = (s + b > 0) & (np.bincount(bins, minlength=len(s)) > 0)
    centres = np.bincount(bins, masses, len(s))[filled] / np.bincount(bins, minlength=len(s))[filled]
    signal_share = np.interp(masses, centres, s[filled] / (s + b)[filled])
    return np.maximum(np.where(y == 1, 1 - signal_share, signal_share), _LEAST_FACTOR)


def decorrelated(margin: Node, mass: Node, margins: Array, masses: Array, w: Array, signal_masses: Array) -> Node:
    """Return the share of the background at an event's mass that has a lower margin.

    `margins`, `masses` and `w` are those of background events that the model was not trained on.
    """
    knots = _knots(masses, w, signal_masses)
    # Without the trend, a margin that follows the mass closely would need many more passes.
    trend = _trend(margins, masses, w, knots)
    overall = _increasing(weighted_quantile(margins - np.interp(masses, knots, trend), expit(_LEVELS), w))
    quantiles, pair = overall[:, None] + trend, inputs(2, np.float64)
    order = np.argsort(masses)
    events, w = np.column_stack([margins, masses])[order], w[order]
    edges = np.searchsorted(events[:, 1], knots)
    for _ in range(_PASSES):  # each pass corrects every knot by what its neighbourhood still lacks
        places = Program.of(_place(pair.take([0]), pair.take([1]), knots, quantiles)).run(events)[:, 0]
        for i, tent in enumerate(np.eye(len(knots))):
            near = slice(edges[i - 1] if i else 0, edges[i + 1] if i + 1 < len(knots) else None)
            found = weighted_quantile(places[near], expit(_LEVELS), w[near] * np.interp(events[near, 1], knots, tent))
            if np.isfinite(found).all():
                quantiles[:, i] = _increasing(_margin_at(found, quantiles[:, i]))
    median_mass = float(knots[len(knots) // 2])
    return apply("sigmoid", _place(margin, apply("float64", mass).filled(median_mass), knots, quantiles))


def _knots(masses: Array, w: Array, signal_masses: Array) -> Array:
    """Place knots where the background lies, and more densely around the signal, where scores vary most."""
    count = int(np.clip(np.sqrt(effective_size(w)) / 16, 3, 40))
    signal_weights = np.full(len(signal_masses), 0.4 * w.sum() / max(len(signal_masses), 1))
    inside = np.clip(signal_masses, *weighted_quantile(masses, [0.005, 0.995], w))
    knots = np.unique(
        weighted_quantile(np.append(masses, inside), np.linspace(0.002, 0.998, count), np.append(w, signal_weights))
    )
    return knots if len(knots) > 1 else np.append(knots, knots + 1 + abs(knots))


def _trend(margins: Array, masses: Array, w: Array, knots: Array) -> Array:
    """Return the values at the knots of the broken line that fits the margins best."""
    rows = some_rows(np.arange(len(w)), _MOST_FOR_TREND)
    roots, centre = np.sqrt(np.abs(w[rows])), np.median(margins[rows])
    tents = np.column_stack([np.interp(masses[rows], knots, tent) for tent in np.eye(len(knots))])
    return np.asarray(centre + np.linalg.lstsq(tents * roots[:, None], (margins[rows] - centre) * roots, 1e-3)[0])


def _increasing(values: Array) -> Array:
    rise = _LEAST_GAP * np.arange(len(values))
    return np.asarray(np.maximum.accumulate(values - rise) + rise)


def _place(margin: Node, mass: Node, knots: Array, quantiles: Array) -> Node:
    """Interpolate between the quantiles at an event's mass; beyond them, one unit of margin is one of logit."""
    count = len(_LEVELS)
    at_mass = apply("interpolate", mass.take([0] * count), knots=np.tile(knots, (count, 1)), values=quantiles)
    lower, upper = at_mass.take(range(count - 1)), at_mass.take(range(1, count))
    between = ((margin - lower) / (upper - lower)).clip(0.0, 1.0) @ np.diff(_LEVELS)[:, None]
    beyond = apply("minimum", margin - at_mass.take([0]), 0.0) + apply(
        "maximum", margin - at_mass.take([count - 1]), 0.0
    )
    return between + beyond + float(_LEVELS[0])


def _margin_at(places: Array, quantiles: Array) -> Array:
    """Invert `_place` at one knot."""
    return np.asarray(np.interp(places, _LEVELS, quantiles) + places - np.clip(places, _LEVELS[0], _LEVELS[-1]))
