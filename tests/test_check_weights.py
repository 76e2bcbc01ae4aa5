"""`check` weights the study's own events as the study did, counts events, and says when it cannot know a weight."""

import awkward as ak
import numpy as np
import pandas as pd
import pytest

import heplearn as hl
from heplearn.report.comparison import Series


def process(mean, n=1500, seed=0):
    rng = np.random.default_rng([seed, int(10 * mean) + 100])
    columns = {"x0": rng.normal(mean, size=n), "x1": rng.normal(size=n)}
    return pd.DataFrame(columns | {"w": rng.uniform(0.5, 1.5, n), "sf": np.exp(0.5 * columns["x1"])})


def train(backgrounds, out=None, **keys):
    samples = [{"name": f"b{k}", "label": "background"} | sample for k, sample in enumerate(backgrounds)]
    samples.append({"name": "s", "label": "signal", "files": process(3), "normalised": "lumi" in keys})
    config = {"samples": samples, "features": ["x0", "x1"], "weight": "w", "models": ["fisher"]}
    return hl.train(config | keys, out, verbose=False)


def check(run, events, **options):
    return run.check(events, verbose=False, **{"against": "background"} | options)


def written(folder, *frames):
    folder.mkdir(exist_ok=True)
    for k, frame in enumerate(frames):
        frame.to_parquet(folder / f"{k}.parquet")
    return [str(folder / f"{k}.parquet") for k in range(len(frames))]


DIFFERENCES = {
    "scale": {"scale": 8},
    "weight": {"weight": "w * sf"},
    "cut": {"cut": "sf > 1"},
    "xsec": {"xsec": 8000, "sum_weights": "w"},
}


@pytest.mark.parametrize("difference", DIFFERENCES)
def test_the_studys_own_backgrounds_have_not_shifted(difference, tmp_path):
    frames = process(-1), process(1)
    files, has_lumi = written(tmp_path / "here", *frames), difference == "xsec"
    backgrounds = [{"files": files[0], "normalised": has_lumi}, {"files": files[1]} | DIFFERENCES[difference]]
    run = train(backgrounds, **{"lumi": 1} if has_lumi else {})
    for events in (files, written(tmp_path / "moved", *frames), list(frames)):
        found = check(run, events)
        assert found["features"]["x0"]["distance"] < 1e-9 and found["features"]["x1"]["distance"] < 1e-9
        assert not found["shifted"]


