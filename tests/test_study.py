import numpy as np
import pandas as pd
import pytest
from conftest import gaussians, pairwise_auc, study
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

import heplearn as hl

ALL = ["fisher", "trees", "mlp", "blend", "cuts", "likelihood"]


def weighted(n=2000, negative=0.0):
    rng = np.random.default_rng(5)
    return gaussians(n).assign(w=rng.lognormal(0, 0.5, n) * np.where(rng.random(n) < negative, -1, 1))


def test_the_size_of_the_weights_moves_only_yields():
    large, small = (study(weighted(), weight=weight, models=ALL) for weight in ("w", "w * 1e-8"))
    assert_allclose(small.scores[ALL], large.scores[ALL], atol=1e-6)
    assert small.metrics["samples"]["all"]["sum_weights"] == pytest.approx(1e-8 * weighted().w.sum())


def test_rows_of_weight_zero_are_as_if_absent():
    frame = weighted()
    padded = pd.concat([gaussians(500, shift=-3, seed=9).assign(w=0.0), frame])
    plain, with_zeros = (study(table, weight="w", models=ALL) for table in (frame, padded))
    assert_allclose(with_zeros.scores[ALL][500:], plain.scores[ALL], atol=1e-6)
    assert_allclose(with_zeros.scores.trees, with_zeros.predict(padded, "trees").score)


def test_figures_keep_the_signs_of_weights():
    run = study(weighted(negative=0.2), weight="w", models=ALL)
    test = run.scores.query("part == 'test'")
    for name in ALL:
        assert run.metrics["models"][name]["test"]["auc"] == pytest.approx(
            pairwise_auc(test.label, test[name], test.weight)
        )
        assert test[name].std() > 0.1


def test_regression_with_negative_weights_names_the_policy():
    frame = gaussians().assign(w=np.where(np.arange(2000) % 10, 1, -1), e=lambda f: f.x0 * f.x1 + f.label)
    run = study(frame.drop(columns="label"), target="e", weight="w", models=["linear", "trees", "mlp"])
    assert run.metrics["negative_weights"]["event_share"] == pytest.approx(0.1, abs=0.01)
    assert any("cancelled" in note for note in run.metrics["notes"])
    test = run.scores.query("part == 'test'")
    square = np.average((test.mlp - test.target) ** 2, weights=test.weight)
    assert run.metrics["models"]["mlp"]["test"]["rmse"] == pytest.approx(square**0.5)


def test_a_log_target_is_inverted_and_several_targets_are_named():
    frame = gaussians().drop(columns="label").astype(float).eval("a = exp(x0 + x1)\nb = exp(2 * x0 - x1)")
    run = study(frame, target=["a", "b"], log_target=True, models=["linear"])
    assert_allclose(run.predict(frame)[["prediction_a", "prediction_b"]], frame[["a", "b"]], rtol=1e-5)


def test_scales_set_yields_and_balancing_keeps_their_ratio():
    def sample(name, label, x, scale):
        return {"name": name, "label": label, "files": pd.DataFrame({"x": x, "w": 2.0}), "scale": scale}

    samples = [
        sample("s", "signal", [0, 1] * 50, 1),
        sample("a", "background", [0] * 100, 0.5),
        sample("b", "background", [1] * 100, 0.25),
    ]
    model = DecisionTreeClassifier()
    run = hl.train({"samples": samples, "weight": "w", "features": ["x"], "models": {"tree": model}}, verbose=False)
    assert [total["sum_weights"] for total in run.metrics["samples"].values()] == [200, 100, 50]
    assert_allclose(run.predict({"x": [0, 1]}).score, [0.5 / (0.5 + 2 / 3), 0.5 / (0.5 + 1 / 3)], atol=0.04)


def test_class_weights_matter_only_without_balancing():
    def run(weight, balance):
        return study(gaussians(), weight=f"label ? {weight} : 1", balance=balance)

    assert_allclose(run(0.75, True).scores.fisher, run(1, True).scores.fisher, atol=1e-7)
    lighter = run(0.75, False)
    assert (lighter.scores.fisher < run(1, False).scores.fisher).mean() > 0.99
    assert lighter.metrics["classes"]["1"] == {
        "events": 1000,
        "sum_weights": 750,
        "training_share": pytest.approx(3 / 7),
    }


