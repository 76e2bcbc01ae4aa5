"""Calibration, mass sculpting and tuning."""

from collections.abc import Iterator

import numpy as np

from heplearn import metrics
from heplearn.metrics.binning import bin_edges
from heplearn.report import canvas, words
from heplearn.report.canvas import Plot, colour, short
from heplearn.report.words import Table
from heplearn.study.results import Results
from heplearn.study.sculpting import EFFICIENCIES, spectator_events

_MOST_SPECTATORS = 8


def calibration(results: Results) -> Iterator[Plot]:
    events = results.events
    figure, (ax,) = canvas.panels(1, 1, (3.9, 3.2))
    lines = {}
    for i, (name, model) in enumerate(results.models.items()):
        if model.fits[0].is_probability and not results.config.has_training_weights:
            test = model.pooled("test")
            y, w = events.y[test.rows], events.w[test.rows]
            w = w * (np.array(model.priors) / np.bincount(y, w))[y]
            score, outcome = (
                (test.scores[:, 0], y)
                if events.task == "binary"
                else (test.scores.max(axis=1), test.scores.argmax(axis=1) == y)
            )
            lines[name] = canvas.points(
                ax, *metrics.calibration_curve(outcome, score, w, units=events.units_of(test.rows)), colour(i)
            )
    if not lines:
        return
    ax.plot([0, 1], [0, 1], "k--", linewidth=0.8)
    canvas.legend(ax, list(lines.values()), list(lines), "upper left")
    labels = ("Score", "Share of signal") if events.task == "binary" else ("Highest score", "Share that is right")
    ax.set(xlim=(0, 1), ylim=(0, 1), xlabel=labels[0], ylabel=labels[1])
    caption = (
        "Test events, weighted to the class priors of training. A score that is a probability lies on the diagonal."
    )
    yield Plot("calibration", "Calibration", caption, figure)


def sculpting(results: Results) -> Iterator[Plot | Table]:
    names = list(results.models[results.best].sculpting)
    if not names:
        return
    rows = [
        [
            name,
            model_name,
            *(f"{d:.3f} ({noise:.3f})" for d, noise in zip(own.distance, own.noise, strict=True)),
            " to ".join(map(words.number, own.peak)) if own.peak else "no",
        ]
        for name in names
        for model_name, model in results.models.items()
        for own in [model.sculpting[name]]
    ]
    header = ["Spectator", "Model", *(f"Distance at {share:.0%}" for share in EFFICIENCIES), "Fakes a peak"]
    caption = (
        "The Jensen-Shannon distance between the background's shapes before and after a cut that keeps the given "
        "share of it: 0 if they are equal, 1 if disjoint. In brackets is what chance alone would give."
    )
    yield Table("", header, rows, caption)
    shown = {name: model for name, model in results.models.items() if name == results.best or model.decorrelated}
    for number, name in enumerate(names[:_MOST_SPECTATORS], 1):
        figure, axes = canvas.panels(len(shown), 2, (3.9, 2.4))
        for ax, (model_name, model) in zip(axes, shown.items(), strict=True):
            values, scores, w = spectator_events(results.events, model.pooled("test"), name, 0, results.config.missing)
            edges = bin_edges(values)
            lines = [canvas.steps(ax, edges, canvas.shape(values, w, edges)[0], "0.4", filled=True)]
            for i, cut in enumerate(model.sculpting[name].cuts):
                lines.append(
                    canvas.steps(
                        ax,
                        edges,
                        canvas.shape(values[scores >= cut], w[scores >= cut], edges)[0],
                        colour(i + 1),
                    )
                )
            canvas.legend(ax, lines, ["all background", *(f"highest {share:.0%} of scores" for share in EFFICIENCIES)])
            ax.set(
                title=model_name,
                xlabel=short(name),
                ylabel="Share of weight",
                ylim=(0, 1.3 * ax.get_ylim()[1]),
            )
        yield Plot(f"sculpting_{number}", f"Background in {name}", "", figure)


def tuning(results: Results) -> Iterator[Plot | Table]:
    searches = {name: [fit.tuned for fit in model.fits if fit.tuned] for name, model in results.models.items()}
    searches = {name: folds for name, folds in searches.items() if folds}
    if not searches:
        return
    figure, axes = canvas.panels(len(searches), 2, (3.9, 2.4))
    for ax, (name, folds) in zip(axes, searches.items(), strict=True):
        for k, tuned in enumerate(folds):
            losses = np.array([trial.loss for trial in tuned.trials], float)
            ax.plot(np.arange(len(losses)) + 1, losses, "o", color=colour(k), markersize=2.8)
            ax.step(
                np.arange(len(losses)) + 1,
                np.fmin.accumulate(losses),
                color=colour(k),
                where="post",
                linewidth=1,
            )
        ax.set(title=name, xlabel="Trial", ylabel="Validation loss")
        ax.locator_params(axis="x", integer=True)
    caption = "Each fold has its own search and colour. Points are finished trials, and lines the best so far."
    yield Plot("tuning", "", caption, figure)
    rows = [
        [
            name,
            str(k),
            str(len(tuned.trials)),
            str(sum(trial.loss is None for trial in tuned.trials)),
            ", ".join(f"{key} {words.number(v, 3) if isinstance(v, float) else v}" for key, v in tuned.options.items())
            or "as given",
        ]
        for name, folds in searches.items()
        for k, tuned in enumerate(folds)
    ]
    yield Table("Chosen options", ["Model", "Fold", "Trials", "Pruned", "Options"], rows)
