"""Studies of more events than their memory budget."""

import re
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from conftest import command, gaussians, study
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import norm

import heplearn as hl
from heplearn.learn import disk
from heplearn.learn.batches import Batch
from heplearn.models import growing
from heplearn.resources import memory_limit
from heplearn.study import totals
from heplearn.study.budget import Footprint
from heplearn.study.events import Events

SMALL = {"trees": {"rounds": 40, "learning_rate": 0.2}, "mlp": {"epochs": 2, "hidden": [16], "members": 1}}


@pytest.fixture(autouse=True)
def small_pieces(monkeypatch):
    monkeypatch.setattr(disk, "BUCKET_BYTES", 200_000)
    monkeypatch.setattr(Footprint, "most_events", lambda _: 20_000)
    monkeypatch.setattr(totals, "_GROUP_SCORES", 20_000)
    monkeypatch.setattr("heplearn.events.source.MOST_CHUNK_ENTRIES", 15_000)


def test_batches_are_mixed_and_hold_every_event_once(tmp_path):
    pieces = [
        Batch(np.arange(start, start + 20_000)[:, None], np.full(20_000, start > 0), np.ones(20_000))
        for start in (0, 20_000)
    ]
    source = disk.DiskSource(pieces, 40_000 * 12, 500, tmp_path, 0)
    batches = [block.batch(i) for block in source.blocks(np.random.default_rng(0)) for i in range(block.steps)]
    assert len(batches) == source.steps and all(0.4 < batch.y @ batch.w / batch.w.sum() < 0.6 for batch in batches)
    assert_array_equal(np.sort(np.concatenate([np.asarray(own.x)[own.w > 0, 0] for own in batches])), np.arange(40_000))


@pytest.mark.parametrize("event_id", ["event", None])
def test_figures_yields_and_scores_cover_all_events(event_id, tmp_path):
    rng, frame = np.random.default_rng(0), gaussians(90_000).sort_values("label", ignore_index=True)
    frame = frame.assign(event=rng.permutation(len(frame)), kind=rng.choice(["b", "a"], len(frame)), same=1.0)
    frame = frame.assign(
        w=rng.choice([1.0, 2.0, -0.5, 0], len(frame), p=[0.5, 0.3, 0.15, 0.05]), m=np.arange(len(frame))
    )
    frame.loc[::1000, "x1"] = np.nan
    samples = [{"name": "rare", "files": frame[-300:], "scale": 50}, {"name": "rest", "files": frame[:-300]}]
    samples = [sample | {"process": "all"} for sample in samples]
    keys = {
        "models": SMALL | {"fisher": {}, "blend": {}},
        "event_id": event_id,
        "split": {"folds": 2} if event_id else {},
    }
    keys |= {"variations": {"up": {"factor": 2}}} if event_id else {}
    run = study(None, tmp_path / "run", samples=samples, weight="w", spectators="m", **keys)
    scores, metrics = run.scores, run.metrics
    assert "90,000 events exceed" in str(metrics["notes"]) and [path.name for path in tmp_path.iterdir()] == ["run"]
    assert run.features == ["x0", "x1", "kind"] and metrics["missing"]["x1"]["nan"] == 90
    assert_array_equal(scores.m, np.roll(frame.m, 300))
    assert metrics["classes"]["1"] == pytest.approx(
        {"events": 45_000, "sum_weights": scores.weight @ scores.label, "training_share": 0.5}
    )
    test = scores if event_id else scores.query("part == 'test'")
    for name, model in metrics["models"].items():
        args, found = (test.label, test[name], test.weight), model["test"]
        assert found["auc"] == pytest.approx(hl.metrics.auc(*args), abs=3e-5)
        assert found["auc_error"] == pytest.approx(hl.metrics.auc_error(*args), rel=0.01)
        assert found["signal_efficiency_at_10"] == pytest.approx(
            hl.metrics.signal_efficiency(*args, background=0.1).value, abs=3e-3
        )
        assert found["auc"] == pytest.approx(norm.cdf(1), abs=0.005 + 3 * found["auc_error"])
    accuracy = hl.metrics.accuracy(test.label, test.trees > 0.5, test.weight)
    assert_allclose(
        [metrics["models"]["trees"]["test"][key] for key in ("accuracy", "accuracy_error")], accuracy, rtol=0.01
    )
    point, background = metrics["models"]["mlp"]["cuts"]["all"], test.query("label == 0")
    passes = background.mlp >= point["recommended_cut"]
    assert point["background"] == pytest.approx(
        background.weight[passes].sum() / background.weight.sum() * (scores.weight @ (1 - scores.label))
    )
    applied = hl.load(run.path).predict(frame[:-300], "mlp")
    assert_allclose(applied.score, scores.mlp[300:])
    if not event_id:
        assert_array_equal(applied.trained_on, (scores.part != "test")[300:] & (scores.weight != 0)[300:])


