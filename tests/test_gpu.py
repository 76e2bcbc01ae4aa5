"""The code that a GPU gets, which a CPU can run too; and what only a GPU can show."""

import math
import re
from pathlib import Path

import awkward as ak
import jax
import numpy as np
import pytest
import yaml
from conftest import command, gaussians, study
from numpy.testing import assert_allclose, assert_array_equal

import heplearn as hl
from heplearn.learn import lockstep
from heplearn.nets.compiling import compiled
from heplearn.nets.convolution import pool
from heplearn.nets.gnn import GNN, GraphBatch
from heplearn.nets.segments import gather, segment_max, segment_sum

INPUTS = {
    "mlp": {"features": ["x0", "x1"], "split": {"folds": 3}},
    "cnn": {"image": {"column": "pixels", "shape": [8, 8]}},
    "gnn": {"particles": {"features": ["a", "b"], "coordinates": ["a", "b"]}},
}


@pytest.fixture
def pretend(monkeypatch):
    def to_be_on(backend):
        jax.clear_caches()
        monkeypatch.setattr(jax, "default_backend", lambda: backend)

    yield to_be_on
    jax.clear_caches()


def config(kind, folder, **options):
    rng, frame = np.random.default_rng(0), gaussians(900)
    y, counts = frame.label.to_numpy(), rng.integers(0, 14, 900)
    table = {name: frame[name].to_numpy() for name in frame} | {"event": np.arange(900)}
    table["pixels"] = rng.poisson(2 + y[:, None] / 2, (900, 64))
    table |= {name: ak.unflatten(rng.normal(np.repeat(y, counts) / 2), counts) for name in "ab"}
    ak.to_parquet(ak.Array(table), folder / "events.parquet")
    keys = {"samples": str(folder / "events.parquet"), "label": "label", "split": {"test": 0.25}}
    return keys | {"models": {kind: {"epochs": 4} | options}} | INPUTS[kind]


def test_sums_by_owner_are_exact_in_any_order(pretend):
    pretend("gpu")
    rng, add = np.random.default_rng(0), jax.jit(segment_sum, static_argnums=2)
    x, owners = rng.normal(0, 10 ** rng.uniform(-2, 2, (4000, 1))).astype(np.float32), rng.integers(50, size=4000)
    order, sums = rng.permutation(4000), np.asarray(add(x, owners, 51))
    assert_array_equal(add(x[order], owners[order], 51), sums)
    assert_allclose(sums[:, 0], [math.fsum(x[owners == k, 0]) for k in range(51)], rtol=1e-7)
    assert_array_equal(jax.jit(jax.grad(lambda table: (gather(table, owners) * x).sum()))(0 * sums), sums)
    assert_allclose(add(np.full((4095, 1), 3e30, np.float32), np.zeros(4095, int), 1), [[4095 * 3e30]], rtol=3e-7)
    assert not np.asarray(add(0 * x, owners, 51)).any()
    for bad in (np.nan, np.inf):
        assert not np.isfinite(add(np.where(np.arange(4000)[:, None] == 7, bad, x), owners, 51)[owners[7]]).any()


@pytest.mark.parametrize("block", ["general", "edgeconv", "convolution"])
def test_no_floats_are_added_in_an_open_order(block, pretend):
    """Asked for repeatable results, XLA would add them one by one."""
    shape = {"inputs": (2, 1, 1), "outputs": 1, "level": "graph", "width": 4, "rounds": 2, "typical": (1, 1)}
    net = GNN(kind=block, aggregation="max", activation="relu", rng=np.random.default_rng(0), **shape)
    batch = GraphBatch(np.ones((3, 2)), np.ones((3, 1)), np.ones((3, 1)), *[np.arange(3)] * 3)
    pretend("gpu")
    code = str(jax.make_jaxpr(jax.grad(lambda own: own(batch).sum()))(net))
    assert set(re.findall(r":(\w+)\[[\d,]*\] = scatter-add", code)) == {"i64"}


