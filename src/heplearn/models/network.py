"""What all estimators on the training loop share: their options, and the call of the loop."""

from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from heplearn.models.base import AUTO, Auto, Count, Model, NotNegative, Positive, Rate, settled
from heplearn.models.problem import Curve, Part, Problem
from heplearn.program import Node, Program

if TYPE_CHECKING:
    from heplearn.learn.batches import ArraySource, Source
    from heplearn.learn.loop import Settings

Activation = Literal["relu", "silu", "gelu", "selu", "tanh", "sigmoid"]

VALIDATION_BATCH = 512
_RATES = {"sgd": 0.1, "momentum": 0.02, "rmsprop": 0.001, "adagrad": 0.03, "adam": 0.002}


@dataclass(eq=False, repr=False, kw_only=True)
class Network(Model):
    optimiser: Literal["sgd", "momentum", "rmsprop", "adagrad", "adam"] = "adam"
    learning_rate: Positive | Auto = AUTO
    schedule: Literal["constant", "linear", "cosine"] = "cosine"
    batch_size: Count | Auto = AUTO
    epochs: Count | Auto = AUTO
    weight_decay: NotNegative | Auto = AUTO
    dropout: Rate | Auto = AUTO
    averaging: Rate | Auto = AUTO
    patience: Count | Auto | None = AUTO
    validation: Rate = 0.15
    random_state: Any = None

    def _validation_share(self) -> float:
        return self.validation if self.patience else 0.0

    def _settings(self, problem: Problem, **defaults: Any) -> "Settings":
        """Return the loop's settings: the user's options, and `defaults` where those are "auto"."""
        from heplearn.learn import objectives
        from heplearn.learn.loop import Settings

        epochs = settled(self.epochs, defaults["epochs"])
        plain = {"weight_decay": 0.0, "dropout": 0.0, "averaging": 0.0, "patience": max(8, epochs // 3)}
        if self.optimiser != "adam":
            defaults.pop("learning_rate", None)
        defaults = plain | {"learning_rate": _RATES[self.optimiser]} | defaults
        names = [field.name for field in fields(Settings) if field.name != "loss"]
        loss = objectives.squared if problem.task == "regression" else objectives.cross_entropy
        return Settings(loss, **{name: settled(getattr(self, name), defaults.get(name)) for name in names})  # type: ignore[arg-type]

    def _train(
        self,
        net: Any,
        sources: "tuple[Source, Source | None]",
        settings: "Settings",
        rng: np.random.Generator,
        problem: Problem,
    ) -> tuple[Any, Curve]:
        from heplearn.learn.loop import train

        net, history = train(net, *sources, settings, rng, problem.watch)
        epochs = list(range(1, len(history.train) + 1))
        return net, Curve("epoch", epochs, history.train, history.validation, history.kept)


def table_source(z: Node, events: Part, batch_size: int) -> "ArraySource":
    """Put the prepared features `z` of some events on the device."""
    from heplearn.learn.batches import ArraySource, Batch, padded, padded_zeros

    program, x, start = Program.of(z), padded_zeros(len(events), (z.width,), np.float32), 0
    for block in events.blocks():
        x[start : start + len(block)] = program.run(block.table, block.rows)
        start += len(block)
    return ArraySource(Batch(x, padded(events.y), padded(events.w)), len(events), batch_size)
