"""The verdict says what the figures support, and each number means what it is called."""

import json

import awkward as ak
import numpy as np
import pandas as pd
import pyhf
import pytest
import uproot
from conftest import gaussians, pairwise_auc, study
from scipy import stats
from sklearn.neighbors import KNeighborsClassifier
from sklearn.tree import DecisionTreeClassifier

import heplearn as hl
from heplearn.study.nuisances import nuisance_parameters


def sample(name, count, total, shift=0.0, seed=0, label="background", **columns):
    rng = np.random.default_rng([seed, *name.encode()])
    frame = pd.DataFrame(rng.normal(shift, 1, (count, 2)).astype("f4"), columns=["x0", "x1"])
    frame = frame.assign(event=np.arange(count), m=rng.uniform(0, 100, count), w=total / count).assign(**columns)
    return {"name": name, "files": frame} | ({"role": "data"} if label == "data" else {"label": label})


def search(samples, out=None, **keys):
    config = {"samples": samples, "weight": "w", "features": ["x0", "x1"], "models": ["fisher"]}
    return hl.train(config | keys, out, verbose=False)


def said(run):
    return " ".join(run.metrics["verdict"])


SIGNAL, BACKGROUND = sample("sig", 3000, 30, 1.5, label="signal"), sample("main", 10_000, 100)
REGIONS = {"sr": "m > 50", "cr": {"cut": "m < 40", "control": True}}


def test_a_model_that_only_guesses_is_not_recommended():
    verdict = said(study(gaussians(shift=0)))
    assert verdict.startswith("Use none") and "Use fisher" not in verdict and "cut" not in verdict


def test_an_overtrained_model_is_not_also_recommended():
    verdict = said(study(gaussians(), models={"memory": KNeighborsClassifier(1)}))
    assert "is overtrained" in verdict and "Use " not in verdict


def test_a_blend_is_judged_by_the_curves_of_its_members():
    frame = gaussians(300, features=4).drop(columns="label").eval("e = x0 * x1 + sin(3 * x2) + x3")
    run = study(frame, target="e", models=["trees", "mlp", "blend"])
    assert ("Use " in said(run)) != (run.metrics["models"][run.best]["overtraining"]["verdict"] == "overtrained")
    verdicts = {name: model["overtraining"]["verdict"] for name, model in run.metrics["models"].items()}
    assert verdicts["blend"] != "overtrained" or "overtrained" in (verdicts["trees"], verdicts["mlp"])


def test_a_small_gap_counts_where_little_is_left_to_gain():
    frame = gaussians(20_000, shift=1.05, features=10).assign(event=np.arange(20_000))
    run = study(frame, models=["trees"])
    check, test = (run.metrics["models"]["trees"][key] for key in ("overtraining", "test"))
    assert 0.01 > check["gap"] > 0.3 * (1 - test["auc"])
    assert check["verdict"] == "mild" and "as well" not in said(run)


@pytest.mark.parametrize("level", [0.05, 0.84])
def test_a_quantile_is_judged_by_its_own_loss(level):
    rng = np.random.default_rng(0)
    width = rng.uniform(0.1, 3, 6000)
    frame = pd.DataFrame({"width": width, "e": width * rng.normal(size=6000)})
    run = study(frame, target="e", models={"q": {"type": "trees", "loss": "quantile", "quantile": level}})
    figures, test = run.metrics["models"]["q"]["test"], run.scores.query("part == 'test'")
    assert figures["r2"] < 0 and said(run).startswith("Use q")
    assert figures["share_below"] == pytest.approx(level, abs=3 * figures["share_below_error"])

    def pinball(prediction):
        return np.mean((test.target - prediction) * (level - (test.target < prediction)))

    constant = run.scores.query("part == 'train'").target.quantile(level)
    assert figures["quantile_loss"] == pytest.approx(pinball(test.q))
    assert figures["skill"] == pytest.approx(1 - pinball(test.q) / pinball(constant), abs=1e-3)


def test_each_target_has_its_own_figures():
    frame = (
        gaussians().drop(columns="label").eval("energy = 1000 * x0").assign(angle=np.random.default_rng(1).random(2000))
    )
    run = study(frame, target=["angle", "energy"], features=["x0", "x1"], models=["linear"])
    figures = run.metrics["models"]["linear"]["test"]
    assert "rmse" not in figures and figures["targets"]["angle"]["rmse"] == pytest.approx(12**-0.5, rel=0.1)
    assert figures["targets"]["energy"]["r2"] == pytest.approx(1)
    assert "For angle" in said(run) and "For energy" not in said(run)
    assert "Relative" in run.plots()["residuals_1"].axes[3].get_ylabel()


