"""Settles the features and divides the events into folds, or into training, validation and test parts."""

import numpy as np

from heplearn.arrays import Array
from heplearn.errors import InputError, listing
from heplearn.events import splits
from heplearn.events.features import MOST_CATEGORIES
from heplearn.events.splits import Fold
from heplearn.run.config import Config, Split
from heplearn.study.events import Events
from heplearn.study.loading import cuts_in_words
from heplearn.study.log import Log
from heplearn.study.screening import giving_label_away, uninformative


def divide(events: Events, config: Config, log: Log) -> tuple[Events, list[Fold], Array]:
    """Return the events with their final features, the folds, and each event's fold or part.

    The config's `split` and `features` are settled.
    """
    config.split = _settled(config)
    is_default = config.features is None
    events = _screened(events, uninformative(events, config.missing), is_default, log)
    folds, place = _folds(events, config)
    # With folds, every event is a training event.
    training = np.flatnonzero(events.w) if config.split.folds else folds[0].train
    leaks = giving_label_away(events, training, config.missing)
    events = _screened(events, leaks, is_default, log)
    if leaks and is_default and events.ids is None:  # rows that are identical now must stay together
        folds, place = _folds(events, config)
    _settle_features(events, config)
    return events, folds, place


def with_informative_features(events: Events, config: Config, log: Log) -> Events:
    """Settle the features of a job that has no label to give away. A generator keeps constants, and its conditions."""
    reasons = uninformative(events, config.missing)
    if config.task == "generation":
        reasons = {i: reason for i, reason in reasons.items() if reason != "constant" and i >= len(config.conditions)}
    events = _screened(events, reasons, config.features is None, log)
    _settle_features(events, config)
    return events


def _settle_features(events: Events, config: Config) -> None:
    config.features, config.exclude = (
        {
            feature.name: feature.expression
            for feature in events.features[len(config.conditions) :]
            if not feature.is_summary
        },
        [],
    )


def _settled(config: Config) -> Split:
    split = config.split
    if split.folds and not config.event_id:
        raise InputError(
            "folds need an `event_id`, by which each event later finds the model that never saw it. "
            "Name an integer column (--event-id), or use `event_id: Entry$` for the entry number."
        )
    if config.event_id and not split.test:
        return Split(folds=split.folds or 5, validation=split.validation or 0.125)
    return Split(test=split.test or 0.25, validation=split.validation or 0.15)


def _screened(events: Events, reasons: dict[int, str], is_default: bool, log: Log) -> Events:
    """Drop default features for the given reasons. Features that the user named stay, with a warning."""
    reasons = {i: reason for i, reason in reasons.items() if not events.features[i].is_summary}
    for reason in dict.fromkeys(reasons.values()):
        names = [events.features[i].name for i, own in reasons.items() if own == reason]
        if is_default:
            log.omit(names, reason)
        else:
            log.warn(f"Feature {listing(names)}: {reason}.")
    events = events.without(reasons) if is_default else events
    if not events.features:
        raise InputError(
            "no column is left as a feature ("
            + "; ".join(f"{listing(names, 3)}: {reason}" for reason, names in log.omitted.items())
            + "). Name the features (`features`, --features), such as Jet_pt[0]."
        )
    for feature in events.features:
        if len(feature.categories or ()) > MOST_CATEGORIES:
            raise InputError(f"feature {feature.name!r} has over {MOST_CATEGORIES} different texts. Remove it.")
    return events


class Divider:
    """Gives events their parts. Without strata, a chunk of them gets the same ones as it would among all."""

    def __init__(self, events: Events, config: Config) -> None:
        self._config, self._by_value, self._width = config, events.ids is None and not config.rows, len(events.features)
        self._common = splits.common_keys(self._keys(events)) if events.everything and self._by_value else None

    def _keys(self, events: Events) -> Array:
        return splits.row_keys(events.x[:, : self._width]) if self._by_value else events.keys

    def parts(self, events: Events, strata: Array | None = None) -> list[Array]:
        """Return each event's part in each fold."""
        split, seed, keys, used = self._config.split, self._config.seed, self._keys(events), events.w != 0
        assert split.validation
        if split.folds:
            return splits.parts_by_fold(keys, strata, split.folds, split.validation, used, seed)
        assert split.test
        if self._common is not None:
            keys = np.where(np.isin(keys, self._common), events.keys, keys)
        elif self._by_value:
            keys = splits.separate_common_rows(keys, used)
        return [
            splits.stratified_parts(
                keys, strata, [1 - split.validation - split.test, split.validation, split.test], used, seed
            )
        ]

    def place(self, events: Events) -> Array:
        """Return each event's fold, or else its part."""
        folds = self._config.split.folds
        return splits.fold_numbers(events.keys, folds) if folds else self.parts(events)[0]


def _folds(events: Events, config: Config) -> tuple[list[Fold], Array]:
    split, used, ids = config.split, events.w != 0, events.ids
    group = events.y if events.classes else np.zeros(len(events), np.int16)
    names = [f"class {name!r}" for name in events.classes] or ["the sample"]
    if split.folds:
        assert ids is not None
        splits.check_folds(ids[used], split.folds, f"event id {config.event_id!r}")
        for k, name in enumerate(names):
            splits.check_folds(ids[used & (group == k)], split.folds, name + cuts_in_words(config))
    divider = Divider(events, config)
    parts = divider.parts(events, None if events.everything else events.sample.astype(np.int64) * len(names) + group)
    place = divider.place(events) if split.folds else parts[0]
    folds = [Fold.from_parts(own, used) for own in parts]
    for fold in folds:
        for part, rows in zip(splits.PART_NAMES, (fold.train, fold.validation, fold.test), strict=True):
            sums = np.bincount(group[rows], events.w[rows], len(names))
            if (sums <= 0).any():
                k = int(np.argmax(sums <= 0))
                state = "weights that sum to zero or less" if (group[rows] == k).any() else "no events"
                raise InputError(
                    f"{names[k]} has {np.sum(used & (group == k))} events{cuts_in_words(config)}, which leaves "
                    f"{state} in a {part} part. Add events, loosen the cut, or change `split`."
                )
    return folds, place
