"""The two networks of a GAN. Both work on whitened Gaussian columns, with the conditions after them."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from heplearn.arrays import Array
from heplearn.nets.layers import cos_turns
from heplearn.nets.mlp import MLP
from heplearn.program import Node, apply, concat

_FREQUENCIES = (0.3, 0.7, 1.5)
_MOST_WAVES = 256
_AMPLITUDE = 0.3


class Pixels(NamedTuple):
    """How whitened columns become Gaussian pixels again, and the value up to which each is empty."""

    unwhiten: Any
    offset: Any
    floor: Any


class View(NamedTuple):
    """What the nets see of events.

    Sines and cosines of each column before whitening let both see, and make, narrow structure. With `pixels` there are
    none, and the discriminator sees only what is filled: the random values that stand for empty pixels would drown it.
    """

    turns: Any
    phase: Any
    pixels: Pixels | None

    @classmethod
    def of(cls, unwhiten: Array, pixels: Pixels | None) -> "View":
        columns = unwhiten.shape[1]
        frequencies = np.repeat(_FREQUENCIES[: 0 if pixels else _MOST_WAVES // (2 * columns)], 2)
        phase = np.repeat(np.resize([0, 0.25], len(frequencies)), columns)
        return cls(np.kron(frequencies[None], unwhiten).astype(np.float32), phase.astype(np.float32), pixels)

    def with_waves(self, x: Any) -> Any:
        if not len(self.phase):
            return x
        if isinstance(x, Node):
            return concat([x, apply("cos", x @ (2 * math.pi * self.turns) + 2 * math.pi * self.phase) * _AMPLITUDE])
        return jnp.concatenate([x, cos_turns(x @ self.turns + self.phase) * _AMPLITUDE], axis=1)


class Generator(eqx.Module):
    """It adds a correction to its noise, so it starts as the Gaussian copula of the events."""

    mlp: MLP

    def __init__(self, columns: int, view: View, hidden: Sequence[int], rng: np.random.Generator) -> None:
        self.mlp = MLP([sum(view.turns.shape), *hidden, columns], "leaky_relu", False, rng)

    def __call__(self, noise: jax.Array, conditions: jax.Array, view: View) -> jax.Array:
        return noise + self.mlp(view.with_waves(jnp.concatenate([noise, conditions], axis=1)))

    def describe(self, noise: Node, conditions: Sequence[Node], view: View) -> Node:
        return noise + self.mlp.describe(view.with_waves(concat([noise, *conditions])))


class Discriminator(eqx.Module):
    mlp: MLP

    def __init__(self, view: View, hidden: Sequence[int], rng: np.random.Generator) -> None:
        self.mlp = MLP([sum(view.turns.shape), *hidden, 1], "leaky_relu", False, rng)

    def __call__(self, events: jax.Array, conditions: jax.Array, view: View) -> jax.Array:
        if pixels := view.pixels:
            gaussian = jnp.concatenate([events, conditions], axis=1) @ pixels.unwhiten + pixels.offset
            events = jnp.maximum(gaussian, pixels.floor) - jnp.maximum(pixels.floor, 0)
        return self.mlp(view.with_waves(jnp.concatenate([events, conditions], axis=1)))[:, 0]
