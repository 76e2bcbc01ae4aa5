"""Blind means independent: no byte that a command writes or prints depends on hidden events, or on their number."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import uproot
from commands import COMMANDS, contents, heplearn

import heplearn as hl

DATA = "data.parquet --friend data_friend.parquet --hits data_hits.parquet"
REWEIGHT = "reweight --source background.parquet --reference data.parquet --source-weight 1 --features x"
# In this order, for some use the run. A line that is to be refused says `bad`.
LINES = [
    "train study.yaml -o run",
    f"check run {DATA} -o check",
    "train sideband.yaml -o sideband",
    "train by_entry.yaml -o by_entry",
    f"check by_entry {DATA} -o check_by_entry",
    "export run -o model.onnx",
    f"{REWEIGHT} --reference-weight w --blind 'm > 60' -o reweighted",
    f"{REWEIGHT} --reference-weight w --blind-as plain -o reweighted_as",
    "train bad_score.yaml -o bad",
    "train bad_entry.yaml -o bad",
    "train bad_weight.yaml -o bad",
    "train bad_friend.yaml -o bad",
    "train bad_order.yaml -o bad",
    f"check run {DATA} --weight bad -o bad",
    f"{REWEIGHT} --blind 'm > 60' --reference-weight bad -o bad",
]
NEVER_BLIND = {
    "apply": "it scores every row",
    "inspect": "it is given files, and no study that hides any",
    "explore": "it is given files, and no study that hides any",
    "generate": "a generator's study has no data",
    "demo": "its study has no data",
    "import-tmva": "it reads no events",
    "agent": "it reads no events",
}
TIMES = re.compile(rb'"(seconds|created)": [^,\n]*|<td>[\d.]+</td></tr>')
PRINTED_TIMES = re.compile(r" +\d+\.\d *$", re.MULTILINE)


def test_every_command_is_listed():
    assert {line.split()[0] for line in LINES} == COMMANDS - set(NEVER_BLIND)


def events(count, seed, first, shift=0.0):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "event": first + np.arange(count),
            "x": rng.normal(shift, 1, count),
            "y": rng.normal(shift, 1, count),
            "m": rng.uniform(0, 100, count),
            "depth": rng.normal(shift, 1, count),
            "kind": rng.choice(["e", "mu"], count),
            "w": 1.0,
            "bad": 1.0,
        }
    )


def data_with(hidden_count, seed):
    """The same shown events in the same order, among hidden ones that are wild in every column."""
    shown = events(700, 0, 10**6).query("m < 60").reset_index(drop=True)
    shown.loc[200, "bad"] = np.nan
    hidden = events(hidden_count, seed, 2 * 10**6, shift=20.0 * seed)
    hidden = hidden.assign(m=61 + hidden.m / 3, kind=f"new{seed}", w=np.nan if seed else 1.0)
    hidden.loc[: 3 * seed, ["x", "bad"]] = np.inf
    places = np.append(np.arange(len(shown)), np.random.default_rng(seed).uniform(-1, len(shown), len(hidden)))
    return pd.concat([shown, hidden]).iloc[np.argsort(places)]


def write_sample(name, frame):
    frame.drop(columns=["y", "depth"]).to_parquet(f"{name}.parquet", index=False)
    frame[["event", "y"]].to_parquet(f"{name}_friend.parquet", index=False)
    frame[["event", "depth"]].to_parquet(f"{name}_hits.parquet", index=False)
    hits = {"files": f"{name}_hits.parquet", "key": "event"}
    return {"name": name, "files": f"{name}.parquet", "friends": f"{name}_friend.parquet", "hits": hits}


def write_studies(data):
    simulation = [
        write_sample("signal", events(500, 1, 0, shift=1)) | {"label": "signal"},
        write_sample("background", events(900, 2, 1000)) | {"label": "background"},
    ]
    sample = write_sample("data", data) | {"role": "data", "weight": "w"}
    data[["event", "y"]][:-1].to_parquet("short.parquet", index=False)
    data[["event", "y"]][::-1].to_parquet("reversed.parquet", index=False)
    study = {
        "features": ["x", "y", "kind", "Sum$(depth)"],
        "spectators": ["m"],
        "weight": "w",
        "models": ["fisher"],
        "split": {"folds": 2},
        "regions": {"peak": "m > 60", "side": {"cut": "m < 70", "control": True}},
        "blind": "score > 0.9",
    }
    changes = {
        "study": {},
        "bad_weight": {"weight": "bad"},
        "bad_friend": {"friends": "short.parquet"},
        "bad_order": {"friends": "reversed.parquet"},
    }
    for name, change in changes.items():
        Path(f"{name}.yaml").write_text(json.dumps(study | {"samples": [*simulation, sample | change]}))
    Path("by_entry.yaml").write_text(json.dumps(study | {"samples": [*simulation, sample], "event_id": "Entry$"}))
    sideband = sample | {"name": "sideband", "role": None, "label": "background", "cut": "m < 30 || m > 65"}
    on_sideband = study | {"samples": [simulation[0], sideband, sample], "event_id": None, "split": {}}
    moved = {"columns": {"m": "m - 40"}}
    apart = {"blind": "score > 0.9 && m > 30", "variations": {"all": moved, "its": moved | {"samples": "sideband"}}}
    changes = {"sideband": apart, "bad_score": {}, "bad_entry": apart | {"event_id": "Entry$"}}
    for name, change in changes.items():
        Path(f"{name}.yaml").write_text(json.dumps(on_sideband | change))
    return study | {"samples": simulation, "features": ["x"]}


def timeless(name, content):
    if not name.endswith(".root"):
        return content and TIMES.sub(b"", content)
    with uproot.open(name) as file:  # its dates are binary
        histograms = file.items(filter_classname="TH1D")
        return len(content), {key: (one.values().tobytes(), one.axis().edges().tobytes()) for key, one in histograms}


@pytest.fixture(scope="module")
def worlds(tmp_path_factory):
    """For each of two sets of hidden events, and each line: its outcome, and the files that it wrote."""
    folder, found = tmp_path_factory.mktemp("blind"), []
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        patch.setattr("heplearn.events.source.MOST_CHUNK_ENTRIES", 300)  # so the borders of chunks move too
        patch.setattr("heplearn.models.reweighter.BlendClassifier", lambda **_: hl.TreesClassifier(rounds=3))
        for data in (data_with(40, seed=0), data_with(1500, seed=1)):
            plain, world = write_studies(data), {}
            if not found:
                hl.train(plain, "plain", verbose=False)
            given = contents(folder)
            for line in LINES:
                before, outcome = contents(folder), heplearn(line)
                files = {name: timeless(name, new) for name, new in contents(folder).items() if name not in before}
                world[line] = outcome._replace(printed=PRINTED_TIMES.sub("", outcome.printed)), files
            for path in [path for path in folder.iterdir() if path.name not in given]:
                shutil.rmtree(path) if path.is_dir() else path.unlink()
            found.append(world)
    return found


@pytest.mark.parametrize("line", LINES, ids=lambda line: f"{line.split()[0]}-{line.split()[-1]}")
def test_nothing_depends_on_hidden_events(line, worlds):
    (outcome, files), (other_outcome, other_files) = (world[line] for world in worlds)
    assert "data" in outcome.refusal if "bad" in line else files and not outcome.refusal, outcome
    assert outcome == other_outcome
    differing = sorted(name for name in {*files, *other_files} if files.get(name) != other_files.get(name))
    assert not differing, " ".join(differing)


def test_the_shown_events_do_count(worlds):
    shown = data_with(40, seed=0).query("m < 60")
    metrics = worlds[0]["train study.yaml -o run"][1]["run/metrics.json"].decode()
    assert 0.9 * len(shown) < float(re.search(r'"side": .*?"data": ([\d.]+)', metrics, re.DOTALL)[1]) <= len(shown)


def test_a_sideband_beyond_memory_has_no_entry_numbers(tmp_path, monkeypatch):
    monkeypatch.setattr("heplearn.study.budget.Footprint.most_events", lambda *_: 2000)
    (data := events(9000, 0, 0)).to_parquet(tmp_path / "data.parquet")
    samples = [
        {"name": "signal", "label": "signal", "files": events(1500, 1, 10**6, shift=1)},
        {"name": "sideband", "label": "background", "files": tmp_path / "data.parquet", "cut": "m < 30"},
        {"role": "data", "files": tmp_path / "data.parquet"},
    ]
    run = hl.train({"samples": samples, "features": ["x"], "weight": "w", "models": "fisher"}, verbose=False)
    assert any("cached on disk" in note for note in run.metrics["notes"])
    assert run.scores.entry.tolist() == [*range(1500), *[-1] * (data.m < 30).sum()]
    assert run.metrics["samples"]["sideband"]["events"] == (data.m < 30).sum()


@pytest.mark.parametrize("in_memory", [False, True])
def test_a_sideband_loses_only_hidden_events_and_is_not_varied(in_memory, tmp_path):
    (data := events(2000, 0, 0)).to_parquet(tmp_path / "data.parquet")
    files = data if in_memory else tmp_path / "data.parquet"
    samples = [
        {"name": "signal", "label": "signal", "files": events(500, 1, 10**6, shift=1)},
        {"name": "sideband", "label": "background", "files": files, "cut": "m < 40"},
        {"role": "data", "files": files, "cut": "y > 0"},
    ]
    config = {"samples": samples, "features": ["x"], "weight": 1, "models": "fisher", "blind": "m < 5"}
    config |= {"regions": {"peak": "m > 30"}, "variations": {"up": {"columns": {"m": "m + 5", "x": "x + 1"}}}}
    run = hl.train(config, tmp_path / "run", verbose=False)
    allowed = data.query("m < 40 and (5 <= m <= 30 or y <= 0)")
    assert run.metrics["samples"]["sideband"]["passed"] == len(allowed)
    assert (run.scores.query("sample == 'sideband'").entry == -1).all()
    with uproot.open(tmp_path / "run/fit/histograms.root") as file:
        assert [file[f"peak/sideband/{name}"].values().sum() for name in ("nominal", "up")] == [sum(allowed.m > 30)] * 2
    if not in_memory:
        scored = run.predict(files)
        assert scored.score__up.equals(scored.score)
