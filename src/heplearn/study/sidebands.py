"""Samples that train on the events of the data, as a sideband does, must not see its hidden ones."""

from collections.abc import Sequence

import numpy as np

from heplearn.arrays import Array
from heplearn.errors import InputError
from heplearn.events.expression import Expression
from heplearn.events.expression.syntax import parse
from heplearn.events.positions import uses_entry
from heplearn.events.select import passing
from heplearn.events.source import Chunk, Source
from heplearn.run.blinding import Blindfold, Blinding
from heplearn.run.config import Config, Sample

_OUTPUTS = ("score", "prediction")


def data_samples_of(opened: Sequence[tuple[Sample, list[Source]]]) -> dict[Source, list[Sample]]:
    """Return the samples of data that also read a source of another sample."""
    found: dict[Source, list[Sample]] = {}
    data = [(sample, {source.identity for source in sources}) for sample, sources in opened if sample.is_data]
    for sample, sources in opened if data else ():
        for source in () if sample.is_data else sources:
            if readers := [other for other, identities in data if source.identity in identities]:
                found[source] = readers
    return found


class Veil:
    """A cut on stored values, which the hidden events of the data fail. The sideband counts as a control region.

    An event that the cuts of the `data` samples reject, such as one of the same sign, is not hidden.
    """

    def __init__(self, config: Config, sample: Sample, source: Source, data: Sequence[Sample]) -> None:
        self._sample, self._blind = sample, config.blind
        if uses_entry(config.event_id):
            raise InputError(
                f"sample {sample.name!r} reads the blind data, and the gaps in its {config.event_id} would count the "
                "hidden events. Name a stored event number as `event_id`, or write `event_id: null`."
            )
        hidden, shown = ([one.cut for one in config.regions.values() if one.control == side] for side in (False, True))
        shown.append(sample.cut or "1")
        self._regions = Blindfold(Blinding(None, hidden, shown), source)
        self._outputs = _outputs_in(config.blind, source)
        self._all = Blindfold(Blinding(config.blind, hidden, shown), source, outputs=self._outputs)
        self._data_cuts = [Expression(one.cut or "1", source, "cut") for one in data]
        self._cuts = [Expression(cut, source, "cut") for cut in (config.cut, sample.cut) if cut]
        self.columns = self._all.columns + [name for cut in (*self._data_cuts, *self._cuts) for name in cut.columns]

    def passes(self, chunk: Chunk) -> Array:
        is_data = np.any([cut.passes(chunk) for cut in self._data_cuts], axis=0)
        is_seen = ~is_data | self._all.passes(chunk)
        if self._outputs and (~is_seen & self._regions.passes(chunk) & passing(chunk, self._cuts)).any():
            raise InputError(
                f"sample {self._sample.name!r} trains on events of the data that `blind` may hide, and only training "
                f'tells which. Keep the two apart, as in blind: "({self._blind}) && !({self._sample.cut or "CUT"})".'
            )
        return np.asarray(is_seen)


def _outputs_in(text: str | None, source: Source) -> list[str]:
    names = [str(node.value) for node in parse(text or "0").walk() if node.kind == "name"]
    return [name for name in names if name in _OUTPUTS or (name.startswith(_OUTPUTS) and not source.find(name))]
