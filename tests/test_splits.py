from pathlib import Path

import awkward as ak
import numpy as np
import pandas as pd
import pytest
from conftest import gaussians, study
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import norm
from sklearn.neighbors import KNeighborsClassifier

import heplearn as hl
from heplearn.events import splits
from heplearn.run.config import Config
from heplearn.study.budget import Budget, Footprint
from heplearn.study.dividing import Divider, divide
from heplearn.study.loading import read_events
from heplearn.study.log import Log
from heplearn.study.opening import open_study


@pytest.mark.parametrize("first", [2**24, 2**53, 2**64 - 1000])
def test_each_event_is_scored_by_the_model_that_never_saw_it(first):
    ids = [first + i for i in range(1000)]
    frame = gaussians(1000).assign(event=np.array(ids, np.uint64))
    run = study(frame)
    assert run.scores.fold.tolist() == [i % 5 for i in ids]
    before = run.predict(frame)
    assert before.event.tolist() == ids
    assert_allclose(before.score, run.scores.fisher)
    in_fold = (run.scores.fold == 2).to_numpy()
    after = study(frame.assign(label=np.where(in_fold, 1 - frame.label, frame.label))).predict(frame)
    assert_array_equal(after.score[in_fold], before.score[in_fold])
    assert np.abs(after.score - before.score)[~in_fold].max() > 0.1


@pytest.mark.parametrize(
    ("ids", "folds", "message"),
    [
        (2 * np.arange(1000), 2, r"pattern \(ids mod 2 give \[1000, 0\]"),
        (np.where(np.arange(1000) < 900, 5, 1) * np.arange(1000), 5, "lopsided"),
        (np.arange(1000, dtype=np.float32) + 2**24, 5, "exact whole number"),
        (np.arange(1000) - 1, 5, "negative"),
    ],
)
def test_unusable_ids_are_refused(ids, folds, message):
    with pytest.raises(hl.InputError, match=message):
        study(gaussians(1000).assign(number=ids), event_id="number", split={"folds": folds})


def test_the_event_number_is_found_unless_turned_off():
    frame = gaussians(500).assign(EventId=np.arange(500))
    assert "'EventId' is the event id" in study(frame).metrics["notes"][0]
    run = study(frame, event_id=None)
    assert "part" in run.scores
    assert run.features == ["x0", "x1"]


def test_without_an_id_the_split_is_stratified_and_keeps_copies_together():
    frame = gaussians(1000)
    twice = pd.concat([frame, frame])
    run = study(twice)
    parts = run.scores.part.to_numpy()
    assert_array_equal(parts[:1000], parts[1000:])
    assert run.scores.groupby(["label", "part"], observed=True).size().tolist() == [600, 150, 250] * 2
    assert_array_equal(run.predict(twice).trained_on, parts != "test")
    assert not run.predict(gaussians(seed=1)).trained_on.any()
    assert_array_equal(study(frame[::-1]).scores.part[::-1], parts[:1000])
    assert (study(frame, seed=1).scores.part != parts[:1000]).any()


def test_discrete_features_reach_every_part():
    frame = gaussians(4000).pipe(lambda f: f.assign(x0=f.x0 > 0.5, x1=f.x1 > 0.5))
    parts = study(frame).scores.part
    assert frame.assign(part=parts).groupby(["x0", "x1"]).part.nunique().tolist() == [3] * 4


@given(st.integers(2, 12), st.integers(0, 1000))
def test_parts_of_folds_do_not_overlap(folds, seed):
    ids = np.random.default_rng(seed).integers(400, size=600).astype(np.uint64)
    parts = np.array(splits.parts_by_fold(ids, np.arange(600) % 3, folds, 0.125, np.ones(600, bool), seed))
    assert ((parts == splits.TEST).sum(axis=0) == 1).all()
    assert ((parts == splits.VALIDATION).sum(axis=0) <= 1).all()
    assert (pd.DataFrame(parts.T).groupby(ids).nunique() == 1).all(axis=None)


