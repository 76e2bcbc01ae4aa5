"""Variations against events that were varied by hand, and ids that are only positions."""

import awkward as ak
import numpy as np
import pandas as pd
import pytest
import uproot
from commands import STORED, succeed
from conftest import gaussians, study
from numpy.testing import assert_allclose, assert_array_equal

import heplearn as hl


def jets(n=1200, ordered_by="pt", names="Jet_{}", counts=None):
    rng = np.random.default_rng(0)
    counts = rng.poisson(3, n) + 1 if counts is None else counts
    label = rng.permutation(n) % 2
    flat = {"pt": 20 + rng.exponential(30, counts.sum()), "smear": rng.normal(1, 0.2, counts.sum())}
    flat |= {"btag": rng.normal(np.repeat(label, counts)), "flavour": rng.integers(0, 2, counts.sum())}
    lists = {name: ak.unflatten(values, counts) for name, values in flat.items()}
    order = ak.argsort(lists[ordered_by], ascending=False)
    columns = {names.format(name): values[order] for name, values in lists.items()}
    columns |= {
        "tagged": rng.integers(0, counts),
        "Muon_jetIdx": ak.unflatten(rng.integers(-1, counts), np.ones(n, int)),
    }
    columns |= {"Muon_pt": ak.unflatten(rng.random(counts.sum()), counts[::-1])}
    return ak.Array(columns | {"event": rng.permutation(n), "label": label})


def passed_under(events, cut, varied):
    variations = {"v": {"columns": varied}}
    run = study(events, features=[f"Sum$(`{next(iter(varied))}`)"], variations=variations)
    whole, pieces = (run.predict(events, cut=cut, chunk_size=size).passed__v for size in (None, 301))
    assert_array_equal(whole, pieces)
    return whole


@pytest.mark.parametrize("names", ["Jet_{}", "Jet.{}", "{}"])
def test_a_collection_follows_its_varied_order(names):
    events = jets(names=names)
    pt, smear, btag = (names.format(name) for name in ("pt", "smear", "btag"))
    leading = ak.argmax(events[pt] * events[smear], axis=1, keepdims=True)
    passed = passed_under(events, f"{btag}[0] > 0.5 && Muon_pt[0] > 0.5", {pt: f"{pt} * {smear}"})
    assert_array_equal(passed, (events[btag][leading][:, 0] > 0.5) & (events.Muon_pt[:, 0] > 0.5))


def test_a_collection_of_fixed_length_moves_alone():
    events = jets(counts=np.full(1200, 2))
    leading = ak.argmax(events.Jet_pt * events.Jet_smear, axis=1, keepdims=True)
    passed = passed_under(events, "Jet_btag[0] > Muon_pt[0]", {"Jet_pt": "Jet_pt * Jet_smear"})
    assert_array_equal(passed, events.Jet_btag[leading][:, 0] > events.Muon_pt[:, 0])


def test_positions_still_point_at_their_jet():
    events, varied = jets(), {"Jet_pt": "Jet_pt * Jet_smear"}
    its_tag = events.Jet_btag[ak.singletons(events.tagged)][:, 0]
    assert_array_equal(passed_under(events, "Jet_btag[tagged] > 0.5", varied), its_tag > 0.5)
    leading = ak.argmax(events.Jet_pt * events.Jet_smear, axis=1)
    assert_array_equal(passed_under(events, "Muon_jetIdx[0] == 0", varied), events.Muon_jetIdx[:, 0] == leading)


def test_only_the_column_that_orders_a_collection_reorders_it():
    events = jets(ordered_by="btag")
    passed = passed_under(events, "Jet_pt[0] > 50", {"Jet_pt": "Jet_pt * Jet_smear"})
    assert_array_equal(passed, (events.Jet_pt * events.Jet_smear)[:, 0] > 50)
    passed = passed_under(events, "Jet_pt[0] > 50", {"Jet_btag": "Jet_btag * Jet_smear"})
    first = ak.argmax(events.Jet_btag * events.Jet_smear, axis=1, keepdims=True)
    assert_array_equal(passed, events.Jet_pt[first][:, 0] > 50)


@pytest.mark.parametrize("ordered_by", ["pt", "btag"])
def test_one_event_alone_is_varied_as_among_many(ordered_by):
    events, column = jets(ordered_by=ordered_by), f"Jet_{ordered_by}"
    variations = {name: {"columns": {name: f"{name} * Jet_smear"}} for name in {"Jet_pt", column}}
    features = ["Jet_flavour[0]", "Sum$(Jet_btag)"] + ["Jet_pt[0]"] * (ordered_by != "pt")
    run = study(events, features=features, variations=variations)
    together = run.predict(events[:300])
    assert (together[f"score__{column}"] != together.score).any()
    assert_allclose(pd.concat(run.predict(events[i : i + 1]) for i in range(15)), together[:15], rtol=1e-6)


