"""Which rows are one event, by the numbers in their file."""

import numpy as np
import pandas as pd
import pytest
from conftest import gaussians, study
from numpy.testing import assert_allclose

import heplearn as hl


def candidates(n=300, seed=0):
    """Three rows an event, which differ a little."""
    frame = gaussians(n, seed=seed).assign(event=np.arange(n) + 1000)
    return pd.concat([frame.assign(x0=frame.x0 + 1e-3 * i, rank=i) for i in range(3)], ignore_index=True)


def two_samples(first, second, **keys):
    samples = [{"name": "first", "files": first}, {"name": "second", "files": second.pop("files")} | second]
    config = {"samples": samples, "label": "label", "features": ["x0", "x1"], "models": ["fisher"]}
    return hl.train(config | keys, verbose=False)


def errors(run):
    return run.metrics["models"]["fisher"]["test"]["auc_error"]


@pytest.mark.parametrize(
    ("second", "cause"),
    [
        ({"files": gaussians(50, seed=1)}, "has no such column"),
        ({"files": gaussians(50, seed=1), "role": "data"}, "has no such column"),
        ({"files": candidates(seed=1).rename(columns={"event": "eventNumber"})}, "calls it 'eventNumber'"),
    ],
)
def test_rows_of_one_event_stop_a_study_whose_samples_share_no_id(second, cause):
    with pytest.raises(hl.InputError, match=f"'first' has several rows for one 'event', but sample 'second' {cause}"):
        two_samples(candidates(), dict(second))


@pytest.mark.parametrize(
    ("first", "keys"),
    [
        (gaussians(300).assign(event=np.arange(300)), {}),
        (gaussians(300).assign(event=0), {}),
        (gaussians(300).assign(event=np.arange(300) % 100, run=np.arange(300) // 100), {}),
        (candidates().rename(columns={"rank": "place"}).assign(best=lambda d: d.place == 0), {"cut": "best"}),
        (candidates(), {"event_id": None}),
    ],
)
def test_separate_events_need_no_common_id(first, keys):
    assert "part" in two_samples(first, {"files": gaussians(50, seed=1).assign(best=True)}, **keys).scores


@pytest.mark.parametrize(
    ("name", "kind"), [("run", int), ("runNumber", float), ("luminosityBlock", str), ("mcChannelNumber", int)]
)
def test_event_numbers_that_restart_name_different_events(name, kind):
    rows = np.arange(2000)
    frame = gaussians(2000)
    restarting = study(frame.assign(event=rows % 20, **{name: (rows // 20).astype(kind)}))
    assert_allclose(errors(restarting), errors(study(frame.assign(event=rows))), rtol=0.02)
    new = gaussians(1000, seed=1).assign(event=rows[:1000] % 20, **{name: (rows[:1000] // 20).astype(kind)})
    assert restarting.check(new, verbose=False)["independent_events"] == {"reference": 2000, "new": 1000}


@pytest.mark.parametrize(("event_id", "run"), [("event", 7), ("group", np.arange(900))])
def test_a_run_number_does_not_part_an_event_or_a_group(event_id, run):
    frame = candidates().drop(columns="rank").rename(columns={"event": event_id})
    once = errors(study(frame[:300], event_id=event_id))
    assert_allclose(errors(study(frame.assign(run=run), event_id=event_id)), once, rtol=0.1)


def test_new_events_in_one_fold_are_not_shifted():
    """With little signal, the folds' models differ much."""
    run = study(gaussians(3000, shift=0.1, features=4).assign(event=np.arange(3000)))
    new = [gaussians(2000, 0.1, 4, seed).assign(event=10 * np.arange(2000) + seed) for seed in range(1, 5)]
    checks = [run.check(events, verbose=False) for events in new]
    assert min(check["scores"]["score"]["pvalue"] for check in checks) > 0.005
    assert run.check(new[0].assign(x0=new[0].x0 * 1.5, x1=new[0].x1 * 1.5), verbose=False)["shifted"]
