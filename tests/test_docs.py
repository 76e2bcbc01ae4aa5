import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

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