def test_scores_of_jets_line_up_with_the_stored_order():
    events = jets()
    keys = {"rows": "Jet", "label": "Jet_flavour", "cut": "Jet_pt > 40", "features": ["Jet_pt / Jet_pt[0]", "Jet_btag"]}
    run = study(events, variations={"v": {"columns": {"Jet_pt": "Jet_pt * Jet_smear"}}}, **keys)
    pt = events.Jet_pt * events.Jet_smear
    order = ak.argsort(pt, ascending=False)
    by_hand = ak.Array({"event": events.event, "Jet_pt": pt[order], "Jet_btag": events.Jet_btag[order]})
    scored = run.predict(events)
    assert scored.passed__v.tolist() == (pt > 40).tolist()
    assert_allclose(ak.flatten(scored.score__v[order]), ak.flatten(run.predict(by_hand, nominal=True).score), rtol=1e-6)


def test_a_variation_of_some_samples_moves_only_their_events(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    frame = gaussians(600).assign(event=np.arange(600)[::-1])
    for name, rows in {"sig": frame.label == 1, "bkg": frame.label == 0, "copy": frame.label == 0, "data": ...}.items():
        (frame if rows is ... else frame[rows]).drop(columns="label").to_parquet(f"{name}.parquet")
    samples = [
        {"name": "sig", "label": "signal", "files": "sig.parquet"},
        {"name": "high", "label": "background", "files": "bkg.parquet", "cut": "x1 > 0"},
        {"name": "low", "label": "background", "files": "bkg.parquet", "cut": "x1 <= 0"},
        {"name": "data", "role": "data", "files": "data.parquet"},
    ]
    up = {"columns": {"x0": "x0 + 1"}}
    config = {"samples": samples, "models": ["fisher"], "variations": {"some": up | {"samples": "high"}, "all": up}}
    run = hl.train(config, verbose=False)
    scored = run.predict(["sig.parquet", "bkg.parquet", "data.parquet"], keep="x1")
    is_high = (scored.x1 > 0) & (scored.index // 300 == 1)
    assert_array_equal(scored.score__some, np.where(is_high, scored.score__all, scored.score))
    assert_array_equal(scored.score__all != scored.score, scored.index < 600)
    with pytest.warns(UserWarning, match="Left out variation 'some'.*--sample"):
        assert "score__some" not in run.predict("copy.parquet")
    named = run.predict("copy.parquet", sample="high", keep="x1")
    assert_array_equal(named.score__some, np.where(named.x1 > 0, named.score__all, named.score))
    assert_array_equal(run.predict("copy.parquet", sample="sig").score__some, named.score)


def test_apply_takes_several_models(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run = STORED
    succeed(f"apply {run}/binary {run}/events.parquet -o out.csv --model trees --model fisher --nominal")
    for name in ("trees", "fisher"):
        expected = hl.load(f"{run}/binary").predict(f"{run}/events.parquet", name).score
        assert_allclose(hl.read("out.csv")[f"score_{name}"], expected)


@pytest.mark.parametrize("event_id", ["Entry$", "event"])
def test_a_skim_or_a_reordered_copy_gets_the_held_out_scores(event_id):
    def numbered(frame):
        return frame.reset_index(drop=True).assign(event=np.arange(len(frame)))

    frame = numbered(gaussians(1000))
    run = study(frame, event_id=event_id, features=["x0", "x1"], variations={"up": {"columns": {"x0": "x0 + 0.5"}}})
    whole = run.predict(frame)
    assert_array_equal(run.scores.fold, np.arange(1000) % 5)
    assert_allclose(whole.score, run.scores.fisher)
    for rows in (np.arange(1, 1000), np.random.default_rng(0).permutation(1000)):
        scored = run.predict(numbered(frame.iloc[rows]))
        assert_array_equal(scored[["score", "score__up"]], whole[["score", "score__up"]].iloc[rows])
    assert run.check(numbered(frame.iloc[rows]), verbose=False)["scores"]["score"]["distance"] < 1e-9


def test_with_entry_numbers_a_new_events_score_does_not_depend_on_those_before_it():
    run, new = study(gaussians(500), event_id="Entry$"), gaussians(100, seed=1)
    assert_array_equal(run.predict(new[1:]).score, run.predict(new).score[1:])


def test_rows_with_equal_features_keep_the_folds_of_their_entries():
    frame = gaussians(1000).round()
    run = study(frame, event_id="Entry$")
    assert_allclose(run.predict(frame).score, run.scores.fisher)


@pytest.mark.parametrize(
    ("event_id", "kept", "is_renumbered", "refusal"),
    [
        ("Entry$", slice(None), False, "only a position"),
        (None, slice(None), False, "needs an `event_id`"),
        ("event", slice(1, None), True, "only counts the rows"),
        ("event", np.arange(1000) != 700, True, "only counts the rows"),
        ("event", slice(1, None), False, None),
        ("event", slice(None, -1), False, None),
    ],
)
def test_another_tree_needs_ids_that_name_events(event_id, kept, is_renumbered, refusal, tmp_path):
    frame = gaussians(1000).assign(event=np.arange(1000))
    other = frame[kept].assign(x0=lambda rows: rows.x0 * np.float32(1.1), x1=lambda rows: rows.x1 + np.float32(1))
    other = other.assign(event=np.arange(len(other))) if is_renumbered else other
    with uproot.recreate(tmp_path / "a.root") as file:
        for name, table in {"Events": frame, "Up": other}.items():
            file.mktree(name, dict(table.dtypes)).extend({key: table[key].to_numpy() for key in table})
    events, keys = f"{tmp_path}/a.root:Events", {"event_id": event_id, "variations": {"up": {"tree": "Up"}}}
    if refusal:
        with pytest.raises(hl.InputError, match=refusal):
            study(events, **keys)
    else:
        run = study(events, **keys)
        assert_array_equal(run.predict(events).score__up[kept], run.predict(other, nominal=True).score)


def test_ids_as_text_are_exact_and_ids_that_were_float32_are_refused():
    frame = gaussians(300)
    ids = 2**60 + np.random.default_rng(0).permutation(300)
    assert_array_equal(study(frame.assign(event=pd.Series(map(str, ids))), event_id="event").scores.id, ids)
    with pytest.raises(hl.InputError, match="once float32"):
        study(frame.assign(event=np.float32(10**8 + 97 * np.arange(300)).astype(float)), event_id="event")


@pytest.mark.parametrize("names", ["Jet_{}", "{}_jet", "{}"])
def test_other_lists_of_the_same_fixed_length_stay_in_place(names):
    events = jets(names=names, counts=np.full(1200, 2))
    pt, smear, btag = (names.format(name) for name in ("pt", "smear", "btag"))
    events["PSWeight"] = np.tile([1.2, 0.8], (1200, 1))
    leading = ak.argmax(events[pt] * events[smear], axis=1, keepdims=True)
    passed = passed_under(events, f"{btag}[0] > 0 && PSWeight[0] > 1", {pt: f"{pt} * {smear}"})
    assert_array_equal(passed, events[btag][leading][:, 0] > 0)


@pytest.mark.parametrize(
    "position", ["tagged >= 0 ? tagged : 0", "int(tagged)", "min(max(tagged, 0), len(Jet_pt) - 1)"]
)
def test_a_guarded_or_cast_position_follows_its_jet(position):
    events = jets()
    passed = passed_under(events, f"Jet_btag[{position}] > 0.5", {"Jet_pt": "Jet_pt * Jet_smear"})
    assert_array_equal(passed, events.Jet_btag[ak.singletons(events.tagged)][:, 0] > 0.5)


def test_a_position_that_cannot_follow_its_jet_is_refused():
    events = jets()
    events["bIdx"] = events.tagged + 1
    with pytest.raises(hl.InputError, match="computed from bIdx cannot follow"):
        passed_under(events, "Jet_btag[bIdx - 1] > 0.5", {"Jet_pt": "Jet_pt * Jet_smear"})


def test_stored_positions_of_selected_jets_take_the_varied_order():
    events = jets()
    events["good"] = ak.local_index(events.Jet_pt)[events.Jet_btag > 0]
    passed = passed_under(events, "Jet_pt[good][1] > 40", {"Jet_pt": "Jet_pt * Jet_smear"})
    assert_array_equal(passed, ak.sum((events.Jet_pt * events.Jet_smear)[events.good] > 40, axis=1) > 1)


def test_another_tree_has_the_same_tree_of_its_friends(tmp_path):
    frame = gaussians(400).assign(event=np.random.default_rng(0).permutation(400))
    up = frame[:0:-1].assign(x1=lambda rows: rows.x1 + np.float32(1))
    both, nominal = {"Events": frame, "Up": up}, {"Events": frame}
    for stem, tables, keys in ("a", both, ["x0", "label"]), ("b", both, ["x1"]), ("c", nominal, ["x1"]):
        with uproot.recreate(tmp_path / f"{stem}.root") as file:
            for name, table in tables.items():
                columns = {key: table[key].to_numpy() for key in ("event", *keys)}
                file.mktree(name, {key: values.dtype for key, values in columns.items()}).extend(columns)
    files, friend, partial = (f"{tmp_path}/{stem}.root:Events" for stem in "abc")
    config = {"features": ["x0", "x1"], "label": "label", "models": "fisher", "variations": {"up": {"tree": "Up"}}}
    run = hl.train(config | {"samples": [{"files": files, "friends": friend}]}, verbose=False)
    assert_array_equal(run.predict(files, friends=friend).score__up[1:], run.predict(up, nominal=True).score[::-1])
    with pytest.raises(hl.InputError, match=r"friend was left out.*no tree 'Up'"):
        hl.train(config | {"samples": [{"files": files, "friends": partial}]}, verbose=False)


@pytest.mark.parametrize("features", [["x0"], ["x0", "x1"], ["x0", "x1", "x0 * x1", "x0 > 0", "x0 + x1", "x1 * x1"]])
def test_a_skim_saved_with_six_digits_gets_the_held_out_scores(features, tmp_path):
    frame = gaussians(1000)
    run = study(frame, event_id="Entry$", features=features)
    frame[1:].to_csv(tmp_path / "skim.csv", index=False, float_format="%.6g")
    assert np.isclose(run.predict(tmp_path / "skim.csv").score, run.scores.fisher[1:], atol=1e-5).mean() > 0.93
