"""Figures as plain data, from which they are made again. Matplotlib itself can only pickle them."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.collections import PathCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.path import Path as Outline
from matplotlib.ticker import FixedLocator

from heplearn.errors import InputError
from heplearn.report import canvas
from heplearn.run.folder import FIGURES, damaged
from heplearn.run.json_file import read_json

_MOST_INCHES = 100

# Only these are read from a file, since other properties, such as usetex, would start programs.
_AXES = ("xlim", "ylim", "xlabel", "ylabel")
_MARKER = ("marker", "markersize", "markerfacecolor", "markeredgecolor", "markeredgewidth")
_LINE = ("color", "linewidth", "linestyle", "drawstyle", "alpha", "zorder", *_MARKER)
_AREA = ("facecolor", "edgecolor", "linewidth", "antialiased", "zorder")
_FONT = ("fontsize", "color", "rotation", "horizontalalignment", "verticalalignment")

Plain = dict[str, Any]


def _taken(artist: Any, names: Sequence[str]) -> Plain:
    return {name: getattr(artist, f"get_{name}")() for name in names}


def _picked(plain: Plain, names: Sequence[str]) -> Plain:
    return {name: plain[name] for name in names}


def _frames(ax: Any) -> list[Any]:
    """The coordinates of curves, of vertical lines, and of horizontal lines."""
    return [ax.transData, ax.get_xaxis_transform(), ax.get_yaxis_transform()]


def as_json(figures: Mapping[str, Figure]) -> str:
    """The figures must have been drawn, which settles their limits and colours."""
    plain = {
        name: {
            "size": figure.get_size_inches(),
            "axes": [_plain_axes(own) for ax in figure.axes for own in (ax, *ax.child_axes)],
        }
        for name, figure in figures.items()
    }
    return json.dumps(plain, default=lambda array: array.tolist(), separators=(",", ":"))


def _plain_axes(ax: Any) -> Plain:
    outlines = [(own, own.get_paths()) for own in ax.collections]
    outlines += [(bar, [bar.get_patch_transform().transform_path(bar.get_path())]) for bar in ax.patches]
    return _taken(ax, _AXES) | {
        "place": ax.get_position().bounds,
        "has_frame": ax.axison,
        "title": [ax.get_title(), ax.title.get_fontsize()],
        "ticks": [_plain_ticks(axis) for axis in (ax.xaxis, ax.yaxis)],
        "lines": [
            _taken(line, _LINE) | {"points": line.get_xydata().T, "frame": _frames(ax).index(line.get_transform())}
            for line in ax.lines
        ],
        "areas": [
            _taken(own, _AREA) | {"outlines": [[path.vertices, path.codes] for path in paths]}
            for own, paths in outlines
        ],
        "images": [
            {
                "levels": np.ma.filled(image.norm(image.get_array()).astype(float), np.nan).round(3),
                "colours": image.get_cmap().name,
                "extent": image.get_extent(),
                "origin": image.origin,
            }
            for image in ax.images
        ],
        "texts": [_taken(text, (*_FONT, "position", "text")) for text in ax.texts],
        "legend": ax.legend_ and _plain_legend(ax),
    }


def _plain_ticks(axis: Any) -> Plain:
    labels = axis.get_majorticklabels() if isinstance(axis.get_major_locator(), FixedLocator) else None
    return {
        "is_log": axis.get_scale() == "log",
        "is_whole": not np.any(axis.get_majorticklocs() % 1),
        "is_right": axis.get_ticks_position() == "right",
        "length": axis.majorTicks[0].tick1line.get_markersize(),
        "fixed": None if labels is None else [axis.get_majorticklocs(), [label.get_text() for label in labels]],
        "font": _taken(labels[0], _FONT) if labels else None,
    }


def _plain_legend(ax: Any) -> Plain:
    return {
        "corner": ax.legend_.get_window_extent().transformed(ax.transAxes.inverted()).min,
        "names": [text.get_text() for text in ax.legend_.get_texts()],
        "keys": [_taken(key, _LINE if isinstance(key, Line2D) else _AREA) for key in ax.legend_.legend_handles],
    }


def read(folder: Path, style: str | None) -> dict[str, Figure]:
    if not (folder / FIGURES).is_file():
        raise InputError(f"{folder} has no {FIGURES}. Give a folder that holds a report.")
    with damaged(folder):
        return drawn(read_json(folder / FIGURES), style)


def drawn(stored: Plain, style: str | None) -> dict[str, Figure]:
    with canvas.style(style):
        figures: dict[str, Figure] = {}
        for name, plain in stored.items():
            figure = figures[name] = canvas.NotebookFigure(tuple(np.minimum(plain["size"], _MOST_INCHES)))
            for own in plain["axes"]:
                _draw(figure.add_axes(own["place"]), own)
            figure.draw_without_rendering()  # ticks take the style only when they are made
        return figures


def _draw(ax: Any, plain: Plain) -> None:
    for own in plain["images"]:
        placing = _picked(own, ("extent", "origin"))
        ax.imshow(own["levels"], own["colours"], vmin=0, vmax=1, aspect="auto", interpolation="none", **placing)
    for own in plain["areas"]:
        paths = [Outline(np.reshape(points, (-1, 2)), codes) for points, codes in own["outlines"]]
        ax.add_collection(PathCollection(paths, **_picked(own, _AREA)), autolim=False)
    for own in plain["lines"]:
        ax.add_line(Line2D(*own["points"], transform=_frames(ax)[own["frame"]], **_picked(own, _LINE)))
    for own in plain["texts"]:
        ax.text(*own["position"], own["text"], **_picked(own, _FONT))
    if legend := plain["legend"]:
        keys = [
            Line2D([], [], **_picked(key, _LINE)) if "marker" in key else Patch(**_picked(key, _AREA))
            for key in legend["keys"]
        ]
        ax.legend(keys, legend["names"], loc=tuple(legend["corner"]))
    canvas.few_ticks(ax)
    for which, own in zip("xy", plain["ticks"], strict=True):
        _set_ticks(ax, which, own, plain[f"{which}lim"])
    ax.set(**_picked(plain, _AXES))
    ax.set_title(plain["title"][0], fontsize=plain["title"][1])
    ax.axison = bool(plain["has_frame"])


def _set_ticks(ax: Any, which: str, plain: Plain, limits: list[float]) -> None:
    axis = getattr(ax, f"{which}axis")
    if plain["is_log"]:
        canvas.log_scale(ax, which, dense=max(limits) < 300 * min(limits))
    else:
        ax.locator_params(axis=which, integer=plain["is_whole"])
    if plain["is_right"]:
        axis.tick_right()
    axis.set_tick_params(length=plain["length"])
    if plain["fixed"]:
        places, labels = plain["fixed"]
        axis.set_ticks(places, labels or None, **_picked(plain["font"], _FONT) if labels else {})
