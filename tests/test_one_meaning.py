"""An expression has one meaning, in every role and every command, sentinels included.

A new kind of expression or variation joins by one line in QUANTITIES, CUTS or VARIATIONS. Each has its meaning in
plain NumPy beside it, on `Known`, where what is missing is NaN.
"""

from functools import cache, partial
from unittest import mock

import awkward as ak
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import heplearn as hl

N = 1500
MISSING = [-999, -99.9, 16777216]


def simulated():
    rng = np.random.default_rng(0)
    label, counts = rng.permutation(N) % 2, rng.poisson(3, N)

    def holed(values, *stand_ins):
        return np.where(rng.random(len(values)) < 0.3, rng.choice(stand_ins, len(values)), values).astype(values.dtype)

    def per_jet(values):
        return ak.unflatten(values, counts)

    pt = ak.sort(per_jet(15 + rng.exponential(25 + 10 * np.repeat(label, counts))), ascending=False)
    return {
        "event": rng.permutation(N) + 5000,
        "label": label,
        "w": rng.uniform(0.5, 1.5, N),
        "x": rng.normal(label),
        "mass": holed(rng.normal(100 + 20 * label, 20), -999, -999, -999.00001),
        "iso": holed(rng.normal(label).astype("f4"), -99.9),
        "hits": holed(rng.integers(0, 2 * 10**7, N), 16777216, 16777217),
        "n": rng.integers(0, 4, N),
        "Jet_pt": pt,
        "Jet_smear": per_jet(rng.normal(1, 0.2, counts.sum())),
        "Jet_eta": per_jet(rng.normal(0, 2, counts.sum())),
        "Jet_btag": per_jet(holed(rng.random(counts.sum()), -999)),
        "Jet_isGood": per_jet(rng.integers(0, 2, counts.sum()).astype("i4")),
        "Muon_jetIdx": ak.unflatten(np.floor(rng.random(N) * (counts + 1)).astype("i4") - 1, np.ones(N, int)),
    }


STORED = simulated()
EVENTS = ak.Array(STORED)


class Known:
    """The events, with NaN for what is missing and some columns changed. Jets are ordered by their pT."""

    def __init__(self, **changed):
        columns = dict(STORED)
        for name, sentinel in (("mass", -999), ("iso", np.float32(-99.9)), ("hits", 16777216), ("Jet_btag", -999)):
            columns[name] = np.where(STORED[name] == sentinel, np.nan, STORED[name] * np.float64(1))
        vars(self).update(columns | changed)
        muon = ak.mask(self.Muon_jetIdx, self.Muon_jetIdx >= 0)
        self.muon_jet_eta = element(self.Jet_eta[muon], 0)
        order = ak.argsort(self.Jet_pt, ascending=False)
        vars(self).update({name: values[order] for name, values in vars(self).items() if name.startswith("Jet_")})


def element(lists, i):
    return ak.to_numpy(ak.fill_none(ak.pad_none(lists, i + 1)[:, i], np.nan))


def total(lists):
    return ak.to_numpy(ak.sum(lists, axis=1))


QUANTITIES = {
    "mass * 1": lambda e: e.mass,
    "mass / 2 + x": lambda e: e.mass / 2 + e.x,
    "abs(iso)": lambda e: np.abs(e.iso),
    "hits / 1e7": lambda e: e.hits / 1e7,
    "n - 1000": lambda e: e.n - 1000,
    "Alt$(mass, 90)": lambda e: np.nan_to_num(e.mass, nan=90),
    "mass == -999 ? x : -x": lambda e: np.where(np.isnan(e.mass), e.x, -e.x),
    "Jet_btag[0]": lambda e: element(e.Jet_btag, 0),
    "Jet_eta[1]": lambda e: element(e.Jet_eta, 1),
    "Jet_eta[Muon_jetIdx[0]]": lambda e: e.muon_jet_eta,
    "Sum$(Jet_btag)": lambda e: total(e.Jet_btag),
    "Sum$(Jet_pt[Jet_isGood])": lambda e: total(e.Jet_pt * e.Jet_isGood),
    "Sum$(Jet_pt[(Jet_pt > 30) * (abs(Jet_eta) < 2)])": lambda e: total(
        e.Jet_pt[(e.Jet_pt > 30) & (abs(e.Jet_eta) < 2)]
    ),
}
COLUMNS = ["mass", "iso"]
CUTS = {
    "mass != -999": lambda e: ~np.isnan(e.mass),
    "mass == -999": lambda e: np.isnan(e.mass),
    "mass <= -999": lambda e: np.isnan(e.mass) | (e.mass <= -999),
    "mass < 110": lambda e: e.mass < 110,
    "mass > -500": lambda e: e.mass > -500,
    "!(mass > 110)": lambda e: ~(e.mass > 110),
    "iso != -99.9": lambda e: ~np.isnan(e.iso),
    "iso": lambda e: ~np.isnan(e.iso),
    "isnan(hits)": lambda e: np.isnan(e.hits),
    "n - 1000 == -999": lambda e: e.n == 1,
    "Jet_btag[0] == -999": lambda e: np.isnan(element(e.Jet_btag, 0)) & (total(e.Jet_pt) > 0),
    "any(Jet_btag < 0.3)": lambda e: total(e.Jet_btag < 0.3) > 0,
    "Jet_pt[2] > 30": lambda e: element(e.Jet_pt, 2) > 30,
}
VARIATIONS = {
    "mass": ("mass * 1.05", lambda e: e.mass * 1.05),
    "iso": ("iso > 1 ? 2 * iso : iso", lambda e: np.where(e.iso > 1, 2 * e.iso, e.iso)),
    "Jet_btag": ("Jet_btag - 0.1", lambda e: e.Jet_btag - 0.1),
    "Jet_pt": ("Jet_pt * Jet_smear", lambda e: e.Jet_pt * e.Jet_smear),
}
NULL_VARIATIONS = [
    {"columns": {name: f"{name} * 1" for name in ("mass", "iso", "hits", "n", "Jet_pt", "Jet_btag")}},
    {"columns": {name: name for name in ("mass", "iso", "Jet_eta", "Muon_jetIdx")}},
    {"factor": "mass == -999 || !isnan(mass)"},
    {"weight": "w"},
]