def two_backgrounds(ids, size=1000, **keys):
    """A sound signal and background, and a second background with the given ids."""
    frame = gaussians(2000).assign(event=np.arange(2000))
    other = gaussians(size, seed=1).assign(event=ids, label=0)
    return study(None, samples=[{"name": "main", "files": frame}, {"name": "other", "files": other}], **keys)


@pytest.mark.parametrize(
    ("ids", "keys"),
    [
        (7, {}),
        (7, {"size": 12}),
        (7, {"size": 100, "split": {"test": 0.25}}),
        (10 * np.arange(100), {"size": 100}),
        (np.arange(100) % 2, {"size": 100}),
        (np.maximum(np.arange(200) - 70, 0), {"size": 200}),
    ],
)
def test_a_sample_that_lies_in_some_folds_only_is_refused(ids, keys):
    with pytest.raises(hl.InputError, match="sample 'other': the event id 'event'"):
        two_backgrounds(ids, **keys)


def test_a_file_or_a_label_that_lies_in_one_fold_is_refused():
    frame = gaussians(3000).assign(event=np.arange(3000))
    odd = gaussians(60, seed=1).assign(event=5 * np.arange(60))
    with pytest.raises(hl.InputError, match="sample 'all', table 2"):
        study([frame, odd])
    with pytest.raises(hl.InputError, match="class '2'"):
        study(pd.concat([frame, odd.assign(label=2)]), signal=1)


def test_data_must_be_spread_too_but_hidden_events_are_not_looked_at():
    simulation, data = gaussians(1000).assign(event=np.arange(1000)), gaussians(400, seed=1).drop(columns="label")
    keys = {"features": ["x0"], "regions": {"sr": "x1 > 0", "cr": {"cut": "x1 <= 0", "control": True}}}

    def with_data(ids):
        return study(None, samples=[{"files": simulation}, {"role": "data", "files": data.assign(event=ids)}], **keys)

    with pytest.raises(hl.InputError, match="sample 'data': the event id 'event' repeats or follows a pattern, so"):
        with_data(10 * np.arange(400))
    assert len(with_data(np.where(data.x1 > 0, -1, np.arange(400))).scores) == 1000


def test_small_samples_and_files_divided_by_id_are_sound():
    rng = np.random.default_rng(0)
    frame = gaussians(2000).assign(event=np.arange(2000))
    samples = [{"name": "main", "files": [frame[frame.event % 5 == k] for k in range(5)]}]
    for i, size in enumerate([1, 2, 3, 5, 8, 13, 21, 34] * 3):
        ids = np.repeat(rng.integers(10**9, size=size), rng.integers(1, 3, size))
        samples.append({"name": f"small{i}", "files": gaussians(len(ids), seed=i + 1).assign(event=ids)})
    assert_array_equal((scores := study(None, samples=samples).scores).fold, scores.id % 5)


@pytest.mark.parametrize("keys", [{}, {"event_id": None}, {"signal": "signal"}])
@pytest.mark.parametrize(("typed", "count"), [("signal.", 1), ("signal.", 60), ("signla", 2), ("sgnal", 40)])
def test_a_mistyped_label_is_named(typed, count, keys):
    frame = gaussians(600).assign(event=np.arange(600))
    labels = np.where(frame.label, "signal", "background").astype(object)
    labels[:count] = typed
    with pytest.raises(hl.InputError, match=f"class '{typed}' has {count} event.*Did you mean 'signal'"):
        study(frame.assign(label=labels), **keys)


@pytest.mark.parametrize("event_id", ["event", None])
def test_a_class_of_one_event_is_named(event_id):
    frame = gaussians(600).assign(event=np.arange(600))
    frame.loc[7, "label"] = 11
    with pytest.raises(hl.InputError, match="class '11' has 1 event, "):
        study(frame, event_id=event_id)


@pytest.mark.parametrize("names", [("W+", "W-"), ("ttbar", "ttbarW"), ("photon", "proton"), ("mass100", "mass1000")])
def test_classes_may_have_similar_names(names):
    frame = gaussians(3000)
    labels = np.where(frame.label, names[0], "other").astype(object)
    labels[:10] = names[1]
    assert set(study(frame.assign(label=labels), signal=names[0]).metrics["classes"]) == {names[0], "background"}


