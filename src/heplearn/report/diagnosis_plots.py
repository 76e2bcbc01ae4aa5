"""Learning curves, the curve against model size, and the decision boundary."""

from collections.abc import Iterator

import numpy as np

from heplearn.arrays import some_rows
from heplearn.report import canvas
from heplearn.report.canvas import Plot, colour, short
from heplearn.report.page import Item, Notes
from heplearn.report.words import Table, number
from heplearn.study.results import Results


def diagnosis(results: Results) -> Iterator[Item]:
    for name, found in results.diagnoses.items():
        figure, axes = canvas.panels(1 + bool(found.by_size), 2, (3.9, 2.4))
        for ax, families in zip(axes, ({"": found.by_events}, found.by_size), strict=False):
            lines, labels = [], []
            for i, (family, points) in enumerate(families.items()):
                for part, look in (("validation", "o-"), ("train", "o--")):
                    lines += ax.plot(
                        [p.size for p in points],
                        [getattr(p, part) for p in points],
                        look,
                        color=colour(i),
                        markersize=3,
                    )
                    labels.append(f"{family}, {part}" if len(families) > 1 else part)
            canvas.log_scale(ax, "x", dense=True)
            canvas.legend(ax, lines, labels, "best")
            ax.set(
                ylabel="Loss",
                xlabel="Training events" if "" in families else "Leaves" if "leaves" in families else "Parameters",
            )
        yield Plot(f"diagnosis_{name}", f"What limits {name}", "The first fold, with no test events.", figure)
    rows = [
        [name, *(number(value, 3) for value in found.split)] for name, found in results.diagnoses.items() if found.split
    ]
    if rows:
        unit = "as a share of the target's variance" if results.events.targets else "of the probability"
        caption = f"The squared error {unit}, from refits on resampled events. More events reduce only the variance."
        yield Table("Bias and variance", ["Model", "Bias² + noise", "Variance"], rows, caption)
    if results.diagnoses:
        yield Notes("Advice", [f"{name}: {found.advice}" for name, found in results.diagnoses.items()])


def boundaries(results: Results) -> Iterator[Plot]:
    if results.grid is None:
        return
    events, (xs, ys, scores) = results.events, results.grid
    figure, axes = canvas.panels(len(scores), 2, (3.9, 3.2))
    rows = some_rows(results.folds[0].test, 400)
    tints = canvas.BACKGROUND_AND_SIGNAL if events.task == "binary" else [colour(k) for k in range(len(events.classes))]
    for ax, (name, score) in zip(axes, scores.items(), strict=True):
        if events.task == "binary":
            score = score - 0.5 * results.models[name].fits[0].is_bounded
            score = np.concatenate([-score, score], axis=-1)
        for k, tint in enumerate(tints):
            lead = score[..., k] - np.delete(score, k, axis=-1).max(axis=-1)
            if lead.max() > 0:
                ax.contourf(xs, ys, lead, [0, lead.max()], colors=[tint], alpha=0.2)
        lines = [
            ax.plot(*events.x[rows[events.y[rows] == k], :2].T, ".", color=tint, markersize=3)[0]
            for k, tint in enumerate(tints)
        ]
        ax.set(
            title=name,
            xlim=xs[[0, -1]],
            ylim=ys[[0, -1]],
            xlabel=short(events.features[0].name),
            ylabel=short(events.features[1].name),
        )
    canvas.legend(axes[0], lines[:6], events.classes[:6])
    yield Plot(
        "boundary",
        "Decision boundary",
        "The class with the highest score, and some test events, of the first fold.",
        figure,
    )
