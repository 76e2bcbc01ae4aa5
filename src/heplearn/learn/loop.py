"""The training loop. Whole blocks of steps are compiled; progress and stopping happen between them."""

import math
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from functools import partial
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from heplearn.checkpoints import Checkpoint, Timer
from heplearn.errors import Diverged, InputError
from heplearn.learn import devices, lockstep
from heplearn.learn.batches import Batch, Block, Source
from heplearn.learn.objectives import Loss
from heplearn.learn.optimisers import SCHEDULES, transformation
from heplearn.nets.compiling import compiled
from heplearn.nets.layers import Noise, random_bits
from heplearn.parallel import stop_if_cancelled


@dataclass(frozen=True)
class Settings:
    """`averaging` is the length, as a share of all steps, of a running mean of the parameters.

    `optimiser` is a name, or an Optax optimiser, which brings its own rate, schedule and decay.
    """

    loss: Loss
    epochs: int
    learning_rate: float
    optimiser: Any = "adam"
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
    optimiser: Any
    schedule: str
    has_dropout: bool
    has_decay: bool
    mesh: Any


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


class Trainer:
    """A net in training. If the net has a method `penalty`, its value is added to the loss."""

    def __init__(self, net: Any, settings: Settings, total_steps: int, rng: np.random.Generator) -> None:
        parameters, self._structure = eqx.partition(net, eqx.is_inexact_array)
        has_dropout, has_decay = settings.dropout > 0, settings.weight_decay > 0
        self.method = _Method(
            settings.loss, settings.optimiser, settings.schedule, has_dropout, has_decay, devices.mesh()
        )
        averaging = 1 / max(settings.averaging * total_steps, 1)
        numbers = settings.learning_rate, settings.weight_decay, settings.dropout, averaging, total_steps
        seed = np.asarray(rng.integers(2**32), np.uint32)
        self.rates = _Rates._make([*(np.asarray(number, np.float32) for number in numbers), seed])
        self.state, self._rng = _start(parameters, settings.optimiser, settings.averaging > 0), rng
        self.state = devices.on_devices(self.state)

    @property
    def net(self) -> Any:
        state = self.state
        return eqx.combine(state.parameters if state.average is None else state.average, self._structure)

    def epoch(self, source: Source) -> float:
        """Train on each event once, and return the mean loss. If that diverges, the net stays as it was."""
        state, sums = self.state, np.zeros(2)
        for block in source.blocks(self._rng):
            stop_if_cancelled()
            state, block_sums = lockstep.call(_train_block, state, block, self.rates, self._structure, self.method)
            sums += np.asarray(block_sums)
        if not np.isfinite(sums[0]):
            raise Diverged("training diverged. Lower `learning_rate`.")
        self.state = state
        return float(sums[0] / sums[1])


def train(
    net: Any,
    source: Source,
    validation: Source | None,
    settings: Settings,
    rng: np.random.Generator,
    watch: Callable[[float, float], None] | None = None,
    checkpoint: Checkpoint | None = None,
    lanes: int = 1,
) -> tuple[Any, History]:
    """Return the net, with NumPy parameters, at its best validation epoch, or else at its last.

    After each epoch, `watch` gets the share of training that is done and the validation loss. Up to `lanes` like nets,
    in other threads, take their steps together.
    """
    trainer = Trainer(net, settings, settings.epochs * source.steps, rng)
    history, best, timer, is_finished = History(), trainer.net, Timer(), False
    checkpoint = checkpoint and checkpoint.of(settings, rng.bit_generator.state)
    arrays, structure = eqx.partition((trainer.state, best), eqx.is_array)
    if checkpoint and (saved := checkpoint.load()):
        (facts, rng.bit_generator.state, is_finished), leaves = saved
        history, (trainer.state, best) = (
            History(**facts),
            eqx.combine(jax.tree.unflatten(jax.tree.structure(arrays), leaves), structure),
        )
    with lockstep.joined(lanes):
        while not is_finished:
            history.train.append(trainer.epoch(source))
            epoch, lowest = len(history.train), min(history.validation, default=math.inf)
            if validation is not None:
                history.validation.append(mean_loss(trainer.net, validation, settings.loss))
                if watch:
                    watch(epoch / settings.epochs, history.validation[-1])
            if validation is None or history.validation[-1] < lowest or epoch == 1:
                best, history.kept = trainer.net, epoch
            is_finished = epoch == settings.epochs or epoch - history.kept >= (settings.patience or math.inf)
            if checkpoint and (is_finished or timer.is_due()):
                leaves = jax.tree.leaves(on_host(eqx.filter((trainer.state, best), eqx.is_array)))
                checkpoint.save([asdict(history), rng.bit_generator.state, is_finished], leaves)
    return on_host(best), history


def on_host(net: Any) -> Any:
    return jax.tree.map(lambda leaf: np.asarray(leaf) if eqx.is_array(leaf) else leaf, net)


