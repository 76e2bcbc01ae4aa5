from typing import Annotated

from typer import Option

import heplearn
from heplearn.cli.options import (
    Cut,
    Exclude,
    Features,
    Files,
    FolderOut,
    Missing,
    Overwrite,
    Seed,
    Spectators,
    Threads,
    Tree,
    Weight,
    split_list,
)


def explore(
    files: Files,
    out: FolderOut,
    clusters: Annotated[int | None, Option(help="The number of clusters; chosen if not given.")] = None,
    features: Features = None,
    exclude: Exclude = None,
    spectators: Spectators = None,
    weight: Weight = None,
    cut: Cut = None,
    missing: Missing = None,
    tree: Tree = None,
    seed: Seed = None,
    threads: Threads = None,
    overwrite: Overwrite = False,
) -> None:
    """Show distributions, principal components and clusters. It needs no labels."""
    heplearn.explore(
        files, out, clusters=clusters, weight=weight, tree=tree, overwrite=overwrite,
        features=split_list(features) or None, exclude=split_list(exclude), spectators=split_list(spectators),
        cut=cut, missing=split_list(missing), seed=seed or 0,
    )  # fmt: skip
    print(f"Report: {out / 'report.html'}\nClusters and components: {out / 'events.parquet'}")
