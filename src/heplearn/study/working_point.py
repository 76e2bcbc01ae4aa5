"""The cut with the best expected significance: chosen on validation events, quoted on test events."""

import math
from dataclasses import dataclass

import numpy as np

from heplearn import metrics
from heplearn.arrays import Array
from heplearn.metrics import Estimate
from heplearn.metrics.significance import CutScan, significance_estimate
from heplearn.metrics.unseen import with_unseen
from heplearn.metrics.weighted import UNDEFINED
from heplearn.run.config import Significance
from heplearn.study.events import Events
from heplearn.study.fitting import Scored
from heplearn.study.yields import one_event_weights


@dataclass(frozen=True)
class WorkingPoint:
    """What passes `score >= cut` of one signal and of all background, in the signal region and at full yields."""

    cut: float
    signal: Estimate
    background: Estimate
    significance: Estimate
    significance_without_cut: float


def sides(events: Events, signal: str) -> tuple[Array, Array]:
    """Mark the background, and one signal, in the signal region."""
    inside = (events.w != 0) & (True if events.in_signal_region is None else events.in_signal_region)
    return inside & (events.y == 0), inside & (events.y == 1) & np.isin(events.sample, events.signals[signal])


def scan(events: Events, scored: Scored, signal: str, settings: Significance, make_up: Array | None = None) -> CutScan:
    """Scan the scored events, scaled to the yields of all. `make_up` is as in `Events`."""
    weights = np.zeros(len(scored.rows))
    for side in sides(events, signal):
        held = events.w[scored.rows] * side[scored.rows] * (1 if make_up is None else make_up[scored.rows])
        if held.sum() > 0:
            weights += held * (events.w[side].sum() / held.sum())
    used = weights != 0
    rows = scored.rows[used]
    return metrics.cut_scan(
        events.y[rows], scored.scores[used, 0], weights[used], units=events.units_of(rows), **settings.model_dump()
    )


def working_point(
    events: Events, validation: Scored, test: Scored, signal: str, settings: Significance
) -> WorkingPoint:
    cut = metrics.best_cut(scan(events, validation, signal, settings, events.make_up))
    return quoted(scan(events, test, signal, settings), cut, absent_weight(events, test.rows, signal), settings)


def absent_weight(events: Events, rows: Array, signal: str) -> float:
    """Return what one event weighs in the heaviest background that has none among these rows in the signal region."""
    present = events.sample[rows[sides(events, signal)[0][rows]]]
    absent = np.setdiff1d(np.flatnonzero(np.bincount(events.sample, events.y == 0)), present)
    return float(one_event_weights(events)[absent].max(initial=0))


def quoted(test: CutScan, cut: float, absent: float, settings: Significance) -> WorkingPoint:
    """Without a cut, the yields are those of all events."""
    if not (len(test.cuts) and test.signal[-1] > 0 and test.background[-1] > 0):
        return WorkingPoint(math.nan, UNDEFINED, UNDEFINED, UNDEFINED, math.nan)
    without_cut = float(test.significance[-1])
    if not (passing := np.count_nonzero(~(test.cuts < cut))):
        return WorkingPoint(cut, UNDEFINED, UNDEFINED, UNDEFINED, without_cut)
    last = passing - 1
    s = Estimate(float(test.signal[last]), math.sqrt(test.signal_variance[last]))
    unseen = absent * test.background[last] / test.background[-1]
    b = Estimate(float(test.background[last]), math.sqrt(with_unseen(test.background_variance[last], unseen)))
    significance = (
        significance_estimate(s, b, settings.uncertainty) if math.isfinite(cut) and b.error < b.value else UNDEFINED
    )
    return WorkingPoint(cut, s, b, significance, without_cut)
