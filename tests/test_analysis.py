import json

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pyhf
import pytest
import uproot
from conftest import command, gaussians
from numpy.testing import assert_allclose, assert_array_equal

import heplearn as hl
from heplearn.events.source import Source
from heplearn.run.config import load_config
from heplearn.run.trained import StoredModel
from heplearn.study.loading import load_events
from heplearn.study.log import Log
from heplearn.study.training_weights import training_weights


def process(n, shift, seed):
    rng = np.random.default_rng(seed)
    x0, x1, m = rng.normal(shift, 1, n).astype("f4"), rng.normal(shift, 1, n).astype("f4"), rng.uniform(0, 100, n)
    w = rng.choice([2.0, -1.0], n, p=[0.9, 0.1])
    return pd.DataFrame(
        {"event": rng.permutation(n) + seed * 10**6, "x0": x0, "x1": x1, "m": m, "w": w, "x0_up": x0 + 0.3}
    )


SIGNAL, BACKGROUND = process(3000, 1, 1), process(6000, 0, 2)
DATA = process(1500, 0.1, 3).drop(columns=["w", "x0_up"])
REGIONS = {"sr": "m > 50", "cr": {"cut": "m < 40", "control": True}}


def analysis(out=None, signal=SIGNAL, background=BACKGROUND, data=None, unblind=False, **keys):
    samples = [
        {"label": "signal", "files": signal, "scale": 0.01},
        {"label": "background", "files": background, "scale": 0.1},
    ]
    samples += [] if data is None else [{"role": "data", "files": data}]
    config = {"samples": samples, "weight": "w", "features": ["x0", "x1"], "models": ["fisher"]}
    return hl.train(config | keys, out, unblind=unblind, verbose=False)


def histograms(run):
    with uproot.open(run.path / "fit" / "histograms.root") as file:
        return {
            name: (*own.to_numpy(), own.variances()) for name, own in file.items(cycle=False, filter_classname="TH1D")
        }


def write_root(path, **trees):
    with uproot.recreate(path) as file:
        for name, frame in trees.items():
            file.mktree(name, dict(frame.dtypes)).extend({key: own.to_numpy() for key, own in frame.items()})


def test_the_sum_of_weights_covers_exactly_the_files_read(tmp_path):
    for i, (frame, sums) in enumerate([(BACKGROUND, [4000.0, 6000.0]), (BACKGROUND[:50].assign(m=-1.0), [30_000.0])]):
        write_root(tmp_path / f"b{i}.root", Events=frame, Runs=pd.DataFrame({"genEventSumw": sums}))

    def yields(files, total):
        samples = [{"label": "signal", "files": SIGNAL, "xsec": 0.5, "sum_weights": 1e4, "scale": 2}]
        samples += [{"label": "background", "files": f"{tmp_path}/{files}:Events", "xsec": 3, "sum_weights": total}]
        return [
            own["sum_weights"] for own in analysis(samples=samples, lumi=140, cut="m >= 0").metrics["samples"].values()
        ]

    expected = BACKGROUND.w.sum() * 3 * 140
    assert_allclose(yields("b*.root", "Runs:genEventSumw"), [SIGNAL.w.sum() * 2 * 0.5 * 140 / 1e4, expected / 40_000])
    assert_allclose(yields("b0.root", "Runs:genEventSumw")[1], expected / 10_000)
    for i, frame in enumerate([BACKGROUND, BACKGROUND[:50].assign(m=-1.0)]):
        write_root(tmp_path / f"whole{i}.root", Events=frame)
    assert_allclose(yields("whole*.root", "w")[1], expected / (BACKGROUND.w.sum() + BACKGROUND.w[:50].sum()))


