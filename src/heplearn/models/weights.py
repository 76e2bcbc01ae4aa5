"""From physical weights, of any size and sign, to the weights that models train on."""

from dataclasses import replace

import numpy as np

from heplearn.arrays import Array
from heplearn.errors import InputError
from heplearn.models.outliers import tamed
from heplearn.models.problem import Cancellation, Part, Problem, Stream, Task
from heplearn.models.signs import MeanSign, SignLearner, learn_signs

__all__ = ["FLOOR", "Cancellation", "pose"]

FLOOR = 0.01
"""The least share of its absolute weight that an event keeps."""


def pose(
    task: Task,
    outputs: int,
    train: Part,
    validation: Part | None,
    *,
    balance: bool,
    seed: int,
    stream: Stream | None = None,
    samples: Array | None = None,
    units: Array | None = None,
    sign_learner: SignLearner = learn_signs,
    keep_outliers: bool = False,
) -> tuple[Problem, Cancellation | None]:
    """Turn events with non-zero physical weights into a problem to learn.

    `samples` and `units` number the sample and the event of each row of the table.
    """
    parts = [train] if validation is None else [train, validation]
    whole = train
    if validation is not None:
        whole = Part(train.table, *(np.concatenate([getattr(p, k) for p in parts]) for k in ("rows", "y", "w")))
    if not (balance or stream) and whole.w[0] > 0 and whole.w.min() == whole.w.max():
        plain = [replace(part, w=np.ones(len(part))) for part in parts]
        return Problem(task, outputs, plain[0], plain[1] if validation else None, units=units), None
    groups, given = _groups(whole, task), whole.w
    if not keep_outliers:
        by_row = (None if numbers is None else numbers[whole.rows] for numbers in (samples, units))
        whole = replace(whole, w=tamed(given, groups, *by_row))
    outliers, unit = whole.rows[whole.w != given], np.abs(whole.w).max()
    whole = replace(whole, w=whole.w / unit)
    sums = np.bincount(groups, whole.w)
    if ((sums <= 0) & (np.bincount(groups) > 0)).any():
        raise InputError("the training weights of a class sum to zero or less, so there is nothing to learn.")
    signs_of = {
        group: sign_learner(whole[groups == group], task == "regression", seed, units)
        for group in np.unique(groups[whole.w < 0])
    }
    weights, cancellation = _cancel(whole, _mean_signs(whole, groups, signs_of)) if signs_of else (whole.w, None)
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
            part_groups = _groups(part, task)
            kept = np.maximum(_mean_signs(part, part_groups, signs_of), FLOOR)
            return replace(part, w=(np.abs(part.w) * kept * scale[part_groups]).astype(np.float32))

        stream = stream.changed(weighted)
    held = posed[1] if validation else None
    return Problem(task, outputs, posed[0], held, stream=stream, units=units, outliers=outliers), cancellation


def _groups(events: Part, task: Task) -> Array:
    return np.zeros(len(events), np.int8) if task == "regression" else events.y


def _mean_signs(events: Part, groups: Array, signs_of: dict[int, MeanSign]) -> Array:
    sign = np.ones(len(events))
    for group, mean_sign in signs_of.items():
        sign[groups == group] = mean_sign(events[groups == group])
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
