"""The two networks of an agent."""

from collections.abc import Sequence
from typing import Any

import equinox as eqx
import jax
import numpy as np

from heplearn.nets.layers import Noise
from heplearn.nets.mlp import MLP


class ActorCritic(eqx.Module):
    """They share no layer, so the size of the values cannot disturb the policy."""

    actor: MLP
    critic: MLP
    log_spread: Any

    def __init__(self, inputs: int, hidden: Sequence[int], outputs: int, rng: np.random.Generator) -> None:
        self.actor, self.critic = (MLP([inputs, *hidden, width], "tanh", False, rng) for width in (outputs, 1))
        self.log_spread = np.full(outputs, -0.5, np.float32)

    def __call__(self, x: jax.Array, noise: Noise | None = None) -> tuple[jax.Array, jax.Array, jax.Array]:
        return self.actor(x), self.log_spread, self.critic(x)[:, 0]