@pytest.mark.parametrize(
    ("sample", "keys", "message"),
    [
        ({"xsec": 1}, {"lumi": 1}, "`xsec` and `sum_weights` go together"),
        ({"xsec": 1, "sum_weights": 5}, {}, "`lumi` and"),
        ({"xsec": 1, "sum_weights": "SumW"}, {"lumi": 1}, "seems to be a total already"),
        ({}, {"variations": {"a": {"columns": {"m": "2 * m"}}}}, "which no feature, cut, region or weight uses"),
        ({}, {"variations": {"a": {"columns": {"x0": "x0_upp"}}}}, "variation 'a'.*Did you mean 'x0_up'"),
        ({}, {"variations": {"a": {"tree": "Other"}}}, "no tree 'Other'"),
        ({}, {"variations": {"a": {"factor": 2, "samples": "sgnal"}}}, "Did you mean 'signal'"),
        ({}, {"blind": "scor > 0.5"}, "Did you mean 'score'"),
    ],
)
def test_faults_are_named_before_training(sample, keys, message, monkeypatch):
    monkeypatch.setattr(hl.FisherDiscriminant, "learn", None)
    samples = [
        {"label": "signal", "files": SIGNAL.assign(SumW=99.0), **sample},
        {"label": "background", "files": BACKGROUND, "normalised": True},
    ]
    with pytest.raises(hl.InputError, match=message):
        analysis(samples=samples, **keys)


def test_friends_add_columns_and_must_line_up(tmp_path):
    frame = gaussians(600).assign(event=np.arange(600))
    for i, part in enumerate((frame[:250], frame[250:])):
        part.drop(columns="x1").to_parquet(tmp_path / f"main{i}.parquet")
        part[["event", "x1"]].assign(x0=7.0).to_csv(tmp_path / f"more{i}.csv", index=False)

    def train(friends):
        sample = {"files": f"{tmp_path}/main*.parquet", "friends": {"extra": friends}}
        return hl.train(
            {
                "samples": [sample],
                "label": "label",
                "spectators": ["x1", "extra.x0"],
                "features": ["x0", "x1"],
                "models": "fisher",
            },
            verbose=False,
        )

    run = train(f"{tmp_path}/more*.csv")
    assert_allclose(run.scores.x1, frame.x1, rtol=1e-6)
    assert (run.scores["extra.x0"] == 7).all()
    scored = run.predict(f"{tmp_path}/main*.parquet", friends=f"{tmp_path}/more*.csv", chunk_size=64)
    assert_allclose(scored.score, run.scores.fisher)
    frame[250:][::-1].to_csv(tmp_path / "reversed.csv")
    for second, message in [
        (["reversed.csv"], "at entry 0, event is 250 and 599"),
        (["more0.csv"], "350 and 250 entries"),
        ([], "2 files, but 1"),
    ]:
        with pytest.raises(hl.InputError, match=message):
            train([tmp_path / name for name in ("more0.csv", *second)])


