"""Every kind of score goes to every format and reads back equal, also if there are no events.

A new kind joins by one line in KINDS, and a new format by one in SUFFIXES.
"""

from dataclasses import dataclass, field
from functools import cache, partial
from typing import Any
from unittest import mock

import awkward as ak
import numpy as np
import pytest
from commands import heplearn
from numpy.testing import assert_allclose

import heplearn as hl

SUFFIXES = [".root", ".parquet", ".h5", ".csv", ".tsv.gz"]


def simulated(count=240):
    rng = np.random.default_rng(0)
    label, counts = rng.permutation(count) % 2, rng.poisson(3, count)
    counts[:2] = 0  # a first chunk with nothing in its lists
    x, y = rng.normal(label, 1, (2, count)).astype("f4")
    hits = {f"hit_{name}": rng.normal(np.repeat(label, counts)).astype("f4") for name in "xye"}
    hits |= {"hit_track": rng.integers(0, 2, counts.sum()), "hit_kind": rng.choice(["pion", "muon"], counts.sum())}
    columns = {"event": rng.permutation(count) + 2**40, "label": label, "x": x, "y": y}
    columns |= {"kind": rng.choice(["e", "mu", "tau"], count), "ok": x > 0}
    return ak.Array(columns | {name: ak.unflatten(values, counts) for name, values in hits.items()})


EVENTS = simulated()
TABLE = {"features": ["x", "y"], "models": ["linear"]}
GRAPH = {
    "particles": {"features": ["hit_e"], "coordinates": ["hit_x", "hit_y"], "neighbours": 2},
    "models": {"gnn": {"width": 4, "rounds": 1, "epochs": 1}},
    "event_id": None,
}
IMAGE = {
    "image": {"x": "hit_x", "y": "hit_y", "bins": [4, 4]},
    "models": {"cnn": {"channels": [2], "hidden": [2], "epochs": 1}},
    "event_id": None,
}
VARIED = {"cut": "x > -1", "variations": {"up": {"columns": {"x": "x + 0.1"}}}}


def study(**config):
    return partial(hl.train, {"samples": [EVENTS]} | config, verbose=False)


def reweighting():
    with mock.patch("heplearn.models.reweighter.BlendClassifier", partial(hl.TreesClassifier, rounds=3)):
        return hl.reweight(*(EVENTS[EVENTS.label == side] for side in (0, 1)), features=["y"], verbose=False)


@dataclass(frozen=True, eq=False)
class Kind:
    """How to train, some of the columns that must come, and the options of `apply`."""

    train: Any
    columns: list[str]
    options: dict[str, Any] = field(default_factory=dict)


BINARY = study(**TABLE | VARIED | {"label": "label", "models": ["linear", "fisher"]})
KINDS = {
    "binary": Kind(BINARY, ["event", "score", "passed"], {"nominal": True}),
    "variations": Kind(BINARY, ["score__up", "passed__up"]),
    "two models": Kind(BINARY, ["score_linear", "score_fisher__up"], {"model": ["linear", "fisher"]}),
    "novelty": Kind(BINARY, ["novelty"], {"novelty": True}),
    "kept": Kind(BINARY, ["kind", "hit_track"], {"keep": ["kind", "ok", "hit_track", "max(hit_e)", "hit_e > 0"]}),
    "multiclass": Kind(study(**TABLE, label="kind", event_id=None), ["score_e", "score_tau", "trained_on"]),
    "regression": Kind(study(**TABLE, target="x * y"), ["prediction"]),
    "two targets": Kind(study(**TABLE, target={"a": "x * y", "b": "x * x"}), ["prediction_a", "prediction_b"]),
    "objects": Kind(
        study(**TABLE | VARIED, rows="hit", label="hit_track", event_id=None),
        ["score", "passed", "trained_on", "novelty", "score__up"],
        {"novelty": True},
    ),
    "nodes": Kind(study(**GRAPH, level="node", label="hit_kind"), ["score"]),
    "edges": Kind(study(**GRAPH, level="edge", label="hit_track"), ["sender", "receiver", "score"]),
    "images": Kind(study(**IMAGE, label="label"), ["score"]),
    "reweighting": Kind(reweighting, ["reweight"]),
}


@cache
def trained(train):
    return train()


def columns_of(table):
    return {name: table[name].tolist() for name in (table.columns if hasattr(table, "iloc") else table.fields)}


def assert_same(table, expected):
    found, expected = columns_of(table), columns_of(expected)
    assert set(expected) <= set(found)  # ROOT adds a counter for each list
    for name, rows in expected.items():
        assert len(found[name]) == len(rows)
        if rows and isinstance(rows[0], list):
            assert list(map(len, found[name])) == list(map(len, rows))
            found[name], rows = ([value for row in lists for value in row] for lists in (found[name], rows))
        if rows and isinstance(rows[0], float):
            assert_allclose(found[name], rows, rtol=1e-6, err_msg=name)
        else:
            assert found[name] == rows, name