def divided(files, **keys):
    config, log = Config(samples=[{"files": files}], label="label", **keys), Log()
    events = read_events(config, open_study(config, Path(), log), log, Budget.of(None, None))
    return *divide(events, config, log)[:2], config


def tripled(frame, shuffle=True, times=3):
    copies = frame.assign(origin=np.arange(len(frame))).iloc[np.repeat(np.arange(len(frame)), times)]
    return (copies.sample(frac=1, random_state=0) if shuffle else copies).assign(event=np.arange(len(copies)))


def assert_copies_are_apart(origin, folds):
    for fold in folds:
        train, validation, test = (set(origin[rows]) for rows in (fold.train, fold.validation, fold.test))
        assert train and validation and not (train & validation or train & test or validation & test)


@pytest.mark.parametrize("keys", [{}, {"split": {"test": 0.25}}, {"event_id": None}, {"event_id": "Entry$"}])
@pytest.mark.parametrize(
    "frame",
    [
        tripled(gaussians(500)),
        tripled(gaussians(500), shuffle=False),
        tripled(gaussians(500, features=1)),
        tripled(gaussians(500, features=12).round()),
        tripled(gaussians(500, features=5).round(1)).sample(1000, replace=True, random_state=0),
    ],
    ids=["shuffled", "in order", "one feature", "whole numbers", "resampled"],
)
def test_copies_stay_apart_and_count_once(frame, keys):
    frame = frame.assign(event=np.arange(len(frame)))
    events, folds, _ = divided(frame, spectators="origin", **keys)
    origin = frame.origin.to_numpy()
    assert_copies_are_apart(origin, folds)
    assert len(set(events.units)) == len(set(origin)) == len(set(zip(origin, events.units, strict=True)))
    if len(folds) > 1:
        assert_array_equal(folds[2].test, np.arange(2, len(frame), 5))


def test_tripled_rows_give_the_auc_and_the_error_of_the_originals():
    frame = gaussians(800, shift=0.28)
    found = study(tripled(frame), spectators="origin", models={"near": KNeighborsClassifier(3), "fisher": {}})
    models, once = found.metrics["models"], study(frame.assign(event=np.arange(800))).metrics["models"]
    assert models["near"]["test"]["auc"] < norm.cdf(0.28)
    assert models["fisher"]["test"]["auc_error"] == pytest.approx(once["fisher"]["test"]["auc_error"], rel=0.15)


def test_a_class_of_whole_numbers_that_was_tripled_has_copies():
    frame = (2 * gaussians(3000, shift=0.5, features=5)).round().eval("label = label > 0")
    signal = tripled(frame[frame.label])
    both = pd.concat([signal, frame[~frame.label].assign(origin=-1)]).assign(event=np.arange(6000))
    events, _, _ = divided(both, spectators="origin")
    assert len(set(events.units[:4500])) == pytest.approx(len(frame[frame.label].drop_duplicates()), rel=0.01)


@pytest.mark.parametrize("repeated", ["label >= 0", "label == 1"])
def test_copies_with_coarsely_rounded_features_stay_apart(repeated):
    frame = gaussians(3000, shift=0.3).round(1).assign(origin=np.arange(3000))
    copies = frame.query(repeated)
    frame = pd.concat([frame, copies, copies]).pipe(lambda rows: rows.assign(event=np.arange(len(rows))))
    events, folds, _ = divided(frame, spectators="origin", split={"test": 0.25})
    assert_copies_are_apart(frame.origin.to_numpy(), folds)
    assert len(set(zip(frame.origin, events.units, strict=True))) == 3000


def test_rounded_rows_that_repeat_within_their_event_are_no_copies():
    frame = tripled(gaussians(3000, shift=0.3).round(1)).eval("event = origin")
    assert len(set(divided(frame, spectators="origin")[0].units)) == 3000


