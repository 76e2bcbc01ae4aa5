"""From the labels that samples and columns give to numbered classes."""

from collections.abc import Sequence

import numpy as np

from heplearn.arrays import Array
from heplearn.errors import InputError, listing, suggest
from heplearn.events.features import MOST_CATEGORIES, Vocabulary
from heplearn.events.source import is_text
from heplearn.study.log import Log

_SIGNAL = ("signal", "sig", "s", "1", "true", "yes")
_BACKGROUND = ("background", "bkg", "bg", "b", "0", "-1", "false", "no")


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
        present = sorted((words[code] for code in np.unique(codes[w != 0])), key=_natural)
        wanted = [_find(name, words) for name in signal] if signal else _plain_signal(present)
        if len(present) < 2 or (wanted and not 0 < len(set(wanted) & set(present)) < len(present)):
            if lost := [word for word in words if word not in present]:
                raise InputError(
                    f"class {listing(lost)} has no events with a weight{cuts}. Loosen the cut, or add events."
                )
            raise InputError(
                f"every event is {listing(wanted or present)}, and a classifier needs two classes. Check the labels."
            )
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