def test_the_test_part_decides_nothing():
    frame = weighted(negative=0.1).assign(event=np.arange(2000))
    keys = {"weight": "w", "models": ALL, "split": {"test": 0.3}}
    first = study(frame, **keys)
    is_test = (first.scores.part == "test").to_numpy()
    spoilt = frame.assign(x0=np.where(is_test, -100 * frame.x0, frame.x0).astype("f4"), x1=frame.x1.mask(is_test))
    second = study(spoilt, **keys)
    assert second.best == first.best
    for name in ALL:
        assert_array_equal(second.predict(frame, name).score, first.predict(frame, name).score)
        cuts = [run.metrics["models"][name]["cuts"]["all"]["recommended_cut"] for run in (first, second)]
        assert cuts[0] == cuts[1]


@pytest.mark.parametrize("split", [{"test": 0.3}, {"folds": 5}])
def test_the_significance_is_that_of_the_best_cut_at_full_yields(split):
    frame = gaussians(60_000, shift=1.5, features=1).assign(event=np.arange(60_000))
    run = study(frame, weight="label ? 100 / 30000 : 1000 / 30000", split=split, significance={"uncertainty": 0.1})
    cuts = np.linspace(0, 3, 100)
    s, b = 100 * stats.norm.sf(cuts - 1.5), 1000 * stats.norm.sf(cuts)
    point = run.metrics["models"]["fisher"]["cuts"]["all"]
    ideal = hl.metrics.asimov_significance(s, b, 0.1 * b).max()
    assert point["significance"] == pytest.approx(ideal, abs=3 * point["significance_error"])
    assert point["significance_error"] < 0.05 * ideal


def test_a_memorising_model_is_flagged_and_healthy_ones_are_not():
    models = {"memory": KNeighborsClassifier(1), "fisher": {}, "trees": {}}
    long = {"type": "trees", "rounds": 400, "learning_rate": 0.3, "patience": None}
    run = study(gaussians(4000, 0.4, 6), models=models | {"long": long})
    checks = {name: model["overtraining"] for name, model in run.metrics["models"].items()}
    assert [check["verdict"] for check in checks.values()] == ["overtrained", "none", "mild", "overtrained"]
    assert checks["memory"]["ks"]["1"][0]["pvalue"] < 0.01
    train, test = (run.scores.query(f"part == '{part}' and label == 1").trees for part in ("train", "test"))
    assert checks["trees"]["ks"]["1"][0]["statistic"] == pytest.approx(stats.ks_2samp(train, test).statistic)


def test_foreign_estimators_join_unless_they_would_ignore_weights(tmp_path):
    models = {"svm": make_pipeline(StandardScaler(), SVC()), "fisher": hl.FisherDiscriminant()}
    frame = weighted(1000).assign(x0=lambda f: f.x0.mask(f.x0 > 3))
    run = study(frame, tmp_path / "run", weight="w", models=models)
    assert run.metrics["models"]["svm"]["test"]["auc"] > 0.75
    assert_allclose(run.predict(frame, "svm").score, run.scores.svm)
    with pytest.raises(hl.InputError, match=r"cannot store.*'fisher'"):
        hl.load(tmp_path / "run").predict(frame, "svm")
    with pytest.raises(hl.InputError, match="takes no sample weights"):
        study(frame, weight="w", models={"knn": KNeighborsClassifier()})


