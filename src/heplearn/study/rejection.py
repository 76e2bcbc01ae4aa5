"""How well each other class is rejected at a fixed efficiency, overall and in bins of each spectator."""

from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from heplearn import metrics
from heplearn.arrays import Array
from heplearn.errors import InputError, suggest
from heplearn.metrics import Estimate
from heplearn.run.analysis import Rejection
from heplearn.run.config import Config
from heplearn.study.events import Events
from heplearn.study.fitting import Scored
from heplearn.study.signals import figure_weights

_MOST_CLASSES, _MOST_BINS, _EVENTS_A_BIN = 6, 8, 100


@dataclass(frozen=True)
class Rejections:
    """Of class `other`, at a cut that keeps `efficiency` of class `kept`. Each bin has its own such cut."""

    kept: str
    other: str
    efficiency: float
    overall: Estimate
    binned: dict[str, tuple[Array, list[Estimate]]]

    def metrics(self) -> dict[str, Any]:
        bins = {
            name: {"edges": edges, "rejection": [one.value for one in own], "error": [one.error for one in own]}
            for name, (edges, own) in self.binned.items()
        }
        return vars(self) | {"overall": self.overall._asdict(), "binned": bins}


def rejected_classes(events: Events, config: Config) -> list[int]:
    """Return the numbers of the classes to keep, one at a time."""
    if not (config.rejection or config.rows) or events.kinds is None:
        return []
    if name := config.rejection and config.rejection.of:
        choices = events.classes[events.task == "binary" :]
        if name not in choices:
            raise InputError(f"`rejection` is of {name!r}, which is not a class with a score. {suggest(name, choices)}")
        return [events.classes.index(name)]
    return [1] if events.task == "binary" else list(range(min(len(events.classes), _MOST_CLASSES)))


def rejections(events: Events, test: Scored, config: Config) -> list[Rejections]:
    found, efficiency = [], (config.rejection or Rejection()).efficiency
    for k in rejected_classes(events, config):
        assert events.kinds is not None
        names, kinds = events.kinds[0], events.kinds[1][test.rows]
        is_kept, w = events.y[test.rows] == k, figure_weights(events, test.rows)
        score = test.scores[:, k if events.task == "multiclass" else 0]
        spectators = {
            name: np.where(
                events.spectator_features[name].is_gap(own[test.rows], config.missing), np.nan, own[test.rows]
            )
            for name, own in events.spectators.items()
            if own.dtype != object
        }

        among = partial(_rejection, is_kept, score, w, events.units_of(test.rows), efficiency)
        for kind in sorted(np.unique(kinds[~is_kept]), key=lambda kind: names[kind]):
            pair, binned = is_kept | (kinds == kind), {}
            for name, values in spectators.items():
                if len(edges := _edges(values[is_kept & np.isfinite(values)])) > 1:
                    inside = (
                        pair & (values >= low) & ((values < high) | (high == edges[-1]))
                        for low, high in pairwise(edges)
                    )
                    binned[name] = edges, list(map(among, inside))
            found.append(Rejections(events.classes[k], names[kind], efficiency, among(pair), binned))
    return found


def _rejection(is_kept: Array, score: Array, w: Array, units: Array | None, efficiency: float, rows: Array) -> Estimate:
    units = None if units is None else units[rows]
    return metrics.background_rejection(is_kept[rows], score[rows], w[rows], signal=efficiency, units=units)


def _edges(values: Array) -> Array:
    bins = int(np.clip(len(values) // _EVENTS_A_BIN, 2, _MOST_BINS))
    return np.unique(np.quantile(values, np.linspace(0, 1, bins + 1))) if len(values) else values
