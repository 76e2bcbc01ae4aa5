"""Whether a model has learnt its training events in place of their distribution."""

from dataclasses import dataclass
from functools import partial
from typing import Literal

import numpy as np

from heplearn import metrics
from heplearn.arrays import Array, some_rows
from heplearn.metrics.two_sample import KSResult
from heplearn.models.problem import Curve
from heplearn.parallel import run_jobs
from heplearn.study.events import Events
from heplearn.study.fitting import Fit, Scored
from heplearn.study.shortfall import shortfall, special_criterion

PERMUTATIONS = 199
_MOST_TESTED = 30_000
_NOTICEABLE_GAP, _NOTICEABLE_SHARE = 0.01, 0.1  # the second is of the way from the test figure to 1


@dataclass(frozen=True)
class Overtraining:
    """`gap` is how much better the training events do: in AUC, R², or the skill by its own loss.

    `ks` has, for each class or target, the test of each fold.
    """

    verdict: Literal["none", "mild", "overtrained"]
    reason: str
    gap: float
    gap_error: float
    ks: dict[str, list[KSResult]]


def compared_values(events: Events, scored: Scored, group: int) -> tuple[Array, Array]:
    """Return what is overlaid for a class or a target, with its rows: its own score, or the residual."""
    y = events.y[scored.rows]
    if events.task == "regression":
        return scored.scores[:, group] - y[:, group], scored.rows
    return scored.scores[y == group, group if events.task == "multiclass" else 0], scored.rows[y == group]


def _ks_test(events: Events, fit: Fit, group: int, seed: int) -> KSResult:
    (a, rows_a), (b, rows_b) = (compared_values(events, part, group) for part in (fit.train, fit.test))
    i, j = (some_rows(np.arange(len(values)), _MOST_TESTED) for values in (a, b))
    return metrics.ks_test(
        a[i],
        b[j],
        events.w[rows_a[i]],
        events.w[rows_b[j]],
        units_a=events.units_of(rows_a[i]),
        units_b=events.units_of(rows_b[j]),
        permutations=PERMUTATIONS,
        seed=seed,
    )


def assess(events: Events, fits: list[Fit], curves: list[Curve], seed: int) -> Overtraining:
    """`curves` are those by which the model, or the members of a blend, were stopped."""
    groups = events.classes or events.targets
    results = iter(run_jobs([partial(_ks_test, events, fit, i, seed) for i in range(len(groups)) for fit in fits]))
    ks = {name: [next(results) for _ in fits] for name in groups}
    train, test = (
        np.mean([shortfall(events, getattr(fit, part), special_criterion(fit))[:2] for fit in fits], axis=0)
        for part in ("train", "test")
    )
    held_out, gap = float(test[0]), float(test[0] - train[0])
    error = float(np.hypot(train[1], test[1]) / np.sqrt(len(fits)))
    rise = np.mean([np.interp(c.kept, c.steps, c.validation) / max(min(c.validation), 1e-3) - 1 for c in curves] or 0)
    if not gap > 2 * error:
        return Overtraining(
            "none", "it does as well on test events as on training events, within errors", gap, error, ks
        )
    if gap < min(_NOTICEABLE_GAP, _NOTICEABLE_SHARE * held_out):
        return Overtraining("none", "it does only a little better on its training events", gap, error, ks)
    if rise > 0.05:
        reason = f"its validation loss ended {rise:.0%} above its lowest point"
    elif (gap > 0.1 and gap > 0.9 * held_out) if curves else gap > max(0.5 * held_out, _NOTICEABLE_GAP):
        reason = "it has memorised its training events, on which it does far better than on test events"
    else:
        stop = ", but was stopped where it did best on validation events" if curves else ""
        return Overtraining("mild", f"it does better on its training events than on test events{stop}", gap, error, ks)
    return Overtraining("overtrained", reason, gap, error, ks)
