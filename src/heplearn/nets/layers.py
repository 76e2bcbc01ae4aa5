"""Layers that networks share. `describe` gives a trained layer as program steps."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from heplearn.nets.hardware import on_gpu
from heplearn.program import Node, apply


def _relu(x: Any, op: Callable[..., Any]) -> Any:
    return op("where", op("greater", x, 0.0), x, 0.0)


def _selu(x: Any, op: Callable[..., Any]) -> Any:
    below = (op("exp", op("minimum", x, 0.0)) - 1.0) * 1.6732632423543772
    return op("where", op("greater", x, 0.0), x, below) * 1.0507009873554805


# Written once for JAX and for programs: `op` applies an operation by its name.
_ACTIVATIONS: dict[str, Callable[[Any, Callable[..., Any]], Any]] = {
    "relu": _relu,
    "leaky_relu": lambda x, op: op("maximum", x, x * 0.2),
    "silu": lambda x, op: x * op("sigmoid", x),
    "gelu": lambda x, op: x * op("sigmoid", x * (x * x * 0.044715 + 1.0) * math.sqrt(8 / math.pi)),
    "selu": _selu,
    "tanh": lambda x, op: op("tanh", x),
    "sigmoid": lambda x, op: op("sigmoid", x),
}


def jax_operation(name: str, *args: Any) -> Any:
    return (jax.nn.sigmoid if name == "sigmoid" else getattr(jnp, name))(*args)


def activate(name: str, x: Any, operation: Callable[..., Any] | None = None) -> Any:
    """Apply an activation to a JAX array or to a program's node."""
    return _ACTIVATIONS[name](x, operation or (apply if isinstance(x, Node) else jax_operation))


@jax.custom_vjp
def _add_bias(x: jax.Array, bias: jax.Array) -> jax.Array:
    return x + bias


def _add_bias_backward(_: None, gradient: jax.Array) -> tuple[jax.Array, jax.Array]:
    rows = gradient.reshape(-1, gradient.shape[-1])
    return gradient, jax.lax.optimization_barrier(jnp.ones(len(rows))) @ rows


_add_bias.defvjp(lambda x, bias: (x + bias, None), _add_bias_backward)


def biased(x: Any, bias: Any) -> Any:
    """Add a bias. Over many rows its gradient is taken as a product, for XLA sums those slowly on a CPU."""
    is_slow = isinstance(x, jax.Array) and math.prod(x.shape[:-1]) > 1024 and not on_gpu()
    return _add_bias(x, bias) if is_slow else x + bias


class Dense(eqx.Module):
    weight: Any
    bias: Any

    def __init__(self, inputs: int, outputs: int, rng: np.random.Generator, gain: float = 1.0) -> None:
        self.weight = rng.normal(0, gain / math.sqrt(inputs), (inputs, outputs)).astype(np.float32)
        self.bias = np.zeros(outputs, np.float32)

    def __call__(self, x: Any) -> Any:
        """Works on JAX arrays and on a program's nodes alike."""
        return biased(x @ self.weight, self.bias)


class Noise(NamedTuple):
    """What a network may use for randomness in one training step."""

    seed: jax.Array
    dropout: jax.Array


def random_bits(seed: jax.Array, stream: int, shape: tuple[int, ...]) -> jax.Array:
    """Hash each position with the seed. JAX's own generator would cost more than a small layer on a CPU."""
    bits = jnp.arange(math.prod(shape), dtype=jnp.uint32).reshape(shape) * np.uint32(0x9E3779B1)
    bits += seed + np.uint32(stream * 0x632BE5AB % 2**32)
    for shift, factor in ((16, 0x7FEB352D), (15, 0x846CA68B)):
        bits = (bits ^ (bits >> shift)) * np.uint32(factor)
    return bits ^ (bits >> 16)


def dropout(x: jax.Array, noise: Noise | None, stream: int) -> jax.Array:
    if noise is None:
        return x
    keep = random_bits(noise.seed, stream, x.shape) >> 8 >= (noise.dropout * 2**24).astype(jnp.uint32)
    return jnp.where(keep, x * (1 / (1 - noise.dropout)), 0)


@jax.custom_jvp
def cos_turns(turns: jax.Array) -> jax.Array:
    """Return cos(2π turns) to float32 precision. XLA's cosine is not vectorised on a CPU."""
    angle = 2 * math.pi * (0.25 - jnp.abs(turns - jnp.round(turns)))
    series = sum((-1) ** n / math.factorial(2 * n + 1) * (angle * angle) ** n for n in range(6))
    return jnp.asarray(angle * series)


@cos_turns.defjvp
def _cos_turns_jvp(primals: tuple[jax.Array], tangents: tuple[jax.Array]) -> tuple[jax.Array, jax.Array]:
    return cos_turns(primals[0]), 2 * math.pi * cos_turns(primals[0] + 0.25) * tangents[0]
