"""How `check` weights new events: the study's own as the study did, and others as far as that can be known."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from heplearn.arrays import Array
from heplearn.errors import InputError, listing
from heplearn.events.expression import Expression
from heplearn.events.repeats import places_among
from heplearn.events.source import Source
from heplearn.events.splits import row_keys
from heplearn.run.trained import Trained
from heplearn.study.columns import refuse_unused_weights
from heplearn.study.reference import KnownSample, Weighing

_SEARCHED_ROWS = 50_000  # a table with no stored event among its first rows is not the study's
_FEWEST_MATCHES = 5
_WHAT_TO_WRITE = (
    "Check the events of each sample alone, with --against SAMPLE; or give --weight an expression that holds the "
    "whole weight, which for data is 1."
)


@dataclass(frozen=True)
class Plan:
    """An event of `source` weighs the sum of `weighings`, which are those of the study's `samples` if it is theirs.

    Unless it `is_normalised`, its weight beside that of another source is unknown.
    """

    source: Source
    weighings: list[Weighing]
    samples: Sequence[KnownSample] = ()
    is_normalised: bool = True


class Planner:
    """`compared` numbers the simulated samples of the reference. `read` yields the features of a source's events."""

    def __init__(
        self,
        trained: Trained,
        samples: Sequence[KnownSample],
        compared: Iterable[int],
        units: Array | None,
        read: Callable[[Source], Iterable[Array]],
    ) -> None:
        self._trained, self._samples, self._units, self._read = trained, samples, units, read
        self._simulated = [sample for sample in samples if not sample.is_data]
        self._compared = [self._simulated[k] for k in compared]

    def plans(self, sources: Sequence[Source], weight: str | None) -> list[Plan]:
        if weight:
            return [Plan(source, [Weighing(weight, cut=_shared_cut(self._compared, source))]) for source in sources]
        found = [
            [one for one in self._samples if _lists(one, source)] or self._by_content(source) for source in sources
        ]
        has_simulation = any(samples and not any(one.is_data for one in samples) for samples in found)
        return [
            self._as_studied(source, samples, has_simulation) if samples else self._foreign(source)
            for source, samples in zip(sources, found, strict=True)
        ]

    def _as_studied(self, source: Source, samples: list[KnownSample], has_simulation: bool) -> Plan:
        """Data may also serve as a background, by its sideband. It is taken as that only beside simulation."""
        data = [sample for sample in samples if sample.is_data]
        compared = [sample for sample in samples if sample in self._compared]
        is_data = data and not has_simulation
        samples = data if is_data else compared or samples
        return Plan(source, list(dict.fromkeys(sample.weighing for sample in samples)), samples)

    def _foreign(self, source: Source) -> Plan:
        """Use the weight of the reference if the source has its columns, as simulation does and data does not."""
        columns = {sample.weighing.weight: _columns(sample.weighing.weight, source) for sample in self._compared}
        usable = [text for text, names in columns.items() if names]
        if len(usable) > 1:
            raise InputError(
                f"{source.name} is no file of the study, whose samples are weighted by {listing(usable)}, so its "
                f"weight is unknown. {_WHAT_TO_WRITE}"
            )
        if not usable and None in columns.values():
            features = {feature.expression: "a feature" for feature in self._trained.features}
            refuse_unused_weights("new", [source], features)
        fitting = usable or [text for text, names in columns.items() if names is not None]
        alike = [sample for sample in self._compared if sample.weighing.weight in fitting] or self._compared
        weighing = Weighing(fitting[0] if len(fitting) == 1 else "1", cut=_shared_cut(alike, source))
        scales = {sample.weighing.scale for sample in self._compared}
        if len(scales) == len(fitting) == 1:
            return Plan(source, [replace(weighing, scale=scales.pop())])
        return Plan(source, [weighing], is_normalised=False)

    def _by_content(self, source: Source) -> list[KnownSample]:
        """Recognise a table in memory, or a file that was moved, by the stored events that it holds."""
        candidates = [k for k, sample in enumerate(self._simulated) if _can_weigh(sample.weighing, source)]
        if not candidates or len({sample.weighing for sample in self._simulated}) == 1:
            return []
        (keys, sample, chance), rows = self._rare_events, 0
        is_held, is_held_early = np.zeros(len(keys), bool), False
        for x in self._read(source):
            places = places_among(keys, row_keys(x[:, : self._trained.keyed]))
            is_held[places[places >= 0]] = True
            is_held_early |= bool((places[: max(_SEARCHED_ROWS - rows, 0)] >= 0).any())
            if (rows := rows + len(x)) >= _SEARCHED_ROWS and not is_held_early:
                return []
        stored, held = (
            np.bincount(sample, marked, len(self._simulated))
            for marked in (np.ones(len(keys)), np.isin(keys, keys[is_held]))
        )
        needed = np.maximum(4 * rows * chance * stored + np.minimum(stored, _FEWEST_MATCHES), 1)
        found = [self._simulated[k] for k in candidates if held[k] >= needed[k]]
        if len({one.weighing for one in found}) > 1 and not _are_of_one_table(found):
            raise InputError(
                f"{source.name} mixes events of the samples {listing(one.name for one in found)}, which the study "
                f"weighted differently. Give their files one by one. {_WHAT_TO_WRITE}"
            )
        return found

    @cached_property
    def _rare_events(self) -> tuple[Array, Array, float]:
        """The sorted keys of stored rows that no other event has, their samples, and the chance that a new event
        has a given one of them (by Good and Turing's rule).
        """
        stored = self._trained.arrays
        keys = row_keys(stored["reference"][:, : self._trained.keyed])
        units = np.arange(len(keys)) if self._units is None else self._units
        order = np.lexsort((units, keys))
        keys, units, sample = keys[order], units[order], stored["sample"][order]
        is_new_key = np.append(True, keys[1:] != keys[:-1])
        value = np.cumsum(is_new_key) - 1
        events = np.bincount(value, is_new_key | np.append(True, units[1:] != units[:-1]))
        is_rare = events[value] == 1
        chance = 2 * np.sum(events == 2) / max(np.sum(events == 1), 1) / len(keys)
        return keys[is_rare], sample[is_rare], float(chance)


