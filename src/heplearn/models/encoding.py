"""The first steps of every model: gaps become NaN, and each category a 0/1 column."""

import re
from collections.abc import Sequence

import numpy as np

from heplearn.arrays import Array
from heplearn.events.inputs import Feature
from heplearn.program import Node, Program, apply, concat, inputs


class Encoding:
    """Numbers keep their order and come first."""

    def __init__(self, features: Sequence[Feature], missing: Sequence[float]) -> None:
        x, gap = inputs(len(features)), np.float32("nan")
        numbers = [i for i, feature in enumerate(features) if feature.categories is None]
        codes = [(i, code) for i, f in enumerate(features) for code in range(len(f.categories or ()))]
        parts: list[Node] = []
        if numbers:
            values = x.take(numbers).filled(gap)
            can_hold = np.array([bool(features[i].sentinels(missing)) for i in numbers])
            for sentinel in missing:  # NaN equals nothing
                marks = np.where(can_hold, sentinel, np.nan).astype(np.float32)
                values = apply("where", apply("equal", values, marks), gap, values)
            parts.append(values)
        if codes:
            columns, wanted = zip(*codes, strict=True)
            parts.append(apply("where", apply("equal", x.take(columns), np.array(wanted, np.float32)), 1.0, 0.0))
        self.output = concat(parts)
        self.program = Program.of(self.output)
        self._features, self._missing = features, missing
        self._changes_nothing = not codes and not missing

    def expressions(self) -> list[str]:
        """Return each encoded column as an operand for a selection."""

        def operand(feature: Feature) -> str:
            text = feature.expression
            if re.fullmatch(r"[\w.]+(\[\d+\])*", text):
                return text
            return f"`{text}`" if feature.is_column else f"({text})"

        numbers = [operand(feature) for feature in self._features if feature.categories is None]
        return numbers + [f'({operand(f)} == "{word}")' for f in self._features for word in f.categories or ()]

    def sentinels(self) -> list[Sequence[float]]:
        """Return the values that mean "missing" for each encoded column."""
        numbers = [feature.sentinels(self._missing) for feature in self._features if feature.categories is None]
        return numbers + [()] * (self.output.width - len(numbers))

    def table(self, x: Array) -> Array:
        """Encode raw values; without a copy if there is nothing to do, for every model takes infinities."""
        return x if self._changes_nothing and not np.isinf(x).any() else self.program.run(x)
