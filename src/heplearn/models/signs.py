"""Estimates the mean sign of the weights of similar events, weighting by |w|. Negative weights are cancelled by it."""

from collections.abc import Callable

import numpy as np
from scipy.spatial.distance import cdist

from heplearn.arrays import Array
from heplearn.events.splits import row_keys, scramble
from heplearn.models.problem import Part

MeanSign = Callable[[Part], Array]
SignLearner = Callable[[Part, bool, int, Array | None], MeanSign]
"""Takes the events of one class, whether their targets matter, a seed, and the event of each row of their table."""

_FOLDS = 4
_MOST_EVENTS = 200_000
_FEWEST_NEGATIVE_FOR_TREES = 30
_MOST_COPIES = 10
_MOST_NEIGHBOURS, _SIGN_OF_A_CELL, _PLACE_OF_A_GAP = 10_000, 0.3, -5.0


def learn_signs(events: Part, with_target: bool, seed: int, units: Array | None = None) -> MeanSign:
    """The signs are learnt from all columns of the table, which serves any model that sees those or fewer."""

    def features(part: Part) -> Array:
        return np.column_stack([part.x, part.y]).astype(np.float32) if with_target else part.x

    if np.sum(events.w < 0) < _FEWEST_NEGATIVE_FOR_TREES:
        return _by_cells(events, features)
    return _by_trees(events, features, seed)


def sign_folds(keys: Array, seed: int, count: int) -> Array:
    return (scramble(keys, seed) % np.uint64(count)).astype(np.int8)


def _by_cells(events: Part, features: Callable[[Part], Array]) -> MeanSign:
    """Too few to learn from, each negative event is shared out among as few of its neighbours as can bear it."""
    negative, positive = events[events.w < 0], events[events.w > 0]
    some = positive.sample(_MOST_NEIGHBOURS)
    w = np.append(negative.w, some.w * (positive.w.sum() / some.w.sum()))
    table = np.ma.masked_invalid(np.vstack([features(negative), features(some)]))
    middle, spread = table.mean(axis=0).filled(0), table.std(axis=0).filled(0)

    def scaled(x: Array) -> Array:
        return np.where(np.isfinite(x), (x - middle) / np.where(spread > 0, spread, 1), _PLACE_OF_A_GAP)

    centres, radii, signs = scaled(features(negative)), [], []
    for distance in cdist(centres, scaled(table.data)):
        order = np.argsort(distance)
        net, size = np.cumsum(w[order]), np.cumsum(np.abs(w[order]))
        can_end = (net[:-1] >= _SIGN_OF_A_CELL * size[:-1]) & (np.diff(distance[order]) > 0)
        end = np.append(can_end, True).argmax()
        radii.append(distance[order[end]] * (1 + 1e-9))
        signs.append(net[end] / size[end])
        w = np.where(distance <= radii[-1], np.abs(w) * signs[-1], w)

    def of_block(block: Part) -> Array:
        return np.asarray(np.where(cdist(scaled(features(block)), centres) <= radii, signs, 1).prod(axis=1))

    return lambda part: np.concatenate([np.empty(0), *map(of_block, part.blocks())])


def _by_trees(events: Part, features: Callable[[Part], Array], seed: int) -> MeanSign:
    """Each event's estimate comes from other events."""
    import lightgbm as lgb

    from heplearn.models.boosting import common_parameters, forest_program, watch_for_cancel

    def folds(part: Part) -> Array:
        """By value, so that an event and its counter-event stay together; but a common value is in every fold."""
        keys = np.concatenate([np.empty(0, np.uint64), *(row_keys(features(block)) for block in part.blocks())])
        _, value, copies = np.unique(keys, return_inverse=True, return_counts=True)
        keys = np.where(copies[value] > _MOST_COPIES, np.arange(len(keys), dtype=np.uint64), keys)
        return sign_folds(keys, seed, _FOLDS)

    sample = events.sample(_MOST_EVENTS)
    table, size = features(sample), np.abs(sample.w)
    fold = folds(sample)
    if len(np.unique(fold)) < _FOLDS or sample.w.min() > 0:
        overall = events.w.sum() / np.abs(events.w).sum()
        return lambda part: np.full(len(part), overall)
    parameters = common_parameters(seed) | {
        "objective": "binary",
        "num_leaves": 8,
        "learning_rate": 0.2,
        "lambda_l2": 2.0,
        "max_bin": 63,
    }
    result = lgb.cv(
        parameters,
        lgb.Dataset(table, sample.w > 0, weight=(size / size.mean()).astype(np.float32), params=parameters),
        num_boost_round=300,
        folds=[(np.flatnonzero(fold != k), np.flatnonzero(fold == k)) for k in range(_FOLDS)],
        callbacks=[lgb.early_stopping(10, verbose=False), watch_for_cancel],
        return_cvbooster=True,
    )
    boosters = result["cvbooster"]
    assert isinstance(boosters, lgb.CVBooster)
    programs = [forest_program([[one.model_to_string()]], table.shape[1], 1) for one in boosters.boosters]

    def mean_sign(part: Part) -> Array:
        signs, start, fold = np.empty(len(part)), 0, folds(part)
        for block in part.blocks():
            x = features(block)
            for k, program in enumerate(programs):
                rows = np.flatnonzero(fold[start : start + len(block)] == k)
                signs[start + rows] = np.tanh(program.run(x, rows)[:, 0] / 2)
            start += len(block)
        return signs

    return mean_sign