def test_histograms_hold_held_out_scores_with_their_weights_under_each_variation(tmp_path):
    variations = {"xUp": {"columns": {"x0": "x0_up"}}, "xDown": {"columns": {"x0": "x0 - 0.3"}}}
    variations |= {"sf": {"factor": "1 + m / 100", "samples": "background"}, "flat": {"weight": 1}}
    run = analysis(tmp_path / "run", cut="x0 > -0.5", regions=REGIONS, variations=variations)
    found, b = histograms(run), BACKGROUND
    varied = {
        "nominal": b,
        "xUp": b.assign(x0=b.x0_up),
        "sf": b.assign(w=b.w * (1 + b.m / 100)),
        "flat": b.assign(w=1.0),
    }
    for name, frame in varied.items():
        frame, (sums, edges, squares) = frame.query("x0 > -0.5 and m > 50"), found[f"sr/background/{name}"]
        score = run.predict(frame, nominal=True).score.clip(edges[0], edges[-1])
        assert_allclose(sums, np.histogram(score, edges, weights=0.1 * frame.w)[0])
        assert_allclose(squares, np.histogram(score, edges, weights=(0.1 * frame.w) ** 2)[0])
    assert "sr/signal/sf" not in found and all((own[0] >= 0).all() for own in found.values())
    sums, edges, squares = found["sr/background/nominal"]
    assert len(edges) > 5 and (sums**2 / squares >= 10).all()
    moved = run.metrics["regions"]["sr"]["variations"]["xUp"]["background"]
    assert moved["yield_change"] == pytest.approx(found["sr/background/xUp"][0].sum() / sums.sum() - 1)
    model = pyhf.Workspace(json.loads((run.path / "fit" / "workspace.json").read_text())).model()
    for name, pull, variation in (("x", 1, "xUp"), ("x", -1, "xDown"), ("sf", 1, "sf")):
        values = np.array(model.config.suggested_init())
        values[model.config.poi_index], values[model.config.par_slice(name)] = 0, pull
        expected = model.expected_actualdata(values)[model.config.channel_slices["sr"]]
        assert_allclose(expected, found[f"sr/background/{variation}"][0], rtol=1e-6)

    scored = hl.load(run.path).predict(b)
    assert_array_equal(scored.score__xUp, run.predict(varied["xUp"], nominal=True).score)
    assert_array_equal(scored.passed__xUp, b.x0_up > -0.5)
    assert_array_equal(scored.score__sf, scored.score)
    with pytest.warns(UserWarning, match="Left out variation 'xUp'"):
        assert "score__xUp" not in run.predict(DATA)


def test_without_folds_test_events_are_scaled_to_the_full_yields(tmp_path):
    run = analysis(
        tmp_path / "run",
        event_id=None,
        cut="x0 > 0",
        regions=REGIONS,
        variations={"up": {"columns": {"x0": "x0_up"}}},
        spectators="m",
    )
    found, test = histograms(run), run.scores.query("part == 'test' and label == 0 and m > 50")
    sums, edges, squares = found["sr/background/nominal"]
    factor = 0.1 * BACKGROUND.query("x0 > 0 and m > 50").w.sum() / test.weight.sum()
    assert_allclose(sums, np.histogram(test.fisher.clip(edges[0], edges[-1]), edges, weights=factor * test.weight)[0])
    assert_allclose(squares.sum(), np.sum((factor * test.weight) ** 2))
    assert_allclose(found["sr/background/up"][0].sum(), 0.1 * BACKGROUND.query("x0_up > 0 and m > 50").w.sum())


def test_another_tree_follows_the_nominal_folds(tmp_path):
    shifted = BACKGROUND.assign(x0=BACKGROUND.x0_up)[100:].sample(frac=1, random_state=0)
    write_root(tmp_path / "b.root", Events=BACKGROUND[:-20], Shifted=shifted)
    run = analysis(
        tmp_path / "run",
        background=f"{tmp_path}/b.root:Events",
        variations={"s": {"tree": "Shifted", "samples": "background"}},
    )
    assert_allclose(histograms(run)["all/background/s"][0].sum(), 0.1 * shifted.w.sum())
    with pytest.warns(UserWarning, match="20 events of 's' have no nominal row"):
        scored = run.predict(f"{tmp_path}/b.root:Events", chunk_size=700)
    assert scored.score__s[:100].isna().all()
    assert_array_equal(scored.score__s[100:], run.predict(shifted.sort_index()[:-20], nominal=True).score)


def test_twenty_variations_are_read_once_and_weights_cost_no_scoring(monkeypatch):
    def cost(variations):
        counts, chunks, score = [0, 0], Source.chunks, StoredModel.score
        with monkeypatch.context() as patch:
            patch.setattr(Source, "chunks", lambda *args: counts.__setitem__(0, counts[0] + 1) or chunks(*args))
            patch.setattr(
                StoredModel,
                "score",
                lambda own, x, *args: counts.__setitem__(1, counts[1] + len(x)) or score(own, x, *args),
            )
            analysis(fit={}, variations=variations).predict(SIGNAL)
        return counts

    reads, scored = cost({})
    assert cost({f"w{i}": {"factor": f"1 + {i} * m"} for i in range(20)}) == [reads, scored]
    assert cost({f"x{i}": {"columns": {"x0": f"x0 + {i}"}} for i in range(20)}) == [reads, 21 * scored]


