import json
import pickle
import shutil
import tracemalloc

import numpy as np
import pandas as pd
import pytest
import uproot
from commands import STORED
from conftest import gaussians, study
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.naive_bayes import GaussianNB

import heplearn as hl
from heplearn.run.folder import MANIFEST
from heplearn.run.store import FORMAT

FRAME = gaussians(1000).assign(event=np.arange(1000), m=np.arange(1000) / 7)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("study")
    FRAME.to_parquet(folder / "events.parquet")
    (folder / "study.yaml").write_text("samples: events.parquet\nlabel: label\ncut: x0 > -1\nspectators: m\n")
    hl.train(folder / "study.yaml", folder / "run", verbose=False)
    return folder


def test_a_moved_run_scores_as_the_study_did(folder, tmp_path):
    run = hl.load(shutil.copytree(folder / "run", tmp_path / "elsewhere"))
    for model in run.models:
        scored = run.predict(FRAME, model)
        assert_array_equal(scored.passed, FRAME.x0 > -1)
        assert_array_equal(scored.score, hl.load(folder / "run").predict(FRAME, model).score)
        assert_allclose(scored.score[run.scores.entry], run.scores[model], atol=1e-6)


def test_the_stored_config_gives_the_same_result_again(folder):
    again = hl.train(folder / "run" / "config.yaml", verbose=False)
    models = again.models
    assert_array_equal(again.scores[models], pd.read_parquet(folder / "run" / "scores.parquet")[models])
    (file,) = json.loads((folder / "run" / "provenance.json").read_text())["inputs"]
    assert (file["entries"], file["bytes"]) == (1000, (folder / "events.parquet").stat().st_size)


@pytest.mark.parametrize("suffix", ["root", "parquet", "h5", "csv"])
def test_apply_writes_a_row_for_each_row_whatever_the_chunks(folder, tmp_path, suffix):
    run, events = hl.load(folder / "run"), FRAME.assign(x1=FRAME.x1.mask(FRAME.index == 5))
    with uproot.recreate(tmp_path / "in.root") as file:
        file.mkrntuple("T", {name: events[name].to_numpy() for name in events})
    assert run.apply(tmp_path / "in.root", tmp_path / f"out.{suffix}", keep=["m"], chunk_size=300) == 1000
    written = hl.read(tmp_path / f"out.{suffix}")
    assert list(written) == ["event", "m", "score", "passed"]
    assert np.isfinite(written.score).all()
    assert_allclose(written.astype(float), run.predict(events, keep="m").astype(float), atol=1e-6)


def test_a_kept_column_may_change_its_type_between_files(folder, tmp_path):
    tables = [FRAME[:2].assign(k=[1, 2]), FRAME[:0].assign(k=0), FRAME[:1].assign(k=2.5)]
    hl.load(folder / "run").apply(tables, tmp_path / "out.root", keep=["k"])
    assert hl.read(tmp_path / "out.root").k.tolist() == [1, 2, 2.5]


def test_apply_holds_one_chunk_at_a_time(folder, tmp_path):
    run, peaks = hl.load(folder / "run"), []
    for copies in (1, 30, 300):
        pd.concat([FRAME] * copies).to_parquet(tmp_path / "in.parquet")
        tracemalloc.start()
        run.apply(tmp_path / "in.parquet", tmp_path / f"{copies}.parquet", "fisher", chunk_size=5000)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 1.5 * peaks[1]


def test_outputs_replace_nothing_unasked(folder, tmp_path):
    run, out = hl.load(folder / "run"), tmp_path / "out.csv"
    FRAME.to_csv(out)
    before = out.read_bytes()
    for events, overwrite, message in [
        (FRAME, False, "--overwrite"),
        (out, True, "one of the input files"),
        (FRAME.drop(columns="event"), True, "needs the event id"),
        ([FRAME, FRAME.assign(event=-1)], True, "negative"),
    ]:
        with pytest.raises(hl.InputError, match=message):
            run.apply(events, out, overwrite=overwrite)
    assert out.read_bytes() == before
    assert list(tmp_path.iterdir()) == [out]


def test_a_run_is_replaced_only_if_it_holds_nothing_else(folder, tmp_path):
    out = shutil.copytree(folder / "run", tmp_path / "run")
    config = {"samples": FRAME, "label": "label", "models": "fisher"}
    with pytest.raises(hl.InputError, match="--overwrite"):
        study(FRAME, out)
    (out / "plots" / "notes.txt").write_text("mine")
    with pytest.raises(hl.InputError, match=r"notes\.txt"):
        hl.train(config, out, overwrite=True)
    (out / "plots" / "notes.txt").unlink()
    hl.train(config, out, overwrite=True)
    assert hl.load(out).models == ["fisher"]


