"""Figures of fixed layout, and how they are saved. Automatic layout would take longer than training."""

import base64
import io
import math
import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullLocator

from heplearn.arrays import Array
from heplearn.errors import InputError, needs_extra, suggest
from heplearn.metrics.weighted import histogram

# Petroff's colours, which readers with colour blindness can tell apart (arXiv:2107.02270).
COLOURS = (
    "#3f90da",
    "#ffa90e",
    "#bd1f01",
    "#832db6",
    "#94a4a2",
    "#a96b59",
    "#e76300",
    "#b9ac70",
    "#717581",
    "#92dadd",
)
BACKGROUND_AND_SIGNAL = (COLOURS[2], COLOURS[0])

_STYLE: dict[Any, Any] = {
    "font.size": 9, "axes.titlesize": 9.5, "axes.titley": 1.0, "legend.fontsize": 8, "legend.frameon": False,
    "xtick.direction": "in", "ytick.direction": "in", "xtick.labelsize": 8, "ytick.labelsize": 8,
    "lines.linewidth": 1.4, "axes.formatter.limits": (-4, 6), "axes.formatter.useoffset": False,
    "text.parse_math": False,  # Sum$(a)/Sum$(b) is a name, not a formula to typeset
    "savefig.dpi": 150,
    "svg.fonttype": "none", "svg.hashsalt": "heplearn", "font.sans-serif": ["DejaVu Sans", "Verdana"],
}  # fmt: skip
_EXPERIMENTS_OWN = re.compile(
    r"[xy]tick\.(direction|top|bottom|left|right|minor\.visible)|axes\.(grid|spines.*)|legend\.frameon"
)


@dataclass(frozen=True)
class Plot:
    name: str
    title: str
    caption: str
    figure: Figure


class NotebookFigure(Figure):
    def _repr_png_(self) -> bytes:
        """A notebook shows it even if pyplot was never imported."""
        self.savefig(buffer := io.BytesIO(), format="png", dpi=100)
        return buffer.getvalue()


def experiment_style(name: str | None) -> dict[Any, Any]:
    """Return an experiment's fonts, ticks and frames. Its sizes are for much larger panels, so they are left out."""
    if name is None:
        return {}
    with needs_extra("style", "an experiment's style"):
        import mplhep

    styles: dict[str, Any] = {
        key: own
        for key, own in vars(mplhep.style).items()
        if isinstance(own, dict) and "font.size" in own and "Tex" not in key
    }
    if (found := next((own for key, own in styles.items() if key.lower() == name.lower()), None)) is None:
        raise InputError(f"there is no style {name!r}. {suggest(name, styles)}")
    kept = {key: value for key, value in found.items() if _EXPERIMENTS_OWN.fullmatch(key)}
    families = np.ravel(
        found.get(f"font.{np.ravel(found.get('font.family', 'sans-serif'))[0]}", found.get("font.family", []))
    )
    installed = {font.name for font in font_manager.fontManager.ttflist}
    return kept | {"font.family": [*(own for own in families.tolist() if own in installed), "DejaVu Sans"]}


@contextmanager
def style(experiment: str | None = None) -> Iterator[None]:
    with matplotlib.rc_context(), warnings.catch_warnings():
        matplotlib.rcdefaults()
        matplotlib.rcParams.update(_STYLE | experiment_style(experiment))
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


