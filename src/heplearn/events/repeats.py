"""Tells copies of one event from different events that happen to have the same values."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from heplearn.arrays import Array
from heplearn.events.graphs import Graphs
from heplearn.events.inputs import Objects
from heplearn.events.splits import row_keys, scramble

_FEWEST_DISTINCT = 30  # fewer distinct rows are categories
_MANY_VALUES = 200
_MOST_CHANCE = 0.05
_PROBES, _MOST_STEPS = 30, 3


def repeated_keys(keys: Array) -> tuple[Array, Array]:
    """Return the keys that occur more than once, and how often. `keys` is sorted in place, to save memory.

    >>> repeated_keys(np.array([7, 3, 7, 5, 7, 3]))
    (array([3, 7]), array([2, 3]))
    """
    keys.sort()
    repeated, counts = np.unique(keys[1:][keys[1:] == keys[:-1]], return_counts=True)
    return repeated, counts + 1


def places_among(known: Array, wanted: Array) -> Array:
    """Return the place of each wanted key among the sorted known ones, or -1."""
    places = np.minimum(np.searchsorted(known, wanted), len(known) - 1)
    return np.where(known[places] == wanted, places, -1)


def common_multiple(counts: Array, distinct: int) -> int | None:
    """Return how often a whole table was repeated, if it was. Chance leaves the counts of rows no common factor.

    `counts` are those of its repeated rows, and `distinct` also counts its single ones.

    >>> common_multiple(np.tile([3, 6, 6, 9], 10), 40), common_multiple(np.tile([2, 3, 4, 4], 10), 40)
    (3, None)
    """
    if distinct < _FEWEST_DISTINCT:
        return None
    usual = int(np.bincount(counts).argmax())
    factors = (times for times in range(usual, 1, -1) if usual % times == 0)
    return next((times for times in factors if np.sum(counts % times == 0) > 0.9 * distinct), None)


def object_keys(objects: Objects) -> Array:
    """Return a key for each image or graph; identical ones get the same."""
    if isinstance(objects, Graphs):
        edges = _summed(row_keys(objects.links) ^ row_keys(objects.edges), objects.edge_counts)
        return np.asarray(_summed(row_keys(objects.nodes), objects.node_counts) ^ scramble(edges))
    if objects.counts is None or objects.places is None:
        return row_keys(objects.values.reshape(len(objects), -1))
    return _summed(row_keys(np.column_stack([objects.places, objects.values])), objects.counts)


def _summed(keys: Array, counts: Array) -> Array:
    running = np.append(np.uint64(0), np.cumsum(keys, dtype=np.uint64))
    return np.diff(running[np.append(0, np.cumsum(counts))])


@dataclass(frozen=True)
class _Spectrum:
    """The values of one feature, with the number of distinct rows that have each.

    A placeholder is what many events get in place of a measurement, such as 0 or -999.
    """

    values: Array
    counts: Array
    placeholder: float
    is_fractional: bool

    @classmethod
    def of(cls, column: Array, repeats: Array) -> Self:
        is_known = np.isfinite(column)
        values, which, counts = np.unique(column[is_known], return_inverse=True, return_counts=True)
        rows = np.bincount(which, repeats[is_known])
        second, first = np.sort(np.append(rows, [0, 0]))[-2:]
        placeholder = values[rows.argmax()] if first > max(10, 2 * second) else np.nan
        return cls(values, counts, placeholder, bool(np.count_nonzero(values % 1) > 0.95 * len(values)))

    def tells(self, column: Array) -> Array:
        """Mark the values that say something of which event a row is."""
        is_told = np.isfinite(column) & (column != self.placeholder)
        return np.asarray(is_told & ~(self.is_fractional & (column == np.round(column))))

    def sharing(self, column: Array) -> Array:
        places = places_among(self.values, column)
        return np.where(places < 0, 1, self.counts[places])


class Rarity:
    """How readily another event would have all the values of a row, judged by a sample of the `distinct` rows."""

    def __init__(self, sample: Array, distinct: int) -> None:
        _, first, repeats = np.unique(row_keys(sample), return_index=True, return_counts=True)
        spectra = {i: _Spectrum.of(column[first], repeats) for i, column in enumerate(sample.T)}
        self._spectra = {i: spectrum for i, spectrum in spectra.items() if len(spectrum.values)}
        self._sampled, self._distinct = len(first), distinct
        probes = np.argsort(-repeats, kind="stable")[: min(_PROBES, np.sum(repeats > 1))]
        self._is_crowded = len(probes) > 0 and self._have_neighbours(sample[first], probes).mean() > 0.9

    def _have_neighbours(self, rows: Array, probes: Array) -> Array:
        """Mark the probes that another row all but equals. Where rows lie so close, chance repeats them too."""
        steps = np.zeros((len(probes), len(rows)), np.int32)
        for i, spectrum in self._spectra.items():
            rank = np.searchsorted(spectrum.values, rows[:, i]).astype(np.int32)
            steps += np.minimum(np.abs(rank - rank[probes, None]), _MOST_STEPS + 1)
        return np.asarray(np.sum(steps <= _MOST_STEPS, axis=1) > 1)

    def judge(self, x: Array) -> tuple[Array, Array]:
        """Mark the rows that chance is unlikely to repeat, and those that it cannot.

        The first takes the features to be independent, so discrete ones that go together can mislead it. The second
        needs two finely measured values that no other row has.
        """
        log_chance = np.full(len(x), np.log(self._distinct))
        unique_values, has_unique_fraction = np.zeros(len(x), int), np.zeros(len(x), bool)
        for i, spectrum in self._spectra.items():
            tells, sharing = spectrum.tells(x[:, i]), spectrum.sharing(x[:, i])
            log_chance += tells * np.log(sharing / self._sampled)
            if len(spectrum.values) > _MANY_VALUES:
                unique_values += tells & (sharing == 1)
                has_unique_fraction |= tells & (sharing == 1) & spectrum.is_fractional
        is_unlikely = ((log_chance < np.log(_MOST_CHANCE)) & (not self._is_crowded)) | has_unique_fraction
        return is_unlikely & (self._distinct >= _FEWEST_DISTINCT), is_unlikely & (unique_values > 1)
