"""What each model achieves, and which one to use."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from heplearn.metrics import Estimate
from heplearn.models.blend import Blend
from heplearn.models.cuts import CutsClassifier
from heplearn.models.encoding import Encoding
from heplearn.models.linear import LinearRegression
from heplearn.models.outliers import tamed
from heplearn.run.config import Config
from heplearn.study import overtraining, sculpting
from heplearn.study.events import Events
from heplearn.study.figures import averaged, figures, of_each_signal, pooled
from heplearn.study.fitting import Fit
from heplearn.study.rejection import rejections
from heplearn.study.results import ModelResult
from heplearn.study.shortfall import common_criterion, shortfall
from heplearn.study.working_point import working_point


def evaluate(name: str, all_fits: dict[str, list[Fit]], events: Events, config: Config) -> ModelResult:
    assert config.models is not None
    fits = all_fits[name]
    validation, test = pooled([fit.validation for fit in fits]), pooled([fit.test for fit in fits])
    parts = {
        "train": averaged([figures(events, fit.train, fit) for fit in fits]),
        "validation": figures(events, validation, fits[0]),
        "test": figures(events, test, fits[0]) | of_each_signal(events, test),
    }
    signals = () if events.whole or config.rows else events.signals
    points = {signal: working_point(events, validation, test, signal, config.significance) for signal in signals}
    weights = [fit.model.weights_ / fit.model.weights_.sum() for fit in fits if isinstance(fit.model, Blend)]
    members = list(map(str, config.models[name]["members"] or ("mlp", "trees"))) if weights else []
    stopped = [*fits, *(fit for member in members for fit in all_fits.get(member, ()))]
    curves = [fit.curve for fit in stopped if fit.curve and fit.curve.validation]
    boxes = [
        fit.model for fit in fits if isinstance(fit.model, CutsClassifier) and not (fit.decorrelated or fit.model.pca)
    ]
    encoding = Encoding(events.features, config.missing)
    names = encoding.expressions()
    selections = {
        signal: [box.expression(np.nan_to_num(point.cut), names, encoding.sentinels()) for box in boxes]
        for signal, point in points.items()
        if boxes
    }
    return ModelResult(
        kind=config.models[name]["type"],
        fits=fits,
        figures=parts,
        overtraining=overtraining.assess(events, fits, curves, config.seed),
        working_points=points,
        sculpting=sculpting.measure(events, test, config.missing)
        if events.task == "binary" and not events.whole
        else {},
        shares=dict(zip(members, np.mean(weights, axis=0).tolist(), strict=True)) if weights else {},
        selections=selections,
        coefficients=_coefficients(fits, names),
        rejections=rejections(events, test, config),
    )


def choose(events: Events, fits: dict[str, list[Fit]], folds: Sequence[int]) -> str:
    """Return the model that does best on the validation events of the given folds.

    Decorrelated models give up power on purpose, so if there are any, the choice is among them. A blend is
    the safer bet, and wins unless it is beaten by more than a standard error.
    """
    fits = {name: own for name, own in fits.items() if own[0].decorrelated} or fits
    events, criterion = _with_tamed_weights(events), common_criterion([own[0] for own in fits.values()])
    found = {
        name: shortfall(events, pooled([own[k].validation for k in folds]), criterion) for name, own in fits.items()
    }
    ranked = sorted(found, key=lambda name: np.nan_to_num(found[name].value, nan=np.inf))
    lowest = found[ranked[0]]
    for name in (name for name in ranked if isinstance(fits[name][0].model, Blend)):
        if found[name].value - lowest.value <= found[name].error_of_difference(lowest):
            return name
    return ranked[0]


def _with_tamed_weights(events: Events) -> Events:
    """One event with an outlying weight should no more choose the model than train it."""
    w = tamed(events.w, events.y if events.classes else None, events.sample, events.units)
    return events if w is events.w else replace(events, w=w)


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
