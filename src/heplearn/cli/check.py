from typing import Annotated

from typer import Exit, Option

import heplearn
from heplearn.cli.options import (
    Files,
    FolderOut,
    Friends,
    Hits,
    Overwrite,
    RunFolder,
    Threads,
    Tree,
    Unblind,
    Weight,
    named_friends,
)

SHIFTED = 3


def check(
    run: RunFolder,
    files: Files,
    out: FolderOut,
    against: Annotated[str | None, Option(help="The class or sample to compare with; by default, all.")] = None,
    cut: Annotated[str | None, Option(help="A region, in the names of features and spectators.")] = None,
    weight: Weight = None,
    tree: Tree = None,
    hits: Hits = None,
    friends: Friends = None,
    unblind: Unblind = False,
    threads: Threads = None,
    overwrite: Overwrite = False,
) -> None:
    """Test whether events look like the training events. The exit code is 3 if they do not."""
    found = heplearn.load(run).check(
        files,
        out,
        against=against,
        cut=cut,
        weight=weight,
        tree=tree,
        hits=hits or None,
        friends=named_friends(friends),
        unblind=unblind,
        overwrite=overwrite,
    )
    print(f"Report: {out / 'report.html'}")
    if found["shifted"]:
        raise Exit(SHIFTED)