@pytest.mark.parametrize("uncertainty", [0.0, 0.02])
def test_pyhf_finds_our_significance_for_a_counting_experiment(uncertainty, tmp_path):
    big = process(200_000, 0, 2).assign(w=0.05)
    run = analysis(tmp_path / "run", background=big, fit={"bins": 1}, significance={"uncertainty": uncertainty})
    workspace = pyhf.Workspace(json.loads((run.path / "fit" / "workspace.json").read_text()))
    model = workspace.model()
    p = pyhf.infer.hypotest(0, model.expected_data(model.config.suggested_init()), model, test_stat="q0")
    ours = run.metrics["models"]["fisher"]["cuts"]["signal"]["significance_without_cut"]
    assert p == pytest.approx(pyhf.tensorlib.normal_cdf(-ours), rel=0.04)
    assert run.metrics["fit"]["significance"] == pytest.approx(
        hl.metrics.asimov_significance(0.01 * SIGNAL.w.sum(), 1000)
    )


def test_the_error_of_the_binned_significance_is_its_spread_over_simulations():
    run, rng = analysis(fit={"bins": 4}), np.random.default_rng(0)
    scores, found = run.scores, []
    place = np.digitize(scores.fisher, run.metrics["regions"]["all"]["edges"][1:-1])
    for _ in range(1000):
        w = scores.weight * rng.poisson(1, len(scores))
        s, b = (np.bincount(place, w * (scores.label == k)) for k in (1, 0))
        found.append(np.sqrt(2 * np.sum((s + b) * np.log1p(s / b) - s)))
    assert run.metrics["fit"]["significance"] == pytest.approx(np.mean(found), rel=0.02)
    assert run.metrics["fit"]["significance_error"] == pytest.approx(np.std(found), rel=0.1)


def stored_content(run):
    files = {
        path.relative_to(run.path): path.read_bytes()
        for path in run.path.rglob("*")
        if path.suffix in (".pdf", ".json")
    }
    metrics = json.loads(files.pop(next(name for name in files if name.name == "metrics.json")))
    provenance = json.loads(files.pop(next(name for name in files if name.name == "provenance.json")))
    metrics["models"]["fisher"]["seconds"] = 0
    arrays = [array.tobytes() for path in sorted(run.path.rglob("*.npz")) for array in dict(np.load(path)).values()]
    sums = {name: own[0].tolist() for name, own in histograms(run).items()}
    return files, metrics, provenance["inputs"], arrays, sums, pq.read_table(run.path / "scores.parquet")


@pytest.mark.filterwarnings("ignore::ResourceWarning")
def test_nothing_in_a_blind_run_or_its_checks_depends_on_hidden_data(tmp_path):
    keys = {
        "regions": {"sr": "m > 50", "cr": {"cut": "m < 60", "control": True}},
        "blind": "score > 0.6",
        "spectators": "m",
    }
    run = analysis(tmp_path / "a", data=DATA, **keys)
    is_seen = (DATA.m <= 50) & (run.predict(DATA).score <= 0.6)
    other = analysis(tmp_path / "b", data=DATA[is_seen], **keys)
    assert stored_content(run) == stored_content(other)
    regions, b = run.metrics["regions"], run.scores.query("label == 0 and m <= 50 and fisher <= 0.6")
    assert (regions["sr"]["data"], regions["cr"]["data"]) == (None, is_seen.sum())
    assert regions["cr"]["yields"]["background"]["value"] == pytest.approx(b.weight.sum())
    assert "data" not in set(run.scores["sample"]) and run.metrics["fit"]["channels"] == ["sr", "cr"]

    checks = [hl.load(run.path).check(data, against="background", verbose=False) for data in (DATA, DATA[is_seen])]
    assert checks[0] == checks[1] and checks[0]["events"] == {"reference": len(b), "new": is_seen.sum()}
    assert run.check(DATA, unblind=True, verbose=False)["events"]["new"] == len(DATA)


