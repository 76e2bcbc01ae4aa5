"""What a column's name says about it."""

import re

_EVENT_IDS = ("event", "eventnumber", "eventid", "eventno", "eventnum", "evt", "evtnum", "evtnumber", "evtid")
_BOOKKEEPING = re.compile(
    r"(random)?(run|subrun|lumi(nosity)?(block|section)?|ls|entry|row|index|idx|id|fold|bunchcrossing|bcid|dsid|"
    r"channelnumber|(sample|dataset|process)id)(number|no|num|id)?|unnamed\d+|indexlevel\d+"
)
_TRUTH_WORDS = {"gen", "generator", "truth", "true", "trueid", "mc", "lhe", "bkgcat", "flavour"}
_TRUTH_START = re.compile(r"gen(?!der|us|eral|re)|truth|mc|lhe")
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


def is_correction(name: str) -> bool:
    return bool(_words(name) & _CORRECTION_WORDS)


def is_truth(name: str) -> bool:
    return bool(_words(name) & _TRUTH_WORDS or _TRUTH_START.match(name.lower()))


def event_id_rank(name: str) -> int | None:
    """Return how plainly the name is that of an event number, 0 being the plainest; None if it is not."""
    return _EVENT_IDS.index(_letters(name)) if _letters(name) in _EVENT_IDS else None


def is_bookkeeping(name: str) -> bool:
    return event_id_rank(name) is not None or bool(_BOOKKEEPING.fullmatch(_letters(name)))


def identifies_events(name: str) -> bool:
    return event_id_rank(name) is not None or _letters(name) in ("run", "runnumber", "luminosityblock", "lumiblock")