def test_the_weight_that_is_left_out_as_copies_is_made_up_for():
    plain = gaussians(3000, seed=1).query("label == 0").assign(origin=-1)
    frame = pd.concat([plain, tripled(gaussians(1000).query("label == 1"))]).assign(event=np.arange(3000))
    events, folds, _ = divided(frame, spectators="origin")
    used = np.concatenate([rows for fold in folds for rows in (fold.train, fold.validation)])
    assert_allclose(np.bincount(events.y[used], events.make_up[used]), [4 * 1500, 4 * 1500])


def test_heavily_oversampled_events_stop_folds_and_stay_in_one_part():
    rare = tripled(gaussians(40, seed=1).query("label == 1"), times=50)
    frame = pd.concat([gaussians(2000).query("label == 0").assign(origin=100 + np.arange(1000)), rare])
    frame["event"] = np.arange(len(frame))
    with pytest.raises(hl.InputError, match=r"class '1': 100% of the events have copies.*split: \{test"):
        divided(frame, spectators="origin")
    for keys in ({"split": {"test": 0.25}}, {"event_id": None}):
        assert_copies_are_apart(frame.origin.to_numpy(), divided(frame, spectators="origin", **keys)[1])


@pytest.mark.parametrize("keys", [{}, {"split": {"test": 0.25}}, {"event_id": None}])
def test_copies_of_events_with_jets_stay_apart(keys):
    jets, counts = gaussians(1200), np.tile([1, 2, 3], 200)
    once = ak.Array({f"Jet_{name}": ak.unflatten(jets[name].to_numpy(), counts) for name in ("x0", "x1")})
    once["label"] = ak.unflatten(jets.label.to_numpy(), counts)
    origin = np.random.default_rng(0).permutation(1800) % 600
    events, folds, _ = divided(ak.with_field(once[origin], np.arange(1800), "event"), rows="Jet", **keys)
    assert_copies_are_apart(origin[events.entry], folds)
    assert len(set(events.units)) == 600


@pytest.mark.parametrize("keys", [{}, {"split": {"test": 0.25}}])
def test_copies_stay_apart_beyond_memory(keys, monkeypatch):
    monkeypatch.setattr("heplearn.events.source.MOST_CHUNK_ENTRIES", 15_000)
    monkeypatch.setattr(Footprint, "most_events", lambda _: 20_000)
    frame = tripled(gaussians(20_000))
    events, folds, config = divided(frame, spectators="origin", **keys)
    assert len(events) < len(frame) / 2 and set(np.bincount(events.units)) == {3}
    parts = np.hstack([Divider(events, config).parts(chunk) for chunk in events.chunks()])
    assert_copies_are_apart(frame.origin.to_numpy(), [splits.Fold.from_parts(part, True) for part in parts])
    assert_array_equal(events.everything.position[folds[0].train], np.intersect1d(
        events.everything.position, np.flatnonzero(parts[0] == splits.TRAIN)
    ))  # fmt: skip
    assert len(set(np.concatenate([chunk.unit_keys for chunk in events.chunks()]))) == 20_000


def with_placeholders(frame):
    frame.loc[:29, ["x0", "x1", "x2"]] = -999
    frame.loc[30:39, ["x0", "x1", "x2"]] = 0
    return frame


@pytest.mark.parametrize(
    "frame",
    [
        gaussians(4000, features=2).round(),
        gaussians(4000, features=4).round(),
        gaussians(4000, features=2).round(1),
        gaussians(4000, features=1).round(2),
        gaussians(4000, features=3).round().eval("total = x0 + x1 + x2").eval("square = x0**2").eval("gap = x0 - x1"),
        gaussians(4000, features=3).round().eval("total = x0 + x1").eval("gap = x0 - x2").eval("label = total > 0"),
        with_placeholders(gaussians(4000, features=3)),
    ],
)
def test_different_events_with_equal_values_are_no_copies(frame):
    events, folds, _ = divided(frame.assign(event=np.arange(len(frame))))
    assert events.units is None or len(set(events.units)) > 0.99 * len(frame)
    assert len(folds[0].train) == pytest.approx(0.7 * len(frame), rel=0.02)


def test_equal_ids_in_different_files_are_different_events():
    files = [gaussians(300, seed=seed).assign(event=np.arange(300) // 2) for seed in (0, 1)]
    assert len(set(divided(files)[0].units)) == 300
