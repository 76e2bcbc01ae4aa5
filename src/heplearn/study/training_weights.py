"""Weights that change what is learnt, and never a yield."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from heplearn.arrays import Array
from heplearn.errors import InputError
from heplearn.metrics import effective_size, weighted_quantile
from heplearn.models.outliers import Census, limited, strata, tamed
from heplearn.run.config import Config
from heplearn.study.events import Events
from heplearn.study.signals import training_shares

_FEWEST_TO_TAME = 30
_EVENTS_A_CELL, _MOST_BINS = 40, 50
_MOST_FACTOR, _LEAST_FACTOR = 10.0, 1e-6


Weigh = Callable[[Events], Array]


def training_weights(events: Events, train: Array, config: Config) -> Weigh:
    """Return what gives the weight of each row of any events. All factors are fitted on the rows `train`."""
    weigh: Weigh = _given
    if config.balance == "signals":
        weigh = _with_equal_signals(weigh, events, train, config)
    if config.flatten:
        weigh = _flattened(weigh, events, train)
    return lambda rows: weigh(rows) if (make_up := rows.make_up) is None else weigh(rows) * make_up


def _given(events: Events) -> Array:
    return events.w if events.train_w is None else events.train_w


def _with_equal_signals(weigh: Weigh, events: Events, train: Array, config: Config) -> Weigh:
    """Each hypothesis gets an equal share; or, if a column of labels makes several samples one, each of those."""
    if events.task != "binary":
        raise InputError("`balance: signals` needs two classes. Name the signal with `signal`.")
    share_of = np.unique([one.process or one.name for one in config.simulated], return_inverse=True)[1]
    shares = np.ones(len(share_of))
    if len(events.signals) > 1:
        for samples, share in zip(events.signals.values(), training_shares(events), strict=True):
            share_of[samples], shares[samples] = share_of[samples[0]], share
    # The weights of a small sample may dwarf those of the others, which this very step mends.
    is_small = np.bincount(events.sample[train])[events.sample[train]] < _FEWEST_TO_TAME
    signal = np.where(is_small, weigh(events)[train], tamed_weights(events, weigh(events), train)) * events.y[train]
    sums = np.bincount(share_of[events.sample[train]], signal, len(share_of))[share_of]
    by_sample = np.divide(shares, sums, out=0 * sums, where=sums > 0)
    return lambda rows: weigh(rows) * np.where(rows.y == 1, by_sample[rows.sample], 1)


def _flattened(weigh: Weigh, events: Events, train: Array) -> Weigh:
    assert events.flattened is not None
    w = tamed_weights(events, weigh(events), train)
    edges, factors = _flattening(events.flattened[train], _classes(events)[train], w)

    def flat(rows: Events) -> Array:
        assert rows.flattened is not None
        return weigh(rows) * factors[_classes(rows), _cells(rows.flattened, edges)]

    return flat


def tamed_weights(events: Events, w: Array, rows: Array) -> Array:
    """Return the weights of some rows, with any that are outlying among them lowered."""
    return tamed(w[rows], _classes(events)[rows], events.sample[rows], events.units_of(rows))


class StreamedOutliers:
    """Finds the outlying weights among all events, of which the subset in memory may hold none."""

    def __init__(self) -> None:
        self._censuses = {"w": Census(), "train_w": Census()}

    def add(self, chunk: Events) -> None:
        for name, census in self._censuses.items():
            if (w := getattr(chunk, name)) is not None:
                census.add(w, _classes(chunk), chunk.sample, chunk.units)

    def tamed_chunk(self, chunk: Events) -> Events:
        weights: dict[str, Any] = {
            name: limited(getattr(chunk, name), _classes(chunk), chunk.sample, limits)
            for name, census in self._censuses.items()
            if (limits := census.limits())
        }
        return replace(chunk, **weights)

    def tamed_subset(self, events: Events) -> Events:
        """The subset's weights were scaled to yields that included the outliers, so scale them to those without."""
        for name, census in self._censuses.items():
            if not (limits := census.limits()):
                continue
            yields = dict.fromkeys(limits, 0.0)
            for chunk in map(self.tamed_chunk, events.chunks()):
                for stratum, rows in strata(len(chunk), _classes(chunk), chunk.sample):
                    yields[stratum] = yields.get(stratum, 0.0) + getattr(chunk, name)[rows].sum()
            w = getattr(events, name).copy()
            for stratum, rows in strata(len(events), _classes(events), events.sample):
                if stratum in limits:
                    w[rows] = tamed(w[rows], units=events.units_of(rows))
                    w[rows] *= yields[stratum] / w[rows].sum()
            events = replace(events, **{name: w})
        return events


def _classes(events: Events) -> Array:
    return events.y if events.classes else np.zeros(len(events), np.int16)


def _cells(values: Array, edges: list[Array]) -> Array:
    """Each axis has its inner `edges`, and one more bin for gaps."""
    places = [
        np.where(np.isfinite(column), np.searchsorted(own, column, side="right"), len(own) + 1)
        for column, own in zip(values.T, edges, strict=True)
    ]
    return np.ravel_multi_index(places, [len(own) + 2 for own in edges])


def _flattening(values: Array, classes: Array, w: Array) -> tuple[list[Array], Array]:
    """Return edges, and factors by class and cell that give all classes one distribution.

    It is flat, but for cells where a class is too rare for that.
    """
    totals = np.bincount(classes, w)
    if not (totals > 0).all():
        raise InputError("the training weights of a class sum to zero or less, so there is nothing to flatten.")
    shares, fewest = w / totals[classes], min(effective_size(w[classes == k]) for k in range(len(totals)))
    bins = int(np.clip((fewest / _EVENTS_A_CELL) ** (1 / values.shape[1]), 2, _MOST_BINS))
    edges, volume = [], np.ones(1)
    for column in values.T:
        present = np.isfinite(column)
        marks = np.unique(
            np.nan_to_num(weighted_quantile(column[present], np.linspace(0.002, 0.998, bins + 1), shares[present]))
        )
        is_discrete = len(distinct := np.unique(column[present])) <= bins or len(marks) < 2
        edges.append(distinct[1:bins] if is_discrete else marks[1:-1])
        widths = np.ones(len(edges[-1]) + 1) if is_discrete else np.diff(marks)
        volume = np.outer(volume, np.append(widths, widths.mean())).ravel()
    density = np.array(
        [
            np.bincount(_cells(values[classes == k], edges), shares[classes == k], len(volume))
            for k in range(len(totals))
        ]
    )
    rarest = np.maximum(density.min(axis=0), 0)
    wanted = np.minimum(volume / (volume @ (rarest > 0) or 1), _MOST_FACTOR * rarest)
    if not wanted.any():
        raise InputError("the classes have no values in common in `flatten`, so they cannot be given one distribution.")
    factors = np.divide(wanted / wanted.sum(), density, out=np.zeros_like(density), where=density > 0)
    return edges, np.maximum(factors, _LEAST_FACTOR)
