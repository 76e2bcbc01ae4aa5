"""Whether generated events miss a part of the real ones, or copy training events."""

from dataclasses import dataclass

import numpy as np
from sklearn.neighbors import NearestNeighbors

from heplearn.arrays import Array, some_rows
from heplearn.metrics import Estimate, weighted_mean
from heplearn.models.scaling import for_networks
from heplearn.models.structured import plain_part
from heplearn.program import Program, inputs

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


def fidelity(train: Array, train_w: Array, held: Array, held_w: Array, generated: Array) -> Fidelity:
    """`train_w` are positive, and `generated` is unweighted."""
    rng, rows = np.random.default_rng(0), some_rows(np.arange(len(held)), MOST_EVENTS)
    scale = Program.of(for_networks(inputs(train.shape[1]), plain_part(train, np.arange(len(train)))))
    train, held, generated = (scale.run(own).astype(float) for own in (train, held[rows], generated[:MOST_EVENTS]))

    real = rng.permutation(np.flatnonzero(rng.random(len(train)) * np.quantile(train_w, 0.99) < train_w))[
        : len(generated)
    ]
    order = rng.permutation(2 * len(real))  # so that ties favour neither side
    pool = NearestNeighbors(n_neighbors=min(_NEIGHBOURS, len(order))).fit(
        np.vstack([generated[: len(real)], train[real]])[order]
    )
    near = np.sum(order[pool.kneighbors(held, return_distance=False)] < len(real), axis=1)

    index = NearestNeighbors(n_neighbors=1).fit(train)
    of_held, of_generated = (index.kneighbors(own)[0][:, 0].round(6) for own in (held, generated))
    close = np.quantile(of_held, _CLOSE, method="lower")
    usual, found = weighted_mean(of_held <= close, held_w[rows]), weighted_mean(of_generated <= close)
    copied = Estimate(found.value - usual.value, float(np.hypot(found.error, usual.error)))
    return Fidelity(weighted_mean(near < _FEWEST_GENERATED, held_w[rows]), copied)
