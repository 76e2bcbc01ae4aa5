"""Mean images, filters, feature maps, the worst mistakes and their saliency."""

from collections.abc import Iterator, Sequence

import numpy as np
from matplotlib.colors import PowerNorm
from matplotlib.figure import Figure

from heplearn.arrays import Array
from heplearn.report import canvas
from heplearn.report.canvas import Plot, short
from heplearn.report.words import number
from heplearn.study.results import Results

_MOST = 16


def gallery(images: Sequence[Array] | Array, titles: Sequence[str], colours: str = "viridis") -> Figure:
    ratio = np.clip(images[0].shape[1] / images[0].shape[0], 0.5, 3)
    side = 1.1 if max(images[0].shape) <= 64 else 1.5
    figure, axes = canvas.panels(len(images), int(9.9 / (side * ratio + 0.1)), (side * ratio, side), 0.05, 0.03, 0.05)
    for ax, image, title in zip(axes, images, titles, strict=False):
        reach = float(np.abs(image).max()) or 1.0
        scale = PowerNorm(1, -reach, reach) if colours == "RdBu_r" else PowerNorm(0.5)
        ax.imshow(image, cmap=colours, norm=scale, interpolation="none", aspect="auto")
        ax.set_title(title, fontsize=7.5)
        ax.set_axis_off()
    return figure


def pictures(results: Results) -> Iterator[Plot]:
    events = results.events
    for name, own in results.pictures.items():
        if name == next(iter(results.pictures)):
            means = dict(list(own.means.items())[: 2 * _MOST])
            yield Plot(
                "mean_images",
                "Mean images",
                "Colours follow the square root of the value.",
                gallery(list(means.values()), [short(k, 16) for k in means]),
            )
        blank = [""] * _MOST
        yield Plot(
            f"filters_{name}",
            f"First-layer filters of {name}",
            "Red is positive.",
            gallery(own.filters[:_MOST], blank, "RdBu_r"),
        )
        yield Plot(f"maps_{name}", "Their feature maps", "For the first image below.", gallery(own.maps[:_MOST], blank))
        titles = []
        for truth, score in zip(events.y[own.mistakes], own.predictions, strict=True):
            said = short(events.classes[score.argmax()], 8) if events.task == "multiclass" else number(score[0], 2)
            titles.append(f"{number(truth[0], 2) if events.targets else short(events.classes[truth], 8)} → {said}")
        yield Plot(
            f"mistakes_{name}",
            "Worst mistakes",
            "Test events of the first fold: truth → answer.",
            gallery(own.images, titles),
        )
        yield Plot(
            f"saliency_{name}",
            "Saliency",
            "The size of each pixel times the gradient of the answer by it.",
            gallery(own.saliency, blank, "magma"),
        )
