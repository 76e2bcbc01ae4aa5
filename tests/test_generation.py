import numpy as np
import onnxruntime
import pandas as pd
import pytest
from conftest import command
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import heplearn as hl
from heplearn.errors import Diverged
from heplearn.learn.adversarial import Contest
from heplearn.models.marginals import Marginals
from heplearn.program import Program, inputs
from heplearn.study.fidelity import fidelity

QUICK = {"steps": 600, "hidden": [32, 32]}


def showers(n, seed=0):
    rng = np.random.default_rng(seed)
    beam, particle = rng.uniform(10, 100, n), rng.choice(["electron", "pion"], n)
    energy = beam * np.where(particle == "pion", 0.5, 0.9) * rng.normal(1, 0.05, n)
    return pd.DataFrame(
        {"beam": beam, "particle": particle, "energy": energy, "hits": rng.poisson(energy / 5)}
        | {"leak": rng.exponential(size=n) * (rng.random(n) < 0.3), "region": rng.choice(["barrel", "end", "gap"], n)}
        | {"time": np.where(rng.random(n) < 0.1, -999, rng.uniform(0, 25, n))}
    )


def test_the_quantile_map_gives_back_weighted_distributions_and_only_valid_values():
    rng, n = np.random.default_rng(0), 20_000
    u, w = rng.random((4, n)), rng.choice([1.0, 3.0], n)
    columns = [
        rng.normal(w, 1),
        rng.poisson(40, n),
        np.where(u[0] < 0.4, 0, u[1] + 1),
        np.where(u[2] < 0.1, np.nan, u[3]),
    ]
    x = np.column_stack([*columns, np.where(np.arange(n) == 7, -999, u[0]), rng.choice([0.1, 0.25], n)]).astype("f4")
    marginals = Marginals.of(x, w, np.zeros(6, bool), [[-999]] * 6)
    made = Program.of(marginals.restored(inputs(6))).run(rng.standard_normal((400_000, 6), np.float32))
    assert (
        stats.kstest(made[:, 0], lambda v: 0.25 * stats.norm.cdf(v - 1) + 0.75 * stats.norm.cdf(v - 3)).statistic
        < 0.015
    )
    assert not (made[:, 1] % 1).any() and made[:, 1].var() == pytest.approx(40, rel=0.05)
    assert np.mean(made[:, 2] == 0) == pytest.approx(0.4, abs=0.015) and made[made[:, 2] > 0, 2].min() >= 1
    assert np.isnan(made[:, 3]).mean() == pytest.approx(0.1, abs=0.01)
    assert set(made[made[:, 4] < 0, 4]) == {-999} and set(made[:, 5]) == set(x[:, 5])
    assert (np.nanmin(made, 0) >= np.nanmin(x, 0)).all() and (np.nanmax(made, 0) <= np.nanmax(x, 0)).all()
    assert stats.kstest(marginals.gaussian(rng.choice(n, n, p=w / w.sum()), rng)[:, 2], "norm").pvalue > 0.01


@pytest.mark.parametrize("step", [1, 2], ids=["whole grid", "every other point"])
def test_every_mode_of_a_grid_is_found_and_no_other(step):
    """With every other point, neither the columns' own distributions nor their correlation give the pattern."""
    rng, centres = np.random.default_rng(0), np.argwhere(np.ones((5, 5)))[::step]
    x = rng.choice(centres, 5000) + rng.normal(0, 0.05, (5000, 2))
    made = hl.GAN(steps=2500, hidden=(64, 64), random_state=0).fit(x).sample(20_000, random_state=0)
    shares = np.mean(np.linalg.norm(made[:, None] - centres, axis=2) < 0.2, axis=0)
    assert shares.min() > 0.5 / len(centres) and shares.sum() > 0.9


