"""The cut with the best expected significance: chosen on validation events, quoted on test events."""

import math
from dataclasses import dataclass

import numpy as np

from heplearn import metrics
from heplearn.arrays import Array
from heplearn.metrics import Estimate
from heplearn.metrics.significance import CutScan, significance_estimate
from heplearn.metrics.weighted import UNDEFINED
from heplearn.run.config import Significance
from heplearn.study.events import Events
from heplearn.study.figures import pooled
from heplearn.study.fitting import Fit, Scored


@dataclass(frozen=True)
class WorkingPoint:
    """For one signal sample against all background, at the yields of the full samples.

    The figures follow from each fold's own cut. `recommended_cut` comes from all validation events.
    """

    recommended_cut: float
    fold_cuts: list[float]
    signal: Estimate
    background: Estimate
    significance: Estimate
    significance_without_cut: float


def signal_samples(events: Events) -> dict[str, int]:
    sums = np.bincount(events.sample, events.w * (events.y == 1), len(events.samples))
    return {name: number for number, name in enumerate(events.samples) if sums[number] > 0}


def _at_full_yields(events: Events, scored: Scored, sample: int) -> tuple[Array, Array]:
    """Return labels, and weights that sum to the whole signal sample and the whole background."""
    is_signal, weights = events.y[scored.rows] == 1, np.zeros(len(scored.rows))
    for chosen in _sides(events, sample, slice(None)):
        own = events.w[scored.rows] * chosen[scored.rows]
        if own.sum() > 0:
            weights += own * (events.w[chosen].sum() / own.sum())
    return is_signal, weights


def scan(events: Events, scored: Scored, sample: int, settings: Significance) -> CutScan:
    is_signal, weights = _at_full_yields(events, scored, sample)
    used = weights != 0
    return metrics.cut_scan(is_signal[used], scored.scores[used, 0], weights[used], **settings.model_dump())


def working_point(events: Events, fits: list[Fit], sample: int, settings: Significance) -> WorkingPoint:
    def choose(scored: Scored) -> float:
        result = scan(events, scored, sample, settings)
        return metrics.best_cut(result) if result.signal[-1] > 0 else math.nan

    cuts = [choose(fit.validation) for fit in fits]
    recommended = choose(pooled([fit.validation for fit in fits])) if len(fits) > 1 else cuts[0]
    # A fold with too few validation events to choose a cut applies none.
    sums = sum(
        tally(events, fit.test.rows, ~(fit.test.scores[:, 0] < cut), sample)
        for fit, cut in zip(fits, cuts, strict=True)
    )
    return quoted(events, sample, np.asarray(sums), recommended, cuts, settings)


def _sides(events: Events, sample: int, rows: Array | slice) -> tuple[Array, Array]:
    return (events.y[rows] == 1) & (events.sample[rows] == sample), events.y[rows] == 0


def tally(events: Events, rows: Array, passes: Array, sample: int) -> Array:
    """Return, for the signal sample and for the background, Σw of some test events, and Σw and Σw² of those
    that pass.
    """
    w = events.w[rows]
    return np.array(
        [[w[own].sum(), w[own & passes].sum(), np.sum(w[own & passes] ** 2)] for own in _sides(events, sample, rows)]
    )


def quoted(
    events: Events, sample: int, sums: Array, recommended: float, cuts: list[float], settings: Significance
) -> WorkingPoint:
    yields = np.array([events.w[own].sum() for own in _sides(events, sample, slice(None))]) * (sums[:, 0] > 0)
    scales, (all_s, all_b) = yields / np.where(sums[:, 0] > 0, sums[:, 0], 1), yields
    s, b = (
        Estimate(scale * kept, scale * math.sqrt(squares))
        for scale, (_, kept, squares) in zip(scales, sums, strict=True)
    )
    is_defined = all_s > 0 and not np.isnan(cuts).all()
    return WorkingPoint(
        recommended, cuts, s, b,
        significance_estimate(s, b, settings.uncertainty) if is_defined else UNDEFINED,
        float(metrics.asimov_significance(all_s, all_b, settings.uncertainty * all_b)) if all_s > 0 else math.nan,
    )  # fmt: skip
