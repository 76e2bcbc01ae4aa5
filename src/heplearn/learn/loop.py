"""The training loop. Whole blocks of steps are compiled; progress and stopping happen between them."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from heplearn.errors import Diverged
from heplearn.learn.batches import Batch, Block, Source
from heplearn.learn.compiling import compiled
from heplearn.learn.objectives import Loss
from heplearn.learn.optimisers import DIRECTIONS, SCHEDULES
from heplearn.nets.layers import Noise, random_bits
from heplearn.parallel import stop_if_cancelled


@dataclass(frozen=True)
class Settings:
    """`averaging` is the length, as a share of all steps, of a running mean of the parameters."""

    loss: Loss
    epochs: int
    learning_rate: float
    optimiser: str = "adam"
    schedule: str = "constant"
    weight_decay: float = 0.0
    dropout: float = 0.0
    averaging: float = 0.0
    patience: int | None = None


@dataclass
class History:
    """The mean loss in each epoch, and the epoch that was kept, counted from 1."""

    train: list[float] = field(default_factory=list)
    validation: list[float] = field(default_factory=list)
    kept: int = 0


class _Method(NamedTuple):
    """What changes the compiled code."""

    loss: Loss
    optimiser: str
    schedule: str
    has_dropout: bool
    has_decay: bool


class _Rates(NamedTuple):
    """What does not."""

    learning: Any
    decay: Any
    dropout: Any
    averaging: Any
    total_steps: Any
    seed: Any


class _State(NamedTuple):
    parameters: Any
    optimiser: Any
    average: Any
    step: Any


def train(
    net: Any,
    source: Source,
    validation: Source | None,
    settings: Settings,
    rng: np.random.Generator,
    watch: Callable[[float, float], None] | None = None,
) -> tuple[Any, History]:
    """Return the net, with NumPy parameters, at its best validation epoch, or else at its last.

    After each epoch, `watch` gets the share of training that is done and the validation loss.
    """
    parameters, structure = eqx.partition(net, eqx.is_inexact_array)
    method = _Method(
        settings.loss, settings.optimiser, settings.schedule, settings.dropout > 0, settings.weight_decay > 0
    )
    total = settings.epochs * source.steps
    numbers = (
        settings.learning_rate,
        settings.weight_decay,
        settings.dropout,
        1 / max(settings.averaging * total, 1),
    )
    rates = _Rates._make(
        [*(np.asarray(x, np.float32) for x in (*numbers, total)), np.asarray(rng.integers(2**32), np.uint32)]
    )
    state = _start(parameters, settings.optimiser, settings.averaging > 0)
    history, best, lowest = History(), None, math.inf
    for epoch in range(1, settings.epochs + 1):
        sums = np.zeros(2)
        for block in source.blocks(rng):
            stop_if_cancelled()
            state, block_sums = _train_block(state, block, rates, structure, method)
            sums += np.asarray(block_sums)
        if not np.isfinite(sums[0]):
            raise Diverged(f"training diverged in epoch {epoch}. Lower `learning_rate`.")
        history.train.append(float(sums[0] / sums[1]))
        current = state.parameters if state.average is None else state.average
        if validation is not None:
            history.validation.append(mean_loss(eqx.combine(current, structure), validation, settings.loss))
            if watch:
                watch(epoch / settings.epochs, history.validation[-1])
        if validation is None or history.validation[-1] < lowest or best is None:
            best, history.kept, lowest = current, epoch, min([math.inf, *history.validation])
        elif settings.patience is not None and epoch - history.kept >= settings.patience:
            break
    return eqx.combine(jax.device_get(best), structure), history


def mean_loss(net: Any, source: Source, loss: Loss) -> float:
    sums = sum(np.asarray(_evaluate_block(net, block, loss), np.float64) for block in source.blocks(None))
    return float(np.divide(*sums))  # type: ignore[misc]


def _weighted_loss(net: Any, batch: Batch, loss: Loss, noise: Noise | None) -> jax.Array:
    return jnp.sum(batch.w * loss(net(batch.x, noise), batch.y))


@compiled
def _start(parameters: Any, optimiser: str, averaged: bool) -> _State:
    average = parameters if averaged else None
    return _State(parameters, DIRECTIONS[optimiser].init(parameters), average, jnp.zeros((), jnp.uint32))


@compiled
def _train_block(state: _State, block: Block, rates: _Rates, structure: Any, method: _Method) -> Any:
    def step(i: jax.Array, carried: tuple[_State, jax.Array]) -> tuple[_State, jax.Array]:
        state, sums = carried
        batch = block.batch(i)
        seed = random_bits(rates.seed + state.step, 0, ())
        noise = Noise(seed, rates.dropout) if method.has_dropout else None

        def objective(parameters: Any) -> jax.Array:
            # Divided by the size and not by the batch's weight, which would bias the gradient.
            return _weighted_loss(eqx.combine(parameters, structure), batch, method.loss, noise) / len(batch.w)

        value, gradient = jax.value_and_grad(objective)(state.parameters)
        return _update(state, gradient, rates, method), sums + jnp.stack([value, jnp.mean(batch.w)])

    return jax.lax.fori_loop(0, block.steps, step, (state, jnp.zeros(2)))


def _update(state: _State, gradient: Any, rates: _Rates, method: _Method) -> _State:
    old = state.parameters
    direction, optimiser = DIRECTIONS[method.optimiser].update(gradient, state.optimiser, old)
    rate = rates.learning * SCHEDULES[method.schedule]((state.step + 0.5) / rates.total_steps)
    special = getattr(old, "step_factors", {})

    def move(path: Any, value: jax.Array, along: jax.Array) -> jax.Array:
        speed, decay = special.get(getattr(path[-1], "name", None), (1, value.ndim > 1))  # biases do not decay
        change = speed * along + decay * rates.decay * value if method.has_decay and decay else speed * along
        return jnp.asarray(value - rate * change)

    new, average = jax.tree.map_with_path(move, old, direction), None
    if state.average is not None:
        share = jnp.maximum(rates.averaging, 4 / (state.step + 4))  # forgets the random start quickly
        average = jax.tree.map(lambda mean, value: mean + share * (value - mean), state.average, new)
    return _State(new, optimiser, average, state.step + 1)


@compiled
def _evaluate_block(net: Any, block: Block, loss: Loss) -> Any:
    def add(i: jax.Array, sums: jax.Array) -> jax.Array:
        batch = block.batch(i)
        return sums + jnp.stack([_weighted_loss(net, batch, loss, None), jnp.sum(batch.w)])

    return jax.lax.fori_loop(0, block.steps, add, jnp.zeros(2))