def test_signed_weights_and_labels_from_python():
    rng = np.random.default_rng(0)
    label = np.repeat(["a", "b", "b", "b"], 1500)
    x = rng.normal(np.repeat([0, 5, 8, 8], 1500), 0.5)[:, None]
    gan = hl.GAN(**QUICK, random_state=0).fit(x, label, np.repeat([1e-8, 1e-8, 1e-8, -1e-8], 1500))
    assert np.median(gan.sample(y=["a"] * 2000, random_state=0)) == pytest.approx(0, abs=0.15)
    assert np.mean(gan.sample(y=["b"] * 2000, random_state=0) > 7) < 0.15  # 0.67 with absolute weights
    assert not np.array_equal(gan.sample(5), gan.sample(5)) and gan.sample(0).shape == (0, 1)
    with pytest.raises(hl.InputError, match="had the values 'a', 'b'"):
        gan.sample(y=["c"])


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("gan")
    showers(6000).to_parquet(folder / "showers.parquet")
    config = {"samples": folder / "showers.parquet", "label": "particle", "conditions": "beam", "missing": -999}
    return hl.train(config | {"models": {"gan": QUICK | {"steps": 1500}}}, folder / "run", verbose=False)


def test_a_study_generates_valid_events_that_follow_their_conditions(run):
    made = hl.load(run.path).sample(20_000, seed=0)
    assert list(made) == ["particle", "beam", "energy", "hits", "leak", "region", "time"]
    assert made.hits.dtype == np.int64 and set(made.region) == {"barrel", "end", "gap"}
    assert ((made.time == -999) | made.time.between(0, 25)).all() and made.leak.min() == 0
    assert (made.leak == 0).mean() == pytest.approx(0.7, abs=0.04)
    response = (made.energy / made.beam).groupby(made.particle).median()
    assert_allclose(response[["electron", "pion"]], [0.9, 0.5], atol=0.03)
    test = run.metrics["models"]["gan"]["test"]
    assert test["auc"] < 0.68 and not test["copies"] and not test["misses_modes"]
    assert "No missing mode" in (run.path / "report.html").read_text()
    with pytest.raises(hl.InputError, match="scores no events"):
        run.predict(made)


@pytest.mark.parametrize("suffix", ["root", "parquet", "h5", "csv"])
def test_generate_writes_each_format(run, suffix, tmp_path):
    assert run.generate(tmp_path / f"a.{suffix}", 300, seed=1) == 300
    read, expected = hl.read(tmp_path / f"a.{suffix}"), run.sample(300, seed=1)
    pd.testing.assert_frame_equal(read, expected, check_dtype=False, rtol=1e-6)


def test_conditions_come_from_a_file_and_are_never_extrapolated(run, tmp_path):
    (tmp_path / "c.csv").write_text("particle,beam\npion,20\nelectron,80\n")
    done = command("generate", run.path, "--conditions", tmp_path / "c.csv", "-o", tmp_path / "a.csv")
    seed = int(done.stdout.partition("--seed ")[2].partition(":")[0])
    again = run.sample(conditions=tmp_path / "c.csv", seed=seed)
    assert hl.read(tmp_path / "a.csv").energy.tolist() == pytest.approx(again.energy.tolist(), rel=1e-5)
    many = run.sample(conditions=pd.DataFrame({"particle": ["pion", "electron"] * 200, "beam": [20, 80] * 200}), seed=0)
    assert [many.energy[k::2].median() for k in (0, 1)] == pytest.approx([10, 72], rel=0.2)
    with pytest.raises(hl.InputError, match="2 rows of conditions, not 3"):
        run.sample(3, conditions=tmp_path / "c.csv")
    with pytest.raises(hl.InputError, match=r"'beam' had the values 10.* here has 500"):
        run.generate(tmp_path / "b.csv", conditions={"particle": ["pion"], "beam": [500.0]})
    assert not (tmp_path / "b.csv").exists()


