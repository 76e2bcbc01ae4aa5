"""Proximal policy optimisation (arXiv:1707.06347) on the training loop."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from heplearn.arrays import Array
from heplearn.control.actions import Actions
from heplearn.control.options import Options
from heplearn.control.policy import Policy
from heplearn.control.worlds import Step, Worlds
from heplearn.errors import Diverged
from heplearn.learn.batches import ArraySource, Batch, padded
from heplearn.learn.loop import Settings, Trainer, on_host
from heplearn.nets.actor_critic import ActorCritic
from heplearn.program import Program, concat, inputs

_FAR = 10.0


class _Experience(NamedTuple):
    drawn: Any
    mask: Any
    log_density: Any
    advantage: Any
    value: Any


@dataclass(frozen=True)
class _Loss:
    actions: Actions
    clip: float
    entropy: float

    def __call__(self, outputs: Any, past: _Experience) -> jax.Array:
        policy, log_spread, value = outputs
        log_density, entropy = self.actions.log_density_and_entropy(policy, log_spread, past.mask > 0, past.drawn)
        ratio = jnp.exp(jnp.minimum(log_density - past.log_density, _FAR))
        gain = jnp.minimum(ratio * past.advantage, ratio.clip(1 - self.clip, 1 + self.clip) * past.advantage)
        return (value - past.value) ** 2 / 2 - gain - self.entropy * entropy


class _Moments:
    """The mean and spread of all rows so far; 0 and 1 before there are any, and a spread of 1 for a constant."""

    def __init__(self, width: int) -> None:
        self._count, self.mean, self._variance = 0, np.zeros(width), np.zeros(width)

    def add(self, rows: Array) -> None:
        self._count += len(rows)
        share, shift = len(rows) / self._count, rows.mean(axis=0, dtype=np.float64) - self.mean
        self._variance += share * (rows.var(axis=0, dtype=np.float64) - self._variance + (1 - share) * shift**2)
        self.mean = self.mean + share * shift

    @property
    def spread(self) -> Array:
        return np.where(self._variance > 1e-14 * self.mean**2, np.sqrt(self._variance), 1)


def advantages(steps: Step, values: Array, discount: float, trace_decay: float) -> Array:
    """Return generalised advantages for steps × copies. `values` has one more row, for the states after the last.

    An episode that is only truncated would have gone on, so the value of its last state still counts.
    """
    surprise = steps.reward + discount * values[1:] * ~steps.terminated - values[:-1]
    for t in reversed(range(len(surprise) - 1)):
        surprise[t] += discount * trace_decay * ~steps.ended[t] * surprise[t + 1]
    return surprise


class Learner:
    """Each call of `improve` plays one rollout and learns from it."""

    def __init__(self, worlds: Worlds, options: Options, rng: np.random.Generator) -> None:
        self._worlds, self._options, self._rng = worlds, options, rng
        self._actions, width = worlds.spaces.actions, worlds.spaces.observations
        size = worlds.count * options.rollout
        self.rounds, self.steps = math.ceil(options.steps / size), 0
        loss = _Loss(self._actions, options.clip, options.entropy)
        settings = Settings(loss, options.epochs, options.learning_rate, "clipped_adam", "falling")
        updates = self.rounds * options.epochs * math.ceil(size / options.batch_size)
        self._net = ActorCritic(width, options.hidden, self._actions.width, rng)
        self._trainer = Trainer(self._net, settings, updates, rng)
        self._observations, self._returns = _Moments(width), _Moments(1)
        self._last = worlds.reset(int(rng.integers(2**31)))
        self._discounted, self._totals = np.zeros((2, worlds.count))
        self.policy = self._described()

    def _scaled(self, x: Any) -> Any:
        mean, unit = self._observations.mean.astype(np.float32), (1 / self._observations.spread).astype(np.float32)
        return ((x - mean) * unit).clip(-_FAR, _FAR)

    def _described(self) -> Policy:
        z = self._scaled(inputs(self._worlds.spaces.observations))
        value = self._net.critic.describe(z) * float(self._returns.spread[0])
        return Policy(
            Program.of(concat([self._net.actor.describe(z), value])), self._worlds.spaces, self._options.discount
        )

    def improve(self) -> list[float]:
        """Return the returns of the episodes that ended."""
        states, drawn, outputs = [self._last], [], []
        for _ in range(self._options.rollout):
            outputs.append(self.policy.program.run(self._last.observation))
            drawn.append(self._actions.draw(outputs[-1][:, :-1], self._net.log_spread, self._last.mask, self._rng))
            self._last = self._worlds.step(self._worlds.spaces.for_environment(self._actions.plain(drawn[-1])))
            states.append(self._last)
        outputs.append(self.policy.program.run(self._last.observation))
        before, after = (Step(*map(np.array, zip(*own, strict=True))) for own in (states[:-1], states[1:]))
        self.steps += after.reward.size
        returns = self._count_rewards(after)
        if after.is_real.any():
            self._learn(before, after, np.concatenate(drawn), np.array(outputs))
        return returns

    def _count_rewards(self, steps: Step) -> list[float]:
        returns, discounted = [], []
        for reward, ended in zip(steps.reward, steps.ended, strict=True):
            discounted.append(self._options.discount * self._discounted + reward)
            self._totals += reward
            returns += self._totals[ended].tolist()
            self._discounted, self._totals[ended] = discounted[-1] * ~ended, 0
        self._returns.add(np.reshape(discounted, (-1, 1)))
        return returns

    def _learn(self, before: Step, after: Step, drawn: Array, outputs: Array) -> None:
        options, is_real, values = self._options, after.is_real.ravel(), outputs[..., -1]
        observations, mask, policy = (
            array.reshape(len(drawn), -1) for array in (before.observation, before.mask, outputs[:-1, :, :-1])
        )
        advantage = advantages(after, values, options.discount, options.trace_decay).ravel()
        target = (advantage + values[:-1].ravel()) / self._returns.spread
        advantage = (advantage - advantage[is_real].mean()) / (advantage[is_real].std() or 1)
        log_density = self._actions.log_density_and_entropy(policy, self._net.log_spread, mask, drawn)[0]
        self._observations.add(observations)
        batch = Batch(
            self._scaled(observations),
            _Experience(drawn, mask, log_density, advantage, target),
            is_real / is_real.mean(),
        )
        source = ArraySource(jax.tree.map(padded, batch), len(drawn), options.batch_size)
        for _ in range(options.epochs):
            self._trainer.epoch(source)
        self._net = on_host(self._trainer.net)
        if (
            not all(np.abs(leaf).max() < 1e10 for leaf in jax.tree.leaves(self._net))
            or self._net.log_spread.max() > _FAR
        ):
            raise Diverged("training diverged. Lower `learning_rate`.")
        self.policy = self._described()
