"""Writes a page that needs no other file, and its plots as PDF."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import jinja2

import heplearn
from heplearn.report import canvas
from heplearn.report.canvas import Plot
from heplearn.report.words import Listing, Table


@dataclass(frozen=True)
class Notes:
    title: str
    lines: Sequence[str]
    is_warning: bool = False


Item = Plot | Table | Notes | Listing | None


def write_page(folder: Path, title: str, verdict: Sequence[str], sections: dict[str, Iterable[Item]]) -> None:
    """Write `report.html` and `plots/`. Sections may be generators, which then draw in the page's style."""
    (folder / "plots").mkdir()

    def described(item: Item) -> dict[str, object]:
        picture = {}
        if isinstance(item, Plot):
            picture = {
                "source": canvas.save(item, folder / "plots"),
                "width": round(100 * item.figure.get_figwidth()),
            }
        return {"kind": type(item).__name__, **vars(item), **picture}

    with canvas.style():
        shown = {name: [described(item) for item in items if item] for name, items in sections.items()}
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("heplearn.report", ""), autoescape=True, undefined=jinja2.StrictUndefined
    )
    page = environment.get_template("page.html").render(
        title=title,
        verdict=verdict,
        sections={name: items for name, items in shown.items() if items},
        version=heplearn.__version__,
    )
    (folder / "report.html").write_text(page, encoding="utf-8")
