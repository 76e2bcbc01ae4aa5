"""A foreign estimator that cannot do the job is named in an InputError."""

import pytest
from conftest import gaussians, study
from sklearn.ensemble import GradientBoostingRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.multioutput import MultiOutputRegressor
from sklearn.naive_bayes import MultinomialNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, SVR

import heplearn as hl
from heplearn.study.fitting import Fitter

TWO_TARGETS = gaussians(300).eval("u = x0 + x1").eval("v = x0 - x1").drop(columns="label")


@pytest.mark.parametrize("estimator", [GradientBoostingRegressor(), make_pipeline(StandardScaler(), SVR())])
def test_a_regressor_for_one_target_is_refused_before_training(estimator, monkeypatch):
    monkeypatch.delattr(Fitter, "fit")
    with pytest.raises(hl.InputError, match=r"model 'mine'.*learns one target.*MultiOutputRegressor"):
        study(TWO_TARGETS, target=["u", "v"], models={"mine": estimator})


@pytest.mark.parametrize(
    "estimator", [MultiOutputRegressor(SVR(kernel="linear")), GridSearchCV(LinearRegression(), {"tol": [1e-6]})]
)
def test_a_regressor_for_several_targets_learns_them(estimator):
    run = study(TWO_TARGETS, target=["u", "v"], models={"mine": estimator})
    assert run.predict(TWO_TARGETS).prediction_v.to_numpy() == pytest.approx(TWO_TARGETS.v, abs=0.2)


@pytest.mark.parametrize(
    ("estimator", "message"),
    [
        (LogisticRegression(C=-1), "LogisticRegression failed.*'C' parameter"),
        (MultinomialNB(), "MultinomialNB failed.*Negative values"),
        (KNeighborsClassifier(5000), "KNeighborsClassifier failed.*n_neighbors"),
        (SVC(decision_function_shape="ovo"), "gives 6 values an event, and the study needs 4"),
    ],
)
def test_a_failure_names_the_model_and_the_cause(estimator, message):
    frame = gaussians(400).assign(label=list("abcd") * 100)
    with pytest.raises(hl.InputError, match=f"model 'mine'.*{message}"):
        study(frame, models={"mine": estimator})
