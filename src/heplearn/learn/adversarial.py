"""A generator and a discriminator in training: a relativistic loss with R1 and R2 penalties (arXiv:2501.05441)."""

from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from heplearn.arrays import Array
from heplearn.errors import Diverged
from heplearn.learn.loop import Settings, Trainer, on_host, updated
from heplearn.learn.objectives import LOGISTIC
from heplearn.nets.compiling import compiled
from heplearn.nets.gan import Discriminator, Generator, View

_DISCRIMINATOR_SPEED = 2
_AVERAGING = 0.04


class Contest:
    def __init__(
        self,
        nets: tuple[Generator, Discriminator],
        view: View,
        steps: int,
        rate: float,
        penalty: float,
        rng: np.random.Generator,
    ) -> None:
        settings = Settings(LOGISTIC, 1, rate, "adam_without_momentum", "cosine")
        self._trainers = (
            Trainer(nets[0], replace(settings, averaging=_AVERAGING), steps, rng),
            Trainer(nets[1], replace(settings, learning_rate=_DISCRIMINATOR_SPEED * rate), steps, rng),
        )
        self._fixed = jax.device_put((view, np.float32(penalty)))

    def play(self, real: Array, noise: Array, conditions: Array) -> None:
        """Take a step for each batch. It returns at once, so that the next block can be drawn meanwhile."""
        states, rates, methods = zip(*((own.state, own.rates, own.method) for own in self._trainers), strict=True)
        jax.block_until_ready(states)
        for trainer, state in zip(
            self._trainers, _play(states, (real, noise, conditions), *self._fixed, rates, methods), strict=True
        ):
            trainer.state = state

    def generator(self) -> Generator:
        nets = on_host([trainer.net for trainer in self._trainers])
        if not all(np.abs(leaf).max(initial=0) < 1e4 for leaf in jax.tree.leaves(nets)):
            raise Diverged("training diverged. Lower `learning_rate`.")
        return nets[0]


@compiled
def _play(states: Any, block: Any, view: View, penalty: jax.Array, rates: Any, methods: Any) -> Any:
    def step(states: Any, batch: Any) -> tuple[Any, None]:
        (real, noise, conditions), (generator, discriminator) = batch, (state.parameters for state in states)
        fake, to_generator = jax.vjp(lambda net: net(noise, conditions, view), generator)

        def loss(net: Discriminator) -> tuple[jax.Array, jax.Array]:
            both = jnp.tile(conditions, (2, 1))
            logits, to_events = jax.vjp(lambda events: net(events, both, view), jnp.concatenate([real, fake]))
            (slopes,), lead = to_events(jnp.ones_like(logits)), logits[: len(real)] - logits[len(real) :]
            # The penalty needs the slopes anyway, and they give the generator's gradient with no further pass.
            by_fake = -jax.nn.sigmoid(lead)[:, None] * slopes[len(real) :] / len(real)
            return jnp.mean(jax.nn.softplus(-lead)) + penalty * jnp.sum(slopes**2) / len(slopes), by_fake

        by_discriminator, by_fake = jax.grad(loss, has_aux=True)(discriminator)
        return tuple(map(updated, states, (*to_generator(by_fake), by_discriminator), rates, methods)), None

    return jax.lax.scan(step, states, block)[0]
