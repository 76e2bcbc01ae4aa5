"""Figures that models quote. Each takes a scenario and a generator, and gives a value, its error and the truth."""

import numpy as np

import heplearn as hl
from heplearn.control.policy import Evaluation


def _line(draw, rng):
    """y = 1 + 2x, with noise that the rows of an event share as they share x."""
    x, w, event = draw(rng, 1000, 2)
    return hl.LinearRegression().fit(x[:, :1] + 1, 3 + 2 * x[:, 0] + x[:, 1], w, event_id=event)


def slope(draw, rng):
    line = _line(draw, rng)
    return line.coef_[0], line.coef_error_[0], 2.0


def intercept(draw, rng):
    line = _line(draw, rng)
    return line.intercept_, line.intercept_error_, 1.0


def mean_return(draw, rng):
    """One episode in twenty fails badly. Episodes have no weights, so the scenario sets only their number."""
    count = len(np.unique(draw(rng, 1000).event))
    returns = np.where(rng.random(count) < 0.05, -200, rng.normal(-80, 20, count))
    return *Evaluation(returns, np.ones(count), 0, np.empty(0)).mean, -86.0
