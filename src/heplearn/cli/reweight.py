from pathlib import Path
from typing import Annotated

from typer import Option

import heplearn
from heplearn.cli.options import (
    Cut,
    EventId,
    Exclude,
    Features,
    Missing,
    Overwrite,
    RunOut,
    Seed,
    Spectators,
    Threads,
    Tree,
    event_id_key,
    split_list,
)


def reweight(
    source: Annotated[list[str], Option(help="The events to reweight, usually simulation.")],
    reference: Annotated[list[str], Option(help="The events to look like, usually data.")],
    out: RunOut,
    source_weight: Annotated[str | None, Option(help="The weight of source events; 1 for none.")] = None,
    reference_weight: Annotated[str | None, Option(help="The weight of reference events; 1 for none.")] = None,
    features: Features = None,
    exclude: Exclude = None,
    spectators: Spectators = None,
    cut: Cut = None,
    missing: Missing = None,
    event_id: EventId = None,
    tree: Tree = None,
    blind: Annotated[str | None, Option(help="Leave out the events that pass this, from both samples.")] = None,
    blind_as: Annotated[Path | None, Option(metavar="RUN", help="Leave out the events that this run hides.")] = None,
    seed: Seed = None,
    threads: Threads = None,
    overwrite: Overwrite = False,
) -> None:
    """Learn weights that make one sample look like another. `apply` then writes them as `reweight`."""
    heplearn.reweight(
        source, reference, out, source_weight=source_weight, reference_weight=reference_weight,
        features=split_list(features) or None, exclude=split_list(exclude), spectators=split_list(spectators),
        cut=cut, missing=split_list(missing), tree=tree, seed=seed or 0, overwrite=overwrite,
        blind=blind, blind_as=blind_as, **event_id_key(event_id),
    )  # fmt: skip
    print(f"Report: {out / 'report.html'}")
