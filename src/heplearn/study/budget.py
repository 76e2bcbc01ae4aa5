"""How much memory a study takes, and how it stays within its budget. The sizes are measured, in bytes."""

import math
from collections.abc import Collection, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from heplearn.arrays import Array
from heplearn.errors import InputError
from heplearn.events.source import CHUNK_VALUES, MOST_CHUNK_ENTRIES
from heplearn.parallel import one_job_at_a_time, threads
from heplearn.resources import memory_limit
from heplearn.run.config import Config
from heplearn.study.events import Events
from heplearn.study.opening import Opened

DEFAULT_SHARE = 0.7
FEWEST_HELD = 20_000
_SUBSET_SHARE, _MOST_IN_SUBSET = 0.25, 2_000_000

# Libraries with the report, and what the models add: JAX, and then compiled nets.
_LIBRARIES, _JAX, _NETS, _STRUCTURED_NETS = 340e6, 130e6, 300e6, 300e6
_PLAIN_MODELS, _NET_MODELS = {"fisher", "cuts"}, {"mlp", "blend", "cnn", "gnn", "gan"}
# What a study needs for an event at its peak: so many copies of its arrays, and splits, scores and figures.
_COPIES, _BESIDES = 2.7, 200
_A_VALUE_READ, _AN_ENTRY_READ = 25, 400
_A_FEATURE, _A_PAIR_OF_FEATURES = 200e3, 100  # correlations, or the histograms of trees
_A_VALUE_BINNED, _MOST_BINNED = 10, 200_000  # LightGBM finds its bins from a sample in float64
_A_HISTOGRAM, _A_VARIATION = 45e3, 100e3
_ANOTHER_FIT = 70e6


@dataclass(frozen=True)
class Budget:
    """`folder` takes the cache; by default, that for temporary files does. Only a budget that `is_given` can refuse."""

    bytes: float
    folder: Path | None
    is_given: bool = False

    @classmethod
    def of(cls, memory: int | None, folder: Path | None) -> Self:
        return cls(memory or DEFAULT_SHARE * memory_limit(), folder, bool(memory))


class Footprint:
    """One study against its budget. It plans for one fit at a time."""

    def __init__(self, budget: Budget, config: Config, opened: Opened) -> None:
        self.budget, self._config, self._opened, self._width = budget, config, opened, len(opened.features)
        self._kinds = _model_kinds(config)
        self._has_trees = not self._kinds.isdisjoint({"trees", "blend"})
        self._each = 4 * self._width + 8 * len(config.spectators) + 40  # until events are read

    def _fixed(self, events: float) -> float:
        """What is in use however few of the events are held."""
        config, width = self._config, self._width
        libraries = _LIBRARIES + _JAX * bool(self._kinds - _PLAIN_MODELS) + _NETS * bool(self._kinds & _NET_MODELS)
        entries = min(MOST_CHUNK_ENTRIES, CHUNK_VALUES / max(width, 1), math.inf if config.has_data else events)
        reading = entries * (_A_VALUE_READ * width + _AN_ENTRY_READ)
        tables = _A_FEATURE * width * min(events / 5000, 1) + _A_PAIR_OF_FEATURES * width**2
        histograms = _A_HISTOGRAM * len(config.simulated) * max(len(config.regions), 1) + _A_VARIATION
        return (
            libraries
            + _STRUCTURED_NETS * bool(config.layout)
            + max(reading, tables)
            + histograms * len(config.variations)
        )

    def _holding(self, events: float) -> float:
        return events * (_COPIES * self._each + _BESIDES) + self._binning(events)

    def _binning(self, events: float) -> float:
        return self._has_trees * min(events, _MOST_BINNED) * self._width * _A_VALUE_BINNED

    def _streaming(self, events: int) -> float:
        """Keys of all events are sorted to find copies and folds, and trees hold the bins of all that train them."""
        return events * max(32 if self._config.event_id else 16, self._has_trees * 0.8 * (self._width + 60))

    def _fitting_in(self, room: float) -> int:
        each = _COPIES * self._each + _BESIDES
        return int(max(room / self._holding(1), (room - self._binning(math.inf)) / each))

    def _require(self, least: float) -> None:
        if self.budget.is_given and self.budget.bytes < least:
            raise InputError(
                f"`memory` is {self.budget.bytes / 1e6:.0f}MB, but this study needs {math.ceil(least / 1e7) * 10}MB, "
                "libraries included. Give it that much (--memory), or use fewer features or models."
            )

    def refuse_too_little(self) -> None:
        """Stop before any event is read. Counting entries may take a pass, so only a tight budget gets one."""
        if self.budget.is_given and self.budget.bytes < self._fixed(math.inf) + self._holding(FEWEST_HELD):
            entries = sum(one.source.count() for one in self._opened.simulation)
            if self._config.rows:  # their number is not known yet
                entries = max(entries, FEWEST_HELD)
            self._require(min(self._in_memory(entries), self._on_disk(entries)))

    def _in_memory(self, events: int) -> float:
        return self._fixed(events) + self._holding(events)

    def _on_disk(self, events: int) -> float:
        return self._fixed(events) + self._holding(FEWEST_HELD) + self._streaming(events)

    def measure(self, arrays: Mapping[Any, Array]) -> None:
        """Take the size of an event from a piece that was read."""
        self._each = sum(array.itemsize * math.prod(array.shape[1:]) for array in arrays.values())

    def most_events(self) -> int:
        """Return how many events may be held before they go to disk."""
        return max(self._fitting_in(self.budget.bytes - self._fixed(math.inf)), FEWEST_HELD)

    def subset_size(self, events: int) -> float:
        """Return how many of the events on disk to hold."""
        self._require(min(self._in_memory(events), self._on_disk(events)))
        room = self._fitting_in(self.budget.bytes - self._fixed(events) - self._streaming(events))
        return max(min(_SUBSET_SHARE * self.most_events(), room, _MOST_IN_SUBSET), FEWEST_HELD)

    def require_room_for(self, events: int, object_bytes: int) -> None:
        """For events that cannot go to disk."""
        self._require(self._in_memory(events) + _COPIES * object_bytes)

    def pace(self, events: Events) -> AbstractContextManager[None]:
        """Return the context to fit in: models go side by side only if there is room for that."""
        another = _ANOTHER_FIT + _A_FEATURE * self._width + 2 * events.x.nbytes + self._binning(len(events))
        at_once = min(threads(), len(self._kinds) * (self._config.split.folds or 1))
        is_tight = self._in_memory(len(events)) + (at_once - 1) * another > self.budget.bytes
        return one_job_at_a_time() if is_tight and self.budget.is_given else nullcontext()


def _model_kinds(config: Config) -> set[str]:
    specs: Collection[Any] = (config.models or {}).values()
    kinds = {str(spec.get("type")) if isinstance(spec, Mapping) else "trees" for spec in specs}
    return kinds or {"gan" if config.task == "generation" else "trees"}
