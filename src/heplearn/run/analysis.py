"""The config's sections for a whole analysis. docs/analysis.md describes them."""

import re
from collections.abc import Mapping
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from heplearn.events.friends import as_friends
from heplearn.sections import Section, Share, Text, Texts, refuse_repeats

NOMINAL = "nominal"


def _plain_names(named: dict[str, Any]) -> dict[str, Any]:
    for name in named:
        if not re.fullmatch(r"[A-Za-z]\w{0,59}", name, re.ASCII) or name == NOMINAL:
            raise ValueError(
                f"the name {name!r} must start with a letter, have only letters, digits and '_', and not be {NOMINAL!r}"
            )
    refuse_repeats(name.lower() for name in named)
    return named


class Region(Section):
    cut: Text
    control: bool = False


class Variation(Section):
    weight: Text | None = None
    factor: Text | None = None
    columns: dict[Text, Text] = Field(default_factory=dict)
    tree: Text | None = None
    samples: Texts | None = None

    @model_validator(mode="after")
    def _changes_something(self) -> Self:
        if not (self.weight or self.factor or self.columns or self.tree):
            raise ValueError("give `weight`, `factor`, `columns` or `tree`")
        return self


class Fit(Section):
    model: Text | None = None
    bins: Annotated[int, Field(ge=1, le=100)] = 10


class Rejection(Section):
    of: Text | None = None
    efficiency: Share = 0.7


Friends = Annotated[dict[Text, list[Any]], BeforeValidator(as_friends)]
Regions = Annotated[
    dict[
        Text, Annotated[Region, BeforeValidator(lambda value: value if isinstance(value, Mapping) else {"cut": value})]
    ],
    AfterValidator(_plain_names),
]
Variations = Annotated[dict[Text, Variation], AfterValidator(_plain_names)]