@pytest.mark.parametrize("entry", range(4))
def test_an_outlying_weight_is_named_wherever_it_lands(entry):
    frame = gaussians(3000).assign(w=np.where(np.arange(3000) == entry, 1e5, 1))
    assert f"entry {entry} has the weight 1e+05" in str(study(frame, weight="w").metrics["warnings"])


def sweighted(count=8000):
    """A peak over a flat background in the mass, with features that do not depend on it, and exact sWeights."""
    rng = np.random.default_rng(0)
    is_signal = rng.random(count) < 0.3
    mass = np.where(is_signal, rng.normal(0.5, 0.06, count), rng.random(count))
    densities = np.column_stack([np.ones(count), stats.norm.pdf(mass, 0.5, 0.06)])
    ratios = densities / (densities @ [0.7, 0.3])[:, None]
    weights = ratios @ np.linalg.inv(ratios.T @ ratios / count)
    frame = pd.DataFrame(rng.normal(size=(count, 2)) + 2.5 * is_signal[:, None], columns=["x0", "x1"])
    frame = frame.assign(m=mass, event=np.arange(count))
    return [
        {"label": label, "files": frame.assign(w=weights[:, k])} for k, label in enumerate(["background", "signal"])
    ]


def test_sweights_raise_no_alarm_and_an_auc_beyond_1_is_explained():
    run = search(sweighted(), spectators=["m"], models=["fisher", "trees"])
    aucs = [model[part]["auc"] for model in run.metrics["models"].values() for part in ("train", "test")]
    assert "fake a peak" not in said(run) and "gives the label away" not in said(run)
    assert ("outside 0 to 1" in said(run)) == (max(aucs) > 1)


@pytest.mark.parametrize(("count", "phrase"), [(1000, "agrees within errors"), (1250, "an excess"), (750, "a deficit")])
def test_the_verdict_compares_data_in_control_regions(count, phrase):
    data = sample("data", 3 * count, 3 * count, label="data")
    run = search([SIGNAL, sample("main", 30_000, 3000), data], regions=REGIONS)
    found = run.metrics["regions"]["cr"]
    assert phrase in said(run) and "shape" not in said(run) and run.metrics["regions"]["sr"]["agreement"] is None
    assert found["agreement"]["ratio"]["value"] == pytest.approx(found["data"] / found["yields"]["main"]["value"])


def test_the_verdict_sees_a_shape_of_data_that_no_variation_explains():
    samples = [SIGNAL, sample("main", 30_000, 3000), sample("data", 3000, 3000, 0.25, label="data")]
    assert "shape of its score" in said(search(samples, regions=REGIONS))
    shifted = {"columns": {"x0": "x0 + 0.2", "x1": "x1 + 0.2"}}
    assert "shape of its score" not in said(search(samples, regions=REGIONS, variations={"shift": shifted}))


def test_signals_are_never_added_up(tmp_path):
    light = sample("light", 120, 3000, 0.2, label="signal")
    run = search([SIGNAL, light, BACKGROUND], tmp_path / "run", fit={})
    figures, scores = run.metrics["models"]["fisher"]["test"], run.scores
    each = {}
    for name in ("sig", "light"):
        own = scores[scores["sample"].isin([name, "main"])][::3]
        each[name] = pairwise_auc(own.label, own.fisher, own.weight)
        assert figures["signals"][name]["auc"] == pytest.approx(
            each[name], abs=3 * figures["signals"][name]["auc_error"]
        )
    assert figures["auc"] == pytest.approx(np.mean([one["auc"] for one in figures["signals"].values()]))
    rescaled = search([SIGNAL, light | {"scale": 1e-4}, BACKGROUND])
    assert rescaled.scores.fisher.to_numpy() == pytest.approx(scores.fisher, abs=1e-5)
    assert "significance" not in run.metrics["fit"] and set(run.metrics["fit"]["by_signal"]) == {"sig", "light"}
    assert {path.name for path in (run.path / "fit").glob("*.json")} == {"workspace_sig.json", "workspace_light.json"}


def test_samples_of_one_process_are_one_signal(tmp_path):
    halves = [{**SIGNAL, "name": f"part{k}", "process": "H", "files": SIGNAL["files"][k::2]} for k in (0, 1)]
    joined, whole = search([*halves, BACKGROUND], tmp_path / "run", fit={}), search([SIGNAL, BACKGROUND], fit={})
    assert joined.metrics["fit"]["significance"] == pytest.approx(whole.metrics["fit"]["significance"], rel=0.05)
    assert list(joined.metrics["models"]["fisher"]["cuts"]) == ["H"] and (joined.path / "fit/workspace.json").exists()