@pytest.mark.parametrize("count", [40, 2, 0])
@pytest.mark.parametrize("kind", KINDS.values(), ids=KINDS)
def test_scores_read_back_equal(kind, count, tmp_path):
    run, events = trained(kind.train), tmp_path / "events.parquet"
    ak.to_parquet(EVENTS[:count], events, extensionarray=False)
    expected = run.predict(events, **kind.options)
    assert set(kind.columns) <= set(columns_of(expected)) and len(expected) == count
    for suffix in SUFFIXES:
        assert run.apply(events, tmp_path / f"out{suffix}", chunk_size=25, **kind.options) == count
        assert_same(hl.read(tmp_path / f"out{suffix}"), expected)


@cache
def generator():
    return study(features=["x", "kind"], conditions="label", models={"gan": {"steps": 20, "hidden": [4]}})()


@pytest.mark.parametrize("count", [30, 0])
def test_generated_events_read_back_equal(count, tmp_path):
    for suffix in SUFFIXES:
        assert generator().generate(tmp_path / f"out{suffix}", count, seed=1) == count
        assert_same(hl.read(tmp_path / f"out{suffix}"), generator().sample(count, seed=1))


def test_each_of_several_models_gives_its_own_scores(tmp_path):
    run = trained(BINARY)
    both = run.predict(EVENTS, ["fisher", "linear"])
    for name in run.models:
        assert_allclose(both[f"score_{name}"], run.predict(EVENTS, [name]).score)
        assert_allclose(both[f"score_{name}__up"], run.predict(EVENTS, name).score__up)


@pytest.mark.parametrize(("suffix", "name"), [(".root", "hit_e_3_/2"), (".h5", "hit_e[3]_2"), (".csv", "hit_e[3]/2")])
def test_a_name_with_a_formats_own_syntax(suffix, name, tmp_path):
    trained(BINARY).apply(EVENTS, tmp_path / f"out{suffix}", keep="hit_e[3]/2")
    assert_allclose(hl.read(tmp_path / f"out{suffix}")[name], hl.read(EVENTS, ["hit_e[3]"]).iloc[:, 0] / 2)


def test_text_labels_of_nodes_are_classes():
    rows = trained(KINDS["nodes"].train).scores
    assert rows.label.tolist() == ak.flatten(EVENTS.hit_kind == "pion").tolist()


@pytest.mark.parametrize("suffix", [".root", ".h5", ".csv"])
def test_lists_of_text_are_for_parquet(suffix, tmp_path):
    run = trained(BINARY)
    with pytest.raises(hl.InputError, match=r"only \.parquet"):
        run.apply(EVENTS, tmp_path / f"out{suffix}", keep="hit_kind")
    run.apply(EVENTS, tmp_path / "out.parquet", keep="hit_kind", chunk_size=100)
    assert hl.read(tmp_path / "out.parquet").hit_kind.tolist() == EVENTS.hit_kind.tolist()


@pytest.mark.parametrize(
    ("first", "second", "refusal"),
    [
        ([[], []], [[1.5], [2.0, 3.0]], None),
        ([[], []], [["a"], ["b", "c"]], None),
        (np.uint64([2**62 + 1, 2]), [-1, 2], None),
        (np.uint64([2**63 + 1, 2]), [-1, 2], "no integer holds"),
        ([1.0, 2.0], [[1.0], [2.0]], "not a list in all files"),
    ],
)
def test_a_kept_column_of_another_type_in_each_file(first, second, refusal, tmp_path):
    tables = [ak.with_field(EVENTS[:2], ak.Array(values), "kept") for values in (first, second)]
    apply = partial(trained(BINARY).apply, tables, tmp_path / "out.parquet", keep="kept")
    if refusal:
        with pytest.raises(hl.InputError, match=refusal):
            apply()
    else:
        apply()
        assert hl.read(tmp_path / "out.parquet").kept.tolist() == [*first, *second]


def test_no_output_replaces_a_file_of_training(tmp_path):
    ak.to_parquet(EVENTS, events := tmp_path / "events.parquet", extensionarray=False)
    stored = events.read_bytes()
    for out in (None, tmp_path / "run"):
        run = hl.train(TABLE | {"samples": [events], "label": "label", "models": "fisher"}, out, verbose=False)
        with pytest.raises(hl.InputError, match="not replaced"):
            run.apply(EVENTS, events, overwrite=True)
    ak.to_parquet(EVENTS, other := tmp_path / "other.parquet", extensionarray=False)
    assert "file of events" in heplearn(f"inspect {other} --config {events} --overwrite").refusal
    assert events.read_bytes() == stored
