"""Where a declared sentinel can only be a true value: one of two labels, a sign or a flag, or a weight of 0."""

import re
from collections.abc import Sequence
from contextlib import suppress
from itertools import chain

import awkward as ak
import numpy as np

from heplearn.errors import InputError
from heplearn.events.expression import Expression
from heplearn.events.source import Source
from heplearn.run.config import Config, Sample

_PLAIN = {-1.0, 0.0, 1.0}


def spell_out_true_values(config: Config, opened: Sequence[tuple[Sample, list[Source]]]) -> None:
    """Write them into the config's expressions, so that every command that reads those agrees."""
    if not (sentinels := _PLAIN.intersection(config.missing)):
        return
    simulation = [source for sample, sources in opened for source in sources if not sample.is_data]

    def spelt(text: str, role: str, sources: Sequence[Source] = simulation) -> str:
        return _spelt_out(text, role, sources, sentinels)

    if config.label:
        has_label = [
            sources for sample, sources in opened if not (sample.is_data or (sample.label and config.level == "graph"))
        ]
        config.label = spelt(config.label, "label", list(chain(*has_label)))
    has_weight = [sources for sample, sources in opened if not (sample.weight or sample.is_data)]
    config.weight = config.weight and spelt(config.weight, "weight", list(chain(*has_weight)))
    config.train_weight = config.train_weight and spelt(config.train_weight, "weight")
    config.cut = config.cut and spelt(config.cut, "cut")
    for sample, sources in opened:
        sample.weight = sample.weight and spelt(sample.weight, "weight", sources)
        sample.train_weight = sample.train_weight and spelt(sample.train_weight, "weight", sources)
        sample.cut = sample.cut and spelt(sample.cut, "cut", simulation if sample.is_data else sources)
    for region in config.regions.values():
        region.cut = spelt(region.cut, "region")
    for variation in config.variations.values():
        variation.weight = variation.weight and spelt(variation.weight, "weight")
        variation.factor = variation.factor and spelt(variation.factor, "weight")
    for named in (config.features or {}, config.spectators):
        named.update({name: spelt(text, "formula") for name, text in named.items()})


def _spelt_out(text: str, role: str, sources: Sequence[Source], sentinels: set[float]) -> str:
    bound = []
    for source in sources:
        with suppress(InputError):  # a variation may not be for this source; a true fault shows later, in its place
            bound.append(Expression(text, source, role))
    if not bound or (role == "formula" and not bound[0].is_computed):
        return text
    for name in dict.fromkeys(bound[0].columns):
        found = _some_values(name, role, [one.source for one in bound])
        # Beside 0 alone, -1 may well mean "unknown" in a flag, though never in a label or a weight.
        is_two_valued = len(found) == 2 and found <= _PLAIN and (role in ("label", "weight") or found != {-1, 0})
        for value in sorted(sentinels & found):
            if is_two_valued or (role == "weight" and value == 0):
                text = _with_true_value(text, name, int(value))
    return text


def _some_values(name: str, role: str, sources: Sequence[Source]) -> set[float]:
    """Return those of -1, 0 and 1 that a column has. Any other is NaN, and ends the search except in a weight."""
    found = set[float]()
    for source in sources:
        column = Expression(f"`{name}`", source, role)
        if source.columns[column.columns[0]].dtype in ("text", "bool"):
            continue
        for chunk in source.chunks(column.columns):
            values = ak.to_numpy(ak.ravel(column.unaware(chunk)))
            found |= {value for value in _PLAIN if (values == value).any()}
            found |= set() if np.isin(values, list(_PLAIN)).all() else {np.nan}
            if role != "weight" and not found <= _PLAIN:
                return found
    return found


def _with_true_value(text: str, name: str, value: int) -> str:
    """
    >>> _with_true_value("sign * pu", "sign", -1)
    '(`sign` == -1 ? -1 : `sign`) * pu'
    """
    spelt = f"(`{name}` == {value} ? {value} : `{name}`)"
    if spelt in text:
        return text
    column = rf"`{re.escape(name)}`|(?<![\w.`]){re.escape(name)}(?![\w.`(])"
    return re.sub(
        rf"""({column})|`[^`]*`|"[^"]*"|'[^']*'""", lambda match: spelt if match[1] else match[0], text, flags=re.I
    )
