from pathlib import Path
from typing import Annotated

from typer import Option

import heplearn
from heplearn.cli.options import ModelName, Overwrite, RunFolder, Threads


def export(
    run: RunFolder,
    out: Annotated[Path, Option("--out", "-o", help="The file to write: .onnx or .hpp.")],
    model: ModelName = None,
    threads: Threads = None,
    overwrite: Overwrite = False,
) -> None:
    """Write a model as ONNX or as a C++ header, after checking it against Python."""
    print(heplearn.load(run).export(out, model, overwrite=overwrite))
