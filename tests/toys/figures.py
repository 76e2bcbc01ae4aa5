"""Every figure with an error, on toys whose truth is known.

An entry of `FIGURES` takes a scenario and a random generator, and returns, by name, the value, its error and the truth.
The figures of a study are those that `hl.train` reports, held against what its model does on endless events.
"""

from functools import cache

import numpy as np
import pandas as pd
from scipy import integrate, stats

import heplearn as hl
from heplearn import metrics
from heplearn.metrics.significance import asimov_significance
from toys import models
from toys.scenarios import MEAN_WEIGHTS, unit

ROWS, SHIFT = 3000, 1.5
NORMAL = stats.norm


def _units(drawn):
    return drawn.event if drawn.event[-1] < len(drawn.event) - 1 else None


def _two_classes(draw, rng, features=1):
    """Background about 0, and signal about SHIFT in the first feature."""
    background, signal = draw(rng, ROWS, features), draw(rng, ROWS, features)
    y = np.repeat([0, 1], [len(background.w), len(signal.w)])
    x = np.vstack([background.x, signal.x])
    x[:, 0] += SHIFT * y
    return y, x, np.append(background.w, signal.w), np.append(background.event, signal.event + ROWS)


@cache
def _separation(shift):
    def term(x):
        s, b = NORMAL.pdf(x - shift), NORMAL.pdf(x)
        return (s - b) ** 2 / (s + b) / 2

    return integrate.quad(term, -8, 8 + shift)[0]


def _roc_truths(shift):
    truths = {"auc": NORMAL.cdf(shift / 2**0.5)}
    truths |= {f"signal_efficiency_at_{p}": NORMAL.sf(NORMAL.isf(p / 100) - shift) for p in (1, 10, 30)}
    return truths | {f"background_rejection_at_{p}": 1 / NORMAL.sf(shift + NORMAL.isf(p / 100)) for p in (30, 50, 80)}


def of_scores(draw, rng):
    y, x, w, event = _two_classes(draw, rng)
    score, units = x[:, 0], event if len(set(event)) < len(event) else None
    roc, probability = metrics.roc_curve(y, score, w, units), 1 / (1 + np.exp(SHIFT * (SHIFT / 2 - score)))
    found = {"auc": (metrics.auc(y, score, w), metrics.auc_error(y, score, w, units))}
    found |= {f"signal_efficiency_at_{p}": roc.signal_efficiency(p / 100) for p in (1, 10, 30)}
    found |= {f"background_rejection_at_{p}": roc.background_rejection(p / 100) for p in (30, 50, 80)}
    found["separation"] = metrics.separation(y, score, w, units=units)
    found["accuracy"] = metrics.accuracy(y, score > SHIFT / 2, w, units)
    found["logistic_loss"] = metrics.log_loss(y, probability, w, units)
    truths = _roc_truths(SHIFT) | {"separation": _separation(SHIFT), "accuracy": NORMAL.cdf(SHIFT / 2)}
    truths["logistic_loss"] = _logistic_loss()
    mean, share, error = metrics.calibration_curve(y, probability, w, bins=3, units=units)
    found["calibration"], truths["calibration"] = (share[-1], error[-1]), mean[-1]
    return {name: (*found[name], truth) for name, truth in truths.items()}


@cache
def _logistic_loss():
    return NORMAL.expect(lambda x: np.logaddexp(0, SHIFT * (x - SHIFT / 2)))


def of_residuals(draw, rng):
    drawn = draw(rng, ROWS, 2)
    truth, units = 3 * drawn.x[:, 0], _units(drawn)
    prediction = truth + drawn.x[:, 1] + 0.5
    profile = metrics.response_profile(truth, prediction, drawn.w, bins=2, units=units)
    return {
        "bias": (*metrics.bias(truth, prediction, drawn.w, units), 0.5),
        "rmse": (*metrics.rmse(truth, prediction, drawn.w, units), 1.25**0.5),
        "response_median": (profile.median[0], profile.median_error[0], 0.5),
        "response_width": (profile.width[0], profile.width_error[0], 1.0),
    }


def of_agent(draw, rng):
    return {"mean_return": models.mean_return(draw, rng)}


def train(samples, **keys):
    config = {"samples": samples, "weight": "w", "event_id": "event", "models": ["fisher"]}
    return hl.train(config | keys, verbose=False)


def _with_truths(figures, truths):
    return {name: (figures[name], figures[f"{name}_error"], truth) for name, truth in truths.items()}


def simulated(name, draw, rng, rows, shift, total, **keys):
    """Its expected yield is `total`, whatever the scenario."""
    drawn = draw(rng, rows)
    frame = pd.DataFrame({"x": drawn.x[:, 0] + shift, "event": drawn.event, "w": drawn.w})
    return {"name": name, "files": frame, "scale": total / len(frame) / MEAN_WEIGHTS.get(draw, 1), **keys}


def _efficiencies(run, edges):
    """Return the true share of the signal and the background above each edge, as a mean over the folds' models."""
    grid = np.linspace(-7, 9, 801)
    scores = run.predict({"x": np.tile(grid, 5), "event": np.repeat(np.arange(5), len(grid))}).score.to_numpy()
    places = np.array([np.interp(edges, own, grid) for own in scores.reshape(5, -1)])
    return NORMAL.sf(places - SHIFT).mean(axis=0), NORMAL.sf(places).mean(axis=0)


