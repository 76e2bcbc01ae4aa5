"""What each model achieves, and which one to use."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from heplearn.metrics import Estimate
from heplearn.metrics.weighted import quadrature
from heplearn.models.blend import Blend
from heplearn.models.cuts import CutsClassifier
from heplearn.models.encoding import Encoding
from heplearn.models.linear import LinearRegression
from heplearn.run.config import Config
from heplearn.study import overtraining, sculpting
from heplearn.study.events import Events
from heplearn.study.figures import averaged, figures, pooled, shortfall
from heplearn.study.fitting import Fit
from heplearn.study.rejection import rejections
from heplearn.study.results import ModelResult
from heplearn.study.working_point import signal_samples, working_point


def evaluate(name: str, fits: list[Fit], events: Events, config: Config) -> ModelResult:
    assert config.models is not None
    of, test = (
        partial(figures, events, is_bounded=fits[0].is_bounded, surrogate=fits[0].surrogate),
        pooled([fit.test for fit in fits]),
    )
    parts = {
        "train": averaged([of(fit.train) for fit in fits]),
        "validation": of(pooled([fit.validation for fit in fits])),
        "test": of(test),
    }
    samples = signal_samples(events) if events.task == "binary" and not (events.whole or config.rows) else {}
    points = {sample: working_point(events, fits, number, config.significance) for sample, number in samples.items()}
    weights = [fit.model.weights_ / fit.model.weights_.sum() for fit in fits if isinstance(fit.model, Blend)]
    members = map(str, config.models[name]["members"] or ("mlp", "trees")) if weights else ()
    boxes = [
        fit.model for fit in fits if isinstance(fit.model, CutsClassifier) and not (fit.decorrelated or fit.model.pca)
    ]
    names = Encoding(events.features, config.missing).expressions()
    selections = {
        sample: [
            box.expression(np.nan_to_num(cut), names, config.missing)
            for box, cut in zip(boxes, point.fold_cuts, strict=True)
        ]
        for sample, point in points.items()
        if boxes
    }
    return ModelResult(
        config.models[name]["type"], fits, parts, overtraining.assess(events, fits, config.seed), points,
        sculpting.measure(events, test, config.missing) if events.task == "binary" and not events.whole else {},
        dict(zip(members, np.mean(weights, axis=0).tolist(), strict=True)) if weights else {}, selections,
        _coefficients(fits, names), rejections(events, test, config),
    )  # fmt: skip


def choose(events: Events, fits: dict[str, list[Fit]], folds: Sequence[int]) -> str:
    """Return the model that does best on the validation events of the given folds.

    Decorrelated models give up power on purpose, so if there are any, the choice is among them. A blend is
    the safer bet, and wins unless it is beaten by more than a standard error.
    """
    fits = {name: own for name, own in fits.items() if own[0].decorrelated} or fits
    shortfalls = {name: shortfall(events, pooled([own[k].validation for k in folds])) for name, own in fits.items()}
    ranked = sorted(shortfalls, key=lambda name: shortfalls[name][0])
    lowest, pulls = shortfalls[ranked[0]]
    for name in (name for name in ranked if isinstance(fits[name][0].model, Blend)):
        if shortfalls[name][0] - lowest <= quadrature(shortfalls[name][1] - pulls):
            return name
    return ranked[0]


def _coefficients(fits: list[Fit], names: list[str]) -> dict[str, Estimate]:
    """Return those of the first fold's least-squares fit of one target."""
    model = fits[0].model
    if (
        not isinstance(model, LinearRegression)
        or not hasattr(model, "coef_error_")
        or model.pca
        or len(model.coef_) > 1
    ):
        return {}
    values, errors = np.append(model.intercept_, model.coef_), np.append(model.intercept_error_, model.coef_error_)
    return {name: Estimate(*pair) for name, *pair in zip(["(intercept)", *names], values, errors, strict=True)}
