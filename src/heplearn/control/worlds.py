"""Copies of a Gymnasium environment, stepped together and seen as plain arrays."""

import copy
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from heplearn.arrays import Array
from heplearn.control.actions import Actions, Amounts, Choices
from heplearn.environments import gymnasium  # type: ignore[attr-defined]
from heplearn.errors import Diverged, InputError

spaces = gymnasium.spaces
_LARGEST = float(np.finfo(np.float32).max)


@dataclass(frozen=True)
class Spaces:
    """An environment's observations and actions, as plain data. `first` is the lowest value of each choice."""

    observations: int
    shape: list[int]
    dtype: str
    counts: list[int]
    first: list[int]
    low: list[float]
    high: list[float]

    @classmethod
    def of(cls, observation: Any, action: Any) -> "Spaces":
        if not observation.is_np_flattenable:
            raise InputError(f"observations must have a fixed size, and {observation} has none.")
        counts: Any = []
        first: Any = []
        low: Any = []
        high: Any = []
        if isinstance(action, spaces.Box) and action.dtype.kind == "f":
            low, high = action.low.clip(-_LARGEST, _LARGEST), action.high.clip(-_LARGEST, _LARGEST)
        elif isinstance(action, spaces.MultiBinary):
            counts, first = np.full(action.shape, 2), np.zeros(action.shape, int)
        elif isinstance(action, spaces.Discrete | spaces.MultiDiscrete):
            counts, first = action.n if isinstance(action, spaces.Discrete) else action.nvec, action.start
        else:
            raise InputError(f"actions must be Discrete, MultiDiscrete, MultiBinary or a Box of floats, not {action}.")
        lists = (np.ravel(values).tolist() for values in (counts, first, low, high))
        return cls(int(spaces.flatdim(observation)), list(action.shape or ()), str(action.dtype), *lists)

    @property
    def actions(self) -> Actions:
        return Choices(tuple(self.counts)) if self.counts else Amounts(tuple(self.low), tuple(self.high))

    def for_environment(self, plain: Array) -> Array:
        return (plain + self.first if self.counts else plain).reshape(len(plain), *self.shape).astype(self.dtype)


class Step(NamedTuple):
    """What follows an action. After an episode's end, a copy's next step only resets it, and `is_real` is false."""

    observation: Array
    mask: Array
    reward: Array
    terminated: Array
    ended: Array
    is_real: Array


class Worlds:
    """`environment` is an id, an environment to copy, or a function that makes one."""

    def __init__(self, environment: Any, count: int, options: Mapping[str, Any]) -> None:
        self._copies, self.count = _vector(environment, count, options), count
        self.name = environment if isinstance(environment, str) else None
        first = self._copies.envs[0] if hasattr(self._copies, "envs") else self._copies
        self.unwrapped, self.goal = first.unwrapped, first.spec and first.spec.reward_threshold
        self.observation_space = self._copies.single_observation_space
        self.spaces = Spaces.of(self.observation_space, self._copies.single_action_space)
        self._all_allowed = np.ones((count, self.spaces.actions.width), bool)

    def close(self) -> None:
        self._copies.close()

    def reset(self, seed: int) -> Step:
        observations, info = self._copies.reset(seed=seed)
        self._ended = none = np.zeros(self.count, bool)
        return Step(self._flat(observations), self._mask(info), np.zeros(self.count), none, none, none)

    def step(self, actions: Array) -> Step:
        observations, reward, terminated, truncated, info = self._copies.step(actions)
        is_real, self._ended = ~self._ended, terminated | truncated
        step = Step(self._flat(observations), self._mask(info), reward, terminated, self._ended, is_real)
        if not (np.isfinite(step.observation).all() and np.isfinite(reward).all()):
            raise Diverged("the environment gave an observation or a reward that is not finite.")
        return step

    def _flat(self, observations: Any) -> Array:
        if isinstance(self.observation_space, spaces.Box | spaces.MultiBinary):
            return np.array(observations, np.float32).reshape(self.count, -1)
        each = gymnasium.vector.utils.iterate(self._copies.observation_space, observations)
        return np.array([spaces.flatten(self.observation_space, one) for one in each], np.float32)

    def _mask(self, info: dict[str, Any]) -> Array:
        if "action_mask" not in info:
            return self._all_allowed
        mask = self._all_allowed.copy()
        for i in np.flatnonzero(info["_action_mask"] & ~self._ended):
            mask[i] = flat_mask(info["action_mask"][i], mask.shape[1])
        return mask


def flat_mask(mask: Any, width: int) -> Array:
    flat = np.concatenate(mask) if isinstance(mask, tuple) else np.ravel(mask)
    if len(flat) != width or not flat.any():
        raise InputError(f"an `action_mask` needs {width} flags, one or more of them set, and this is {flat.tolist()}.")
    return flat != 0


def _vector(environment: Any, count: int, options: Mapping[str, Any]) -> Any:
    if not isinstance(environment, str):
        make = partial(copy.deepcopy, environment) if isinstance(environment, gymnasium.Env) else environment
        return gymnasium.vector.SyncVectorEnv([partial(make, **options)] * count)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*AutoresetMode")
            copies = gymnasium.make_vec(environment, count, **options)
        if copies.metadata.get("autoreset_mode") == gymnasium.vector.AutoresetMode.NEXT_STEP:
            return copies
        copies.close()  # an environment's own vector form may reset in another way
        return gymnasium.make_vec(environment, count, "sync", **options)
    except (gymnasium.error.Error, ImportError, TypeError) as error:
        raise InputError(f"cannot make the environment {environment!r}: {error}") from None
