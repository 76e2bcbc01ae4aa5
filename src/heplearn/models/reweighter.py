"""Weights that make one sample look like another, from a classifier's likelihood ratio."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from heplearn.arrays import Array
from heplearn.errors import InputError
from heplearn.events.splits import Fold, parts_by_fold, row_keys, scramble
from heplearn.metrics.weighted import unit_numbers
from heplearn.models.base import Model
from heplearn.models.blend import BlendClassifier
from heplearn.models.options import Count, Positive, checked_options, event_weights, given_options
from heplearn.models.problem import Part
from heplearn.models.scaling import robust_centre_and_scale
from heplearn.models.weights import pose
from heplearn.parallel import run_jobs
from heplearn.program import Node, Program, apply, inputs, run_by_fold

_PRIME = 1_000_003
_MOST_COPIES = 10
_FEWEST_EVENTS = 100
_VALIDATION = 0.125


@dataclass(eq=False, repr=False, kw_only=True)
class Reweighter(BaseEstimator):
    """Learns the factor by which to multiply the weights of `source` events to match `reference`.

    Each event gets its factor from the one of `folds` classifiers that never saw it. The fold follows from
    the event's own values, so the factor is the same in any file and in any order. Factors are scaled to
    keep the sum of the source's weights, after being limited to between 1 / `limit` and `limit`.
    """

    classifier: Model | None = None
    folds: Count = 5
    limit: Positive = 1000.0
    random_state: Any = None

    def fit(
        self,
        source: ArrayLike,
        reference: ArrayLike,
        source_weight: ArrayLike | None = None,
        reference_weight: ArrayLike | None = None,
    ) -> Self:
        samples = [self._validate(source, True), self._validate(reference, False)]
        weights = [event_weights(w, len(x)) for x, w in zip(samples, (source_weight, reference_weight), strict=True)]
        y = np.repeat([0, 1], [len(x) for x in samples])
        return self.learn(np.concatenate(samples), y, np.concatenate(weights), inputs(self.n_features_in_))

    def learn(
        self,
        x: Array,
        y: Array,
        w: Array,
        encoded: Node,
        advance: Callable[[], None] = lambda: None,
        ids: Array | None = None,
    ) -> Self:
        """Fit to raw features, with `y` 1 for the reference. `encoded` is what the classifier sees of them.

        Rows that share events need `ids`, from which the folds then follow.
        """
        checked_options(type(self), self.get_params(deep=False))
        if self.folds < 2 or np.bincount(y[w != 0], minlength=2).min() < _FEWEST_EVENTS:
            raise InputError(f"reweighting needs at least 2 folds, and {_FEWEST_EVENTS} events in each sample.")
        seed, used = int(check_random_state(self.random_state).randint(2**31 - 1)), w != 0
        table = Program.of(encoded).run(x)
        events = Part(table, np.flatnonzero(used), y[used], w[used])
        self.router_ = Program.of(_fingerprint(encoded, events)) if ids is None else None
        classifier: Any = self.classifier or BlendClassifier()
        share = classifier.validation if "validation" in given_options(classifier) else _VALIDATION
        parts = parts_by_fold(self.training_ids(x, w, ids), y, self.folds, share, used, seed)
        units = None if ids is None else unit_numbers(ids)

        def log_ratio(k: int) -> Node:
            fold = Fold.from_parts(parts[k], used)
            train, validation = (Part(table, rows, y[rows], w[rows]) for rows in (fold.train, fold.validation))
            problem = pose("binary", 1, train, validation, balance=True, seed=seed + k, units=units)[0]
            model = classifier.seeded_copy(seed + k).learn(problem)
            advance()
            return model.learnt_(encoded).clip(-abs(np.log(self.limit)), abs(np.log(self.limit)))

        factors = [apply("exp", ratio) for ratio in run_jobs([partial(log_ratio, k) for k in range(self.folds)])]
        raw = run_by_fold([Program.of(factor).run for factor in factors], x, self._routes(x, ids))[:, 0]
        scale = w[y == 0].sum() / np.sum((w * raw)[y == 0])
        if not scale > 0:
            raise InputError("the reweighted source has no positive sum of weights; it has too few events.")
        self.programs_ = [Program.of(factor * float(scale)) for factor in factors]
        return self

    def predict(self, X: ArrayLike) -> Array:
        """Return the factor for each event."""
        check_is_fitted(self, "programs_")
        x = self._validate(X, False)
        return run_by_fold([program.run for program in self.programs_], x, self._routes(x, None))[:, 0]

    def training_ids(self, x: Array, w: Array, ids: Array | None) -> Array:
        """Return numbers whose remainder is the fold that did not learn from the row."""
        return _training_ids(self._routes(x, None), x, w != 0, self.folds) if ids is None else ids

    def _routes(self, x: Array, ids: Array | None) -> Array:
        if ids is not None:
            return ids
        assert self.router_
        return self.router_.run(x)[:, 0].astype(np.uint64)

    def _validate(self, X: ArrayLike, reset: bool) -> Array:
        return np.asarray(validate_data(self, X, dtype=np.float32, ensure_all_finite=False, reset=reset))


def _fingerprint(z: Node, events: Part) -> Node:
    """Return a whole number that depends on the last digits of every feature.

    Each step is exact in float64, so that Python, ONNX and C++ all find the same fold.
    """
    scale = robust_centre_and_scale(events)[1]
    power_of_two = 2.0 ** np.round(np.log2(np.where(scale > 0, scale, 1)))
    factors = np.random.default_rng(0).integers(2**26, 2**27, z.width) * power_of_two
    whole = apply("floor", (apply("float64", z).filled(0.0) * factors).clip(-(2.0**50), 2.0**50))
    return (whole - apply("floor", whole / _PRIME) * _PRIME) @ np.ones((z.width, 1))


def _training_ids(prints: Array, x: Array, used: Array, folds: int) -> Array:
    """Return ids whose fold is that of the fingerprint, except for values that many events share.

    Those are spread over the folds: with one discrete feature, no model would else see the value it scores.
    """
    keys = row_keys(x)
    values, counts = np.unique(keys[used], return_counts=True)
    ids = (keys >> np.uint64(16)) * np.uint64(folds) + prints % np.uint64(folds)
    common = np.flatnonzero(used & np.isin(keys, values[counts > _MOST_COPIES]))
    ids[common] = scramble(np.arange(len(common)))
    return np.asarray(ids)
