"""`apply` on a million events beside TMVA's Reader, the time of --help, and peak memory."""

import json

import numpy as np
import uproot
from common import command, header, options, row, save_for_tmva, task, tmva

import heplearn as hl

if __name__ == "__main__":
    settings = options(__doc__)
    scratch, table = settings.scratch, task("higgs", settings.data)
    forest = {"rounds": 600, "depth": 5, "patience": None}
    config = {
        "samples": table,
        "label": "label",
        "weight": "weight",
        "models": {"trees": forest, "mlp": {}, "blend": {}},
    }
    hl.train(config, scratch / "run", verbose=False)
    rng, count = np.random.default_rng(0), 1_000_000
    many = table.sample(count, replace=True, random_state=0).assign(event=np.arange(count))
    features = many.filter(regex=r"^f\d").columns
    many[features] *= rng.normal(1, 0.02, (count, len(features))).astype(np.float32)
    # Fresh labels, since a model could memorise those of the copied events.
    many["label"] = (np.tanh(many.f0 * many.f2) + many.f25 - 1 > rng.logistic(size=count)).astype(np.int32)
    with uproot.recreate(scratch / "events.root", compression=uproot.ZSTD(5)) as file:
        file.mktree("Events", many.dtypes.to_dict())
        for start in range(0, count, 50_000):
            file["Events"].extend({name: column.to_numpy()[start : start + 50_000] for name, column in many.items()})

    header("Work", "Seconds", "Peak GB")
    row(["heplearn --help", *min(command("--help") for _ in range(5))])
    for model in ("trees", "blend"):
        args = (
            "apply",
            scratch / "run",
            scratch / "events.root",
            "-o",
            scratch / "out.root",
            "--model",
            model,
            "--overwrite",
        )
        row([f"apply {model}, ROOT to ROOT", *min(command(*args) for _ in range(2))])
    if settings.root_python:
        tmva(settings, "train", save_for_tmva(table, scratch / "task.npz"), 1, "BDTG")
        reader = tmva(settings, "read", save_for_tmva(many[:200_000], scratch / "many.npz"), "BDTG")
        row(["TMVA Reader in a C++ loop, with no files (from 200,000 events)", reader["microseconds"], ""])
    if settings.only is None:
        config = {"samples": "events.root", "label": "label", "weight": "weight", "event_id": None}
        (scratch / "study.yaml").write_text(json.dumps(config))
        limit = 1 + 4 * 4e-9 * count * (len(features) + 2)
        row(
            [
                f"default study of those events (limit {limit:.2f} GB)",
                *command("train", scratch / "study.yaml", "-o", scratch / "big"),
            ]
        )