def test_reweighting_leaves_out_what_a_run_or_an_expression_hides(tmp_path):
    run = analysis(tmp_path / "run", data=DATA, regions=REGIONS)
    for blinding in ({"blind_as": run.path}, {"blind": "m >= 40"}):
        found = hl.reweight(
            BACKGROUND[:1000], DATA, source_weight="1", features=["x0"], spectators=["m"], verbose=False, **blinding
        )
        assert found.scores.m.max() < 40 and found.metrics["samples"]["reference"]["events"] == (DATA.m < 40).sum()


def test_data_is_hidden_by_default_and_must_have_every_feature(tmp_path):
    run = analysis(tmp_path / "run", data=DATA)
    assert run.metrics["blind"] and not any("data" in name for name in histograms(run))
    with pytest.raises(hl.InputError, match="blind everywhere"):
        run.check(DATA)
    assert analysis(data=DATA, unblind=True).metrics["regions"]["all"]["data"] == len(DATA)
    assert analysis(data=DATA, features=None).features == ["x0", "x1", "m"]
    with pytest.raises(hl.InputError, match="no column 'x0_up'"):
        analysis(data=DATA, features=["x0_up"])
    DATA.to_csv(tmp_path / "d.csv")
    assert command("check", run.path, tmp_path / "d.csv", "--unblind", "-o", tmp_path / "c").returncode in (0, 3)


def test_overlapping_regions_are_not_fitted_together():
    metrics = analysis(regions={"wide": "m > 20", "narrow": "m > 60", "low": "m < 20", "empty": "m > 200"}).metrics
    assert metrics["fit"]["channels"] == ["wide", "low"] and "'narrow' shares events with 'wide'" in str(
        metrics["warnings"]
    )


def test_training_weights_change_what_is_learnt_and_no_yield():
    plain, tilted = analysis(), analysis(train_weight="w * (x1 > 0 ? 10 : x1 > -1)")
    assert tilted.metrics["samples"] == plain.metrics["samples"]
    assert_array_equal(tilted.scores.weight, plain.scores.weight)
    same = analysis(weight="w * (x1 > 0 ? 10 : x1 > -1)")
    assert (
        np.abs(tilted.scores.fisher - same.scores.fisher).mean()
        < 0.01
        < np.abs(tilted.scores.fisher - plain.scores.fisher).mean()
    )


def weights_for(samples, **keys):
    config, folder = load_config({"samples": samples, "features": "x", **keys})
    events = load_events(config, folder, Log())
    return events, training_weights(events, np.arange(len(events)), config)(events)


def test_signals_get_equal_shares_and_flattening_gives_every_class_one_flat_distribution():
    rng = np.random.default_rng(0)
    frames = [
        {"x": rng.exponential(scale, 40_000) % 3, "eta": rng.normal(0, 1 + scale, 40_000) % 2} for scale in (1, 2, 4)
    ]
    samples = [
        {"files": own, "label": label, "scale": scale}
        for own, label, scale in zip(frames, "bss", (1, 1e-3, 5), strict=True)
    ]
    events, w = weights_for(samples, balance="signals")
    assert w[events.sample == 1].sum() == pytest.approx(w[events.sample == 2].sum())
    events, w = weights_for(samples, flatten=["x", "eta"])
    for k in (0, 1):
        shares = (
            np.histogram(events.x[events.y == k, 0], 6, (0, 3), weights=w[events.y == k])[0] / w[events.y == k].sum()
        )
        assert_allclose(shares, 1 / 6, rtol=0.08)
