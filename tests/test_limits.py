"""Hostile or huge input is refused quickly, and failures lose nothing."""

import json
import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
from conftest import gaussians, study

STORED = Path(__file__).parent / "stored" / "format1"
CAPPED = """
import resource, signal, sys
from heplearn.cli import main
name, limit = sys.argv.pop(1), int(sys.argv.pop(1))
signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
resource.setrlimit(getattr(resource, name), (limit, limit))
resource.setrlimit(resource.RLIMIT_CPU, (40, 40))
main()
"""


def refusal(folder, *args, cap=("RLIMIT_DATA", 2 << 30)):
    words = [sys.executable, "-B", "-c", CAPPED, *map(str, (*cap, *args))]
    done = subprocess.run(words, cwd=folder, capture_output=True, text=True, check=False)
    assert done.returncode == 1 and len(done.stderr.splitlines()) == 1, done.stderr[-2000:]
    return done.stderr


@pytest.mark.parametrize(
    ("cut", "message"),
    [
        ("x0+" * 9000 + "1", "20,000 characters"),
        ("(" * 5000 + "x0" + ")" * 5000, "nest or chain 200"),
        ("(0<" * 60 + "x0" + "<1)" * 60, "20,000 terms"),
    ],
    ids=["long", "deep", "doubling"],
)
def test_expressions(cut, message, tmp_path):
    gaussians(50).to_csv(tmp_path / "t.csv")
    assert message in refusal(tmp_path, "explore", "t.csv", "--cut", cut, "-o", "out")


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        (
            "a.yaml",
            "a0: &a0 [1, 1]\n" + "".join(f"a{i + 1}: &a{i + 1} [*a{i}, *a{i}]\n" for i in range(60)),
            "200,000 items",
        ),
        ("a.yaml", "a: " + "[" * 100_000, "nested 20 deep"),
        ("a.yaml", "#" * 2_000_000, "1,048,576 bytes"),
        ("a.xml", '<!DOCTYPE a [<!ENTITY b "c">]><a>&b;</a>', "DOCTYPE"),
        ("a.xml", "<a>" * 1_000_000, "nested more than 200"),
    ],
    ids=["aliases", "deep config", "large config", "entities", "deep XML"],
)
def test_configs_and_xml(name, text, message, tmp_path):
    (tmp_path / name).write_text(text)
    assert message in refusal(tmp_path, "train" if name == "a.yaml" else "import-tmva", name, "-o", "out")


def wide_network(models):
    description = json.loads((models / "gnn.json").read_text())
    description["networks"][0]["spec"] |= {"width": 10**6, "rounds": 10**9}
    (models / "gnn.json").write_text(json.dumps(description))


def doubling_program(models):
    description = json.loads((models / "gnn.json").read_text())
    description["programs"][0]["steps"] = [["concat", [i, i], {}] for i in range(40)]
    (models / "gnn.json").write_text(json.dumps(description))


def lying_array(models):
    with zipfile.ZipFile(models / "gnn.npz", "w") as archive, archive.open("0.npy", "w") as member:
        np.lib.format.write_array_header_1_0(member, {"descr": "<f8", "fortran_order": False, "shape": (10**12,)})


@pytest.mark.parametrize(
    ("damage", "message"),
    [(wide_network, "do not match"), (doubling_program, "200,000 columns"), (lying_array, "damaged")],
)
def test_stored_models(damage, message, tmp_path):
    shutil.copytree(STORED / "graphs", tmp_path / "run")
    damage(tmp_path / "run" / "models")
    assert message in refusal(tmp_path, "apply", "run", STORED / "events.parquet", "-o", "s.csv")


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@pytest.mark.parametrize("out", ["run", "s.root", "s.parquet", "s.h5", "s.csv"])
def test_a_full_disk_loses_nothing(out, tmp_path):
    gaussians(20_000).to_parquet(tmp_path / "t.parquet")
    study(gaussians(200), tmp_path / "run")
    (tmp_path / out).exists() or (tmp_path / out).write_text("earlier")
    before = contents(tmp_path)
    words = (
        ("train", "t.parquet", "--label", "label", "--models", "fisher")
        if out == "run"
        else ("apply", "run", "t.parquet")
    )
    assert "Nothing was replaced" in refusal(tmp_path, *words, "-o", out, "--overwrite", cap=("RLIMIT_FSIZE", 50_000))
    assert contents(tmp_path) == before


def test_a_read_only_folder_is_named_before_any_work(tmp_path):
    folder = Path("/sys") if os.geteuid() == 0 else tmp_path / "locked"  # root may write anywhere else
    if not folder.exists():
        folder.mkdir(0o500)
    assert str(folder) in refusal(tmp_path, "train", "absent.csv", "--label", "y", "-o", folder / "run")


FORKED = """
import multiprocessing, numpy as np, heplearn as hl

x = np.random.default_rng(0).normal(size=(3000, 2))
MODELS = [hl.TreesClassifier(rounds=5), hl.MLPClassifier(hidden=[2], members=1, epochs=1)]

def fit(k):
    try:
        return MODELS[k].fit(x, x[:, 0] > 0).score(x, x[:, 0] > 0) > 0.9
    except hl.InputError as error:
        return str(error)

fit(0), fit(1)
with multiprocessing.get_context("fork").Pool(2) as pool:
    print(*pool.map_async(fit, [0, 1]).get(60))
"""


def test_a_fit_in_a_forked_pool_works_or_asks_for_spawn():
    done = subprocess.run([sys.executable, "-c", FORKED], capture_output=True, text=True, check=False)
    assert done.stdout.startswith("True this process was forked") and "spawn" in done.stdout, done.stderr[-2000:]
