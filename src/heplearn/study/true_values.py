"""Where a declared sentinel can only be a true value: one of the two labels, a weight's sign, or a weight of 0."""

import re
from collections.abc import Sequence

import awkward as ak
import numpy as np

from heplearn.events.expression import Expression
from heplearn.events.source import Source
from heplearn.run.config import Config, Sample

_PLAIN = {-1.0, 0.0, 1.0}


def spell_out_true_values(config: Config, opened: Sequence[tuple[Sample, list[Source]]]) -> None:
    """Write them into the config's expressions, so that every command that reads those agrees."""
    if not (sentinels := _PLAIN.intersection(config.missing)):
        return
    labelled = [
        source
        for sample, sources in opened
        for source in sources
        if not sample.is_data and (not sample.label or config.level != "graph")
    ]
    if config.label:
        config.label = _spelt_out(config.label, "label", labelled, sentinels)
    if config.weight:
        weighted = [one for sample, sources in opened for one in sources if not (sample.weight or sample.is_data)]
        config.weight = _spelt_out(config.weight, "weight", weighted, sentinels)
    for sample, sources in opened:
        if sample.weight:
            sample.weight = _spelt_out(sample.weight, "weight", sources, sentinels)


def _spelt_out(text: str, role: str, sources: Sequence[Source], sentinels: set[float]) -> str:
    for name in dict.fromkeys(Expression(text, sources[0], role).columns if sources else ()):
        found = _some_values(name, role, sources)
        is_two_valued = len(found) == 2 and found <= _PLAIN
        for value in sorted(sentinels & found):
            if is_two_valued or (role == "weight" and value == 0):
                text = _with_true_value(text, name, int(value))
    return text


def _some_values(name: str, role: str, sources: Sequence[Source]) -> set[float]:
    """Return those of -1, 0 and 1 that a column has, and NaN if it has others too."""
    found = set[float]()
    for source in sources:
        column = Expression(f"`{name}`", source, role)
        if source.columns[column.columns[0]].dtype in ("text", "bool"):
            continue
        for chunk in source.chunks(column.columns):
            values = ak.to_numpy(ak.ravel(column.unaware(chunk)))
            found |= {value for value in _PLAIN if (values == value).any()}
            found |= set() if np.isin(values, list(_PLAIN)).all() else {np.nan}
    return found


def _with_true_value(text: str, name: str, value: int) -> str:
    """
    >>> _with_true_value("sign * pu", "sign", -1)
    '(`sign` == -1 ? -1 : `sign`) * pu'
    """
    spelt = f"(`{name}` == {value} ? {value} : `{name}`)"
    if spelt in text:
        return text
    return re.sub(rf"`{re.escape(name)}`|(?<![\w.`]){re.escape(name)}(?![\w.`(])", lambda _: spelt, text, flags=re.I)