def test_default_features_leave_out_what_would_cheat():
    frame, rng = gaussians(), np.random.default_rng(0)
    noise = rng.random(2000)
    extras = {
        "genWeight": (noise, "the weight"),
        "puWeight": (noise, "looks like a weight"),
        "GenMET_pt": (noise, "looks like simulation truth"),
        "jet_truth_pt": (noise, "looks like simulation truth"),
        "run": (noise, "looks like an id or a row number"),
        "mass": (noise, "a spectator"),
        "same": (1.0, "constant"),
        "k": (rng.permutation(2000), "a row number"),
        "name": ([f"e{x}" for x in noise], "text with too many different values"),
        "leak": (frame.label + noise, "alone gives the label away"),
        "code": (frame.label + 2 * rng.integers(30, size=2000), "alone gives the label away"),
        "gap": (np.where(frame.label, np.nan, noise), "alone gives the label away"),
    }
    honest = {
        "strong": rng.normal(size=2000) + 4 * frame.label,
        "count": rng.poisson(2, 2000),
        "gender": noise,
    }
    frame = frame.assign(**{name: values for name, (values, _) in extras.items()}, **honest)
    run = study(frame, weight="genWeight", spectators=["mass"])
    assert run.features == ["x0", "x1", *honest]
    assert run.metrics["omitted"] == {"label": "the label"} | {name: reason for name, (_, reason) in extras.items()}
    named = study(frame, weight=1, features=["x0", "leak"])
    assert named.features == ["x0", "leak"]
    assert named.metrics["warnings"] == ["Feature 'leak': alone gives the label away."]


def test_the_order_of_rows_does_not_make_a_discrete_feature_look_like_a_leak():
    frame = gaussians().assign(tag=np.arange(2000) % 3).sort_values("label", ignore_index=True)
    shuffled = frame.iloc[np.argsort(np.random.default_rng(0).permutation(2000))]
    for table in (frame, shuffled):
        assert study(table, event_id="Entry$").features == ["x0", "x1", "tag"]
    energy = frame.eval("e = x0 + x1\ncopy = exp(-e)").sort_values("e")
    assert study(energy, target="e", models=["linear"]).features == ["x0", "x1", "label", "tag"]


def test_every_kind_of_gap_is_counted_and_treated_alike():
    frame = gaussians()
    mixed = frame.assign(x0=np.append([np.nan] * 50 + [np.inf, -np.inf] * 10 + [-999] * 30, frame.x0[100:]))
    features = ["x0", "x1", "x0 * x1"]
    run = study(mixed, missing=[-999], models=ALL, features=features, event_id="Entry$")
    assert run.metrics["missing"]["x0"] == {"nan": 50, "infinite": 20, "sentinel": 30}
    plain = study(frame.assign(x0=frame.x0.mask(frame.index < 100)), models=ALL, features=features, event_id="Entry$")
    assert_allclose(run.scores[ALL], plain.scores[ALL], atol=1e-6)


def test_few_effective_events_are_pointed_out():
    assert "even the errors are rough" in study(gaussians(60)).metrics["warnings"][0]


def test_a_negative_variance_is_named():
    frame = gaussians(600).assign(odd=[0.0] * 597 + [10.0] * 3, same=1.0, w=[1.0] * 597 + [-0.5] * 3)
    run = study(frame, weight="w", features=["x0", "odd", "same"], models=ALL)
    assert "'same': constant" in run.metrics["warnings"][0]
    assert "'odd' a negative variance" in run.metrics["warnings"][1]
    assert np.isfinite(run.scores[ALL]).all(axis=None)


def test_categories_match_by_name_and_unknown_ones_are_scored():
    frame = gaussians(shift=0)
    is_barrel = np.random.default_rng(3).random(2000) < np.where(frame.label, 0.9, 0.1)
    run = study(frame.assign(region=np.where(is_barrel, "barrel", "endcap")), models=["trees"])
    scores = run.predict({"x0": [0] * 5, "x1": [0] * 5, "region": ["endcap", " BARREL", "barrel", "gap", None]}).score
    assert scores[0] < 0.3 and scores[1] == scores[2] > 0.7 and scores[3] == scores[4]
    with pytest.raises(hl.InputError, match="numbers here, but text"):
        run.predict({"x0": [0], "x1": [0], "region": [1]})


@pytest.mark.parametrize(
    ("names", "signal"),
    [
        (["b", "s"], None),
        (["Background", "Signal"], None),
        ([-1, 1], None),
        ([False, True], True),
        (["ttbar", "Higgs"], "higgs"),
        ([2.0, 1.0], 1),
    ],
)
def test_the_signal_gets_the_high_scores(names, signal):
    frame = gaussians(400)
    run = study(frame.assign(label=[names[k] for k in frame.label]), signal=signal)
    assert_array_equal(run.scores.label, frame.label)


