import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import awkward as ak
import equinox
import jax
import numpy as np
import pytest
import yaml
from conftest import gaussians, study

import heplearn as hl
from heplearn.events.write import write_table
from heplearn.run.config import load_config
from heplearn.study.plans import make_plans

DOCS = Path(__file__).parents[1] / "docs"


def yaml_blocks(page):
    return [yaml.safe_load(text) for text in re.findall(r"```yaml\n(.*?)```", page.read_text(), re.DOTALL)]


@pytest.mark.parametrize(
    ("name", "tool", "line"),
    [
        ("score.cpp", "g++", "g++ -std=c++17 -O2 -I. score.cpp -o score && ./score"),
        ("onnx_runtime.py", sys.executable, f"'{sys.executable}' onnx_runtime.py"),
        ("rdataframe.C", "root", "root -l -b -q rdataframe.C"),
    ],
    ids=["cpp", "onnx", "root"],
)
def test_deployment_examples_print_the_score(name, tool, line, tmp_path):
    assert (DOCS / "examples" / name).read_text() in (DOCS / "deployment.md").read_text()
    if not shutil.which(tool):
        pytest.skip(f"{tool} is not installed")
    run = study(gaussians().assign(event=np.arange(2000)), models={"trees": {}, "mlp": {"epochs": 3}, "blend": {}})
    run.export(tmp_path / ("tagger.onnx" if name.endswith(".py") else "tagger.hpp"), "blend")
    event = {"x0": np.float32([1.2]), "x1": np.float32([np.nan]), "event": np.uint64([8589934597])}
    write_table(tmp_path / "events.root", [event], "Events")
    shutil.copy(DOCS / "examples" / name, tmp_path)
    printed = subprocess.check_output(line, shell=True, cwd=tmp_path).split()[-1]
    assert float(printed) == pytest.approx(run.predict(event, "blend").score[0], abs=1e-5)


@pytest.mark.parametrize(
    "page", [page for page in sorted(DOCS.glob("*.md")) if yaml_blocks(page)], ids=lambda p: p.name
)
def test_configs_in_the_docs_are_valid(page):
    for block in yaml_blocks(page):
        rest = {"samples": "a.csv"} | ({} if {"target", "task"} & set(block) else {"label": "y"})
        assert make_plans(load_config(rest | block)[0])


def test_tmvas_tutorial(data, monkeypatch):
    monkeypatch.chdir(data / "tmva")
    run = hl.train(yaml_blocks(DOCS / "tmva.md")[0], verbose=False)
    assert all(0.7 < model["test"]["auc"] < 0.95 for model in run.metrics["models"].values())


def test_links_between_pages_lead_somewhere():
    for page in [DOCS.parent / "README.md", *DOCS.rglob("*.md")]:
        prose = re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose):
            target = page.parent / path if path else page
            assert target.exists(), f"{page.name}: {path}"
            assert not anchor or f"# {anchor.replace('-', ' ')}\n" in target.read_text().lower(), (
                f"{page.name}: {anchor}"
            )


@pytest.mark.parametrize("script", sorted((DOCS / "tutorials").glob("*.py")), ids=lambda path: path.stem)
def test_tutorials_run_and_draw_their_picture(script, tmp_path):
    subprocess.run([sys.executable, script], cwd=tmp_path, check=True, env=os.environ | {"MPLBACKEND": "agg"})
    assert (tmp_path / f"{script.stem}.png").stat().st_size > 5000


def python_blocks(page):
    return re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL)


# The first has a test of its own, and the second needs a batch system.
RUN_ELSEWHERE = ("deployment.md", "scaling.md")
PAGES = [DOCS.parent / "README.md", *sorted(DOCS.glob("*.md"))]


@pytest.mark.parametrize(
    "page", [p for p in PAGES if python_blocks(p) and p.name not in RUN_ELSEWHERE], ids=lambda p: p.name
)
def test_python_in_the_docs_runs(page, tmp_path, monkeypatch):
    """The names that a page takes for granted are given here, and long fits are cut short."""
    monkeypatch.chdir(tmp_path)
    for name, short in {
        "Agent": {"steps": 1000},
        "GAN": {"steps": 60},
        "GNNClassifier": {"epochs": 1},
        "GNNRegressor": {"epochs": 1},
    }.items():
        own = getattr(hl, name)
        monkeypatch.setitem(
            vars(hl),
            name,
            type(
                name,
                (),
                {
                    "__new__": lambda _, own=own, short=short, **keys: own(**short, **keys),
                    "load": getattr(own, "load", None),
                },
            ),
        )
    frame, rng = gaussians(400), np.random.default_rng(0)
    columns = {name: own.to_numpy() for name, own in frame.items()}
    write_table(tmp_path / "new" / "a.root", [columns])
    write_table(
        tmp_path / "f.root", [{"MET_pt": np.ones(2), "nJet": np.arange(2), "Jet_pt": ak.Array([[], [50.0]])}], "Events"
    )
    Path("study.yaml").write_text("{samples: new/a.root, label: label, models: fisher}")
    if page.name == "generation.md":
        hl.train({"samples": frame, "models": {"gan": {"steps": 60}}}, "RUN", verbose=False)
    nodes, edge_index, w = rng.normal(size=(4, 2)), np.array([[0, 1, 2], [1, 2, 3]]), np.ones(400)
    names = {
        "hl": hl,
        "jnp": jax.numpy,
        "eqx": equinox,
        "key": jax.random.key(0),
        "frame": frame,
        "w": w,
        "wa": w,
        "wb": w,
    }
    names |= {"X": frame[["x0", "x1"]], "y": frame.label, "score": frame.x0, "a": frame.x0, "b": frame.x1}
    names |= {
        "beam_energy": rng.uniform(10, 100, 400),
        "observation": np.zeros(3),
        "info": {},
        "nodes": nodes,
        "edge_index": edge_index,
    }
    names |= {"graphs": [hl.Graph(nodes + i, edge_index) for i in range(400)], "edge_targets": rng.normal(size=1200)}
    names |= {"node_labels": [0, 1, 0, 1], "train": [1, 1, 0, 0], "held_out": [0, 0, 1, 1]}
    for block in python_blocks(page):
        exec(block, names)