def test_the_generator_exports_to_onnx(run, tmp_path):
    run.export(tmp_path / "g.onnx")
    expected = run.sample(conditions={"particle": ["pion"] * 50, "beam": [40.0] * 50}, seed=3)
    given = {"conditions": np.float32([[1, 40]] * 50), "noise": np.random.default_rng(3).standard_normal((50, 5), "f4")}
    (events,) = onnxruntime.InferenceSession(tmp_path / "g.onnx").run(["events"], given)
    assert_allclose(events[:, :3], expected[["energy", "hits", "leak"]], atol=1e-2)


def test_images_keep_their_shape_and_their_empty_pixels(tmp_path):
    rng = np.random.default_rng(0)
    images = rng.poisson(rng.uniform(1, 20, (1500, 1, 1)) * np.outer([0, 0.1, 1, 0.1], [0.1, 1, 0.1]))
    config = {
        "task": "generation",
        "samples": [{"files": {"cells": images}}],
        "image": {"column": "cells", "shape": [4, 3]},
    }
    run = hl.train(config | {"models": {"gan": QUICK}}, tmp_path / "run", verbose=False)
    made = np.asarray(run.sample(3000, seed=0).cells).reshape(-1, 4, 3)
    assert made.dtype.kind == "i" and not made[:, 0].any()
    assert_allclose(made.mean(axis=0), images.mean(axis=0), rtol=0.15, atol=0.05)
    for suffix in ("root", "parquet", "h5"):
        run.generate(tmp_path / f"a.{suffix}", 3000, seed=0)
        assert_array_equal(hl.read(tmp_path / f"a.{suffix}").cells, made.reshape(3000, -1))
    run.generate(tmp_path / "a.csv", 3000, seed=0)
    assert_array_equal(hl.read(tmp_path / "a.csv").cells7, made[:, 2, 1])


@pytest.mark.parametrize("fault", [None, "misses_modes", "copies"])
def test_missing_modes_and_copies_are_found_and_a_true_sample_is_cleared(fault):
    rng, centres = np.random.default_rng(0), np.argwhere(np.ones((5, 5, 1)))
    train, held, made = (rng.choice(centres, n) + rng.normal(0, 0.1, (n, 3)) for n in (6000, 2000, 6000))
    if fault == "misses_modes":
        made = made[np.linalg.norm(made - centres[7], axis=1) > 0.5]
    elif fault == "copies":
        made[:900] = train[:900] + rng.normal(0, 1e-4, (900, 3))
    found = fidelity(train, np.ones(6000), held, np.ones(2000), made)
    assert (found.misses_modes, found.copies) == (fault == "misses_modes", fault == "copies")


def test_sparse_showers_get_their_shapes_and_not_only_their_pixels():
    rng = np.random.default_rng(0)
    distance = np.linalg.norm(np.indices((7, 7))[None] - rng.normal(3, 0.5, (3000, 2, 1, 1)), axis=1)
    images = rng.gamma(rng.poisson(8 * np.exp(-distance / rng.uniform(0.4, 1, (3000, 1, 1)))))
    gan = hl.GAN(steps=2000, hidden=(64, 64), random_state=0).fit(images)
    filled = [np.count_nonzero(own, axis=(1, 2)) for own in (images, gan.sample(3000, random_state=0))]
    assert filled[1].std() == pytest.approx(filled[0].std(), rel=0.15)


def test_divergence_keeps_the_last_good_generator(monkeypatch):
    with pytest.raises(hl.InputError, match="diverged"):
        hl.GAN(**QUICK, learning_rate=1e6).fit(showers(1000))
    generator, calls = Contest.generator, iter([True, True, False])

    def failing(self):
        if not next(calls):
            raise Diverged("training diverged.")
        return generator(self)

    monkeypatch.setattr(Contest, "generator", failing)
    with pytest.warns(RuntimeWarning, match="diverged.*is kept"):
        gan = hl.GAN(**QUICK, random_state=0).fit(showers(1000))
    assert gan.kept_ <= 200 and np.isfinite(gan.sample(10).energy).all()
