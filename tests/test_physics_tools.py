import json

import numpy as np
import pandas as pd
import pytest
from conftest import command, gaussians, study
from numpy.testing import assert_allclose, assert_array_equal
from scipy import spatial, stats
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.model_selection import cross_val_predict

import heplearn as hl
from heplearn.study import tuning


def best_auc(run, name):
    return run.metrics["models"][name]["test"]["auc"]


def test_a_blend_reuses_the_fits_and_prefers_the_better_member(monkeypatch):
    fits = []
    learn = hl.TreesClassifier._learn
    monkeypatch.setattr(hl.TreesClassifier, "_learn", lambda *args: fits.append(1) or learn(*args))
    models = {"fisher": {}, "trees": {"rounds": 3, "depth": 1}, "blend": {"members": ["fisher", "trees"]}}
    run = study(gaussians(20_000, 0.5, 8), models=models)
    assert len(fits) == 1
    assert run.metrics["models"]["blend"]["members"]["fisher"] > 0.6
    logits = run.scores[["fisher", "trees", "blend"]].apply(lambda p: np.log(p / (1 - p)))
    assert (
        hl.LinearRegression()
        .fit(logits[["fisher", "trees"]], logits.blend)
        .score(logits[["fisher", "trees"]], logits.blend)
        > 1 - 1e-9
    )


def test_an_overconfident_model_is_calibrated():
    frame = gaussians(20_000, features=1).assign(x1=lambda f: f.x0, x2=lambda f: f.x0)
    run = study(frame, models=["likelihood"])  # three copies of a feature cube the likelihood ratio
    assert np.abs(run.scores.likelihood - stats.logistic.cdf(frame.x0 - 0.5)).mean() < 0.02


def test_the_likelihood_is_ideal_for_independent_features_and_whitening_restores_that():
    frame = gaussians(20_000).assign(x1=lambda f: (f.x1 - f.label) * np.where(f.label, 0.5, 1))
    ideal = hl.metrics.auc(frame.label, frame.x0 - 1.5 * frame.x1**2)
    models = {"plain": {"type": "likelihood"}, "white": {"type": "likelihood", "whiten": True}}
    assert hl.metrics.auc(frame.label, study(frame, models=models).scores.plain) > ideal - 0.003
    mixed = study(frame.assign(x0=frame.x0 + 3 * frame.x1, x1=frame.x0 + 2 * frame.x1), models=models).scores
    assert hl.metrics.auc(frame.label, mixed.white) > ideal - 0.003 > hl.metrics.auc(frame.label, mixed.plain) + 0.03


def test_cuts_match_the_best_box_and_their_expression_selects_the_same_events():
    frame = gaussians(30_000).assign(noise=np.random.default_rng(1).normal(size=30_000))
    run = study(frame, models=["cuts"])
    best = stats.norm.sf(stats.norm.isf(0.1**0.5) - 1) ** 2  # the same cut on both features
    assert run.metrics["models"]["cuts"]["test"]["signal_efficiency_at_10"] == pytest.approx(best, abs=0.025)
    rng = np.random.default_rng(2)
    messy = frame.assign(
        x0=frame.x0.round(1).mask(rng.random(30_000) < np.where(frame.label, 0.01, 0.2), -999),
        noise=(frame.noise + frame.label).mask(rng.random(30_000) < np.where(frame.label, 0.3, 0.1)),
        kind=np.where(rng.random(30_000) < np.where(frame.label, 0.98, 0.7), "e", "mu"),
    ).rename(columns={"x1": "b-tag"})
    run = study(messy, models=["cuts"], missing=[-999], weight="label ? 0.01 : 1")
    figures = run.metrics["models"]["cuts"]
    (expression,) = figures["selections"]["all"]
    selected = hl.read(messy, ["Entry$"], cut=expression)["Entry$"]
    assert_array_equal(selected, np.flatnonzero(run.scores.cuts >= figures["cuts"]["all"]["recommended_cut"]))
    assert all(name in expression for name in ("x0", "`b-tag`", "noise", "kind"))


def resonance(n, seed=0):
    """One feature measures the mass, and the other tells signal from background at any mass."""
    rng = np.random.default_rng(seed)
    label = (rng.random(n) < 0.25).astype(int)
    mass = np.where(label, rng.normal(125, 5, n), 60 + rng.exponential(50, n))
    return pd.DataFrame(
        {"rough": mass * rng.normal(1, 0.1, n), "shape": rng.normal(label, 1), "mass": mass, "label": label}
    )


