import re

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pandas as pd
import pytest
from conftest import gaussians, study
from numpy.testing import assert_allclose
from scipy import sparse, stats
from sklearn import decomposition, linear_model, svm
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_extraction.text import HashingVectorizer, TfidfVectorizer
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from test_estimators import arrays
from test_export import exported_scores, needs_compiler
from toys.scenarios import SCENARIOS

import heplearn as hl
from heplearn.learn.objectives import Objective
from heplearn.study.diagnosis import Point, advise


def test_the_perceptron_follows_the_hand_calculation():
    x, y = np.array([[1, 2], [2, 1], [0, 1], [3, 0]]), np.array([-1, 1, -1, 1])
    # With η = 0.1 a mistake moves (w1, w2, b) by 0.2 y (x1, x2, 1). The first event is a tie, so ŷ = +1.
    steps = [(-0.2, -0.4, -0.2), (0.2, -0.2, 0), (0.2, -0.2, 0), (0.2, -0.2, 0)]
    model = hl.Perceptron(learning_rate=0.1)
    for i, expected in enumerate(steps):
        model.partial_fit(x[[i]], y[[i]], classes=[-1, 1])
        assert_allclose([*model.coef_[0], *model.intercept_], expected, atol=1e-12)
    for table in (x, sparse.csr_array(x)):
        model.fit(table, y)
        assert (model.errors_, model.converged_) == ([2, 0], True)
        assert_allclose(model.coef_, [[0.2, -0.2]])
    assert model.predict([[0, 0]]) == 1


def test_the_perceptron_says_when_it_does_not_converge():
    x, y = [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0]
    with pytest.warns(ConvergenceWarning, match="not be linearly separable"):
        assert len(hl.Perceptron(max_epochs=7, start="random").fit(x, y).errors_) == 7
    assert hl.Perceptron(max_errors=4).fit(x, y).converged_
    run = study(gaussians(6000), models=["perceptron"])
    assert "did not converge" in run.metrics["warnings"][0]
    assert run.metrics["models"]["perceptron"]["test"]["auc"] > 0.82


NIST = dict.fromkeys(["Norris", "Pontius", "NoInt1", "NoInt2", "Longley", *(f"Wampler{i}" for i in range(1, 5))], 7)


@pytest.mark.parametrize(("name", "digits"), (NIST | {"Filip": 6.5, "Wampler5": 5}).items())
def test_certified_least_squares(name, digits, data):
    lines = (data / "nist_strd" / f"{name}.dat").read_text().splitlines()
    certified = np.array([line.split()[1:] for line in lines[30:60] if re.match(r"\s*B\d", line)], float)
    y, *x = np.loadtxt(lines[60:]).T
    has_intercept = not name.startswith("NoInt")
    x = np.column_stack(x if len(x) > 1 else [x[0] ** k for k in range(1, len(certified) + 1 - has_intercept)])
    model = hl.LinearRegression(fit_intercept=has_intercept).fit(x, y)
    found = np.array([[model.intercept_, *model.coef_], [model.intercept_error_, *model.coef_error_]]).T
    assert_allclose(found[not has_intercept :, 0], certified[:, 0], rtol=10**-digits)
    assert_allclose(found[not has_intercept :, 1], certified[:, 1], rtol=1e-5, atol=1e-8 * (not certified[:, 1].any()))


def regression_events(n=2000, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(n, 3)) * [1, 10, 0.1] + 5
    return x, x @ [1, -0.2, 3] + 2 + rng.normal(size=n)


def test_ridge_agrees_with_scikit_learn():
    (x, y), w = regression_events(), np.random.default_rng(1).random(2000)
    for has_intercept in (True, False):
        theirs = linear_model.Ridge(30, fit_intercept=has_intercept).fit(x, y, w / w.mean())
        ours = hl.LinearRegression(ridge=30, fit_intercept=has_intercept).fit(x, y, w)
        assert_allclose([*ours.coef_, ours.intercept_], [*theirs.coef_, theirs.intercept_], rtol=1e-8)


@pytest.mark.parametrize("meaning", ["sampling", "precision"])
def test_standard_errors_are_the_spread_of_repeated_fits(meaning):
    rng, (x, _) = np.random.default_rng(2), regression_events(300)
    w = rng.lognormal(size=300)
    noise = w**-0.5 if meaning == "precision" else 1
    fits = [
        hl.LinearRegression(weight_meaning=meaning).fit(x, x[:, 0] + noise * rng.normal(size=300), w)
        for _ in range(400)
    ]
    values, errors = np.array(
        [[(fit.intercept_, *fit.coef_), (fit.intercept_error_, *fit.coef_error_)] for fit in fits]
    ).swapaxes(0, 1)
    assert_allclose(errors.mean(axis=0), values.std(axis=0), rtol=0.12)


