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


class Waves(NamedTuple):
    """Sines and cosines of each column before whitening. They let both nets see, and make, narrow structure."""

    turns: Any
    phase: Any

    @classmethod
    def of(cls, unwhiten: Array) -> "Waves":
        columns = unwhiten.shape[1]
        frequencies = np.repeat(_FREQUENCIES[: _MOST_WAVES // (2 * columns)], 2)
        phase = np.repeat(np.resize([0, 0.25], len(frequencies)), columns)
        return cls(np.kron(frequencies[None], unwhiten).astype(np.float32), phase.astype(np.float32))

    def added_to(self, x: Any) -> Any:
        if not len(self.phase):
            return x
        if isinstance(x, Node):
            return concat([x, apply("cos", x @ (2 * math.pi * self.turns) + 2 * math.pi * self.phase) * _AMPLITUDE])
        return jnp.concatenate([x, cos_turns(x @ self.turns + self.phase) * _AMPLITUDE], axis=1)


class Generator(eqx.Module):
    """It adds a correction to its noise, so it starts as the Gaussian copula of the events."""

    mlp: MLP

    def __init__(self, columns: int, waves: Waves, hidden: Sequence[int], rng: np.random.Generator) -> None:
        self.mlp = MLP([sum(waves.turns.shape), *hidden, columns], "leaky_relu", False, rng)

    def __call__(self, noise: jax.Array, conditions: jax.Array, waves: Waves) -> jax.Array:
        return noise + self.mlp(waves.added_to(jnp.concatenate([noise, conditions], axis=1)))

    def describe(self, noise: Node, conditions: Sequence[Node], waves: Waves) -> Node:
        return noise + self.mlp.describe(waves.added_to(concat([noise, *conditions])))


class Discriminator(eqx.Module):
    mlp: MLP

    def __init__(self, waves: Waves, hidden: Sequence[int], rng: np.random.Generator) -> None:
        self.mlp = MLP([sum(waves.turns.shape), *hidden, 1], "leaky_relu", False, rng)

    def __call__(self, events: jax.Array, conditions: jax.Array, waves: Waves) -> jax.Array:
        return self.mlp(waves.added_to(jnp.concatenate([events, conditions], axis=1)))[:, 0]
