"""What a study makes of its `models`: options that it may not tune or override, subclasses, and reused work."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from conftest import gaussians, study
from sklearn import linear_model

import heplearn as hl
from heplearn.checkpoints import Checkpoint
from heplearn.errors import InputError
from heplearn.models.problem import Part, Problem
from heplearn.run.config import load_config
from heplearn.study.plans import make_plans

PARTICLES = {"features": ["pt", "kind"], "categories": ["kind"]}


def planned(model, **keys):
    config = {"samples": "events.root", "models": {"m": model}} | ({} if "target" in keys else {"label": "label"})
    return make_plans(load_config(config | keys)[0])["m"]


@pytest.fixture(scope="module")
def noisy_line():
    rng = np.random.default_rng(0)
    return pd.DataFrame({"x": (x := rng.normal(size=4000)), "y": 100 + 20 * x + 10 * rng.normal(size=4000)})


@pytest.mark.parametrize(
    ("options", "advice"),
    [
        ({"loss": "quantile", "quantile": [0.16, 0.5, 0.84]}, "a: {type: trees, loss: quantile, quantile: 0.16}"),
        ({"loss": ["squared", "absolute"]}, "b: {type: trees, loss: absolute}"),
        ({"loss": "huber", "tune": {"space": {"huber_width": {"low": 1, "high": 9}}}}, "never tuned"),
        ({"tune": {"space": {"validation": [0.1, 0.2]}}}, "top-level key `split`"),
        ({"quantile": 0.9}, "no effect without `loss: quantile`"),
    ],
)
def test_what_is_estimated_is_never_tuned_or_ignored(options, advice):
    with pytest.raises(InputError, match=advice):
        planned({"type": "trees"} | options, target="y")


@pytest.mark.parametrize(
    ("model", "keys", "advice"),
    [
        (hl.TreesClassifier(balance=False), {}, "top-level key `balance`"),
        (hl.TreesClassifier(validation=0.4), {}, "top-level key `split`"),
        (hl.BlendClassifier(members=[hl.FisherDiscriminant(balance=True)]), {}, "top-level key `balance`"),
        (hl.GNNClassifier(categories=[0]), {"particles": PARTICLES}, "`categories` is a key of `particles`"),
    ],
)
def test_an_option_that_the_study_sets_is_refused_on_an_object(model, keys, advice):
    with pytest.raises(InputError, match=advice):
        planned(model, **keys)


def test_a_blend_of_quantiles_is_that_quantile(noisy_line):
    members = [kind(loss="quantile", quantile=0.1) for kind in (hl.LinearRegression, hl.TreesRegressor)]
    blend = hl.BlendRegressor(members=members, random_state=0).fit(noisy_line[["x"]], noisy_line.y)
    assert np.mean(noisy_line.y < blend.predict(noisy_line[["x"]])) == pytest.approx(0.1, abs=0.02)
    with pytest.raises(InputError, match="estimate different things"):
        planned(hl.BlendRegressor(members=[members[0], hl.TreesRegressor()]), target="y")


def test_a_subclass_is_the_model_that_it_derives_from():
    class Mine(hl.GNNClassifier):
        pass

    class Fitting(hl.GNNClassifier):
        def fit(self, X, y, sample_weight=None):
            return super().fit(X, y)

    plan = planned(Mine(), particles=PARTICLES)
    assert (plan.kind, plan.estimator.categories) == ("gnn", [1])
    with pytest.raises(InputError, match="would not call this subclass's 'fit'"):
        planned(Fitting(), particles=PARTICLES)


def test_overridden_and_foreign_estimators_are_recorded_as_themselves(noisy_line, tmp_path):
    class Raised(hl.LinearRegression):
        def predict(self, X):
            return super().predict(X) + 5

    models = {"ours": hl.LinearRegression(), "raised": Raised(), "theirs": linear_model.LinearRegression()}
    study(noisy_line, tmp_path / "run", target="y", models=models)
    recorded = json.loads((tmp_path / "run/metrics.json").read_text())["models"]
    assert [recorded[name]["type"] for name in models] == ["linear", "Raised", "LinearRegression"]
    scores = pd.read_parquet(tmp_path / "run/scores.parquet")
    np.testing.assert_allclose(scores.raised - scores.ours, 5, atol=1e-3)


def test_a_checkpoint_is_named_by_all_that_it_follows_from(tmp_path):
    events = Part(np.zeros((5000, 1)), np.arange(5000), np.arange(5000) % 2, np.ones(5000))
    problem = Problem("binary", 1, events[:4000], events[4000:], checkpoints=Checkpoint(tmp_path, True))
    reweighted = replace(problem.train, w=np.where(np.arange(4000) == 1, 2.0, 1.0))
    changes = [{}, {}, {"validation": events[4001:]}, {"train": reweighted}, {"origin": "other events"}]
    names = [replace(problem, **change).checkpoint(hl.MLPClassifier()).name for change in changes]
    assert names[0] == names[1] and len(set(names)) == 4
    assert problem.checkpoint(hl.MLPClassifier(loss=lambda outputs, y: outputs[:, 0])) is None


def test_trials_are_reused_only_for_the_same_inputs_and_seed(tmp_path, monkeypatch):
    pytest.importorskip("optuna")
    frame, rng = gaussians(300), np.random.default_rng(0)
    frame = frame.assign(**{name: list(rng.normal(size=(300, 4))) for name in ("eta", "phi")})

    class Named(Exception):
        pass

    def read(_, key):
        raise Named(key)

    def key(neighbours=2, **keys):
        particles = {"features": ["eta", "phi"], "coordinates": ["eta", "phi"], "neighbours": neighbours}
        with pytest.raises(Named) as named:
            study(frame, tmp_path / "run", particles=particles, models={"gnn": {"width": [4, 8]}}, **keys)
        return named.value.args[0]

    monkeypatch.setattr("heplearn.study.journal.Journal.read", read)
    assert key() == key()
    assert len({key(), key(neighbours=3), key(seed=1)}) == 3
