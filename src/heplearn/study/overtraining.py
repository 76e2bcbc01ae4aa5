"""Whether a model has learnt its training events in place of their distribution."""

from dataclasses import dataclass
from functools import partial
from typing import Literal

import numpy as np

from heplearn import metrics
from heplearn.arrays import Array, some_rows
from heplearn.metrics.two_sample import KSResult
from heplearn.metrics.weighted import quadrature
from heplearn.parallel import run_jobs
from heplearn.study.events import Events
from heplearn.study.figures import shortfall
from heplearn.study.fitting import Fit, Scored

PERMUTATIONS = 199
_MOST_TESTED = 30_000
_NOTICEABLE_GAP = 0.01


@dataclass(frozen=True)
class Overtraining:
    """`gap` is how much better the training events do: in AUC, or in the share of variance explained.

    `ks` has, for each class or target, the test of each fold.
    """

    verdict: Literal["none", "mild", "overtrained"]
    reason: str
    gap: float
    gap_error: float
    ks: dict[str, list[KSResult]]


def compared_values(events: Events, scored: Scored, group: int) -> tuple[Array, Array]:
    """Return what is overlaid for a class or a target, with its weights: its own score, or the residual."""
    y, w = events.y[scored.rows], events.w[scored.rows]
    if events.task == "regression":
        return scored.scores[:, group] - y[:, group], w
    return scored.scores[y == group, group if events.task == "multiclass" else 0], w[y == group]


def assess(events: Events, fits: list[Fit], seed: int) -> Overtraining:
    def test(fit: Fit, group: int) -> KSResult:
        (a, weights_a), (b, weights_b) = (compared_values(events, part, group) for part in (fit.train, fit.test))
        i, j = (some_rows(np.arange(len(values)), _MOST_TESTED) for values in (a, b))
        return metrics.ks_test(a[i], b[j], weights_a[i], weights_b[j], permutations=PERMUTATIONS, seed=seed)

    groups = events.classes or events.targets
    results = iter(run_jobs([partial(test, fit, i) for i in range(len(groups)) for fit in fits]))
    ks = {name: [next(results) for _ in fits] for name in groups}
    train, test_part = (
        np.array([(value, quadrature(pulls)) for value, pulls in (shortfall(events, part) for part in parts)])
        for parts in ([fit.train for fit in fits], [fit.test for fit in fits])
    )
    held_out = float(test_part[:, 0].mean())
    gap = held_out - float(train[:, 0].mean())
    error = float(np.hypot(train[:, 1].mean(), test_part[:, 1].mean()) / np.sqrt(len(fits)))
    curves = [fit.curve for fit in fits if fit.curve and fit.curve.validation]
    rise = np.mean([np.interp(c.kept, c.steps, c.validation) / max(min(c.validation), 1e-3) - 1 for c in curves] or 0)
    if gap < max(_NOTICEABLE_GAP, 2 * error):
        return Overtraining("none", "it does as well on test events as on training events", gap, error, ks)
    if rise > 0.05:
        reason = f"its validation loss ended {rise:.0%} above its lowest point"
    elif (gap > 0.1 and gap > 0.9 * held_out) if curves else gap > 0.5 * held_out:
        reason = "it has memorised its training events, on which it does far better than on test events"
    else:
        stop = ", but was stopped where it did best on validation events" if curves else ""
        return Overtraining("mild", f"it does somewhat better on its training events{stop}", gap, error, ks)
    return Overtraining("overtrained", reason, gap, error, ks)