def of_search(draw, rng, thin=False):
    """The best cut and the fit. With `thin`, most of the background is a sample of 100 events."""
    samples = [
        simulated("signal", draw, rng, ROWS, SHIFT, 30, label="signal"),
        simulated("background", draw, rng, 2 * ROWS, 0, 100 if thin else 1100, label="background"),
    ]
    if thin:
        samples.append(simulated("thin", unit, rng, 100, 0, 1000, label="background"))
    run = train(samples, fit={})
    found, region = run.metrics["models"]["fisher"], run.metrics["regions"]["all"]
    result = {} if thin else _with_truths(found["test"], {"auc": _roc_truths(SHIFT)["auc"]})
    if not thin:
        result["balanced_accuracy"] = _balanced_accuracy(run, found["test"])
        result["yield"] = (*region["yields"]["background"].values(), 1100)
        result["importance"] = (*run.metrics["importance"]["x"].values(), _roc_truths(SHIFT)["auc"] - 0.5)
    cut = found["cuts"]["signal"]
    (s,), (b,) = _efficiencies(run, [cut["recommended_cut"] or 0])
    truths = {"signal": 30 * s, "background": 1100 * b, "significance": asimov_significance(30 * s, 1100 * b)}
    result |= {f"cut_{name}": row for name, row in _with_truths(cut, truths).items()}
    s, b = (-np.diff([1, *above, 0]) for above in _efficiencies(run, region["edges"][1:-1]))
    fit = {"significance": None, "significance_error": None} | run.metrics["fit"]
    truth = np.linalg.norm(asimov_significance(30 * s, 1100 * b))
    return result | {"fit_significance": _with_truths(fit, {"significance": truth})["significance"]}


def _balanced_accuracy(run, test):
    (s,), (b,) = _efficiencies(run, [0.5])
    return test["balanced_accuracy"], test["balanced_accuracy_error"], (s + 1 - b) / 2


def of_thin_search(draw, rng):
    return {f"{name}, beside a thin sample": row for name, row in of_search(draw, rng, thin=True).items()}


def of_regression(draw, rng):
    """A line through y = x + noise, whose five fits are judged on infinitely many events."""
    drawn = draw(rng, ROWS, 2)
    frame = pd.DataFrame({"x": drawn.x[:, 0], "y": drawn.x.sum(axis=1), "event": drawn.event, "w": drawn.w})
    run = train([{"files": frame}], target="y", features=["x"], models=["linear"])
    offsets, slopes = _lines(run)
    square = np.mean(1 + offsets**2 + (slopes - 1) ** 2)
    found = run.metrics["models"]["linear"]
    terms = {
        "slope": (*found["coefficients"]["x"].values(), 1),
        "intercept": (*found["coefficients"]["(intercept)"].values(), 0),
    }
    return _with_truths(found["test"], {"r2": 1 - square / 2}) | terms


def of_quantile(draw, rng):
    """Predictions of the 0.8 quantile of y = x + noise, by a line."""
    drawn = draw(rng, ROWS, 2)
    frame = pd.DataFrame({"x": drawn.x[:, 0], "y": drawn.x.sum(axis=1), "event": drawn.event, "w": drawn.w})
    model = {"type": "linear", "loss": "quantile", "quantile": 0.8}
    run = train([{"files": frame}], target="y", features=["x"], models={"q": model})
    offsets, slopes = _lines(run)
    widths = np.hypot(1, slopes - 1)
    z = offsets / widths
    loss = np.mean(widths * (NORMAL.pdf(z) + z * (NORMAL.cdf(z) - 0.8)))
    guessing = 2**0.5 * NORMAL.pdf(NORMAL.ppf(0.8))
    truths = {"quantile_loss": loss, "skill": 1 - loss / guessing, "share_below": NORMAL.cdf(z).mean()}
    return _with_truths(run.metrics["models"]["q"]["test"], truths)


def _lines(run):
    """Return the offset and the slope of each fold's model."""
    at = run.predict({"x": np.tile([0.0, 1.0], 5), "event": np.repeat(np.arange(5), 2)}).prediction.to_numpy()
    return at[::2], at[1::2] - at[::2]


SAME_METHOD = {"zero_one_loss": "accuracy"}
"""Figures that follow from another one, with the same error."""

FIGURES = {"scores": of_scores, "residuals": of_residuals, "agent": of_agent}
STUDIES = {"search": of_search, "thin search": of_thin_search, "regression": of_regression, "quantile": of_quantile}
"""Like `FIGURES`, but each toy trains a study, so fewer are run."""


def pulls(toy, draw, count, seed=0):
    """Return, by figure, how many errors it is off in each toy; NaN where it was marked as not measurable."""
    rng = np.random.default_rng(seed)
    results = [toy(draw, rng) for _ in range(count)]
    rows = {name: np.array([result[name] for result in results], float).T for name in results[0]}
    return {name: (value - truth) / error for name, (value, error, truth) in rows.items()}
