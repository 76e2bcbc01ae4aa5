import json
import signal
import subprocess
import sys

import numpy as np
import pytest
import yaml
from commands import heplearn
from conftest import command, gaussians
from typer.main import get_command

import heplearn as hl
from heplearn.cli import app


def succeed(*args, **options):
    result = command(*args, **options)
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout


def test_the_demo_ends_with_a_report_and_its_files_can_be_scored(tmp_path):
    output = succeed("demo", cwd=tmp_path)
    run = hl.load(tmp_path / "heplearn-demo" / "run")
    assert f"Use {run.best}" in output
    assert run.metrics["models"][run.best]["test"]["auc"] > 0.75
    assert run.metrics["samples"]["continuum"]["negative"] > 0
    succeed(*output.splitlines()[-1].split()[2:], cwd=tmp_path)
    assert len(hl.read(tmp_path / "scores.root")) == run.metrics["samples"]["resonance"]["events"]


def test_inspect_writes_a_config_that_trains(tmp_path):
    for label, name in enumerate(["bkg", "sig"]):
        gaussians(600).query(f"label == {label}").drop(columns="label").assign(weight=2).to_csv(
            tmp_path / f"{name}.csv"
        )
    output = succeed("inspect", "sig.csv", "bkg.csv", "--config", "configs/study.yaml", cwd=tmp_path)
    assert "sig.csv: 300 entries" in output
    run = hl.train(tmp_path / "configs" / "study.yaml", verbose=False)
    assert run.features == ["x0", "x1"]
    assert run.metrics["samples"]["signal"]["sum_weights"] == 600


