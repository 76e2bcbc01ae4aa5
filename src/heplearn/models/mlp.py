"""Multilayer perceptrons on the compiled training loop."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar, Literal

import numpy as np

from heplearn.errors import InputError
from heplearn.models.base import Classifier, Regressor
from heplearn.models.calibration import combined
from heplearn.models.losses import ClassLoss, RegressionLoss
from heplearn.models.network import (
    VALIDATION_BATCH,
    Activation,
    Network,
    Resumable,
    fits_at_once,
    table_source,
    training_source,
)
from heplearn.models.online import FEWEST_FOR_SCALING, Online
from heplearn.models.options import AUTO, Auto, Count, Rate, settled
from heplearn.models.problem import Problem
from heplearn.models.scaling import for_networks
from heplearn.parallel import run_jobs
from heplearn.program import Node, Program

_MOST_EVENTS_FOR_TWO_MEMBERS = 200_000
_MOST_VALUES_A_LANE = 1 << 25  # each lane has a copy of its events


@dataclass(eq=False, repr=False, kw_only=True)
class _MLP(Online, Network):
    hidden: Sequence[Count] = (128, 128, 128)
    embedding: Literal["periodic"] | None = "periodic"
    activation: Activation | Auto = AUTO
    dropout: Rate | Auto = AUTO
    members: Count | Auto = AUTO
    network: Callable[..., Any] | None = None

    can_stream: ClassVar[bool] = True

    @property
    def _is_embedded(self) -> bool:
        return bool(self.embedding) and self.network is None

    def _net(self, inputs: int, outputs: int, rng: np.random.Generator) -> Any:
        from heplearn.nets.linear import ForEachEvent
        from heplearn.nets.mlp import MLP

        if self.network is None:
            activation = settled(self.activation, "silu" if self.embedding else "relu")
            return MLP([inputs, *self.hidden, outputs], activation, bool(self.embedding), rng)
        net = ForEachEvent(self.network)
        if (found := net.score(np.zeros((1, inputs), np.float32)).shape[1]) != outputs:
            raise InputError(f"`network` gives {found} outputs, and this task needs {outputs}.")
        return net

    def _defaults(self, events: int, steps: int, stretch: float) -> dict[str, Any]:
        """`steps` are those of an epoch. A `stretch` above 1 trains longer and regularises less."""
        epochs = max(32 * min(50_000 / events, 1) ** 0.5, 500 / steps, 4) * max(stretch, 1)
        defaults: dict[str, Any] = {"epochs": round(epochs)}
        if self._is_embedded:
            # Weights are forgotten over some number of epochs, so the decay of a step falls with their length.
            decay = min(0.15 * 45 / steps, 0.15) / stretch
            defaults |= {"learning_rate": 0.01 * min(stretch, 1), "weight_decay": decay, "averaging": 0.1}
            defaults["dropout"] = min(0.08 / stretch, 0.25) * min(50_000 / events, 1)
        return defaults

    def _learn(self, problem: Problem, x: Node) -> Node:
        events, rng = problem.events, np.random.default_rng(self._seed())
        problem = problem if self.patience else replace(problem, validation=None)
        z = for_networks(x, problem.train, with_flags=self.network is None)
        source = training_source(
            z,
            problem,
            self._seed(),
            self._batch_size(events, 64 if events < 3000 else 256 if events < 200_000 else 1024),
        )
        validation = table_source(z, problem.validation, VALIDATION_BATCH) if problem.validation else None
        count = settled(self.members, 2 if self._is_embedded and events <= _MOST_EVENTS_FOR_TWO_MEMBERS else 1)
        is_small = not problem.stream and events * z.width <= _MOST_VALUES_A_LANE
        lanes = fits_at_once(problem.folds * max(count - 1, 1)) if is_small else 1

        def member(problem: Problem, stretch: float, rng: np.random.Generator) -> tuple[Any, Any, float]:
            net = self._net(z.width, problem.outputs, rng)
            settings = self._settings(problem, **self._defaults(events, source.steps, stretch) | _own_noise(net))
            net, curve = self._train(net, (source, validation), settings, rng, problem, lanes)
            return net, curve, curve.kept / settings.epochs

        first, self.curve_, done = member(problem, 1.0, rng)
        # The first net shows whether these events want longer training, or more restraint.
        stretch = 1.0 if not validation else 3.0 if done > 0.9 else 0.4 if done < 0.5 else 1.0
        jobs = [
            partial(member, replace(problem, watch=None), stretch, own) for own in [rng, *rng.spawn(count)][: count - 1]
        ]
        nets = [first, *(net for net, _, _ in run_jobs(jobs, lanes))]
        self._frame = Resumable(Program.of(z), nets[-1])
        return combined(
            [net.describe(z) for net in nets], problem if self.has_usual_loss else replace(problem, validation=None)
        )[0]

    def _learn_more(self, problem: Problem, x: Node) -> Node:
        if not hasattr(self, "_frame"):
            is_enough = len(problem.train) >= FEWEST_FOR_SCALING
            z = for_networks(x, problem.train, self.network is None, constant_scale=1) if is_enough else x.filled(0.0)
            net = self._net(z.width, problem.outputs, np.random.default_rng(self._seed()))
            self._frame = Resumable(Program.of(z), net)
        z, net = self._frame.prepare(x), self._frame.net
        source = table_source(z, problem.train, self._batch_size(len(problem.train), 64))
        return self._step_on(net, source, problem, **_own_noise(net)).describe(z)


def _own_noise(net: Any) -> dict[str, float]:
    """The loop hands out random numbers only if there is dropout; a user's network has its own rate."""
    return {"dropout": 0.5} if getattr(net, "is_random", False) else {}


@dataclass(eq=False, repr=False, kw_only=True)
class MLPClassifier(Classifier, ClassLoss, _MLP):
    """A neural network for two or more classes. docs/models.md lists the options."""


@dataclass(eq=False, repr=False, kw_only=True)
class MLPRegressor(Regressor, RegressionLoss, _MLP):
    """A neural network for one or more targets. docs/models.md lists the options."""