def test_negligible_samples_change_the_significance_negligibly(tmp_path):
    signs = np.tile([1, 1, 1, -1], 25)
    tiny = [sample(f"tiny{k}", 100, 1, w=1e-4 * signs) for k in range(5)]
    plain, more = search([SIGNAL, BACKGROUND], fit={}), search([SIGNAL, BACKGROUND, *tiny], tmp_path / "run", fit={})
    assert more.metrics["fit"]["significance"] == pytest.approx(plain.metrics["fit"]["significance"], rel=0.02)
    workspace = json.loads((more.path / "fit" / "workspace.json").read_text())
    for one in workspace["channels"][0]["samples"][2:]:
        assert min(one["data"]) >= 0 and sum(one["data"]) == pytest.approx(0.005)
        assert min(one["modifiers"][0]["data"]) > 0


@pytest.mark.parametrize("event_id", ["event", None])
def test_a_sample_with_no_events_in_a_region_has_empty_histograms_and_an_error(event_id, tmp_path):
    samples = [SIGNAL, BACKGROUND, sample("low", 200, 40, m=10.0), sample("data", 100, 100, label="data")]
    regions = REGIONS | {"none": "m > 200"}
    run = search(samples, tmp_path / "run", regions=regions, event_id=event_id, variations={"up": {"factor": 1.1}})
    with uproot.open(run.path / "fit" / "histograms.root") as file:
        assert not any(file[name].values().any() for name in ("sr/low/nominal", "sr/low/up", "none/sig/nominal"))
    assert run.metrics["regions"]["sr"]["yields"]["low"] == {"value": 0, "error": pytest.approx(0.2 * 2**0.5)}


def test_histograms_never_hold_the_scores_of_training_events(tmp_path):
    rare = sample("rare", 40, 0.4, 5.0)
    parts = search([SIGNAL, BACKGROUND, rare], event_id=None).scores.query("sample == 'rare'").part.to_numpy()
    rare["files"]["m"] = np.where(parts == "train", 60.0, 10.0)
    run = search([SIGNAL, BACKGROUND, rare], tmp_path / "run", regions=REGIONS, event_id=None)
    with uproot.open(run.path / "fit" / "histograms.root") as file:
        found, peers = (file[f"sr/{name}/nominal"].values() for name in ("rare", "main"))
    assert found == pytest.approx(0.01 * np.sum(parts == "train") * peers / peers.sum())


@pytest.mark.parametrize(
    ("names", "parameters"),
    [
        (["JESUp_2018", "JESDown_2018", "JESUp_2017", "JESDown_2017"], ["JES_2018", "JES_2017"]),
        (["pdf2Up", "pdf2Down", "pdf21Up", "pdf21Down", "pdf1Up", "pdf1Down"], ["pdf2", "pdf21", "pdf1"]),
        (
            ["muUp", "muDown", "lumiUp", "lumiDown", "background_normUp", "background_normDown"],
            ["mu_", "lumi_", "background_norm_"],
        ),
        (
            ["JET_JER__1up", "JET_JER__1down", "pileupUp", "pileupDn", "up_isr", "down_isr"],
            ["JET_JER", "pileup", "isr"],
        ),
        (["mu", "jes", "jes_up", "jes_DOWN", "staterror_all"], ["mu_", "jes", "jes_", "_staterror_all"]),
    ],
)
def test_each_pair_of_variations_is_one_parameter_of_a_valid_workspace(names, parameters, tmp_path):
    assert list(nuisance_parameters(names)) == parameters
    variations = {name: {"factor": 1.01 + 0.01 * k} for k, name in enumerate(names)}
    run = search([SIGNAL, BACKGROUND], tmp_path / "run", variations=variations, significance={"uncertainty": 0.1})
    model = pyhf.Workspace(json.loads((run.path / "fit" / "workspace.json").read_text())).model()
    assert set(model.config.parameters) == {"mu", "background_norm", "staterror_all", *parameters}


@pytest.mark.parametrize("keys", [{"rows": "Jet"}, {"level": "node"}])
def test_the_error_of_an_auc_is_that_of_a_bootstrap_over_events(keys):
    rng = np.random.default_rng(0)
    truth = np.repeat(rng.integers(2, size=(300, 1)), 20, axis=1)
    x = truth + rng.normal(size=(300, 1)) + 0.2 * rng.normal(size=(300, 20))
    events = ak.from_regular(ak.Array({"Jet_x": x, "Jet_y": truth, "event": np.arange(300)}), axis=None)
    nodes = {"particles": {"features": ["Jet_x"]}, "models": {"m": {"type": "gnn", "epochs": 3}}, "split": {"folds": 2}}
    jets = {"features": ["Jet_x"], "models": {"m": {"type": "fisher"}}}
    run = study(events, label="Jet_y", **keys | (jets if "rows" in keys else nodes))
    scores = run.scores
    aucs = [hl.metrics.auc(scores.label, scores.m, rng.poisson(size=300)[scores.entry]) for _ in range(300)]
    assert run.metrics["models"]["m"]["test"]["auc_error"] == pytest.approx(np.std(aucs), rel=0.15)