def test_a_short_form_writes_the_config_that_it_stands_for(tmp_path):
    gaussians(600).replace({"label": {0: "h", 1: "g"}}).to_csv(tmp_path / "t.csv")
    options = [
        "--label",
        "label",
        "--signal",
        "g",
        "--features",
        "x0,max(x0, x1)",
        "--cut",
        "x1 < 3",
        "--models",
        "fisher",
    ]
    succeed("train", "t.csv", *options, "-o", "run", cwd=tmp_path)
    config = yaml.safe_load((tmp_path / "run" / "config.yaml").read_text())
    assert (config["features"], config["cut"], config["signal"]) == (["x0", "max(x0, x1)"], "x1 < 3", ["g"])


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["train", "missing.yaml", "-o", "run"], "missing.yaml"),
        (["train", "t.csv", "-o", "run"], "--label"),
        (["train", "t.csv", "--label", "lable", "-o", "run"], "Did you mean 'label'"),
        (["train", "t.csv", "--label", "label", "-o", "t.csv/run"], "t.csv"),
        (["apply", "nowhere", "t.csv", "-o", "out.csv"], "is not a run"),
        (["inspect", "t.xlsx"], "no such file"),
    ],
)
def test_bad_input_gets_one_message_and_no_traceback(args, message, tmp_path):
    gaussians(100).to_csv(tmp_path / "t.csv")
    result = command(*args, cwd=tmp_path)
    assert result.returncode == 1
    assert message in result.stderr and len(result.stderr.splitlines()) == 1
    assert [path.name for path in tmp_path.iterdir()] == ["t.csv"]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_study_leaves_nothing(number, tmp_path):
    gaussians(5000).to_parquet(tmp_path / "t.parquet")
    models = {
        "a": {"type": "mlp", "epochs": 10**6, "patience": None},
        "b": {"type": "trees", "rounds": 10**6, "patience": None},
    }
    (tmp_path / "s.yaml").write_text(json.dumps({"samples": "t.parquet", "label": "label", "models": models}))
    words = [sys.executable, "-u", "-m", "heplearn", "train", "s.yaml", "-o", "run"]
    # A shell starts background jobs with Ctrl-C ignored, and children inherit that.
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    with subprocess.Popen(words, cwd=tmp_path, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        signal.signal(signal.SIGINT, previous)
        assert any(line.startswith("Training") for line in process.stdout)
        with pytest.raises(subprocess.TimeoutExpired):
            process.wait(2)
        process.send_signal(number)
        assert "Traceback" not in process.communicate(timeout=60)[1]
    assert process.returncode == 128 + number
    assert sorted(path.name for path in tmp_path.iterdir()) == ["s.yaml", "t.parquet"]


SWALLOWING = """
import gc, os, pathlib, signal, sys, time
import heplearn.cli, heplearn.outputs

class Garbage:
    def __del__(self):
        os.kill(os.getpid(), number)
        time.sleep(5)

def train(*_, **__):
    with heplearn.outputs.new_file(pathlib.Path("out")):
        (cycle := [Garbage()]).append(cycle)
        del cycle
        gc.collect()
        try:
            time.sleep(5)
        except BaseException:
            pass
        try:
            time.sleep(5)
        finally:
            time.sleep(0.2)
            print("tidied")
        print("trained on")

signal.signal(signal.SIGINT, signal.default_int_handler)
heplearn.train, number = train, int(sys.argv.pop(1))
heplearn.cli.main()
"""


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_stops_a_command_even_where_exceptions_are_swallowed(number, tmp_path):
    words = [sys.executable, "-c", SWALLOWING, str(int(number)), "train", "s.yaml", "-o", "run"]
    done = subprocess.run(words, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert (done.returncode, done.stdout, done.stderr) == (128 + number, "tidied\n", "")
    assert not list(tmp_path.iterdir())


def test_no_option_drops_the_first_of_two_values():
    refused = set()
    for name, spec in get_command(app).commands.items():
        for option in spec.params:
            if option.param_type_name == "option" and not (option.multiple or option.is_flag):
                assert option.opts[0] in heplearn(f"{name} {option.opts[0]}=1 {option.opts[-1]} 2").refusal
                refused.add(f"{name} {option.opts[0]}")
    assert {"train --cut", "train --weight", "train --label", "export --model", "apply --out"} <= refused


def test_help_imports_nothing_heavy():
    code = "import sys, heplearn.cli; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert "typer" in loaded and "numpy" not in loaded


def test_packages_import_only_those_under_them(request):
    code = "from importlinter.cli import lint_imports_command; lint_imports_command()"
    result = subprocess.run(
        [sys.executable, "-c", code, "--no-cache"],
        cwd=request.config.rootpath,
        capture_output=True,
        text=True,
        check=False,
    )
    assert result.returncode == 0 and "1 kept" in result.stdout, result.stdout


@pytest.mark.parametrize(
    ("options", "scored", "figure", "bounds"),
    [
        (
            "--signal uci_higgs/Higgs_data.root:sig_tree --background uci_higgs/Higgs_data.root:bkg_tree",
            "uci_higgs/Higgs_data.root:sig_tree",
            "auc",
            (0.76, 0.82),
        ),
        (
            "--signal tmva/tmva_class_example.root:TreeS --background tmva/tmva_class_example.root:TreeB "
            "--background-weight weight",
            "tmva/tmva_class_example.root:TreeB",
            "auc",
            (0.88, 0.95),
        ),
        (
            "atlas_higgs_2014/*.csv.gz --label Label --weight Weight --missing -999",
            "atlas_higgs_2014/*.csv.gz",
            "auc",
            (0.9, 0.94),
        ),
        (
            "--signal atlas_dark_matter/DM_300.csv --background atlas_dark_matter/[WZN]*.csv --weight totalWeight",
            "atlas_dark_matter/*.csv",
            "auc",
            (0.74, 0.9),
        ),
        ("letter/letter.csv.gz --label letter --models fisher,mlp", "letter/letter.csv.gz", "accuracy", (0.93, 0.99)),
        (
            "california_housing/housing.csv.gz --target median_house_value",
            "california_housing/housing.csv.gz",
            "rmse",
            (4e4, 5.2e4),
        ),
    ],
    ids=["higgs", "tmva", "atlas", "dark_matter", "letter", "housing"],
)
def test_public_data_is_learnt_without_leaks(options, scored, figure, bounds, data, tmp_path):
    succeed("train", *options.split(), "-o", tmp_path / "run", cwd=data)
    succeed("apply", tmp_path / "run", scored, "-o", tmp_path / "out.parquet", cwd=data)
    metrics = hl.load(tmp_path / "run").metrics
    assert bounds[0] < metrics["models"][metrics["best"]]["test"][figure] < bounds[1]
    scores = hl.read(tmp_path / "out.parquet")
    assert len(scores) == len(hl.read(f"{data}/{scored}", ["Entry$"]))
    assert np.isfinite(scores.to_numpy(float)).all()
