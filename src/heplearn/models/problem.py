"""What a model learns from: events, targets and positive weights of mean 1."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import numpy as np

from heplearn.arrays import Array, some_rows
from heplearn.checkpoints import Checkpoint, digest
from heplearn.models.subclasses import described

if TYPE_CHECKING:
    from heplearn.events.inputs import Data

Task = Literal["binary", "multiclass", "regression"]

_BLOCK_VALUES = 1 << 19
_SAMPLE_VALUES = 1 << 22


@dataclass(frozen=True)
class Part:
    """Some rows of a matrix that is shared and not copied, with their own targets and weights.

    `y` numbers the classes from 0, or has a column for each regression target. If negative weights
    were cancelled, `signed` has them as they were, on the scale of `w`.
    """

    table: Array
    rows: Array
    y: Array
    w: Array
    signed: Array | None = None

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, chosen: Array | slice) -> "Part":
        signed = None if self.signed is None else self.signed[chosen]
        return Part(self.table, self.rows[chosen], self.y[chosen], self.w[chosen], signed)

    @property
    def x(self) -> Array:
        """The features, which may be a view of the table."""
        rows = self.rows
        is_span = len(rows) and rows[-1] - rows[0] == len(rows) - 1 and (np.diff(rows) == 1).all()
        return self.table[rows[0] : rows[-1] + 1] if is_span else self.table[rows]

    def blocks(self) -> Iterator["Part"]:
        size = _BLOCK_VALUES // self.table.shape[1] + 1
        return (self[start : start + size] for start in range(0, len(self), size))

    def sample(self, most: int | None = None) -> "Part":
        """Return all events, or a fixed random choice of them if they are many."""
        most = most or max(20_000, _SAMPLE_VALUES // self.table.shape[1])
        if len(self) <= most:
            return self
        return self[some_rows(np.arange(len(self)), most)]


@dataclass(frozen=True)
class Stream:
    """About `count` events that do not fit in memory, a part at a time. Caches of them go into `folder`."""

    parts: Callable[[], Iterator[Part]]
    count: int
    folder: Path

    def changed(self, change: Callable[[Part], Part]) -> "Stream":
        return replace(self, parts=lambda: map(change, self.parts()))


@dataclass(frozen=True)
class Cancellation:
    """What became of negative weights. The last two are shares of the net weight.

    `floor_share` was added by keeping weights above the floor. `negative_density` is the net weight of the
    events where negative ones outweigh positive ones, if that is below zero by more than two errors.
    """

    event_share: float
    floor_share: float
    negative_density: float


@dataclass(frozen=True)
class Problem:
    """`outputs` is 1 for two classes, else the number of classes or of targets.

    A model tells `watch` its progress, from 0 to about 1, and its validation loss. It may raise to stop.
    Networks for images and graphs learn from `data`; the parts' rows then number its events, nodes or edges.
    With a `stream` of all training events, `train` is a sample of them. `folds` are being fitted side by side.
    If rows share events, `units` numbers the event of each row of the table. `outliers` are rows whose weights were
    lowered. `origin` is a digest of the table, the `data` and all that is streamed.
    """

    task: Task
    outputs: int
    train: Part
    validation: Part | None
    watch: Callable[[float, float], None] | None = None
    data: "Data | None" = None
    stream: Stream | None = None
    checkpoints: Checkpoint | None = None
    origin: str = ""
    folds: int = 1
    cancellation: Cancellation | None = None
    units: Array | None = None
    outliers: Array = field(default_factory=lambda: np.empty(0, int))

    @property
    def events(self) -> int:
        return self.stream.count if self.stream else len(self.train)

    def training_parts(self) -> Iterator[Part]:
        return self.stream.parts() if self.stream else self.train.blocks()

    def checkpoint(self, *settings: object) -> Checkpoint | None:
        """Return the place for the state of a fit with these settings, unless they hold the user's code."""
        if not self.checkpoints or not (text := described(*settings)):
            return None
        return self.checkpoints.of(self.digest(), text)

    def digest(self) -> str:
        """Sum up all that is learnt from. A few rows of the table show whether it was changed since `origin`."""
        parts = [self.train] if self.validation is None else [self.train, self.validation]
        arrays = [array for part in parts for array in (part.rows, part.y, part.w)]
        some = self.train[:: len(self.train) // 1000 + 1].x
        return digest(self.origin, self.task, self.outputs, self.events, list(map(len, parts)), some, *arrays)

    @property
    def features(self) -> int:
        return int(self.train.table.shape[1])

    @property
    def priors(self) -> Array:
        """The share of the training weight in each class."""
        sums = np.bincount(self.train.y, self.train.w, max(self.outputs, 2))
        return np.asarray(sums / sums.sum())

    def target_scale(self) -> tuple[Array, Array]:
        """Return the mean and the standard deviation of each target, by which models standardise it."""
        y, w = self.train.y, self.train.w / self.train.w.sum(dtype=np.float64)
        mean = w @ y
        spread = np.sqrt(w @ (y - mean) ** 2)
        return mean, np.where(spread > 0, spread, 1)

    def with_targets(self, shift: Array, scale: Array) -> "Problem":
        return self.changed(lambda part: replace(part, y=(part.y - shift) / scale))

    def changed(self, change: Callable[[Part], Part]) -> "Problem":
        validation, stream = (
            None if self.validation is None else change(self.validation),
            self.stream and self.stream.changed(change),
        )
        return replace(self, train=change(self.train), validation=validation, stream=stream)


@dataclass(frozen=True)
class Curve:
    """The loss as training went on, and the step that was kept."""

    unit: str
    steps: list[int]
    train: list[float]
    validation: list[float]
    kept: int
