"""The one error that users are meant to see, and help with wording it."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches


class InputError(ValueError):
    """A fault in a file, config or option. The message names the cause and the fix."""


class Diverged(InputError):
    """Training gave a loss that is not finite."""


def listing(names: Iterable[object], most: int = 8) -> str:
    """Quote names for a message.

    >>> listing("abc", most=2)
    "'a', 'b' and 1 more"
    """
    quoted = [repr(str(name)) for name in names]
    rest = f" and {len(quoted) - most} more" if len(quoted) > most else ""
    return ", ".join(quoted[:most]) + rest


def suggest(name: str, choices: Iterable[str]) -> str:
    """Return a sentence with the nearest choices, or with all of them if none is near."""
    by_case = {choice.casefold(): choice for choice in choices}
    if near := get_close_matches(name.casefold(), by_case, n=3):
        return f"Did you mean {' or '.join(repr(by_case[match]) for match in near)}?"
    return f"Choose from {listing(by_case.values(), most=12)}." if by_case else "There are none."


@contextmanager
def context(where: str) -> Iterator[None]:
    """Put `where` in front of the message of any InputError raised inside."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{where}: {error}") from None


@contextmanager
def needs_extra(extra: str, purpose: str) -> Iterator[None]:
    """Turn a failed import into the command that installs what is missing."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise InputError(
            f"{purpose} needs the package {str(error.name).partition('.')[0]}, of heplearn's extra `{extra}`. "
            f'In a clone of heplearn, run: pip install ".[{extra}]"'
        ) from None
