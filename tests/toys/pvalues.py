"""Every test and alarm of the product, each as a function that returns one p-value where nothing is amiss.

An alarm that has no p-value gives 0 if it is raised, and else 1. `size` moves one side, to measure power.
"""

from functools import partial

import numpy as np
import pandas as pd

import heplearn as hl
from heplearn.events.inputs import Data, Feature
from heplearn.metrics import ks_test
from heplearn.metrics.gaps import gap_pvalue
from heplearn.metrics.shift import shift_test
from heplearn.metrics.weighted import unit_numbers
from heplearn.models.problem import Part
from heplearn.models.sampler import Columns
from heplearn.models.two_sample import auc_pvalue, classifier_test
from heplearn.run.novelty import Novelty
from heplearn.run.trained import Trained
from heplearn.study.generation import compared
from heplearn.study.units import drawn_by_weight
from toys.scenarios import Drawn, unit


def alike(draw, rng, features=1, size=0.0):
    """Two samples with weights of one kind."""
    old, new = draw(rng, 1500, features), draw(rng, 1200, features)
    return old, new._replace(x=new.x + size)


def mixed(draw, rng, features=1, size=0.0):
    """A sample that only its weights make Gaussian, and a smaller one without weights."""
    old, new = draw(rng, 1500, features), unit(rng, 200, features)
    x = np.column_stack([1.5 * old.x[:, 0] + 0.3, old.x[:, 1:]])
    exact = np.exp((old.x[:, 0] ** 2 - x[:, 0] ** 2) / 2)
    return Drawn(x, old.w * exact, old.event), new._replace(x=new.x + size)


def _units(old, new):
    return np.append(old.event, len(old.event) + new.event)


def ks(pair, draw, rng, size=0.0):
    old, new = pair(draw, rng, size=size)
    options = {"units_a": old.event, "units_b": new.event, "permutations": 199, "seed": rng.integers(2**31)}
    return ks_test(old.x[:, 0], new.x[:, 0], old.w, new.w, **options).pvalue


def shift(pair, draw, rng, size=0.0):
    old, new = pair(draw, rng, size=size)
    return shift_test(old.x[:, 0], new.x[:, 0], old.w, new.w, units=_units(old, new)).pvalue


def shift_with_gaps(draw, rng, size=0.0):
    old, new = alike(draw, rng, size=size)
    values = [np.where(side.x[:, 0] > 2, np.nan, side.x[:, 0]) for side in (old, new)]
    return shift_test(*values, old.w, new.w, units=_units(old, new)).pvalue


def shift_of_categories(draw, rng, size=0.0):
    old, new = alike(draw, rng, size=size)
    return shift_test(old.x[:, 0].round(), new.x[:, 0].round(), old.w, new.w, True, _units(old, new)).pvalue


def classifier(pair, draw, rng, size=0.0):
    old, new = pair(draw, rng, 3, size)
    x, y = np.vstack([old.x, new.x]).astype(np.float32), np.repeat([0, 1], [len(old.w), len(new.w)])
    return auc_pvalue(classifier_test(x, y, np.append(old.w, new.w), 0, _units(old, new)))


def novelty(draw, rng, size=0.0):
    known = draw(rng, 600, 6)
    arrays = {"reference": known.x.astype(np.float32), "weight": known.w, "label": 0 * known.event, "unit": known.event}
    features = [Feature(f"x{i}", f"x{i}") for i in range(6)]
    trained = Trained("regression", [], [], features, [], None, None, None, "", {}, arrays, keyed=6)
    return Novelty(trained).pvalues(Data(rng.normal(size, size=(1, 6)).astype(np.float32)))[0]


def gap(draw, rng, size=0.0):
    """Between the halves of one Gaussian, or of two."""
    events = draw(rng, 1500)
    x = events.x + 4 * size * (events.event[:, None] % 2)
    x = x[drawn_by_weight(np.abs(events.w), events.event, rng)]
    return gap_pvalue(x[x[:, 0] < x.mean()], x[x[:, 0] >= x.mean()])


def frame(events):
    return pd.DataFrame(events.x).add_prefix("x").assign(w=events.w, event=events.event)


def check(draw, rng, size=0.0):
    old, new = (frame(draw(rng, 2400, 3)) for _ in range(2))
    config = {"samples": [{"files": old}], "label": "event % 2", "weight": "w", "models": ["fisher"]}
    run = hl.train(config | {"features": ["x0", "x1", "x2"], "split": {"folds": 3}}, verbose=False)
    return run.check(new.assign(x0=new.x0 + size), verbose=False)["pvalue"]


def reweighting(draw, rng):
    """After reweighting a sample whose mean was off."""
    source, reference = (frame(draw(rng, 3000, 2)) for _ in range(2))
    weights = {"source_weight": "w", "reference_weight": "w"}
    run = hl.reweight(source.assign(x0=source.x0 + 0.3), reference, **weights, verbose=False)
    after = run.metrics["models"]["reweight"]["after"]
    each = [auc_pvalue(hl.metrics.Estimate(after["auc"], after["auc_error"])), after["ks"]["x0"]["pvalue"]]
    return 0.0 if after["differing"] else min(2 * min(each), 1.0)


class Truth:
    """A generator of one column, which follows from three conditions but for a little noise."""

    def __init__(self, bias=0.0):
        self.bias = bias

    @staticmethod
    def table(conditions, noise):
        return np.column_stack([conditions, conditions.sum(axis=1) + 0.1 * noise]).astype(np.float32)

    def events(self, conditions, seed):
        rng = np.random.default_rng(seed)
        return (self.table(given, rng.normal(self.bias, size=len(given))) for given in conditions)


def generated(draw, rng, sampler=None, n=3000):
    """Compare a generator, which `sampler` makes from the training events, with held-out ones."""
    events = draw(rng, n, 4)
    table, is_held = Truth.table(events.x[:, :3], events.x[:, 3]), events.event % 3 == 0
    train, test = (
        Part(table, rows, np.zeros(len(rows), np.int8), weights[rows])
        for rows, weights in ((np.flatnonzero(~is_held), np.abs(events.w)), (np.flatnonzero(is_held), events.w))
    )
    *conditions, column = (Feature(name, name) for name in "abcy")
    generator, seed = sampler(train.x) if sampler else Truth(), int(rng.integers(2**30))
    return compared(generator, train, test, unit_numbers(events.event), Columns(conditions, [column]), seed)


TESTS = {
    "ks": partial(ks, alike),
    "ks, weighted against unweighted": partial(ks, mixed),
    "shift": partial(shift, alike),
    "shift, weighted against unweighted": partial(shift, mixed),
    "shift with gaps": shift_with_gaps,
    "shift of categories": shift_of_categories,
    "novelty": novelty,
    "gap between clusters": gap,
    "classifier": partial(classifier, alike),
    "classifier, weighted against unweighted": partial(classifier, mixed),
    "generator's classifier": lambda draw, rng: auc_pvalue(generated(draw, rng).auc),
    "generator's column": lambda draw, rng: generated(draw, rng).shifts["y"].pvalue,
    "generator misses modes": lambda draw, rng: float(not generated(draw, rng).fidelity.misses_modes),
    "generator copies": lambda draw, rng: float(not generated(draw, rng).fidelity.copies),
    "check": check,
    "reweighting": reweighting,
}
SLOW = {name for name in TESTS if name.startswith(("classifier", "generator", "check", "reweighting"))}
UNIFORM = {"ks", "ks, weighted against unweighted", "shift", "shift with gaps", "novelty"}
"""These should also raise no fewer false alarms than their level. The others err on the safe side."""
