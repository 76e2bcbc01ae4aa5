"""Weights that change what is learnt, and never a yield."""

import numpy as np

from heplearn.arrays import Array
from heplearn.errors import InputError
from heplearn.events.inputs import is_missing
from heplearn.metrics import effective_size, weighted_quantile
from heplearn.run.config import Config
from heplearn.study.events import Events

_EVENTS_A_CELL, _MOST_BINS = 40, 50
_MOST_FACTOR, _LEAST_FACTOR = 10.0, 1e-6


def training_weights(events: Events, train: Array, config: Config) -> Array:
    """Return a weight for every row. All factors are fitted on the rows `train`."""
    if events.train_w is None or events.flattened is None:
        return events.w
    w, classes = events.train_w, events.y if events.classes else np.zeros(len(events), np.int16)
    if config.balance == "signals":
        if events.task != "binary":
            raise InputError("`balance: signals` needs two classes. Name the signal with `signal`.")
        sums = np.bincount(events.sample[train], (w * classes)[train], len(events.samples))
        w = w * np.where(classes, np.divide(1, sums, out=0 * sums, where=sums > 0)[events.sample], 1)
    if config.flatten:
        w = w * _flattening(
            np.where(is_missing(events.flattened, config.missing), np.nan, events.flattened), classes, w, train
        )
    return w


def _flattening(values: Array, classes: Array, w: Array, train: Array) -> Array:
    """Return factors that give all classes one distribution: flat, but for cells where a class is too rare for that."""
    count, totals = classes.max() + 1, np.bincount(classes[train], w[train])
    if not (totals > 0).all():
        raise InputError("the training weights of a class sum to zero or less, so there is nothing to flatten.")
    shares, fewest = (
        w[train] / totals[classes[train]],
        min(effective_size(w[train][classes[train] == k]) for k in range(count)),
    )
    bins = int(np.clip((fewest / _EVENTS_A_CELL) ** (1 / values.shape[1]), 2, _MOST_BINS))
    cell, volume = np.zeros(len(values), np.int64), np.ones(1)
    for column in values.T:
        present = np.isfinite(column[train])
        edges = np.unique(
            np.nan_to_num(
                weighted_quantile(column[train][present], np.linspace(0.002, 0.998, bins + 1), shares[present])
            )
        )
        distinct = np.unique(column[train][present])
        edges = np.append(distinct, distinct[-1:] + 1) if 0 < len(distinct) <= bins else edges
        widths = np.diff(edges) if len(distinct) > bins and len(edges) > 1 else np.ones(max(len(edges) - 1, 1))
        place = np.where(np.isfinite(column), np.searchsorted(edges[1:-1], column, side="right"), len(widths))
        cell, volume = cell * (len(widths) + 1) + place, np.outer(volume, np.append(widths, widths.mean())).ravel()
    density = np.bincount(
        classes[train].astype(np.int64) * len(volume) + cell[train], shares, count * len(volume)
    ).reshape(count, -1)
    rarest = np.maximum(density.min(axis=0), 0)
    wanted = np.minimum(volume / (volume @ (rarest > 0) or 1), _MOST_FACTOR * rarest)
    if not wanted.any():
        raise InputError("the classes have no values in common in `flatten`, so they cannot be given one distribution.")
    factors = np.divide(wanted / wanted.sum(), density, out=np.zeros_like(density), where=density > 0)
    return np.maximum(factors, _LEAST_FACTOR)[classes, cell]
