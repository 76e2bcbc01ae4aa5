"""Errors cover, and the verdict raises few false alarms. benchmarks/error_coverage.py runs the same toys at length."""

import numpy as np
import pytest
from conftest import gaussians, study
from toys.alarms import ALARMS, rates
from toys.figures import FIGURES, SAME_METHOD, STUDIES, pulls
from toys.scenarios import SCENARIOS, unit


@pytest.mark.parametrize("scenario", SCENARIOS)
@pytest.mark.parametrize("toy", FIGURES)
def test_errors_cover(toy, scenario):
    for name, found in pulls(FIGURES[toy], SCENARIOS[scenario], 200).items():
        measured = np.abs(found[np.isfinite(found)])
        assert np.sum(measured > 3) <= 7, name
        assert len(measured) > 190 or scenario in ("heavy", "few"), name
        assert len(measured) < 100 or 0.55 < np.mean(measured < 1) < 0.97, name


@pytest.mark.parametrize("scenario", SCENARIOS)
@pytest.mark.parametrize("toy", STUDIES)
def test_the_errors_of_a_study_cover(toy, scenario):
    for name, found in pulls(STUDIES[toy], SCENARIOS[scenario], 10).items():
        assert np.isfinite(found).sum() >= 8, name
        assert np.sqrt(np.nanmean(found**2)) < 1.7, name


@pytest.mark.parametrize("scenario", SCENARIOS)
@pytest.mark.parametrize("toy", ALARMS)
def test_the_verdict_raises_few_false_alarms(toy, scenario):
    found = rates(ALARMS[toy], SCENARIOS[scenario], 8)
    assert max(found.values()) <= 1 / 8, found


def test_every_figure_with_an_error_has_a_toy():
    rng = np.random.default_rng(0)
    held = {name for toy in (FIGURES | STUDIES).values() for name in toy(unit, rng)} | set(SAME_METHOD)
    quantile = {"q": {"type": "linear", "loss": "quantile", "quantile": 0.8}}
    numbers = gaussians().drop(columns="label").eval("e = x0 + x1")
    for run in (study(gaussians(), models=["linear"]), study(numbers, target="e", features=["x0"], models=quantile)):
        figures = run.metrics["models"][run.best]["test"]
        assert {name for name in figures if f"{name}_error" in figures} <= held
