"""The signal hypotheses of a study. They are alternatives, so nothing adds them up."""

import numpy as np

from heplearn.arrays import Array
from heplearn.run.config import Config
from heplearn.study.events import Events
from heplearn.study.log import Log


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
    return found


def share_out_training(events: Events, config: Config, log: Log) -> None:
    """Unless the config says how to balance, no signal outweighs another in training for having a larger yield."""
    is_open = "balance" not in config.model_fields_set and events.train_w is None and not events.whole
    if len(events.signals) > 1 and is_open:
        config.balance = "signals"
        log.note(
            f"The {len(events.signals)} signal samples are taken as alternatives: each has an equal share in training, "
            "and its own figures. To add some up, give them the same `process`."
        )


def hypothesis_numbers(events: Events, rows: Array | slice) -> Array:
    """Number each row's hypothesis from 1, and give the background 0."""
    of_sample = np.zeros(len(events.samples), np.int16)
    for number, samples in enumerate(events.signals.values(), 1):
        of_sample[samples] = number
    return np.where(events.y[rows] == 1, of_sample[events.sample[rows]], 0)


def equal_shares(sums: Array) -> Array:
    """Return factors that give the hypotheses equal yields. `sums` start with the background's, which stays."""
    is_present = sums[1:] > 0
    mean = sums[1:][is_present].mean() if is_present.any() else 0.0
    return np.append(1, np.divide(mean, sums[1:], out=np.zeros(len(is_present)), where=is_present))


def figure_weights(events: Events, rows: Array) -> Array:
    """Return the physical weights; of several signals, each gets the same yield, so that a figure is their mean."""
    w = events.w[rows]
    if len(events.signals) < 2:
        return w
    numbers = hypothesis_numbers(events, rows)
    return w * equal_shares(np.bincount(numbers, w, len(events.signals) + 1))[numbers]
