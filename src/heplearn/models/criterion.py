"""The loss that a fitted regressor was asked to minimise, by which it is then judged."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize

from heplearn.arrays import Array
from heplearn.learn.objectives import Loss, Objective
from heplearn.metrics import weighted_quantile
from heplearn.models.problem import Part

_MOST_EVENTS_FOR_SEARCH = 20_000


@dataclass(frozen=True)
class Criterion:
    """`loss` is in the targets' units; with `is_log`, in those of their logarithms.

    `guess` is the constant prediction, for each target, that has the least loss on the training events.
    """

    loss: Loss
    guess: Array
    is_log: bool = False

    @classmethod
    def of(cls, loss: Loss, train: Part, is_log: bool) -> "Criterion":
        """`train` has the targets that were learnt, so their logarithms if `is_log`."""
        guess = _best_constant(loss, train)
        return cls(loss, np.exp(guess) if is_log else guess, is_log)

    @property
    def name(self) -> str:
        """One of "squared", "absolute", "huber", "quantile", and "own" for the user's."""
        return self.loss.name if isinstance(self.loss, Objective) else "own"

    @property
    def level(self) -> float | None:
        """The level of a quantile loss."""
        return self.loss.parameter[0] if isinstance(self.loss, Objective) and self.name == "quantile" else None

    def losses(self, truth: Array, prediction: Array) -> Array:
        """Return each event's loss for each target; the user's own loss has one column for all targets.

        `truth` is events × targets, and `prediction` is too, or is `guess`. Neither is a logarithm.
        """
        prediction = np.broadcast_to(prediction, truth.shape)
        if self.is_log:
            truth, prediction = np.log(truth), np.log(np.maximum(prediction, np.finfo(np.float32).tiny))
        return _losses(self.loss, truth, prediction)


def _losses(loss: Loss, truth: Array, prediction: Array) -> Array:
    if isinstance(loss, Objective):
        return np.asarray(loss.terms(np.asarray(prediction, np.float64), truth))
    import jax.numpy as jnp

    return np.asarray(loss(jnp.asarray(prediction), jnp.asarray(truth)), np.float64).reshape(len(truth), 1)


def _best_constant(loss: Loss, train: Part) -> Array:
    def quantiles(level: float) -> Array:
        return np.array([weighted_quantile(column, np.array([level]), train.w)[0] for column in train.y.T])

    name = loss.name if isinstance(loss, Objective) else "own"
    if name == "squared":
        return np.asarray(np.average(train.y, axis=0, weights=train.w.astype(np.float64)))
    if isinstance(loss, Objective) and name != "huber":
        return quantiles(loss.parameter[0] if name == "quantile" else 0.5)
    train = train.sample(_MOST_EVENTS_FOR_SEARCH)
    centre, width = quantiles(0.5), quantiles(0.84) - quantiles(0.16)
    width = np.where(width > 0, width, train.y.std(axis=0))

    def mean_loss(steps: Array) -> float:
        constant = np.broadcast_to(centre + steps * width, train.y.shape)
        return float(np.nan_to_num(train.w @ _losses(loss, train.y, constant).sum(axis=1), nan=np.inf))

    simplex = np.vstack([np.zeros(len(centre)), 0.2 * np.eye(len(centre))])
    options = {"initial_simplex": simplex, "xatol": 1e-4, "fatol": np.inf}
    return np.asarray(centre + minimize(mean_loss, simplex[0], method="Nelder-Mead", options=options).x * width)