KNOWN = Known()
NAMED = {f"q{i}": text for i, text in enumerate(QUANTITIES)}
REGIONS = {f"r{i}": text for i, text in enumerate(CUTS)}


def worked_out(known):
    """Return a plain table of all quantities and cuts."""
    columns = {name: QUANTITIES[text](known) for name, text in NAMED.items()}
    columns |= {name: CUTS[text](known) for name, text in REGIONS.items()}
    return pd.DataFrame(columns | {name: getattr(known, name) for name in ("event", "label", "w", "x", *COLUMNS)})


def trained(events, **keys):
    config = {"samples": [{"name": "all", "files": events}], "weight": "w", "models": ["fisher"]}
    return hl.train(config | ({} if "target" in keys else {"label": "label"}) | keys, verbose=False)


@cache
def study():
    variations = {f"v_{name}": {"columns": {name: text}} for name, (text, _) in VARIATIONS.items()}
    return trained(
        EVENTS,
        missing=MISSING,
        features=NAMED | {name: name for name in COLUMNS},
        spectators={f"seen_{name}": text for name, text in NAMED.items()},
        regions=REGIONS,
        variations=variations | {f"null{i}": variation for i, variation in enumerate(NULL_VARIATIONS)},
    )


@cache
def twin():
    """The same study, on the table that NumPy worked out."""
    return trained(worked_out(KNOWN), features=[*NAMED, *COLUMNS])


def test_features_give_one_model_and_one_score():
    assert_allclose(study().scores.fisher, twin().scores.fisher, atol=1e-6)
    assert_allclose(study().predict(EVENTS, nominal=True, chunk_size=400).score, twin().scores.fisher, atol=1e-6)


@pytest.mark.parametrize("name", NAMED, ids=NAMED.get)
def test_spectators_and_kept_columns(name):
    text = NAMED[name]
    assert_allclose(study().scores[f"seen_{name}"], QUANTITIES[text](KNOWN))
    assert_allclose(study().predict(EVENTS, keep=text, nominal=True)[text], QUANTITIES[text](KNOWN))


def test_a_column_named_alone_is_copied_as_stored():
    kept = study().predict(EVENTS, keep=["hits", "iso"], nominal=True)
    assert_array_equal(kept.hits, STORED["hits"], strict=True)
    assert_array_equal(kept.iso, STORED["iso"], strict=True)


def test_check_sees_the_features_of_training():
    found = study().check(EVENTS, verbose=False)
    assert found["events"]["new"] == N
    assert max(shift["distance"] for shift in [*found["features"].values(), *found["scores"].values()]) < 1e-6


@pytest.mark.parametrize("name", REGIONS, ids=REGIONS.get)
def test_cuts_in_histograms_and_apply_under_each_variation(name):
    text, region = REGIONS[name], study().metrics["regions"][name]
    scored, is_signal = study().predict(EVENTS, cut=text), KNOWN.label == 1
    nominal = KNOWN.w[CUTS[text](KNOWN) & is_signal].sum()
    assert_array_equal(scored.passed, CUTS[text](KNOWN))
    assert region["yields"]["all_1"]["value"] == pytest.approx(nominal)
    for column, (_, vary) in VARIATIONS.items():
        passed = CUTS[text](Known(**{column: vary(KNOWN)}))
        assert_array_equal(scored[f"passed__v_{column}"], passed)
        change = region["variations"][f"v_{column}"]["signal"]["yield_change"]
        assert change == pytest.approx(KNOWN.w[passed & is_signal].sum() / nominal - 1)


