"""Where a cut, region or label would come out otherwise if a sentinel were the number that is stored."""

from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field

import awkward as ak
import numpy as np

from heplearn.errors import InputError, listing
from heplearn.events.expression import Expression
from heplearn.events.source import Chunk
from heplearn.study.log import Log


@dataclass
class SentinelEffects:
    """`changed` counts the rows that differ, by expression.

    `bounds` names the columns of each bound in those that some stored value meets, and `met` has the bounds that a
    true value meets. `of_counts` has the expressions of integer columns while 0 is a sentinel, which is seldom meant.
    """

    changed: Counter[str] = field(default_factory=Counter)
    bounds: dict[tuple[str, int], str] = field(default_factory=dict)
    met: set[tuple[str, int]] = field(default_factory=set)
    of_counts: set[str] = field(default_factory=set)

    def count(self, expression: Expression, chunk: Chunk) -> None:
        if expression.source.missing and not expression.is_column:
            with suppress(InputError):  # it may have no value at all on the stored numbers, as in ~flag
                self._count(expression, chunk)

    def _count(self, expression: Expression, chunk: Chunk) -> None:
        name, values = f"{expression.role} {expression.text!r}", expression.values(chunk)
        self.changed[name] += int(np.sum((values != expression.unaware(chunk)) & (values == values)))
        source = expression.source
        if 0 in source.missing and any("int" in source.columns[column].dtype for column in expression.columns):
            self.of_counts.add(name)
        for place, bound in enumerate(expression.bounds()):
            if ak.any(bound.values(chunk.events)):
                self.met.add((name, place))
            elif ak.any(bound.unaware(chunk.events)):
                self.bounds[name, place] = bound.columns[0]

    def add(self, other: "SentinelEffects") -> None:
        self.changed.update(other.changed)
        self.bounds |= other.bounds
        self.met |= other.met
        self.of_counts |= other.of_counts

    def tell(self, missing: list[float], log: Log) -> None:
        """A bound that only sentinels meet, as in `mass < 0`, was written to find them."""
        for (name, place), column in self.bounds.items():
            if self.changed[name] and (name, place) not in self.met:
                raise InputError(
                    f"the {name} sets a bound on {column!r} that only its sentinels meet, but a missing value fails "
                    f"every bound. That concerns {self.changed[name]:,} events. To find them, write isnan({column}) "
                    "in its place; otherwise remove it."
                )
        sentinels = listing(f"{value:g}" for value in missing)
        for name, count in (+self.changed).items():
            (log.warn if name in self.of_counts else log.note)(
                f"For {count:,} events, the {name} differs from its value on the stored numbers, since `missing` "
                f"declares {sentinels}. Where that is a true value, write Alt$(COLUMN, VALUE)."
            )