def test_decorrelation_removes_a_fake_peak_and_keeps_the_honest_power(tmp_path):
    frame = resonance(150_000)
    models = {"plain": {"type": "trees"}, "flat": {"type": "trees", "decorrelate": "mass"}}
    run = study(frame, tmp_path / "run", models=models)
    plain, flat = (run.metrics["models"][name]["sculpting"]["mass"] for name in models)
    assert plain["peak"][0] < 125 < plain["peak"][1] and flat["peak"] is None
    assert flat["distance"][0] < plain["distance"][0] / 10 and flat["distance"][1] < 2 * flat["noise"][1]
    assert run.best == "flat" and best_auc(run, "flat") > stats.norm.cdf(0.5**0.5) - 0.02
    fresh, loaded = resonance(100_000, seed=1).query("label == 0"), hl.load(tmp_path / "run")
    passes = loaded.predict(fresh).score > 0.9
    assert_allclose(passes.groupby(pd.qcut(fresh.mass, 8), observed=True).mean(), 0.1, atol=0.02)
    assert len(loaded.predict(fresh.drop(columns="mass"), "plain")) == len(fresh)


def test_a_blend_can_be_decorrelated_from_one_of_two_columns():
    models = {"mlp": {"members": 1, "epochs": 2}, "flat": {"type": "blend", "decorrelate": "x1", "members": ["trees"]}}
    scores = study(gaussians(8000), models=models).scores.query("label == 0")
    assert abs(scores.flat.corr(scores.x1)) < 0.05 and scores.flat.mean() == pytest.approx(0.5, abs=0.03)


def test_a_slope_is_not_called_a_peak():
    frame = gaussians(20_000).assign(m=lambda f: f.x0 + np.random.default_rng(3).normal(size=20_000))
    found = study(frame, spectators=["m"]).metrics["models"]["fisher"]["sculpting"]["m"]
    assert found["peak"] is None and found["distance"][1] > 3 * found["noise"][1]


def test_jensen_shannon_agrees_with_scipy():
    assert hl.metrics.jensen_shannon([1, 2, 0], [5, 1, 3]) == pytest.approx(
        spatial.distance.jensenshannon([1, 2, 0], [5, 1, 3], 2)
    )


def xor(n=3000):
    return gaussians(n, shift=0).assign(
        label=lambda f: (f.x0 * f.x1 + np.random.default_rng(1).normal(0, 0.3, n) > 0) * 1
    )


def test_lists_of_values_make_a_grid(tmp_path):
    run = study(xor(), tmp_path / "run", models={"trees": {"depth": [1, 4], "learning_rate": [0.1, 0.2]}})
    (journal,) = (tmp_path / "run" / "tuning").iterdir()
    assert len(json.loads(journal.read_text())) == 4
    assert run.metrics["models"]["trees"]["tuned"][0]["depth"] == 4  # stumps cannot learn XOR
    assert "Chosen options" in (tmp_path / "run" / "report.html").read_text()


def test_an_interrupted_search_resumes_to_the_same_result(tmp_path, monkeypatch):
    models = {"trees": {"rounds": 200, "tune": {"trials": 14}}}
    whole = study(xor(), models=models)
    tried, original = [], tuning.Tuner._try

    def try_until_stopped(*args):
        if len(tried) == 10 and tried.append("stop") is None:
            raise KeyboardInterrupt
        tried.append(original(*args))
        return tried[-1]

    monkeypatch.setattr(tuning.Tuner, "_try", try_until_stopped)
    with pytest.raises(KeyboardInterrupt):
        study(xor(), tmp_path / "run", models=models)
    resumed = study(xor(), tmp_path / "run", models=models)
    assert len(tried) == 15
    assert any(trial.loss is None for _, trial in tried[:10] + tried[11:])  # pruned
    assert_array_equal(resumed.scores.trees, whole.scores.trees)
    assert [path.name for path in tmp_path.iterdir()] == ["run"]


def test_no_event_helps_to_tune_the_model_that_scores_it():
    frame = xor(1500).assign(event=np.arange(1500))
    search = {"trials": 4, "space": {"leaves": {"low": 2, "high": 30}}}
    keys = {"models": {"trees": {"rounds": 30, "tune": search}}, "split": {"folds": 3}}
    in_fold = frame.event % 3 == 1
    first, second = (study(table, **keys).scores.trees for table in (frame, frame.assign(label=frame.label ^ in_fold)))
    assert_array_equal(first[in_fold], second[in_fold])
    assert (first != second)[~in_fold].all()