def test_a_studys_cut_in_train_check_reweight_and_explore():
    cut, passed = "mass < 110 && iso != -99.9", (KNOWN.mass < 110) & ~np.isnan(KNOWN.iso)
    keys = {"missing": MISSING, "cut": cut, "features": ["x", "mass"]}
    run = trained(EVENTS, spectators=["iso"], **keys)
    assert_array_equal(run.scores.entry, np.flatnonzero(passed))
    assert run.check(EVENTS, verbose=False)["events"]["new"] == passed.sum()
    narrower = run.check(EVENTS, cut="iso < 1", verbose=False)["events"]
    assert narrower["new"] == narrower["reference"] == np.sum(passed & (KNOWN.iso < 1))
    assert len(hl.explore(EVENTS, weight="w", clusters=2, verbose=False, **keys)) == passed.sum()
    sides = [EVENTS[KNOWN.label == side] for side in (0, 1)]
    with mock.patch("heplearn.models.reweighter.BlendClassifier", partial(hl.TreesClassifier, rounds=3)):
        factors = hl.reweight(*sides, source_weight="w", reference_weight="w", verbose=False, **keys)
    assert_array_equal(factors.predict(EVENTS).passed, passed)


@pytest.mark.parametrize("column", VARIATIONS)
def test_varied_scores_are_those_of_varied_events(column):
    expected = twin().predict(worked_out(Known(**{column: VARIATIONS[column][1](KNOWN)}))).score
    assert np.abs(expected - twin().scores.fisher).max() > 1e-3
    assert_allclose(study().predict(EVENTS, chunk_size=400)[f"score__v_{column}"], expected, atol=2e-5)


@pytest.mark.parametrize("name", [f"null{i}" for i in range(len(NULL_VARIATIONS))])
def test_a_variation_that_changes_nothing_moves_nothing(name):
    scored = study().predict(EVENTS, cut="mass != -999")
    assert_array_equal(scored[f"score__{name}"], scored.score)
    assert_array_equal(scored[f"passed__{name}"], scored.passed)
    for region in study().metrics["regions"].values():
        for process in region["variations"][name].values():
            assert abs(process["yield_change"]) + process["shape_change"] < 1e-12


ROLES = {
    "weight": lambda text: {"weight": f"abs({text})"},
    "training weight": lambda text: {"train_weight": f"abs({text})"},
    "factor": lambda text: {"variations": {"a": {"factor": text}}},
    "label": lambda text: {"label": f"label + 0 * ({text})"},
    "target": lambda text: {"target": text, "models": ["linear"]},
}


@pytest.mark.parametrize("role", ROLES)
def test_what_no_event_may_lack_is_refused_where_it_is_a_sentinel(role):
    with pytest.raises(hl.InputError, match=rf"entry {np.isnan(KNOWN.iso).argmax()} .*-99\.9"):
        trained(EVENTS, missing=MISSING, features=["x"], **ROLES[role]("iso"))


def test_weights_labels_and_targets_may_equal_a_sentinel_by_calculation():
    keys = {"missing": [0, 1, -999], "features": ["x"], "cut": "mass != -999", "weight": "w / w"}
    present = ~np.isnan(KNOWN.mass)
    rows = trained(EVENTS, label="label == 1", **keys).scores
    assert_array_equal(rows.label, KNOWN.label[present])
    assert_array_equal(rows.weight, 1)
    assert_array_equal(
        trained(EVENTS, target="round(x)", models=["linear"], **keys).scores.target, KNOWN.x[present].round()
    )


def test_one_of_two_labels_a_sign_and_a_weight_of_zero_are_true_values():
    sign, kept = np.where(KNOWN.w < 0.6, -1, 1), KNOWN.w * (KNOWN.n > 0)
    events = pd.DataFrame({"x": KNOWN.x, "label": KNOWN.label, "sign": sign, "kept": kept, "n": KNOWN.n})
    keys = {"missing": [0, -1], "features": ["x"], "weight": "sign * kept"}
    run = trained(events, **keys)
    assert_array_equal(run.scores.label, KNOWN.label)
    assert_allclose(run.scores.weight, sign * kept)
    assert not run.check(events, verbose=False)["shifted"]
    with pytest.raises(hl.InputError, match="which `missing` declares"):
        trained(events, **keys, label="n")


def test_a_varied_value_that_lands_on_a_sentinel_is_not_missing():
    events = pd.DataFrame({name: STORED[name] for name in ("event", "label", "w")} | {"k": KNOWN.n + KNOWN.label})
    run = trained(events, missing=[-1], features=["k"], variations={"less": {"columns": {"k": "k - 1"}}})
    scored = run.predict(events, cut="!isnan(k)")
    assert scored.passed__less.all()
    assert_allclose(scored.score__less, run.predict(events.assign(k=events.k - 1.000001)).score, atol=1e-5)


