"""Records what a run was made from, and with."""

import platform
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import heplearn
from heplearn.run.json_file import write_json

_LIBRARIES = ("numpy", "jax", "lightgbm", "scikit-learn", "uproot", "awkward", "pyarrow")


def write_provenance(folder: Path, inputs: list[dict[str, Any]]) -> None:
    from importlib.metadata import version

    versions = {"heplearn": heplearn.__version__, "python": platform.python_version()}
    provenance = {
        "created": datetime.now(UTC).isoformat(timespec="seconds"),
        "versions": versions | {name: version(name) for name in _LIBRARIES},
        "platform": f"{platform.system()} {platform.machine()}",
        "inputs": inputs,
    }
    write_json(folder / "provenance.json", provenance)
