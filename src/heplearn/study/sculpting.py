"""How a cut on the score reshapes the background in a spectator, such as a mass."""

from dataclasses import dataclass

import numpy as np

from heplearn import metrics
from heplearn.arrays import Array
from heplearn.metrics.weighted import design_effect, histogram
from heplearn.study.events import Events
from heplearn.study.fitting import Scored

EFFICIENCIES = (0.5, 0.1)
_BINS = 20
_PEAK_HEIGHT, _PEAK_ERRORS = 1.25, 4.0


@dataclass(frozen=True)
class Sculpting:
    """For cuts that keep each of EFFICIENCIES of the test background.

    `noise` is the distance that a random choice of as many events would give. `peak` is the range of the
    spectator in which a cut keeps clearly more background than on both sides of it.
    """

    cuts: list[float]
    distance: list[float]
    noise: list[float]
    peak: tuple[float, float] | None


def spectator_events(
    events: Events, test: Scored, name: str, label: int, missing: list[float]
) -> tuple[Array, Array, Array]:
    """Return the spectator, the score and the weight of one class's test events that have a value."""
    values = events.spectators[name][test.rows].astype(float)
    chosen = (events.y[test.rows] == label) & ~events.spectator_features[name].is_gap(values, missing)
    return values[chosen], test.scores[chosen, 0], events.w[test.rows][chosen]


def measure(events: Events, test: Scored, missing: list[float]) -> dict[str, Sculpting]:
    found, background = {}, test.rows[events.y[test.rows] == 0]
    numeric = [name for name, values in events.spectators.items() if values.dtype != object]
    effect = design_effect(events.w[background], events.units_of(background)) if numeric else 1.0
    for name in numeric:
        values, scores, w = spectator_events(events, test, name, 0, missing)
        if w.sum() > 0 and np.ptp(values) > 0 and not _subtracts_by(values, w):
            found[name] = _sculpting(values, scores, w, spectator_events(events, test, name, 1, missing)[0], effect)
    return found


def _subtracts_by(values: Array, w: Array) -> bool:
    """Whether the weights are clearly negative in a range of this spectator, as sWeights are in the fitted mass.

    They then give the background no shape in it that a cut could change.
    """
    if w.min() >= 0:
        return False
    sums, squares = histogram(values, w, np.quantile(values, np.linspace(0, 1, _BINS + 1)))
    return bool((sums < -3 * np.sqrt(squares)).any())


def _sculpting(values: Array, scores: Array, w: Array, signal_values: Array, effect: float) -> Sculpting:
    """`effect` is the factor on variances for rows that share events."""
    # Bins hold equal background, but are finer around the signal, where a fake peak would matter.
    signal_weights = np.full(len(signal_values), 0.3 * w.sum() / max(len(signal_values), 1))
    mixed = np.append(values, signal_values.clip(values.min(), values.max())), np.append(w, signal_weights)
    inner = np.unique(metrics.weighted_quantile(mixed[0], np.linspace(0, 1, _BINS + 1)[1:-1], mixed[1]))
    edges = np.concatenate([[values.min()], inner, [values.max()]])
    before, before_squares = histogram(values, w, edges)
    cuts = metrics.weighted_quantile(scores, 1 - np.array(EFFICIENCIES), w).tolist()
    distances, noises, peaks = [], [], []
    for cut, efficiency in zip(cuts, EFFICIENCIES, strict=True):
        after, squares = histogram(values[scores >= cut], w[scores >= cut], edges)
        distances.append(metrics.jensen_shannon(before, after))
        size = efficiency * metrics.effective_size(w) / effect
        noises.append(float(np.sqrt((np.sum(before > 0) - 1) * (1 - efficiency) / (8 * np.log(2) * size))))
        peaks.append(_peak(before, effect * before_squares, after, effect * squares))
    strength, low, high = max(peaks)
    return Sculpting(cuts, distances, noises, (edges[low], edges[high]) if strength > _PEAK_ERRORS else None)


def _peak(before: Array, before_squares: Array, after: Array, squares: Array) -> tuple[float, int, int]:
    """Return the window of bins whose efficiency stands highest, in errors, above that of both sides."""
    sums = np.cumsum(np.pad([before, before_squares, after, squares], ((0, 0), (1, 0))), axis=1)

    def efficiency(low: int, high: int) -> tuple[float, float]:
        total, total_squares, kept, kept_squares = sums[:, high] - sums[:, low]
        if total <= 0:
            return np.nan, np.nan
        share = kept / total
        return share, max(
            (1 - 2 * share) * kept_squares + share**2 * total_squares, (total_squares / total) ** 2
        ) / total**2

    best, count = (0.0, 0, 0), len(before)
    for low in range(1, count - 1):
        for high in range(low + 1, count):
            (height, variance), *sides = efficiency(low, high), efficiency(0, low), efficiency(high, count)
            if all(height > _PEAK_HEIGHT * side for side, _ in sides):
                best = max(best, (min((height - side) / np.sqrt(variance + own) for side, own in sides), low, high))
    return best
