"""Options that several commands share."""

import re
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from heplearn.resources import set_threads


def _limit_threads(count: int | None) -> None:
    if count is not None:
        set_threads(count)


RunFolder = Annotated[Path, Argument(metavar="RUN", help="The folder that `train` wrote.")]
Files = Annotated[list[str], Argument(metavar="FILE...", help="Event files or globs, each with :TREE if needed.")]
Tree = Annotated[str | None, Option(help="The tree or table in each file.")]
ModelName = Annotated[str | None, Option("--model", help="The model to use, in place of the best.")]
RunOut = Annotated[Path, Option("--out", "-o", metavar="RUN", help="The folder to write the run to.")]
FolderOut = Annotated[Path, Option("--out", "-o", metavar="DIR", help="The folder to write.")]
Weight = Annotated[str | None, Option(help="The event weight; 1 for none.")]
Hits = Annotated[list[str] | None, Option(help="Tables of hits to join to the events, as in training.")]
Friends = Annotated[
    list[str] | None, Option("--friend", metavar="[ALIAS=]FILES", help="Parallel files with more columns.")
]
Unblind = Annotated[bool, Option("--unblind", help="Show the data that blinding hides.")]
Scheduler = Annotated[str | None, Option(metavar="ADDRESS", help="A Dask scheduler to spread the work over.")]
Workers = Annotated[int | None, Option(help="Start a Dask cluster of so many processes here.")]
# Eager, so that it is set before any library starts.
Threads = Annotated[int | None, Option(is_eager=True, callback=_limit_threads, help="The most threads to use.")]
Features = Annotated[list[str] | None, Option(help="Columns or expressions, separated by commas.")]
Exclude = Annotated[list[str] | None, Option(help="Columns or patterns to leave out of the default features.")]
Spectators = Annotated[list[str] | None, Option(help="Columns to carry along and not train on.")]
Cut = Annotated[str | None, Option(help="Use only the events that pass this.")]
Missing = Annotated[list[str] | None, Option(help="Values that mean 'missing', such as -999.")]
EventId = Annotated[str | None, Option(help="The event number, which sets the folds; null for none.")]
Seed = Annotated[int | None, Option(help="The seed of every random choice.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace an earlier output of this name.")]


def split_list(values: list[str] | None) -> list[str]:
    """Join repeated options, and split each at the commas outside brackets and quotes.

    >>> split_list(["a, max(b, c)", "`d,e`"])
    ['a', 'max(b, c)', '`d,e`']
    """
    items = []
    for value in values or ():
        depth, item = 0, ""
        for piece in re.findall(r"""`[^`]*`|"[^"]*"|'[^']*'|.""", value, re.DOTALL):
            depth += (piece in "([") - (piece in ")]")
            if piece == "," and depth == 0:
                items.append(item)
                item = ""
            else:
                item += piece
        items.append(item)
    return [item.strip() for item in items if item.strip()]


def event_id_key(given: str | None) -> dict[str, Any]:
    """
    >>> event_id_key(None), event_id_key("null"), event_id_key("evt")
    ({}, {'event_id': None}, {'event_id': 'evt'})
    """
    return {} if given is None else {"event_id": None if given.lower() in ("null", "none") else given}


def named_friends(values: list[str] | None) -> dict[str, list[str]] | None:
    """
    >>> named_friends(["a.root", "sf=b*.root", "c.root"])
    {'friend': ['a.root', 'c.root'], 'sf': ['b*.root']}
    """
    friends: dict[str, list[str]] = {}
    for value in values or ():
        named = None if Path(value).exists() else re.fullmatch(r"(\w+)=(.+)", value)
        friends.setdefault(named[1] if named else "friend", []).append(named[2] if named else value)
    return friends or None
