"""Writes a small run of each kind, with its results, in the current format. Those of a released format never change."""

import shutil
import sys
from functools import partial
from pathlib import Path
from unittest import mock

import awkward as ak
import numpy as np
import pandas as pd

import heplearn as hl
from heplearn.run.store import FORMAT

HERE = Path(__file__).parent
SMALL = {"trees": {"rounds": 8, "leaves": 4}, "mlp": {"hidden": [4], "members": 1, "epochs": 30}, "blend": {}}
TABLE = {"features": ["x", "log(abs(y))", "kind"], "missing": [-999], "cut": "x < 3"}
STUDIES = {
    "binary": TABLE
    | {"label": "label", "split": {"folds": 2}, "spectators": "y", "variations": {"up": {"columns": {"x": "1.1 * x"}}}}
    | {
        "models": SMALL
        | {name: {} for name in ("fisher", "cuts", "likelihood", "perceptron")}
        | {"flat": {"type": "linear", "decorrelate": "y"}}
    },
    "multiclass": {
        "label": "kind",
        "features": ["x", "y"],
        "event_id": None,
        "models": {"trees": SMALL["trees"], "linear": {"pca": 1}},
    },
    "regression": TABLE | {"target": "energy", "log_target": True, "event_id": None, "models": SMALL | {"linear": {}}},
    "objects": {
        "rows": "hit",
        "label": "hit_e > 1",
        "features": ["hit_x", "x"],
        "event_id": None,
        "models": ["linear"],
    },
    "images": {
        "label": "label",
        "event_id": None,
        "image": {"x": "hit_x", "y": "hit_y", "value": "hit_e", "bins": [6, 6]},
    }
    | {"models": {"cnn": {"channels": [6, 4], "hidden": [4], "epochs": 10}}},
    "graphs": {
        "label": "label",
        "event_id": None,
        "particles": {"features": ["hit_e"], "coordinates": ["hit_x", "hit_y"], "neighbours": 2},
    }
    | {"models": {"gnn": {"width": 4, "rounds": 2, "epochs": 10}}},
    "generator": {
        "features": ["x", "energy", "kind"],
        "conditions": "label",
        "models": {"gan": {"steps": 100, "hidden": [8]}},
    },
}


def results(run: Path) -> pd.DataFrame:
    """Return all that a stored run computes, as numbers or text by name."""
    loaded, events = hl.load(run), run.parent / "events.parquet"
    if loaded.metrics["task"] == "control":
        return pd.DataFrame([hl.Agent.load(run).act(np.cos(np.arange(12) * i)) for i in range(20)]).rename(columns=str)
    if loaded.metrics["task"] == "generation":  # as given noise: NumPy may change its random numbers
        noise = np.cos(np.arange(200, dtype="f4")).reshape(50, 4) * [0, 1, 1, 1]
        return pd.DataFrame(loaded._trained.model(None).programs[0].run(noise)).rename(columns=str)
    each = {name: loaded.predict(events, name) for name in loaded.models}
    columns = {
        f"{name}.{key}": np.asarray(ak.ravel(np.asarray(own[key]) if hasattr(own, "iloc") else own[key]))[:50]
        for name, own in each.items()
        for key in (own.columns if hasattr(own, "iloc") else own.fields)
    }
    return pd.DataFrame(columns)


def simulated(count: int = 240) -> ak.Array:
    rng = np.random.default_rng(0)
    label, counts = np.arange(count) // 2 % 2, rng.poisson(2, count)
    x, y = rng.normal(label, 1, (2, count)).astype("f4")
    hits = {f"hit_{name}": ak.unflatten(rng.normal(np.repeat(label, counts), 1).astype("f4"), counts) for name in "xye"}
    plain = {
        "event": np.arange(count),
        "label": label,
        "x": np.where(x < -1.5, -999, x),
        "y": y,
        "energy": np.exp(x + y),
    }
    return ak.Array(plain | hits | {"kind": rng.choice(["e", "mu", "tau"], count)})


if __name__ == "__main__":
    sys.path.insert(0, str(HERE.parent))
    from test_tmva import GOOD

    (folder := HERE / f"format{FORMAT}").mkdir()
    ak.to_parquet(events := simulated(), folder / "events.parquet", extensionarray=False)
    with mock.patch("heplearn.models.gan_training._MOST_SEEN", 50):
        for name, config in STUDIES.items():
            hl.train({"samples": [events]} | config, folder / name, verbose=False)
    with mock.patch("heplearn.models.reweighter.BlendClassifier", partial(hl.TreesClassifier, rounds=3)):
        hl.reweight(
            events[events.label == 0], events[events.label == 1], folder / "reweighting", features=["y"], verbose=False
        )
    hl.Agent(steps=2000, hidden=[4], episodes=2).fit("heplearn/BeamLine-v0", folder / "agent")
    (folder / "w.xml").write_text(GOOD)
    hl.import_tmva(folder / "w.xml", folder / "tmva")
    (folder / "w.xml").unlink()
    for run in [path for path in folder.iterdir() if path.is_dir()]:
        for name in ("plots", "fit"):
            shutil.rmtree(run / name, ignore_errors=True)
        for name in ("report.html", "provenance.json", *["figures.json"] * (run.name != "multiclass")):
            (run / name).unlink(missing_ok=True)
        results(run).to_csv(run / "expected.csv", index=False, float_format="%.8g")
