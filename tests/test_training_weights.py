"""Outlying and negative weights, against toys whose densities are known."""

import numpy as np
import pandas as pd
import pytest
from conftest import gaussians, study
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

import heplearn as hl
from heplearn.models.outliers import outlying
from heplearn.study.budget import Footprint

FRESH = gaussians(4000, 0.7, seed=1)
FEATURES = ["x0", "x1"]


def with_an_outlier(n=4000):
    frame = gaussians(n, 0.7).assign(w=1.0)
    frame.loc[0] = np.float32(1.5), np.float32(1.5), 0, 1e5
    return frame


@pytest.mark.parametrize("weights", [[1e5], [-1e5], [1e5, 3e4, 200], [1e30]])
def test_a_few_huge_weights_are_outlying(weights):
    w = np.append(weights, np.random.default_rng(0).lognormal(0, 0.5, 3000))
    assert np.flatnonzero(outlying(w)).tolist() == list(range(len(weights)))
    rows = outlying(np.repeat(w, 20), units=np.repeat(np.arange(len(w)), 20))
    assert rows.sum() == 20 * len(weights)


def test_heavy_samples_and_steep_spectra_are_not_outlying():
    rng = np.random.default_rng(0)
    for w in (
        np.where(rng.random(3000) < 0.02, 100.0, 1),
        rng.uniform(50, 3000, 3000) ** -5,
        rng.lognormal(0, 2, 3000),
    ):
        assert not outlying(w).any()
    sample = (np.arange(3000) < 4).astype(int)
    assert not outlying(np.where(sample, 1e4, 1), samples=sample).any()
    assert not outlying(np.where(sample, 1e4, 1), classes=sample).any()


@pytest.mark.parametrize("model", [hl.FisherDiscriminant(), hl.LinearClassifier(), hl.TreesClassifier(rounds=60)])
def test_an_outlying_weight_does_not_wreck_an_estimator(model):
    frame = with_an_outlier()
    with pytest.warns(UserWarning, match="Outlying weights.*row '0'"):
        p = model.fit(frame[FEATURES], frame.label, frame.w).predict_proba(FRESH[FEATURES])[:, 1]
    assert roc_auc_score(FRESH.label, p) > 0.73  # the best is 0.758
    assert p.mean() == pytest.approx(0.5, abs=0.02)


def test_a_precise_measurement_keeps_its_weight():
    x, y, w = np.arange(100.0)[:, None], np.append(5, np.zeros(99)), np.append(1e8, np.ones(99))
    assert hl.LinearRegression(weight_meaning="precision").fit(x, y, w).intercept_ == pytest.approx(5, rel=1e-4)


@pytest.mark.parametrize("keys", [{}, {"flatten": "mass"}])
def test_an_outlying_weight_wrecks_no_fold_of_a_study(keys, tmp_path):
    frame = with_an_outlier().assign(event=np.arange(4000), mass=np.random.default_rng(0).random(4000))
    models = {"fisher": {}, "foreign": LogisticRegression(), "flat": {"type": "fisher", "decorrelate": "mass"}}
    study(frame, tmp_path / "run", weight="w", features=FEATURES, models=models, split={"folds": 3}, **keys)
    scores = pd.read_parquet(tmp_path / "run/scores.parquet").query("weight == 1")
    assert all(roc_auc_score(scores.label == scores.label.max(), scores[name]) > 0.73 for name in models)


def test_an_outlying_weight_does_not_wreck_a_streamed_fit(tmp_path, monkeypatch):
    monkeypatch.setattr(Footprint, "most_events", lambda _: 20_000)
    frame = with_an_outlier(60_000)
    frame.loc[[0, 1, 2], ["label", "w"]] = 0, 1e6
    study(frame, tmp_path / "run", weight="w", models={"trees": {"rounds": 30, "learning_rate": 0.2}})
    scores = pd.read_parquet(tmp_path / "run/scores.parquet").query("weight == 1")
    assert roc_auc_score(scores.label == scores.label.max(), scores.trees) > 0.74
    assert scores.trees.mean() == pytest.approx(0.5, abs=0.03)


def test_the_samples_of_a_process_share_one_signal_weight(tmp_path):
    rng = np.random.default_rng(0)

    def sample(label, x, count, **keys):
        return {"label": label, "files": pd.DataFrame({"x": rng.normal(x, 0.1, count)}), **keys}

    signals = [sample("signal", 0, 1000, process="a"), sample("signal", 0, 1000, process="a"), sample("signal", 1, 600)]
    samples = [*signals, sample("background", 0, 1500), sample("background", 1, 1500)]
    hl.train({"samples": samples, "balance": "signals", "models": ["linear"]}, tmp_path / "run", verbose=False)
    assert pd.read_parquet(tmp_path / "run/scores.parquet").linear.to_numpy() == pytest.approx(0.5, abs=0.04)


def two_kinds(n=1600):
    """Both classes have both kinds of events. 45 % of the background of kind 1 is negative, so 10 % remains."""
    kind, y = np.arange(n) % 2, np.arange(n) // 2 % 2
    w = np.where((kind == 1) & (y == 0) & (np.arange(n) // 4 % 20 < 9), -1.0, 1.0)
    return kind, y, w


def assert_cancelled(model, x, kind):
    p = model.predict_proba(x)[:, 1]
    assert (p[kind == 0].mean(), p[kind == 1].mean()) == pytest.approx((0.5, 1 / 1.1), abs=0.06)
    assert model.cancellation_.floor_share < 0.02


def test_negative_weights_are_cancelled_within_a_discrete_value():
    kind, y, w = two_kinds()
    assert_cancelled(hl.LinearClassifier(l2=0).fit(kind[:, None], y, w), kind[:, None], kind)


def test_a_few_heavy_negative_weights_are_cancelled_where_they_lie():
    kind, y, _ = two_kinds()
    x, w = kind[:, None] + np.random.default_rng(0).normal(0, 0.02, (1600, 1)), np.ones(1600)
    w[np.flatnonzero((kind == 1) & (y == 0))[:8]] = -12
    p = hl.LinearClassifier(l2=0).fit(x, y, w).predict_proba([[0], [1]])[:, 1]
    assert p == pytest.approx([0.5, 400 / (400 + 392 - 96)], abs=0.01)


def test_negative_weights_are_cancelled_on_the_pattern_of_an_image():
    kind, y, w = two_kinds()
    diagonals = np.stack([np.eye(4), np.eye(4)[::-1]])  # of equal sums, centres and widths
    x = diagonals[kind] * np.random.default_rng(0).uniform(0.8, 1.2, (len(y), 1, 1))
    assert_cancelled(hl.CNNClassifier(channels=[8], hidden=[16], dropout=0, random_state=0).fit(x, y, w), x, kind)


def test_negative_weights_are_cancelled_on_the_edges_of_a_graph():
    kind, y, w = two_kinds(800)
    x = [hl.Graph(np.ones((2, 1)), [[0], [1]], [[float(one)]]) for one in kind]
    model = hl.GNNClassifier(width=8, rounds=1, epochs=40, learning_rate=0.02, random_state=0)
    assert_cancelled(model.fit(x, y, w), x, kind)