@pytest.mark.parametrize("case", ["growing noise", "negative weights", "shared events"])
def test_standard_errors_cover(case):
    rng, pulls = np.random.default_rng(0), []
    for _ in range(120):
        (x, noise), w, event = rng.normal(size=(2, 150)), None, None
        if case == "growing noise":
            noise *= 0.2 + x**2
        elif case == "negative weights":
            w = np.where(np.arange(150) < 25, -1, 1)
        else:
            x, noise, event = (np.repeat(values, 4) for values in (x, noise, np.arange(150)))
        fit = hl.LinearRegression().fit(x[:, None], 2 * x + noise, w, event_id=event)
        pulls.append((fit.coef_[0] - 2) / fit.coef_error_[0])
    assert np.std(pulls) == pytest.approx(1, abs=0.2)


def test_signed_weights_give_the_signed_least_squares():
    (x, y), w = regression_events(), np.where(np.arange(2000) % 5, 1.0, -1.0)
    z = np.column_stack([np.ones(2000), x])
    for features in (x, np.column_stack([x, x[:, 0]])):
        found = hl.LinearRegression().fit(features, y, w).predict(features)
        assert_allclose(found, z @ np.linalg.solve(z.T * w @ z, z.T * w @ y), rtol=1e-7)


@pytest.mark.parametrize("draw", SCENARIOS.values())
def test_advice_seldom_rests_on_luck(draw):
    """Seven other sizes and half the events are all exactly as good as the model."""
    rng, advised = np.random.default_rng(0), 0
    for _ in range(100):
        x, w, event = draw(rng, 1000, 9)
        points = [
            Point(i, {"leaves": i}, 0, np.average(1 + one / 3, weights=w), 1 + one / 3) for i, one in enumerate(x.T)
        ]
        advised += "lower" in advise(points[:2], {"leaves": points[2:]}, 1, w, event)
    assert advised <= 9


@pytest.mark.parametrize(
    "optimiser",
    ["gd", "sgd", "momentum", "rmsprop", "adagrad", "adam", optax.lbfgs(), optax.adabelief(0.01)],
    ids=lambda o: str(o)[:9],
)
def test_gradient_descent_reaches_the_closed_form(optimiser):
    x, y = regression_events()
    options = {} if isinstance(optimiser, str) else {"batch_size": 2000, "epochs": 400}
    learnt = hl.LinearRegression(optimiser=optimiser, random_state=0, **options).fit(x, y)
    assert np.abs(learnt.predict(x) - hl.LinearRegression().fit(x, y).predict(x)).mean() < 0.03


@pytest.mark.parametrize("classes", [2, 3])
def test_logistic_regression_agrees_with_scikit_learn(classes):
    x, y = arrays()
    y, w = (y + (x[:, 0] > 1)) % classes, np.random.default_rng(0).random(len(y))
    w, x = w / w.mean(), x.astype(float)
    standard = StandardScaler().fit_transform(x, sample_weight=w)
    theirs = linear_model.LogisticRegression(tol=1e-10).fit(standard, y, w).predict_proba(standard)
    assert_allclose(hl.LinearClassifier().fit(x, y, w).predict_proba(x), theirs, atol=1e-5)


@pytest.mark.parametrize("loss", ["hinge", "squared_hinge"])
def test_hinge_losses_agree_with_a_support_vector_machine(loss):
    x, y = arrays()
    theirs = svm.LinearSVC(loss=loss, max_iter=10**5, random_state=0).fit(x, y)
    assert_allclose(hl.LinearClassifier(loss=loss).fit(x, y).coef_, theirs.coef_, rtol=0.02)


@pytest.mark.parametrize("loss", ["logistic", "hinge", "squared_hinge", "exponential"])
def test_each_surrogate_bounds_the_zero_one_loss_and_has_the_right_slope(loss):
    x, y = arrays()
    for model in (hl.LinearClassifier(loss=loss), hl.MLPClassifier(loss=loss, hidden=(8,), members=1, random_state=0)):
        losses = model.fit(x, y).losses(x, y)
        assert stats.norm.sf(0.5**0.5) - 0.03 < losses["zero_one"] < min(losses[loss], 0.27)
        assert hasattr(model, "predict_proba") == (loss == "logistic")
    for outputs in (np.float32([[0], [0.3], [-2]]), x[:6].reshape(3, 4)):
        gradient = jax.grad(lambda z: Objective(loss)(z, jnp.array([1, 0, 1])).sum())(jnp.asarray(outputs))
        assert_allclose(Objective(loss).slope(outputs.astype(float), np.array([1, 0, 1])), gradient, atol=1e-5)


@pytest.mark.parametrize("model", [hl.LinearRegression, hl.TreesRegressor, hl.MLPRegressor])
@pytest.mark.parametrize(
    ("options", "offset"),
    [
        ({"loss": "absolute"}, np.log(2)),
        ({"loss": "quantile", "quantile": 0.9}, np.log(10)),
        ({"loss": "huber", "huber_width": 1e4}, 1),
    ],
    ids=["median", "quantile", "huber"],
)
def test_regression_losses_find_their_statistic(model, options, offset):
    rng = np.random.default_rng(0)
    x = rng.random((8000, 1))
    fitted = model(random_state=0, **options).fit(x, 100 * (x[:, 0] + rng.exponential(size=8000)))
    assert np.mean(fitted.predict(x) / 100 - x[:, 0]) == pytest.approx(offset, rel=0.06)


