"""The multilayer perceptron, with optional periodic embeddings of its inputs."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Any, ClassVar

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from heplearn.nets.layers import Dense, Noise, activate, cos_turns, dropout
from heplearn.program import Node, apply, concat

_FREQUENCIES = np.geomspace(0.035, 0.4, 8)
_MIXTURES = 3


class PeriodicEmbedding(eqx.Module):
    """Each feature becomes itself and a few learnt mixtures of cosines of it, all with a learnt scale."""

    frequency: Any
    phase: Any
    mixture: Any
    scale: Any

    def __init__(self, features: int, rng: np.random.Generator) -> None:
        shape = (features, len(_FREQUENCIES))
        self.frequency = np.broadcast_to(_FREQUENCIES, shape).astype(np.float32)
        self.phase = rng.uniform(-0.5, 0.5, shape).astype(np.float32)
        # Fast waves start weak, so the net is smooth unless the events ask for more.
        strength = (_FREQUENCIES[0] / _FREQUENCIES[:, None]) ** 0.6 / math.sqrt(shape[1])
        self.mixture = (rng.uniform(-1, 1, (*shape, _MIXTURES)) * strength).astype(np.float32)
        self.scale = np.ones((features, _MIXTURES + 1), np.float32)

    def __call__(self, x: jax.Array) -> jax.Array:
        # Events run along the last axis, which is the one that a CPU vectorises.
        columns = x.T[:, None, :]
        waves = cos_turns(columns * self.frequency[..., None] + self.phase[..., None])
        mixed = jnp.einsum("fwm,fwe->fme", self.mixture, waves)
        embedded = jnp.concatenate([columns, mixed], axis=1) * self.scale[..., None]
        return embedded.reshape(-1, len(x)).T

    def describe(self, x: Node, following: Dense) -> Node:
        """Return the output of the layer after the embedding, whose weights take up the scales."""
        features, waves = self.frequency.shape
        weight = following.weight.reshape(*self.scale.shape, -1) * self.scale[..., None]
        spread = x.take(np.repeat(np.arange(features), waves))
        cosines = apply("cos", spread * (2 * math.pi * self.frequency) + 2 * math.pi * self.phase)
        mixed = apply("grouped_matmul", cosines, matrices=self.mixture)
        rows = np.concatenate([weight[:, 0], weight[:, 1:].reshape(mixed.width, -1)])
        return concat([x, mixed]) @ rows + following.bias


class MLP(eqx.Module):
    embedding: PeriodicEmbedding | None
    layers: list[Dense]
    activation: str = eqx.field(static=True)

    # Factors on the learning rate and on the weight decay. A quick scale lets the net mute a feature.
    step_factors: ClassVar = {"scale": (12, 0.4), "mixture": (0.25, 4), "frequency": (1, 0), "phase": (1, 0)}

    def __init__(self, sizes: Sequence[int], activation: str, periodic: bool, rng: np.random.Generator) -> None:
        """`sizes` are the widths of the input, of each hidden layer and of the output."""
        self.embedding = PeriodicEmbedding(sizes[0], rng) if periodic else None
        widths = [sizes[0] if self.embedding is None else self.embedding.scale.size, *sizes[1:]]
        gain = math.sqrt(2) if activation in ("relu", "leaky_relu", "silu", "gelu") else 1.0
        self.layers = [Dense(a, b, rng, gain) for a, b in pairwise(widths[:-1])]
        self.layers.append(Dense(widths[-2], widths[-1], rng, 0.1))
        self.activation = activation

    def __call__(self, x: jax.Array, noise: Noise | None = None) -> jax.Array:
        x = self.layers[0](x if self.embedding is None else self.embedding(x))
        for i, layer in enumerate(self.layers[1:]):
            x = layer(dropout(activate(self.activation, x), noise, i))
        return x

    def describe(self, x: Node) -> Node:
        x = self.layers[0](x) if self.embedding is None else self.embedding.describe(x, self.layers[0])
        for layer in self.layers[1:]:
            x = layer(activate(self.activation, x))
        return x
