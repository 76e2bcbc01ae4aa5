"""Faults that users of other tools have met, where no test of a feature already holds the very case."""

import numpy as np
import onnxruntime
import pandas as pd
import pytest
import uproot
from conftest import gaussians, study
from numpy.testing import assert_allclose, assert_array_equal
from test_tmva import GOOD, imported

import heplearn as hl
from heplearn.events.inputs import Data
from heplearn.export import cpp_header
from heplearn.export.description import describe


@pytest.mark.parametrize("model", ["trees", "mlp"])
def test_exports_of_an_unbalanced_early_stopped_model_agree_on_a_gap_that_it_never_saw(model, tmp_path):
    frame = gaussians(4000, shift=2.0)
    frame = frame[(frame.label == 0) | (frame.index % 9 == 0)]
    run = study(
        frame, tmp_path / "run", balance=False, models={model: {"learning_rate": 0.2} if model == "trees" else {}}
    )
    x = np.vstack([frame[["x0", "x1"]][:999], [-1e3, -1e3]]).astype("f4", order="C")
    x[500, 1] = np.nan
    expected = hl.load(run.path).predict({"x0": x[:, 0], "x1": x[:, 1]}).score
    run.export(tmp_path / "m.onnx"), run.export(tmp_path / "m.hpp")
    session = onnxruntime.InferenceSession(tmp_path / "m.onnx")
    compiled = cpp_header.run(describe(run._trained, None), tmp_path / "m.hpp", Data(x), np.zeros(1000, np.uint64))
    for scores in (session.run(None, {"features": x})[0], compiled):
        assert_allclose(scores, expected, atol=1e-5)
        assert scores.min() >= 0 and scores.max() <= 1
    assert "probability of '1', given the class priors 0.9" in session.get_modelmeta().custom_metadata_map["score"]


def test_an_rntuple_is_scored_in_chunks_as_at_once(tmp_path):
    frame = gaussians(1000)
    with uproot.recreate(tmp_path / "a.root") as file:
        file.mkrntuple("Events", {name: own.to_numpy() for name, own in frame.items()})
    run = study(frame)
    pd.testing.assert_frame_equal(run.predict(tmp_path / "a.root", chunk_size=300), run.predict(frame))


def test_a_tmva_spectator_is_not_needed_for_scoring(tmp_path):
    spectator = '<Spectators NSpec="1"><Spectator SpecIndex="0" Expression="mass"/></Spectators><Weights'
    with_one, without = (
        imported(text, tmp_path).predict({"x": [0.0, 3.0]}) for text in (GOOD.replace("<Weights", spectator), GOOD)
    )
    assert_array_equal(with_one, without)


def test_reweighting_in_halves_gives_the_same_factors_and_keeps_the_yield():
    source, reference = (gaussians(1000, shift, seed=seed)[["x0", "x1"]] for shift, seed in ((0, 0), (0.5, 1)))
    reweighter = hl.Reweighter(classifier=hl.TreesClassifier(rounds=30), random_state=0).fit(source, reference)
    whole = reweighter.predict(source)
    assert_array_equal(np.append(reweighter.predict(source[:500]), reweighter.predict(source[500:])), whole)
    assert whole.sum() == pytest.approx(1000)
