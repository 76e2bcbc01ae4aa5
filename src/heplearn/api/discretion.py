"""Keeps entry numbers, counts and values of blind events out of error messages."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from heplearn.errors import InputError
from heplearn.events.formats import names_of

_NUMBER = r"-?(?:\d+(?:[,.]\d+)*(?:e[-+]?\d+)?|nan|inf)"
_LEAD = r"(?:\b(?:entry|event|line|row|value|id|is|are|has|have|and|of|the)|[=:]) #?"
# A text in quotes is matched only so that it is passed over.
_TELLING = re.compile(rf"('[^']*'|`[^`]*`)|({_LEAD}){_NUMBER}(?![\w*])", re.IGNORECASE)


@contextmanager
def discreet(blind_events: Sequence[Any], samples: Sequence[str] = (), folder: Path = Path()) -> Iterator[None]:
    """Take the numbers out of any InputError that names one of these files, globs or tables, or of these samples."""
    try:
        yield
    except InputError as error:
        names = [f"sample {name!r}" for name in samples]
        for events in blind_events:
            with suppress(InputError):
                names += names_of(events, folder)
        if not (names := [name for name in names if name in str(error)]):
            raise
        pieces = re.split(f"({'|'.join(map(re.escape, names))})", str(error))
        pieces[::2] = [_TELLING.sub(lambda match: match[1] or f"{match[2]}[blind]", text) for text in pieces[::2]]
        error.args, error.__cause__, error.__suppress_context__ = ("".join(pieces),), None, True
        raise