@pytest.mark.parametrize(("kind", "options"), [("cnn", {}), ("cnn", {"shift": 1}), ("gnn", {})])
def test_both_paths_learn_alike(kind, options, pretend, tmp_path):
    aucs = []
    for backend in ("gpu", jax.devices()[0].platform):
        pretend(backend)
        run = hl.train(config(kind, tmp_path, **options), verbose=False)
        aucs.append(run.metrics["models"][kind]["test"]["auc"])
    assert 0.8 < aucs[0] == pytest.approx(aucs[1], abs=0.03)


def test_folds_in_lockstep_learn_what_they_do_alone(pretend, monkeypatch):
    frame, calls, together = gaussians(3000).assign(event=np.arange(3000)), [], lockstep._together
    keys = {"models": {"mlp": {"epochs": 4, "hidden": [16, 16], "members": 3}}, "split": {"folds": 3}}
    pretend("gpu")
    monkeypatch.setattr(lockstep, "_together", lambda function, each: calls.append(each) or together(function, each))
    scores = study(frame, **keys).scores.mlp
    assert {len(each) for each in calls} == {6}
    assert max(len(set(map(id, each))) for each in calls) >= 3
    monkeypatch.setattr("heplearn.models.network._MOST_AT_ONCE", 1)
    assert_allclose(study(frame, **keys).scores.mlp, scores, atol=1e-4)


@pytest.mark.skipif(jax.default_backend() == "cpu", reason="needs a GPU")
@pytest.mark.parametrize("kind", INPUTS)
def test_a_run_repeats_exactly_and_scores_the_same_on_a_cpu(kind, tmp_path, monkeypatch):
    (tmp_path / "study.yaml").write_text(yaml.safe_dump(config(kind, tmp_path)))
    run = hl.train(tmp_path / "study.yaml", verbose=False)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))  # so that it is compiled anew
    assert command("train", "study.yaml", "-o", "run", cwd=tmp_path).returncode == 0
    assert_array_equal(hl.load(tmp_path / "run").scores[kind], run.scores[kind])
    monkeypatch.setenv("JAX_PLATFORMS", "cpu")
    assert command("apply", "run", "events.parquet", "-o", "cpu.parquet", cwd=tmp_path).returncode == 0
    assert_allclose(hl.read(tmp_path / "cpu.parquet").score, run.predict(tmp_path / "events.parquet").score, atol=1e-5)


def test_the_highest_is_found_without_a_test_for_equality():
    """A GPU may compute a value twice with different rounding, and then none equals the highest."""
    x, owners = np.random.default_rng(0).normal(size=(2, 4, 4, 3)).astype(np.float32), np.arange(32) // 3

    def ours(x):
        return pool(x, "max").sum() + (segment_max(x.reshape(32, 3), owners, 12) ** 2).sum()

    def plain(x):
        highest = jax.ops.segment_max(x.reshape(32, 3), owners, 12).clip(0)
        return x.reshape(2, 2, 2, 2, 2, 3).max(axis=(2, 4)).sum() + (highest**2).sum()

    for found, expected in zip(*(jax.jit(jax.value_and_grad(one))(x) for one in (ours, plain)), strict=True):
        np.testing.assert_allclose(found, expected, rtol=1e-6)
    assert not re.search(r"compare +EQ, [^\n]*xf32>", jax.jit(jax.value_and_grad(ours)).lower(x).as_text())


@pytest.mark.skipif(not Path("/proc/self/maps").exists(), reason="only Linux lists its memory maps")
def test_many_shapes_do_not_pile_up_compiled_code():
    function, maps = compiled(lambda x: jax.numpy.tanh(x @ x.T).sum()), []
    for size in range(1, 61):
        function(np.ones((size, 3), np.float32))
        maps.append(len(Path("/proc/self/maps").read_text().splitlines()))
    assert maps[-1] - maps[19] < 40  # keeping one takes several
