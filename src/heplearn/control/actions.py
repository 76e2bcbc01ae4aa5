"""A policy's distribution over actions. Its density takes NumPy and JAX arrays alike."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from heplearn.arrays import Array, starts_of

_FORBIDDEN = -1e9


@dataclass(frozen=True)
class Choices:
    """One choice in each of several groups. The policy's outputs are the logits of all groups, end to end."""

    counts: tuple[int, ...]

    @property
    def width(self) -> int:
        return sum(self.counts)

    @property
    def _groups(self) -> list[slice]:
        starts = starts_of(np.array(self.counts)).tolist()
        return [slice(start, start + count) for start, count in zip(starts, self.counts, strict=True)]

    def best(self, outputs: Array, mask: Array) -> Array:
        """Return a 1 for each group's highest allowed output."""
        allowed, chosen = np.where(mask, outputs, -np.inf), np.zeros(outputs.shape, np.float32)
        for group in self._groups:
            chosen[np.arange(len(chosen)), group.start + allowed[:, group].argmax(axis=1)] = 1
        return chosen

    def draw(self, outputs: Array, log_spread: Array, mask: Array, rng: np.random.Generator) -> Array:
        return self.best(outputs + rng.gumbel(size=outputs.shape), mask)

    def log_density_and_entropy(self, outputs: Any, log_spread: Any, mask: Any, drawn: Any) -> tuple[Any, Any]:
        xp = outputs.__array_namespace__()
        allowed, logs = xp.where(mask, outputs, _FORBIDDEN), []
        for group in self._groups:
            shifted = allowed[:, group] - xp.max(allowed[:, group], axis=1, keepdims=True)
            logs.append(shifted - xp.log(xp.sum(xp.exp(shifted), axis=1, keepdims=True)))
        log = xp.concat(logs, axis=1)
        return xp.sum(log * drawn, axis=1), -xp.sum(xp.exp(log) * log, axis=1)

    def plain(self, chosen: Array) -> Array:
        """Return the number of each group's choice."""
        return np.nonzero(chosen)[1].reshape(len(chosen), -1) - starts_of(np.array(self.counts))


@dataclass(frozen=True)
class Amounts:
    """Gaussian numbers around the policy's outputs, in units in which an action's bounds are ±1."""

    low: tuple[float, ...]
    high: tuple[float, ...]

    @property
    def width(self) -> int:
        return len(self.low)

    def best(self, outputs: Array, mask: Array) -> Array:
        return outputs

    def draw(self, outputs: Array, log_spread: Array, mask: Array, rng: np.random.Generator) -> Array:
        return outputs + np.exp(log_spread) * rng.standard_normal(outputs.shape, np.float32)

    def log_density_and_entropy(self, outputs: Any, log_spread: Any, mask: Any, drawn: Any) -> tuple[Any, Any]:
        xp = outputs.__array_namespace__()
        log_width = log_spread + math.log(2 * math.pi) / 2 + 0 * outputs
        pulls = (drawn - outputs) * xp.exp(-log_spread)
        return -xp.sum(pulls**2 / 2 + log_width, axis=1), xp.sum(log_width + 0.5, axis=1)

    def plain(self, amounts: Any) -> Any:
        """Return actions in the environment's units and bounds, for an array or a program's node."""
        low, high = np.array(self.low), np.array(self.high)
        is_bounded = high - low < 1e30
        half, middle = np.where(is_bounded, (high - low) / 2, 1), np.where(is_bounded, (high + low) / 2, 0)
        return (amounts * half + middle).clip(low, high)


Actions = Choices | Amounts
