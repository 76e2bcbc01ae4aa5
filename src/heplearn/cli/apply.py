from pathlib import Path
from typing import Annotated

from typer import Option

import heplearn
from heplearn.cli.options import (
    Files,
    Friends,
    Hits,
    Overwrite,
    RunFolder,
    Scheduler,
    Threads,
    Tree,
    Workers,
    named_friends,
    split_list,
)


def apply(
    run: RunFolder,
    files: Files,
    out: Annotated[Path, Option("--out", "-o", help="The file to write: .root, .parquet, .h5 or .csv.")],
    model: Annotated[list[str] | None, Option(help="The models to use, in place of the best.")] = None,
    keep: Annotated[list[str] | None, Option(help="Columns or expressions to copy to the output.")] = None,
    tree: Tree = None,
    hits: Hits = None,
    friends: Friends = None,
    cut: Annotated[str | None, Option(help="The cut that sets `passed`, in place of the study's.")] = None,
    novelty: Annotated[bool, Option("--novelty", help="Add a p-value for being like the training events.")] = False,
    nominal: Annotated[bool, Option("--nominal", help="Leave out the study's variations.")] = False,
    sample: Annotated[
        str | None, Option(help="The study's sample that the files are of, for variations of some samples.")
    ] = None,
    scheduler: Scheduler = None,
    workers: Workers = None,
    threads: Threads = None,
    overwrite: Overwrite = False,
) -> None:
    """Score event files: one row out for each row in, in order."""
    loaded, models = heplearn.load(run), split_list(model)
    rows = loaded.apply(
        files,
        out,
        models,
        keep=split_list(keep),
        tree=tree,
        hits=hits or None,
        friends=named_friends(friends),
        nominal=nominal,
        sample=sample,
        scheduler=scheduler,
        workers=workers,
        cut=cut,
        novelty=novelty,
        overwrite=overwrite,
    )
    print(f"Scored {rows:,} events with {', '.join(models) or loaded.best}: {out}")
