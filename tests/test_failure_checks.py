import json

import numpy as np
import pandas as pd
import pytest
from conftest import command, gaussians, study
from sklearn.metrics import adjusted_rand_score

import heplearn as hl
from heplearn.metrics.shift import shift_test


def test_bias_and_variance_of_a_line_through_a_parabola():
    """For x uniform on (−1, 1), the best line is 1/3, so the bias² is Var(x²) = 4/45; the variance is near 2σ²/n."""
    rng, grid = np.random.default_rng(0), np.linspace(-1, 1, 500)[:, None]
    x = rng.uniform(-1, 1, (4000, 1))
    found = hl.bias_variance(
        hl.LinearRegression(), x, x[:, 0] ** 2 + rng.normal(size=4000), grid, grid[:, 0] ** 2, resamples=200
    )
    assert found.bias_squared == pytest.approx(4 / 45, rel=0.04)
    assert found.variance == pytest.approx(2 * (1 + 4 / 45) / 4000, rel=0.2)


def test_the_advice_fits_what_limits_the_model(tmp_path):
    rings = gaussians(6000, shift=0).assign(label=lambda f: np.sin(4 * f.x0 * f.x1) > 0)
    run = study(
        rings,
        tmp_path / "run",
        diagnose=True,
        models={"stumps": {"type": "trees", "leaves": 2, "rounds": 100}, "trees": {"rounds": 150}},
    )
    assert "larger model" in run.metrics["diagnosis"]["stumps"]["advice"]
    assert "More events" in run.metrics["diagnosis"]["trees"]["advice"]
    page = (tmp_path / "run" / "report.html").read_text()
    assert "Decision boundary" in page and "Bias and variance" in page
    models = {"trees": {"leaves": 200, "rounds": 60, "learning_rate": 0.2, "patience": None}, "linear": {}}
    advice = study(gaussians(6000), diagnose=True, models=models).metrics["diagnosis"]
    assert "smaller model" in advice["trees"]["advice"] and "would not help" in advice["linear"]["advice"]


@pytest.mark.parametrize("size", [40, 2000])
def test_the_shift_test_holds_its_level_when_weighted_events_meet_unweighted_ones(size):
    rng, pvalues = np.random.default_rng(0), []
    for _ in range(400):
        wide, plain = rng.normal(0, 2, 2000), rng.normal(size=size)
        for values in (wide, plain):
            values[rng.random(len(values)) < 0.01] = np.nan
        w = np.where(np.isnan(wide), 0.5, np.exp(-3 * np.nan_to_num(wide) ** 2 / 8))
        pvalues.append(shift_test(wide, plain, w, np.ones(size)).pvalue)
    assert np.mean(np.array(pvalues) < 0.05) < 0.07 and np.mean(np.array(pvalues) < 0.002) < 0.008


@pytest.fixture(scope="module")
def wide_run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("check") / "run"
    study(gaussians(10_000, 0.2, 28).assign(m=lambda f: f.x0 + 5), folder, spectators=["m"])
    return folder


def test_check_finds_a_small_shift_and_tells_a_batch_job(wide_run, tmp_path):
    fresh = gaussians(10_000, 0.2, 28, seed=1)
    fresh.to_parquet(tmp_path / "same.parquet")
    fresh.assign(x7=fresh.x7 + 0.1).to_parquet(tmp_path / "moved.parquet")
    codes = [
        command("check", wide_run, f"{name}.parquet", "-o", name, cwd=tmp_path).returncode for name in ("same", "moved")
    ]
    assert codes == [0, 3]
    found = json.loads((tmp_path / "moved" / "metrics.json").read_text())
    assert found["moved"] == ["x7"] and found["features"]["x7"]["mean_shift"] == pytest.approx(0.1, abs=0.04)


def test_check_against_a_class_in_a_region_and_for_changed_correlations(wide_run):
    run = hl.load(wide_run)
    background = gaussians(8000, 0.2, 28, seed=2).query("label == 0").assign(m=lambda f: f.x0 + 5)

    def shifted(events, **options):
        return run.check(events, verbose=False, **options)["shifted"]

    assert shifted(background) and not shifted(background, against="background")
    spoilt = background.assign(x1=background.x1 + (background.m > 5))
    assert shifted(spoilt, against="0") and not shifted(spoilt, against="0", cut="m < 5 && x2 > -1")
    twisted = run.check(background.assign(x3=background.x4), against="0", verbose=False)
    assert twisted["shifted"] and not twisted["moved"]
    with pytest.raises(hl.InputError, match="only the names of features and spectators"):
        shifted(background, cut="label == 0")


def test_novelty_is_uniform_for_familiar_events_and_small_for_others(wide_run):
    run, fresh = hl.load(wide_run), gaussians(5000, 0.2, 28, seed=3)
    for events in (fresh, gaussians(10_000, 0.2, 28)):
        pvalues = run.predict(events, novelty=True).novelty
        assert (pvalues < 0.01).mean() == pytest.approx(0.01, abs=0.005) and pvalues.mean() == pytest.approx(
            0.5, abs=0.02
        )
    assert (run.predict(fresh[:2].assign(x0=[9, np.nan]), novelty=True).novelty < 0.001).all()


def test_unseen_letters_are_novel(data):
    letters = hl.read(data / "letter" / "letter.csv.gz")
    train, test = letters[:16_000], letters[16_000:]
    pvalues = study(train[train.letter < "U"], label="letter").predict(test, novelty=True).novelty
    assert hl.metrics.auc(test.letter < "U", pvalues) > 0.93
    assert (pvalues[test.letter < "U"] < 0.01).mean() == pytest.approx(0.01, abs=0.005)


def test_explore_calls_clusters_separate_only_if_they_are(tmp_path):
    rng = np.random.default_rng(0)
    one = rng.normal(size=(600, 1)) + 0.1 * rng.normal(size=(600, 2))
    for groups, x in enumerate([one, one + 8 * (np.arange(600)[:, None] % 2)], 1):
        hl.explore(pd.DataFrame(x, columns=["a", "b"]), tmp_path / str(groups), clusters=2, verbose=False)
        found = json.loads((tmp_path / str(groups) / "metrics.json").read_text())
        assert found["kmeans"]["groups"] == groups and ("well separated" in found["verdict"][1]) == (groups == 2)


def test_explore_finds_the_clusters_that_the_weights_leave(tmp_path):
    rng = np.random.default_rng(0)
    group = rng.choice(4, 3000)
    x = rng.normal(size=(3000, 4)) + 8 * np.array([[0, 0, 1, 0], [1, 0, 0, 1], [0, 1, 0, 0], [3, 3, 3, 3]])[group]
    pd.DataFrame(x * [1, 1e3, 1, 1e-3]).add_prefix("v").assign(weight=np.where(group == 3, 1e-9, 1 + group)).to_csv(
        tmp_path / "t.csv"
    )
    assert command("explore", "t.csv", "--weight", "weight", "-o", "out", cwd=tmp_path).returncode == 0
    found = pd.read_parquet(tmp_path / "out" / "events.parquet")[group < 3]
    assert adjusted_rand_score(group[group < 3], found.mixture) > 0.99
    assert (found.kmeans == 2 - group[group < 3]).mean() > 0.99
    assert abs(np.average(found.pc1 * found.pc2, weights=found.weight)) < 1e-3
    assert hl.explore(found[["pc1", "pc2"]], clusters=5, verbose=False).kmeans.nunique() == 5