@pytest.mark.parametrize(
    ("file", "change", "message"),
    [
        ("_manifest.json", lambda data: data.replace(b'"format": %d' % FORMAT, b'"format": 99'), "run format 99"),
        ("trees.npz", lambda data: data[:500], "damaged"),
        ("trees.json", lambda data: data.replace(b"sigmoid", b"eval"), "damaged"),
    ],
)
def test_a_damaged_or_newer_run_is_refused(folder, tmp_path, file, change, message):
    path = shutil.copytree(folder / "run", tmp_path / "run") / "models" / file
    path.write_bytes(change(path.read_bytes()))
    with pytest.raises(hl.InputError, match=message):
        hl.load(tmp_path / "run").predict(FRAME, "trees")


@pytest.fixture(scope="module")
def twins(tmp_path_factory):
    """Two runs whose files have the same names and shapes, with the features in another order."""
    folder, frame = tmp_path_factory.mktemp("twins"), FRAME.assign(x1=5 - 3 * FRAME.x1)
    for name, features in {"first": ["x0", "x1"], "second": ["x1", "x0"]}.items():
        study(frame.assign(m=features.index("x0")), folder / name, features=features, spectators="m")
    return folder / "first", folder / "second", frame


@pytest.mark.parametrize("stored_format", [1, FORMAT])
def test_a_held_run_gives_nothing_of_the_run_that_replaced_it(twins, stored_format, tmp_path):
    first, second, frame = twins
    for run, name in ((first, "run"), (second, "next")):
        manifest = shutil.copytree(run, tmp_path / name) / MANIFEST
        manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"format": stored_format}))
    held = hl.load(tmp_path / "run")
    shutil.copytree(tmp_path / "next", tmp_path / "run", dirs_exist_ok=True)
    assert_array_equal(held.predict(frame).score, hl.load(first).predict(frame).score)
    held.export(tmp_path / "held.onnx")
    hl.load(first).export(tmp_path / "first.onnx")
    assert (tmp_path / "held.onnx").read_bytes() == (tmp_path / "first.onnx").read_bytes()
    for ask in (lambda: held.scores, held.plots):
        with pytest.raises(hl.InputError, match="another run"):
            ask()


@pytest.mark.parametrize(
    "name", [MANIFEST, "models/fisher.npz", "models/_events.npz", "metrics.json", "scores.parquet", "figures.json"]
)
def test_a_folder_that_mixes_two_runs_is_refused(twins, name, tmp_path):
    first, second, _ = twins
    shutil.copy(second / name, shutil.copytree(first, tmp_path / "run") / name)
    with pytest.raises(hl.InputError, match="another run"):
        run = hl.load(tmp_path / "run")
        run.scores, run.plots()


def test_a_run_needs_only_its_models_and_metrics_to_score(twins, tmp_path):
    first, _, frame = twins
    shutil.copytree(first / "models", tmp_path / "models")
    shutil.copy(first / "metrics.json", tmp_path)
    assert_array_equal(hl.load(tmp_path).predict(frame).score, hl.load(first).predict(frame).score)


def test_a_stored_program_can_name_only_known_operations(tmp_path):
    path = shutil.copytree(STORED / "binary", tmp_path / "run") / "models" / "trees.json"
    path.write_text(path.read_text().replace("sigmoid", "eval"))
    with pytest.raises(hl.InputError, match="damaged"):
        hl.load(tmp_path / "run").meaning("trees")


@pytest.mark.parametrize("has_folder", [False, True])
def test_a_run_can_be_pickled_and_its_best_stored_model_serves(has_folder, tmp_path):
    frame = FRAME.assign(x0=np.where(FRAME.label, 4, 1) * (FRAME.x0 - FRAME.label), x1=FRAME.x1 - 0.8 * FRAME.label)
    run = study(frame, tmp_path / "run" if has_folder else None, models={"fisher": {}, "bayes": GaussianNB()})
    aucs = {name: figures["validation"]["auc"] for name, figures in run.metrics["models"].items()}
    assert aucs["bayes"] > aucs["fisher"] + 0.1
    copy = pickle.loads(pickle.dumps(run))
    for model in run.models:
        assert_array_equal(copy.predict(frame, model).score, run.predict(frame, model).score)
    pd.testing.assert_frame_equal(copy.scores, run.scores)
    assert copy.metrics == run.metrics and "roc" in copy.plots()
    if has_folder:
        stored = pickle.loads(pickle.dumps(hl.load(tmp_path / "run")))
        assert_allclose(stored.predict(frame, novelty=True).score, run.scores.fisher, atol=1e-6)
        assert "Wrote fisher" in stored.export(tmp_path / "m.onnx")
        assert stored.check(frame[frame.label == 1], verbose=False)["shifted"]
