"""A generative adversarial network for tables and small images."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Any, Self

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field
from sklearn.base import BaseEstimator
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from heplearn.arrays import Array
from heplearn.errors import Diverged, InputError
from heplearn.events.features import read_table
from heplearn.events.select import as_frame
from heplearn.metrics import Estimate
from heplearn.metrics.weighted import is_clearly_below
from heplearn.models.gan_training import Game
from heplearn.models.options import AUTO, Auto, Count, NotNegative, Positive, checked_options, event_weights, settled
from heplearn.models.outliers import tamed
from heplearn.models.problem import Part
from heplearn.models.sampler import Columns, Sampler
from heplearn.models.two_sample import classifier_test
from heplearn.models.weights import pose

MOST_COLUMNS = 4096
FEWEST_EVENTS = 100
CHECKS = (0.1, 0.3, 0.5, 0.7, 0.85, 1.0)
_MOST_COMPARED = 10_000


def generated_like(sampler: Sampler, real: Part, columns: Columns, seed: int, copies: int = 1) -> Array:
    """Return events with the conditions of the real ones, `copies` times over."""
    return np.vstack(list(sampler.events([real.x[:, : len(columns.conditions)]] * copies, seed)))


def told_apart(
    real: Part, generated: Array, w: Array, columns: Columns, seed: int, units: Array | None = None
) -> Estimate:
    """`generated` is from `generated_like`, so each of its rows belongs with a real one. `units` numbers those."""
    tables = [np.column_stack(list(columns.compared(x, real.x).values())) for x in (real.x, generated)]
    sides = np.repeat([0, 1], [len(real), len(w)])
    paired = np.resize(np.arange(len(real)) if units is None else units, len(sides))
    return classifier_test(np.vstack(tables), sides, np.append(real.w, w), seed, paired)


@dataclass(eq=False, repr=False, kw_only=True)
class GAN(BaseEstimator):
    """Learns to generate events like the given ones. docs/generation.md lists the options.

    After fitting, `checks_` has the AUC of a classifier against validation events, by step, and `kept_` is the step
    of the generator that was kept.
    """

    hidden: Sequence[Count] | Auto = AUTO
    steps: Count | Auto = AUTO
    batch_size: Count = 256
    learning_rate: Positive = 0.002
    penalty: NotNegative = 0.05
    validation: Annotated[float, Field(gt=0, lt=1)] = 0.1
    random_state: Any = None

    def fit(self, X: Any, y: Any = None, sample_weight: ArrayLike | None = None) -> Self:
        """X is a DataFrame, a matrix, or N × H × W (× C) images. `y` has conditions: labels, numbers or a table."""
        self._shape = None if hasattr(X, "keys") else np.shape(X)[1:]
        (generated, x), (conditions, given) = read_table(_as_table(X, "x")), read_table(_as_table(y, "y"))
        if conditions and len(given) != len(x):
            raise InputError(f"There are {len(x)} events, but {len(given)} rows of conditions.")
        if twice := {f.name for f in conditions} & {f.name for f in generated}:
            raise InputError(f"{twice.pop()!r} is a condition, so it cannot be generated too. Drop it from X.")
        w, seed = event_weights(sample_weight, len(x)), int(check_random_state(self.random_state).randint(2**31 - 1))
        rows = np.random.default_rng(seed).permutation(np.flatnonzero(w))
        events = Part(np.hstack([given.reshape(len(x), -1), x]), rows, np.zeros(len(rows), np.int8), w[rows])
        held = np.arange(len(rows)) < self.validation * len(rows)
        image: Any = (*self._shape, 1)[:3] if self._shape and len(self._shape) > 1 else None
        self.learn(events[~held], events[held], Columns(conditions, generated, image), seed)
        if self.diverged_:
            warnings.warn(self.diverged_, RuntimeWarning, stacklevel=2)
        return self

    def learn(
        self, train: Part, validation: Part, columns: Columns, seed: int, advance: Callable[[], None] = lambda: None
    ) -> Self:
        """Fit to raw values with physical weights. `advance` is called after each of `CHECKS`."""
        checked_options(type(self), self.get_params(deep=False))
        width = len(columns.generated)
        if not 0 < width <= MOST_COLUMNS or len(train) < FEWEST_EVENTS or len(validation) < 10:
            raise InputError(
                f"a GAN takes 1 to {MOST_COLUMNS:,} columns or pixels and needs {FEWEST_EVENTS} training and 10 "
                f"validation events; here there are {width:,}, {len(train):,} and {len(validation):,}."
            )
        problem, self.cancellation_ = pose("binary", 1, train, None, balance=False, seed=seed)
        self.positive_ = problem.train.w
        steps = settled(self.steps, round(np.clip(5 * len(train), 3000, 45_000 * min(30 / width, 1) ** 0.5)))
        game = Game(self, problem.train, columns, steps, np.random.default_rng(seed))
        self.checks_: dict[int, Estimate] = {}
        self.diverged_: str | None = None
        self.kept_ = 0
        most = _MOST_COMPARED if width <= 100 else _MOST_COMPARED // 5
        w = tamed(np.append(train.w, validation.w))
        held = replace(validation, w=w[len(train) :]).sample(most)
        copies = int(np.clip(most // len(held), 1, 3))
        for share in CHECKS:
            try:
                sampler = game.play_until(share * steps)
            except Diverged as error:
                if not self.checks_:
                    raise
                self.diverged_ = f"By step {game.done:,}, {error} The generator of step {self.kept_:,} is kept."
                break
            generated = generated_like(sampler, held, columns, seed, copies)
            self.checks_[game.done] = auc = told_apart(held, generated, np.tile(held.w, copies), columns, seed)
            if not any(is_clearly_below(old, auc, 2) for old in self.checks_.values()):
                self.sampler_, self.kept_ = sampler, game.done
            advance()
        return self

    def sample(self, n: int | None = None, y: Any = None, random_state: int | None = None) -> Any:
        """Return events in the form of X: one for each row of `y`, or `n` with conditions drawn as in training.

        A DataFrame has the conditions too.
        """
        check_is_fitted(self, "sampler_")
        sampler = self.sampler_
        if (n is None) == (y is None) or (n or 0) < 0 or (y is not None and not sampler.conditions):
            raise InputError("Give either a number of events, or conditions like those of `fit`.")
        if n is not None:
            conditions: Any = sampler.drawn_conditions(n, random_state)
        else:
            table = _as_table(y, "y")
            is_unnamed = not hasattr(y, "columns") and not isinstance(y, dict) and len(table) == len(sampler.conditions)
            table = (
                dict(zip((f.name for f in sampler.conditions), table.values(), strict=True)) if is_unnamed else table
            )
            conditions = [read_table(table, sampler.conditions)[1]]
        events = np.concatenate(list(sampler.events(conditions, random_state)))
        if self._shape is None:
            return as_frame(sampler.named(events))
        return events[:, len(sampler.conditions) :].reshape(len(events), *self._shape)


def _as_table(values: Any, stem: str) -> Any:
    if values is None or hasattr(values, "columns") or isinstance(values, dict):
        return {} if values is None else values
    if np.ndim(values) == 1:
        return {getattr(values, "name", None) or stem: np.asarray(values)}
    return {f"{stem}{i}": own for i, own in enumerate(np.reshape(values, (len(values), -1)).T)}
