"""AUC and time of the default study beside TMVA, on the same five folds."""

import json

import numpy as np
import pandas as pd
from common import FOLDS, TASKS, command, fold_aucs, header, options, row, save_for_tmva, task, timed, tmva

import heplearn as hl

if __name__ == "__main__":
    settings = options(__doc__)
    header("Task", "Method", "Mean AUC", "AUC of fold 0", "Seconds")
    for name in settings.only or TASKS:
        table, file, run = task(name, settings.data), settings.scratch / "task.parquet", settings.scratch / name
        table.to_parquet(file)
        args = "train", file, "--label", "label", "--weight", "weight", "-o", run, "--overwrite"
        first, again = (command(*args, XDG_CACHE_HOME=str(settings.scratch / f"cache-{name}"))[0] for _ in range(2))
        scores, metrics = pd.read_parquet(run / "scores.parquet"), json.loads((run / "metrics.json").read_text())
        config = {"samples": table, "label": "label", "weight": "weight"}
        hl.TreesClassifier(rounds=1).fit(table[["f0"]], table.label)  # imports are not training, as for TMVA
        results = {
            model: (
                scores[model],
                timed(lambda m=model, c=config: hl.train(c | {"models": [m]}, verbose=False))[0]
                if model == "trees"
                else "",
            )
            for model in metrics["models"]
        }
        results["whole command"] = scores[metrics["best"]], f"{first:.1f} first, {again:.1f} again"
        if settings.root_python:
            found = tmva(
                settings, "train", save_for_tmva(table, settings.scratch / "task.npz"), FOLDS, "BDT", "BDTG", "DL"
            )
            results |= {f"TMVA {method}": (own["scores"], own["seconds"]) for method, own in found.items()}
        for method, (score, seconds) in results.items():
            aucs = fold_aucs(table, score)
            row([name, method, float(np.mean(aucs)), aucs[0], seconds])
