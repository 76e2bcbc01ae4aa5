"""Which files are heplearn's in a folder without a receipt, as version 0.1 wrote them."""

import re
from pathlib import Path

from heplearn.checkpoints import ANY_DIGEST
from heplearn.errors import InputError
from heplearn.receipts import Receipt, file_digest
from heplearn.run.folder import CONFIG, FIGURES, MANIFEST, METRICS, SCORES, damaged
from heplearn.run.json_file import read_json
from heplearn.run.store import EVENTS, model_files

_SECONDS_TO_FINISH = 5


def inferred_receipt(folder: Path) -> Receipt | None:
    """List the files that the folder's own manifest, metrics and figures name. One that is newer has been edited."""
    try:
        with damaged(folder):
            kind, names = _named_files(folder)
            finished = (folder / (FIGURES if FIGURES in names else MANIFEST)).stat().st_mtime + _SECONDS_TO_FINISH
    except InputError:
        return None
    present = [name for name in names if (folder / name).is_file()]
    return Receipt(
        kind, {name: file_digest(folder / name) for name in present if (folder / name).stat().st_mtime <= finished}
    )


def _named_files(folder: Path) -> tuple[str, list[str]]:
    metrics, names = read_json(folder / METRICS), [METRICS]
    if "verdict" in metrics and (folder / FIGURES).is_file():
        names += [FIGURES, "report.html", *(f"plots/{name}.pdf" for name in read_json(folder / FIGURES))]
    if not (folder / MANIFEST).is_file():
        if "explained_variance_ratio" in metrics:
            return "exploration", [*names, "events.parquet"]
        return "report" if "shifted" in metrics else "unknown", names
    manifest = read_json(folder / MANIFEST)
    names += [MANIFEST, EVENTS, "provenance.json", *(file for name in manifest["models"] for file in model_files(name))]
    if metrics.get("samples"):
        names += [CONFIG, *[SCORES] * (manifest["task"] != "generation")]
        names += [f"tuning/{path.name}" for path in folder.glob(f"tuning/{ANY_DIGEST}.json")]
    if "variations" in manifest["facts"]:  # a whole analysis, with a workspace for each signal
        samples = [re.sub(r"[^A-Za-z0-9_+-]", "_", name) for name in metrics["samples"]]
        names += ["fit/histograms.root", "fit/workspace.json", *(f"fit/workspace_{name}.json" for name in samples)]
    return "run", names
