"""What a column's name and type say about it: an event id, a weight, simulation truth, or a feature."""

import re
from collections.abc import Iterable, Mapping, Sequence
from fnmatch import fnmatchcase

from heplearn.errors import InputError, listing
from heplearn.events.source import Source

_EVENT_IDS = ("event", "eventnumber", "eventid", "eventno", "eventnum", "evt", "evtnum", "evtnumber", "evtid")
_BOOKKEEPING = re.compile(
    r"(random)?(run|subrun|lumi(nosity)?(block|section)?|ls|entry|row|index|idx|id|fold|bunchcrossing|bcid|dsid|"
    r"channelnumber|(sample|dataset|process)id)(number|no|num|id)?|unnamed\d+|indexlevel\d+"
)
_TRUTH_WORDS = {"gen", "generator", "truth", "true", "trueid", "mc", "lhe", "bkgcat", "flavour"}
_TRUTH_START = re.compile(r"gen(?!der|us|eral|re)|truth|mc|lhe")
_SIDES = ("signal", "background", "source", "reference")
_CORRECTION_WORDS = {"sf", "scalefactor", "xsec", "xsection", "crosssection", "kfactor"}


def _letters(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower())


def _words(name: str) -> set[str]:
    """Split at underscores, digits and capitals; a pair of neighbours counts as a word too."""
    words = [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)]
    return {*words, *map(str.__add__, words, words[1:])}


def is_weight(name: str) -> bool:
    words = _words(name)
    is_named = bool(re.search("weight(?!ed)", name.lower())) or bool(words & {"wgt", "wght", "evtw", "eventw"})
    return is_named or name in ("w", "wt", "sw")


def find_event_id(sources: Sequence[Source]) -> str | None:
    """Return the integer column that all sources have and that is plainly the event number."""
    named = [name for name in sources[0].columns if _letters(name) in _EVENT_IDS]
    for name in sorted(named, key=lambda name: _EVENT_IDS.index(_letters(name))):
        if all((found := source.find(name)) and source.columns[found].is_integer for source in sources):
            return name
    return None


def refuse_unused_weights(sample: str, sources: Sequence[Source], used: Mapping[str, str]) -> None:
    """Stop if a sample that was given no weight seems to have one."""
    for source in sources:
        numbers = (name for name, column in source.columns.items() if column.is_scalar and column.dtype != "text")
        option = f"--{sample}-weight" if sample in _SIDES else "--weight"
        if found := [name for name in numbers if is_weight(name) and name not in used]:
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
    columns = [source.columns.get(source.find(name) or "") for source in sources]
    reasons = {
        "excluded by the config": _matches(name, exclude),
        "looks like a weight": is_weight(name) or bool(_words(name) & _CORRECTION_WORDS),
        "looks like simulation truth": bool(_words(name) & _TRUTH_WORDS or _TRUTH_START.match(name.lower())),
        "looks like an id or a row number": _letters(name) in _EVENT_IDS
        or bool(_BOOKKEEPING.fullmatch(_letters(name))),
        "not in every file": None in columns,
        "not one number or text an event": not all(column.is_scalar for column in columns if column),
    }
    return next((reason for reason, holds in reasons.items() if holds), None)
