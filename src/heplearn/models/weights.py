"""From physical weights, of any size and sign, to the weights that models train on."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from heplearn.arrays import Array
from heplearn.errors import InputError
from heplearn.events.splits import row_keys, scramble
from heplearn.models.problem import Part, Problem, Stream, Task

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
    task: Task,
    outputs: int,
    train: Part,
    validation: Part | None,
    *,
    balance: bool,
    seed: int,
    stream: Stream | None = None,
) -> tuple[Problem, Cancellation | None]:
    """Turn events with non-zero physical weights into a problem to learn."""
    parts = [train] if validation is None else [train, validation]
    whole = train
    if validation is not None:
        whole = Part(train.table, *(np.concatenate([getattr(p, k) for p in parts]) for k in ("rows", "y", "w")))
    if not (balance or stream) and whole.w[0] > 0 and whole.w.min() == whole.w.max():
        plain = [replace(part, w=np.ones(len(part))) for part in parts]
        return Problem(task, outputs, plain[0], plain[1] if validation else None), None
    unit = np.abs(whole.w).max()
    whole, groups = replace(whole, w=whole.w / unit), _groups(whole, task)
    sums = np.bincount(groups, whole.w)
    if ((sums <= 0) & (np.bincount(groups) > 0)).any():
        raise InputError("the training weights of a class sum to zero or less, so there is nothing to learn.")
    shares_of = {
        group: _positive_share(whole[groups == group], task == "regression", seed)
        for group in np.unique(groups[whole.w < 0])
    }
    weights, cancellation = _cancel(whole, _mean_signs(whole, groups, shares_of)) if shares_of else (whole.w, None)
    shares = (sums > 0) * 1.0 if balance else sums
    posed, by_group = [], []
    for part, span in zip(parts, (slice(len(train)), slice(len(train), None)), strict=False):
        totals = np.bincount(groups[span], weights[span], len(sums))
        by_group.append(
            np.divide(shares, totals, where=totals > 0, out=0 * totals) * len(part) / shares[totals > 0].sum()
        )
        factors = by_group[-1][groups[span]]
        posed.append(replace(part, w=weights[span] * factors, signed=whole.w[span] * factors if cancellation else None))
    if stream:  # the sample's weights stand for those of all events, so its factors hold for them too
        scale = by_group[0] * stream.count / len(train) / unit

        def weighted(part: Part) -> Part:
            own = _groups(part, task)
            return replace(
                part,
                w=(np.abs(part.w) * np.maximum(_mean_signs(part, own, shares_of), FLOOR) * scale[own]).astype(
                    np.float32
                ),
            )

        stream = stream.changed(weighted)
    return Problem(task, outputs, posed[0], posed[1] if validation else None, stream=stream), cancellation


def _groups(events: Part, task: Task) -> Array:
    return np.zeros(len(events), np.int8) if task == "regression" else events.y


def _mean_signs(events: Part, groups: Array, shares_of: dict[int, Callable[[Part], Array]]) -> Array:
    sign = np.ones(len(events))
    for group, positive_share in shares_of.items():
        sign[groups == group] = 2 * positive_share(events[groups == group]) - 1
    return sign


def _cancel(events: Part, sign: Array) -> tuple[Array, Cancellation]:
    """Replace each weight by its size times the mean sign of similar events, which keeps the density."""
    size = np.abs(events.w)
    below = events.w[sign < 0]
    is_negative = below.sum() < -2 * np.sqrt(np.sum(below**2))
    net = events.w.sum()
    return size * np.maximum(sign, FLOOR), Cancellation(
        event_share=float(np.mean(events.w < 0)),
        floor_share=float(size @ np.maximum(FLOOR - sign, 0) / net),
        negative_density=float(-below.sum() / net) if is_negative else 0.0,
    )


def _positive_share(events: Part, with_target: bool, seed: int) -> Callable[[Part], Array]:
    """Return what estimates P(w > 0 | x) for each event from other events, weighting by |w|."""
    import lightgbm as lgb

    from heplearn.models.boosting import common_parameters, forest_program, watch_for_cancel

    def features(part: Part) -> Array:
        return np.column_stack([part.x, part.y]).astype(np.float32) if with_target else part.x

    def folds(part: Part) -> Array:  # by value, so that an event and its counter-event stay together
        return np.asarray(scramble(row_keys(features(part)), seed) % np.uint64(_SIGN_FOLDS))

    sample = events.sample(_MOST_SIGN_EVENTS)
    size, positive, fold = np.abs(sample.w), sample.w > 0, folds(sample)
    mean = np.average(events.w > 0, weights=np.abs(events.w))
    if np.sum(~positive) < 10 or len(np.unique(fold)) < _SIGN_FOLDS:
        return lambda part: np.full(len(part), mean)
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
    programs = [forest_program([[one.model_to_string()]], width, 1) for one in boosters.boosters]

    def share_of(part: Part) -> Array:
        share, start = np.empty(len(part)), 0
        for block in part.blocks():
            x, fold = features(block), folds(block)
            for k, program in enumerate(programs):
                rows = np.flatnonzero(fold == k)
                share[start + rows] = (1 + np.tanh(program.run(x, rows)[:, 0] / 2)) / 2
            start += len(block)
        return share

    return share_of