def panels(
    count: int,
    columns: int,
    size: tuple[float, float] = (3.9, 2.9),
    left: float = 0.8,
    below: float = 0.55,
    right: float = 0.15,
) -> tuple[Figure, list[Axes]]:
    """Return a grid of axes. `size` is that of each, and the margins around each are in inches too."""
    columns = min(columns, count)
    rows, cell = math.ceil(count / columns), (left + size[0] + right, below + size[1] + 0.32)
    width, height = columns * cell[0], rows * cell[1]
    figure, axes = NotebookFigure((width, height)), []
    for i in range(count):
        x, y = i % columns * cell[0] + left, (rows - 1 - i // columns) * cell[1] + below
        ax = figure.add_axes((x / width, y / height, size[0] / width, size[1] / height))
        few_ticks(ax)
        # Placed by hand, since Matplotlib would measure every tick label on each drawing.
        ax.xaxis.set_label_coords(0.5, -0.27 / size[1])
        ax.yaxis.set_label_coords((0.2 - left) / size[0], 0.5)
        axes.append(ax)
    return figure, axes


def few_ticks(ax: Axes) -> None:
    for axis, inches in zip((ax.xaxis, ax.yaxis), np.divide(ax.bbox.size, ax.figure.dpi), strict=True):
        axis.set_major_locator(MaxNLocator(4 if round(inches, 2) < 2.5 else 6, steps=[1, 2, 5, 10]))


def log_scale(ax: Axes, which: str, dense: bool = False) -> None:
    getattr(ax, f"set_{which}scale")("log")
    axis = getattr(ax, f"{which}axis")
    axis.set_major_locator(LogLocator(subs=(1, 3) if dense else (1,), numticks=12 if dense else 6))
    axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    axis.set_minor_locator(NullLocator())


def legend(ax: Axes, handles: Sequence[Any], names: Sequence[str], where: Any = "upper right") -> None:
    ax.legend(handles, [f" {short(name, 40)}" for name in names], loc=where)  # a leading _ would hide an entry


def short(name: str, most: int = 26) -> str:
    name = "".join(letter if letter.isprintable() else " " for letter in name)
    return name if len(name) <= most else f"{name[: most // 2]}…{name[1 - most // 2 :]}"


def colour(i: int) -> str:
    return COLOURS[i % len(COLOURS)]


def ratio_panel(ax: Axes) -> Axes:
    """Give the lower part of an axes to a panel for ratios."""
    x, y, width, height = ax.get_position().bounds
    ax.set_position((x, y + 0.3 * height, width, 0.7 * height))
    ax.set_xticks([])
    ratio = ax.figure.add_axes((x, y, width, 0.3 * height), ylim=(0.4, 1.6), yticks=[0.5, 1, 1.5])
    ratio.axhline(1, color="black", linewidth=0.7)
    ratio.locator_params(axis="x", nbins=4)
    return ratio


def shape(values: Array, weights: Array, edges: Array) -> tuple[Array, Array]:
    """Return the share of the weight in each bin, and its error. Gaps count in the total and in no bin."""
    present = np.isfinite(values)
    sums, squares = histogram(values[present], weights[present], edges)
    total = weights.sum() or 1.0
    return sums / total, np.sqrt(squares) / abs(total)


def steps(ax: Axes, edges: Array, heights: Array, tint: str, filled: bool = False, **options: Any) -> Any:
    x, y = np.repeat(edges, 2), np.concatenate([[0], np.repeat(heights, 2), [0]])
    if filled:
        ax.fill_between(x, y, color=tint, alpha=0.25, linewidth=0)
    ax.set_xlim(edges[0], edges[-1])
    return ax.plot(x, y, color=tint, linewidth=1.1, **options)[0]


def points(ax: Axes, x: Array, y: Array, errors: Array, tint: str) -> Any:
    bars = np.column_stack([y - errors, y + errors, np.full(len(y), np.nan)]).ravel()
    ax.plot(np.repeat(x, 3), bars, color=tint, linewidth=0.9)
    return ax.plot(x, y, "o", color=tint, markersize=2.8)[0]


def thinned(count: int, most: int = 300) -> Array:
    """Choose points of a long curve, densely at its start, where a logarithmic axis needs them."""
    spaced = np.append(np.linspace(0, count - 1, most), np.geomspace(1, count, most) - 1)
    return np.unique(spaced.round().astype(int))


def save(plot: Plot, folder: Path) -> str:
    """Write the PDF, and return the picture for the page. As an image, no text in it can act as markup."""
    plot.figure.savefig(folder / f"{plot.name}.pdf", metadata={"CreationDate": None})
    buffer = io.BytesIO()
    plot.figure.savefig(buffer, format="svg", metadata=dict.fromkeys(["Date", "Creator", "Format", "Type"]))
    return "data:image/svg+xml;base64," + base64.b64encode(buffer.getvalue()).decode()