def refuse_unknown_mixture(plans: Sequence[Plan], w: Array) -> None:
    """Several sources need weights on one scale, unless they are data, whose events all weigh the same."""
    unknown = [plan.source.name for plan in plans if not plan.is_normalised]
    has_simulation = any(not sample.is_data for plan in plans for sample in plan.samples)
    if unknown and len(plans) > 1 and (has_simulation or (len(w) and np.ptp(w) > 0)):
        raise InputError(
            f"{listing(unknown, 3)} is no file of the study, whose samples differ in their weight or scale, so it is "
            f"unknown how much it weighs beside the other files. {_WHAT_TO_WRITE}"
        )


def in_words(plans: Sequence[Plan]) -> list[str]:
    """Say how the events were weighted."""
    sources = dict[str, list[str]]()
    for plan in plans:
        how = " plus ".join(_in_words(weighing, bool(plan.samples)) for weighing in plan.weighings)
        how += f", as in the study's sample {listing(sample.name for sample in plan.samples)}" * bool(plan.samples)
        sources.setdefault(how, []).append(plan.source.name)
    return [
        f"The {'new events' if len(sources) == 1 else f'events of {listing(names, 2)}'} are weighted by {how}."
        for how, names in sources.items()
    ]


def _in_words(weighing: Weighing, with_scale: bool) -> str:
    scale = f" × {weighing.scale:.6g}" if with_scale and not math.isclose(weighing.scale, 1) else ""
    return f"{weighing.weight!r}{scale}" + (f" where {weighing.cut!r}" if weighing.cut else "")


def _lists(sample: KnownSample, source: Source) -> bool:
    if not source.path or source.address not in sample.files:
        return False
    size = sample.files[source.address]
    return size is None or size == source.path.stat().st_size


def _are_of_one_table(samples: Sequence[KnownSample]) -> bool:
    """Whether the study read these samples from the same events, each with a cut or weight of its own."""
    tables = {(sample.rows, *sample.files) for sample in samples}
    return len(tables) == 1 and len({(one.weighing.weight, one.weighing.cut) for one in samples}) == len(samples)


def _columns(text: str, source: Source) -> list[str] | None:
    """Return the columns that an expression uses, or None if the source lacks some."""
    try:
        return Expression(text, source).columns
    except InputError:
        return None


def _can_weigh(weighing: Weighing, source: Source) -> bool:
    return all(_columns(text, source) is not None for text in (weighing.weight, weighing.cut) if text)


def _shared_cut(samples: Sequence[KnownSample], source: Source) -> str | None:
    """A cut that the whole reference has passed holds for new events too, if they have its columns."""
    cut, *others = {sample.weighing.cut for sample in samples}
    return cut if cut and not others and _columns(cut, source) is not None else None
