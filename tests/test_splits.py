import numpy as np
import pandas as pd
import pytest
from conftest import gaussians, study
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import heplearn as hl
from heplearn.events import splits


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
        (2 * np.arange(1000), 2, "fold 1 of 2 is empty.*pattern"),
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
