"""What the errors of yields need to know of a study's events."""

import math
from dataclasses import replace

import numpy as np

from heplearn.arrays import Array
from heplearn.metrics.unseen import typical_weights
from heplearn.metrics.weighted import design_effect
from heplearn.study.events import Events


def design_effects(events: Events) -> Array:
    """Return, for each sample, how many times larger than Σw² the variance of its yield is."""
    if events.units is None:
        return np.ones(len(events.samples))
    masks = (events.sample == number for number in range(len(events.samples)))
    return np.array([design_effect(events.w[mask], events.units_of(mask)) for mask in masks])


def with_errors_by_event(events: Events) -> Events:
    """Count the rows of an event as one in the error of each sample's yield."""
    if events.units is None or events.whole:
        return events
    samples = {
        name: replace(total, sum_weights_error=total.sum_weights_error * math.sqrt(effect))
        for (name, total), effect in zip(events.samples.items(), design_effects(events), strict=True)
    }
    return replace(events, samples=samples)


def one_event_weights(events: Events) -> Array:
    """Return the typical weight of an event of each sample."""
    sums, errors = np.array([(total.sum_weights, total.sum_weights_error) for total in events.samples.values()]).T
    return typical_weights(sums, errors**2)