@pytest.mark.parametrize(
    ("blind", "is_shown"),
    [
        ("mass < 110", lambda e: e.mass >= 110),
        ("!(mass > 110) && x > 0", lambda e: (e.mass > 110) | (e.x <= 0)),
        ("mass != -999 && mass < 110", lambda e: ~(e.mass < 110)),
        ("any(Jet_btag > 0.8)", lambda e: total(~(e.Jet_btag <= 0.8)) == 0),
    ],
)
def test_an_event_that_blind_cannot_judge_is_hidden(blind, is_shown):
    samples = [{"name": "all", "files": EVENTS}, {"role": "data", "files": EVENTS}]
    regions = {"cr": {"cut": "1", "control": True}}
    run = trained(EVENTS, samples=samples, missing=MISSING, features=["x"], blind=blind, regions=regions)
    assert run.metrics["regions"]["cr"]["data"] == is_shown(KNOWN).sum()


def test_pixels_and_particles_have_sentinels_too():
    from heplearn.events.formats import open_sources
    from heplearn.events.objects import object_reader
    from heplearn.events.per_object import as_studied
    from heplearn.events.select import chunks_for

    def read(layout):
        (source,) = as_studied(open_sources(EVENTS), None, MISSING)
        reader = object_reader(layout, source)
        return reader.read(next(chunks_for(source, reader.expressions)))

    pixels = read({"columns": ["mass", "iso"], "shape": [1, 2]}).dense().reshape(N, 2)
    assert_allclose(pixels, np.column_stack([KNOWN.mass, KNOWN.iso]), rtol=1e-6)
    features = {"tag": "Jet_btag", "computed": "0 * Jet_pt - 999"}
    graphs = read({"features": features, "mask": "!(Jet_btag < 0.5)", "coordinates": [], "neighbours": 1})
    assert_allclose(graphs.nodes[:, 0], ak.flatten(KNOWN.Jet_btag[~(KNOWN.Jet_btag < 0.5)]), rtol=1e-6)
    assert_array_equal(graphs.nodes[:, 1], -999)


def test_a_charge_is_a_true_value_in_cuts_formulas_and_varied_weights():
    a, b = np.where(KNOWN.w < 0.6, -1, 1), np.where(KNOWN.n < 2, -1, 1)
    events = pd.DataFrame({"x": KNOWN.x, "label": KNOWN.label, "w": KNOWN.w, "a": a, "b": b, "kind": "a"})
    keys = {"cut": "a * b < 0 && kind == 'a'", "regions": {"low": "b < 0"}, "variations": {"v": {"weight": "-b * w"}}}
    run = trained(events, missing=[-1], features=["x", "x * a"], spectators=[{"ab": "a * b"}], **keys)
    assert_array_equal(run.scores.entry, np.flatnonzero(a != b))
    assert_array_equal(run.predict(events).passed, a != b)
    assert (run.scores.ab == -1).all() and not run.metrics["missing"]
    low = run.metrics["regions"]["low"]
    assert low["yields"]["all_1"]["value"] == pytest.approx(KNOWN.w[(a > b) & (KNOWN.label == 1)].sum())
    assert low["variations"]["v"]["signal"]["yield_change"] == pytest.approx(0)


@pytest.mark.parametrize(
    "keys", [{"cut": "iso < -50 || iso > 1"}, {"regions": {"none": "!(iso < -50)"}}, {"label": "-50 > iso"}]
)
def test_a_bound_that_only_sentinels_meet_is_refused(keys):
    with pytest.raises(hl.InputError, match=rf"{np.isnan(KNOWN.iso).sum():,} events.*isnan\(iso\)"):
        trained(EVENTS, missing=MISSING, features=["x"], **keys)


@pytest.mark.parametrize(
    ("cut", "differs"), [("iso < 1", True), ("iso > -50", False), ("iso < -50 || x > 9 || isnan(iso)", False)]
)
def test_a_study_says_how_many_events_a_sentinel_decides(cut, differs):
    notes = trained(EVENTS, missing=MISSING, features=["x"], cut=cut).metrics["notes"]
    counted = [note.split()[1] for note in notes if "`missing`" in note and cut in note]
    assert counted == [f"{np.isnan(KNOWN.iso).sum():,}"] * differs


def test_a_count_of_zero_that_is_taken_for_missing_is_warned_of():
    (warning,) = trained(EVENTS, missing=[0], features=["x"], cut="n < 2").metrics["warnings"]
    assert warning.startswith(f"For {np.sum(KNOWN.n == 0)} events, the cut 'n < 2'")
