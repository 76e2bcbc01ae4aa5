"""20 million events of 28 features, in files that each hold one class: within a memory budget, and all in memory."""

import json
import subprocess
import sys

from common import command, header, options, row, simulated

from heplearn.events.write import write_table

MODELS = {"mlp": {"epochs": 2}, "trees": {"rounds": 60, "patience": None}}
BUDGETS = {"mlp": "2GB", "trees": "2.5GB"}
# Times the passes over the training events alone, once the cache is built.
STUDY = """
import json, resource, sys, time
import heplearn as hl, lightgbm
from heplearn.learn.loop import Trainer
passes = {"mlp": [], "trees": []}
for name, owner, method in (("mlp", Trainer, "epoch"), ("trees", lightgbm.Booster, "update")):
    def timed(*args, original=getattr(owner, method), own=passes[name]):
        start, result = time.perf_counter(), original(*args)
        own.append(time.perf_counter() - start)
        return result
    setattr(owner, method, timed)
start, (config, out, memory) = time.perf_counter(), sys.argv[1:]
models = hl.train(json.loads(config), out, memory=memory, verbose=False).metrics["models"]
whole, peak = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024e-9
for name, model in models.items():
    later = passes[name][1:]
    print(json.dumps([name, whole, peak, sum(later) / len(later), model["test"]["auc"], model["test"]["auc_error"]]))
"""

if __name__ == "__main__":
    settings = options(__doc__)
    files = f"{settings.scratch}/*.parquet"
    for i in range(20):
        write_table(settings.scratch / f"{i:02}.parquet", [simulated(1_000_000, 28, i, i // 10)])
    header("Budget", "Model", "Seconds", "Peak GB", "Seconds a pass", "AUC", "Error", "`apply`: seconds", "Peak GB")
    for name in settings.only or MODELS:
        config = json.dumps({"samples": files, "label": "label", "models": {name: MODELS[name]}})
        for budget in (BUDGETS[name], "20GB"):
            run = settings.scratch / f"{name}{budget}"
            said = subprocess.check_output([sys.executable, "-c", STUDY, config, run, budget], text=True)
            applied = command("apply", run, files, "-o", f"{run}.root") if budget == BUDGETS[name] else ("", "")
            row([budget, *json.loads(said), *applied])