@pytest.mark.parametrize("model", ["trees", "mlp"])
def test_models_learn_from_the_events_outside_the_subset(model, monkeypatch):
    """Only the stream is told the truth."""
    x = np.random.default_rng(0).normal(size=(100_000, 2))
    frame, chunks = pd.DataFrame({"a": x[:, 0], "b": x[:, 1], "t": x.sum(axis=1)}), Events.chunks

    def flipped(events):
        for chunk in chunks(events):
            chunk.y[:, 0] = chunk.x[:, 0] - chunk.x[:, 1]
            yield chunk

    monkeypatch.setattr(Events, "chunks", flipped)
    options = SMALL[model] | {"patience": None} | ({"pca": 2} if model == "mlp" else {})
    run = study(frame, target="t", features=["a", "b"], models={model: options})
    test = run.scores.query("part == 'test'")
    assert run.metrics["models"][model]["test"]["rmse"] == pytest.approx(
        np.sqrt(np.mean((test[model] - test.target) ** 2))
    )
    assert run.metrics["models"][model]["test"]["r2"] > 0.97


@pytest.mark.parametrize("classes", [2, 3])
def test_a_forest_grown_in_stages_is_the_one_grown_at_once(classes, monkeypatch):
    frame = gaussians(3000)
    x, y = frame[["x0", "x1"]], frame.label + (frame.x0 > 1) * (classes - 2)
    trees = hl.TreesClassifier(rounds=120, event_share=1, feature_share=1, random_state=0)
    whole = trees.fit(x, y).predict_proba(x)
    monkeypatch.setattr(growing, "STAGE_WORK", 1)
    assert_allclose(trees.fit(x, y).predict_proba(x), whole, atol=1e-5)


def test_the_budget_follows_the_tightest_container(tmp_path):
    for name, text in {
        "job/memory.max": "3000000000",
        "job/step/memory.max": "max",
        "memory/slot/memory.limit_in_bytes": "2000000000",
    }.items():
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).write_text(text + "\n")
    for groups, limit in (("0::/job/step\n", 3e9), ("3:cpu:/\n4:memory:/slot\n0::/\n", 2e9)):
        (tmp_path / "groups").write_text(groups)
        assert memory_limit(tmp_path / "groups", tmp_path) == limit


@pytest.mark.skipif(sys.platform != "linux", reason="the sizes are those of Linux")
def test_a_budget_is_refused_with_the_least_that_holds_the_whole_command(tmp_path):
    gaussians(60_000, features=40).to_parquet(tmp_path / "events.parquet")
    words = ["train", "events.parquet", "--label", "label", "--models", "fisher", "-o", "run", "--memory"]
    refused = command(*words, "100MB", cwd=tmp_path)
    least = int(re.search(r"needs\s+(\d+)MB", refused.stderr)[1])
    assert not (tmp_path / "run").exists()
    # Through a small parent, since a child's peak counts the memory of the process that started it.
    parent = "import resource as r, subprocess as s, sys; s.run(sys.argv[1:], check=True, stdout=s.DEVNULL); "
    parent += "print(r.getrusage(r.RUSAGE_CHILDREN).ru_maxrss)"
    child = [sys.executable, "-m", "heplearn", *words, f"{least}MB"]
    peak = int(subprocess.check_output([sys.executable, "-c", parent, *child], cwd=tmp_path)) * 1024 / 1e6
    assert least / 2 < peak < least
