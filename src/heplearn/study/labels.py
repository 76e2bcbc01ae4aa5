"""From the labels that samples and columns give to numbered classes."""

import re
from collections.abc import Mapping, Sequence
from difflib import get_close_matches
from itertools import takewhile

import numpy as np

from heplearn.arrays import Array
from heplearn.errors import InputError, listing, suggest
from heplearn.events.features import MOST_CATEGORIES, Vocabulary
from heplearn.events.source import is_text
from heplearn.study.log import Log

_SIGNAL = ("signal", "sig", "s", "1", "true", "yes")
_BACKGROUND = ("background", "bkg", "bg", "b", "0", "-1", "false", "no")
_STANDARD = ("signal", "background")
_FEW = 3
_SHORTEST_WORD = 5  # shorter names differ by a letter on purpose, as tH and ttH do


class Labels:
    """Numbers labels as they are met, whether text or numbers."""

    def __init__(self, known: Sequence[str] = ()) -> None:
        self._vocabulary = Vocabulary(list(known), can_grow=True)

    def encode(self, values: Array) -> Array:
        """Return a code for each label; NaN where there is none."""
        inverse: Array | slice = slice(None)
        if not is_text(values):
            distinct, inverse = np.unique(values.astype(np.float64), return_inverse=True)
            values = np.array([_spelt(x) for x in distinct], object)
        codes = self._vocabulary.encode(values)[inverse]
        if len(self._vocabulary.words) > MOST_CATEGORIES:
            raise InputError(
                f"it has over {MOST_CATEGORIES} different values, too many for classes. "
                "To predict a number, give it as `target` (--target)."
            )
        return codes

    @property
    def words(self) -> list[str]:
        return list(self._vocabulary.words)

    def classes(
        self, codes: Array, w: Array, signal: Sequence[str] | None, cuts: str, log: Log
    ) -> tuple[list[str], Array]:
        """Return the names of the classes, and the class of each code. `cuts` words the cuts for messages."""
        words = self._vocabulary.words
        _refuse_case_twins(words)
        counts = dict(zip(words, np.bincount(codes[w != 0], minlength=len(words)).tolist(), strict=True))
        present = sorted((word for word in words if counts[word]), key=_natural)
        wanted = [_find(name, words) for name in signal] if signal else _plain_signal(present)
        if len(present) < 2 or (wanted and not 0 < len(set(wanted) & set(present)) < len(present)):
            if lost := [word for word in words if word not in present]:
                raise InputError(
                    f"class {listing(lost)} has no events with a weight{cuts}. Loosen the cut, or add events."
                )
            raise InputError(
                f"every event is {listing(wanted or present)}, and a classifier needs two classes. Check the labels."
            )
        _refuse_misspelt({word: counts[word] for word in present}, wanted)
        if wanted and len(merged := [word for word in present if word not in wanted]) > 1:
            if rare := [word for word in merged if counts[word] <= _FEW]:
                log.warn(f"Label {listing(rare)} has at most {_FEW} events, and counts as background.")
            log.note(f"The background is the labels {listing(merged)}.")
        if len(present) == 2 and not wanted:
            wanted = present[1:]
            log.note(f"The signal is class {wanted[0]!r}; to choose, set `signal` (--signal).")
        if wanted:
            sides = [[word for word in present if (word in wanted) == side] for side in (False, True)]
            names = [
                side[0] if len(side) == 1 else name for side, name in zip(sides, ("background", "signal"), strict=True)
            ]
            return names, np.array([word in wanted for word in words], np.int16)
        return present, np.array([present.index(word) if word in present else 0 for word in words], np.int16)


def _spelt(number: float) -> str:
    return "" if not np.isfinite(number) else str(int(number)) if number % 1 == 0 else f"{number:.7g}"


def _natural(word: str) -> tuple[float, str]:
    try:
        return float(word), ""
    except ValueError:
        return np.inf, word.casefold()


def _plain_signal(present: Sequence[str]) -> list[str]:
    signal = [word for word in present if word.casefold() in _SIGNAL]
    background = [word for word in present if word.casefold() in _BACKGROUND]
    is_plain = len(present) == 2 and len(signal) == 1 and (background or signal[0].casefold() == "signal")
    if len(present) == 2 and not signal and "background" in map(str.casefold, background):
        return [word for word in present if word not in background]
    return signal if is_plain else []


def _find(name: str, words: Sequence[str]) -> str:
    number = {"true": 1.0, "false": 0.0}.get(name.casefold(), _natural(name)[0])
    for word in words:
        if word.casefold() == name.strip().casefold() or word == _spelt(number):
            return word
    raise InputError(f"`signal` is {name!r}, but no event has that label. {suggest(name, words)}")


def _refuse_case_twins(words: Sequence[str]) -> None:
    if twins := [word for word in words if word.swapcase() != word and word.swapcase() in words]:
        raise InputError(
            f"the labels {listing(sorted(twins, key=str.casefold))} differ only in case, so they may be one class "
            "or two. Spell each class one way, with names that differ by more than case."
        )


def _refuse_misspelt(counts: Mapping[str, int], signal: Sequence[str]) -> None:
    """Stop at a label that seems a slip for another, unless both go to the same class anyway."""
    for word, count in counts.items():
        for meant, usual in counts.items():
            is_harmless = bool(signal) and (word in signal) == (meant in signal)
            is_standard = meant.casefold() in _STANDARD
            if word == meant or is_harmless or word.casefold() in _STANDARD:
                continue
            if (is_standard or count <= usual) and _is_slip(word, meant, count, is_standard or count <= usual / 100):
                raise InputError(
                    f"class {word!r} has {count:,} event{'s' * (count != 1)}, and its label looks like a slip. "
                    f"Did you mean {meant!r}? Mend the label or cut those events; if it is a class of its own, "
                    "give it a name that differs more."
                )


def _is_slip(word: str, meant: str, count: int, is_suspect: bool) -> bool:
    """Stray punctuation is always a slip, and one small letter is if the label `is_suspect`.

    Digits, signs and capitals tell real classes apart: W+ and W-, m100 and m200, ttbar and ttbarW.
    """
    if _bare(word) == _bare(meant):
        return True
    if not (is_suspect or count <= _FEW) or len(meant) < _SHORTEST_WORD:
        return False
    start = _shared_start(word, meant)
    end = _shared_start(word[start:][::-1], meant[start:][::-1])
    typed, right = (text[start : len(text) - end] for text in (word, meant))
    if not re.fullmatch("[a-z]*", typed + right):
        return False
    is_replaced = len(typed) == len(right) == 1  # it may well give another word: proton, photon
    is_swapped = len(typed) == 2 and typed == right[::-1]
    return len(typed + right) == 1 or is_swapped or (is_replaced and (count <= _FEW or meant.casefold() in _STANDARD))


def _shared_start(one: str, other: str) -> int:
    return sum(takewhile(bool, map(str.__eq__, one.lower(), other.lower())))


def _bare(word: str) -> str:
    """Strip what cannot be part of a name, and spell numbers one way."""
    word = word.strip(' _,;:!?"`').rstrip(".").casefold() or word
    return re.sub(r"^(-?\d+)\.0+$", r"\1", word)


def misspelling_hint(name: str, names: Sequence[str]) -> str:
    """Return a sentence that offers a similar name, if there is one."""
    near = get_close_matches(name, [other for other in names if other != name], n=1)
    return f"Did you mean {near[0]!r}? " if near else ""
