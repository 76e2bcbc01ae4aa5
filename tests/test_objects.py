import awkward as ak
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import norm

import heplearn as hl


def jets(n=6000):
    rng = np.random.default_rng(0)
    counts = rng.poisson(3, n)
    flavour = rng.choice([0, 4, 5], counts.sum())
    flat = {"Jet_pt": 10 + rng.exponential(40, len(flavour)), "Jet_flavour": flavour}
    flat["Jet_sv"] = rng.normal(np.select([flavour == 5, flavour == 4], [2.0, 1.0], 0.0))
    lists = {name: ak.unflatten(values, counts) for name, values in flat.items()}
    return ak.Array(
        lists | {"event": np.arange(n), "pu": rng.poisson(20, n), "Muon_pt": ak.unflatten(np.ones(n), np.ones(n, int))}
    )


def tagger(events, out=None, **keys):
    config = {
        "samples": [events],
        "rows": "Jet",
        "label": "Jet_flavour",
        "cut": "Jet_pt > 20 && pu > 12",
        "models": "linear",
    }
    return hl.train(config | keys, out, verbose=False)


def test_rows_are_jets_with_their_events_values_and_folds(tmp_path):
    events = jets()
    spectators = ["Jet_pt", "pu", {"share": "Jet_pt / Sum$(Jet_pt)"}]
    run = tagger(
        events,
        tmp_path / "run",
        signal=5,
        spectators=spectators,
        variations={"up": {"columns": {"Jet_pt": "1.5 * Jet_pt"}}},
    )
    kept, rows = (events.Jet_pt > 20) & (events.pu > 12), run.scores
    assert run.features == ["Jet_sv"]
    assert_allclose(rows.share, ak.flatten((events.Jet_pt / ak.sum(events.Jet_pt, axis=1))[kept]))
    assert_array_equal(rows["index"], ak.flatten(ak.local_index(events.Jet_pt)[kept]))
    assert_array_equal(rows.pu, events.pu[rows.entry.to_numpy()])
    assert_array_equal(rows.fold, rows.entry % 5)
    hl.load(run.path).apply(events, tmp_path / "s.root", keep="Muon_pt", chunk_size=777)
    scored = hl.read(tmp_path / "s.root")
    assert scored.passed.tolist() == kept.tolist() and scored.event.tolist() == events.event.tolist()
    assert scored.passed__up.tolist() == ((1.5 * events.Jet_pt > 20) & (events.pu > 12)).tolist()
    assert_allclose(ak.flatten(scored.score[kept]), rows.linear)
    for found, distance in zip(run.metrics["models"]["linear"]["rejection"], (2, 1), strict=True):
        expected = 1 / norm.sf(distance - norm.ppf(0.7))
        assert found["overall"]["value"] == pytest.approx(expected, abs=3 * found["overall"]["error"])
        bins = found["binned"]["Jet_pt"]
        assert np.mean(((np.array(bins["rejection"]) - expected) / bins["error"]) ** 2) < 3
    assert not run.check(events, verbose=False)["shifted"]


def test_without_an_id_an_events_jets_stay_together():
    run = tagger(jets(1500), event_id=None, rejection={"of": 4, "efficiency": 0.5})
    assert (run.scores.groupby("entry").part.nunique() == 1).all()
    assert [(own["kept"], own["other"]) for own in run.metrics["models"]["linear"]["rejection"]] == [
        ("4", "0"),
        ("4", "5"),
    ]


def test_lists_of_other_objects_and_unknown_collections_are_refused():
    with pytest.raises(hl.InputError, match="not those of the objects"):
        tagger(jets(300), features=["Muon_pt"])
    with pytest.raises(hl.InputError, match="Did you mean 'Jet'"):
        tagger(jets(300), rows="Jets")


def test_a_position_of_minus_one_from_a_column_is_no_match():
    events = ak.Array({"pt": [[1.0, 2.0], [3.0, 4.0]], "match": [1, -1]})
    assert_array_equal(hl.read(events, ["pt[match]", "pt[-1]"]), [[2, 2], [np.nan, 4]])


