from pathlib import Path
from typing import Annotated

from typer import Option

import heplearn
from heplearn.cli.options import ModelName, Overwrite, RunFolder, Threads, Tree


def generate(
    run: RunFolder,
    out: Annotated[Path, Option("--out", "-o", help="The file to write: .root, .parquet, .h5 or .csv.")],
    events: Annotated[int | None, Option("--events", "-n", help="The number of events.")] = None,
    conditions: Annotated[list[str] | None, Option(help="Files with a row of conditions for each event.")] = None,
    model: ModelName = None,
    tree: Tree = None,
    seed: Annotated[int | None, Option(help="Repeats the events of an earlier call; without it, they are new.")] = None,
    threads: Threads = None,
    overwrite: Overwrite = False,
) -> None:
    """Sample events from a trained GAN."""
    from secrets import randbits

    seed = randbits(63) if seed is None else seed  # a fixed default would give every batch job the same events
    count = heplearn.load(run).generate(
        out, events, model, conditions=conditions or None, tree=tree, seed=seed, overwrite=overwrite
    )
    print(f"Generated {count:,} events with --seed {seed}: {out}")
