"""What all estimators on the training loop share: their options, the call of the loop, and online learning."""

from dataclasses import dataclass, fields, replace
from typing import TYPE_CHECKING, Annotated, Any, Literal, NamedTuple, Protocol, runtime_checkable

import numpy as np
from pydantic import InstanceOf

from heplearn.models.base import Model
from heplearn.models.options import AUTO, Auto, Count, NotNegative, Positive, Rate, settled
from heplearn.models.problem import Curve, Part, Problem
from heplearn.program import Node, Program

if TYPE_CHECKING:
    from heplearn.learn.batches import ArraySource, Source
    from heplearn.learn.loop import Settings

Activation = Literal["relu", "silu", "gelu", "selu", "tanh", "sigmoid"]
OptimiserName = Literal["gd", "sgd", "momentum", "rmsprop", "adagrad", "adam"]

VALIDATION_BATCH = 512
_MOST_AT_ONCE = 16
_RATES = {"gd": 0.3, "sgd": 0.1, "momentum": 0.02, "rmsprop": 0.001, "adagrad": 0.1, "adam": 0.002}


@runtime_checkable
class OptaxOptimiser(Protocol):
    init: Any
    update: Any


Optimiser = OptimiserName | Annotated[OptaxOptimiser, InstanceOf()]


@dataclass(eq=False, repr=False, kw_only=True)
class Network(Model):
    optimiser: Optimiser | Auto = AUTO
    learning_rate: Positive | Auto = AUTO
    schedule: Literal["constant", "linear", "cosine"] | Auto = AUTO
    batch_size: Count | Auto = AUTO
    epochs: Count | Auto = AUTO
    weight_decay: NotNegative | Auto = AUTO
    averaging: Rate | Auto = AUTO
    patience: Count | Auto | None = AUTO
    validation: Rate = 0.15
    random_state: Any = None

    def _validation_share(self) -> float:
        return self.validation if self.patience else 0.0

    def _batch_size(self, events: int, default: int) -> int:
        return events if self.optimiser == "gd" else settled(self.batch_size, default)

    def _settings(self, problem: Problem, **defaults: Any) -> "Settings":
        """Return the loop's settings: the user's options, and `defaults` where those are "auto".

        A default `learning_rate` is meant for Adam.
        """
        from heplearn.learn.loop import Settings

        optimiser, epochs = settled(self.optimiser, "adam"), settled(self.epochs, defaults["epochs"])
        if optimiser != "adam":
            defaults["learning_rate"] = _RATES[optimiser] if isinstance(optimiser, str) else 1.0
        plain: dict[str, Any] = {
            "optimiser": optimiser,
            "learning_rate": _RATES["adam"],
            "patience": max(8, epochs // 3),
        }
        plain |= {"schedule": "constant" if optimiser == "gd" else "cosine"}
        defaults = plain | dict.fromkeys(("weight_decay", "dropout", "averaging"), 0.0) | defaults
        names = [field.name for field in fields(Settings) if field.name != "loss"]
        return Settings(
            self.objective(problem), **{name: settled(getattr(self, name, AUTO), defaults[name]) for name in names}
        )

    def _train(
        self,
        net: Any,
        sources: "tuple[Source, Source | None]",
        settings: "Settings",
        rng: np.random.Generator,
        problem: Problem,
        lanes: int = 1,
    ) -> tuple[Any, Curve]:
        from heplearn.learn.loop import train

        net, history = train(net, *sources, settings, rng, problem.watch, problem.checkpoint(self), lanes)
        epochs = list(range(1, len(history.train) + 1))
        return net, Curve("epoch", epochs, history.train, history.validation, history.kept)

    def _step_on(self, net: Any, source: "Source", problem: Problem, **defaults: Any) -> Any:
        """Train for one pass over a chunk of a stream, going on from the last. A stream has no end to schedule."""
        from heplearn.learn.loop import Trainer, on_host

        if not hasattr(self, "_trainer"):
            settings = replace(self._settings(problem, epochs=1, **defaults), schedule="constant", averaging=0.0)
            self._trainer = Trainer(net, settings, 1, np.random.default_rng(self._seed()))
        self._trainer.epoch(source)
        return on_host(self._trainer.net)


class Resumable(NamedTuple):
    """A net, and the fixed preparation of its inputs."""

    prepare: Program
    net: Any


def fits_at_once(count: int) -> int:
    """Return how many of some nets should train at once even if there are fewer cores."""
    from heplearn.nets.hardware import on_gpu

    return min(count, _MOST_AT_ONCE) if on_gpu() else 1


def training_source(z: Node, problem: Problem, seed: int, batch_size: int) -> "Source":
    from heplearn.learn.batches import Batch
    from heplearn.learn.disk import DiskSource

    if not (stream := problem.stream):
        return table_source(z, problem.train, batch_size)
    program = Program.of(z)
    pieces = (Batch(program.run(part.table, part.rows), part.y, part.w) for part in stream.parts())
    return DiskSource(pieces, 4 * (z.width + 2) * stream.count, batch_size, stream.folder, seed)


def table_source(z: Node, events: Part, batch_size: int) -> "ArraySource":
    """Put the prepared features `z` of some events on the device."""
    from heplearn.learn.batches import ArraySource, Batch, padded, padded_zeros

    program, x, start = Program.of(z), padded_zeros(len(events), (z.width,), np.float32), 0
    for block in events.blocks():
        x[start : start + len(block)] = program.run(block.table, block.rows)
        start += len(block)
    return ArraySource(Batch(x, padded(events.y), padded(events.w)), len(events), batch_size)
