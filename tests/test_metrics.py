import math

import numpy as np
import pytest
from conftest import pairwise_auc
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats
from sklearn import metrics as reference

from heplearn import metrics


def sample(rng, n=3000):
    y = rng.integers(2, size=n)
    return y, rng.normal(size=n) + y, rng.lognormal(0, 0.5, n) * np.where(rng.random(n) < 0.1, -1, 1)


@given(st.integers(0, 10**6))
def test_auc_is_the_signed_sum_over_pairs(seed):
    y, score, w = sample(np.random.default_rng(seed), 120)
    assert metrics.auc(y, score.round(1), w) == pytest.approx(pairwise_auc(y, score.round(1), w))


def test_figures_agree_with_scikit_learn():
    rng = np.random.default_rng(0)
    y, p, w = rng.integers(4, size=500), rng.dirichlet(np.ones(4), 500), rng.random(500)
    assert metrics.auc(y, p, w) == pytest.approx(reference.roc_auc_score(y, p, sample_weight=w, multi_class="ovr"))
    assert metrics.log_loss(y, p, w).value == pytest.approx(reference.log_loss(y, p, sample_weight=w))
    guess = p.argmax(axis=1)
    assert metrics.accuracy(y, guess, w).value == pytest.approx(reference.accuracy_score(y, guess, sample_weight=w))
    assert_allclose(
        metrics.confusion_matrix(y, guess, w, classes=4),
        reference.confusion_matrix(y, guess, sample_weight=w),
    )
    assert metrics.rmse(y, p[:, 0], w).value == pytest.approx(
        reference.root_mean_squared_error(y, p[:, 0], sample_weight=w)
    )


@pytest.mark.parametrize(
    ("figure", "truth"),
    [
        (lambda *a: (metrics.auc(*a), metrics.auc_error(*a)), stats.norm.cdf(0.5**0.5)),
        (lambda *a: metrics.signal_efficiency(*a, background=0.1), stats.norm.sf(stats.norm.isf(0.1) - 1)),
        (lambda *a: metrics.background_rejection(*a, signal=0.5), 1 / stats.norm.sf(1)),
        (lambda *a: metrics.separation(*a, bins=15), 0.2041),  # ½∫(s − b)²/(s + b), by quadrature
        (lambda y, s, w: metrics.rmse(y, s, w), 1.0),
        (lambda y, s, w: metrics.bias(y - 1, s, w), 1.0),
    ],
)
def test_figures_meet_their_closed_form_and_errors_their_spread(figure, truth):
    rng = np.random.default_rng(1)
    values, errors = np.array([figure(*sample(rng)) for _ in range(250)]).T
    assert values.mean() == pytest.approx(truth, abs=0.5 * values.std())
    assert errors.mean() == pytest.approx(values.std(), rel=0.17)


def test_a_missing_class_is_undefined_and_bad_labels_are_refused():
    assert math.isnan(metrics.auc([0, 0], [0.1, 0.2]))
    assert math.isnan(metrics.signal_efficiency([0, 0], [0.1, 0.2], background=0.1).value)
    with pytest.raises(ValueError, match="Labels"):
        metrics.auc([1, 2], [0.1, 0.2])
    with pytest.raises(ValueError, match="finite"):
        metrics.auc([0, 1], [0.1, np.nan])


@given(st.floats(0.1, 1e3), st.floats(0.1, 1e3), st.floats(0.1, 30))
def test_asimov_significance_is_the_published_formula(s, b, sigma):
    n, v = s + b, sigma**2
    square = 2 * (n * math.log(n * (b + v) / (b * b + n * v)) - b * b / v * math.log1p(v * s / (b * (b + v))))
    assert metrics.asimov_significance(s, b, sigma) == pytest.approx(math.sqrt(square), rel=1e-4)


def test_asimov_significance_keeps_its_digits_for_a_tiny_signal():
    assert metrics.asimov_significance(1e-3, 1e10) == pytest.approx(1e-8)
    assert metrics.asimov_significance(1.0, 1e10, 1e5) == pytest.approx(1 / math.sqrt(2e10), rel=1e-4)


def test_the_best_cut_leaves_enough_background():
    y, score = np.r_[np.zeros(100), np.ones(5)], np.r_[np.arange(100), np.full(5, 200)]
    assert metrics.best_cut(metrics.cut_scan(y, score, min_background=10)) == 89.5
    assert math.isnan(metrics.best_cut(metrics.cut_scan(y, score, min_background=101)))


def test_ks_agrees_with_scipy_for_unit_weights():
    rng = np.random.default_rng(0)
    a, b = rng.normal(size=400), rng.normal(0.15, size=250)
    assert metrics.ks_test(a.round(1), b.round(1)).statistic == pytest.approx(
        stats.ks_2samp(a.round(1), b.round(1)).statistic
    )
    assert metrics.ks_test(a, b).pvalue == pytest.approx(stats.ks_2samp(a, b).pvalue, rel=0.4)
    assert metrics.ks_test(a, b + 1).pvalue == 0.001


@pytest.mark.parametrize(
    "weigh",
    [
        lambda x, rng: rng.lognormal(size=len(x)),
        lambda x, rng: np.exp(x) * np.where(rng.random(len(x)) < 0.2 * (x > 0), -1, 1),
    ],
)
def test_ks_raises_false_alarms_at_the_nominal_rate(weigh):
    rng, alarms = np.random.default_rng(0), 0
    for seed in range(400):
        a, b = rng.normal(size=600), rng.normal(size=300)
        alarms += metrics.ks_test(a, b, weigh(a, rng), 1e-6 * weigh(b, rng), permutations=99, seed=seed).pvalue <= 0.05
    assert 9 <= alarms <= 32  # 20 ± 4.4


def test_the_profile_finds_local_bias_behind_none_overall():
    rng = np.random.default_rng(0)
    truth = rng.uniform(1, 3, 100_000)
    profile = metrics.response_profile(truth, 2 + 0.5 * (truth - 2) + 0.2 * truth * rng.normal(size=len(truth)))
    assert_allclose(profile.median, 0.5 + 1 / profile.centre, atol=0.01)
    assert_allclose(profile.width, 0.2, atol=0.012)