def mean_loss(net: Any, source: Source, loss: Loss) -> float:
    sums: Any = np.sum([_evaluate_block(net, block, loss) for block in source.blocks(None)], axis=0, dtype=np.float64)
    return float(sums[0] / sums[1])


def _weighted_loss(net: Any, batch: Batch, loss: Loss, noise: Noise | None) -> jax.Array:
    losses = loss(net(batch.x, noise), batch.y)
    if losses.shape != batch.w.shape:  # broadcasting would train on nonsense
        raise InputError(
            f"a loss must give one number an event, of shape {batch.w.shape}, not {losses.shape}. "
            f"Its outputs have a column for each output, and its targets have shape {batch.y.shape}."
        )
    return jnp.sum(batch.w * losses)


@compiled
def _start(parameters: Any, optimiser: Any, averaged: bool) -> _State:
    average = parameters if averaged else None
    return _State(parameters, transformation(optimiser).init(parameters), average, jnp.zeros((), jnp.uint32))


@compiled
def _train_block(state: _State, block: Block, rates: _Rates, structure: Any, method: _Method) -> Any:
    def step(i: jax.Array, carried: tuple[_State, jax.Array]) -> tuple[_State, jax.Array]:
        state, sums = carried
        batch = devices.shared_out(block.batch(i), method.mesh)

        def objective(parameters: Any, piece: Batch, number: Any, pieces: int) -> jax.Array:
            net = eqx.combine(parameters, structure)
            seed = random_bits(rates.seed + state.step * pieces + number, 0, ())
            noise = Noise(seed, rates.dropout) if method.has_dropout else None
            # Divided by a fixed size and not by the batch's own weight, which would bias the gradient.
            mean = _weighted_loss(net, piece, method.loss, noise) / block.size
            return mean + net.penalty() / pieces if hasattr(net, "penalty") else mean

        def over_batch(function: Callable[..., Any], parameters: Any) -> Any:
            return _sum_over_pieces(partial(function, parameters), batch)

        value, gradient = over_batch(jax.value_and_grad(objective), state.parameters)
        state = updated(
            state, gradient, rates, method, value=value, grad=gradient, value_fn=partial(over_batch, objective)
        )
        return state, sums + jnp.stack([value * block.size, jnp.sum(batch.w)])

    return devices.replicated(_repeat(block.steps, step, (state, jnp.zeros(2))), method.mesh)


def _sum_over_pieces(function: Callable[[Batch, Any, int], Any], batch: Batch) -> Any:
    """A batch with a leading axis comes in pieces that fit a core's cache. Its two halves run side by side."""
    if batch.w.ndim == 1:
        return function(batch, 0, 1)
    count = len(batch.w)

    def of_piece(number: Any) -> Any:
        return function(jax.tree.map(lambda array: jnp.asarray(array)[number], batch), number, count)

    zeros = jax.tree.map(jnp.zeros_like, jax.eval_shape(of_piece, np.uint32(0)))
    halves = [
        jax.lax.scan(lambda total, number: (jax.tree.map(jnp.add, total, of_piece(number)), None), zeros, numbers)[0]
        for numbers in np.array_split(np.arange(count, dtype=np.uint32), 2)
    ]
    return jax.tree.map(jnp.add, *halves)


def _repeat(steps: Any, step: Callable[[Any, Any], Any], start: Any) -> Any:
    """A block of one batch runs outside a loop, where XLA's convolutions on a CPU are many times faster."""
    return step(0, start) if steps is None else jax.lax.fori_loop(0, steps, step, start)


def updated(state: _State, gradient: Any, rates: _Rates, method: _Method, **more: Any) -> _State:
    """Take one step. `more` is for optimisers with a line search."""
    direction, optimiser = transformation(method.optimiser).update(gradient, state.optimiser, state.parameters, **more)
    rate = rates.learning * SCHEDULES[method.schedule]((state.step + 0.5) / rates.total_steps)
    special = getattr(state.parameters, "step_factors", {})

    def move(path: Any, value: jax.Array, along: jax.Array) -> jax.Array:
        if not isinstance(method.optimiser, str):
            return value + along
        speed, decay = special.get(getattr(path[-1], "name", None), (1, value.ndim > 1))  # biases do not decay
        change = speed * along + decay * rates.decay * value if method.has_decay and decay else speed * along
        return value - rate * change

    new, average = jax.tree.map_with_path(move, state.parameters, direction), None
    if state.average is not None:
        share = jnp.maximum(rates.averaging, 4 / (state.step + 4))  # forgets the random start quickly
        average = jax.tree.map(lambda mean, value: mean + share * (value - mean), state.average, new)
    return _State(new, optimiser, average, state.step + 1)


@compiled
def _evaluate_block(net: Any, block: Block, loss: Loss) -> Any:
    def add(i: jax.Array, sums: jax.Array) -> jax.Array:
        batch = block.batch(i)
        total = _sum_over_pieces(lambda piece, *_: _weighted_loss(net, piece, loss, None), batch)
        return sums + jnp.stack([total, jnp.sum(batch.w)])

    return _repeat(block.steps, add, jnp.zeros(2))
