from pathlib import Path
from typing import Annotated

from typer import Argument

import heplearn
from heplearn.cli.options import Overwrite, RunOut


def import_tmva(
    weights: Annotated[Path, Argument(metavar="WEIGHTS.xml", help="The weights file of a TMVA BDT.")],
    out: RunOut,
    overwrite: Overwrite = False,
) -> None:
    """Turn a TMVA BDT into a run for `apply` and `export`."""
    run = heplearn.import_tmva(weights, out, overwrite=overwrite)
    print(f"Imported {weights} into {out}.\nInputs: {', '.join(run.features)}\nScore: {run.meaning()}")
