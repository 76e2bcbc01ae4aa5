"""What `check` needs of a run, and format 1 has only in its config, metrics and scores."""

from pathlib import Path

import numpy as np

from heplearn.arrays import Array
from heplearn.run.folder import damaged
from heplearn.run.json_file import read_json
from heplearn.run.trained import Trained
from heplearn.run.yaml_file import read_yaml
from heplearn.study.events import event_keys
from heplearn.study.reference import KnownSample, Weighing, kept_rows


def known_samples(trained: Trained, folder: Path) -> list[KnownSample]:
    known = []
    with damaged(folder):
        totals = read_json(folder / "metrics.json")["samples"]
        for sample in read_yaml(folder / "config.yaml")["samples"]:
            name, is_data = sample["name"], sample.get("role") == "data"
            weight = sample.get("weight", "1") if is_data else trained.sample_weights[name]
            weighing = Weighing(weight, (sample if is_data else totals[name])["scale"], sample.get("cut"))
            rows = None if is_data else totals[name]["events"]
            known.append(KnownSample(name, weighing, dict.fromkeys(sample["files"]), rows))
    return known


def reference_units(trained: Trained, folder: Path) -> Array | None:
    """Return a key for each reference row that rows of one event share."""
    import pyarrow.parquet as pq

    stored = trained.arrays
    if "ids" in stored:
        return event_keys(stored["sample"], stored["ids"], stored["ids"])
    if not trained.rows:
        return None
    with damaged(folder):
        table = pq.read_table(folder / "scores.parquet").to_pandas().query("weight != 0")
    sample, file = (table[name].astype(str) for name in ("sample", "file"))
    labels = table["label"] if trained.classes else 0 * table["entry"]
    labels = labels.astype(str).map(trained.classes.index) if trained.task == "multiclass" else labels
    samples = sample.map(list(trained.sample_weights).index).to_numpy()
    kept = kept_rows(samples, labels.to_numpy(np.int64), stored["reference"].shape[1])[0]
    if not np.array_equal(samples[kept], stored["sample"]):  # the study held only a subset in memory
        return None
    return event_keys((sample + file).factorize()[0], table["entry"].to_numpy(), None)[kept]
