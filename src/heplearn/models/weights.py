"""From physical weights, of any size and sign, to the weights that models train on."""

from dataclasses import dataclass, replace

import numpy as np

from heplearn.arrays import Array
from heplearn.errors import InputError
from heplearn.events.splits import row_keys, scramble
from heplearn.models.problem import Part, Problem, Task

FLOOR = 0.01
"""The least share of its absolute weight that an event keeps."""

_SIGN_FOLDS = 4
_MOST_SIGN_EVENTS = 200_000


@dataclass(frozen=True)
class Cancellation:
    """What became of negative weights. The last two are shares of the net weight.

    `floor_share` was added by keeping weights above the floor. `negative_density` is the net weight of the
    events where negative ones outweigh positive ones, if that is below zero by more than two errors.
    """

    event_share: float
    floor_share: float
    negative_density: float


def pose(
    task: Task, outputs: int, train: Part, validation: Part | None, *, balance: bool, seed: int
) -> tuple[Problem, Cancellation | None]:
    """Turn events with non-zero physical weights into a problem to learn."""
    parts = [train] if validation is None else [train, validation]
    whole = train
    if validation is not None:
        whole = Part(train.table, *(np.concatenate([getattr(p, k) for p in parts]) for k in ("rows", "y", "w")))
    if not balance and whole.w[0] > 0 and whole.w.min() == whole.w.max():
        plain = [replace(part, w=np.ones(len(part))) for part in parts]
        return Problem(task, outputs, plain[0], plain[1] if validation else None), None
    whole = replace(whole, w=whole.w / np.abs(whole.w).max())
    groups = np.zeros(len(whole), np.int8) if task == "regression" else whole.y
    sums = np.bincount(groups, whole.w)
    if ((sums <= 0) & (np.bincount(groups) > 0)).any():
        raise InputError("the training weights of a class sum to zero or less, so there is nothing to learn.")
    weights, cancellation = _cancel(whole, groups, task, seed) if (whole.w < 0).any() else (whole.w, None)
    shares = (sums > 0) * 1.0 if balance else sums
    posed = []
    for part, span in zip(parts, (slice(len(train)), slice(len(train), None)), strict=False):
        own = groups[span]
        totals = np.bincount(own, weights[span], len(sums))
        factors = (np.divide(shares, totals, where=totals > 0, out=0 * totals) * len(own) / shares[totals > 0].sum())[
            own
        ]
        posed.append(replace(part, w=weights[span] * factors, signed=whole.w[span] * factors if cancellation else None))
    return Problem(task, outputs, posed[0], posed[1] if validation else None), cancellation


def _cancel(events: Part, groups: Array, task: Task, seed: int) -> tuple[Array, Cancellation]:
    """Replace each weight by its size times the mean sign of similar events, which keeps the density."""
    size, sign = np.abs(events.w), np.ones(len(events))
    for group in np.unique(groups[events.w < 0]):
        members = groups == group
        sign[members] = 2 * _positive_share(events[members], task == "regression", seed) - 1
    below = events.w[sign < 0]
    is_negative = below.sum() < -2 * np.sqrt(np.sum(below**2))
    net = events.w.sum()
    return size * np.maximum(sign, FLOOR), Cancellation(
        event_share=float(np.mean(events.w < 0)),
        floor_share=float(size @ np.maximum(FLOOR - sign, 0) / net),
        negative_density=float(-below.sum() / net) if is_negative else 0.0,
    )


def _positive_share(events: Part, with_target: bool, seed: int) -> Array:
    """Estimate P(w > 0 | x) for each event from the other events, weighting by |w|."""
    import lightgbm as lgb

    from heplearn.models.boosting import common_parameters, forest_program, watch_for_cancel

    def features(part: Part) -> Array:
        return np.column_stack([part.x, part.y]).astype(np.float32) if with_target else part.x

    def folds(part: Part) -> Array:  # by value, so that an event and its counter-event stay together
        return np.asarray(scramble(row_keys(features(part)), seed) % np.uint64(_SIGN_FOLDS))

    sample = events.sample(_MOST_SIGN_EVENTS)
    size, positive, fold = np.abs(sample.w), sample.w > 0, folds(sample)
    share = np.full(len(events), np.average(events.w > 0, weights=np.abs(events.w)))
    if np.sum(~positive) < 10 or len(np.unique(fold)) < _SIGN_FOLDS:
        return share
    parameters = common_parameters(seed) | {
        "objective": "binary",
        "num_leaves": 8,
        "learning_rate": 0.2,
        "lambda_l2": 2.0,
        "max_bin": 63,
    }
    size = (size / size.mean()).astype(np.float32)
    result = lgb.cv(
        parameters,
        lgb.Dataset(features(sample), positive, weight=size, params=parameters),
        num_boost_round=300,
        folds=[(np.flatnonzero(fold != k), np.flatnonzero(fold == k)) for k in range(_SIGN_FOLDS)],
        callbacks=[lgb.early_stopping(10, verbose=False), watch_for_cancel],
        return_cvbooster=True,
    )
    boosters = result["cvbooster"]
    assert isinstance(boosters, lgb.CVBooster)
    width = events.table.shape[1] + (events.y.shape[1] if with_target else 0)
    programs = [forest_program([one], width, 1) for one in boosters.boosters]
    start = 0
    for block in events.blocks():
        x, fold = features(block), folds(block)
        for k, program in enumerate(programs):
            rows = np.flatnonzero(fold == k)
            share[start + rows] = (1 + np.tanh(program.run(x, rows)[:, 0] / 2)) / 2
        start += len(block)
    return share
