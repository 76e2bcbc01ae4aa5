"""What a source holds, for `heplearn inspect`."""

from dataclasses import dataclass, field

import awkward as ak
import numpy as np

from heplearn.errors import InputError
from heplearn.events.source import Column, Source, Values, as_values, is_jagged, is_text

_MOST_WORDS = 20


@dataclass
class ColumnSummary:
    column: Column
    low: float | None = None
    high: float | None = None
    gaps: int = 0
    words: set[str] = field(default_factory=set)
    problem: str | None = None

    def add(self, values: Values) -> None:
        while is_jagged(values):
            values = as_values(ak.flatten(values))
        if is_text(values):
            self.gaps += int(np.sum(values == ""))
            self.words = set(sorted(self.words.union(values) - {""})[:_MOST_WORDS])
            return
        present = values[np.isfinite(values)]
        self.gaps += len(values) - len(present)
        if len(present):
            low, high = present.min().item(), present.max().item()
            self.low = low if self.low is None else min(low, self.low)
            self.high = high if self.high is None else max(high, self.high)


def summarise(source: Source, most_entries: int) -> dict[str, ColumnSummary]:
    """Find the range of each column in the first entries. A column that fails does not stop the others."""
    summaries = {name: ColumnSummary(column, problem=column.problem) for name, column in source.columns.items()}

    def scan(names: list[str]) -> None:
        for chunk in source.chunks(names):
            for name, values in chunk[: most_entries - chunk.entries[0]].columns.items():
                summaries[name].add(values)
            if chunk.entries[-1] + 1 >= most_entries:
                break

    readable = [name for name, summary in summaries.items() if not summary.problem]
    try:
        scan(readable)
    except InputError:
        for name in readable:
            summaries[name] = ColumnSummary(source.columns[name])
            try:
                scan([name])
            except InputError as error:
                summaries[name].problem = str(error).removeprefix(f"{source.name}: ")
        if all(summaries[name].problem for name in readable):
            raise
    return summaries
