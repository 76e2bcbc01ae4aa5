"""AUC and time of the default study beside TMVA, on the same five folds."""

import json
import time

import numpy as np
import pandas as pd
from common import FOLDS, TASKS, command, fold_aucs, header, options, row, save_for_tmva, task, tmva

from heplearn.run.config import load_config
from heplearn.study.conduct import conduct
from heplearn.study.log import Log


class Stopwatch(Log):
    def begin(self, stage: str, steps: int | None = None) -> None:
        setattr(self, stage.lower(), time.perf_counter())


def training_seconds(table: pd.DataFrame) -> float:
    """Time the stage that trains trees on all folds and scores their events. TMVA is timed on training alone."""
    watch = Stopwatch()
    conduct(*load_config({"samples": table, "label": "label", "weight": "weight", "models": "trees"}), watch)
    return watch.evaluating - watch.training


if __name__ == "__main__":
    settings = options(__doc__)
    header("Task", "Method", "Mean AUC", "AUC of fold 0", "Seconds")
    for name in settings.only or TASKS:
        table, file, run = task(name, settings.data), settings.scratch / "task.parquet", settings.scratch / name
        table.to_parquet(file)
        args = "train", file, "--label", "label", "--weight", "weight", "-o", run, "--overwrite"
        first, again = (command(*args, XDG_CACHE_HOME=str(settings.scratch / f"cache-{name}"))[0] for _ in range(2))
        scores, metrics = pd.read_parquet(run / "scores.parquet"), json.loads((run / "metrics.json").read_text())
        results = {model: (scores[model], "") for model in metrics["models"]}
        results["trees"] = scores["trees"], min(training_seconds(table) for _ in range(2))
        results["whole command"] = scores[metrics["best"]], f"{first:.1f} first, {again:.1f} again"
        if settings.root_python:
            found = tmva(
                settings, "train", save_for_tmva(table, settings.scratch / "task.npz"), FOLDS, "BDT", "BDTG", "DL"
            )
            results |= {f"TMVA {method}": (own["scores"], own["seconds"]) for method, own in found.items()}
        for method, (score, seconds) in results.items():
            aucs = fold_aucs(table, score)
            row([name, method, float(np.mean(aucs)), aucs[0], seconds])