def test_a_thin_sample_is_not_taken_to_end_at_its_last_event():
    """The truth is that of a smooth background, since both samples have one shape."""
    pulls = []
    for seed in range(6):
        run = search([SIGNAL, BACKGROUND, sample("thin", 100, 1000, seed=seed)], fit={})
        fresh = [sample("fresh", 100_000, 1, shift)["files"] for shift in (1.5, 0)]
        edges = [0, *run.metrics["regions"]["all"]["edges"][1:-1], 1]
        s, b = (np.histogram(run.predict(one).score, edges)[0] / 1e5 for one in fresh)
        truth = np.linalg.norm(hl.metrics.asimov_significance(30 * s, 1100 * b))
        pulls.append((run.metrics["fit"]["significance"] - truth) / run.metrics["fit"]["significance_error"])
    assert np.abs(pulls).max() < 2.5


def expected(run, region, **parameters):
    model = pyhf.Workspace(json.loads((run.path / "fit" / "workspace.json").read_text())).model()
    values = np.array(model.config.suggested_init())
    for name, value in parameters.items():
        values[model.config.par_slice(name)] = value
    return model.expected_actualdata(values)[model.config.channel_slices[region]]


def test_the_workspace_keeps_negative_yields(tmp_path):
    signal = [SIGNAL | {"process": "H"}, sample("interference", 1000, -15, 0.5, label="signal") | {"process": "H"}]
    run = search([*signal, BACKGROUND, sample("prompt", 2000, -30)], tmp_path / "run", fit={})
    both, b = expected(run, "all", mu=1), expected(run, "all", mu=0)
    assert (both.sum(), b.sum()) == pytest.approx((85, 70))
    assert run.metrics["fit"]["significance"] == pytest.approx(
        np.linalg.norm(hl.metrics.asimov_significance(both - b, b))
    )
    with pytest.raises(hl.InputError, match="'interference' has a negative yield"):
        search([SIGNAL, signal[1] | {"process": None}, BACKGROUND])


def test_the_workspace_keeps_what_a_variation_brings_into_a_region(tmp_path):
    variations = {"mUp": {"columns": {"m": "m * 1.05"}}, "mDown": {"columns": {"m": "m * 0.95"}}}
    variations["shape"] = {"columns": {"x0": "x0 + 1"}}
    run = search(
        [SIGNAL, BACKGROUND, sample("z", 2000, 20, m=49.0)], tmp_path / "run", regions=REGIONS, variations=variations
    )
    main = BACKGROUND["files"]
    assert expected(run, "sr", mu=0, m=1).sum() == pytest.approx(20 + main.w[main.m * 1.05 > 50].sum())
    assert expected(run, "sr", mu=0, shape=-1).sum() == pytest.approx(main.w[main.m > 50].sum())


def test_only_variations_towards_the_data_explain_it():
    samples = [SIGNAL, sample("main", 30_000, 3000), sample("data", 3750, 3750, label="data")]
    for up, phrase in ((1.0, "mismodelled"), (1.3, "could explain")):
        variations = {"nUp": {"factor": up}, "nDown": {"factor": 0.7}}
        assert phrase in said(search(samples, regions=REGIONS, variations=variations))


def test_data_without_simulated_background_is_mentioned():
    samples = [SIGNAL, BACKGROUND | {"cut": "m > 50"}, sample("data", 100, 100, label="data", m=1.0)]
    assert "100 events of data, and no simulated background" in said(search(samples, regions=REGIONS))


def test_a_signal_of_two_events_decides_nothing():
    plain, more = search([SIGNAL, BACKGROUND]), search([SIGNAL, sample("two", 2, 5, -1, label="signal"), BACKGROUND])
    aucs = [run.metrics["models"]["fisher"]["test"]["auc"] for run in (plain, more)]
    assert aucs[1] == pytest.approx(aucs[0], abs=0.002) and "'two' has under 20" in str(more.metrics["warnings"])


def test_a_score_of_two_values_gets_two_bins():
    run = search([SIGNAL, BACKGROUND], fit={}, models={"tree": DecisionTreeClassifier()})
    assert len(run.metrics["regions"]["all"]["edges"]) == 3
