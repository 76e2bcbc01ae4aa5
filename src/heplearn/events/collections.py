"""What the name of a list says about its collection, such as jets or muons."""

import re

from heplearn.events.source import Source


def stem_of(name: str) -> str:
    """
    >>> [stem_of(name) for name in ("Jet_pt_raw", "Jet.PT", "jetPt", "JetEta", "pt")]
    ['Jet', 'Jet', 'jet', 'Jet', '']
    """
    match = re.match(r"[^_.]+(?=[_.])|.*[a-z0-9](?=[A-Z])", name)
    return match[0] if match else ""


def is_pt(name: str) -> bool:
    return bool(re.search(r"(?<![A-Za-z])(?i:pt)(?![a-z])|[a-z0-9]P[tT](?![a-z])", name))


def _lists_with_stem(stem: str, source: Source) -> list[str]:
    columns = source.columns.items()
    return [name for name, column in columns if column.depth == 1 and not column.problem and stem_of(name) == stem]


def pt_beside(name: str, source: Source) -> str | None:
    stem = stem_of(name)
    return next(
        (other for other in _lists_with_stem(stem, source) if other[len(stem) :].strip("_.").lower() == "pt"), None
    )


def is_of_another_collection(name: str, key: str, source: Source) -> bool:
    stem = stem_of(name)
    return stem not in ("", stem_of(key)) and any(map(is_pt, _lists_with_stem(stem, source)))


def _words(name: str) -> list[str]:
    return [word.lower() for word in re.findall(r"[pP]T(?![a-z])|[A-Z]?[a-z]+\d*|[A-Z]+(?![a-z])\d*|\d+", name)]


def are_named_alike(name: str, key: str) -> bool:
    """Whether a list has the words that name the collection of `key`. Beside a bare `pt`, all but weights do.

    >>> [are_named_alike(name, "jet_pt") for name in ("JetEta", "btag_jet", "lep_eta", "PSWeight")]
    [True, True, False, False]
    >>> are_named_alike("eta_jet", "pt_jet"), are_named_alike("eta_lep", "pt_jet"), are_named_alike("eta", "pt")
    (True, False, True)
    """
    words = _words(key)
    place = words.index("pt") if "pt" in words else None
    collection = _words(stem_of(key)) if place is None else words[:place] or words[1:2]
    if not collection:
        return "weight" not in name.lower()
    return set(collection) <= set(_words(name)) or name.lower().startswith("".join(collection))
