"""A trained policy: its actions, with or without looking ahead, and its returns on fresh episodes."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from heplearn.arrays import Array
from heplearn.control.worlds import Spaces, Worlds, flat_mask, spaces
from heplearn.errors import InputError
from heplearn.metrics.weighted import Estimate, weighted_mean
from heplearn.program import Program

MOST_PLANNED_STATES = 200_000
_KEPT_STEPS = 50


@dataclass(frozen=True)
class Policy:
    """From a flat observation, `program` gives the outputs of `spaces.actions`, and then the state's value."""

    program: Program
    spaces: Spaces
    discount: float

    def act(self, observations: Array, masks: Array) -> Array:
        actions = self.spaces.actions
        return self.spaces.for_environment(actions.plain(actions.best(self.program.run(observations)[:, :-1], masks)))

    def plan(self, worlds: Worlds, observations: Array, masks: Array, depth: int) -> Array:
        """Return the actions with the highest expected return, `depth` moves ahead and by learnt values beyond."""
        if len(self.spaces.counts) != 1 or not hasattr(worlds.unwrapped, "outcomes"):
            raise InputError("planning needs Discrete actions, and an environment with the method `outcomes`.")
        return self.spaces.for_environment(self._worth(worlds, observations, masks, depth).argmax(axis=1)[:, None])

    def _worth(self, worlds: Worlds, observations: Array, masks: Array, depth: int) -> Array:
        """Return the expected return of each action in each state. States that are reached twice are valued once."""
        space, worth = worlds.observation_space, np.where(masks, 0.0, -np.inf)
        places, chances, following = [], [], []
        for row, action in np.argwhere(masks):
            seen = spaces.unflatten(space, observations[row])
            for chance, after, reward, is_over, mask in worlds.unwrapped.outcomes(seen, action + self.spaces.first[0]):
                worth[row, action] += chance * reward
                if not is_over:
                    places.append((row, action))
                    chances.append(chance)
                    following.append(
                        np.append(np.asarray(spaces.flatten(space, after)), flat_mask(mask, masks.shape[1]))
                    )
            if len(following) > MOST_PLANNED_STATES:
                raise InputError(f"planning reaches over {MOST_PLANNED_STATES:,} states. Look fewer moves ahead.")
        if following:
            distinct, which = np.unique(np.array(following, np.float32), axis=0, return_inverse=True)
            states, allowed = np.split(distinct, [observations.shape[1]], axis=1)
            values = (
                self._worth(worlds, states, allowed > 0, depth - 1).max(axis=1)
                if depth > 1
                else self.program.run(states)[:, -1]
            )
            np.add.at(worth, tuple(np.transpose(places)), self.discount * np.array(chances) * values[which])
        return worth


@dataclass(frozen=True)
class Evaluation:
    """The return and length of each episode. `cut_short` counts those that were stopped at the step limit.

    `observations` are the first that were seen.
    """

    returns: Array
    lengths: Array
    cut_short: int
    observations: Array

    @property
    def mean(self) -> Estimate:
        return weighted_mean(self.returns)

    def metrics(self) -> dict[str, Any]:
        return {
            "mean_return": self.mean.value,
            "mean_return_error": self.mean.error,
            "episodes": len(self.returns),
            "mean_length": float(self.lengths.mean()),
            "cut_short": self.cut_short,
        }


def evaluate(policy: Policy, worlds: Worlds, episodes: int, seed: int, most_steps: int, depth: int = 0) -> Evaluation:
    """Each copy plays a fixed share of the episodes: taking the first to finish would favour short ones."""
    if worlds.spaces != policy.spaces:
        raise InputError("this environment has other observations or actions than the one that the agent learnt.")
    left = np.bincount(np.arange(episodes) % worlds.count, minlength=worlds.count)
    step, totals, lengths = worlds.reset(seed), np.zeros(worlds.count), np.zeros(worlds.count, int)
    finished, cut_short, first = list[Any](), 0, list[Array]()
    while left.any():
        seen = step.observation, step.mask
        first += [step.observation] * (len(first) < _KEPT_STEPS)
        step = worlds.step(policy.plan(worlds, *seen, depth) if depth else policy.act(*seen))
        totals += step.reward * step.is_real
        lengths += step.is_real
        is_endless = ((lengths >= most_steps) & ~step.ended & (left > 0)).any()
        if is_endless or step.ended.any():
            done = (step.ended | (lengths >= most_steps)) & (left > 0)
            finished += zip(totals[done], lengths[done], strict=True)
            left, cut_short = left - done, cut_short + int(np.sum(done & ~step.ended))
            fresh = step.ended | is_endless
            totals[fresh], lengths[fresh] = 0, 0
        if is_endless:  # copies cannot be reset one by one
            step = worlds.reset(seed := seed + worlds.count)
    returns, counted = np.transpose(finished)
    return Evaluation(returns, counted, cut_short, np.concatenate(first))