@pytest.mark.parametrize(
    ("model", "message"),
    [
        ({"tune": {"trails": 3}}, "Did you mean 'trials'"),
        ({"tune": {"space": {"leafs": [2, 3]}}}, "Did you mean 'leaves'"),
        ({"tune": {"space": {"event_share": {"low": 0.5, "high": 2}}}}, "'event_share' is 2"),
        ({"decorrelate": "mas"}, "no column 'mas'"),
        ({"type": "blend", "members": ["net"]}, "not a model that can be blended"),
    ],
)
def test_bad_model_options_are_refused(model, message):
    with pytest.raises(hl.InputError, match=message):
        study(xor(200), models={"trees": model})


def test_a_reweighter_finds_the_density_ratio_with_weights_on_both_sides():
    rng = np.random.default_rng(0)
    source, reference = rng.normal(size=(2, 15_000, 2))
    source_weight, reference_weight = np.exp(-0.2 * source[:, 1]), np.exp(0.5 * reference[:, 0])
    reweighter = hl.Reweighter(folds=3, random_state=0).fit(source, reference, source_weight, reference_weight)
    factors = reweighter.predict(source)
    assert np.std(np.log(factors) - 0.5 * source[:, 0] - 0.2 * source[:, 1]) < 0.12
    assert factors @ source_weight == pytest.approx(source_weight.sum())
    assert_allclose(
        np.append(reweighter.predict(source[:500]), reweighter.predict(source[500:1000])),
        factors[:1000],
        rtol=1e-5,
    )


def test_factors_come_from_models_that_never_saw_the_event():
    source, reference = np.random.default_rng(0).normal(size=(2, 2000, 3))
    memory = hl.TreesClassifier(rounds=100, learning_rate=0.3, patience=None)
    reweighter = hl.Reweighter(classifier=memory, random_state=0).fit(source, reference)
    assert stats.ks_2samp(reweighter.predict(source), reweighter.predict(reference)).statistic < 0.06


def test_one_discrete_feature_is_reweighted_bin_by_bin():
    source, reference = (
        np.repeat([0, 1, 2, 3], 2000)[:, None],
        np.repeat([0, 1, 2, 3], [800, 4000, 1200, 2000])[:, None],
    )
    reweighter = hl.Reweighter(classifier=hl.TreesClassifier(), random_state=0).fit(source, reference)
    assert_allclose(reweighter.predict([[0], [1], [2], [3]]), [0.4, 2, 0.6, 1], rtol=0.12)


def test_reweighting_real_candidates_from_the_command_line(data, tmp_path):
    events, rng = hl.read(data / "hep_ml_reweighting" / "RD_distribution.root"), np.random.default_rng(0)
    is_source = rng.random(len(events)) < 0.6
    ranks = events.rank(pct=True)
    is_kept = rng.random(len(events)) < 0.2 + 0.8 * ranks.hSPD * ranks.pt_b**0.5
    source, reference = events[is_source & is_kept], events[~is_source]
    source.to_parquet(tmp_path / "mc.parquet")
    reference.to_parquet(tmp_path / "data.parquet")
    assert (
        command(
            "reweight", "--source", "mc.parquet", "--reference", "data.parquet", "-o", "run", cwd=tmp_path
        ).returncode
        == 0
    )
    assert command("apply", "run", "mc.parquet", "-o", "w.root", cwd=tmp_path).returncode == 0
    x, y = pd.concat([source, reference]), np.repeat([0, 1], [len(source), len(reference)])

    def distinguishable(factors):
        w = np.append(factors, np.ones(len(reference)))
        judge = HistGradientBoostingClassifier(max_iter=30, max_depth=3)
        return hl.metrics.auc(
            y, cross_val_predict(judge, x, y, method="decision_function", params={"sample_weight": w}), w
        )

    assert distinguishable(hl.read(tmp_path / "w.root").reweight) < 0.52 < 0.56 < distinguishable(np.ones(len(source)))


def test_a_score_that_follows_the_mass_closely_is_decorrelated():
    def events(n, seed):
        rng, frame = np.random.default_rng(seed), gaussians(n, features=1, seed=seed)
        mass = np.where(frame.label == 1, rng.normal(0.5, 0.03, n), rng.random(n))
        return frame.assign(mass=mass, distance=np.abs(mass - 0.5) + rng.normal(0, 0.02, n), event=np.arange(n))

    models = {"flat": {"type": "fisher", "decorrelate": "mass"}}
    run, fresh = study(events(10_000, 0), features=["x0", "distance"], models=models), events(100_000, 1)
    background = fresh[fresh.label == 0]
    kept = (run.predict(background).score > 0.9).groupby(np.floor(background.mass.to_numpy() * 7)).mean()
    assert_allclose(kept, 0.1, atol=0.02)
