"""Finds the event id, forgotten weights and the default features among a study's columns."""

import re
from collections.abc import Iterable, Mapping, Sequence
from fnmatch import fnmatchcase

import numpy as np

from heplearn.errors import InputError, listing
from heplearn.events.names import event_id_rank, is_bookkeeping, is_correction, is_splot_likelihood, is_truth, is_weight
from heplearn.events.source import Source, is_text

_SIDES = ("signal", "background", "source", "reference")


def find_event_id(sources: Sequence[Source]) -> str | None:
    """Return the column of whole numbers that all sources have and that is plainly the event number."""
    for _, name in sorted((rank, name) for name in sources[0].columns if (rank := event_id_rank(name)) is not None):
        is_everywhere = all((found := source.find(name)) and source.columns[found].is_scalar for source in sources)
        if is_everywhere and _may_be_ids(sources[0], name):
            return name
    return None


def _may_be_ids(source: Source, name: str) -> bool:
    """Ids are often saved as floats or text. Those with gaps or lost digits count, so that reading them stops."""
    is_index = name.startswith("fIndex")  # ALICE's is -1 for a track with no collision
    if source.columns[name].is_integer and not is_index:
        return True
    values = next(source.chunks([name]), source.no_events([name])).columns[name]
    if is_text(values):
        return all(re.fullmatch(r"\d*(\.0*)?", word) for word in values[:1000]) and any(values)
    values = values[np.isfinite(values)]
    is_whole = values.dtype != bool and len(values) > 0 and not (values % 1).any()
    return is_whole and not (is_index and (values < 0).any())


def likeliest_weights(names: Iterable[str]) -> list[str]:
    """Return the names that look like weights, with sums and factors last."""
    return sorted(filter(is_weight, names), key=lambda name: is_correction(name) or "sum" in name.lower())


def refuse_unused_weights(sample: str, sources: Sequence[Source], used: Mapping[str, str]) -> None:
    """Stop if a sample that was given no weight seems to have one."""
    for source in sources:
        numbers = (name for name, column in source.columns.items() if column.is_scalar and column.dtype != "text")
        option = f"--{sample}-weight" if sample in _SIDES else "--weight"
        if found := likeliest_weights(name for name in numbers if name not in used):
            raise InputError(
                f"{source.name}: {listing(found, 4)} looks like an event weight, but sample {sample!r} was given "
                f"none. Use it with `weight: {found[0]}` (on the command line, {option}), or count "
                "each event once with `weight: 1`."
            )


def default_features(
    sources: Sequence[Source], used: Mapping[str, str], exclude: Sequence[str]
) -> tuple[list[str], dict[str, list[str]]]:
    """Return the columns that may be features, and the others by reason. `used` gives columns' other roles."""
    for pattern in exclude:
        if not any(_matches(name, [pattern]) for source in sources for name in source.columns):
            raise InputError(f"`exclude` names {pattern!r}, which matches no column.")
    chosen: list[str] = []
    omitted: dict[str, list[str]] = {}
    first = sources[0]
    for name in dict.fromkeys(first.find(name) or name for source in sources for name in source.columns):
        reason = used.get(name) or _reason_against(name, sources, exclude)
        (omitted.setdefault(reason, []) if reason else chosen).append(name)
    return chosen, omitted


def _matches(name: str, patterns: Iterable[str]) -> bool:
    return any(name == pattern or fnmatchcase(name, pattern) for pattern in patterns)


def _reason_against(name: str, sources: Sequence[Source], exclude: Sequence[str]) -> str | None:
    found = [source.find(name) for source in sources]
    reasons = {
        "excluded by the config": _matches(name, exclude),
        "looks like a weight": is_weight(name) or is_correction(name),
        "a likelihood of the sPlot fit": is_splot_likelihood(name, sources[0].columns),
        "looks like simulation truth": is_truth(name),
        "looks like an id or a row number": is_bookkeeping(name),
        "not in every file": None in found,
        sources[0].not_one_a_row: not all(
            source.has_one_a_row(column) for source, column in zip(sources, found, strict=True) if column
        ),
    }
    return next((reason for reason, holds in reasons.items() if holds), None)
