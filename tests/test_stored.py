"""Runs of every format open, and give the results that they gave when they were written."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from stored.write_runs import results

import heplearn as hl
from heplearn.run.store import FORMAT

RUNS = sorted(path.parent for path in (Path(__file__).parent / "stored").glob("format*/*/expected.csv"))


def test_the_current_format_has_its_runs():
    assert sum(run.parent.name == f"format{FORMAT}" for run in RUNS) == 10


@pytest.mark.parametrize("run", RUNS, ids=lambda run: f"{run.parent.name}-{run.name}")
def test_a_stored_run_gives_its_results_and_exports(run, tmp_path):
    pd.testing.assert_frame_equal(
        results(run), pd.read_csv(run / "expected.csv"), check_dtype=False, rtol=1e-5, atol=1e-5
    )
    loaded = hl.load(run)
    assert "was run on" in (said := loaded.export(tmp_path / "m.onnx")) or "generated" in said
    assert loaded.metrics["task"] in loaded._repr_html_()
    assert not (run / "scores.parquet").exists() or len(loaded.scores) > 200


@pytest.mark.parametrize("run", [run for run in RUNS if run.name == "multiclass"], ids=lambda run: run.parent.name)
def test_stored_plots_are_made_again(run):
    loaded = hl.load(run)
    shares = [text.get_text() for text in loaded.plots()["confusion"].axes[0].texts]
    counts = np.array(loaded.metrics["models"][loaded.best]["test"]["confusion"])
    assert shares == [f"{share:.0%}" for share in (counts / counts.sum(axis=1, keepdims=True)).ravel()]
