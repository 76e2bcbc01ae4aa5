"""Ways to simulate one and the same Gaussian, so that the truth is known whatever the weights."""

from typing import NamedTuple

import numpy as np


class Drawn(NamedTuple):
    """`x` has a column for each feature, each a unit Gaussian about 0. Rows of one event share `event`."""

    x: np.ndarray
    w: np.ndarray
    event: np.ndarray


def _independent(rng, w, features):
    return Drawn(rng.normal(size=(len(w), features)), w, np.arange(len(w)))


def unit(rng, n, features=1):
    return _independent(rng, np.ones(n), features)


def heavy(rng, n, features=1):
    """2 % of the events weigh 100 times the others."""
    return _independent(rng, np.where(rng.random(n) < 0.02, 100.0, 1.0), features)


def negative(rng, n, features=1):
    """A quarter of the weights are negative."""
    return _independent(rng, np.where(rng.random(n) < 0.25, -1.0, 1.0), features)


def few(rng, n, features=1):
    """A thirtieth of the events."""
    return unit(rng, n // 30, features)


def shared(rng, n, features=1):
    """Each event has five rows, which are much alike."""
    event = np.arange(n) // 5
    x = 0.9 * rng.normal(size=(event[-1] + 1, features))[event] + np.sqrt(1 - 0.9**2) * rng.normal(size=(n, features))
    return Drawn(x, np.ones(n), event)


SCENARIOS = {draw.__name__: draw for draw in (unit, heavy, negative, few, shared)}
MEAN_WEIGHTS = {heavy: 0.98 + 0.02 * 100, negative: 0.5}