@pytest.fixture(scope="module")
def scaled(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scaled")
    files = written(folder, process(-1), process(1))
    return train([{"files": files[0]}, {"files": files[1], "scale": 8}], folder / "run"), files


def test_check_says_how_it_weighted_and_still_finds_a_missing_process(scaled):
    run, files = scaled
    assert "'w' × 8, as in the study's sample 'b1'" in check(run, files)["weighting"][1]
    assert check(run, files[0])["shifted"] and check(run, files, weight="w")["shifted"]


def test_a_run_that_keeps_no_facts_of_its_samples_takes_them_from_its_config(scaled):
    run, files = scaled
    old = hl.load(run.path)
    del old._trained.facts["samples"]
    assert check(old, files) == check(run, files)


def test_simulation_of_unknown_scale_is_refused_and_data_is_not(scaled):
    run, files = scaled
    fresh = [process(-1, seed=1), process(1, seed=1)]
    for events in (fresh, [files[0], fresh[1]]):
        with pytest.raises(hl.InputError, match=r"no file of the study.*--against SAMPLE"):
            check(run, events)
    with pytest.raises(hl.InputError, match="mixes events of the samples 'b0', 'b1'"):
        check(run, pd.concat([process(-1), process(1)]))
    assert not check(run, fresh[1], against="b1")["shifted"]
    data = [pd.concat([process(-1, 100, seed), process(1, 800, seed)]) for seed in (2, 3)]
    assert not check(run, [one[["x0", "x1"]] for one in data])["shifted"]
    assert not check(run, [one.assign(w=1.0) for one in data])["shifted"]


def test_one_table_that_was_cut_into_samples_is_put_together_again():
    table = pd.concat([process(-1).assign(kind=0), process(1).assign(kind=1)])
    run = train([{"files": table, "cut": "kind == 0"}, {"files": table, "cut": "kind == 1", "scale": 8}])
    for against in ("background", "b1"):
        assert check(run, table, against=against)["features"]["x0"]["distance"] < 1e-9


def test_a_small_heavy_sample_is_not_lost_among_many_new_events(monkeypatch):
    monkeypatch.setattr("heplearn.study.new_events._MOST_EVENTS", 1000)
    frames = [process(-1, 30_000), process(1, 60)]
    found = check(train([{"files": frames[0]}, {"files": frames[1], "scale": 200}]), frames)
    assert found["events"]["new"] == 1000 and found["features"]["x0"]["distance"] < 0.05 and not found["shifted"]


@pytest.mark.parametrize("rows", [0, 1, 20])
def test_too_few_events_are_named_as_such(scaled, rows):
    with pytest.raises(hl.InputError, match=f"the new events are too few to compare: {rows} "):
        check(scaled[0], process(0, rows))


def jets(seed, shift=0.0, n=500):
    rng = np.random.default_rng(seed)
    counts = rng.integers(1, 12, n)
    lists = {"Jet_x": rng.normal(size=counts.sum()), "Jet_b": rng.integers(0, 2, counts.sum())}
    columns = {"nJet": counts, "met": rng.normal(shift, size=n)}
    return ak.Array(columns | {name: ak.unflatten(values, counts) for name, values in lists.items()})


def flat(events, **more):
    counts = ak.to_numpy(events.nJet)
    columns = {name: np.repeat(ak.to_numpy(events[name]), counts) for name in ("nJet", "met")}
    columns |= {name: ak.to_numpy(ak.flatten(events[name])) for name in ("Jet_x", "Jet_b")}
    return pd.DataFrame(columns).assign(**{"event": np.repeat(np.arange(len(counts)), counts)} | more)


def copied(events):
    first = flat(events).drop_duplicates("event").drop(columns="event")
    return pd.concat([first] * 6)


@pytest.mark.parametrize("form", [lambda events: events, flat, copied], ids=["lists", "flat", "copies"])
def test_rows_of_one_event_raise_no_false_alarm(form, tmp_path):
    config = {"samples": [{"files": form(jets(0))}], "label": "Jet_b", "features": ["Jet_x", "nJet", "met"]}
    config |= {"models": ["fisher"]} | ({} if form in (flat, copied) else {"rows": "Jet"})
    run = hl.train(config, tmp_path / "run", verbose=False)
    found = [run.check(form(jets(seed)), verbose=False) for seed in range(1, 5)]
    assert min(one["pvalue"] for one in found) > 0.02
    assert found[0]["independent_events"] == {"reference": 500, "new": 500}
    assert run.check(form(jets(9, shift=0.4)), verbose=False)["moved"] == ["met"]
    del run._trained.facts["samples"]  # as in format 1, which knew of no copies
    assert form is copied or run.check(form(jets(1)), verbose=False) == found[0]


def test_copies_do_not_shrink_the_errors_of_a_plot():
    values, edges = np.append(np.random.default_rng(0).normal(size=200), np.nan), np.linspace(-2, 2, 6)
    tripled = Series("", np.tile(values, 3), np.ones(603), np.tile(np.arange(201), 3))
    assert np.allclose(tripled.shape(edges), Series("", values, np.ones(201)).shape(edges))


def test_an_id_that_is_always_zero_does_not_make_one_event_of_all(scaled):
    found = check(scaled[0], process(1, seed=1).assign(event=0), against="b1")
    assert found["independent_events"]["new"] == 1500


def test_reweighting_keeps_the_rows_of_an_event_together(tmp_path, monkeypatch):
    monkeypatch.setattr("heplearn.models.reweighter.BlendClassifier", hl.TreesClassifier)
    source, reference = flat(jets(0, n=800)), flat(jets(1, n=800))
    run = hl.reweight(source, reference, tmp_path / "run", features=["Jet_x", "nJet", "met"], verbose=False)
    assert (run.scores.groupby(["sample", "id"], observed=True).fold.nunique() == 1).all()
    factors = hl.load(tmp_path / "run").predict(source).reweight
    assert factors.to_numpy() == pytest.approx(run.scores.reweight[: len(source)]) and factors.std() < 0.2
    before = run.metrics["models"]["reweight"]["before"]
    assert before["auc"] < 0.5 + 2 * before["auc_error"] and before["effective_events"] < 800
