"""A page that needs no other file, and its plots as PDF or as Matplotlib figures."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import jinja2
from matplotlib.figure import Figure

import heplearn
from heplearn.report import canvas, stored_figures
from heplearn.report.canvas import Plot
from heplearn.report.words import Listing, Table
from heplearn.run.folder import FIGURES


@dataclass(frozen=True)
class Notes:
    title: str
    lines: Sequence[str]
    is_warning: bool = False


Item = Plot | Table | Notes | Listing | None


@dataclass(frozen=True)
class Page:
    """Sections may be generators, which then draw in the page's style, and only once. `brief` is for the terminal."""

    title: str
    verdict: Sequence[str]
    sections: dict[str, Iterable[Item]]
    brief: Sequence[str | Table | None] = ()

    def figures(self, style: str | None) -> dict[str, Figure]:
        with canvas.style(style):
            plots = [item for items in self.sections.values() for item in items if isinstance(item, Plot)]
            for plot in plots:
                plot.figure.draw_without_rendering()  # ticks take the style only when they are made
        return {plot.name: plot.figure for plot in plots}

    def write(self, folder: Path, style: str | None) -> None:
        """Write `report.html`, `plots/`, and the figures' data."""
        (folder / "plots").mkdir()
        figures = {}

        def described(item: Item) -> dict[str, object]:
            picture = {}
            if isinstance(item, Plot):
                figures[item.name] = item.figure
                picture = {
                    "source": canvas.save(item, folder / "plots"),
                    "width": round(100 * item.figure.get_figwidth()),
                }
            return {"kind": type(item).__name__, **vars(item), **picture}

        with canvas.style(style):
            shown = {name: [described(item) for item in items if item] for name, items in self.sections.items()}
            (folder / FIGURES).write_text(stored_figures.as_json(figures), encoding="utf-8")
        page = (
            environment()
            .get_template("page.html")
            .render(
                title=self.title,
                verdict=self.verdict,
                sections={name: items for name, items in shown.items() if items},
                version=heplearn.__version__,
            )
        )
        (folder / "report.html").write_text(page, encoding="utf-8")


def environment() -> jinja2.Environment:
    return jinja2.Environment(
        loader=jinja2.PackageLoader("heplearn.report", ""), autoescape=True, undefined=jinja2.StrictUndefined
    )
