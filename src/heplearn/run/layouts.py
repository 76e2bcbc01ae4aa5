"""The config's sections for images and particles."""

import re
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, model_validator

from heplearn.sections import Named, Section, Text, Texts, as_list

Size = Annotated[int, Field(ge=1, le=4096)]


class Image(Section):
    column: Text | None = None
    columns: Texts | None = None
    shape: Annotated[list[Size], Field(min_length=2, max_length=3)] | None = None
    x: Text | None = None
    y: Text | None = None
    value: Texts | None = None
    bins: tuple[Size, Size] | None = None
    range: tuple[tuple[float, float], tuple[float, float]] | None = None

    @model_validator(mode="after")
    def _one_form(self) -> Self:
        given = {name for name, value in self if value is not None}
        is_hits = {"x", "y", "bins"} <= given <= {"x", "y", "bins", "value", "range"}
        if not (is_hits or given in ({"column", "shape"}, {"columns", "shape"})):
            raise ValueError("give `shape` with `column` or `columns`, or else `x`, `y` and `bins`")
        if any(low >= high for low, high in self.range or ()):
            raise ValueError("each `range` must rise")
        return self


class Jet(Section):
    pt: Text
    y: Text
    phi: Text

    def features(self) -> dict[str, str]:
        """Return the usual inputs of a jet's constituents, about the pT-weighted axis."""
        pt, y, phi = (f"({text})" for text in (self.pt, self.y, self.phi))
        delta_y = f"{y} - Sum$({pt} * {y}) / Sum$({pt})"
        delta_phi = f"deltaPhi({phi}, atan2(Sum$({pt} * sin{phi}), Sum$({pt} * cos{phi})))"
        return {
            "delta_y": delta_y,
            "delta_phi": delta_phi,
            "delta_r": f"hypot({delta_y}, {delta_phi})",
            "log_pt": f"log{pt}",
            "log_pt_fraction": f"log({pt} / Sum$({pt}))",
        }


class Edges(Section):
    senders: Text
    receivers: Text
    features: Texts = Field(default_factory=list)


class Particles(Section):
    features: Named = Field(default_factory=dict)
    categories: Texts = Field(default_factory=list)
    jet: Jet | None = None
    mask: Text | None = None
    coordinates: Texts = Field(default_factory=list)
    periodic: Texts | None = None
    neighbours: Annotated[int, Field(ge=1, le=256)] = 8
    edges: Edges | None = None

    @model_validator(mode="after")
    def _written_out(self) -> Self:
        if self.jet:
            usual = self.jet.features()
            self.features, self.mask = usual | self.features, self.mask or f"({self.jet.pt}) > 0"
            self.coordinates, self.jet = self.coordinates or [usual["delta_y"], usual["delta_phi"]], None
            self.periodic = self.periodic or []
        self.features = self.features | {name: name for name in self.categories if name not in self.features}
        if self.periodic is None:
            self.periodic = [text for text in self.coordinates if re.fullmatch(r"[\w.]*phi", text, re.IGNORECASE)]
        if not self.features:
            raise ValueError("give `features`, or `jet`")
        if self.edges and (self.coordinates or self.mask):
            raise ValueError("`edges` cannot go with `coordinates`, `mask` or `jet`")
        if not set(self.periodic) <= set(self.coordinates):
            raise ValueError("`periodic` must name some of the `coordinates`")
        return self


class Hits(Section):
    files: Annotated[list[Any], BeforeValidator(as_list), Field(min_length=1)]
    key: Text