def test_a_flavour_tagger_on_nanoaod(data, tmp_path, monkeypatch):
    from test_docs import DOCS, yaml_blocks

    monkeypatch.chdir(data / "skhep_root")
    (config,) = [block for block in yaml_blocks(DOCS / "analysis.md") if "rows" in block]
    run = hl.train(config, tmp_path / "run", verbose=False)
    assert run.metrics["models"][run.best]["test"]["auc"] > 0.6
    events = config["samples"][0]["files"]
    assert ak.num(run.predict(events).score).tolist() == hl.read(events, "nJet").nJet.tolist()


def with_tracks(n=400):
    events, rng = jets(n), np.random.default_rng(1)
    tracks = rng.poisson(2, len(ak.flatten(events.Jet_pt)))
    for name in ("Jet_trk_ip", "trk_pt"):
        events[name] = ak.unflatten(ak.unflatten(rng.normal(size=tracks.sum()), tracks), ak.num(events.Jet_pt))
    events["Muon_hits"] = ak.unflatten(ak.unflatten(rng.normal(size=2 * n), 2), np.ones(n, int))
    return events


def test_lists_of_lists_are_reduced_and_indexed_for_each_jet():
    events = with_tracks()
    ip, pt = events.Jet_trk_ip, events.trk_pt
    expected = {
        "max(Jet_trk_ip)": ak.max(ip, axis=2),
        "Length$(trk_pt)": ak.num(pt, axis=2),
        "Jet_trk_ip[0]": ak.firsts(ip, axis=2),
        "Jet_trk_ip[:, 0]": ak.firsts(ip, axis=2),
        "Sum$(Jet_trk_ip[:2])": ak.sum(ip[:, :, :2], axis=2),
        "Jet_trk_ip[trk_pt > 0][0]": ak.firsts(ip[pt > 0], axis=2),
        "Sum$(Jet_trk_ip[(trk_pt > 0) * (trk_pt < 1)] / Jet_pt)": ak.sum(ip[(pt > 0) & (pt < 1)], axis=2)
        / events.Jet_pt,
        "Jet_trk_ip[argmax(trk_pt)]": ak.firsts(ip[ak.argsort(pt, axis=2, ascending=False)], axis=2),
        "MaxIf$(Jet_trk_ip, trk_pt > 0)": ak.fill_none(ak.max(ip[pt > 0], axis=2), 0),
        "Sum$(Sum$(Jet_trk_ip))": 0 * events.Jet_pt + ak.sum(ak.sum(ip, axis=2), axis=1),
        "Sum$(Muon_hits) + 0 * Jet_pt": 0 * events.Jet_pt + ak.sum(events.Muon_hits[:, 0], axis=1),
    }
    spectators = {f"s{i}": text for i, text in enumerate(expected)}
    run = tagger(events, cut=None, signal=5, features=["Jet_sv", "max(Jet_trk_ip)"], spectators=spectators)
    for name, text in spectators.items():
        assert_allclose(run.scores[name], ak.flatten(ak.fill_none(expected[text], np.nan)), err_msg=text)
    scored = run.predict(events, keep="max(Jet_trk_ip)", chunk_size=7)
    assert_allclose(ak.flatten(scored.score), run.scores.linear, rtol=1e-6)
    assert_allclose(ak.flatten(scored["max(Jet_trk_ip)"]), run.scores.s0)


def test_a_particles_lists_of_lists_are_reduced_for_each_particle():
    from heplearn.events.formats import open_sources
    from heplearn.events.objects import GraphReader
    from heplearn.events.select import chunks_for

    events, features = with_tracks(), {"pt": "Jet_pt", "ip": "Sum$(Jet_trk_ip)"}
    (source,) = open_sources(events)
    reader = GraphReader({"features": features, "coordinates": []}, source)
    nodes = reader.read(next(chunks_for(source, reader.expressions))).nodes
    assert_allclose(nodes[:, 1], ak.flatten(ak.sum(events.Jet_trk_ip, axis=2)), rtol=1e-6)
