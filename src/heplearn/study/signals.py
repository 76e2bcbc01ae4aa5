"""The signal hypotheses of a study. They are alternatives, so nothing adds them up."""

import math
from itertools import compress

import numpy as np

from heplearn.arrays import Array
from heplearn.errors import InputError, listing
from heplearn.metrics import Estimate
from heplearn.run.config import Config
from heplearn.study.events import Events
from heplearn.study.log import Log

_FEWEST_EVENTS, _FEWEST_FOR_FULL_SHARE = 20, 100


def find_signals(events: Events, config: Config) -> dict[str, list[int]]:
    """Return the numbers of the samples of each hypothesis.

    A sample of signal alone is one, unless its `process` joins it to others. Samples that a column of labels
    divides are parts of one data set, and their signal is one.
    """
    if events.task != "binary":
        return {}
    count = len(events.samples)
    signal, background = (np.bincount(events.sample, (events.y == k) & (events.w != 0), count) > 0 for k in (1, 0))
    divided = np.flatnonzero(signal & background).tolist()
    common_name = config.simulated[divided[0]].name if len(divided) == 1 else events.classes[1]
    found: dict[str, list[int]] = {}
    for number in np.flatnonzero(signal).tolist():
        sample = config.simulated[number]
        found.setdefault(sample.process or (common_name if number in divided else sample.name), []).append(number)
    for name, (total, error) in zip(found, _yields(events, found), strict=True):
        if len(found) > 1 and total < -3 * error:
            raise InputError(
                f"the signal {name!r} has a negative yield, so it is no hypothesis of its own. If it is interference, "
                "give it the same `process` as the signal that it belongs to."
            )
    return found


def _yields(events: Events, signals: dict[str, list[int]]) -> list[Estimate]:
    totals = list(events.samples.values())
    return [
        Estimate(
            sum(totals[i].sum_weights for i in samples), math.hypot(*(totals[i].sum_weights_error for i in samples))
        )
        for samples in signals.values()
    ]


def _fullness(events: Events, enough: float) -> Array:
    """Return each hypothesis's effective events as a share of `enough`, or of the most that any has; at most 1."""
    sizes = np.array([(max(total, 0) / error) ** 2 for total, error in _yields(events, events.signals)])
    return np.minimum(sizes / min(enough, sizes.max()), 1)


def training_shares(events: Events) -> Array:
    """They are equal, but for signals of so few events that each one would outweigh hundreds of the others'."""
    return _fullness(events, _FEWEST_FOR_FULL_SHARE) ** 2


def share_out_training(events: Events, config: Config, log: Log) -> None:
    """Unless the config says how to balance, no signal outweighs another in training for having a larger yield."""
    is_open = "balance" not in config.model_fields_set and events.train_w is None and not events.whole
    if len(events.signals) > 1 and is_open:
        config.balance = "signals"
        log.note(
            f"The {len(events.signals)} signal samples are taken as alternatives: each has an equal share in training, "
            "and its own figures. To add some up, give them the same `process`."
        )


def note_signals(events: Events, log: Log) -> None:
    if len(events.signals) > 1 and (thin := list(compress(events.signals, _fullness(events, _FEWEST_EVENTS) < 1))):
        log.warn(
            f"Signal {listing(thin)} has under {_FEWEST_EVENTS} effective events. It has its own figures, but hardly "
            "a share in training, and no part in the means."
        )
    if events.signals and events.kinds and not events.whole:
        labels, codes = events.kinds
        summed = (np.unique(codes[(events.y == 1) & np.isin(events.sample, one)]) for one in events.signals.values())
        if len(labels) > 2 and (several := next((found for found in summed if len(found) > 1), None)) is not None:
            log.note(
                f"The labels {listing(labels[code] for code in several)} are added up as one signal. If they are "
                "alternatives, make each a sample with a `cut`."
            )


def hypothesis_numbers(events: Events, rows: Array | slice) -> Array:
    """Number each row's hypothesis from 1, and give the background 0."""
    of_sample = np.zeros(len(events.samples), np.int16)
    for number, samples in enumerate(events.signals.values(), 1):
        of_sample[samples] = number
    return np.where(events.y[rows] == 1, of_sample[events.sample[rows]], 0)


def equal_shares(events: Events, sums: Array) -> Array:
    """Return factors that give the hypotheses equal yields. `sums` start with the background's, which stays."""
    is_counted = sums[1:] > 0
    if len(events.signals) > 1 and (is_full := is_counted & (_fullness(events, _FEWEST_EVENTS) == 1)).any():
        is_counted = is_full
    mean = sums[1:][is_counted].mean() if is_counted.any() else 0.0
    return np.append(1, np.divide(mean, sums[1:], out=np.zeros(len(is_counted)), where=is_counted))


def figure_weights(events: Events, rows: Array) -> Array:
    """Return the physical weights; of several signals, each gets the same yield, so that a figure is their mean."""
    w = events.w[rows]
    if len(events.signals) < 2:
        return w
    numbers = hypothesis_numbers(events, rows)
    return w * equal_shares(events, np.bincount(numbers, w, len(events.signals) + 1))[numbers]
