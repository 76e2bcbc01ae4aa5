"""What a range of scores could hold that the simulation happened not to put there.

Σw² misses it. If a sample has few, heavy events, none of them may have reached the highest scores, although most of
the true yield there is that sample's. The next heavy event shows it: it makes the running sum jump. A range may lack
as large a share of its yield as the largest such jump, and with weights that vary smoothly that is about one event.
"""

import numpy as np

from heplearn.arrays import Array

UNSEEN_EVENTS = 2
"""The variance of so many events covers the upper Poisson limit of none."""


def typical_weights(sums: Array, squares: Array) -> Array:
    """Return the weight of the events that dominate each sum.

    >>> typical_weights(np.array([-3.0, 10.0, 0.0, 0.0]), np.array([9.0, 20.0, 4.0, 0.0])).tolist()
    [3.0, 2.0, 2.0, 0.0]
    """
    squares = np.maximum(squares, 0)
    return np.divide(squares, np.maximum(np.abs(sums), np.sqrt(squares)), out=0.0 * squares, where=squares > 0)


def unseen_weights(steps: Array, jumps: Array) -> Array:
    """Return what the first 1, 2, ... of some ordered `steps` could lack. `jumps` are their typical weights.

    >>> steps = np.array([1.0, 1.0, 1.0, 1.0, 20.0])
    >>> unseen_weights(steps, steps).tolist()
    [5.0, 10.0, 15.0, 20.0, 0.0]
    """
    before = np.cumsum(np.abs(steps))
    shares = np.zeros(jumps.shape)
    np.divide(jumps[..., 1:], before[:-1], out=shares[..., :-1], where=before[:-1] > 0)
    return before * np.maximum.accumulate(shares[..., ::-1], axis=-1)[..., ::-1]


def two_more_events(sizes: Array, squares: float, deviations: Array) -> float:
    """Return the variance of two events that have the dominant weight, and lie where most of a variance comes from.

    `sizes` are Σ|w| of events or bins, `squares` is Σw² of them all, and `deviations` the squares of pull / size.
    """
    if not (spread := sizes @ deviations) > 0:
        return 0.0
    return float(UNSEEN_EVENTS * (squares / sizes.sum()) ** 2 * ((sizes * deviations) @ (deviations / spread)))


def with_unseen(squares: Array | float, unseen: Array | float) -> Array:
    """Return the variance of a yield."""
    return np.maximum(squares, UNSEEN_EVENTS * np.square(unseen))
