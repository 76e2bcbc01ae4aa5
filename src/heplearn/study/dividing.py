"""Settles the features and divides the events into folds, or into training, validation and test parts."""

from dataclasses import replace

import numpy as np

from heplearn.arrays import Array
from heplearn.errors import InputError, listing
from heplearn.events import splits
from heplearn.events.features import MOST_CATEGORIES
from heplearn.events.splits import Fold
from heplearn.run.config import Config, Split
from heplearn.study.copies import find_copies
from heplearn.study.events import Events
from heplearn.study.labels import misspelling_hint
from heplearn.study.loading import cuts_in_words, with_whole_families
from heplearn.study.log import Log
from heplearn.study.screening import giving_label_away, uninformative
from heplearn.study.spread import check_spread

_MOST_NEVER_TRAINED = 1 / 3


def divide(events: Events, config: Config, log: Log) -> tuple[Events, list[Fold], Array]:
    """Return the events with their final features, the folds, and each event's fold or part.

    The config's `split` and `features` are settled.
    """
    config.split = _settled(config)
    is_default = config.features is None
    events = _screened(events, uninformative(events, config.missing), is_default, log)
    check_spread(events, config)
    events, folds, place = _folds(events, config)
    # With folds, every event is a training event.
    training = np.flatnonzero(events.w) if config.split.folds else folds[0].train
    leaks = giving_label_away(events, training, config.missing)
    events = _screened(events, leaks, is_default, log)
    if leaks and is_default:  # more rows may be identical without those columns
        events, folds, place = _folds(events, config)
    _note_copies(events, config, log)
    _settle_features(events, config)
    return events, folds, place


def with_informative_features(events: Events, config: Config, log: Log) -> Events:
    """Settle the features of a job that has no label to give away. A generator keeps constants, and its conditions."""
    reasons = uninformative(events, config.missing)
    if config.task == "generation":
        reasons = {i: reason for i, reason in reasons.items() if reason != "constant" and i >= len(config.conditions)}
    events = _screened(events, reasons, config.features is None, log)
    _settle_features(events, config)
    if config.task == "generation":
        check_spread(events, config)
    return replace(events, copies=find_copies(events, None))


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
            "Name an integer column (--event-id), or leave `folds` out."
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
        if self._by_value:
            return splits.row_keys(events.x[:, : self._width])
        return events.keys if events.ids is None else events.ids

    def parts(self, events: Events, strata: Array | None = None) -> list[Array]:
        """Return each event's part in each fold."""
        split, seed, keys, used = self._config.split, self._config.seed, self._keys(events), events.w != 0
        assert split.validation
        if split.folds:
            parts = splits.parts_by_fold(keys, strata, split.folds, split.validation, used, seed)
            if copies := events.copies:
                rows, family = copies.among(events.event_keys)
                by_fold = splits.parts_of_copies(copies.names[family], copies.tested[family], split.validation, seed)
                for part, of_copies in zip(parts, by_fold.T, strict=True):
                    part[rows] = np.where(part[rows] == splits.TEST, splits.TEST, of_copies)
            return parts
        assert split.test
        if self._common is not None:
            keys = np.where(np.isin(keys, self._common), events.keys, keys)
        elif self._by_value:
            keys = splits.separate_common_rows(keys, used)
        if events.copies:
            keys, (rows, family) = keys.copy(), events.copies.among(events.event_keys)
            keys[rows] = events.copies.names[family]
        shares = [1 - split.validation - split.test, split.validation, split.test]
        return [splits.stratified_parts(keys, strata, shares, used, seed)]

    def place(self, events: Events) -> Array:
        """Return each event's fold, or else its part."""
        folds = self._config.split.folds
        return splits.fold_numbers(self._keys(events), folds) if folds else self.parts(events)[0]


def _folds(events: Events, config: Config) -> tuple[Events, list[Fold], Array]:
    """Return the events with their copies marked, the folds, and each event's fold or part."""
    events = with_whole_families(replace(events, copies=find_copies(events, config.split.folds)))
    group, count = _groups(events)
    strata = events.sample.astype(np.int64) * count + group
    _refuse_inseparable_copies(events, strata, config)
    divider = Divider(events, config)
    parts = divider.parts(events, None if events.everything else strata)
    folds = [Fold.from_parts(part, events.w != 0) for part in parts]
    _refuse_empty_parts(events, folds, config)
    return events, folds, divider.place(events) if config.split.folds else parts[0]


def _groups(events: Events) -> tuple[Array, int]:
    """Number the rows by class. Without classes, they are one group."""
    return (events.y, len(events.classes)) if events.classes else (np.zeros(len(events), np.int16), 1)


def _refuse_empty_parts(events: Events, folds: list[Fold], config: Config) -> None:
    group, count = _groups(events)
    for fold in folds:
        for part, rows in zip(splits.PART_NAMES, (fold.train, fold.validation, fold.test), strict=True):
            if (is_lacking := np.bincount(group[rows], events.w[rows], count) <= 0).any():
                sizes = np.bincount(group[events.w != 0], minlength=count)
                k = int(np.argmin(np.where(is_lacking, sizes, np.inf)))
                name = f"class {events.classes[k]!r}" if events.classes else "the sample"
                hint = misspelling_hint(events.classes[k], events.classes) if events.classes else ""
                state = "weights that sum to zero or less" if (group[rows] == k).any() else "no events"
                units = np.unique(events.unit_keys[(group == k) & (events.w != 0)])
                independent = f" ({len(units):,} without copies and shared ids)" if len(units) < sizes[k] else ""
                raise InputError(
                    f"{name} has {sizes[k]:,} event{'s' * int(sizes[k] != 1)}{independent}{cuts_in_words(config)}, "
                    f"which leaves {state} in a {part} part. {hint}Add events, loosen the cut, or change `split`."
                )


def _refuse_inseparable_copies(events: Events, strata: Array, config: Config) -> None:
    """An event with a copy in every fold can train no model."""
    if not (events.copies and config.split.folds):
        return
    rows, family = events.copies.among(events.event_keys)
    lost, sizes = rows[events.copies.tested[family].all(axis=1)], np.abs(events.w)
    sums = np.bincount(strata, sizes)
    shares = np.bincount(strata[lost], sizes[lost], len(sums)) / np.where(sums > 0, sums, 1)
    if shares.max() > _MOST_NEVER_TRAINED:
        row = np.argmax(strata == shares.argmax())
        name = f"sample {list(events.samples)[events.sample[row]]!r}"
        name += f", class {events.classes[events.y[row]]!r}" if events.classes else ""
        raise InputError(
            f"{name}: {shares.max():.0%} of the events have copies, with the same features and other ids, in every "
            "fold, so no model could learn from them and be tested fairly. Remove the copies (`balance` and weights "
            "do the work of oversampling), give them the id of their original, or use `split: {test: 0.25}`."
        )


def _note_copies(events: Events, config: Config, log: Log) -> None:
    if copies := events.copies:
        remedy = "They stay in one part"
        if config.split.folds:
            remedy = "No model learns from or is validated on a copy of an event that it scores"
        log.note(
            f"{len(copies.members):,} events are copies of {len(copies.names):,}, with the same features. "
            f"{remedy}, and errors count them as one."
        )