def test_a_users_own_loss_and_network(tmp_path):
    x, y = regression_events()
    shifted = hl.LinearRegression(loss=lambda out, target: (out - target - 3)[:, 0] ** 2, random_state=0).fit(x, y)
    assert np.mean(shifted.predict(x) - y) == pytest.approx(3, abs=0.05)
    with pytest.raises(hl.InputError, match="one number an event"):
        hl.LinearClassifier(loss=lambda out, label: (out - label) ** 2).fit(x, y > 17)
    key = jax.random.key(0)
    network = eqx.nn.Sequential([eqx.nn.MLP(2, 16, 16, 1, key=key), eqx.nn.Dropout(0.1), eqx.nn.Linear(16, 1, key=key)])
    frame = gaussians(shift=0).assign(label=lambda f: f.x0 * f.x1 > 0)
    run = study(frame, tmp_path / "run", models={"own": hl.MLPClassifier(network=network), "fisher": {}})
    assert run.metrics["models"]["own"]["test"]["auc"] > 0.97
    with pytest.raises(hl.InputError, match="cannot store"):
        hl.load(tmp_path / "run").predict(frame, model="own")


@pytest.mark.parametrize("model", [hl.LinearClassifier(), hl.MLPClassifier(hidden=(16,))], ids=["linear", "mlp"])
def test_a_stream_is_learnt_with_the_weights_of_its_chunks(model):
    x, y = arrays(40_000)
    for start in range(0, len(y), 400):
        rows = start + np.arange(400)
        model.partial_fit(x[rows], y[rows], classes=[0, 1], sample_weight=np.where(y[rows], 1e-6, 3e-6))
    ratio = np.exp(x.sum(axis=1) - 1) / 3
    assert np.abs(model.predict_proba(x)[:, 1] - ratio / (1 + ratio)).mean() < 0.04


def test_a_spam_filter_on_sparse_words(data):
    messages = pd.read_csv(
        data / "sms_spam" / "sms.tsv", sep="\t", quoting=3, names=["label", "text"]
    ).drop_duplicates()
    model = make_pipeline(TfidfVectorizer(), hl.LinearClassifier(loss="squared_hinge"))
    assert cross_val_score(model, messages.text, messages.label).mean() > 0.98
    words, online = (
        HashingVectorizer(n_features=2**14).transform(messages.text),
        hl.LinearClassifier(loss="hinge", learning_rate=0.1),
    )
    for start in range(0, 4000, 500):
        online.partial_fit(words[start : start + 500], messages.label[start : start + 500], classes=["ham", "spam"])
    assert online.score(words[4000:], messages.label[4000:]) > 0.96


@pytest.mark.parametrize("options", [{}, {"n_components": 2, "whiten": True}, {"n_components": 0.9}])
def test_pca_agrees_with_scikit_learn(options):
    rng = np.random.default_rng(0)
    x = pd.DataFrame(rng.normal(size=(500, 5)) @ rng.normal(size=(5, 5)) + 1e4).add_prefix("x")
    ours, theirs = hl.PCA(**options).fit(x), decomposition.PCA(svd_solver="full", **options).fit(x)
    assert_allclose(ours.transform(x), theirs.transform(x), atol=1e-8)
    assert_allclose(ours.explained_variance_ratio_, theirs.explained_variance_ratio_)
    assert_allclose(ours.inverse_transform(ours.transform(x)), theirs.inverse_transform(theirs.transform(x)))
    assert ours.set_output(transform="pandas").transform(x).columns[0] == "pca0"


def test_pca_takes_signed_weights():
    x, w = regression_events()[0], np.random.default_rng(1).random(2000)
    assert_allclose(hl.PCA().fit(x, sample_weight=w).covariance_, np.cov(x.T, aweights=w))
    cancelled = hl.PCA().fit(np.vstack([x, x**2, x**2]), sample_weight=np.concatenate([w, w, -w]))
    assert_allclose(cancelled.components_, hl.PCA().fit(x, sample_weight=w).components_, atol=1e-8)


@needs_compiler
def test_the_foundations_are_stored_and_exported(tmp_path):
    frame = gaussians(features=4).assign(x1=lambda f: f.x1.mask(f.x2 > 2))
    models = {
        "perceptron": {},
        "linear": {"loss": "hinge"},
        "sgd": {"type": "linear", "optimiser": "sgd"},
        "trees": {"pca": 2},
    }
    study(frame, tmp_path / "run", models=models)
    run = hl.load(tmp_path / "run")
    assert (
        run.metrics["models"]["linear"]["test"]["hinge_loss"] > run.metrics["models"]["linear"]["test"]["zero_one_loss"]
    )
    for name in models:
        assert run.metrics["models"][name]["test"]["auc"] > 0.88
        for scores in exported_scores(run, name, tmp_path, frame[run.features]):
            assert_allclose(scores, run.scores[name], atol=1e-5)
