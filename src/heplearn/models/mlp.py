"""Multilayer perceptrons on the compiled training loop."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from heplearn.models.base import AUTO, Auto, Classifier, Count, Regressor, settled
from heplearn.models.calibration import combined
from heplearn.models.network import VALIDATION_BATCH, Activation, Network, table_source
from heplearn.models.problem import Problem
from heplearn.models.scaling import for_networks
from heplearn.program import Node

_MOST_EVENTS_FOR_TWO_MEMBERS = 200_000


@dataclass(eq=False, repr=False, kw_only=True)
class _MLP(Network):
    hidden: Sequence[Count] = (128, 128, 128)
    embedding: Literal["periodic"] | None = "periodic"
    activation: Activation | Auto = AUTO
    members: Count | Auto = AUTO

    def _defaults(self, events: int, steps: int, stretch: float) -> dict[str, Any]:
        """`steps` are those of an epoch. A `stretch` above 1 trains longer and regularises less."""
        epochs = max(32 * min(50_000 / events, 1) ** 0.5, 500 / steps, 4) * max(stretch, 1)
        defaults: dict[str, Any] = {"epochs": round(epochs)}
        if self.embedding:
            # Weights are forgotten over some number of epochs, so the decay of a step falls with their length.
            decay = min(0.15 * 45 / steps, 0.15) / stretch
            defaults |= {"learning_rate": 0.01 * min(stretch, 1), "weight_decay": decay, "averaging": 0.1}
            defaults["dropout"] = min(0.08 / stretch, 0.25) * min(50_000 / events, 1)
        return defaults

    def _learn(self, problem: Problem, x: Node) -> Node:
        from heplearn.nets.mlp import MLP

        events, rng = len(problem.train), np.random.default_rng(self._seed())
        problem = problem if self.patience else replace(problem, validation=None)
        z = for_networks(x, problem.train)
        batch_size = settled(self.batch_size, 64 if events < 3000 else 256 if events < 200_000 else 1024)
        source = table_source(z, problem.train, batch_size)
        validation = problem.validation and table_source(z, problem.validation, VALIDATION_BATCH)
        sizes = [z.width, *self.hidden, problem.outputs]
        activation = settled(self.activation, "silu" if self.embedding else "relu")
        count = settled(self.members, 2 if self.embedding and events <= _MOST_EVENTS_FOR_TWO_MEMBERS else 1)
        margins, stretch = [], 1.0
        for member in range(count):
            settings = self._settings(problem, **self._defaults(events, source.steps, stretch))
            net = MLP(sizes, activation, bool(self.embedding), rng)
            net, curve = self._train(net, (source, validation or None), settings, rng, problem)
            margins.append(net.describe(z))
            if member == 0:
                self.curve_, problem = curve, replace(problem, watch=None)
                # The first net shows whether these events want longer training, or more restraint.
                if validation:
                    stretch = (
                        3.0
                        if curve.kept > 0.9 * settings.epochs
                        else 0.4
                        if curve.kept < 0.5 * settings.epochs
                        else 1.0
                    )
        return combined(margins, problem)[0]


@dataclass(eq=False, repr=False, kw_only=True)
class MLPClassifier(Classifier, _MLP):
    """A neural network for two or more classes. docs/models.md lists the options."""


@dataclass(eq=False, repr=False, kw_only=True)
class MLPRegressor(Regressor, _MLP):
    """A neural network for one or more targets. docs/models.md lists the options."""
