import jax
import numpy as np
import pytest
from conftest import gaussians
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn import discriminant_analysis, linear_model
from sklearn.utils.estimator_checks import parametrize_with_checks

import heplearn as hl
from heplearn.nets.layers import Noise, cos_turns, dropout
from heplearn.nets.mlp import MLP
from heplearn.program import Program, inputs

SMALL_NET = {"hidden": (16,), "epochs": 40, "learning_rate": 0.03, "members": 1}
EXACT = (hl.FisherDiscriminant, hl.LinearRegression)


def expected_failures(estimator):
    reason = "repeated rows are drawn into batches or bins one by one, and a weighted row as a whole, with mean 1"
    kinds = ["sparse"] * (not isinstance(estimator, hl.PCA)) + ["dense"] * (not isinstance(estimator, (*EXACT, hl.PCA)))
    return {f"check_sample_weight_equivalence_on_{kind}_data": reason for kind in kinds}


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.filterwarnings("ignore:The perceptron did not converge")
@parametrize_with_checks(
    [
        *(model() for model in EXACT),
        hl.TreesClassifier(rounds=60),
        hl.TreesRegressor(rounds=60),
        hl.MLPClassifier(**SMALL_NET),
        hl.MLPRegressor(**SMALL_NET),
        hl.BlendClassifier(members=[hl.FisherDiscriminant(), hl.TreesClassifier(rounds=20)]),
        hl.BlendRegressor(members=[hl.LinearRegression(), hl.TreesRegressor(rounds=20)]),
        hl.CutsClassifier(),
        hl.LinearClassifier(l2=0.1),
        hl.LinearClassifier(loss="squared_hinge"),
        hl.Perceptron(standardise=True, shuffle=True, average=True),
        hl.PCA(1),
        hl.LikelihoodClassifier(),
        hl.LikelihoodClassifier(whiten=True),
    ],
    expected_failed_checks=expected_failures,
    xfail_strict=False,
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def arrays(*args, **options):
    frame = gaussians(*args, **options)
    return frame.drop(columns="label").to_numpy().copy(), frame.label.to_numpy()


@pytest.mark.parametrize("classes", [2, 4])
def test_fisher_is_linear_discriminant_analysis(classes):
    rng = np.random.default_rng(0)
    y = rng.choice(classes, 900, p=rng.dirichlet(np.full(classes, 5)))
    x = (rng.normal(size=(900, 3)) + rng.normal(size=(classes, 3))[y]) @ rng.normal(size=(3, 3)) + 100
    theirs = discriminant_analysis.LinearDiscriminantAnalysis(solver="lsqr").fit(x, y)
    assert_allclose(hl.FisherDiscriminant(shrinkage=0).fit(x, y).predict_proba(x), theirs.predict_proba(x), atol=1e-5)


def test_least_squares_agrees_with_scikit_learn():
    rng = np.random.default_rng(0)
    x, y, w = rng.normal(size=(300, 4)), rng.normal(size=(300, 2)), rng.random(300)
    theirs = linear_model.LinearRegression().fit(x, y, w)
    assert_allclose(hl.LinearRegression().fit(x, y, w).predict(x), theirs.predict(x), atol=1e-12)


CLASSIFIERS = [hl.FisherDiscriminant, hl.TreesClassifier, hl.MLPClassifier]


def seeded(model, **options):
    return model(**options) if model in EXACT else model(random_state=0, **options)


@pytest.mark.parametrize("model", CLASSIFIERS)
@pytest.mark.parametrize("balance", [False, True])
def test_scores_are_the_posterior_of_the_weighted_classes(model, balance):
    x, y = arrays(8000)
    fitted = seeded(model, balance=balance).fit(x, y, np.where(y == 1, 0.25, 1))
    ratio = np.exp(x.sum(axis=1) - 1) * (1 if balance else 0.25)
    assert np.abs(fitted.predict_proba(x)[:, 1] - ratio / (1 + ratio)).mean() < 0.045


@pytest.mark.parametrize("model", CLASSIFIERS)
def test_the_size_of_weights_and_rows_of_weight_zero_change_nothing(model):
    x, y = arrays()
    w = np.random.default_rng(0).lognormal(size=len(y))
    plain = seeded(model).fit(x, y, w).predict_proba(x)
    padded = np.vstack([x * 50, x]), np.append(y + 1, y), np.append(0 * w, 1e-8 * w)
    assert_allclose(seeded(model).fit(*padded).predict_proba(x), plain, atol=1e-6)


@pytest.mark.parametrize("model", CLASSIFIERS)
def test_negative_weights_cancel(model):
    """The signal holds background-like events at +1 and as many at −1, which leave its density as it was."""
    x, y = arrays()
    extra = np.random.default_rng(1).normal(size=(600, 2))
    w = np.concatenate([np.ones(2300), -np.ones(300)])
    fitted = seeded(model).fit(np.vstack([x, extra]), np.append(y, np.ones(600, int)), w)
    clean_x, clean_y = arrays(20_000, seed=2)
    clean = hl.metrics.auc(clean_y, seeded(model).fit(x, y).decision_function(clean_x))
    assert hl.metrics.auc(clean_y, fitted.decision_function(clean_x)) > clean - 0.02


def test_cancelling_beats_absolute_and_dropped_weights():
    x, y = arrays(20_000)
    extra = np.random.default_rng(1).normal(1.5, 0.6, (16_000, 2))  # signal-like pairs in the background
    x, y, w = (
        np.vstack([x, extra]),
        np.append(y, np.zeros(16_000, int)),
        np.append(np.ones(20_000), [1, -1] * 8000),
    )
    test_x, test_y = arrays(40_000, seed=2)
    cancelled, absolute, dropped = (
        hl.metrics.auc(test_y, hl.TreesClassifier(random_state=0).fit(x, y, own).decision_function(test_x))
        for own in (w, np.abs(w), np.maximum(w, 0))
    )
    assert cancelled > stats.norm.cdf(1) - 0.012
    assert max(absolute, dropped) < cancelled - 0.02


def test_a_truly_negative_density_is_reported():
    x, y = arrays(4000)
    with pytest.warns(UserWarning, match="negative"):
        hl.FisherDiscriminant().fit(x, y, np.where((y == 0) & (x[:, 0] > 1), -1, 1))


@pytest.mark.parametrize("model", CLASSIFIERS)
def test_gaps_are_information_and_every_score_is_finite(model):
    x, y = arrays(shift=0)
    x[(y == 1) & (np.arange(len(y)) % 5 > 0), 0] = np.nan
    fitted = seeded(model).fit(x, y)
    p = fitted.predict_proba([[np.nan, 0], [np.inf, 0], [0, 0], [0, np.nan], [3e38, -3e38], [1e300, -np.inf]])[:, 1]
    assert p[0] == pytest.approx(p[1]) and p[0] > 0.9 and p[2] < 0.3
    assert np.isfinite(p).all()


@pytest.mark.parametrize("model", [hl.TreesRegressor, hl.MLPRegressor])
def test_regression_finds_the_weighted_mean_at_any_scale(model):
    rng = np.random.default_rng(0)
    x, side = rng.uniform(-2, 2, (4000, 1)), rng.choice([0, 1], 4000)
    fitted = seeded(model).fit(1e6 * x, 1e9 + x[:, 0] ** 2 + side, np.where(side, 9, 1))
    assert np.abs(fitted.predict(1e6 * x) - 1e9 - x[:, 0] ** 2 - 0.9).mean() < 0.08


def test_the_kept_round_is_the_best_and_not_the_last():
    x, y = arrays()
    model = hl.TreesClassifier(learning_rate=0.2, patience=40, random_state=0).fit(x, y)
    (forest,) = [step for step in model.program_.steps if step.operation == "forest"]
    assert len(forest.data["root"]) == model.curve_.kept == model.curve_.steps[-1] - 40


def test_early_stopping_returns_the_best_epoch():
    x, y = arrays(600, shift=0.3, features=10)
    options = {
        "embedding": None,
        "schedule": "constant",
        "averaging": 0,
        "learning_rate": 0.01,
        "random_state": 0,
    }
    long = hl.MLPClassifier(epochs=50, patience=5, **options).fit(x, y)
    assert long.curve_.kept == np.argmin(long.curve_.validation) + 1 == len(long.curve_.train) - 5
    short = hl.MLPClassifier(epochs=long.curve_.kept, patience=5, **options).fit(x, y)
    assert_array_equal(long.predict_proba(x), short.predict_proba(x))


@pytest.mark.parametrize("optimiser", ["sgd", "momentum", "rmsprop", "adagrad", "adam"])
def test_every_optimiser_learns_xor(optimiser):
    x = np.random.default_rng(0).normal(size=(1000, 2))
    y = x[:, 0] * x[:, 1] > 0
    model = hl.MLPClassifier(
        hidden=(16,), embedding=None, optimiser=optimiser, epochs=60, batch_size=32, random_state=0
    )
    assert model.fit(x, y).score(x, y) > 0.93


def test_divergence_and_bad_options_get_a_message():
    x, y = arrays(500)
    with pytest.raises(hl.InputError, match="diverged"):
        hl.MLPRegressor(embedding=None, optimiser="sgd", learning_rate=1e6).fit(x, y)
    with pytest.raises(hl.InputError, match="'dropout' is 2"):
        hl.MLPClassifier(dropout=2).fit(x, y)


@pytest.mark.parametrize("activation", ["relu", "silu", "gelu", "selu", "tanh", "sigmoid"])
@pytest.mark.parametrize("periodic", [False, True])
def test_a_net_and_its_program_agree(activation, periodic):
    rng = np.random.default_rng(0)
    net = jax.tree.map(
        lambda a: a + rng.normal(0, 0.2, a.shape).astype("f4"), MLP([3, 8, 8, 2], activation, periodic, rng)
    )
    x = rng.normal(size=(50, 3)).astype(np.float32)
    assert_allclose(Program.of(net.describe(inputs(3))).run(x), net(jax.numpy.asarray(x)), atol=2e-5)
    if not periodic:
        hidden = x
        for layer in net.layers[:-1]:
            hidden = getattr(jax.nn, activation)(hidden @ layer.weight + layer.bias)
        assert_allclose(net(x), net.layers[-1](hidden), atol=1e-5)


def test_the_fast_cosine_and_its_gradient():
    turns = np.linspace(-3, 3, 1001, dtype=np.float32)
    assert_allclose(cos_turns(turns), np.cos(2 * np.pi * turns.astype(float)), atol=1e-6)
    assert_allclose(jax.vmap(jax.grad(cos_turns))(turns), -2 * np.pi * np.sin(2 * np.pi * turns), atol=3e-5)


def test_dropout_keeps_the_mean_and_draws_independent_masks():
    ones = jax.numpy.ones((500, 100))
    a, b = (np.ravel(dropout(ones, Noise(jax.numpy.uint32(7), jax.numpy.float32(0.3)), layer)) for layer in (0, 1))
    assert (a == 0).mean() == pytest.approx(0.3, abs=0.01)
    assert a.mean() == pytest.approx(1, abs=0.015)
    assert abs(np.corrcoef(a, b)[0, 1]) < 0.02 and abs(np.corrcoef(a[1:], a[:-1])[0, 1]) < 0.02
