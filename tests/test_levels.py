"""Tests hold their level, and still find what is there."""

import numpy as np
import pytest
from scipy import stats
from threadpoolctl import threadpool_limits
from toys import pvalues
from toys.pvalues import SLOW, TESTS, UNIFORM, Truth
from toys.scenarios import SCENARIOS, heavy, shared, unit

import heplearn as hl
from heplearn.study.fidelity import fidelity

_WHOLE_COMMANDS = {"check", "reweighting"}


@pytest.fixture(autouse=True)
def quick(monkeypatch):
    """Threads and nets cost more than they give on such small toys."""
    monkeypatch.setattr("heplearn.models.reweighter.BlendClassifier", hl.TreesClassifier)
    with threadpool_limits(1):
        yield


@pytest.mark.parametrize("name", TESTS)
def test_false_alarms_are_no_more_than_the_level(name):
    toys = 1 if name in _WHOLE_COMMANDS else 4 if name in SLOW else 100
    rng = np.random.default_rng(0)
    found = {scenario: np.array([TESTS[name](draw, rng) for _ in range(toys)]) for scenario, draw in SCENARIOS.items()}
    for scenario, each in [*found.items(), ("all", np.concatenate(list(found.values())))]:
        assert np.isfinite(each).all(), scenario
        for level in (0.005, 0.05):
            assert np.sum(each <= level) <= stats.binom.isf(0.002, len(each), level), scenario
        if name in UNIFORM:
            assert np.sum(each <= 0.3) >= stats.binom.ppf(0.001, len(each), 0.27), scenario


@pytest.mark.parametrize("draw", [unit, shared], ids=lambda draw: draw.__name__)
@pytest.mark.parametrize("name", [name for name in TESTS if not name.startswith(("generator", "reweighting"))])
def test_a_real_difference_is_found(name, draw):
    size = {"novelty": 3.0, "gap between clusters": 1.5}.get(name, 0.6)
    assert TESTS[name](draw, np.random.default_rng(0), size=size) < 0.02


def test_a_perfect_generator_with_three_conditions_has_an_auc_of_one_half():
    rng = np.random.default_rng(0)
    aucs, errors = np.transpose([pvalues.generated(unit, rng, n=12_000).auc for _ in range(6)])
    assert abs(aucs.mean() - 0.5) < 0.004 and (np.abs(aucs - 0.5) < 2 * errors).all()


def test_a_few_heavy_events_do_not_make_the_others_look_uncovered():
    """They hold five sixths of the weight, far from the light ones, and a perfect generator follows that."""
    rng = np.random.default_rng(0)
    is_heavy = np.arange(8000) % 200 == 0
    (train, held), w = rng.normal(size=(2, 8000, 2)) + 10 * is_heavy[:, None], np.where(is_heavy, 1000.0, 1.0)
    made = rng.normal(size=(8000, 2)) + 10 * rng.choice(is_heavy, (8000, 1), p=w / w.sum())
    assert not fidelity(train, w, held, w, made).misses_modes


class Parrot(Truth):
    """Repeats the training event whose conditions are nearest."""

    def __init__(self, train):
        self.train = train

    def events(self, conditions, seed):
        for given in conditions:
            nearest = np.linalg.norm(given[:, None] - self.train[:, :3], axis=2).argmin(axis=1)
            yield np.column_stack([given, self.train[nearest, 3]])


@pytest.mark.parametrize("draw", [unit, heavy, shared], ids=lambda draw: draw.__name__)
def test_a_conditional_generator_that_is_biased_or_copies_is_found_out(draw):
    rng = np.random.default_rng(0)
    biased = pvalues.generated(draw, rng, lambda train: Truth(bias=20))
    assert biased.is_told_apart and biased.differing == ["y"] and not biased.fidelity.copies
    assert pvalues.generated(draw, rng, Parrot).fidelity.copies
