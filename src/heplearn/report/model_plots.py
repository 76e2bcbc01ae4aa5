"""Plots of what the models do."""

from collections.abc import Iterator

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm

from heplearn import metrics
from heplearn.arrays import Array
from heplearn.metrics.binning import bin_edges
from heplearn.report import canvas
from heplearn.report.canvas import Plot, colour, short
from heplearn.report.input_plots import draw_matrix
from heplearn.report.words import number
from heplearn.study import working_point
from heplearn.study.fitting import Scored
from heplearn.study.overtraining import compared_values
from heplearn.study.results import ModelResult, Results
from heplearn.study.signals import figure_weights

_MOST_NAMED_CLASSES, _MOST_SCANS, _MOST_TARGETS = 6, 12, 8


def _efficiencies(y: Array, score: Array, w: Array) -> tuple[Array, Array]:
    signal, background = metrics.roc_curve(y, score, w).efficiencies
    shown = canvas.thinned(len(signal))
    return signal[shown], background[shown]


def roc(results: Results) -> Iterator[Plot]:
    events = results.events
    curves = {}
    if events.task == "binary":
        for name, model in results.models.items():
            test = model.pooled("test")
            curves[name, model.figures["test"]["auc"]] = _efficiencies(
                events.y[test.rows], test.scores[:, 0], figure_weights(events, test.rows)
            )
        caption = "Test events." + " The efficiency is the mean over the signals." * (len(events.signals) > 1)
    else:
        test = results.models[results.best].pooled("test")
        for k, name in enumerate(events.classes):
            args = events.y[test.rows] == k, test.scores[:, k], events.w[test.rows]
            curves[name, metrics.auc(*args)] = _efficiencies(*args)
        curves = dict(sorted(curves.items(), key=lambda item: item[0][1]))
        caption = f"Each class against the rest, for {results.best} on test events. The hardest classes are named."
    figure, (linear, logarithmic) = canvas.panels(2, 2)
    named = len(curves) if events.task == "binary" else _MOST_NAMED_CLASSES
    lines = []
    for i, (signal, background) in enumerate(curves.values()):
        look = {"color": colour(i)} if i < named else {"color": "0.8", "linewidth": 0.7, "zorder": 1}
        lines += linear.plot(signal, 1 - background, **look)
        logarithmic.plot(signal, 1 / np.where(background > 0, background, np.nan), **look)
    canvas.legend(linear, lines[:named], [f"{name} (AUC {area:.4f})" for name, area in curves][:named], "lower left")
    linear.set(xlim=(0, 1), ylim=(0, 1.02), xlabel="Signal efficiency", ylabel="1 − background efficiency")
    canvas.log_scale(logarithmic, "y")
    logarithmic.set(xlim=(0, 1), xlabel="Signal efficiency", ylabel="Rejection, 1 / background efficiency")
    logarithmic.set_ylim(1, np.clip(logarithmic.get_ylim()[1], 10, max(len(events), 20)))
    yield Plot("roc", "ROC curves", caption, figure)


def overlays(results: Results) -> Iterator[Plot]:
    figure, axes = canvas.panels(len(results.models), 2, (3.9, 2.4))
    for ax, (name, model) in zip(axes, results.models.items(), strict=True):
        _draw_overlay(ax, results, model)
        ax.set_title(f"{name} (overtraining: {model.overtraining.verdict})")
    caption = "Areas are training events and points are test events, each with unit sum; all folds together."
    yield Plot("scores", "Training and test events", caption, figure)


def _draw_overlay(ax: Axes, results: Results, model: ModelResult) -> None:
    events, parts = results.events, (model.pooled("train"), model.pooled("test"))

    def merged(part: Scored, groups: range) -> tuple[Array, Array]:
        values, rows = zip(*(compared_values(events, part, k) for k in groups), strict=True)
        return np.concatenate(values), figure_weights(events, np.concatenate(rows))

    names = {"binary": events.classes, "multiclass": ["all classes"], "regression": events.targets[:1]}[events.task]
    groups = (
        [range(len(events.classes))] if events.task == "multiclass" else [range(k, k + 1) for k in range(len(names))]
    )
    samples = [[merged(part, own) for part in parts] for own in groups]
    edges = (
        np.linspace(0, 1, 41)
        if model.fits[0].is_bounded
        else bin_edges(np.concatenate([test[0] for _, test in samples]))
    )
    lines, labels = [], []
    for name, (train, test), tint in zip(names, samples, canvas.BACKGROUND_AND_SIGNAL[-len(names) :], strict=True):
        lines.append(canvas.steps(ax, edges, canvas.shape(*train, edges)[0], tint, filled=True))
        canvas.points(ax, (edges[1:] + edges[:-1]) / 2, *canvas.shape(*test, edges), tint)
        pvalues = [result.pvalue for result in model.overtraining.ks.get(name, [])]
        span = " to ".join(dict.fromkeys(number(pick(pvalues), 2) for pick in (min, max))) if pvalues else ""
        labels.append(short(name, 14) + (f": KS p = {span}" if span else ""))
    canvas.legend(ax, lines, labels, "upper center")
    xlabel = {"binary": "Score", "multiclass": "Score of the true class", "regression": "Prediction − truth"}[
        events.task
    ]
    ax.set(ylim=(0, 1.25 * ax.get_ylim()[1]), xlabel=xlabel, ylabel="Share of weight")


