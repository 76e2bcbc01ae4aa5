"""Refuses event ids that would put a sample, a file or a label into some folds only."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np

from heplearn.arrays import Array
from heplearn.errors import InputError
from heplearn.events.select import chunks_for, event_ids, passing
from heplearn.events.splits import fold_numbers, scramble
from heplearn.run.config import Config
from heplearn.study.events import Events
from heplearn.study.opening import Bound

_FALSE_ALARMS = 1e-5  # the most that a study with sound ids risks
_FEWEST_IDS = 10  # to tell from a group itself how many entries its events have
_PARTS = 5  # without folds, the ids must at least be able to fill so many random parts


@dataclass(frozen=True)
class _Tally:
    """The distinct ids of some entries, and how many entries have each."""

    ids: Array
    sizes: Array

    @classmethod
    def of(cls, ids: Array) -> "_Tally":
        return cls(*np.unique(ids, return_counts=True))

    @classmethod
    def pooled(cls, tallies: Iterable["_Tally"]) -> "_Tally":
        return cls.of(np.concatenate([np.repeat(one.ids, one.sizes) for one in tallies]))


class _Judge:
    def __init__(self, config: Config, samples: Mapping[str, Mapping[str, _Tally]]) -> None:
        sizes = [file.sizes for files in samples.values() for file in files.values()]
        most_ids = max(sum(len(file.ids) for file in files.values()) for files in samples.values())
        self._config, self._folds = config, config.split.folds or _PARTS
        self._usual_size = (
            float(np.quantile(np.concatenate(sizes), 0.95, method="lower")) if most_ids >= _FEWEST_IDS else 1
        )
        self._most_surprise = np.log(6 * len(sizes) * self._folds / _FALSE_ALARMS)

    def _counts(self, tally: _Tally) -> Array:
        keys = tally.ids if self._config.split.folds else scramble(tally.ids)
        return np.bincount(fold_numbers(keys, self._folds), tally.sizes, self._folds).astype(int)

    def is_lopsided(self, tally: _Tally) -> bool:
        """Whether a fold is off its share by over a half, and by more than chance allows (Chernoff's bound)."""
        if not len(tally.ids):
            return False
        shares, fair = self._counts(tally) / tally.sizes.sum(), 1 / self._folds
        shares = np.clip(shares[np.abs(shares - fair) > fair / 2], 1e-12, 1 - 1e-12)
        if not len(shares):
            return False
        # Entries of one event go together. The largest is set aside, for it may be a filler such as 0.
        others = np.sort(tally.sizes)[:-1].astype(float)
        event_size = others @ others / others.sum() if len(tally.ids) >= _FEWEST_IDS else self._usual_size
        divergence = shares * np.log(shares / fair) + (1 - shares) * np.log((1 - shares) / (1 - fair))
        return bool(tally.sizes.sum() / event_size * divergence.max() > self._most_surprise)

    def check(self, what: str, tally: _Tally, may_count: bool = True) -> None:
        if not self.is_lopsided(tally):
            return
        config = self._config
        if len(tally.ids) == 1:
            cause = f"is {tally.ids[0]} for every event"
        elif config.split.folds:
            counts = f" (ids mod {self._folds} give {self._counts(tally).tolist()} entries)" if may_count else ""
            cause = f"repeats or follows a pattern{counts}"
        else:
            cause = "is the same for much of it"
        harm = "the folds would be lopsided" if config.split.folds else "it could not be split"
        raise InputError(
            f"{what}: the event id {config.event_id!r} {cause}, so {harm}, and models would score events whose like "
            "they never saw. Choose another `event_id` or number of folds, or "
            "`event_id: null` for a random split."
        )

    def check_sample(self, name: str, files: Mapping[str, _Tally], may_count: bool = True) -> None:
        lopsided = {file: tally for file, tally in files.items() if self.is_lopsided(tally)}
        # Files that were divided by id, into odd and even events say, make up for each other.
        if lopsided and self.is_lopsided(_Tally.pooled(lopsided.values())):
            file, tally = next(iter(lopsided.items()))
            self.check(f"sample {name!r}" + f", {file}" * (len(files) > 1), tally, may_count)
        if len(files) > 1:
            self.check(f"sample {name!r}", _Tally.pooled(files.values()), may_count)


def _entry_rows(events: Events) -> Array:
    """One weighted row of each entry, which may have a row for each of its objects."""
    rows = np.flatnonzero(events.w)
    file, entry = events.file[rows], events.entry[rows]
    return rows[np.append(True, (file[1:] != file[:-1]) | (entry[1:] != entry[:-1]))]


def _by_sample(events: Events) -> dict[str, dict[str, _Tally]]:
    assert events.ids is not None
    rows, found = _entry_rows(events), dict[str, dict[str, _Tally]]()
    for in_file in np.split(rows, np.flatnonzero(np.diff(events.file[rows])) + 1):
        file = events.files[events.file[in_file[0]]]
        files = found.setdefault(file.sample, {})
        files[file.name if file.path else f"table {len(files) + 1}"] = _Tally.of(events.ids[in_file])
    return found


def check_spread(events: Events, config: Config) -> None:
    if events.ids is None:
        return
    samples = _by_sample(events)
    judge = _Judge(config, samples)
    for name, files in samples.items():
        judge.check_sample(name, files)
    if events.kinds:
        rows, (labels, codes) = _entry_rows(events), events.kinds
        for code, label in enumerate(labels):
            judge.check(f"class {label!r}", _Tally.of(events.ids[rows[codes[rows] == code]]))


def check_spread_of_data(data: list[Bound], events: Events, config: Config) -> None:
    """Data that a few of the folds' models scored could not be compared with simulation, which all of them score."""
    if not (data and config.split.folds):
        return
    judge = _Judge(config, _by_sample(events))
    samples = dict[str, dict[str, _Tally]]()
    for one in data:
        files = samples.setdefault(one.sample.name, {})
        files[one.source.name if one.source.path else f"table {len(files) + 1}"] = _first_ids(one, config)
    for name, files in samples.items():
        judge.check_sample(name, files, may_count=False)


def _first_ids(one: Bound, config: Config) -> _Tally:
    """Tally the first chunk's selected events. While blind, those of signal regions are not looked at."""
    assert one.event_id
    hidden = [] if config.unblind else one.signal_regions
    chunk = next(chunks_for(one.source, [one.event_id, *one.cuts, *hidden]))
    keep = passing(chunk, one.cuts)
    for region in hidden:
        keep &= ~region.passes(chunk)
    chunk = chunk[keep]
    return _Tally.of(event_ids(one.event_id, chunk)[np.unique(chunk.entries, return_index=True)[1]])
