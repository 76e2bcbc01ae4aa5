"""Whether generated events miss a part of the real ones, or copy training events."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from sklearn.neighbors import NearestNeighbors

from heplearn.arrays import Array, some_rows
from heplearn.metrics import Estimate
from heplearn.metrics.weighted import weighted_share
from heplearn.models.scaling import for_networks
from heplearn.models.structured import plain_part
from heplearn.program import Program, inputs
from heplearn.study.units import drawn_by_weight

MOST_EVENTS = 10_000
_NEIGHBOURS, _FEWEST_GENERATED = 24, 4
_CLOSE = 0.01


@dataclass(frozen=True)
class Fidelity:
    """`uncovered` is the share of held-out events among whose neighbours generated ones are rare.

    `copied` is the share of generated events that lie as near a training event as only the nearest held-out ones do,
    less the share of those.
    """

    uncovered: Estimate
    copied: Estimate

    @property
    def misses_modes(self) -> bool:
        return self.uncovered.value > max(3 * self.uncovered.error, 0.015)

    @property
    def copies(self) -> bool:
        return self.copied.value > max(3 * self.copied.error, 0.05)


def fidelity(
    train: Array,
    train_w: Array,
    held: Array,
    held_w: Array,
    generated: Array,
    *,
    train_units: Array | None = None,
    held_units: Array | None = None,
    counterparts: Array | None = None,
) -> Fidelity:
    """`train_w` are positive, and `generated` is unweighted.

    Events that were given a training event's conditions lie near it without being copies. So if the first columns are
    conditions, copies are sought among `counterparts`: the other columns, generated for each held-out event.
    """
    rng, rows = np.random.default_rng(0), some_rows(np.arange(len(held)), MOST_EVENTS)
    held, held_w, generated = held[rows], held_w[rows], generated[:MOST_EVENTS]
    held_units = None if held_units is None else held_units[rows]
    real = train[drawn_by_weight(train_w, train_units, rng)[: len(generated)]]
    scale = _scaling(train)
    is_uncovered = _lacks_generated_neighbours(scale(held), scale(real), scale(generated[: len(real)]), rng)
    if counterparts is None:
        tried = _Rows(generated, np.ones(len(generated)), None)
    else:
        tried = _Rows(counterparts[rows], held_w, held_units)
    width = tried.x.shape[1]
    copied = _copied(train[:, -width:], _Rows(held[:, -width:], held_w, held_units), tried)
    return Fidelity(weighted_share(is_uncovered, held_w, held_units), copied)


@dataclass(frozen=True)
class _Rows:
    x: Array
    w: Array
    units: Array | None


def _scaling(train: Array) -> Callable[[Array], Array]:
    scale = Program.of(for_networks(inputs(train.shape[1]), plain_part(train, np.arange(len(train)))))
    return lambda table: scale.run(np.ascontiguousarray(table)).astype(float)


def _lacks_generated_neighbours(held: Array, real: Array, generated: Array, rng: np.random.Generator) -> Array:
    if 2 * len(real) < _NEIGHBOURS:
        return np.zeros(len(held), bool)
    order = rng.permutation(2 * len(real))  # so that ties favour neither side
    pool = NearestNeighbors(n_neighbors=_NEIGHBOURS).fit(np.vstack([generated, real])[order])
    near = np.sum(order[pool.kneighbors(held, return_distance=False)] < len(real), axis=1)
    return np.asarray(near < _FEWEST_GENERATED)


def _copied(train: Array, held: _Rows, generated: _Rows) -> Estimate:
    scale = _scaling(train)
    index = NearestNeighbors(n_neighbors=1).fit(scale(train))
    of_held, of_generated = (index.kneighbors(scale(rows.x))[0][:, 0].round(6) for rows in (held, generated))
    close = np.quantile(of_held, _CLOSE, method="lower")
    usual = weighted_share(of_held <= close, held.w, held.units)
    found = weighted_share(of_generated <= close, generated.w, generated.units)
    return Estimate(found.value - usual.value, math.hypot(found.error, usual.error))