def cut_scans(results: Results) -> Iterator[Plot]:
    model, events = results.models[results.best], results.events
    samples = [name for name, point in model.working_points.items() if point.significance_without_cut > 0][:_MOST_SCANS]
    figure, (left, right) = canvas.panels(2, 2)
    test, lines = model.pooled("test"), []
    for i, name in enumerate(samples):
        scan = working_point.scan(events, test, name, results.config.significance)
        shown = canvas.thinned(len(scan.cuts))
        cuts, z = scan.cuts[shown], scan.significance[shown]
        lines += left.plot(cuts, scan.signal[shown] / (scan.signal[-1] or np.nan), color=colour(i))
        right.plot(cuts, np.where(scan.allowed[shown], z, np.nan), color=colour(i))
        if np.isfinite(cut := model.working_points[name].cut):
            right.axvline(cut, color=colour(i), linestyle=":", linewidth=1.1)
    if not samples:
        return
    lines += left.plot(cuts, scan.background[shown] / scan.background[-1], color="black", linestyle="--")
    canvas.legend(left, lines, [*samples, "all background"], "best")
    left.set(xlabel="Cut on the score", ylabel="Efficiency", ylim=(0, 1.02))
    right.set(xlabel="Cut on the score", ylabel="Expected significance Z", xlim=left.get_xlim(), ylim=(0, None))
    caption = (
        f"{results.best} on test events, at the yields of the full samples, where enough background is left. "
        "Dotted lines are the cuts chosen on validation events; the peak of a test curve would be a biased choice."
    )
    yield Plot("cut_scan", "Cut scan", caption, figure)


def confusion(results: Results) -> Iterator[Plot]:
    matrix, names = results.models[results.best].figures["test"]["confusion"], results.events.classes
    side, margin = np.clip(0.2 * len(names) + 1.6, 2, 6), 0.55 + min(max(map(len, names)), 20) * 0.065
    figure, (ax,) = canvas.panels(1, 1, (side, side), margin, margin, 0.6)
    draw_matrix(ax, matrix / matrix.sum(axis=1, keepdims=True), names, "Blues", 0)
    ax.set(ylabel="True class", title="Predicted class")
    caption = f"Where {results.best} puts the weight of each true class, on test events, by the highest score."
    yield Plot("confusion", "Confusion matrix", caption, figure)


def losses(results: Results) -> Iterator[Plot]:
    curves = {name: [fit.curve for fit in model.fits if fit.curve] for name, model in results.models.items()}
    curves = {name: own for name, own in curves.items() if own}
    if not curves:
        return
    figure, axes = canvas.panels(len(curves), 2, (3.9, 2.4))
    for ax, (name, own) in zip(axes, curves.items(), strict=True):
        for curve in own:
            lines = ax.plot(curve.steps, curve.train, color=colour(0), linewidth=1)
            if curve.validation:
                lines += ax.plot(curve.steps, curve.validation, color=colour(1), linewidth=1)
                lines += ax.plot(curve.kept, np.interp(curve.kept, curve.steps, curve.validation), "ko", markersize=3.5)
        canvas.legend(ax, lines, ["training", "validation", "kept"][: len(lines)])
        ax.set(title=name, xlabel=own[0].unit.capitalize(), ylabel="Loss")
    yield Plot("losses", "Loss curves", "One pair of curves for each fold, with the weights of training.", figure)


def residuals(results: Results) -> Iterator[Plot]:
    events = results.events
    for k, target in enumerate(events.targets[:_MOST_TARGETS]):
        figure, (scatter, spread, median, width) = canvas.panels(4, 2, (3.9, 2.6), left=0.9)
        tests = {name: model.pooled("test") for name, model in results.models.items()}
        best = tests[results.best]
        truth, w = events.y[best.rows, k], events.w[best.rows]
        edges, residual_edges = bin_edges(truth, 50), bin_edges(best.scores[:, k] - truth)
        density = np.histogram2d(best.scores[:, k], truth, [edges, edges], weights=w)[0]
        if density.max() > 0:
            scatter.imshow(
                np.ma.masked_less_equal(density, 0),
                norm=LogNorm(density.max() / 1e3, density.max()),
                cmap="Blues",
                origin="lower",
                aspect="auto",
                interpolation="none",
                extent=(edges[0], edges[-1]) * 2,
            )
        scatter.plot(edges[[0, -1]], edges[[0, -1]], "k--", linewidth=0.8)
        lines = []
        for i, test in enumerate(tests.values()):
            lines.append(
                canvas.steps(
                    spread,
                    residual_edges,
                    canvas.shape(test.scores[:, k] - truth, w, residual_edges)[0],
                    colour(i),
                )
            )
            profile = metrics.response_profile(truth, test.scores[:, k], w, units=events.units_of(test.rows))
            for ax, values, errors in (
                (median, profile.median, profile.median_error),
                (width, profile.width, profile.width_error),
            ):
                canvas.points(ax, profile.centre, values, errors, colour(i)).set_linestyle("-")
        response, true_name = (
            "prediction / truth" if profile.is_ratio else "prediction − truth",
            f"True {short(target)}",
        )
        median.axhline(float(profile.is_ratio), color="black", linestyle="--", linewidth=0.8)
        canvas.legend(spread, lines, list(tests))
        scatter.set(xlabel=true_name, ylabel=f"Prediction of {results.best}")
        spread.set(xlabel="Prediction − truth", ylabel="Share of weight", ylim=(0, None))
        median.set(xlabel=true_name, ylabel=f"Median of {response}")
        width.set(
            xlabel=true_name,
            ylabel="Relative half-width (68 %)" if profile.is_ratio else "Half-width (68 %)",
            ylim=(0, None),
        )
        caption = (
            "Test events. The lower panels are in bins of the true value, where a small overall bias can hide a "
            f"large local one. The half-width is that of the central 68 % of {response}."
        )
        yield Plot(f"residuals_{k + 1}", f"Residuals of {target}", caption, figure)