def test_many_classes_get_a_column_each():
    frame = gaussians(900, shift=0).assign(label=["pion", "kaon", "Proton", "pion", "KAON", "proton"] * 150)
    frame = frame.assign(x0=frame.x0 + 3 * (frame.label == "pion"))
    scores = study(frame).predict(frame).drop(columns="trained_on")
    assert list(scores) == ["score_kaon", "score_pion", "score_Proton"]
    assert_allclose(scores.sum(axis=1), 1)
    assert hl.metrics.auc(frame.label == "pion", scores.score_pion) > 0.97


def test_importance_finds_the_feature_that_matters():
    frame = gaussians(4000, shift=0).assign(x1=lambda f: f.x1 + f.label)
    importance = study(frame).metrics["importance"]
    assert importance["x1"]["value"] == pytest.approx(stats.norm.cdf(0.5**0.5) - 0.5, abs=0.06)
    assert abs(importance["x0"]["value"]) < 0.005


def test_a_cut_may_empty_a_file():
    low, high = gaussians(400).assign(x1=-10.0), gaussians(400, seed=1)
    total = study([low, high], cut="x1 > -9").metrics["samples"]["all"]
    assert (total["events"], total["passed"]) == (800, 400)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"cut": "x0 > 99"}, "none of the 400 events.*'x0 > 99'"),
        ({"cut": "label == 0"}, "class '1' has no events.*'label == 0'"),
        ({"cut": "label == 0 || Entry$ < 2"}, "class '1' has 1 event after the cut.*no events in a"),
        ({"weight": None}, "'w' looks like an event weight.*weight: 1"),
        ({"weight": "Entry$ == 7 ? nan : 1"}, "weight .*entry 7"),
        ({"weight": "label ? -1 : 1"}, "sum to zero or less"),
        ({"label": "Entry$ == 9 ? nan : label"}, "label .*entry 9"),
        ({"label": "x0"}, "too many for classes"),
        ({"label": "label ? 's' : x0 > 0 ? 'S' : 'b'"}, "differ only in case"),
        ({"signal": "s"}, "no event has that label"),
        ({"features": ["x0", "label"]}, "among the features"),
        ({"features": ["x0 + 1e9"]}, "float32 cannot resolve"),
        ({"features": ["x3"]}, "no column 'x3'"),
        ({"featurs": ["x0"]}, "Did you mean 'features'"),
        ({"split": {"folds": 3}}, "need an `event_id`"),
        ({"split": {"test": 2}}, "split.test"),
        ({"models": ["tress"]}, "Did you mean 'trees'"),
        ({"models": {"net": {"type": "mlp", "hiden": [3]}}}, "'net'.*Did you mean 'hidden'"),
        ({"models": {"net": {"type": "mlp", "hidden": [0]}}}, "'hidden' is"),
        ({"models": {"../x": {"type": "mlp"}}}, "only letters"),
        ({"models": {"weight": {"type": "fisher"}}}, "two columns"),
        ({"samples": [{"files": "nowhere.root"}]}, "nowhere.root: there is no such file"),
    ],
)
def test_bad_input_is_refused_with_its_cause(keys, message, tmp_path):
    with pytest.raises(hl.InputError, match=message):
        study(weighted(400), tmp_path / "run", **{"weight": "w"} | keys)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("samples: a.csv\ncut: x\ncut: y\n", "line 3: 'cut' is given twice"),
        ("samples: a.csv\ncut: !!python/object/apply:os.getcwd []\n", "line 2"),
        (
            "a0: &a0 [x]\n" + "".join(f"a{i + 1}: &a{i + 1} [*a{i}, *a{i}, *a{i}]\n" for i in range(40)),
            "aliases",
        ),
        ("a: &a [*a]", "aliases"),
        ("[" * 5000, "nested"),
        ("", "mapping"),
    ],
    ids=lambda text: text[:20],
)
def test_bad_yaml_is_refused(text, message, tmp_path):
    (tmp_path / "study.yaml").write_text(text)
    with pytest.raises(hl.InputError, match=message):
        hl.train(tmp_path / "study.yaml")
